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
    // The records below stand in ledgers only.
    /// Where the run was made.
    Folder {
        path: String,
    },
    /// The run has read this item from its list.
    Given(Written),
    /// The run has read its list to the end.
    Listed,
    /// Where the run's automatic limit stood at the end.
    Learned(Learned),
    /// This ledger holds all that earlier runs of the command have left.
    Merged,
}

/// What a journal says of its run before anything else.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Heading {
    #[serde(flatten)]
    pub identity: Identity,
    /// One byte for each word of the command: enough to find the word that changed, and too
    /// little to tell what it was.
    #[serde(default)]
    pub words: Vec<u8>,
    /// The limit that it ran with, or zero for an automatic one.
    #[serde(default)]
    pub jobs: usize,
    /// The folder's name among the user's recordings.
    pub spool: String,
    /// The name of the recording that it resumes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resumes: Option<String>,
    /// The runs whose work it has taken over, directly or through others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub continues: Vec<String>,
}

impl Heading {
    /// A name that no other run has, and that sorts by time. It is a plain file name whatever
    /// the journal says, since a spool of that name will be removed.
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
    /// `options` are the others that change what a job does, as they were typed.
    pub fn new(command: &[OsString], shell: bool, options: &[u8]) -> Self {
        let words = command.join("\0".as_ref());
        Self {
            command: checksum(&[words.as_bytes(), &[shell.into()], options].concat()),
            folder: checksum(std::env::current_dir().unwrap_or_default().as_os_str().as_bytes()),
        }
    }
}

pub(crate) fn checksum(bytes: &[u8]) -> u32 {
    let mut checksum = flate2::Crc::new();
    checksum.update(bytes);
    checksum.sum()
}
