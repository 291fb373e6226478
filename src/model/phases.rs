//! A lane's life as the segments of its bar.

use super::Run;
use super::lane::LaneId;
use super::state::{Condition, Hold, Shift, State};
use crate::event::Time;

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
    /// What a lane has done up to `at`, and its state then.
    pub(crate) fn segments(&self, id: LaneId, at: Time) -> (Vec<Segment>, State) {
        let lane = self.lane(id);
        let mut shifts =
            vec![(lane.started, Shift::Start), (lane.finished, Shift::Finish(lane.status))];
        shifts.extend(lane.notes.iter().flat_map(super::Note::shifts));
        for &group in self.groups_in(Some(id), at) {
            let (group, tally) = (self.group(group), self.group(group).tally(at));
            shifts.push((group.began, Shift::Hold(Hold::Child)));
            if tally.unfinished() == 0 {
                shifts.push((tally.changed.max(group.began), Shift::Release(Hold::Child)));
            }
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
            State::Waiting => Some(Phase::Waiting),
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
