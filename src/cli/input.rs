//! What several subcommands take: logs and times.

use std::path::Path;
use std::time::Duration;

use super::failure::{Failure, tell};
use crate::model::Run;

/// Opens a log, with its warnings on stderr.
pub(super) fn open(path: &Path) -> Result<&'static Run, Failure> {
    let (run, warnings) = Run::open(path)?;
    warn(&warnings);
    // The process ends with the command, and freeing a million lanes would only delay that.
    Ok(Box::leak(Box::new(run)))
}

pub(super) fn warn(warnings: &[String]) {
    for warning in warnings {
        tell("warning", warning);
    }
}

pub(super) fn parse_time(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds
        .or(humantime::parse_duration(text).ok())
        .ok_or("give a time such as 20, 20s, 1.5s, 250ms or 2m")
}

/// The width to wrap text at: the terminal's, or none for a file or a pipe.
pub(super) fn stdout_width() -> usize {
    let columns =
        rustix::termios::tcgetwinsize(std::io::stdout()).map(|size| usize::from(size.ws_col));
    columns.ok().filter(|&columns| columns > 0).map_or(usize::MAX, |columns| columns.min(120))
}
