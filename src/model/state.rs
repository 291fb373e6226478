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
pub(crate) enum Hold {
    Pause,
    Wait,
    Contend,
    Backoff,
    Stall,
    Child,
}

/// A change to a lane's [`Condition`]. Each one can be taken back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Shift {
    Start,
    Hold(Hold),
    Release(Hold),
    Finish(Status),
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Condition {
    started: bool,
    finished: Option<Status>,
    /// By [`Hold`], but for children, of which there may be millions.
    holds: [i16; Hold::Child as usize],
    children: i32,
}

impl Condition {
    pub fn apply(&mut self, shift: Shift) {
        match shift {
            Shift::Start => self.started = true,
            Shift::Hold(hold) => self.count(hold, 1),
            Shift::Release(hold) => self.count(hold, -1),
            Shift::Finish(status) => self.finished = Some(status),
        }
    }

    pub fn revert(&mut self, shift: Shift) {
        match shift {
            Shift::Start => self.started = false,
            Shift::Hold(hold) => self.apply(Shift::Release(hold)),
            Shift::Release(hold) => self.apply(Shift::Hold(hold)),
            Shift::Finish(_) => self.finished = None,
        }
    }

    fn count(&mut self, hold: Hold, by: i16) {
        match self.holds.get_mut(hold as usize) {
            Some(count) => *count = count.wrapping_add(by),
            None => self.children += i32::from(by),
        }
    }

    /// Where several holds apply, the first one here names the state.
    pub fn state(&self) -> State {
        let held = |hold: Hold| self.holds[hold as usize] != 0;
        match self.finished {
            Some(status) => status.into(),
            None if !self.started => State::Queued,
            None if held(Hold::Pause) => State::Paused,
            None if held(Hold::Wait) => State::Waiting,
            None if held(Hold::Contend) => State::Contending,
            None if held(Hold::Backoff) => State::Backoff,
            None if self.children > 0 => State::Nested,
            None if held(Hold::Stall) => State::Stalled,
            None => State::Working,
        }
    }
}
