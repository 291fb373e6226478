//! Findings about fan-outs. Each is a change that the simulator has tried.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::{Finding, FindingKind, LongBranch};
use crate::event::Time;
use crate::model::measure::Measuring;
use crate::model::sharing::{Ended, attempts_of, quantile};
use crate::model::simulate::{Change, Workload};
use crate::model::spread::far_longer_than;
use crate::model::{FanOutFigures, Figures, Shared, State};

const MOST_EXAMINED: usize = 24;
const MOST_TOLD: usize = 3;
/// A real wall time below this share of the simulated one shows that the simulation is off.
const CLOSE_TO_REAL: f64 = 0.85;

/// The fan-outs that one line of a program opened, such as the tool calls of every agent.
pub(super) struct Family<'a> {
    pub measuring: &'a Measuring<'a>,
    /// The fan-outs, the longest first.
    pub members: Vec<&'a FanOutFigures>,
    /// The members that can be simulated, each with its simulated wall time when nothing is changed.
    pub workloads: Vec<(&'a FanOutFigures, Workload, Time)>,
    pub wall: Time,
    pub least: Time,
    pub found: Vec<(FindingKind, Time)>,
}

impl Measuring<'_> {
    pub(super) fn about_fan_outs(&self, figures: &Figures, least: Time) -> Vec<Finding> {
        let mut families = FxHashMap::<_, Vec<_>>::default();
        for fan_out in figures.fan_outs.iter().filter(|fan_out| fan_out.branches > 0) {
            let told_apart_by = fan_out.parent.as_ref().filter(|_| fan_out.name.is_none());
            let key =
                (&fan_out.name, told_apart_by, self.run.group(fan_out.group).depth, fan_out.limit);
            families.entry(key).or_default().push(fan_out);
        }
        let total = |members: &[&FanOutFigures]| members.iter().map(|it| it.wall).sum::<Time>();
        let mut families: Vec<_> = families.into_values().filter(|it| total(it) >= least).collect();
        families.sort_by_cached_key(|members| (Reverse(total(members)), members[0].group));
        let examine = |mut members: Vec<_>| {
            members.sort_by_key(|it: &&FanOutFigures| Reverse(it.wall));
            let position = figures.fan_outs.binary_search_by_key(&members[0].group, |it| it.group);
            let (fan_out, fan_outs) = (position.ok(), members.len());
            let found = Family::new(self, members, figures.wall, least).examine().into_iter();
            found
                .map(|(kind, at_stake)| Finding { kind, at_stake, fan_out, fan_outs })
                .collect::<Vec<_>>()
        };
        let mut found: Vec<_> = families.into_iter().take(MOST_EXAMINED).map(examine).collect();
        found.sort_by_key(|findings| {
            (findings.is_empty(), findings.iter().map(Finding::rank).min())
        });
        found.into_iter().take(MOST_TOLD).flatten().collect()
    }
}

impl<'a> Family<'a> {
    fn new(
        measuring: &'a Measuring<'a>,
        members: Vec<&'a FanOutFigures>,
        wall: Time,
        least: Time,
    ) -> Self {
        let workload = |&fan_out: &&'a FanOutFigures| {
            let workload = measuring.workload(fan_out.group)?;
            let unchanged = workload.play(Change::default()).wall;
            Some((fan_out, workload, unchanged))
        };
        let workloads = members.iter().filter_map(workload).collect();
        Self { measuring, members, workloads, wall, least, found: Vec::new() }
    }

    fn examine(mut self) -> Vec<(FindingKind, Time)> {
        let (run, first) = (self.measuring.run, self.members[0]);
        // If an enclosing fan-out is held back by a shared resource, a higher limit here would only lengthen
        // the queue for that resource. So no limit is advised.
        let mut around = run.lanes_around(first.group).take(16).map(|lane| run.place(lane).0);
        let is_held_back = around.any(|id| self.measuring.estimate(id).shared.is_some());
        let shared = if is_held_back { None } else { self.sharing() };
        if self.workloads.is_empty() {
            return self.found;
        }
        if run.group(first.group).is_dependent {
            let long = self.long_branches().map(|(mut branches, median)| {
                let excess = (branches[0].length - median).min(self.wall);
                // Lengths in a build always differ widely, so only branches that matter to the whole run are
                // reported.
                branches.retain(|branch| branch.length >= self.least);
                (FindingKind::LongBranches { branches, median, wall: self.wall }, excess)
            });
            self.found.extend(long.filter(|&(_, excess)| excess >= self.least));
            return self.found;
        }
        // Unnamed lanes that followed one another inside a branch are its steps, and may depend on each other.
        let are_steps = first.parent.is_some()
            && first.name.is_none()
            && first.limit.is_none()
            && first.queue_wait == Time::ZERO
            && self.members.iter().all(|it| it.slots == 1);
        if are_steps {
            self.retries();
            return self.found;
        }
        let has_success =
            self.members.iter().any(|it| self.measuring.tally(it.group).count(State::Ok) > 0);
        if has_success && !is_held_back {
            self.advise(shared);
        }
        self.tail();
        if !shared.is_some_and(Shared::refuses) {
            self.retries();
            self.holds();
        }
        self.late_starts();
        self.found
    }

    /// The run's wall time with this change to each of the fan-outs.
    pub(super) fn wall_with(&self, change: impl Fn(&Workload) -> Change) -> Time {
        let saving = |(fan_out, workload, unchanged): &(&FanOutFigures, Workload, Time)| {
            // The simulator only guesses at the backoff after refusals, so the real wall time is the better
            // baseline for a new limit or rate.
            let refuses = workload.estimate.shared.is_some_and(Shared::refuses);
            let change = change(workload);
            let is_tuned = change.limit.is_some() || change.rate.is_some();
            let before = if refuses && is_tuned { fan_out.wall } else { *unchanged };
            let after =
                if change == Change::default() { before } else { workload.play(change).wall };
            // If the simulation is slower than the real run, its saving is scaled down, or it would promise
            // more than there is to save. If it is far slower, a new limit or rate is compared with the real
            // wall time, or a change that is slower than the real run could look like a gain.
            let share = fan_out.wall.ratio(before).unwrap_or(1.0).min(1.0);
            let saving = if is_tuned && share < CLOSE_TO_REAL {
                fan_out.wall - after
            } else {
                (before - after).scaled(share)
            };
            (fan_out.group, saving)
        };
        self.measuring.wall_with(&self.workloads.iter().map(saving).collect::<Vec<_>>())
    }

    pub(super) fn tell_if_worth_it(&mut self, kind: FindingKind, wall: Time) -> bool {
        let is_worth_it = self.wall - wall >= self.least;
        self.found.extend(is_worth_it.then(|| (kind, self.wall - wall)));
        is_worth_it
    }

    fn sharing(&mut self) -> Option<Shared> {
        let (run, at, first) = (self.measuring.run, self.measuring.at, self.members[0]);
        let shared = self.measuring.estimate(first.group).shared;
        let has_failures = !run.retries(at).is_empty() || run.tally(at).count(State::Failed) > 0;
        let refusals_in = |it: &&FanOutFigures| {
            let attempts = attempts_of(run, run.members(it.group, at), at);
            attempts.iter().filter(|attempt| attempt.ended == Ended::Refused).count()
        };
        let refused = self.members.iter().filter(|_| has_failures).map(refusals_in).sum();
        let lost = |part: fn(&FanOutFigures) -> Time| {
            self.members.iter().copied().map(part).sum::<Time>().min(self.wall)
        };
        let (waited, retries) = (lost(|it| it.time_went.shared), lost(|it| it.time_went.retries));
        let (by_hand, asked) = run.time_held(first.group, at);
        for (by_hand, time) in
            [(true, by_hand), (false, asked)].into_iter().filter(|it| it.1 >= self.least)
        {
            self.found.push((FindingKind::StartsHeld { by_hand, time }, time));
        }
        let tuned = run.tuned(first.group, at);
        self.found.extend(tuned.map(|tuned| (FindingKind::Tuned { tuned, refused }, first.wall)));
        match shared {
            Some(shared @ Shared::Budget { .. }) => {
                let saturated = self.measuring.tally(first.group).saturated;
                self.found.push((FindingKind::Shared { shared, refused, paced: None }, saturated));
            }
            // The `Tuned` finding above covers these already.
            Some(Shared::Refusing { .. } | Shared::Rate { .. } | Shared::Slowing { .. })
                if tuned.is_some() => {}
            Some(shared) if shared.refuses() || waited >= self.least => {
                let paced = match shared {
                    Shared::Rate { per_second, .. } if !self.workloads.is_empty() => Some(
                        self.wall_with(|_| Change { rate: Some(per_second), ..Change::default() }),
                    ),
                    _ => None,
                };
                let paced = paced.filter(|&wall| wall < self.wall);
                let at_stake = if shared.refuses() { retries } else { waited };
                self.found.push((FindingKind::Shared { shared, refused, paced }, at_stake));
            }
            _ => {}
        }
        if refused >= 3 && !shared.is_some_and(Shared::refuses) {
            self.found.push((FindingKind::Refused { attempts: refused }, retries));
        }
        shared
    }

    /// The length beyond which a branch counts as far longer than its siblings, and the median length. Both
    /// come from the branches that succeeded. `None` with fewer than four branches or three successes.
    fn far_longer(&self, workload: &Workload) -> Option<(Time, Time)> {
        let (run, at) = (self.measuring.run, self.measuring.at);
        let all = run.members(workload.group, at).iter().zip(workload.lengths());
        let succeeded = all.filter(|(lane, _)| run.lane(**lane).succeeded(at));
        let mut lengths: Vec<_> = succeeded.map(|(_, length)| length.secs()).collect();
        if lengths.len() < 3 || workload.lengths().len() < 4 {
            return None;
        }
        let [median, upper_quartile] =
            [0.499, 0.749].map(|share| Time::from_secs(quantile(&mut lengths, share)));
        let noticeable = median + self.least.min(Time::from_millis(1000));
        Some((far_longer_than(median, upper_quartile, lengths.len()).max(noticeable), median))
    }

    /// The branches that are far longer than their siblings, the longest first, and the siblings' median
    /// length.
    fn long_branches(&self) -> Option<(Vec<LongBranch>, Time)> {
        let (run, at) = (self.measuring.run, self.measuring.at);
        let (mut branches, mut median) = (Vec::new(), None);
        for (fan_out, workload, _) in &self.workloads {
            let Some((long, usual)) = self.far_longer(workload) else { continue };
            let lanes = run.members(fan_out.group, at).iter().zip(workload.lengths());
            for (&lane, length) in lanes.filter(|&(_, length)| length > long) {
                branches.push(LongBranch { label: run.lane(lane).label.clone(), length, lane });
                median.get_or_insert(usual);
            }
        }
        branches.sort_by_key(|branch| Reverse(branch.length));
        Some((branches, median?))
    }

    fn tail(&mut self) {
        if let Some((branches, median)) = self.long_branches() {
            let wall =
                self.wall_with(|it| Change { shortened: self.far_longer(it), ..Change::default() });
            return self.found.push((
                FindingKind::LongBranches { branches, median, wall },
                (self.wall - wall).max(Time::ZERO),
            ));
        }
        // Running alone means nothing with one slot, where every branch does. Nor is a straggler reported if
        // pauses or waits for something shared may explain its time alone.
        let first = self.members[0];
        let straggler = first.straggler.as_ref().filter(|straggler| {
            straggler.alone >= self.least.max((first.time_went.paused + first.time_went.shared) * 2)
                && first.slots > 1
                && !first.took_turns
                && first.on_critical_path
        });
        self.found.extend(straggler.map(|it| {
            (FindingKind::Straggler { label: it.label.clone(), alone: it.alone }, it.alone)
        }));
    }

    fn retries(&mut self) {
        let cost: Time = self.members.iter().map(|fan_out| fan_out.retry_cost).sum();
        if cost > Time::ZERO {
            let at_most = self.members.iter().any(|it| it.partial_retry_cost > Time::ZERO);
            let wall =
                self.wall_with(|_| Change { no_retries: true, ..Change::default() }).min(self.wall);
            self.found.push((FindingKind::Retries { cost, at_most, wall }, self.wall - wall));
        }
    }

    fn late_starts(&mut self) {
        let first = self.members[0];
        if self.workloads.iter().any(|it| it.1.has_late_starts()) {
            // If the fan-out had no limit, only the late starts kept its branches from all running at once.
            let limit = Some(first.limit.map_or(usize::MAX, |limit| limit as usize));
            let wall = self.wall_with(|_| Change { limit, on_time: true, ..Change::default() });
            let by_limit_alone = self.wall_with(|_| Change { limit, ..Change::default() });
            if by_limit_alone - wall >= self.least * 3 {
                self.tell_if_worth_it(
                    FindingKind::LateStarts { last: first.last_start, wall },
                    wall,
                );
            }
        }
    }

    /// Reports the wall time lost to pauses and to waits for a turn. The simulator leaves those out, so their
    /// cost is how much longer the real fan-out took than the simulated one.
    fn holds(&mut self) {
        let (first, unchanged) = (self.workloads[0].0, self.workloads[0].2);
        let waits = if first.took_turns { Time::ZERO } else { first.turn_wait };
        let cost = (first.last_finish - unchanged).min(first.paused + waits);
        if cost >= self.least {
            self.found.push((
                FindingKind::Held { paused: first.paused >= waits, time: first.paused.max(waits) },
                cost,
            ));
        }
    }
}
