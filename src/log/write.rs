//! Records events to a file.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use serde::Serialize;

use crate::event::{Event, Time};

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
        _ => cause.to_string(),
    }
}

#[derive(Serialize)]
struct Header<'a> {
    fanview: u64,
    name: &'a str,
    /// Unix time.
    started: Time,
}

pub(crate) struct Recorder {
    path: PathBuf,
    file: File,
    buffer: Vec<u8>,
}

impl Recorder {
    /// Creates a log that only its owner can read. An existing file is never overwritten.
    pub fn create(path: &Path, name: &str) -> Result<Self, RecordError> {
        // A pipe or a device holds nothing that could be lost.
        let is_stream = path.metadata().is_ok_and(|existing| {
            existing.file_type().is_fifo() || existing.file_type().is_char_device()
        });
        let opened = OpenOptions::new()
            .write(true)
            .create_new(!is_stream)
            .mode(0o600)
            .open(path);
        let path = path.to_owned();
        let file = match opened {
            Ok(file) => file,
            Err(cause) => return Err(RecordError { path, cause }),
        };
        let mut recorder = Self {
            path,
            file,
            buffer: Vec::new(),
        };
        let started = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .into();
        recorder.push(&Header {
            fanview: super::VERSION,
            name,
            started,
        });
        Ok(recorder)
    }

    /// Hands the events to the system, so that they outlive the process.
    pub fn record(&mut self, events: &[Event]) -> Result<(), RecordError> {
        for event in events {
            self.push(event);
            if self.buffer.len() >= WRITE_SIZE {
                self.flush()?;
            }
        }
        self.flush()
    }

    fn push(&mut self, line: &impl Serialize) {
        serde_json::to_writer(&mut self.buffer, line).expect("every key is a string");
        self.buffer.push(b'\n');
    }

    fn flush(&mut self) -> Result<(), RecordError> {
        let written = self.file.write_all(&self.buffer);
        self.buffer.clear();
        written.map_err(|cause| RecordError {
            path: self.path.clone(),
            cause,
        })
    }
}
