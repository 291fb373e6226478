//! A run on the screen while it may still be growing: the state that threads share, and the dashboard that
//! draws it.

mod blocked;
mod dashboard;
mod errands;
mod host;
mod state;

pub(crate) use dashboard::Dashboard;
pub(crate) use host::Host;
pub(crate) use state::Live;
pub use state::ask_to_resume;
#[cfg(feature = "cli")]
pub(crate) use state::leave_screen;
