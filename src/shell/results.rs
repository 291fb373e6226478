//! `--results`: a folder for each item, laid out as GNU parallel does.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Item;
use super::resume::checksum;
use super::spool::{Output, Spool};

/// File systems allow 255 bytes in a name, and macOS allows 1,024 in a path. These limits leave room for a
/// checksum and for the results folder.
const LONGEST_NAME: usize = 200;
const LONGEST_PATH: usize = 700;

pub(crate) struct Results {
    pub folder: PathBuf,
    /// The columns' names, if there is a header.
    pub names: Vec<Vec<u8>>,
    /// How many values make one row. With `-n`, a job gets several rows, and the column names repeat.
    pub row: usize,
}

/// Numbers equal items, so that each gets a folder of its own.
#[derive(Default)]
pub(crate) struct Repeats {
    hasher: RandomState,
    seen: HashMap<u64, u32>,
}

impl Repeats {
    pub fn count(&mut self, item: Item) -> Item {
        let seen = self.seen.entry(self.hasher.hash_one(&item.bytes)).or_default();
        Item { repeat: std::mem::replace(seen, *seen + 1), ..item }
    }
}

impl Results {
    /// Moves an attempt's output into the item's folder, replacing what an earlier attempt left there.
    pub(super) fn keep(&self, item: &Item, output: &mut Output, spool: &Spool) -> io::Result<()> {
        let folder = self.folder_of(item);
        fs::create_dir_all(&folder)?;
        fs::write(folder.join("seq"), item.number.to_string())?;
        // The files are moved last, so that this function can be called again if it runs short of
        // descriptors.
        let streams = [(1, folder.join("stderr")), (0, folder.join("stdout"))];
        for (_, path) in streams.iter().filter(|(stream, _)| !output.printed[*stream]) {
            fs::write(path, "")?;
        }
        for (stream, path) in streams.iter().filter(|(stream, _)| output.printed[*stream]) {
            let spooled = spool.path(output.id, *stream);
            if spooled.exists() {
                move_whole(&spooled, path)?;
            }
        }
        output.printed = [false; 2];
        Ok(())
    }

    /// The item's folder, which has the levels `NAME/VALUE` for each value. A column with no name uses its
    /// number.
    fn folder_of(&self, item: &Item) -> PathBuf {
        let name_of = |position: usize| {
            let column = position % self.row;
            self.names.get(column).cloned().unwrap_or_else(|| (column + 1).to_string().into())
        };
        let mut pairs: Vec<_> =
            item.values().enumerate().map(|(position, value)| (name_of(position), value)).collect();
        if !self.names.is_empty() {
            pairs.sort_by(|a, b| a.0.cmp(&b.0));
        }
        let names: Vec<_> =
            pairs.iter().flat_map(|(name, value)| [escape(name), escape(value)]).collect();
        let mut path = names.join(&b'/');
        if path.len() > LONGEST_PATH {
            path = [&names[0], &b"/"[..], &names[1], mark_of(&item.bytes).as_bytes()].concat();
        }
        if item.repeat > 0 {
            path.extend(format!("\\#{}", item.repeat + 1).bytes());
        }
        self.folder.join(OsStr::from_bytes(&path))
    }
}

/// Turns a value into a file name that cannot lead out of its folder, and that no other value maps to.
fn escape(value: &[u8]) -> Vec<u8> {
    let mut name = if matches!(value, b"" | b"." | b"..") { vec![b'\\'] } else { Vec::new() };
    for &byte in value {
        match byte {
            b'\\' => name.extend(b"\\\\"),
            b'/' => name.extend(b"\\_"),
            _ => name.push(byte),
        }
    }
    if name.len() > LONGEST_NAME {
        let is_whole = |&end: &usize| name[end] & 0xC0 != 0x80;
        name.truncate((0..LONGEST_NAME).rfind(is_whole).unwrap_or(0));
        name.extend(mark_of(value).bytes());
    }
    name
}

/// A suffix that tells apart long values with the same start. It has two checksums, because a single 32-bit
/// checksum would probably collide among 100,000 values.
fn mark_of(value: &[u8]) -> String {
    let reversed: Vec<_> = value.iter().rev().copied().collect();
    format!("\\~{:08x}{:08x}", checksum(value), checksum(&reversed))
}

/// Moves a file, even across file systems, so that a reader of `to` never sees a half-written file.
fn move_whole(from: &Path, to: &Path) -> io::Result<()> {
    match fs::rename(from, to) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
            let draft = to.with_extension("part");
            fs::copy(from, &draft)?;
            fs::rename(draft, to)?;
            fs::remove_file(from)
        }
        moved => moved,
    }
}
