//! A lane's life as the segments of its bar.

use super::lane::LaneId;
use super::state::{Condition, Hold, Shift, State};
use super::{GroupId, Run};
use crate::event::Time;

const FOLLOWED_SINGLY: usize = 64;

/// Ordered by which matters more where two share a screen column.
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
            // A few lanes are followed one by one, so that the gaps between them show.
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

    /// From its creation to its own finish, exactly, however many children it has.
    pub(crate) fn own_segments(&self, id: LaneId, at: Time) -> Vec<Segment> {
        let groups = self.groups_in(Some(id), at).iter();
        let children: Vec<_> =
            groups.flat_map(|&group| self.open_stretches(self.members(group, at))).collect();
        self.segments_among(id, at, &children).0
    }

    fn open_stretches(&self, lanes: &[LaneId]) -> impl Iterator<Item = (Time, Time)> {
        lanes.iter().map(|&lane| (self.lane(lane).created, self.lane(lane).finished))
    }

    fn segments_among(
        &self,
        id: LaneId,
        at: Time,
        children: &[(Time, Time)],
    ) -> (Vec<Segment>, State) {
        let lane = self.lane(id);
        let mut shifts =
            vec![(lane.started, Shift::Start), (lane.finished, Shift::Finish(lane.status))];
        shifts.extend(lane.notes.iter().flat_map(super::Note::shifts));
        for &(from, to) in children {
            shifts.extend([(from, Shift::Hold(Hold::Child)), (to, Shift::Release(Hold::Child))]);
        }
        // Holding and releasing at once changes nothing, but cuts the segment there.
        let cut = |t| [(t, Shift::Hold(Hold::Stall)), (t, Shift::Release(Hold::Stall))];
        shifts.extend(lane.retries(at).flat_map(|(t, _)| cut(t)));
        shifts.retain(|&(t, _)| t <= at);
        shifts.sort_by_key(|&(t, _)| t);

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
            State::Absent | State::Ok | State::Failed | State::Cancelled => None,
        };
        let (mut segments, mut condition, mut from) =
            (Vec::new(), Condition::default(), lane.created);
        let ends = shifts.into_iter().map(|(t, shift)| (t, Some(shift)));
        for (to, shift) in ends.chain([(at, None)]) {
            if let Some(phase) = phase(condition.state(), from).filter(|_| to > from) {
                segments.push(Segment { from, to, phase });
            }
            from = from.max(to);
            if let Some(shift) = shift {
                condition.apply(shift);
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
