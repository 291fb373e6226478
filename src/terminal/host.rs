use std::io;

use crate::event::Id;
use crate::ui::Order;

/// A program whose branches are processes: the dashboard can stop them, and it has output of
/// its own to deliver.
pub(crate) trait Host: Send + Sync {
    /// Lines for the start of the recording.
    fn preamble(&self) -> &str;

    /// Before the run begins, with whether there is a dashboard.
    fn opened(&self, dashboard: bool) -> io::Result<()>;

    fn order(&self, branch: Id, order: Order);

    /// Ctrl-Z, and then `fg`.
    fn suspend(&self, suspended: bool);

    /// Once the run is over and the terminal is free. Returns a line to go before the summary.
    fn closed(&self, succeeded: bool) -> Option<String>;
}
