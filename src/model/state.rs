//! What a lane is doing at one instant. The timelines and the bars both decide it here.

use crate::event::Status;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum State {
    /// Not created yet.
    #[default]
    Absent,
    Queued,
    /// In its own time, the only state that counts as work.
    Working,
    /// One of its children is open.
    Nested,
    Stalled,
    Backoff,
    /// Waiting for its turn or, on a main lane, for the join.
    Waiting,
    /// Waiting for something that it shares with others.
    Contending,
    Paused,
    Ok,
    /// It has finished, but nothing tells how.
    Ended,
    Failed,
    Cancelled,
}

impl State {
    pub const COUNT: usize = Self::Cancelled as usize + 1;

    pub fn is_open(self) -> bool {
        self != Self::Absent && !self.is_finished()
    }

    pub fn is_finished(self) -> bool {
        matches!(self, Self::Ok | Self::Ended | Self::Failed | Self::Cancelled)
    }
}

impl From<Status> for State {
    fn from(status: Status) -> Self {
        match status {
            Status::Ok => Self::Ok,
            Status::Unknown => Self::Ended,
            Status::Failed => Self::Failed,
            Status::Cancelled => Self::Cancelled,
        }
    }
}

/// A reason for a started lane not to be working.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Blocker {
    Pause,
    Wait,
    Contend,
    Backoff,
    Stall,
    Child,
}

/// A change to a lane's [`Condition`]. Each can be reverted, so that the sweep can rewind.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ConditionChange {
    Start,
    Block(Blocker),
    Unblock(Blocker),
    Finish(Status),
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Condition {
    started: bool,
    finished: Option<Status>,
    /// How many of each [`Blocker`] apply. Children have a wider count of their own, since there may be
    /// millions.
    blockers: [i16; Blocker::Child as usize],
    children: i32,
}

impl Condition {
    pub fn apply(&mut self, change: ConditionChange) {
        match change {
            ConditionChange::Start => self.started = true,
            ConditionChange::Block(blocker) => self.count(blocker, 1),
            ConditionChange::Unblock(blocker) => self.count(blocker, -1),
            ConditionChange::Finish(status) => self.finished = Some(status),
        }
    }

    pub fn revert(&mut self, change: ConditionChange) {
        match change {
            ConditionChange::Start => self.started = false,
            ConditionChange::Block(blocker) => self.apply(ConditionChange::Unblock(blocker)),
            ConditionChange::Unblock(blocker) => self.apply(ConditionChange::Block(blocker)),
            ConditionChange::Finish(_) => self.finished = None,
        }
    }

    fn count(&mut self, blocker: Blocker, by: i16) {
        match self.blockers.get_mut(blocker as usize) {
            Some(count) => *count = count.wrapping_add(by),
            None => self.children += i32::from(by),
        }
    }

    /// Where several blockers apply, the first one matched below decides the state.
    pub fn state(&self) -> State {
        let held = |blocker: Blocker| self.blockers[blocker as usize] != 0;
        match self.finished {
            Some(status) => status.into(),
            None if !self.started => State::Queued,
            None if held(Blocker::Pause) => State::Paused,
            None if held(Blocker::Wait) => State::Waiting,
            None if held(Blocker::Contend) => State::Contending,
            None if held(Blocker::Backoff) => State::Backoff,
            None if self.children > 0 => State::Nested,
            None if held(Blocker::Stall) => State::Stalled,
            None => State::Working,
        }
    }
}
