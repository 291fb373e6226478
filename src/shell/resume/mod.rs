//! What `--resume` takes over from earlier runs.

mod account;
mod journal;
mod ledgers;
mod record;

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::path::{Path, PathBuf};

pub(crate) use account::Account;
use account::{Key, Spooled};
pub(crate) use journal::Journal;
pub(crate) use ledgers::{Busy, Claim, Ledger, Ledgers};
use record::Record;
pub(crate) use record::{Heading, Identity, checksum, folder_checksum};

use super::Item;
use super::spool::{Output, Spool, path_in};
use super::unix::identify;

/// What earlier runs have done already.
#[derive(Default)]
pub(crate) struct Earlier {
    /// For each item that is done, its output if that is still undelivered. An item that stands in the list
    /// several times has several entries, which are used in order.
    done: HashMap<Key<Vec<u8>>, VecDeque<Option<Output>>>,
    by_number: bool,
    /// The journal lines that copy these successes into the new run's journal.
    lines: String,
    /// The earlier runs' spool folders, which can be removed once the new journal exists.
    pub spools: Vec<PathBuf>,
}

fn spool_of(run: &str, spools: &Path) -> PathBuf {
    spools.join(format!("{run}.spool"))
}

impl Account {
    /// Takes over the successes, and links their undelivered output into this run's `spool`. `spools` is
    /// the folder that holds the earlier runs' spools.
    pub fn resume(
        mut self,
        spools: &Path,
        spool: &Spool,
        stdout: &File,
        by_number: bool,
    ) -> io::Result<Earlier> {
        self.complete_delivery(spools, stdout)?;
        Ok(self.into_earlier(spools, by_number, |earlier, id| spool.adopt(earlier, id)))
    }

    /// Like [`resume`](Self::resume), but it changes nothing.
    pub fn preview(self, spools: &Path, by_number: bool) -> Earlier {
        self.into_earlier(spools, by_number, |spool, id| {
            path_in(spool, id, 0).exists().then_some(Output { id, printed: [true, false] })
        })
    }

    /// Finishes an output that an earlier run had only partly written. If stdout is still the same regular
    /// file, just the missing part is appended.
    fn complete_delivery(&mut self, spools: &Path, mut stdout: &File) -> io::Result<()> {
        if let Some(torn) = &self.torn
            && let Some((_, now)) =
                identify(stdout).filter(|&(file, now)| file == torn.file && now > torn.length)
            && let Ok(mut rest) =
                File::open(path_in(&spool_of(&torn.output.run, spools), torn.output.id, 0))
        {
            rest.seek(SeekFrom::Start(now - torn.length))?;
            io::copy(&mut rest, &mut stdout)?;
            for success in &mut self.succeeded {
                success.owed.take_if(|owed| *owed == torn.output);
            }
        }
        Ok(())
    }

    /// A job counts as done only if its output was delivered or `adopt` can still find it. Otherwise the
    /// job must run again, or its output would be lost.
    fn into_earlier(
        self,
        spools: &Path,
        by_number: bool,
        adopt: impl Fn(&Path, u64) -> Option<Output>,
    ) -> Earlier {
        let mut earlier = Earlier { by_number, ..Earlier::default() };
        earlier.spools.extend(self.runs.iter().map(|run| spool_of(run, spools)));
        for success in self.succeeded {
            let owed = success.owed.as_ref();
            let adopted = owed.and_then(|Spooled { run, id }| adopt(&spool_of(run, spools), *id));
            if owed.is_some() == adopted.is_some() {
                earlier.lines += &success.record(adopted.map(|output| output.id)).line();
                earlier.done.entry(earlier.key(success.item)).or_default().push_back(adopted);
            }
        }
        earlier
    }
}

impl Earlier {
    fn key(&self, item: Item) -> Key<Vec<u8>> {
        Key(item.bytes, self.by_number.then_some(item.number), item.repeat)
    }

    pub fn is_done(&mut self, item: &Item) -> bool {
        self.take(item).is_some()
    }

    pub fn count(&self) -> usize {
        self.done.values().map(VecDeque::len).sum()
    }

    /// The lines that a journal starts with.
    pub fn preamble(&mut self, heading: Heading) -> String {
        Record::Command(heading).line() + &std::mem::take(&mut self.lines)
    }

    /// Uses up one earlier success of this item. Returns `None` if there is none, and otherwise the job's
    /// output if that has yet to be delivered.
    #[allow(clippy::option_option, reason = "done or not, and owed or not")]
    pub(super) fn take(&mut self, item: &Item) -> Option<Option<Output>> {
        if self.done.is_empty() {
            return None;
        }
        self.done.get_mut(&self.key(item.clone()))?.pop_front()
    }
}
