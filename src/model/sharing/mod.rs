//! What a fan-out's branches share, and so how long they would take one at a time.
//!
//! Each submodule handles one kind of evidence. Every frame asks for an estimate, so the code reads only
//! running totals and a bounded window of attempts, never every lane.

mod attempts;
mod correction;
mod limits;
mod measured;
mod queue;
mod refusals;
mod trials;

use std::ops::RangeInclusive;
use std::sync::{Mutex, PoisonError};

use rustc_hash::FxHashMap;
use serde::Serialize;

pub(super) use attempts::{Attempt, Ended, attempts_of};
pub(super) use queue::lengths_alone;

use super::{GroupId, Run, Tally};
use crate::event::Time;
use attempts::Window;

/// Two estimates that differ by less than this share are taken to agree.
const AGREEMENT: f64 = 0.15;

/// How a speedup is known. The variants go from the most certain to the least.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// The waits were measured, or the same work really ran one at a time.
    Measured,
    /// It is inferred from the run's timing, its refusals or a run at another concurrency.
    Estimated,
    /// Nothing shows how load affects a branch, so it is assumed to have no effect.
    Assumed,
}

/// What the branches of a fan-out compete for.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(tag = "what", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Shared {
    /// This many `cores`, for which `others` threads of other programs compete too.
    #[non_exhaustive]
    Cores { cores: u32, others: f64 },
    /// A lock or a pool that branches were seen to wait for. It keeps `at_once` of them working.
    #[non_exhaustive]
    Lock { at_once: f64 },
    /// A [`Budget`](crate::Budget) that kept `at_once` branches working, or let `per_second` start each
    /// second.
    #[non_exhaustive]
    Budget { at_once: f64, per_second: Option<f64> },
    /// A server that serves `at_once` requests and queues the rest. Each branch also spends `overhead`
    /// outside the server.
    #[non_exhaustive]
    Queue { at_once: u32, overhead: Time },
    /// Something that slows all branches when more than `at_once` run. With a `steepness` over 1, running
    /// more at once lowers the total throughput.
    #[non_exhaustive]
    Slowing { at_once: f64, steepness: f64 },
    /// A server that refuses more than `at_once`.
    #[non_exhaustive]
    Refusing { at_once: u32 },
    /// A server that refuses more than `per_second`, beyond a `burst`.
    #[non_exhaustive]
    Rate { per_second: f64, burst: f64 },
}

impl Shared {
    pub(crate) fn refuses(self) -> bool {
        matches!(self, Self::Refusing { .. } | Self::Rate { .. })
    }
}

/// What the evidence says of one fan-out.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Estimate {
    pub shared: Option<Shared>,
    pub basis: Basis,
    /// The serial time, as a share of the work plus the backoff.
    pub needed: f64,
    /// The limits that the evidence supports. Below this range the fan-out may be slower than the model says.
    /// Above it, branches may be refused or meet a bottleneck that has not shown yet.
    pub trusted: RangeInclusive<usize>,
}

impl Estimate {
    fn independent(basis: Basis, up_to: usize) -> Self {
        Self { shared: None, basis, needed: 1.0, trusted: 1..=up_to }
    }

    fn of(shared: Shared, basis: Basis, needed: f64) -> Self {
        Self { shared: Some(shared), basis, needed, trusted: 1..=usize::MAX }
    }

    /// Keeps this estimate, unless the `weaker` evidence has found a wait that this one missed. An estimate
    /// that is only assumed also gives way to a weaker one that roughly agrees.
    fn or_weaker(self, weaker: Option<Self>) -> Self {
        let adds_to_it = |weaker: &Self| {
            weaker.needed < self.needed * (1.0 - AGREEMENT)
                || self.basis == Basis::Assumed && weaker.needed < self.needed * (1.0 + AGREEMENT)
        };
        weaker.filter(adds_to_it).unwrap_or(self)
    }
}

/// What a window of attempts shows by itself.
#[derive(Debug, Clone, Default)]
struct Inferred {
    compared: Option<Estimate>,
    queue: Option<Estimate>,
    refusals: Option<Estimate>,
    trial: Option<crate::event::Trial>,
    summary: Option<limits::Summary>,
}

/// The latest inference for each large fan-out, valid while its window has the same end and the same work.
/// The cache changes no result, so a clone starts empty and comparisons ignore it.
#[derive(Debug, Default)]
pub(super) struct Cache(Mutex<FxHashMap<GroupId, ([Time; 2], Inferred)>>);

impl Clone for Cache {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl PartialEq for Cache {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Run {
    pub(super) fn estimate(&self, id: GroupId, at: Time) -> Estimate {
        self.estimate_from(id, &self.group(id).tally(at), at)
    }

    /// The estimate from all kinds of evidence together. `tally` must be the group's tally at `at`.
    pub(super) fn estimate_from(&self, id: GroupId, tally: &Tally, at: Time) -> Estimate {
        let measured = self.measured(id, tally, at);
        let Inferred { compared, queue, refusals, trial, summary } = self.inferred(id, tally, at);
        let by_cores =
            measured.as_ref().filter(|it| matches!(it.shared, Some(Shared::Cores { .. })));
        let slowed = by_cores.map_or(1.0, |measured| measured.needed);
        // A limit that was set or found says more than what timing suggests, but less than a measured wait.
        match self.found_by_tuning(id, tally, at, summary) {
            Some(found) if found.shared.is_some_and(Shared::refuses) => {
                return Estimate { needed: found.needed * slowed, ..found };
            }
            Some(found)
                if by_cores.is_none() && (self.has_budget(id, at) || measured.is_none()) =>
            {
                // If the timing also shows a queue, that gives the server's capacity more exactly.
                return queue.filter(|_| found.shared.is_some()).unwrap_or(found);
            }
            _ => {}
        }
        if let Some(held) = self.held_by_budget(id, tally, at).filter(|_| refusals.is_none()) {
            return Estimate { needed: held.needed * slowed, ..held };
        }
        let earlier = trial.and_then(|here| trials::compare(here, self.earlier_trials(id)));
        if let Some(refusals) = refusals {
            let slowed = measured.map_or(1.0, |measured| measured.needed.min(1.0));
            return Estimate { needed: refusals.needed * slowed, ..refusals };
        }
        // Measured lock waits and stalls are already left out of the work. Inference from timing would find
        // the same waits and subtract them twice, so it is skipped.
        let is_lock = |it: &&Estimate| matches!(it.shared, Some(Shared::Lock { .. }));
        let nothing = || Estimate::independent(Basis::Assumed, tally.peak as usize);
        if let Some(lock) = measured.as_ref().filter(is_lock) {
            return lock.clone();
        } else if tally.stalled > tally.work.scaled(AGREEMENT) {
            let blocked = Estimate::independent(Basis::Measured, tally.peak as usize);
            return measured.unwrap_or(if tally.stalled > tally.work {
                blocked
            } else {
                nothing()
            });
        }
        // Where all the time was seen to go to computing and sleeping, there is no hidden wait to find.
        let is_all_seen = measured.as_ref().is_some_and(|it| it.shared.is_none());
        let (queue, compared) = if is_all_seen { (None, None) } else { (queue, compared) };
        // An earlier serial run settles the serial time. A queue that agrees with it is still kept, because
        // it tells the server's capacity.
        let queue = queue.filter(|queue| {
            let settled = earlier.as_ref().filter(|earlier| earlier.basis == Basis::Measured);
            settled.is_none_or(|settled| (queue.needed / settled.needed - 1.0).abs() < AGREEMENT)
        });
        let compared = match (earlier.or(compared), &queue) {
            (Some(compared), Some(queue)) if queue.needed < compared.needed * (1.0 + AGREEMENT) => {
                Some(Estimate { basis: compared.basis.min(queue.basis), ..queue.clone() })
            }
            (compared, _) => compared,
        };
        // Refusals that an earlier run met make no branch longer, but they bound the limit.
        if let Some(known) = compared.as_ref().filter(|it| it.shared.is_some_and(Shared::refuses)) {
            let needed = measured.map_or(1.0, |measured| measured.needed);
            return Estimate { needed, ..known.clone() };
        }
        measured.unwrap_or_else(nothing).or_weaker(compared).or_weaker(queue)
    }

    fn inferred(&self, id: GroupId, tally: &Tally, at: Time) -> Inferred {
        let Some(window) = Window::of(self, id, tally, at) else { return Inferred::default() };
        let key = [window.end, self.group(id).tally(window.end).work];
        let cache = || self.inferences.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, inferred)) = cache().get(&id).filter(|(known, _)| *known == key) {
            return inferred.clone();
        }
        let attempts = window.attempts(self);
        let crowd = attempts::Crowd::new(&attempts);
        let inferred = Inferred {
            compared: trials::within(&attempts, &crowd),
            queue: queue::infer(&attempts, crowd.peak),
            refusals: refusals::infer(&attempts, window.limit),
            trial: trials::of(attempts.iter(), &crowd),
            summary: self.tuned(id, at).and_then(|_| limits::Summary::of(&attempts, &crowd)),
        };
        if window.is_worth_keeping() {
            cache().insert(id, (key, inferred.clone()));
        }
        inferred
    }
}

/// The value below which this share of the `values` lie. It reorders them, and panics if there are none.
pub(super) fn quantile(values: &mut [f64], share: f64) -> f64 {
    let position = ((values.len() as f64 * share) as usize).min(values.len() - 1);
    *values.select_nth_unstable_by(position, f64::total_cmp).1
}

/// The mean, or zero if there are no values.
pub(super) fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = values.into_iter().fold((0.0, 0), |(sum, count), it| (sum + it, count + 1));
    sum / f64::from(count.max(1))
}
