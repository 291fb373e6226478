//! A file that saves each item's result, so that a rerun does only the items that are left.
//!
//! The file is JSON lines: a header, then a line for each success. Each line is written in one call before
//! its branch ends, so even `kill -9` can damage only the last line.

use std::collections::HashMap;
use std::fmt;
use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::saving::Saves;
use crate::runtime::{Budget, Learned, lock};

const VERSION: u64 = 1;
const HEADER: &str = "{\"fanview_checkpoint\":1}\n";

/// The results that earlier runs of one fan-out have saved. See
/// [`FanOut::checkpoint`](crate::FanOut::checkpoint).
///
/// Items are told apart by their JSON. Equal items each keep a result of their own.
pub struct Checkpoint<T> {
    path: PathBuf,
    state: Mutex<State<T>>,
}

/// Why a checkpoint cannot be opened. The file is left as it was.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum CheckpointError {
    /// The system gave this `error` for the file at `path`.
    #[error("cannot open the checkpoint {}: {error}", path.display())]
    Open { path: PathBuf, error: io::Error },
    /// Another run has it open.
    #[error("the checkpoint {} is in use by another run", path.display())]
    InUse { path: PathBuf },
    /// The line with this number, counted from 1, is not valid in a checkpoint of this result type.
    #[error("cannot read line {line} of the checkpoint {}: {why}. Mend the file, or give another path", path.display())]
    Unreadable { path: PathBuf, line: usize, why: String },
}

/// An item's JSON, and how many equal items came before it.
type Key = (String, u32);

struct State<T> {
    file: File,
    /// The length of the file's whole lines. Whatever follows was cut off, and the next line replaces it.
    length: u64,
    /// What must precede the next line: the header, or a newline that an editor has dropped.
    prefix: &'static str,
    is_torn: bool,
    results: HashMap<Key, T>,
    learned: Option<Learned>,
    /// How often this run has met each item.
    met: HashMap<String, u32>,
    /// By position, the items that have no result yet.
    awaited: HashMap<usize, serde_json::Result<Key>>,
}

#[derive(Deserialize)]
struct Header {
    fanview_checkpoint: u64,
}

#[derive(Serialize, Deserialize)]
struct Success<Item, T> {
    item: Item,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    repeat: Option<u32>,
    result: T,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Lesson {
    learned: Learned,
}

impl<T: Serialize + DeserializeOwned> Checkpoint<T> {
    /// Reads the checkpoint at `path`, or creates one that only its owner can read.
    ///
    /// # Errors
    ///
    /// If another run has it open, or it is not a checkpoint whose results are of type `T`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, CheckpointError> {
        let path = path.as_ref();
        let failed = |error| CheckpointError::Open { path: path.into(), error };
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.read(true).write(true).create(true).open(path).map_err(failed)?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => CheckpointError::InUse { path: path.into() },
            TryLockError::Error(error) => failed(error),
        })?;
        let mut reader = BufReader::new(file.try_clone().map_err(failed)?);
        let (results, met, awaited) = Default::default();
        let mut state = State {
            file,
            length: 0,
            prefix: HEADER,
            is_torn: true,
            results,
            learned: None,
            met,
            awaited,
        };
        let (mut line, mut number) = (Vec::new(), 0);
        while reader.read_until(b'\n', &mut line).map_err(failed)? > 0 {
            number += 1;
            state.read(&line).map_err(|why| CheckpointError::Unreadable {
                path: path.into(),
                line: number,
                why,
            })?;
            line.clear();
        }
        Ok(Self { path: path.into(), state: state.into() })
    }

    /// How many results it has.
    pub fn len(&self) -> usize {
        lock(&self.state).results.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<T: DeserializeOwned> State<T> {
    /// Takes in one line, with its newline if it has one.
    fn read(&mut self, line: &[u8]) -> Result<(), String> {
        let is_whole = line.ends_with(b"\n");
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
        if text.is_empty() {
            self.length += line.len() as u64;
            return Ok(());
        } else if self.prefix == HEADER {
            match serde_json::from_slice(text) {
                Ok(Header { fanview_checkpoint: ..=VERSION }) => {}
                Ok(_) => return Err("a later release of fanview wrote it".into()),
                Err(_) if HEADER.as_bytes().starts_with(line) => return Ok(()),
                Err(_) => return Err("it is not the header of a checkpoint".into()),
            }
        } else {
            match serde_json::from_slice::<Success<&RawValue, T>>(text) {
                Ok(Success { item, repeat, result }) => {
                    let item = canonical(item.get()).map_err(|error| error.to_string())?;
                    self.results.insert((item, repeat.unwrap_or(0)), result);
                }
                Err(_) if let Ok(Lesson { learned }) = serde_json::from_slice(text) => {
                    self.learned = Some(learned)
                }
                Err(_) if !is_whole && is_cut_off(text) => return Ok(()),
                Err(error) => return Err(without_position(&error)),
            }
        }
        (self.length, self.prefix) =
            (self.length + line.len() as u64, if is_whole { "" } else { "\n" });
        Ok(())
    }

    fn append(&mut self, line: &str) -> io::Result<()> {
        if std::mem::replace(&mut self.is_torn, true) {
            self.file.set_len(self.length)?;
            self.file.seek(SeekFrom::Start(self.length))?;
        }
        let text = [self.prefix, line, "\n"].concat();
        self.file.write_all(text.as_bytes())?;
        (self.length, self.prefix, self.is_torn) = (self.length + text.len() as u64, "", false);
        Ok(())
    }
}

fn is_cut_off(line: &[u8]) -> bool {
    // A line cut after a number's sign or decimal point gives an "invalid number" error, not an
    // end-of-input error. Appending a digit lets such a line be recognised as cut off too.
    let with_digit = [line, b"0"].concat();
    [line, &with_digit].iter().any(|text| {
        serde_json::from_slice::<serde::de::IgnoredAny>(text).is_err_and(|error| error.is_eof())
    })
}

fn without_position(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message.rsplit_once(" at line ").map_or(&*message, |(why, _)| why).into()
}

/// Rewrites JSON with no spacing and with sorted keys, so that equal items always give the same string.
fn canonical(json: &str) -> serde_json::Result<String> {
    // This avoids parsing into a `Value`, which would round 128-bit integers and so could make two
    // different items equal.
    match json.as_bytes().first() {
        Some(b'{') => {
            let members: std::collections::BTreeMap<String, &RawValue> =
                serde_json::from_str(json)?;
            let member = |(name, value): (String, &RawValue)| {
                Ok(format!("{}:{}", Value::from(name), canonical(value.get())?))
            };
            Ok(format!(
                "{{{}}}",
                members.into_iter().map(member).collect::<serde_json::Result<Vec<_>>>()?.join(",")
            ))
        }
        Some(b'[') => {
            let values: Vec<&RawValue> = serde_json::from_str(json)?;
            Ok(format!(
                "[{}]",
                values
                    .iter()
                    .map(|it| canonical(it.get()))
                    .collect::<Result<Vec<_>, _>>()?
                    .join(",")
            ))
        }
        Some(b'"') if json.contains('\\') => Ok(serde_json::from_str::<Value>(json)?.to_string()),
        _ => Ok(json.into()),
    }
}

impl<Item: Serialize, T: Serialize + DeserializeOwned> Saves<Item, T> for Checkpoint<T> {
    fn recall(&self, index: usize, item: &Item) -> Option<T> {
        let json = serde_json::to_string(item).and_then(|json| canonical(&json));
        let state = &mut *lock(&self.state);
        let key = json.map(|json| {
            let met = state.met.entry(json.clone()).or_default();
            (json, std::mem::replace(met, *met + 1))
        });
        let result = key.as_ref().ok().and_then(|key| state.results.remove(key));
        state.awaited.extend(result.is_none().then_some((index, key)));
        result
    }

    fn save(&self, index: usize, result: &T) -> Result<(), String> {
        let failed =
            |why: String| format!("cannot save to the checkpoint {}: {why}", self.path.display());
        let key = lock(&self.state).awaited.remove(&index).expect("every item is recalled first");
        let line = key.and_then(|(item, repeat)| {
            let repeat = Some(repeat).filter(|&repeat| repeat > 0);
            serde_json::to_string(&Success { item: RawValue::from_string(item)?, repeat, result })
        });
        let line = line.map_err(|error| failed(error.to_string()))?;
        // One result that JSON cannot hold, such as a NaN, would make the whole file unreadable.
        serde_json::from_str::<Success<&RawValue, T>>(&line).map_err(|error| {
            failed(format!("a result does not read back from JSON: {}", without_position(&error)))
        })?;
        // Raw JSON inside a result may span several lines. JSON allows a literal newline only between
        // tokens, so replacing it with a space changes no value.
        lock(&self.state)
            .append(&line.replace('\n', " "))
            .map_err(|error| failed(error.to_string()))
    }

    fn teach(&self, budget: &Budget) {
        if let Some(learned) = lock(&self.state).learned {
            budget.clone().starting_from(learned);
        }
    }

    fn learn_from(&self, budget: &Budget) {
        let line =
            budget.learned().and_then(|learned| serde_json::to_string(&Lesson { learned }).ok());
        // A failed write is ignored: without this line, the next run only has to search for the limit
        // again.
        line.map(|line| lock(&self.state).append(&line));
    }
}

impl<T> fmt::Debug for Checkpoint<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Checkpoint").field(&self.path).finish()
    }
}
