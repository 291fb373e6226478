//! Works out the figures of a run at one moment.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::figures::{Branches, FanOutFigures, Figures, Straggler, WhatIf};
use super::group::{GroupId, Progress};
use super::lane::{LaneId, Noted};
use super::reach::Reach;
use super::schedule::{fill_slots, useful_limits, wall_at_limit};
use super::{Cpu, Run};
use crate::event::{Status, Text, Time};

const MOST_ADDED_UP: usize = 1000;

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

    fn counter_totals(&self, at: Time) -> BTreeMap<Text, f64> {
        let mut totals = vec![None; self.counters.len()];
        for (counter, amount) in self.lanes.iter().flat_map(|lane| lane.counts(at)) {
            *totals[counter].get_or_insert(0.0) += amount;
        }
        let named = self.counters.iter().zip(totals);
        named.filter_map(|(name, total)| Some((name.clone(), total?))).collect()
    }

    /// The counters of these lanes and all inside them, unless a frame cannot afford to add them up.
    pub(crate) fn counters_within(
        &self,
        lanes: &[LaneId],
        at: Time,
    ) -> Option<BTreeMap<usize, f64>> {
        let (mut totals, mut pending, mut left) = (BTreeMap::new(), vec![lanes], MOST_ADDED_UP);
        while let Some(lanes) = pending.pop() {
            left = left.checked_sub(lanes.len())?;
            for &lane in lanes {
                for (counter, amount) in self.lane(lane).counts(at) {
                    *totals.entry(counter).or_default() += amount;
                }
                let inside = self.groups_in(Some(lane), at).iter().take(MOST_ADDED_UP + 1);
                pending.extend(inside.map(|&group| self.members(group, at)));
            }
        }
        Some(totals)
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

    /// How many of a fan-out's branches were in their successful attempt at once, at most.
    pub(crate) fn most_succeeding(&self, id: GroupId, at: Time) -> usize {
        let succeeded = self
            .members(id, at)
            .iter()
            .map(|&lane| self.lane(lane))
            .filter(|lane| lane.succeeded(at));
        fill_slots(succeeded.map(|lane| (lane.last_attempt(at).0, lane.finished, ())).collect())
            .len()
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
        let held = |hold| members.iter().map(|&lane| self.lane(lane).held_for(hold, at)).sum();
        let latest = |time: &dyn Fn(LaneId) -> Option<Time>| {
            members.iter().filter_map(|&lane| time(lane)).fold(group.began, Time::max) - group.began
        };
        let turn_wait = held(&Noted::Wait);
        // The peak alone would miss branches that overlap through their children.
        let took_turns = turn_wait > Time::ZERO
            && group.tally(at).peak <= 1
            && members.iter().map(|&lane| self.length(lane, reach)).sum::<Time>() <= progress.wall;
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
            turn_wait,
            stalled: progress.stalled,
            cpu: progress.cpu,
            on_critical_path: false,
            what_if: None,
            group: id,
            took_turns,
            paused: held(&Noted::Pause),
            last_start: latest(&|lane| self.lane(lane).started(at)),
            last_finish: latest(&|lane| Some(reach.of(lane))),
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

    fn length(&self, id: LaneId, reach: &Reach) -> Time {
        let (lane, finish) = (self.lane(id), reach.of(id));
        finish - lane.started.min(finish) - lane.idle(finish)
    }

    fn estimate(
        &self,
        figures: &mut FanOutFigures,
        members: &[LaneId],
        reach: &Reach,
        limits: &[usize],
    ) {
        let lengths: Vec<Time> = members.iter().map(|&lane| self.length(lane, reach)).collect();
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
