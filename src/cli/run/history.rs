//! What earlier runs of the same command show about load. It goes into the new recording, so that
//! the log alone gives the same report anywhere.

use crate::cli::recordings;
use crate::event::Kind;
use crate::model::Run;
use crate::shell::{FAN_OUT, Heading};

/// A larger recording is not opened just to be compared.
const LARGEST: u64 = 32 << 20;
const MOST_COMPARED: usize = 3;

/// An event for the latest run at each of a few other limits, if it had the items with these labels.
pub(super) fn trials(heading: &Heading, labels: &[String]) -> Vec<Kind> {
    let (labels, mut limits) = (labels.iter().map(String::as_str).collect(), vec![heading.jobs]);
    let mut events = Vec::new();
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
            events.push(Kind::Earlier { group: Some(FAN_OUT.into()), trial: trial.into() });
        }
        if events.len() == MOST_COMPARED {
            break;
        }
    }
    events
}
