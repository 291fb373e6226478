//! Lanes' changes of state in time order, with running totals for any moment.

use std::collections::BTreeMap;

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
    /// Whether the lane is counted by state in this timeline. Otherwise it only adds to totals such as the
    /// work.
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

    /// Whether nothing changes after `t`.
    pub fn is_over_by(&self, t: Time) -> bool {
        self.changes.last().is_none_or(|last| { last.t } <= t)
    }

    pub fn at(&self, t: Time) -> Tally {
        // The checkpoints are few enough to stay in the CPU's cache, so they are searched instead of the
        // changes.
        let first = self.checkpoints.partition_point(|tally| tally.changed <= t) * CHECKPOINT_EVERY;
        let later = self.changes[first..].iter();
        let mut tally = self.after(first + later.take_while(|change| { change.t } <= t).count());
        tally.hold_until(t);
        tally
    }

    /// The time from `from` to `to`, by how many lanes worked. It goes through every change.
    pub fn time_by_concurrency(&self, mut from: Time, to: Time) -> Vec<Time> {
        let (mut times, mut working) = (vec![Time::ZERO], 0);
        for change in self.changes.iter().take_while(|change| { change.t } <= to) {
            times[working] += change.t - std::mem::replace(&mut from, change.t);
            working = working + usize::from(change.to == State::Working)
                - usize::from(change.from == State::Working);
            times.resize(times.len().max(working + 1), Time::ZERO);
        }
        times[working] += to - from;
        times
    }

    /// Each stretch between two changes in which no lane worked. It goes through every change.
    pub fn idle_stretches(&self) -> Vec<(Time, Time)> {
        let (mut stretches, mut working, mut since) = (Vec::new(), 0u32, None);
        for &Change { t, from, to, .. } in &self.changes {
            working = working + u32::from(to == State::Working) - u32::from(from == State::Working);
            if working == 0 {
                since.get_or_insert(t);
            } else {
                stretches.extend(since.take().filter(|&since| since < t).map(|since| (since, t)));
            }
        }
        let last = self.changes.last().map(|change| change.t);
        stretches.extend(since.zip(last).filter(|(since, last)| since < last));
        stretches
    }

    /// The fewest lanes that worked while another lane waited for something shared. Counts that were only
    /// brief, as when a lock changes hands, are ignored. It goes through every change.
    pub fn fewest_beside_waiters(&self, at: Time) -> u32 {
        let (mut tally, mut time_with) = (Tally::default(), BTreeMap::<u32, Time>::new());
        for change in self.changes.iter().take_while(|change| { change.t } <= at) {
            if tally.contending > 0 {
                *time_with.entry(tally.working).or_default() += change.t - tally.changed;
            }
            tally.apply(change);
        }
        let mut passed = Time::ZERO;
        let is_usual = |&(_, time): &(u32, Time)| {
            passed += time;
            passed >= tally.saturated.scaled(0.1)
        };
        time_with.into_iter().find(is_usual).map_or(0, |(working, _)| working)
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
    /// How long exactly one lane worked.
    pub alone: Time,
    pub stalled: Time,
    pub backoff: Time,
    /// The time that lanes waited for something shared, summed over the lanes.
    pub contended: Time,
    /// How long at least one lane was waiting for something shared.
    pub saturated: Time,
    /// The work that was done during the `saturated` time.
    pub saturated_work: Time,
    pub working: u32,
    pub peak: u32,
    pub open: u32,
    stalling: u32,
    backing_off: u32,
    contending: u32,
    members: [u32; State::COUNT],
}

impl Default for Tally {
    fn default() -> Self {
        Self {
            changed: Time::MIN,
            work: Time::ZERO,
            alone: Time::ZERO,
            stalled: Time::ZERO,
            backoff: Time::ZERO,
            contended: Time::ZERO,
            saturated: Time::ZERO,
            saturated_work: Time::ZERO,
            working: 0,
            peak: 0,
            open: 0,
            stalling: 0,
            backing_off: 0,
            contending: 0,
            members: [0; State::COUNT],
        }
    }
}

impl Tally {
    pub fn count(&self, state: State) -> u32 {
        self.members[state as usize]
    }

    pub fn total(&self) -> u32 {
        self.members.iter().sum()
    }

    /// The members that have started and not finished, including paused ones.
    pub(crate) fn under_way(&self) -> u32 {
        self.unfinished() - self.count(State::Queued)
    }

    pub fn finished(&self) -> u32 {
        self.count(State::Ok)
            + self.count(State::Ended)
            + self.count(State::Failed)
            + self.count(State::Cancelled)
    }

    pub fn unfinished(&self) -> u32 {
        self.total() - self.finished()
    }

    fn apply(&mut self, &Change { t, from, to, member }: &Change) {
        // Changes at one instant come in no meaningful order, so the peak is only updated when time moves on.
        if t > self.changed {
            self.hold_until(t);
            self.changed = t;
        }
        let moved = |count: u32, was: bool, is: bool| count + u32::from(is) - u32::from(was);
        self.working = moved(self.working, from == State::Working, to == State::Working);
        self.stalling = moved(self.stalling, from == State::Stalled, to == State::Stalled);
        self.backing_off = moved(self.backing_off, from == State::Backoff, to == State::Backoff);
        self.contending =
            moved(self.contending, from == State::Contending, to == State::Contending);
        self.open = moved(self.open, from.is_open(), to.is_open());
        if member {
            self.members[from as usize] -= u32::from(from != State::Absent);
            self.members[to as usize] += 1;
        }
    }

    fn hold_until(&mut self, t: Time) {
        let length = t - self.changed;
        self.work += length * self.working.into();
        self.alone += length * (self.working == 1).into();
        if self.stalling | self.backing_off | self.contending > 0 {
            self.stalled += length * self.stalling.into();
            self.backoff += length * self.backing_off.into();
            self.contended += length * self.contending.into();
            let saturated = if self.contending > 0 { length } else { Time::ZERO };
            self.saturated += saturated;
            self.saturated_work += saturated * self.working.into();
        }
        self.peak = self.peak.max(self.working);
    }
}
