//! What earlier runs of the same command show: which items take long, how they slow down under load, and
//! what limit suits them.

use std::cmp::Reverse;
use std::io;

use crate::Learned;
use crate::cli::recordings;
use crate::event::{Kind, Time};
use crate::model::Run;
use crate::shell::{Account, FAN_OUT, Heading, Identity, Item, Lengths};

/// A larger recording is not opened just to be compared.
const LARGEST: u64 = 32 << 20;
const MOST_COMPARED: usize = 3;
/// A list must be held whole to be reordered, so an endless one has to be refused.
const MOST_REORDERED: usize = 1_000_000;

/// Sends an `Earlier` event for each of a few earlier runs that had other limits and the items with these
/// `labels`. Only the latest such run at each limit is used. The events go into the new recording, so that
/// it gives the same report on a machine that lacks the earlier runs.
pub(super) fn report_trials(heading: &Heading, labels: &[String]) {
    let Some(program) = crate::branch::current() else { return };
    let (labels, mut limits) = (labels.iter().map(String::as_str).collect(), vec![heading.jobs]);
    let ledgers = recordings::ledgers().all();
    for ledger in ledgers.iter().rev().filter(|ledger| ledger.identity == heading.identity) {
        let jobs = ledger.read_start().heading.map_or(0, |earlier| earlier.jobs);
        let path = recordings::path_of(&ledger.run);
        if limits.contains(&jobs) || !path.metadata().is_ok_and(|file| file.len() <= LARGEST) {
            continue;
        }
        if let Some(trial) =
            Run::open(path).ok().and_then(|(run, _)| run.trial_of(Some(FAN_OUT), &labels))
        {
            limits.push(jobs);
            program.sink().emit(Kind::Earlier { group: Some(FAN_OUT.into()), trial: trial.into() });
        }
        if limits.len() > MOST_COMPARED {
            break;
        }
    }
}

/// Reads the whole list, and sorts it by how long each item took in earlier runs, longest first. Items that
/// have never succeeded come before all others, since they may be the longest of all.
pub(super) fn longest_first(
    items: impl Iterator<Item = io::Result<Item>>,
    identity: Identity,
) -> io::Result<Vec<Item>> {
    let mut items = items.take(MOST_REORDERED + 1).collect::<io::Result<Vec<_>>>()?;
    if items.len() > MOST_REORDERED {
        return Err(io::Error::other("--order longest takes at most 1,000,000 of them"));
    }
    let lengths = lengths(identity);
    items
        .sort_by_cached_key(|item| Reverse(lengths.get(&item.bytes).copied().unwrap_or(Time::MAX)));
    Ok(items)
}

/// How long each item took when it last succeeded.
pub(super) fn lengths(identity: Identity) -> Lengths {
    // The ledgers are oldest first, so an item's latest length replaces its others.
    accounts(identity).flat_map(Account::into_lengths).collect()
}

/// Where the automatic limit stood at the end of the latest run that had one.
pub(super) fn learned(identity: Identity) -> Option<Learned> {
    accounts(identity).rev().find_map(|account| account.learned)
}

/// The account of each of this command's ledgers, oldest first.
fn accounts(identity: Identity) -> impl DoubleEndedIterator<Item = Account> {
    let ledgers = recordings::ledgers().all().into_iter().filter(move |it| it.identity == identity);
    ledgers.filter_map(|ledger| ledger.read().ok())
}
