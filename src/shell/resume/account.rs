//! What one run's journal says, and what several runs of a command add up to.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufRead};
use std::sync::Arc;

use super::record::{Heading, Record};
use crate::Learned;
use crate::event::Time;
use crate::shell::Item;

/// What makes two items the same work: the item's bytes, its number if the command uses `{#}`, and its
/// `repeat` count.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Key<Bytes>(pub Bytes, pub Option<u64>, pub u32);

impl<'a> Key<&'a [u8]> {
    fn of(item: &'a Item, by_number: bool) -> Self {
        Self(&item.bytes, by_number.then_some(item.number), item.repeat)
    }
}

/// An output in the spool of a run.
#[derive(Clone, PartialEq)]
pub(super) struct Spooled {
    pub run: Arc<str>,
    pub id: u64,
}

pub(super) struct Success {
    pub item: Item,
    pub took: Option<Time>,
    /// The job's output, if it was not fully delivered to stdout.
    pub owed: Option<Spooled>,
}

/// An output that was being added to a regular file when its run ended.
pub(super) struct Torn {
    pub output: Spooled,
    pub file: [u64; 2],
    /// The file's length before any of this output was written.
    pub length: u64,
}

#[derive(Default)]
pub(crate) struct Account {
    /// The heading of the latest run that this account covers.
    pub heading: Option<Heading>,
    /// The working folder of the latest run. Only a ledger has it; a recording does not.
    pub folder: Option<String>,
    pub learned: Option<Learned>,
    /// Whether earlier runs were ignored because a later run stopped before the end of its list. See
    /// `replaces_earlier`.
    pub replaced_earlier: bool,
    pub(super) succeeded: Vec<Success>,
    pub(super) torn: Option<Torn>,
    /// The names of the runs that this account covers.
    pub(super) runs: Vec<Arc<str>>,
    given: Vec<Item>,
    listed: bool,
    pub(super) merged: bool,
    /// The device and inode of the regular file that output was last delivered to.
    delivered_to: Option<[u64; 2]>,
}

impl Success {
    /// The record that carries this success into another journal. `output` is the id that its undelivered
    /// output has in that journal's spool.
    pub fn record(&self, output: Option<u64>) -> Record {
        Record::Succeeded { item: (&self.item).into(), took: self.took, output }
    }
}

impl Account {
    /// Each successful item with how long it took, in the order in which they succeeded.
    pub fn into_lengths(self) -> impl Iterator<Item = (Vec<u8>, Time)> {
        self.succeeded.into_iter().filter_map(|success| Some((success.item.bytes, success.took?)))
    }

    pub fn read(journal: impl BufRead) -> io::Result<Self> {
        let (mut account, mut delivered) = (Self::default(), HashSet::new());
        let mut run: Arc<str> = "".into();
        for line in journal.split(b'\n') {
            let spooled = |id| Spooled { run: run.clone(), id };
            match Record::parse(&line?) {
                Some(Record::Command(heading)) => {
                    run = heading.run().unwrap_or_default().into();
                    account.runs.extend(heading.run().map(Arc::from));
                    account.heading = Some(heading);
                }
                Some(Record::Succeeded { item, took, output }) => {
                    account.succeeded.push(Success {
                        item: item.into(),
                        took,
                        owed: output.map(spooled),
                    });
                }
                Some(Record::Delivering { output, file, length }) => {
                    account.torn = Some(Torn { output: spooled(output), file, length });
                    account.delivered_to = Some(file);
                }
                Some(Record::Delivered { output }) => drop(delivered.insert(output)),
                Some(Record::Folder { path }) => account.folder = Some(path),
                Some(Record::Given(item)) => account.given.push(item.into()),
                Some(Record::Listed) => account.listed = true,
                Some(Record::Learned(learned)) => account.learned = Some(learned),
                Some(Record::Merged) => account.merged = true,
                None => {}
            }
        }
        account.torn.take_if(|torn| delivered.contains(&torn.output.id));
        for success in &mut account.succeeded {
            success.owed.take_if(|output| delivered.contains(&output.id));
        }
        Ok(account)
    }

    /// Reads only the first lines of a journal, which identify the run and its command.
    pub fn read_start(journal: impl BufRead) -> io::Result<Self> {
        let lines = journal.take(1 << 20).split(b'\n').take(4).collect::<io::Result<Vec<_>>>()?;
        Self::read(&lines.join(&b'\n')[..])
    }

    /// Whether the successes of earlier runs must be ignored once this run is counted.
    ///
    /// A merged ledger already contains them. A run that stopped before the end of its list may have been
    /// meant to redo any item, so skipping an item for an earlier success could lose its output.
    pub(super) fn replaces_earlier(&self) -> bool {
        self.merged || !(self.listed || self.given.is_empty() && self.succeeded.is_empty())
    }

    /// Adds a later run of the same command. For an item that the later run was given, its result replaces
    /// the earlier one.
    pub(super) fn followed_by(mut self, mut later: Self, by_number: bool) -> Self {
        if later.replaces_earlier() {
            return later;
        }
        // Count how often the later run was given each item, and how often it lists the item as a success.
        // Both replace an earlier success: a resume copies the successes that it took over, even of items
        // that it was not given, and those must not count twice.
        let mut counts = HashMap::<_, [usize; 2]>::new();
        let given = later.given.iter().map(|item| (item, 0));
        for (item, kind) in given.chain(later.succeeded.iter().map(|it| (&it.item, 1))) {
            counts.entry(Key::of(item, by_number)).or_default()[kind] += 1;
        }
        let mut standing = Vec::with_capacity(self.succeeded.len());
        for success in &self.succeeded {
            let counts = counts.get_mut(&Key::of(&success.item, by_number));
            standing.push(counts.is_none_or(|counts| {
                std::mem::replace(counts, counts.map(|count| count.saturating_sub(1))) == [0, 0]
            }));
        }
        let mut standing = standing.into_iter();
        self.succeeded.retain(|_| standing.next() == Some(true));
        self.succeeded.append(&mut later.succeeded);
        self.runs.append(&mut later.runs);
        // If the later run wrote to the same file, the rest of a half-written output can no longer be
        // appended.
        let torn = self.torn.filter(|torn| later.delivered_to != Some(torn.file));
        Self { succeeded: self.succeeded, runs: self.runs, torn: later.torn.or(torn), ..later }
    }
}
