//! The lines of a recording that `--resume` needs: which jobs succeeded, and what stdout has had.
//!
//! Unlike events, each is written before the run goes on, so `kill -9` cannot overtake it.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::items::Item;
use super::spool::Output;

#[derive(Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(super) enum Record {
    Command {
        #[serde(flatten)]
        identity: Identity,
        /// The folder's name among the user's recordings.
        spool: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        resumes: Option<String>,
    },
    Succeeded {
        item: Bytes,
        number: u64,
        /// Its stdout in the spool, if it printed any.
        #[serde(skip_serializing_if = "Option::is_none")]
        output: Option<u64>,
    },
    /// An output is about to be added to a regular file, which has this `length` so far.
    Delivering {
        output: u64,
        file: [u64; 2],
        length: u64,
    },
    Delivered {
        output: u64,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Bytes {
    Text(String),
    Raw(Vec<u8>),
}

impl Record {
    pub fn succeeded(item: &Item, output: Option<Output>) -> Self {
        let bytes = String::from_utf8(item.bytes.clone())
            .map_or_else(|error| Bytes::Raw(error.into_bytes()), Bytes::Text);
        Self::Succeeded {
            item: bytes,
            number: item.number,
            output: output.filter(|output| output.printed[0]).map(|output| output.id),
        }
    }

    pub fn line(&self) -> String {
        serde_json::to_string(self).expect("every key is a string") + "\n"
    }

    /// `None` unless the line ends with a whole record of the journal.
    pub fn parse(line: &[u8]) -> Option<Self> {
        // Events start with their time. A full disk can leave half of a line before a record.
        serde_json::from_slice(&line[memchr::memmem::rfind(line, b"{\"event\":\"")?..]).ok()
    }
}

/// Checksums, since a command can hold secrets and recordings get shared.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub command: u32,
    pub folder: u32,
}

impl Identity {
    pub fn new(command: &[OsString], shell: bool) -> Self {
        let checksum = |bytes: &[u8]| {
            let mut checksum = flate2::Crc::new();
            checksum.update(bytes);
            checksum.sum()
        };
        Self {
            command: checksum(&[command.join("\0".as_ref()).as_bytes(), &[shell.into()]].concat()),
            folder: checksum(std::env::current_dir().unwrap_or_default().as_os_str().as_bytes()),
        }
    }

    /// Reads only the start of a recording, where the command is.
    pub fn of(recording: impl BufRead) -> Option<Self> {
        recording.take(1 << 16).split(b'\n').take(4).find_map(|line| {
            match Record::parse(&line.ok()?)? {
                Record::Command { identity, .. } => Some(identity),
                _ => None,
            }
        })
    }
}

#[derive(Default)]
pub(crate) struct Journal {
    file: OnceLock<io::Result<File>>,
    /// Lines that a full disk has refused. They are tried again, since the spool gives room back.
    unwritten: Mutex<VecDeque<String>>,
}

impl Journal {
    /// The recording stays locked, so that it is neither pruned nor resumed while it is written.
    pub fn open(&self, recording: &Path) {
        let file = OpenOptions::new().append(true).open(recording);
        self.file.set(file.inspect(|file| drop(file.try_lock()))).ok();
    }

    /// Fails if a line is still not in the recording.
    pub fn flush(&self) -> io::Result<()> {
        let mut unwritten = self.unwritten.lock();
        while let Some((line, file)) = unwritten.front().zip(self.file.get()) {
            file.as_ref().map_err(io::Error::kind)?.write_all(line.as_bytes())?;
            unwritten.pop_front();
        }
        Ok(())
    }

    pub(super) fn succeeded(&self, item: &Item, output: Option<Output>) {
        self.write(|| Record::succeeded(item, output));
    }

    pub(super) fn delivering(&self, output: u64, file: [u64; 2], length: u64) {
        self.write(|| Record::Delivering { output, file, length });
    }

    pub(super) fn delivered(&self, output: u64) {
        self.write(|| Record::Delivered { output });
    }

    fn write(&self, record: impl FnOnce() -> Record) {
        if self.file.get().is_some() {
            self.unwritten.lock().push_back(record().line());
            self.flush().ok();
        }
    }
}
