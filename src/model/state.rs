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
    Paused,
    Ok,
    Failed,
    Cancelled,
}

impl State {
    pub const COUNT: usize = Self::Cancelled as usize + 1;

    pub fn is_open(self) -> bool {
        self != Self::Absent && !self.is_finished()
    }

    pub fn is_finished(self) -> bool {
        matches!(self, Self::Ok | Self::Failed | Self::Cancelled)
    }
}

impl From<Status> for State {
    fn from(status: Status) -> Self {
        match status {
            Status::Ok => Self::Ok,
            Status::Failed => Self::Failed,
            Status::Cancelled => Self::Cancelled,
        }
    }
}

/// A reason for a started lane not to be working. Where several apply, the first one names it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hold {
    Pause,
    Wait,
    Backoff,
    Child,
    Stall,
}

const HELD: [State; 5] = [
    State::Paused,
    State::Waiting,
    State::Backoff,
    State::Nested,
    State::Stalled,
];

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
    holds: [i32; HELD.len()],
}

impl Condition {
    pub fn apply(&mut self, shift: Shift) {
        match shift {
            Shift::Start => self.started = true,
            Shift::Hold(hold) => self.holds[hold as usize] += 1,
            Shift::Release(hold) => self.holds[hold as usize] -= 1,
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

    pub fn state(&self) -> State {
        match self.finished {
            Some(status) => status.into(),
            None if !self.started => State::Queued,
            None => {
                let held = self.holds.iter().position(|&count| count > 0);
                held.map_or(State::Working, |hold| HELD[hold])
            }
        }
    }
}
