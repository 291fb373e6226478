//! The lines that `--resume` reads.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use serde::{Deserialize, Serialize};

use crate::Learned;
use crate::event::Time;
use crate::shell::Item;

#[derive(Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(super) enum Record {
    Command(Heading),
    Succeeded {
        #[serde(flatten)]
        item: Written,
        /// How long its last attempt ran.
        #[serde(skip_serializing_if = "Option::is_none")]
        took: Option<Time>,
        /// The id of the job's output in the spool, if it printed to stdout.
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
    // The records below are written to ledgers only, not to recordings.
    /// The run's working folder.
    Folder {
        path: String,
    },
    /// The run has read this item from its list.
    Given(Written),
    /// The run has read its list to the end.
    Listed,
    /// Where the run's automatic limit stood at the end.
    Learned(Learned),
    /// This ledger is a merge, and replaces all earlier ledgers of the command.
    Merged,
}

/// The record at the start of a journal, which describes its run.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Heading {
    #[serde(flatten)]
    pub identity: Identity,
    /// One byte of a checksum for each word of the command. That is enough to find which word changed, and
    /// too little to reveal a secret.
    #[serde(default)]
    pub words: Vec<u8>,
    /// How many jobs the run allowed at once, or zero for `-j auto`.
    #[serde(default)]
    pub jobs: usize,
    /// The name of the run's spool folder, which lies beside the user's recordings.
    pub spool: String,
    /// The file name of the recording that this run resumes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resumes: Option<String>,
    /// The runs whose work this run has taken over, directly or through other resumes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub continues: Vec<String>,
}

impl Heading {
    /// The run's name, which is unique and sorts by time. Returns `None` unless it is a plain file name:
    /// the spool of this name will be removed, so a damaged journal must not be able to point at another
    /// folder.
    pub fn run(&self) -> Option<&str> {
        self.spool.strip_suffix(".spool").filter(|name| !name.is_empty() && !name.contains('/'))
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Written {
    item: Bytes,
    number: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    repeat: Option<u32>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Bytes {
    Text(String),
    Raw(Vec<u8>),
}

impl From<&Item> for Written {
    fn from(item: &Item) -> Self {
        let bytes = String::from_utf8(item.bytes.clone())
            .map_or_else(|error| Bytes::Raw(error.into_bytes()), Bytes::Text);
        Self { item: bytes, number: item.number, repeat: Some(item.repeat).filter(|&it| it > 0) }
    }
}

impl From<Written> for Item {
    fn from(Written { item, number, repeat }: Written) -> Self {
        let bytes = match item {
            Bytes::Text(text) => text.into(),
            Bytes::Raw(bytes) => bytes,
        };
        Self { number, bytes, repeat: repeat.unwrap_or(0) }
    }
}

impl Record {
    pub fn line(&self) -> String {
        serde_json::to_string(self).expect("every key is a string") + "\n"
    }

    /// `None` unless the line ends with a whole record.
    pub fn parse(line: &[u8]) -> Option<Self> {
        // Only a record starts with the key `event`; an event's line starts with its time. The search is
        // from the end, because a full disk can leave half of another line in front of the record.
        serde_json::from_slice(&line[memchr::memmem::rfind(line, b"{\"event\":\"")?..]).ok()
    }
}

/// Identifies a command and the folder that it ran in. Both are kept only as checksums, since a command can
/// hold secrets and recordings get shared.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub command: u32,
    pub folder: u32,
}

impl Identity {
    /// `options` holds the options besides `--shell` that change what a job does, such as `-n` and `--tag`.
    pub fn new(command: &[OsString], shell: bool, options: &[u8]) -> Self {
        let words = command.join("\0".as_ref());
        Self {
            command: checksum(&[words.as_bytes(), &[shell.into()], options].concat()),
            folder: folder_checksum(),
        }
    }
}

pub(crate) fn checksum(bytes: &[u8]) -> u32 {
    let mut checksum = flate2::Crc::new();
    checksum.update(bytes);
    checksum.sum()
}

/// Stands for the current folder in a recording, which must not give away its path.
pub(crate) fn folder_checksum() -> u32 {
    checksum(std::env::current_dir().unwrap_or_default().as_os_str().as_bytes())
}
