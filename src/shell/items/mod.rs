//! The things to run the command for: lists, combined and split into columns as GNU parallel does.

mod lines;
mod lists;

use std::io;
use std::sync::LazyLock;

use regex::bytes::Regex;

pub(crate) use lists::{List, Origin};
use lists::{Rows, linked_rows};

/// More than this does not fit on any system's command line.
const LONGEST_BATCH: usize = 2 << 20;

/// What one job is given.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Item {
    /// The item's position in the list, from 1.
    pub number: u64,
    /// The item's values, separated by NUL, which no argument can contain. They are bytes because a file
    /// name need not be UTF-8.
    pub bytes: Vec<u8>,
    /// How many equal items came before this one. It is counted only with `--results`, where each of them
    /// needs its own folder, and is 0 otherwise.
    pub repeat: u32,
}

impl Item {
    /// The item's values: one for each list, column or member of a batch.
    pub(super) fn values(&self) -> impl Iterator<Item = &[u8]> {
        self.bytes.split(|&byte| byte == 0)
    }

    /// The item's values with spaces between them.
    pub(super) fn spaced(&self) -> Vec<u8> {
        self.bytes.iter().map(|&byte| if byte == 0 { b' ' } else { byte }).collect()
    }

    /// A warning if the item's line seems not to have been split as the user meant. `wanted` is how many
    /// columns the command uses.
    pub fn doubt_about_columns(&self, wanted: usize) -> Option<String> {
        let has = self.values().count();
        if has < wanted {
            return Some(format!(
                "the command uses {wanted} columns, but the first item has {has}. Check --colsep"
            ));
        }
        let is_quoted = self.values().any(|value| matches!(value, [b'"', .., b'"']));
        is_quoted.then(|| {
            "--colsep leaves the quotes around a field, so the command gets them too".into()
        })
    }

    pub(super) fn label(&self) -> String {
        without_secrets(&String::from_utf8_lossy(&self.spaced()))
    }
}

/// A label shows in CI logs and pictures, so it leaves out a URL's password, a key in its query, and a bearer token.
pub(crate) fn without_secrets(item: &str) -> String {
    static SECRET: LazyLock<regex::Regex> = LazyLock::new(|| {
        let password = r"(://[^/\s:@]*:)[^/\s]+(@)";
        let in_query = r"([?&][\w.-]*(?:key|token|secret|password|passwd|signature|sig|auth|credential)=)[^&\s]+";
        regex::Regex::new(&format!(r"{password}|(?i){in_query}|(Bearer )[\w.~+/=-]+"))
            .expect("the pattern is valid")
    });
    // Most items are no URL, and then the pattern is never even compiled.
    if !item.contains("://") && !item.contains("Bearer ") {
        return item.into();
    }
    SECRET.replace_all(item, "$1$3$4…$2").into()
}

/// How lists become items.
pub(crate) struct Layout {
    pub nul_separated: bool,
    /// What stands between the columns of a line.
    pub separator: Option<Regex>,
    /// Whether the first entry of each list names its columns.
    pub header: bool,
    /// How many rows one job gets.
    pub batch: usize,
}

/// Every combination of the lists' rows, with the last list changing fastest.
/// The first list is read as it is needed, so it may be endless.
pub(crate) struct Items {
    /// The columns' names, if the lists have a header.
    pub names: Vec<Vec<u8>>,
    /// How many values a job gets. `None` if that depends on how each line splits.
    pub width: Option<usize>,
    /// Whether taking the next item may have to wait for a file or a pipe.
    pub may_block: bool,
    first: Rows,
    others: Vec<Vec<Vec<u8>>>,
    /// The current row of the first list, and for each other list the position to combine with it next.
    current: Option<(Vec<u8>, Vec<usize>)>,
    batch: usize,
    number: u64,
}

impl Items {
    /// Opens the lists and reads their headers. Every list but the first is read into memory, since its
    /// rows are needed many times. `warn` is called if entries are left out.
    pub fn open(lists: Vec<List>, layout: &Layout, warn: fn(&str)) -> io::Result<Self> {
        let (count, may_block) = (lists.len(), lists.iter().any(List::is_read));
        let mut names = Vec::new();
        let mut groups = linked_rows(lists, layout, &mut names, warn)?.into_iter();
        let first = groups.next().expect("there is always a list");
        let others = groups.map(Iterator::collect).collect::<io::Result<Vec<_>>>()?;
        let columns = if layout.header { names.len() } else { count };
        let is_known = layout.header || layout.separator.is_none();
        Ok(Self {
            width: is_known.then(|| columns.max(1).saturating_mul(layout.batch)),
            names,
            may_block,
            first,
            others,
            current: None,
            batch: layout.batch,
            number: 0,
        })
    }

    fn next_row(&mut self) -> io::Result<Option<Vec<u8>>> {
        if self.others.is_empty() {
            return self.first.next().transpose();
        } else if self.others.iter().any(Vec::is_empty) {
            return Ok(None);
        }
        let (first, mut positions) = match self.current.take() {
            Some(current) => current,
            None => match self.first.next().transpose()? {
                Some(first) => (first, vec![0; self.others.len()]),
                None => return Ok(None),
            },
        };
        let chosen = self.others.iter().zip(&positions).map(|(list, &at)| &list[at][..]);
        let row = [&first[..]].into_iter().chain(chosen).collect::<Vec<_>>().join(&0);
        // The positions count up like the digits of a number, until all have wrapped round.
        let goes_on = positions.iter_mut().zip(&self.others).rev().any(|(at, list)| {
            *at = (*at + 1) % list.len();
            *at > 0
        });
        self.current = goes_on.then_some((first, positions));
        Ok(Some(row))
    }

    fn next_item(&mut self) -> io::Result<Option<Item>> {
        let Some(mut bytes) = self.next_row()? else { return Ok(None) };
        self.number += 1;
        for _ in 1..self.batch {
            let Some(row) = self.next_row()? else { break };
            bytes.push(0);
            bytes.extend(row);
            if bytes.len() > LONGEST_BATCH {
                return Err(io::Error::other(format!(
                    "the arguments of job {} are longer than the limit of 2 MiB. Give a smaller -n",
                    self.number
                )));
            }
        }
        Ok(Some(Item { number: self.number, bytes, repeat: 0 }))
    }
}

impl Iterator for Items {
    type Item = io::Result<Item>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_item().transpose()
    }
}
