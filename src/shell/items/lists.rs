//! Turns each list into rows of values. Linked lists (`:::+`) are joined row by row.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use regex::bytes::Regex;

use super::Layout;
use super::lines::Lines;

pub(crate) enum Origin {
    Words(Vec<OsString>),
    File(PathBuf),
    Stdin,
}

pub(crate) struct List {
    pub origin: Origin,
    /// Whether this list's entries pair up with those of the list before it, instead of making every
    /// combination.
    pub linked: bool,
}

/// Each row is its values with NUL between them.
pub(super) type Rows = Box<dyn Iterator<Item = io::Result<Vec<u8>>> + Send>;

impl List {
    pub(super) fn is_read(&self) -> bool {
        !matches!(self.origin, Origin::Words(_))
    }

    fn rows(self, layout: &Layout) -> io::Result<Rows> {
        let entries: Rows = match self.origin {
            Origin::Words(words) => Box::new(words.into_iter().map(|word| Ok(word.into_vec()))),
            Origin::Stdin => Box::new(Lines::new(io::stdin(), layout.nul_separated)),
            Origin::File(path) => {
                let file = File::open(&path);
                let named = move |error| io::Error::other(format!("{}: {error}", path.display()));
                let lines = Lines::new(file.map_err(&named)?, layout.nul_separated);
                Box::new(lines.map(move |line| line.map_err(&named)))
            }
        };
        Ok(match layout.separator.clone() {
            Some(separator) => Box::new(entries.map(move |entry| split(&entry?, &separator))),
            None => entries,
        })
    }
}

fn split(entry: &[u8], separator: &Regex) -> io::Result<Vec<u8>> {
    let columns: Vec<_> = separator.split(entry).map(<[u8]>::trim_ascii).collect();
    let has_lone_quote = |column: &[u8]| memchr::memchr_iter(b'"', column).count() % 2 == 1;
    let mut from_opening =
        columns.iter().skip_while(|it| !(it.starts_with(b"\"") && has_lone_quote(it)));
    if from_opening.next().is_some()
        && from_opening.any(|it| it.ends_with(b"\"") && has_lone_quote(it))
    {
        return Err(io::Error::other(format!(
            "--colsep would split a quoted field in `{:.200}`. Save the file with a separator that no field holds, such as a tab",
            String::from_utf8_lossy(entry)
        )));
    }
    Ok(columns.join(&0))
}

fn is_blank(row: &io::Result<Vec<u8>>) -> bool {
    row.as_ref().is_ok_and(|row| row.iter().all(|&byte| byte == 0))
}

/// The rows of each group of lists, where a group is one list and the lists that are linked to it. The
/// column names from their headers are added to `names`.
pub(super) fn linked_rows(
    lists: Vec<List>,
    layout: &Layout,
    names: &mut Vec<Vec<u8>>,
    warn: fn(&str),
) -> io::Result<Vec<Rows>> {
    let mut groups: Vec<(Rows, bool)> = Vec::new();
    for list in lists {
        let (linked, mut is_read) = (list.linked, list.is_read());
        let mut rows = list.rows(layout)?;
        if layout.header
            && let Some(header) = rows.find(|row| !is_blank(row))
        {
            names.extend(header?.split(|&byte| byte == 0).map(Vec::from));
        }
        if let Some((before, was_read)) = groups.pop_if(|_| linked) {
            (rows, is_read) = (side_by_side(before, rows, warn), is_read || was_read);
        }
        groups.push((rows, is_read));
    }
    // Blank lines are dropped only after pairing, since dropping one earlier would shift all the later
    // pairs.
    let without_blanks = |(rows, is_read): (Rows, bool)| -> Rows {
        if is_read { Box::new(rows.filter(|row| !is_blank(row))) } else { rows }
    };
    Ok(groups.into_iter().map(without_blanks).collect())
}

/// Joins two lists row by row, and ends with the shorter list.
fn side_by_side(mut left: Rows, mut right: Rows, warn: fn(&str)) -> Rows {
    let pairs = std::iter::from_fn(move || match (left.next(), right.next()) {
        (Some(Err(error)), _) | (_, Some(Err(error))) => Some(Err(error)),
        (Some(Ok(left)), Some(Ok(right))) => Some(Ok([left, right].join(&0))),
        (Some(spare), None) | (None, Some(spare)) if !is_blank(&spare) => {
            warn("the linked lists differ in length, so the rest of the longer one is left out");
            None
        }
        _ => None,
    });
    Box::new(pairs.fuse())
}
