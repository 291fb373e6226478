//! The terminal: the screen, the keys and the signals, and the event loop that joins them.

mod event_loop;
mod modes;
mod prints;
mod screen;
mod signals;

pub(crate) use event_loop::{App, Terminal};
pub(crate) use modes::Mender;
pub(crate) use prints::{Prints, duplicate_stderr};
pub(crate) use screen::{Screen, restore};
pub(crate) use signals::{Signal, Signals, die_of};
