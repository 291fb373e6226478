//! Lanes' changes of state in time order, with running totals for any moment.

use super::state::State;
use crate::event::Time;

/// A query replays at most this many changes from the checkpoint before it.
const CHECKPOINT_EVERY: usize = 64;

/// Packed, since a large run holds millions.
#[derive(Debug, Clone, Copy, PartialEq)]
#[repr(C, packed)]
pub(super) struct Change {
    pub t: Time,
    pub from: State,
    pub to: State,
    /// Whether the lane is counted by state here, or only adds its work.
    pub member: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Timeline {
    changes: Vec<Change>,
    checkpoints: Vec<Tally>,
}

impl Timeline {
    pub fn reserve(&mut self, changes: usize) {
        self.changes.reserve(changes);
    }

    #[inline]
    pub fn push(&mut self, change: Change) {
        self.changes.push(change);
        if self.changes.len().is_multiple_of(CHECKPOINT_EVERY) {
            self.checkpoints.push(self.after(self.changes.len()));
        }
    }

    pub fn pop(&mut self) {
        self.changes.pop();
        self.checkpoints.truncate(self.changes.len() / CHECKPOINT_EVERY);
    }

    pub fn at(&self, t: Time) -> Tally {
        // The checkpoints are few enough to stay in the cache, so they are searched first.
        let first = self.checkpoints.partition_point(|tally| tally.changed <= t) * CHECKPOINT_EVERY;
        let later = self.changes[first..].iter();
        let mut tally = self.after(first + later.take_while(|change| { change.t } <= t).count());
        tally.hold_until(t);
        tally
    }

    /// The time from `from` to `to` in which no lane worked. It goes through every change.
    pub fn idle(&self, from: Time, to: Time) -> Time {
        let (mut tally, mut worked) = (Tally::default(), Time::ZERO);
        let busy =
            |tally: &Tally, t| if tally.working > 0 { t - tally.changed } else { Time::ZERO };
        for change in self.changes.iter().take_while(|change| { change.t } <= to) {
            worked += busy(&tally, change.t);
            tally.apply(change);
        }
        to - from - worked - busy(&tally, to)
    }

    fn after(&self, changes: usize) -> Tally {
        let passed = (changes / CHECKPOINT_EVERY).min(self.checkpoints.len());
        let mut tally = self.checkpoints[..passed].last().copied().unwrap_or_default();
        for change in &self.changes[passed * CHECKPOINT_EVERY..changes] {
            tally.apply(change);
        }
        tally
    }
}

/// The totals of a timeline at one moment.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Tally {
    /// When a lane last changed state.
    pub changed: Time,
    pub work: Time,
    pub stalled: Time,
    pub working: u32,
    pub peak: u32,
    pub open: u32,
    stalling: u32,
    members: [u32; State::COUNT],
}

impl Default for Tally {
    fn default() -> Self {
        Self {
            changed: Time::MIN,
            work: Time::ZERO,
            stalled: Time::ZERO,
            working: 0,
            peak: 0,
            open: 0,
            stalling: 0,
            members: [0; State::COUNT],
        }
    }
}

impl Tally {
    pub fn count(&self, state: State) -> u32 {
        self.members[state as usize]
    }

    pub fn total(&self) -> u32 {
        // Every member has left `Absent`, which counts down from zero.
        self.count(State::Absent).wrapping_neg()
    }

    pub fn finished(&self) -> u32 {
        self.count(State::Ok) + self.count(State::Failed) + self.count(State::Cancelled)
    }

    pub fn unfinished(&self) -> u32 {
        self.total() - self.finished()
    }

    fn apply(&mut self, &Change { t, from, to, member }: &Change) {
        // Within one instant the order of changes means nothing, so no peak is taken there.
        if t > self.changed {
            self.hold_until(t);
            self.changed = t;
        }
        let moved = |count: u32, was: bool, is: bool| count + u32::from(is) - u32::from(was);
        self.working = moved(self.working, from == State::Working, to == State::Working);
        self.stalling = moved(self.stalling, from == State::Stalled, to == State::Stalled);
        self.open = moved(self.open, from.is_open(), to.is_open());
        if member {
            self.members[from as usize] = self.count(from).wrapping_sub(1);
            self.members[to as usize] += 1;
        }
    }

    fn hold_until(&mut self, t: Time) {
        let length = t - self.changed;
        self.work += length * self.working.into();
        self.stalled += length * self.stalling.into();
        self.peak = self.peak.max(self.working);
    }
}
