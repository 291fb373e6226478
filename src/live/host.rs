use std::io;

use crate::event::Id;
use crate::ui::Order;

/// A program whose branches are processes: the dashboard can look into them, and it has output of
/// its own to deliver.
pub(crate) trait Host: Send + Sync {
    /// Lines for the start of the recording.
    fn preamble(&self) -> &str;

    /// Called before the run begins. `dashboard` says whether a dashboard has the terminal.
    fn opened(&self, dashboard: bool) -> io::Result<()>;

    /// Whether the dashboard can stop and restart its branches, and change their limit.
    fn takes_orders(&self) -> bool {
        false
    }

    fn order(&self, _branch: Id, _order: Order) {}

    /// Returns whether it has dealt with a signal that would otherwise end the run.
    fn takes_signal(&self, _signal: i32) -> bool {
        false
    }

    /// A line for each process of a running branch, with what that is doing.
    fn inspect(&self, branch: &Id) -> Vec<String>;

    /// Called with `true` when fanview is suspended by Ctrl-Z, and with `false` when it continues after
    /// `fg`.
    fn suspend(&self, suspended: bool);

    /// Called once the run is over and the terminal is free. Returns a line to print before the summary.
    fn closed(&self, succeeded: bool) -> Option<String>;
}
