//! What `--resume` takes over from an earlier run.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs::File;
use std::io::{self, BufRead, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::delivery::Delivery;
use super::items::Item;
use super::journal::{Bytes, Identity, Record};
use super::spool::{Output, path_in};
use super::unix::identify;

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

/// What a recording's journal says.
#[derive(Default)]
pub(crate) struct Account {
    spool: Option<PathBuf>,
    /// Each with its output, if it printed any.
    succeeded: Vec<(Item, Option<u64>)>,
    delivered: HashSet<u64>,
    /// The output that was last begun, the file that it went to, and that file's length then.
    delivering: Option<(u64, [u64; 2], u64)>,
}

impl Account {
    pub fn read(recording: impl BufRead, spools: &Path) -> io::Result<Self> {
        let mut account = Self::default();
        for line in recording.split(b'\n') {
            match Record::parse(&line?) {
                // Only ever a spool, whatever the file says: it will be removed.
                Some(Record::Command { spool, .. })
                    if Path::new(&spool).extension() == Some("spool".as_ref())
                        && !spool.contains('/') =>
                {
                    account.spool = Some(spools.join(spool));
                }
                Some(Record::Succeeded { item, number, output }) => {
                    let bytes = match item {
                        Bytes::Text(text) => text.into(),
                        Bytes::Raw(bytes) => bytes,
                    };
                    account.succeeded.push((Item { number, bytes }, output));
                }
                Some(Record::Delivering { output, file, length }) => {
                    account.delivering = Some((output, file, length))
                }
                Some(Record::Delivered { output }) => drop(account.delivered.insert(output)),
                _ => {}
            }
        }
        Ok(account)
    }

    /// Takes over the successes, and the output that they left in the spool.
    pub fn resume(mut self, delivery: &Delivery, by_number: bool) -> io::Result<Earlier> {
        self.complete_delivery(delivery.stdout())?;
        Ok(self.into_earlier(by_number, |spool, output| delivery.spool.adopt(spool, output)))
    }

    /// Like [`resume`](Self::resume), but it changes nothing.
    pub fn preview(self, by_number: bool) -> Earlier {
        self.into_earlier(by_number, |spool, id| {
            path_in(spool, id, 0).exists().then_some(Output { id, printed: [true, false] })
        })
    }

    /// Where stdout is the same file as before, it gets just the part that it lacks.
    fn complete_delivery(&mut self, mut stdout: &File) -> io::Result<()> {
        if let Some((output, file, before)) =
            self.delivering.filter(|(output, ..)| !self.delivered.contains(output))
            && let Some((_, now)) =
                identify(stdout).filter(|&(same, now)| same == file && now > before)
            && let Some(Ok(mut rest)) =
                self.spool.as_ref().map(|spool| File::open(path_in(spool, output, 0)))
        {
            rest.seek(SeekFrom::Start(now - before))?;
            io::copy(&mut rest, &mut stdout)?;
            self.delivered.insert(output);
        }
        Ok(())
    }

    /// A job whose output is neither delivered nor to be had from `adopt` does not count as done.
    fn into_earlier(
        self,
        by_number: bool,
        adopt: impl Fn(&Path, u64) -> Option<Output>,
    ) -> Earlier {
        let mut earlier = Earlier { by_number, ..Earlier::default() };
        for (item, output) in self.succeeded {
            let owed = output.filter(|output| !self.delivered.contains(output));
            let adopted = owed.and_then(|output| adopt(self.spool.as_ref()?, output));
            if owed.is_some() == adopted.is_some() {
                earlier.lines += &Record::succeeded(&item, adopted).line();
                earlier
                    .done
                    .entry((item.bytes, by_number.then_some(item.number)))
                    .or_default()
                    .push_back(adopted);
            }
        }
        Earlier { spool: self.spool, ..earlier }
    }
}

impl Earlier {
    pub fn is_done(&mut self, item: &Item) -> bool {
        self.take(item).is_some()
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
