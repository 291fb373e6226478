//! The terminal and the one event loop. Everything particular to Unix is in `signals`, `screen`
//! and `prints`.

mod blocked;
mod cpu;
mod dashboard;
mod errands;
mod event_loop;
mod host;
mod live;
mod modes;
mod options;
mod outer;
mod prints;
mod pump;
mod screen;
mod session;
mod signals;
mod spans;
mod watch;

pub use live::ask_to_resume;
pub use options::WatchOptions;
pub use spans::{WatchingSpans, watch_spans};
pub use watch::{Watch, WatchError, watch};
#[cfg(feature = "cli")]
pub(crate) use {
    dashboard::Dashboard,
    event_loop::{App, Terminal},
    host::Host,
    live::{Live, leave_screen},
    modes::Mender,
    screen::Screen,
    signals::{Signal, Signals, die_of},
};
