//! Keeps what the program prints off the dashboard, and gives it back afterwards.
//!
//! Prints go to an unnamed file. Unlike a pipe, that never blocks the program or needs a reader.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rustix::stdio::{dup2_stderr, dup2_stdout};

use crate::event::Sink;

const READ_SIZE: usize = 256 << 10;

pub(crate) struct Redirect {
    spool: Arc<File>,
    /// The offset in the spool at which this redirect began. Earlier prints were already written to the
    /// terminal, at a Ctrl-Z.
    from: u64,
    /// The original stdout. It is `None` if stdout is not a terminal, and so is not redirected.
    stdout: Option<OwnedFd>,
    stderr: File,
}

impl Redirect {
    pub fn begin(spool: Arc<File>) -> io::Result<Self> {
        let stdout = io::stdout();
        let redirect = Self {
            from: spool.metadata()?.len(),
            spool,
            stdout: stdout
                .is_terminal()
                .then(|| stdout.as_fd().try_clone_to_owned())
                .transpose()?,
            stderr: duplicate_stderr()?,
        };
        if redirect.stdout.is_some() {
            dup2_stdout(&redirect.spool)?;
        }
        dup2_stderr(&redirect.spool)?;
        Ok(redirect)
    }
}

impl Drop for Redirect {
    fn drop(&mut self) {
        let mut prints = Prints { spool: self.spool.clone(), offset: self.from };
        let mut give_back = || {
            while prints.read(false).is_some_and(|bytes| (&self.stderr).write_all(&bytes).is_ok()) {
            }
        };
        // Write the spool out before restoring the streams, so that new prints cannot overtake old ones.
        // Then do it again, for whatever was printed in between.
        give_back();
        self.stdout.as_ref().map(dup2_stdout);
        dup2_stderr(&self.stderr).ok();
        give_back();
    }
}

/// A second handle on standard error. It bypasses the lock of `io::stderr`, which the program may be
/// holding.
pub(crate) fn duplicate_stderr() -> io::Result<File> {
    io::stderr().as_fd().try_clone_to_owned().map(File::from)
}

pub(crate) fn new_spool() -> io::Result<Arc<File>> {
    let spool = tempfile::tempfile()?;
    rustix::fs::fcntl_setfl(&spool, rustix::fs::OFlags::APPEND)?;
    Ok(Arc::new(spool))
}

/// Reads the spool as it grows.
pub(crate) struct Prints {
    spool: Arc<File>,
    offset: u64,
}

impl Prints {
    pub fn new(spool: Arc<File>) -> Self {
        Self { spool, offset: 0 }
    }

    /// Sends on the lines printed since the last call, as many as a frame can afford.
    pub fn forward(&mut self, sink: &Sink) {
        if let Some(bytes) = self.read(true) {
            sink.output(None, &String::from_utf8_lossy(&bytes));
        }
    }

    /// Sends on all that has been printed so far, an unended line too.
    pub fn forward_rest(&mut self, sink: &Sink) {
        let end = self.spool.metadata().map_or(0, |metadata| metadata.len());
        while self.offset < end
            && let Some(bytes) = self.read(true).or_else(|| self.read(false))
        {
            sink.output(None, &String::from_utf8_lossy(&bytes));
        }
    }

    fn read(&mut self, whole_lines: bool) -> Option<Vec<u8>> {
        let waiting = self.spool.metadata().ok()?.len().saturating_sub(self.offset);
        let mut bytes = vec![0; READ_SIZE.min(waiting as usize)];
        self.spool.read_exact_at(&mut bytes, self.offset).ok()?;
        if whole_lines {
            let endless_line = if bytes.len() == READ_SIZE { READ_SIZE } else { 0 };
            bytes.truncate(
                memchr::memrchr2(b'\n', b'\r', &bytes).map_or(endless_line, |end| end + 1),
            );
        }
        self.offset += bytes.len() as u64;
        (!bytes.is_empty()).then_some(bytes)
    }
}
