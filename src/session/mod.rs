//! The life cycle of a watch: it takes the terminal, carries the run's events to the log and the screen,
//! and gives the terminal back.

mod lifecycle;
mod options;
mod outer;
mod pump;
mod spans;
mod watch;

pub use options::WatchOptions;
pub use spans::{WatchingSpans, watch_spans};
pub use watch::{Watch, WatchError, watch};
