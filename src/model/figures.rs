//! The figures of a run at one moment. They serialise to what `report --json` prints.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::critical_path::PathEntry;
use super::group::{GroupId, Progress};
use super::lane::{LaneId, Noted};
use super::reach::Reach;
use super::schedule::{fill_slots, useful_limits, wall_at_limit};
use super::state::State;
use super::timeline::Tally;
use super::{Cpu, Run};
use crate::event::{Format, Status, Text, Time};

/// The figures of a whole run. The manual's page on figures defines each.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Figures {
    /// For a run that is inferred from spans.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    /// From the first event to the last.
    pub wall: Time,
    /// The own time of all branches and steps.
    pub work: Time,
    /// `work / wall`.
    pub speedup: Option<f64>,
    /// The most branches in their own time at one instant.
    pub peak_concurrency: u32,
    /// How many attempts failed and were retried.
    pub retries: usize,
    /// Time in which a branch was ready but another held its thread.
    pub stalled: Time,
    /// If the run reported its CPU time.
    pub cpu: Option<Cpu>,
    /// How the branches stand.
    pub branches: Branches,
    /// Each counter's total.
    pub counters: BTreeMap<Text, f64>,
    /// In the order they began, nested ones included.
    pub fan_outs: Vec<FanOutFigures>,
    /// In order of start, each branch before its children. `None` while a branch is unfinished.
    pub critical_path: Option<Vec<PathEntry>>,
    /// The wall time that the critical path leaves unexplained.
    pub unexplained: Option<Time>,
}

/// The spans behind a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Source {
    /// Where they came from.
    pub format: Format,
    /// How many have a start and an end, before any is left out.
    pub spans: usize,
}

/// Branches counted by how they stand.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is a count of what it names")]
pub struct Branches {
    pub total: u32,
    pub ok: u32,
    pub failed: u32,
    pub cancelled: u32,
    pub unfinished: u32,
}

impl From<&Tally> for Branches {
    fn from(tally: &Tally) -> Self {
        Self {
            total: tally.total(),
            ok: tally.count(State::Ok),
            failed: tally.count(State::Failed),
            cancelled: tally.count(State::Cancelled),
            unfinished: tally.unfinished(),
        }
    }
}

/// The figures of one fan-out.
///
/// The estimates are `None` if a branch is unfinished or cancelled, or most time went to stalls.
/// If it was bound by the CPU, only the straggler is given.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FanOutFigures {
    /// The `group` of its branches.
    pub name: Option<Text>,
    /// The label of the branch that it runs inside.
    pub parent: Option<Text>,
    /// Whether it is only known from its spans overlapping.
    pub inferred: bool,
    /// How many branches it has.
    pub branches: usize,
    /// The limit that it announced.
    pub limit: Option<u32>,
    /// The most branches started and unfinished at once.
    pub slots: usize,
    /// From its first event to its join or last finish.
    pub wall: Time,
    /// The own time of its branches and their descendants.
    pub work: Time,
    /// `work / wall`.
    pub speedup: Option<f64>,
    /// The speedup with no limit.
    pub ceiling: Option<f64>,
    /// The branch that finished last.
    pub straggler: Option<Straggler>,
    /// Branch time lost to retries, backoff included.
    pub retry_cost: Time,
    /// The share of `retry_cost` from partial retries, which is an upper bound.
    pub partial_retry_cost: Time,
    /// Wall time lost to retries.
    pub retry_delay: Option<Time>,
    /// From queue to start, summed.
    pub queue_wait: Time,
    /// Time that started branches waited for their turn, summed.
    pub turn_wait: Time,
    /// Time in which a branch was ready but another held its thread.
    pub stalled: Time,
    /// The CPU time reported while it ran.
    pub cpu: Option<Cpu>,
    /// Whether one of its branches is on the critical path.
    pub on_critical_path: bool,
    /// Estimates that assume the lengths do not change with load.
    pub what_if: Option<Vec<WhatIf>>,
    #[serde(skip)]
    pub(crate) group: GroupId,
}

/// The branch that finished last.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Straggler {
    /// Its label.
    pub label: Text,
    /// How long it ran alone at the end.
    pub alone: Time,
}

/// The estimated wall time of a fan-out under another limit.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct WhatIf {
    /// How many branches run at once.
    pub limit: usize,
    /// With the branches started in creation order.
    pub wall: Time,
    /// With the longest started first.
    pub longest_first: Time,
}

impl Run {
    /// With no `limits`, each fan-out's what-if gets a useful range.
    pub(crate) fn measure(&self, at: Time, limits: &[usize]) -> Figures {
        let (tally, progress, reach) = (self.tally(at), self.progress(at), Reach::new(self, at));
        let groups = self.groups(at).zip(self.all_progress(at));
        let fan_outs = groups
            .filter(|((_, group), _)| group.is_fan_out())
            .map(|((id, _), progress)| self.measure_fan_out(id, at, progress, &reach, limits));
        let critical_path = (!progress.open).then(|| self.critical_path(at, &reach));
        let mut fan_outs: Vec<_> = fan_outs.collect();
        for entry in critical_path.iter().flatten() {
            if let Ok(index) =
                fan_outs.binary_search_by_key(&self.place(entry.lane).0, |fan_out| fan_out.group)
            {
                fan_outs[index].on_critical_path = true;
            }
        }
        let explained =
            critical_path.as_ref().map(|path| path.iter().map(|entry| entry.time).sum());
        Figures {
            source: self.source,
            wall: progress.wall,
            work: progress.work,
            speedup: progress.speedup(),
            peak_concurrency: tally.peak,
            retries: self.retries(at).len(),
            stalled: progress.stalled,
            cpu: progress.cpu,
            branches: Branches::from(&tally),
            counters: self.counter_totals(at),
            fan_outs,
            critical_path,
            unexplained: explained.map(|explained| (progress.wall - explained).max(Time::ZERO)),
        }
    }

    pub(crate) fn counter_totals(&self, at: Time) -> BTreeMap<Text, f64> {
        let mut totals = vec![None; self.counters.len()];
        for (counter, amount) in self.lanes.iter().flat_map(|lane| lane.counts(at)) {
            *totals[counter].get_or_insert(0.0) += amount;
        }
        let named = self.counters.iter().zip(totals);
        named.filter_map(|(name, total)| Some((name.clone(), total?))).collect()
    }

    /// A fan-out's started lanes, dealt out to the slots that they ran in.
    pub(crate) fn slots(
        &self,
        lanes: &[LaneId],
        finish: impl Fn(LaneId) -> Time,
    ) -> Vec<Vec<LaneId>> {
        let started =
            |&lane: &LaneId| Some((self.lane(lane).started(Time::MAX)?, finish(lane), lane));
        fill_slots(
            lanes.iter().filter_map(started).filter(|(start, finish, _)| start <= finish).collect(),
        )
    }

    fn measure_fan_out(
        &self,
        id: GroupId,
        at: Time,
        progress: Progress,
        reach: &Reach,
        limits: &[usize],
    ) -> FanOutFigures {
        let (group, members) = (self.group(id), self.members(id, at));
        let cost = |&lane: &LaneId| self.lane(lane).retry_cost(reach.of(lane));
        let (restarts, partial) =
            members.iter().map(cost).fold((Time::ZERO, Time::ZERO), |(restarts, partial), cost| {
                (restarts + cost.0, partial + cost.1)
            });
        let mut figures = FanOutFigures {
            name: self.group_name(id).map(Text::from),
            parent: group.parent.map(|parent| self.lane(parent).label.clone()),
            branches: members.len(),
            inferred: group.inferred.is_some(),
            limit: group.limit,
            slots: self.slots(members, |lane| reach.of(lane)).len(),
            wall: progress.wall,
            work: progress.work,
            speedup: progress.speedup(),
            ceiling: None,
            straggler: None,
            retry_cost: restarts + partial,
            partial_retry_cost: partial,
            retry_delay: None,
            queue_wait: members.iter().map(|&lane| self.lane(lane).queue_wait(at)).sum(),
            turn_wait: members.iter().map(|&lane| self.lane(lane).held_for(&Noted::Wait, at)).sum(),
            stalled: progress.stalled,
            cpu: progress.cpu,
            on_critical_path: false,
            what_if: None,
            group: id,
        };
        let cancelled = |&lane: &LaneId| self.lane(lane).status == Status::Cancelled;
        if !(progress.open || progress.mostly_stalled() || members.iter().any(cancelled)) {
            figures.straggler = self.straggler(members, reach);
            // On busy cores the lengths depend on the limit, which is what estimates assume away.
            if !progress.is_cpu_bound() {
                self.estimate(&mut figures, members, reach, limits);
            }
        }
        figures
    }

    fn estimate(
        &self,
        figures: &mut FanOutFigures,
        members: &[LaneId],
        reach: &Reach,
        limits: &[usize],
    ) {
        let length = |&id: &LaneId| {
            let (lane, finish) = (self.lane(id), reach.of(id));
            finish - lane.started.min(finish) - lane.idle(finish)
        };
        let lengths: Vec<Time> = members.iter().map(length).collect();
        let mut longest_first = lengths.clone();
        longest_first.sort_unstable_by_key(|&length| Reverse(length));
        figures.ceiling = longest_first.first().and_then(|&longest| figures.work.ratio(longest));

        figures.retry_delay = Some(if figures.retry_cost == Time::ZERO {
            Time::ZERO
        } else {
            let without_retries = members.iter().zip(&lengths).map(|(&lane, &length)| {
                let (restarts, partial) = self.lane(lane).retry_cost(reach.of(lane));
                (length - restarts - partial).max(Time::ZERO)
            });
            let without_retries: Vec<_> = without_retries.collect();
            wall_at_limit(&lengths, figures.slots) - wall_at_limit(&without_retries, figures.slots)
        });

        let useful = useful_limits(figures.slots, members.len());
        let limits = if limits.is_empty() { &useful } else { limits };
        let least = figures.cpu.map_or(Time::ZERO, Cpu::least_wall);
        let what_if = limits.iter().map(|&limit| WhatIf {
            limit,
            wall: wall_at_limit(&lengths, limit).max(least),
            longest_first: wall_at_limit(&longest_first, limit).max(least),
        });
        figures.what_if = Some(what_if.collect());
    }

    fn straggler(&self, members: &[LaneId], reach: &Reach) -> Option<Straggler> {
        // Of equal elements `max_by_key` takes the last, which here is the one created first.
        let &last = members.iter().rev().max_by_key(|&&lane| reach.of(lane))?;
        let others = members.iter().filter(|&&lane| lane != last).map(|&lane| reach.of(lane));
        let alone_from = others.fold(self.lane(last).started, Time::max);
        Some(Straggler {
            label: self.lane(last).label.clone(),
            alone: (reach.of(last) - alone_from).max(Time::ZERO),
        })
    }
}
