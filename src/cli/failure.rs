//! Errors, warnings and exit statuses.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use crate::log::ReadError;
use crate::report::printable;

pub(super) type Outcome = Result<ExitCode, Failure>;

pub(super) enum Failure {
    /// Bad usage or unreadable input.
    Input(String),
    /// Results could not be written.
    Output(String),
    /// The reader of the results has closed the pipe, as `head` does. This is not reported as an error.
    ClosedPipe,
}

impl Failure {
    pub fn writing(place: impl Display, error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Self::Output(format!("cannot write to {place}: {error}")),
        }
    }

    pub fn report(self) -> ExitCode {
        let (code, message) = match self {
            Self::Input(message) => (2, message),
            Self::Output(message) => (1, message),
            Self::ClosedPipe => return ExitCode::SUCCESS,
        };
        tell("error", &message);
        code.into()
    }
}

impl From<ReadError> for Failure {
    fn from(error: ReadError) -> Self {
        Self::Input(error.to_string())
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::writing("the terminal", &error)
    }
}

/// Unlike `eprintln!`, this does not panic when nobody is reading.
pub(super) fn tell(kind: &str, message: &str) {
    writeln!(io::stderr(), "{kind}: {}", printable(message, 2000)).ok();
}

pub(super) fn print(text: &str) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    let written = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush());
    written.map_err(|error| Failure::writing("standard output", &error))
}
