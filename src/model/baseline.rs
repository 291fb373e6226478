//! An earlier run to compare with. Branches match by label.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::lane::{Lane, LaneId};
use super::{Progress, Run};
use crate::event::{Status, Text, Time};

/// A change below this share of the earlier time is noise.
const NOTICEABLE: f64 = 0.05;
const LEAST_CHANGE: Time = Time::from_millis(1);

pub(crate) fn is_noticeable(before: Time, change: Time) -> bool {
    change.max(Time::ZERO - change) >= before.scaled(NOTICEABLE).max(LEAST_CHANGE)
}

#[derive(Clone, Copy)]
pub(crate) struct Baseline<'a> {
    pub run: &'a Run,
}

/// Each list has the largest change first.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Comparison {
    pub wall_before: Time,
    pub speedup_before: Option<f64>,
    /// The branches that failed in this run and succeeded in the earlier one.
    pub broken: Vec<Changed>,
    pub fixed: Vec<Changed>,
    /// The branches that were cancelled or are unfinished in this run, and succeeded in the earlier one.
    pub cut_short: Vec<Changed>,
    /// The branches that succeeded in this run, and were cancelled or unfinished in the earlier one.
    pub completed: Vec<Changed>,
    pub slower: Vec<Changed>,
    pub faster: Vec<Changed>,
    pub added: Vec<Changed>,
    pub removed: Vec<Changed>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Changed {
    pub label: Text,
    pub before: Option<Time>,
    pub after: Option<Time>,
    pub change: Time,
}

/// Each branch with its label and its parent's label. The parent's label tells apart branches of one name,
/// such as the same tool called by two agents.
pub(super) fn branches(run: &Run) -> impl DoubleEndedIterator<Item = (LaneId, (&str, &str))> {
    let fan_outs = run.groups(Time::MAX).filter(|(_, group)| !group.main);
    fan_outs.flat_map(move |(_, group)| {
        let parent = group.parent.map_or("", |parent| run.lane(parent).label.as_str());
        group.lanes.iter().map(move |&lane| (lane, (run.lane(lane).label.as_str(), parent)))
    })
}

impl<'a> Baseline<'a> {
    pub fn new(run: &'a Run) -> Self {
        Self { run }
    }

    pub fn progress(self) -> Progress {
        self.run.progress(self.run.end())
    }

    /// The time that each lane of `run` took before, by the lane's index.
    pub fn earlier_times(self, run: &Run) -> Vec<Option<Time>> {
        let earlier = |lane: Option<LaneId>| self.run.lane(lane?).elapsed(self.run.end());
        self.matches(run).0.into_iter().map(earlier).collect()
    }

    pub fn compare(self, run: &Run, at: Time) -> Comparison {
        let progress = self.progress();
        let mut all = Comparison {
            wall_before: progress.wall,
            speedup_before: progress.speedup(),
            ..Comparison::default()
        };
        let changed = |label: &Text, before: Option<Time>, after: Option<Time>| {
            let change = after.unwrap_or_default() - before.unwrap_or_default();
            Changed { label: label.clone(), before, after, change }
        };
        let (matches, removed) = self.matches(run);
        for (id, _) in branches(run).filter(|&(id, _)| run.lane(id).created <= at) {
            let lane = run.lane(id);
            let Some(earlier) = matches[id.index()].map(|earlier| self.run.lane(earlier)) else {
                all.added.push(changed(&lane.label, None, lane.elapsed(at)));
                continue;
            };
            let (before, after) = (earlier.elapsed(self.run.end()), lane.elapsed(at));
            let change =
                before.zip(after).filter(|&(before, after)| is_noticeable(before, after - before));
            let slower = change.map(|(before, after)| after > before);
            let status = |lane: &Lane, at| {
                lane.finished(at)
                    .map(|(_, status)| if lane.succeeded(at) { Status::Ok } else { status })
            };
            // A branch that was cut short has no full length, so it is never called faster, and no branch is
            // called slower for taking longer than it did.
            let list = match (status(earlier, Time::MAX), status(lane, at), slower) {
                (Some(Status::Ok), Some(Status::Failed), _) => &mut all.broken,
                (Some(Status::Failed), Some(Status::Ok), _) => &mut all.fixed,
                (Some(Status::Ok), Some(Status::Ok) | None, Some(true)) => &mut all.slower,
                (Some(Status::Ok), Some(Status::Ok), Some(false)) => &mut all.faster,
                (Some(Status::Ok), Some(Status::Cancelled) | None, _) => &mut all.cut_short,
                (Some(Status::Cancelled) | None, Some(Status::Ok), _) => &mut all.completed,
                _ => continue,
            };
            list.push(changed(&lane.label, before, after));
        }
        let removed = removed.into_iter().map(|lane| self.run.lane(lane));
        all.removed
            .extend(removed.map(|lane| changed(&lane.label, lane.elapsed(self.run.end()), None)));
        let Comparison {
            broken, fixed, cut_short, completed, slower, faster, added, removed, ..
        } = &mut all;
        for list in [broken, fixed, cut_short, completed, slower, faster, added, removed] {
            list.sort_by_key(|changed| Reverse(changed.change.micros().saturating_abs()));
        }
        all
    }

    /// For each lane of `run`, the matching lane of the baseline; and the baseline's lanes that have no
    /// match. Lanes with equal labels pair up in order.
    fn matches(self, run: &Run) -> (Vec<Option<LaneId>>, Vec<LaneId>) {
        let mut unmatched: FxHashMap<_, smallvec::SmallVec<[LaneId; 2]>> = FxHashMap::default();
        for (lane, key) in branches(self.run).rev() {
            unmatched.entry(key).or_default().push(lane);
        }
        let mut matches = vec![None; run.lanes.len()];
        for (lane, key) in branches(run) {
            matches[lane.index()] = unmatched.get_mut(&key).and_then(smallvec::SmallVec::pop);
        }
        let mut removed: Vec<_> = unmatched.into_values().flatten().collect();
        removed.sort_unstable();
        (matches, removed)
    }
}
