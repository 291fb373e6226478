//! Records events to a file.

use std::fs::{File, Metadata, OpenOptions, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use super::line;
use super::values::Value;
use crate::event::{Event, Kind, Time};

/// Large enough to make writes cheap, and small enough to stay in the cache.
const WRITE_SIZE: usize = 128 << 10;

/// Why a run could not be recorded.
#[derive(Debug, thiserror::Error)]
#[error("cannot record to {}: {}", path.display(), explain(cause))]
pub struct RecordError {
    /// Where the log was to go.
    pub path: PathBuf,
    /// What the system said.
    pub cause: io::Error,
}

fn explain(cause: &io::Error) -> String {
    match cause.kind() {
        io::ErrorKind::AlreadyExists => "the file exists. Remove it, or choose another name".into(),
        io::ErrorKind::NotFound => "its folder does not exist. Create that first".into(),
        io::ErrorKind::PermissionDenied => "its folder may not be written to".into(),
        _ => cause.to_string(),
    }
}

pub(crate) struct Recorder {
    path: PathBuf,
    file: File,
    buffer: Vec<u8>,
    /// The first write that failed. Nothing is written after it.
    failure: Option<io::Error>,
}

/// The first line of a log. `started` is in Unix time.
pub(crate) fn header(name: &str, started: Option<Time>) -> Vec<u8> {
    let mut line = format!("{{\"fanview\":{},\"name\":", super::VERSION).into_bytes();
    name.to_owned().write(&mut line);
    if let Some(started) = started {
        line.extend(b",\"started\":");
        started.write(&mut line);
    }
    line.extend(b"}\n");
    line
}

/// Whether a file is the record of a run, which unlike an export cannot be made again.
pub(crate) fn is_recording(path: &Path) -> bool {
    let mut first = String::new();
    let read = |file: File| BufReader::new(file.take(4096)).read_line(&mut first);
    path.is_file()
        && File::open(path).and_then(read).is_ok()
        && first.starts_with("{\"fanview\":")
        && first.contains(",\"started\":")
}

/// Whether the process that writes this file still has it open.
pub(crate) fn is_being_written(file: &File) -> bool {
    let attempt = file.try_lock_shared().inspect(|()| drop(file.unlock()));
    matches!(attempt, Err(TryLockError::WouldBlock))
}

impl Recorder {
    /// Creates a log that only its owner can read. An existing file is never overwritten.
    ///
    /// It appears under its name with the header, the `begin` event and the `preamble` already
    /// in it, so it opens whenever the process is killed.
    pub fn create(path: &Path, name: &str, preamble: &str) -> Result<Self, RecordError> {
        let started = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let mut first = header(name, Some(started.into()));
        first.extend(format!("{}\n{preamble}", Event { t: Time::ZERO, kind: Kind::Begin }).bytes());
        // A pipe or a device holds nothing that could be lost.
        let is_stream = |existing: Metadata| {
            existing.file_type().is_fifo() || existing.file_type().is_char_device()
        };
        let create = || {
            if path.metadata().is_ok_and(is_stream) {
                let mut stream = OpenOptions::new().write(true).open(path)?;
                return Ok((stream.write_all(&first).err(), stream));
            }
            let folder = path.parent().unwrap_or(path);
            let mut unnamed =
                tempfile::Builder::new().prefix(".fanview-").append(true).tempfile_in(folder)?;
            // Readers tell by the lock that the run is still going. It ends with the process.
            unnamed.as_file().try_lock().ok();
            let failure = unnamed.as_file_mut().write_all(&first).err();
            Ok((failure, unnamed.persist_noclobber(path)?))
        };
        let (failure, file) = create().map_err(|cause| RecordError { path: path.into(), cause })?;
        Ok(Self { path: path.into(), file, buffer: Vec::new(), failure })
    }

    /// Hands the events to the system, so that they outlive the process.
    pub fn record(&mut self, events: &[Event]) {
        for event in events.iter().filter(|event| !matches!(event.kind, Kind::Begin)) {
            line::write(event, &mut self.buffer);
            self.buffer.push(b'\n');
            if self.buffer.len() >= WRITE_SIZE {
                self.flush();
            }
        }
        self.flush();
    }

    pub fn finish(self) -> Result<(), RecordError> {
        self.failure.map_or(Ok(()), |cause| Err(RecordError { path: self.path, cause }))
    }

    fn flush(&mut self) {
        if self.failure.is_none() {
            self.failure = self.file.write_all(&self.buffer).err();
        }
        self.buffer.clear();
    }
}
