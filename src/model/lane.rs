//! One branch's own record, which does not depend on the order of other branches' events.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use thin_vec::ThinVec;

use super::state::{Blocker, ConditionChange};
use crate::event::{Status, Text, Time, Usage};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct LaneId(NonZeroU32);

impl LaneId {
    pub(super) fn new(index: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(index as u32))
    }

    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// Times that have not come yet are `Time::MAX`, which keeps a million lanes small.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Lane {
    pub label: Text,
    pub created: Time,
    pub(super) started: Time,
    pub(super) finished: Time,
    /// In time order.
    pub(super) notes: ThinVec<Note>,
    /// Its parent and the name of its fan-out.
    pub(super) key: u32,
    pub(super) status: Status,
    /// The pause or wait that its latest event left it in.
    pub(super) held: Option<Blocker>,
    pub main: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Note {
    pub t: Time,
    pub what: Noted,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Noted {
    Step(Text),
    Retry(Box<Retry>),
    Pause,
    Wait,
    Contend,
    /// The end of a pause or a wait.
    Resume(Blocker),
    Stall(Time),
    Count(u32, f64),
    Usage(Box<Usage>),
    Error(Text),
    /// Its blocking work could not be stopped.
    Abandoned,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Retry {
    pub reason: Text,
    pub backoff: Time,
    pub partial: bool,
}

impl Note {
    /// How this note changes its lane's condition, and when.
    pub(super) fn condition_changes(
        &self,
    ) -> impl Iterator<Item = (Time, ConditionChange)> + use<> {
        let t = self.t;
        let during = |blocker, from, to| {
            [
                Some((from, ConditionChange::Block(blocker))),
                Some((to, ConditionChange::Unblock(blocker))),
            ]
        };
        let condition_changes = match &self.what {
            Noted::Retry(retry) if retry.backoff > Time::ZERO => {
                during(Blocker::Backoff, t, t + retry.backoff)
            }
            Noted::Stall(length) => during(Blocker::Stall, t - *length, t),
            Noted::Pause => [Some((t, ConditionChange::Block(Blocker::Pause))), None],
            Noted::Wait => [Some((t, ConditionChange::Block(Blocker::Wait))), None],
            Noted::Contend => [Some((t, ConditionChange::Block(Blocker::Contend))), None],
            Noted::Resume(blocker) => [Some((t, ConditionChange::Unblock(*blocker))), None],
            _ => [None, None],
        };
        condition_changes.into_iter().flatten()
    }
}

impl Lane {
    pub(super) fn unseen() -> Self {
        Self {
            label: Text::default(),
            created: Time::MAX,
            started: Time::MAX,
            finished: Time::MAX,
            notes: ThinVec::new(),
            key: 0,
            status: Status::Ok,
            held: None,
            main: false,
        }
    }

    /// A lane can be named as a parent before it has an event of its own.
    pub(super) fn seen(&self) -> bool {
        self.created != Time::MAX
    }

    /// The time that its next event may not precede. Counts can come from other threads.
    pub(super) fn latest(&self) -> Time {
        let ordered = self.notes.iter().rfind(|note| !matches!(note.what, Noted::Count(..)));
        ordered.map_or(self.started(Time::MAX).unwrap_or(self.created), |note| note.t)
    }

    pub fn started(&self, at: Time) -> Option<Time> {
        (self.started <= at && self.started != Time::MAX).then_some(self.started)
    }

    pub fn finished(&self, at: Time) -> Option<(Time, Status)> {
        (self.finished <= at && self.finished != Time::MAX).then_some((self.finished, self.status))
    }

    /// Its finish, or `Time::MAX` if it has none by `at`.
    pub fn end(&self, at: Time) -> Time {
        if self.finished <= at { self.finished } else { Time::MAX }
    }

    /// Whether it ran to its end, as far as is known.
    pub fn succeeded(&self, at: Time) -> bool {
        matches!(self.finished(at), Some((_, Status::Ok | Status::Unknown)))
    }

    /// From its start to its finish, or to `at` while it runs.
    pub fn elapsed(&self, at: Time) -> Option<Time> {
        Some(self.finished.min(at) - self.started(at)?)
    }

    /// The same, less its pauses and waits.
    pub fn length(&self, at: Time) -> Option<Time> {
        Some(self.elapsed(at)? - self.idle(at))
    }

    /// The same since its latest retry and the backoff after that.
    pub fn length_of_attempt(&self, at: Time) -> Option<Time> {
        let began = self.retries(at).next_back().map(|(t, retry)| (t + retry.backoff).min(at));
        Some(self.length(at)? - began.and_then(|began| self.length(began)).unwrap_or_default())
    }

    pub fn queue_wait(&self, at: Time) -> Time {
        self.started.min(self.finished).min(at) - self.created.min(at)
    }

    pub fn notes(&self, at: Time) -> &[Note] {
        &self.notes[..self.notes.partition_point(|note| note.t <= at)]
    }

    pub fn retries(&self, at: Time) -> impl DoubleEndedIterator<Item = (Time, &Retry)> {
        self.notes(at).iter().filter_map(|note| match &note.what {
            Noted::Retry(retry) => Some((note.t, &**retry)),
            _ => None,
        })
    }

    pub fn error(&self, at: Time) -> Option<&str> {
        self.finished(at)?;
        self.notes.iter().rev().find_map(|note| match &note.what {
            Noted::Error(error) => Some(error.as_str()),
            _ => None,
        })
    }

    pub fn is_abandoned(&self) -> bool {
        self.notes
            .iter()
            .rev()
            .take_while(|note| note.t >= self.finished)
            .any(|note| note.what == Noted::Abandoned)
    }

    /// The node it entered last.
    pub fn step(&self, at: Time) -> Option<&str> {
        let mut latest_first = self.notes(at).iter().rev();
        latest_first.find_map(|note| match &note.what {
            Noted::Step(node) => Some(node.as_str()),
            _ => None,
        })
    }

    /// Each amount it added, with the counter's position in [`Run::counters`](super::Run).
    pub fn counts(&self, at: Time) -> impl Iterator<Item = (usize, f64)> {
        self.notes(at).iter().filter_map(|note| match note.what {
            Noted::Count(counter, amount) => Some((counter as usize, amount)),
            _ => None,
        })
    }

    /// The total of each counter that it added to.
    pub fn counters(&self, at: Time) -> BTreeMap<usize, f64> {
        let mut totals = BTreeMap::new();
        for (counter, amount) in self.counts(at) {
            *totals.entry(counter).or_default() += amount;
        }
        totals
    }

    /// The time spent paused or waiting, up to `until`.
    pub(super) fn idle(&self, until: Time) -> Time {
        if self.notes.is_empty() {
            return Time::ZERO;
        }
        [Noted::Pause, Noted::Wait, Noted::Contend].iter().map(|it| self.held_for(it, until)).sum()
    }

    /// The time from each such note to the resume after it.
    pub(super) fn held_for(&self, blocker: &Noted, until: Time) -> Time {
        let (mut held, mut since) = (Time::ZERO, None);
        for note in self.notes(until) {
            match &note.what {
                Noted::Resume(_) => held += note.t - since.take().unwrap_or(note.t),
                what if what == blocker => since = Some(note.t),
                _ => {}
            }
        }
        held + since.map_or(Time::ZERO, |since| self.finished.min(until) - since)
    }

    /// What its attempts reported when they ended, each with that time.
    pub(super) fn usages(&self, at: Time) -> impl Iterator<Item = (Time, &Usage)> {
        self.notes(at).iter().filter_map(|note| match &note.what {
            Noted::Usage(usage) => Some((note.t, &**usage)),
            _ => None,
        })
    }

    pub(super) fn stalled(&self, at: Time) -> Time {
        let length =
            |note: &Note| if let Noted::Stall(length) = note.what { length } else { Time::ZERO };
        self.notes(at).iter().map(length).sum()
    }

    /// When its last attempt began, and that attempt's first partial retry.
    pub(super) fn last_attempt(&self, at: Time) -> (Time, Option<Time>) {
        let (mut began, mut redone_from) = (self.started, None);
        for (t, retry) in self.retries(at) {
            if retry.partial {
                redone_from.get_or_insert(t);
            } else {
                (began, redone_from) = (t + retry.backoff, None);
            }
        }
        (began, redone_from)
    }

    /// The time lost to starting over, and at most the time lost to partial retries.
    pub(super) fn retry_cost(&self, until: Time) -> (Time, Time) {
        let (began, redone_from) = self.last_attempt(until);
        let began = began.min(until);
        let restarts = began - self.started.min(until);
        let partial = redone_from.map_or(Time::ZERO, |from| until - from.max(began));
        (restarts, partial)
    }
}
