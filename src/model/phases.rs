//! A lane's life as the segments of its bar.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::lane::{LaneId, Note, Noted};
use super::state::{Blocker, Condition, ConditionChange, State};
use super::{GroupId, Run, StepTotal};
use crate::event::{Text, Time};

const FOLLOWED_SINGLY: usize = 64;

/// Where two phases share a screen column, the one listed later is shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Queued,
    Waiting,
    Paused,
    Nested,
    Stalled,
    Backoff,
    Working,
    /// Work after a partial retry.
    Redone,
    /// Work that a retry threw away.
    FailedAttempt,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Segment {
    pub from: Time,
    pub to: Time,
    pub phase: Phase,
}

impl Run {
    /// What a lane has done up to `at`, and its state then. Children that outlive it extend it.
    pub(crate) fn segments(&self, id: LaneId, at: Time) -> (Vec<Segment>, State) {
        let stretch = |&group: &GroupId| {
            let (group, tally) = (self.group(group), self.group(group).tally(at));
            (
                group.began,
                if tally.unfinished() == 0 { tally.changed.max(group.began) } else { Time::MAX },
            )
        };
        let mut children = Vec::new();
        for group in self.groups_in(Some(id), at) {
            // In a small group each lane is taken separately, so that the gaps between them show.
            match self.members(*group, at) {
                lanes if lanes.len() <= FOLLOWED_SINGLY => {
                    children.extend(self.open_stretches(lanes))
                }
                _ => children.push(stretch(group)),
            }
        }
        let (mut segments, state) = self.segments_among(id, at, &children);
        let last = children.iter().map(|&(_, to)| to.min(at)).max().unwrap_or(Time::MIN);
        if let Some((from, _)) = self.lane(id).finished(at).filter(|&(finished, _)| finished < last)
        {
            segments.push(Segment { from, to: last, phase: Phase::Nested });
        }
        (segments, state)
    }

    /// A lane's segments from its creation to its own finish. Unlike `segments`, this reads every child, so
    /// it is exact but slow for a lane with many.
    pub(crate) fn own_segments(&self, id: LaneId, at: Time) -> Vec<Segment> {
        let groups = self.groups_in(Some(id), at).iter();
        let children: Vec<_> =
            groups.flat_map(|&group| self.open_stretches(self.members(group, at))).collect();
        self.segments_among(id, at, &children).0
    }

    /// For a build or the like: the work in each step, the most first.
    pub(super) fn step_totals(&self, at: Time) -> Vec<StepTotal> {
        let mut totals = FxHashMap::<&Text, Time>::default();
        for (id, lane) in self.lanes().take_while(|_| self.is_dependent()) {
            let step = |note: &'_ Note| matches!(note.what, Noted::Step(_));
            let steps: SmallVec<[_; 4]> = lane.notes(at).iter().filter(|note| step(note)).collect();
            let segments = if steps.is_empty() { Vec::new() } else { self.own_segments(id, at) };
            for (position, note) in steps.iter().enumerate() {
                let (Noted::Step(name), until) =
                    (&note.what, steps.get(position + 1).map_or(at, |next| next.t))
                else {
                    continue;
                };
                let during = segments[segments.partition_point(|it| it.to <= note.t)..]
                    .iter()
                    .take_while(|it| it.from < until);
                *totals.entry(name).or_default() += during
                    .filter(|it| it.phase >= Phase::Working)
                    .map(|it| it.to.min(until) - it.from.max(note.t))
                    .sum();
            }
        }
        let mut totals: Vec<_> = totals
            .into_iter()
            .filter(|it| it.1 > Time::ZERO)
            .map(|(name, work)| StepTotal { name: name.clone(), work })
            .collect();
        totals.sort_by(|a, b| b.work.cmp(&a.work).then(a.name.cmp(&b.name)));
        totals
    }

    fn open_stretches(&self, lanes: &[LaneId]) -> impl Iterator<Item = (Time, Time)> {
        lanes.iter().flat_map(|&id| {
            let (lane, is_dependent) = (self.lane(id), self.group_of(id).is_dependent);
            // In a dependent group, a waiting lane does not block its parent. The sweep has the same rule.
            let waits = lane.notes.iter().filter(|note| {
                is_dependent && matches!(note.what, Noted::Wait | Noted::Resume(Blocker::Wait))
            });
            let edges: SmallVec<[_; 4]> = [lane.created]
                .into_iter()
                .chain(waits.map(|note| note.t))
                .chain([lane.finished])
                .collect();
            edges.chunks_exact(2).map(|edge| (edge[0], edge[1])).collect::<SmallVec<[_; 2]>>()
        })
    }

    fn segments_among(
        &self,
        id: LaneId,
        at: Time,
        children: &[(Time, Time)],
    ) -> (Vec<Segment>, State) {
        let lane = self.lane(id);
        let mut condition_changes = vec![
            (lane.started, ConditionChange::Start),
            (lane.finished, ConditionChange::Finish(lane.status)),
        ];
        condition_changes.extend(lane.notes.iter().flat_map(super::Note::condition_changes));
        for &(from, to) in children {
            condition_changes.extend([
                (from, ConditionChange::Block(Blocker::Child)),
                (to, ConditionChange::Unblock(Blocker::Child)),
            ]);
        }
        // Blocking and unblocking at the same instant leaves the state as it was, but splits the segment
        // there.
        let cut = |t| {
            [
                (t, ConditionChange::Block(Blocker::Stall)),
                (t, ConditionChange::Unblock(Blocker::Stall)),
            ]
        };
        condition_changes.extend(lane.retries(at).flat_map(|(t, _)| cut(t)));
        condition_changes.retain(|&(t, _)| t <= at);
        condition_changes.sort_by_key(|&(t, _)| t);

        let (last_attempt, redone_from) = lane.last_attempt(at);
        let phase = |state, from: Time| match state {
            State::Working if from < last_attempt => Some(Phase::FailedAttempt),
            State::Working if redone_from.is_some_and(|t| t <= from) => Some(Phase::Redone),
            State::Working => Some(Phase::Working),
            State::Queued => Some(Phase::Queued),
            State::Nested => Some(Phase::Nested),
            State::Stalled => Some(Phase::Stalled),
            State::Backoff => Some(Phase::Backoff),
            State::Waiting | State::Contending => Some(Phase::Waiting),
            State::Paused => Some(Phase::Paused),
            State::Absent | State::Ok | State::Ended | State::Failed | State::Cancelled => None,
        };
        let (mut segments, mut condition, mut from) =
            (Vec::new(), Condition::default(), lane.created);
        let ends = condition_changes.into_iter().map(|(t, change)| (t, Some(change)));
        for (to, change) in ends.chain([(at, None)]) {
            if let Some(phase) = phase(condition.state(), from).filter(|_| to > from) {
                segments.push(Segment { from, to, phase });
            }
            from = from.max(to);
            if let Some(change) = change {
                condition.apply(change);
            }
        }
        (segments, condition.state())
    }

    pub(crate) fn state(&self, id: LaneId, at: Time) -> State {
        let lane = self.lane(id);
        match (lane.finished(at), lane.started(at)) {
            (Some((_, status)), _) => status.into(),
            (None, None) => State::Queued,
            (None, Some(_)) => self.segments(id, at).1,
        }
    }
}
