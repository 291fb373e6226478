//! How the limits of fan-outs and budgets changed during a run.

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{GroupId, Run};
use crate::event::{Limit, Reason, Time};

/// How many of an automatic limit's latest changes are read to sum it up.
const MOST_READ: usize = 256;

/// The limit changes of each owner, in time order.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Limits {
    changes: FxHashMap<Owner, Vec<(Time, Limit)>>,
    /// The lowest number of a budget.
    first_budget: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Owner {
    /// A fan-out's own limit, by the fan-out's key.
    FanOut(u32),
    Budget(u64),
    /// The list under this owner holds no changes. It records which budgets the fan-outs with this key drew
    /// on.
    Drawer(u32),
}

/// The value at which an automatic limit spent most of its time after it stopped climbing. If it never
/// settled, this is its latest value.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Tuned {
    /// How many branches it let run at once.
    pub limit: u32,
    /// How many branches it let start per second, if it paced them.
    pub per_second: Option<f64>,
    /// Why the limit stayed at this value.
    pub reason: Reason,
}

pub(super) fn insert_in_order<T>(list: &mut Vec<(Time, T)>, t: Time, value: T) {
    list.insert(list.partition_point(|&(earlier, _)| earlier <= t), (t, value));
}

impl Limits {
    /// Records a limit event. `key` is the key of the fan-out that the event names, if it names one.
    pub fn add(&mut self, key: Option<u32>, t: Time, limit: Limit) {
        let owner = match (key, limit.budget) {
            (Some(key), Some(_)) => Owner::Drawer(key),
            (Some(key), None) => Owner::FanOut(key),
            (None, budget) => Owner::Budget(budget.unwrap_or_default()),
        };
        if let Owner::Budget(number) = owner {
            self.first_budget = Some(self.first_budget.map_or(number, |first| first.min(number)));
        }
        insert_in_order(self.changes.entry(owner).or_default(), t, limit);
    }

    fn between(&self, owner: Owner, from: Time, to: Time) -> &[(Time, Limit)] {
        let changes = self.changes.get(&owner).map_or(&[][..], Vec::as_slice);
        let changes = &changes[..changes.partition_point(|&(t, _)| t <= to)];
        &changes[changes.partition_point(|&(t, _)| t < from)..]
    }
}

impl Run {
    /// The changes of a fan-out's own limit so far.
    pub(crate) fn own_limits(&self, id: GroupId, at: Time) -> &[(Time, Limit)] {
        let group = self.group(id);
        self.limits.between(Owner::FanOut(group.key), group.began, group.joined(at).unwrap_or(at))
    }

    /// The changes of the budget that a fan-out draws on, up to the fan-out's end.
    pub(crate) fn budget_limits(&self, id: GroupId, at: Time) -> &[(Time, Limit)] {
        let (group, limits) = (self.group(id), &self.limits);
        let to = group.joined(at).unwrap_or(at);
        let drawn = limits.between(Owner::Drawer(group.key), group.began, to);
        let budget = drawn.first().and_then(|(_, limit)| limit.budget);
        budget.map_or(&[], |budget| limits.between(Owner::Budget(budget), Time::MIN, to))
    }

    /// The latest rate of the fan-out's budget in starts per second, unless that budget is automatic.
    pub(crate) fn set_rate(&self, id: GroupId) -> Option<f64> {
        self.budget_limits(id, self.end()).last().filter(|(_, limit)| !limit.auto)?.1.per_second
    }

    /// Whether the fan-out draws on a budget, even one that only limits a counter.
    pub(super) fn has_budget(&self, id: GroupId, at: Time) -> bool {
        let group = self.group(id);
        !self.limits.between(Owner::Drawer(group.key), group.began, at).is_empty()
    }

    /// The changes that matter most to a fan-out: those of its own limit, or else of its budget.
    pub(crate) fn limits_of(&self, id: GroupId, at: Time) -> &[(Time, Limit)] {
        Some(self.own_limits(id, at))
            .filter(|own| !own.is_empty())
            .unwrap_or_else(|| self.budget_limits(id, at))
    }

    /// The changes of the run's first budget. It may have no fan-out, if only plain calls draw on it.
    pub(crate) fn first_budget(&self, at: Time) -> &[(Time, Limit)] {
        let first = self.limits.first_budget;
        first.map_or(&[], |first| self.limits.between(Owner::Budget(first), Time::MIN, at))
    }

    /// Each of a fan-out's limits with how long it stood, the latest first.
    fn limits_with_lengths(&self, id: GroupId, at: Time) -> impl Iterator<Item = (&Limit, Time)> {
        let group = self.group(id);
        let mut until = group.began + group.own_wall(at);
        self.limits_of(id, at).iter().rev().map(move |(t, limit)| {
            let from = (*t).clamp(group.began, until);
            (limit, std::mem::replace(&mut until, from) - from)
        })
    }

    /// Where the fan-out's automatic limit settled. `None` unless its latest limit is automatic.
    pub(crate) fn tuned(&self, id: GroupId, at: Time) -> Option<Tuned> {
        let (_, latest) = self.limits_of(id, at).last().filter(|(_, limit)| limit.auto)?;
        let is_found = |limit: &Limit| {
            !limit.held && !matches!(limit.reason, Reason::Climbing | Reason::RetryAfter)
        };
        let mut found: Vec<_> =
            self.limits_with_lengths(id, at).take(MOST_READ).filter(|it| is_found(it.0)).collect();
        let kind = |limit: &Limit| (limit.reason as u8, limit.per_second.is_some());
        let size = |limit: &Limit| limit.per_second.or(limit.at_once.map(f64::from)).unwrap_or(0.0);
        found.sort_by(|a, b| kind(a.0).cmp(&kind(b.0)).then(size(a.0).total_cmp(&size(b.0))));
        let length = |stretches: &[(&Limit, Time)]| stretches.iter().map(|it| it.1).sum::<Time>();
        let longest =
            found.chunk_by(|a, b| kind(a.0) == kind(b.0)).max_by_key(|alike| length(alike));
        // If the limit is climbing again, a brief stop on the way up does not count as having settled.
        let wall = self.group(id).own_wall(at);
        let longest = longest.filter(|alike| is_found(latest) || length(alike) * 3 > wall);
        let median = longest.and_then(|alike| {
            let mut left = length(alike).scaled(0.5);
            alike.iter().find(|it| {
                left = left - it.1;
                left <= Time::ZERO
            })
        });
        let limit = median.map_or(latest, |it| it.0);
        let reason = if is_found(limit) { limit.reason } else { Reason::Climbing };
        // A rate is reported only if refusals led to it. Any other rate was set by the caller, not
        // discovered.
        let per_second = limit.per_second.filter(|_| reason == Reason::Refused);
        Some(Tuned { limit: limit.at_once?, per_second, reason })
    }

    /// How long the fan-out's starts were held by hand, and how long because a server asked for it.
    pub(super) fn time_held(&self, id: GroupId, at: Time) -> (Time, Time) {
        self.limits_with_lengths(id, at).fold(
            (Time::ZERO, Time::ZERO),
            |(by_hand, asked), (limit, length)| {
                let is_by_hand = limit.held && limit.reason != Reason::Closed;
                (
                    by_hand + if is_by_hand { length } else { Time::ZERO },
                    asked + limit.backoff.min(length),
                )
            },
        )
    }

    /// The time left by the latest forecast, unless that has run out.
    pub(super) fn forecast(&self, at: Time) -> Option<Time> {
        let &(_, end) =
            self.forecasts[..self.forecasts.partition_point(|&(t, _)| t <= at)].last()?;
        (end > at).then(|| end - at)
    }
}
