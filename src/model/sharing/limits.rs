//! What a budget allowed, and what an automatic limit found.

use super::attempts::{Attempt, Crowd, Ended};
use super::{Basis, Estimate, Shared, mean};
use crate::event::{Reason, Time};
use crate::model::{GroupId, Run, Tally, Tuned};

/// A budget counts as setting the pace if some branch was waiting for it for over this share of the time.
const MOSTLY: f64 = 0.5;
/// At least this many of the least crowded attempts are averaged to estimate how long an attempt takes alone.
const LEAST_UNCROWDED: usize = 8;

/// A summary of a window's attempts, used to interpret what an automatic limit found.
#[derive(Debug, Clone, Copy)]
pub(super) struct Summary {
    /// The share of the attempts' cost that was not spent on refusals.
    admitted: f64,
    /// The mean length of the least crowded successes, as a share of the mean length of all successes.
    alone: f64,
    at_once: f64,
}

impl Summary {
    pub fn of(attempts: &[Attempt], crowd: &Crowd) -> Option<Self> {
        let refused = attempts.iter().filter(|it| it.ended == Ended::Refused).map(Attempt::cost);
        let admitted = 1.0 - refused.sum::<f64>() / attempts.iter().map(Attempt::cost).sum::<f64>();
        let succeeded = attempts.iter().filter(|it| it.ended == Ended::Ok && it.length() > 0.0);
        let usual = mean(succeeded.clone().map(Attempt::length));
        let at_once = mean(succeeded.clone().map(|it| crowd.during(it) * it.length())) / usual;
        // In a queue, an attempt's wait depends on the crowd when it started, even if the crowd thins out
        // later.
        let crowded = |it: &Attempt| (crowd.during(it).max(crowd.at_start(it)), it.length());
        let mut by_crowd: Vec<_> = succeeded.map(crowded).collect();
        by_crowd.sort_by(|a, b| a.0.total_cmp(&b.0));
        let uncrowded = by_crowd.iter().take(LEAST_UNCROWDED.max(by_crowd.len() / 10));
        let alone = (mean(uncrowded.map(|it| it.1)) / usual).min(1.0);
        (!by_crowd.is_empty()).then_some(Self { admitted, alone, at_once })
    }
}

impl Run {
    /// What an automatic limit revealed. `None` unless the limit ran into refusals or a slowdown, or climbed
    /// to its upper bound without meeting either.
    pub(super) fn found_by_tuning(
        &self,
        id: GroupId,
        tally: &Tally,
        at: Time,
        summary: Option<Summary>,
    ) -> Option<Estimate> {
        let Tuned { limit, per_second, reason } = self.tuned(id, at)?;
        // A limit that an earlier run found holds even where this run is too short to be examined.
        let unhindered = Summary { admitted: 1.0, alone: 1.0, at_once: tally.peak.into() };
        let summary = summary.or((reason == Reason::Refused).then_some(unhindered))?;
        let (shared, needed) = match (reason, per_second) {
            (Reason::Refused, Some(per_second)) => {
                // A rate limit also applies to branches that run one at a time, so it bounds the serial time.
                let least =
                    f64::from(tally.finished()) / per_second / (tally.work + tally.backoff).secs();
                (Shared::Rate { per_second, burst: 1.0 }, summary.admitted.max(least))
            }
            (Reason::Refused, None) => (Shared::Refusing { at_once: limit }, summary.admitted),
            (Reason::Slower, _) => (
                Shared::Slowing {
                    at_once: (summary.at_once * summary.alone).max(1.0),
                    steepness: 1.0,
                },
                summary.alone,
            ),
            (Reason::Most, _) if self.limits_of(id, at).len() > 2 => {
                return Some(Estimate::independent(Basis::Estimated, limit as usize));
            }
            _ => return None,
        };
        let most = per_second.map_or(f64::from(limit), |_| summary.at_once.ceil()) as usize;
        let trusted = 1..=if shared.refuses() { most.max(1) } else { usize::MAX };
        Some(Estimate { trusted, ..Estimate::of(shared, Basis::Estimated, needed) })
    }

    /// `None` unless the fan-out's budget is what kept it from going faster.
    pub(super) fn held_by_budget(&self, id: GroupId, tally: &Tally, at: Time) -> Option<Estimate> {
        let is_held =
            self.has_budget(id, at) && tally.saturated > self.group(id).own_wall(at).scaled(MOSTLY);
        let at_once = tally.saturated_work.ratio(tally.saturated).filter(|_| is_held)?.max(1e-3);
        let starts = f64::from(tally.total() - tally.count(crate::model::State::Queued))
            / tally.saturated.secs();
        let rate = self.budget_limits(id, at).last().and_then(|(_, limit)| limit.per_second);
        let per_second = rate.filter(|rate| starts > rate * MOSTLY);
        let least = tally.saturated.ratio(tally.work + tally.backoff).unwrap_or(1.0);
        // Only an outermost fan-out's rate bounds its serial time. Nested fan-outs also wait for each other,
        // which they would not do one at a time.
        let needed =
            if self.group(id).depth == 0 && per_second.is_some() { least.max(1.0) } else { 1.0 };
        Some(Estimate::of(Shared::Budget { at_once, per_second }, Basis::Measured, needed))
    }
}
