//! The lines of a recording that `--resume` needs: which jobs succeeded, and what stdout has had.
//!
//! Unlike events, each is written before the run goes on, so `kill -9` cannot overtake it.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ffi::OsString;
use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, Seek, SeekFrom, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::delivery::Delivery;
use super::items::Item;
use super::spool::{Output, path_in};
use super::unix::identify;

#[derive(Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
enum Record {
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
enum Bytes {
    Text(String),
    Raw(Vec<u8>),
}

impl Record {
    fn succeeded(item: &Item, output: Option<Output>) -> Self {
        let bytes = String::from_utf8(item.bytes.clone())
            .map_or_else(|error| Bytes::Raw(error.into_bytes()), Bytes::Text);
        Self::Succeeded {
            item: bytes,
            number: item.number,
            output: output.filter(|output| output.printed[0]).map(|output| output.id),
        }
    }

    fn line(&self) -> String {
        serde_json::to_string(self).expect("every key is a string") + "\n"
    }

    /// Any line that is not a whole record of the journal is `None`.
    fn parse(line: &[u8]) -> Option<Self> {
        // Events, which are most of the lines, start with their time.
        (!line.starts_with(b"{\"t\":")).then(|| serde_json::from_slice(line).ok())?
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
    file: OnceLock<File>,
    error: OnceLock<io::Error>,
}

impl Journal {
    /// The recording stays locked, so that it is neither pruned nor resumed while it is written.
    pub fn open(&self, recording: &Path) {
        match OpenOptions::new().append(true).open(recording) {
            Ok(file) => drop(self.file.get_or_init(|| file).try_lock()),
            Err(error) => drop(self.error.set(error)),
        }
    }

    pub fn error(&self) -> Option<&io::Error> {
        self.error.get()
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
        if let Some(Err(error)) =
            self.file.get().map(|mut file| file.write_all(record().line().as_bytes()))
        {
            self.error.set(error).ok();
        }
    }
}

/// An item, with its number if the command uses that.
type ItemKey = (Vec<u8>, Option<u64>);

/// What earlier runs have done already.
#[derive(Default)]
pub(crate) struct Earlier {
    /// Equal items take these in order.
    done: HashMap<ItemKey, VecDeque<Option<Output>>>,
    by_number: bool,
    /// The lines that carry them over into the new recording.
    lines: String,
    /// Of no further use once the new recording exists.
    pub spool: Option<PathBuf>,
}

impl Earlier {
    /// Takes over a recording's successes, and the output that they left in the spool. A job
    /// whose output is neither delivered nor there does not count as done.
    pub fn resume(
        recording: impl BufRead,
        spools: &Path,
        delivery: &Delivery,
        by_number: bool,
    ) -> io::Result<Self> {
        let (mut earlier, mut jobs) = (Self { by_number, ..Self::default() }, Vec::new());
        let (mut delivered, mut interrupted) = (HashSet::new(), None);
        // Whatever follows damage is lost, and those jobs run again.
        for line in recording.split(b'\n').map_while(Result::ok) {
            match Record::parse(&line) {
                // Only ever a spool, whatever the file says: it will be removed.
                Some(Record::Command { spool, .. })
                    if Path::new(&spool).extension() == Some("spool".as_ref())
                        && !spool.contains('/') =>
                {
                    earlier.spool = Some(spools.join(spool));
                }
                Some(Record::Succeeded { item: Bytes::Text(text), number, output }) => {
                    jobs.push((Item { number, bytes: text.into() }, output));
                }
                Some(Record::Succeeded { item: Bytes::Raw(bytes), number, output }) => {
                    jobs.push((Item { number, bytes }, output));
                }
                Some(Record::Delivering { output, file, length }) => {
                    interrupted = Some((output, file, length));
                }
                Some(Record::Delivered { output }) => drop(delivered.insert(output)),
                _ => {}
            }
        }
        let spool = earlier.spool.clone().unwrap_or_else(|| spools.join("none.spool"));
        // Where stdout is the same file as before, it gets just the part that it lacks.
        if let Some((output, file, before)) =
            interrupted.filter(|(output, ..)| !delivered.contains(output))
            && let Some((_, now)) =
                identify(delivery.stdout()).filter(|&(same, now)| same == file && now > before)
            && let Ok(mut rest) = File::open(path_in(&spool, output, 0))
        {
            rest.seek(SeekFrom::Start(now - before))?;
            io::copy(&mut rest, &mut delivery.stdout())?;
            delivered.insert(output);
        }
        for (item, output) in jobs {
            let owed = output.filter(|output| !delivered.contains(output));
            let adopted = owed.map(|output| delivery.spool.adopt(&spool, output));
            if adopted.is_none_or(|adopted| adopted.printed[0]) {
                earlier.lines += &Record::succeeded(&item, adopted).line();
                earlier
                    .done
                    .entry((item.bytes, by_number.then_some(item.number)))
                    .or_default()
                    .push_back(adopted);
            } else {
                delivery.discard(adopted);
            }
        }
        Ok(earlier)
    }

    pub fn count(&self) -> usize {
        self.done.values().map(VecDeque::len).sum()
    }

    /// The lines that a recording starts with.
    pub fn preamble(&mut self, identity: Identity, spool: &Path, resumes: Option<&Path>) -> String {
        let name =
            |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Record::Command { identity, spool: name(spool), resumes: resumes.map(name) }.line()
            + &std::mem::take(&mut self.lines)
    }

    /// If the item is done, the output that stdout is still owed.
    #[allow(clippy::option_option, reason = "done or not, and owed or not")]
    pub(super) fn take(&mut self, item: &Item) -> Option<Option<Output>> {
        if self.done.is_empty() {
            return None;
        }
        self.done.get_mut(&(item.bytes.clone(), self.by_number.then_some(item.number)))?.pop_front()
    }
}
