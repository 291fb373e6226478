//! What needs attention at one moment, and how long is left. Neither reads every lane.

use rustc_hash::FxHashMap;

use super::Run;
use super::group::GroupId;
use super::lane::LaneId;
use super::state::State;
use crate::event::Time;

/// How many running lanes (the oldest) and how many retries (the latest) a frame examines.
const EXAMINED: usize = 512;
/// How many of the latest successes stand for a fan-out's usual length.
const SAMPLE: usize = 101;
/// With fewer successes than this, a fan-out has no usual length.
const LEAST_SAMPLE: usize = 4;
/// An attempt shorter than this never counts as stuck, however quick its siblings were.
const LEAST_STUCK: Time = Time::from_millis(1000);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Problem {
    Failed,
    /// In an attempt that has run far longer than its finished siblings, which took about `usual`.
    Stuck {
        usual: Time,
    },
    /// Running or backing off after a failed attempt.
    Retrying,
}

/// The lengths of a fan-out's latest successes.
#[derive(Debug, Clone, Copy)]
struct Usual {
    median: Time,
    mean: Time,
    stuck_after: Time,
}

/// Judges lanes at one moment, working out each fan-out's usual length once.
pub(crate) struct Problems<'a> {
    run: &'a Run,
    at: Time,
    usual: std::cell::RefCell<FxHashMap<GroupId, Option<Usual>>>,
}

impl<'a> Problems<'a> {
    pub fn new(run: &'a Run, at: Time) -> Self {
        Self { run, at, usual: std::cell::RefCell::default() }
    }

    pub fn of(&self, id: LaneId) -> Option<Problem> {
        let lane = self.run.lane(id);
        if let Some((_, status)) = lane.finished(self.at) {
            return (State::from(status) == State::Failed && !lane.main).then_some(Problem::Failed);
        }
        let length = lane.length_of_attempt(self.at)?;
        let usual = (length > LEAST_STUCK).then(|| self.usual(self.run.place(id).0)).flatten();
        match usual {
            Some(usual) if length > usual.stuck_after => {
                Some(Problem::Stuck { usual: usual.median })
            }
            _ => lane.retries(self.at).next().map(|_| Problem::Retrying),
        }
    }

    /// The lanes that have failed, in the order they failed.
    pub fn failed(&self) -> &'a [LaneId] {
        &self.run.sweep.failed[..self.run.tally(self.at).count(State::Failed) as usize]
    }

    /// Stuck lanes, oldest first, then the ones that retried most recently.
    pub fn ongoing(&self) -> Vec<(LaneId, Problem)> {
        let mut retried: Vec<_> =
            self.run.retries(self.at).iter().rev().take(EXAMINED).map(|&(_, lane)| lane).collect();
        retried.sort_unstable();
        retried.dedup();
        let judged = |lane| Some((lane, self.of(lane)?));
        let running = self.run.running_branches(self.at).take(EXAMINED);
        let stuck = running.filter_map(judged).filter(|(_, problem)| *problem != Problem::Retrying);
        let retrying = retried
            .into_iter()
            .filter_map(judged)
            .filter(|(_, problem)| *problem == Problem::Retrying);
        stuck.chain(retrying).collect()
    }

    /// How long the fan-out still needs. This is the run's forecast if it has one. Otherwise the remaining
    /// branches are assumed to take as long as the latest successes did.
    pub fn time_left(&self, id: GroupId) -> Option<Time> {
        if self.run.limits_of(id, self.at).last().is_some_and(|(_, limit)| limit.held) {
            return None;
        } else if let Some(left) = self.run.forecast(self.at) {
            return Some(left);
        }
        let (usual, tally) = (self.usual(id)?, self.run.group(id).tally(self.at));
        let queued = tally.count(State::Queued);
        let running = tally.under_way();
        // With nothing queued there is no estimate: the branches that have finished are just the quick ones,
        // and say little about those still running.
        if queued == 0
            || running == 0
            || tally.finished() < running
            || tally.count(State::Paused) > 0
        {
            return None;
        }
        Some(usual.mean.scaled(f64::from(queued) / f64::from(running) + 1.0))
    }

    fn usual(&self, id: GroupId) -> Option<Usual> {
        *self.usual.borrow_mut().entry(id).or_insert_with(|| {
            let (group, tally) = (self.run.group(id), self.run.group(id).tally(self.at));
            let succeeded = &group.succeeded[..tally.count(State::Ok) as usize];
            let latest = succeeded.iter().rev().take(SAMPLE).map(|&lane| self.run.lane(lane));
            let mut lengths: Vec<_> = latest.filter_map(|lane| lane.length(self.at)).collect();
            if lengths.len() < LEAST_SAMPLE || !group.is_fan_out() {
                return None;
            }
            lengths.sort_unstable();
            let (median, slow) = (lengths[lengths.len() / 2], lengths[lengths.len() * 9 / 10]);
            // While most started branches are still running, only the quick ones have finished, so none is
            // called stuck.
            let judged = tally.finished() >= tally.under_way();
            Some(Usual {
                median,
                mean: lengths.iter().copied().sum::<Time>().scaled(1.0 / lengths.len() as f64),
                stuck_after: if judged { (median * 3).max(slow * 2) } else { Time::MAX },
            })
        })
    }
}
