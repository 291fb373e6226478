//! A budget's state, and the one decision of whether a call may start now.

use std::time::Duration;

use smallvec::SmallVec;
use tokio::time::Instant;

use super::Demand;
use super::quota::{Delay, LONGEST_WAIT, Quota, Share, Spacing};
use super::tuner::{Ticket, Tuner, Verdict};
use crate::event::{Id, Kind, Limit, Reason, Sink, Text, Time};
use crate::runtime::Interruption;

/// A pace, in starts per second, is reported again only once it has changed by this fraction.
const NOTICEABLE: f64 = 0.05;

/// How many calls may run at once.
#[derive(Default)]
pub(super) enum Places {
    #[default]
    Any,
    Fixed(usize),
    /// An automatic limit that paced its starts, and was then changed by hand.
    Paced {
        limit: usize,
        per_second: f64,
        spacing: Spacing,
    },
    Tuned(Box<Tuner>),
}

/// Where the events about a budget's changes are sent.
struct Audience {
    sink: Sink,
    subject: Subject,
}

/// What the events are about.
enum Subject {
    /// The budget is the private limit of the fan-out with this name and parent.
    FanOut(Text, Option<Id>),
    Budget(u64),
}

#[derive(Default)]
pub(super) struct Ledger {
    pub places: Places,
    /// How many places are taken. A place is one of the slots that the limit allows.
    pub taken: usize,
    /// How many calls are running. `lenders` counts those that have made calls on this budget inside
    /// themselves.
    pub running: usize,
    pub lenders: usize,
    pub quotas: Vec<Quota>,
    pub held: bool,
    /// The end of the longest wait that a server has asked for.
    asked_until: Option<Instant>,
    closed_because: Option<String>,
    /// Why the limit was last changed, not counting changes by the tuner.
    reason: Reason,
    audience: Option<Audience>,
    reported: Limit,
}

impl Ledger {
    pub fn tuner(&mut self) -> Option<&mut Tuner> {
        match &mut self.places {
            Places::Tuned(tuner) => Some(tuner),
            _ => None,
        }
    }

    pub fn limit(&self) -> Option<usize> {
        match &self.places {
            Places::Any => None,
            Places::Fixed(limit) | Places::Paced { limit, .. } => Some(*limit),
            Places::Tuned(tuner) => Some(tuner.limit()),
        }
    }

    pub fn fix_limit(&mut self, limit: usize, reason: Reason) {
        self.places = if limit == 0 { Places::Any } else { Places::Fixed(limit) };
        self.reason = reason;
    }

    /// Sets the limit by hand. If starts were being paced to avoid refusals, they stay paced, and the pace
    /// is multiplied by `factor`.
    pub fn step_to(&mut self, limit: usize, factor: f64) {
        let pace = self.pace();
        self.fix_limit(limit, Reason::ByHand);
        if let Some(pace) = pace {
            self.places = Places::Paced {
                limit,
                per_second: (pace * factor).clamp(1e-3, 1e9),
                spacing: Spacing::default(),
            };
        }
    }

    fn pace(&self) -> Option<f64> {
        match &self.places {
            Places::Any | Places::Fixed(_) => None,
            Places::Paced { per_second, .. } => Some(*per_second),
            Places::Tuned(tuner) => tuner.pace(),
        }
    }

    pub fn set_held(&mut self, held: bool) {
        (self.held, self.reason) = (held, Reason::ByHand);
    }

    pub fn close(&mut self, why: &str) {
        self.closed_because.get_or_insert_with(|| why.into());
    }

    pub fn closure(&self) -> Option<Interruption> {
        self.closed_because.clone().map(Interruption::NotStarted)
    }

    /// Records how a call ended. If the server sent a `Retry-After`, no call starts until that time has
    /// passed.
    pub fn end(&mut self, ticket: Option<Ticket>, mut verdict: Verdict, is_retried: bool) {
        let now = Instant::now();
        if let Verdict::Refused { asked: Some(asked) } = &mut verdict {
            *asked = LONGEST_WAIT.min(*asked);
            self.asked_until = self.asked_until.max(Some(now + *asked));
        }
        if let (Some(tuner), Some(ticket)) = (self.tuner(), ticket) {
            tuner.end(now, &ticket, verdict, is_retried);
        }
    }

    /// Starts a call if every limit and quota allows it, and otherwise takes nothing.
    ///
    /// `borrows` means that the call uses the place of its enclosing call, and so needs none of its own.
    /// `around` holds the enclosing call's shares of the quotas, and is empty if there is no such call.
    pub fn try_start(
        &mut self,
        now: Instant,
        demand: &Demand,
        borrows: bool,
        around: &mut [Share],
    ) -> Result<SmallVec<[Share; 2]>, Delay> {
        if let Some(why) = &self.closed_because {
            return Err(Delay::ForGood(why.clone()));
        } else if self.held || !borrows && self.limit().is_some_and(|limit| self.taken >= limit) {
            return Err(Delay::UntilChange);
        } else if let Some(until) = self.asked_until.filter(|&until| until > now) {
            return Err(Delay::Until(until));
        }
        // Waiting helps only if some running call can end first. A nested call must not wait for the
        // lenders, because they may be waiting for their own nested calls, which would deadlock.
        let may_wait = self.running > if borrows { self.lenders } else { 0 };
        for (index, quota) in self.quotas.iter_mut().enumerate() {
            quota.check(now, &demand.weights, around.get(index), may_wait)?;
        }
        match &mut self.places {
            Places::Any | Places::Fixed(_) => {}
            Places::Paced { per_second, spacing, .. } => {
                spacing.check(now)?;
                spacing.note_start(now, Duration::from_secs_f64(1.0 / *per_second));
            }
            Places::Tuned(tuner) => tuner.take_turn(now)?,
        }
        self.taken += usize::from(!borrows);
        self.running += 1;
        let take = |(index, quota): (usize, &mut Quota)| {
            quota.take(now, &demand.weights, around.get_mut(index))
        };
        Ok(self.quotas.iter_mut().enumerate().map(take).collect())
    }

    /// Reports all later changes as changes to the limit of the fan-out with this name and parent.
    pub fn report_as_limit_of(&mut self, sink: &Sink, name: Text, parent: Option<Id>) {
        self.audience =
            Some(Audience { sink: sink.clone(), subject: Subject::FanOut(name, parent) });
        // A fixed limit was already given in the event that opened the fan-out, so it is not sent again.
        self.reported =
            if self.tuner().is_none() { self.describe(Instant::now()) } else { Limit::default() };
        self.report(Instant::now());
    }

    /// Reports all later changes to `sink` as those of a shared budget. Returns the limit as last reported,
    /// with the number that identifies the budget in that sink.
    pub fn report_as_budget(&mut self, sink: &Sink) -> Limit {
        let number = match &self.audience {
            Some(Audience { sink: known, subject: Subject::Budget(number) }) if known.is(sink) => {
                *number
            }
            _ => {
                let number = sink.reserve_ids(1);
                self.audience =
                    Some(Audience { sink: sink.clone(), subject: Subject::Budget(number) });
                self.reported = Limit::default();
                self.report(Instant::now());
                number
            }
        };
        Limit { budget: Some(number), ..self.reported }
    }

    /// Sends an event if the limit is no longer as it was last reported.
    pub fn report(&mut self, now: Instant) {
        let Some(Audience { sink, subject }) = &self.audience else { return };
        let (limit, before) = (self.describe(now), &self.reported);
        let has_same_pace = match (limit.per_second, before.per_second) {
            (Some(pace), Some(before)) => (pace / before - 1.0).abs() < NOTICEABLE,
            (pace, before) => pace.is_none() && before.is_none(),
        };
        let is_same = Limit { per_second: before.per_second, backoff: before.backoff, ..limit };
        if is_same != *before || !has_same_pace {
            self.reported = limit;
            let (group, parent, budget) = match subject {
                Subject::FanOut(name, parent) => (Some(name.clone()), parent.clone(), None),
                Subject::Budget(number) => (None, None, Some(*number)),
            };
            sink.emit(Kind::Limit { group, parent, limit: Limit { budget, ..limit }.into() });
        }
    }

    fn describe(&self, now: Instant) -> Limit {
        let tuner = if let Places::Tuned(tuner) = &self.places { Some(tuner) } else { None };
        let backoff = Time::from(self.asked_until.map_or(Duration::ZERO, |until| until - now));
        let rates = self.quotas.iter().filter_map(|quota| quota.calls_per_second);
        Limit {
            at_once: self.limit().map(|limit| limit.try_into().unwrap_or(u32::MAX)),
            per_second: rates.chain(self.pace()).reduce(f64::min),
            auto: tuner.is_some(),
            held: self.held || self.closed_because.is_some(),
            backoff,
            budget: None,
            reason: match tuner {
                _ if self.closed_because.is_some() => Reason::Closed,
                _ if self.held => Reason::ByHand,
                _ if backoff > Time::ZERO => Reason::RetryAfter,
                Some(tuner) => tuner.reason(),
                None => self.reason,
            },
        }
    }
}
