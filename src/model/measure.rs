//! Works out the figures of a run at one moment.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use super::figures::{Branches, FailedBranch, FanOutFigures, Figures, Straggler, WhatIf};
use super::lane::{LaneId, Noted};
use super::last_finishes::LastFinishes;
use super::schedule::{fill_slots, most_at_once, useful_limits};
use super::sharing::Estimate;
use super::simulate::{Change, Workload};
use super::{GroupId, Problems, Progress, Run, Shared, State, Tally, TimeWent};
use crate::event::{Text, Time};

const MOST_ADDED_UP: usize = 1000;
/// A limit whose wall time is within this share of the best counts as the best.
const AS_GOOD: f64 = 0.05;

/// What is worked out once for one moment, and read by every figure.
pub(super) struct Measuring<'a> {
    pub run: &'a Run,
    pub at: Time,
    pub last_finishes: LastFinishes,
    /// This and the next two lists are indexed by group.
    progress: Vec<Progress>,
    tallies: Vec<Tally>,
    slots: Vec<OnceCell<usize>>,
}

impl Run {
    /// The figures at `at`, with a what-if for each of `limits`. If that is empty, each fan-out gets useful
    /// ones.
    pub(crate) fn measure(&self, at: Time, limits: &[usize]) -> Figures {
        self.measure_longest(at, limits, usize::MAX)
    }

    /// Like `measure`, but simulates what-ifs only for the `most` longest fan-outs, which is much quicker.
    pub(crate) fn measure_longest(&self, at: Time, limits: &[usize], most: usize) -> Figures {
        let progress = self.all_progress(at);
        let tallies = self.groups(at).map(|(_, group)| group.tally(at)).collect();
        let slots = vec![OnceCell::new(); progress.len()];
        let measuring = Measuring {
            run: self,
            at,
            last_finishes: LastFinishes::new(self, at),
            progress,
            tallies,
            slots,
        };
        let mut figures = measuring.figures();
        figures.findings = measuring.findings(&figures);
        for position in figures.longest(most) {
            measuring.simulate(&mut figures.fan_outs[position], limits);
        }
        figures
    }

    /// Each counter's name and total, in the order of first use.
    pub(crate) fn counter_totals(&self, at: Time) -> Vec<(Text, f64)> {
        let mut totals = vec![None; self.counters.len()];
        for (counter, amount) in self.lanes.iter().flat_map(|lane| lane.counts(at)) {
            *totals[counter].get_or_insert(0.0) += amount;
        }
        let named = self.counters.iter().zip(totals);
        named.filter_map(|(name, total)| Some((name.clone(), total?))).collect()
    }

    /// The counter totals of these lanes and their descendants. `None` if there are too many to add up in a
    /// frame.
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
}

impl Measuring<'_> {
    pub fn progress(&self, id: GroupId) -> &Progress {
        &self.progress[id.index()]
    }

    pub fn tally(&self, id: GroupId) -> &Tally {
        &self.tallies[id.index()]
    }

    pub fn estimate(&self, id: GroupId) -> Estimate {
        self.run.estimate_from(id, self.tally(id), self.at)
    }

    /// The groups directly inside a lane, or at the top of the run.
    pub fn inside_of(&self, parent: Option<LaneId>) -> impl Iterator<Item = (GroupId, &Progress)> {
        self.run.groups_in(parent, self.at).iter().map(|&id| (id, self.progress(id)))
    }

    pub fn inside(&self, lane: LaneId) -> impl Iterator<Item = (GroupId, &Progress)> {
        self.inside_of(Some(lane))
    }

    /// The time from a lane's start to its own or its last descendant's finish, less its pauses and waits.
    pub fn length(&self, id: LaneId) -> Time {
        let (lane, finish) = (self.run.lane(id), self.last_finishes.of(id));
        finish - lane.started.min(finish) - lane.idle(finish)
    }

    /// The work in a lane of this `length` and in its descendants, in microseconds.
    pub fn work_of(&self, lane: LaneId, length: f64) -> f64 {
        let inside =
            self.inside(lane).map(|(_, it)| (it.wall.micros() as f64, it.work.micros() as f64));
        let (wall, work) = inside.fold((0.0, 0.0), |sum, each| (sum.0 + each.0, sum.1 + each.1));
        (length - wall).max(0.0) + work
    }

    /// When the last of a group's lanes started, or when the group began if none has.
    pub fn last_start(&self, id: GroupId) -> Time {
        let started = |&lane: &LaneId| self.run.lane(lane).started(self.at);
        let starts = self.run.members(id, self.at).iter().filter_map(started);
        starts.fold(self.run.group(id).began, Time::max)
    }

    /// When the last of a group's lanes finished, or when the group began if it has none.
    pub fn last_finish(&self, id: GroupId) -> Time {
        let finishes =
            self.run.members(id, self.at).iter().map(|&lane| self.last_finishes.of(lane));
        finishes.fold(self.run.group(id).began, Time::max)
    }

    /// The most branches that were started and unfinished at once.
    pub fn slots(&self, id: GroupId) -> usize {
        let span = |&lane: &LaneId| {
            Some((self.run.lane(lane).started(self.at)?, self.last_finishes.of(lane)))
        };
        let spans = self.run.members(id, self.at).iter().filter_map(span);
        *self.slots[id.index()].get_or_init(|| most_at_once(spans))
    }

    /// The fan-out as the simulator plays it. `None` if a branch is unfinished or cancelled, or if most of
    /// the time went to stalls.
    pub fn workload(&self, id: GroupId) -> Option<Workload> {
        let mut workload = self.is_complete(id).then(|| Workload::new(self, id))?;
        if self.took_turns(id) {
            workload.slots = 1;
        }
        Some(workload)
    }

    fn is_complete(&self, id: GroupId) -> bool {
        let (progress, tally) = (self.progress(id), self.tally(id));
        !(progress.open || progress.mostly_stalled() || tally.count(State::Cancelled) > 0)
    }

    fn held(&self, id: GroupId, hold: &Noted) -> Time {
        self.run
            .members(id, self.at)
            .iter()
            .map(|&lane| self.run.lane(lane).held_for(hold, self.at))
            .sum()
    }

    /// Whether the branches were open together but worked one at a time. A peak of one does not prove that,
    /// since branches can overlap through their children, so their lengths must also fit in the wall time.
    fn took_turns(&self, id: GroupId) -> bool {
        let lengths = self.run.members(id, self.at).iter().map(|&lane| self.length(lane));
        self.tally(id).peak <= 1
            && self.run.source.is_none()
            && self.run.own_limits(id, self.at).is_empty()
            && self.held(id, &Noted::Wait) > Time::ZERO
            && lengths.sum::<Time>() <= self.progress(id).wall
    }

    fn figures(&self) -> Figures {
        let (run, at) = (self.run, self.at);
        let (tally, progress, (time_went, by_group)) =
            (run.tally(at), run.progress(at), self.time_went());
        let fan_outs = run.groups(at).filter(|(_, group)| group.is_fan_out());
        let mut fan_outs: Vec<_> =
            fan_outs.map(|(id, _)| self.fan_out(id, by_group[id.index()])).collect();
        let critical_path = (!progress.open).then(|| run.critical_path(at, &self.last_finishes));
        for entry in critical_path.iter().flatten() {
            if let Ok(index) =
                fan_outs.binary_search_by_key(&run.place(entry.lane).0, |fan_out| fan_out.group)
            {
                fan_outs[index].on_critical_path = true;
            }
        }
        let explained =
            critical_path.as_ref().map(|path| path.iter().map(|entry| entry.time).sum());
        let failed = Problems::new(run, at).failed().iter().map(|&lane| run.lane(lane));
        Figures {
            source: run.source,
            corrections: run.corrections.clone(),
            wall: progress.wall,
            work: progress.work,
            serial: progress.serial,
            speedup: progress.speedup(),
            overlap: progress.overlap(),
            basis: progress.basis,
            time_went,
            peak_concurrency: tally.peak,
            retries: run.retries(at).len(),
            stalled: progress.stalled,
            cpu: run.cpu(None, progress.wall),
            branches: Branches::from(&tally),
            failed: failed
                .map(|lane| FailedBranch {
                    label: lane.label.clone(),
                    error: lane.error(at).map(Text::from),
                })
                .collect(),
            findings: Vec::new(),
            steps: run.step_totals(at),
            counters: run.counter_totals(at).into_iter().collect(),
            fan_outs,
            critical_path,
            unexplained: explained.map(|explained| (progress.wall - explained).max(Time::ZERO)),
        }
    }

    fn fan_out(&self, id: GroupId, time_went: TimeWent) -> FanOutFigures {
        let (run, at, progress) = (self.run, self.at, self.progress(id));
        let (group, members) = (run.group(id), run.members(id, at));
        let cost = |&lane: &LaneId| run.lane(lane).retry_cost(self.last_finishes.of(lane));
        let (restarts, partial) =
            members.iter().map(cost).fold((Time::ZERO, Time::ZERO), |(restarts, partial), cost| {
                (restarts + cost.0, partial + cost.1)
            });
        FanOutFigures {
            name: run.group_name(id).map(Text::from),
            parent: group.parent.map(|parent| run.lane(parent).label.clone()),
            branches: members.len(),
            inferred: group.inferred.is_some(),
            limit: group.limit,
            slots: self.slots(id),
            wall: progress.wall,
            work: progress.work,
            serial: progress.serial,
            speedup: progress.speedup(),
            overlap: progress.overlap(),
            basis: progress.basis,
            time_went,
            best_limit: None,
            ceiling: None,
            straggler: self.straggler(members).filter(|_| self.is_complete(id)),
            retry_cost: restarts + partial,
            partial_retry_cost: partial,
            retry_delay: None,
            queue_wait: members.iter().map(|&lane| run.lane(lane).queue_wait(at)).sum(),
            turn_wait: self.held(id, &Noted::Wait),
            stalled: progress.stalled,
            cpu: run.cpu(Some(group), progress.wall),
            on_critical_path: false,
            what_if: None,
            group: id,
            took_turns: self.took_turns(id),
            paused: self.held(id, &Noted::Pause),
            last_start: self.last_start(id) - group.began,
            last_finish: self.last_finish(id) - group.began,
        }
    }

    /// Fills in the figures that come from the simulator.
    fn simulate(&self, figures: &mut FanOutFigures, limits: &[usize]) {
        let is_playable = |_: &Workload| !self.run.group(figures.group).is_dependent;
        let Some(workload) = self.workload(figures.group).filter(is_playable) else { return };
        // If the fan-out announced no limit, a late start was probably a wait for a slot, so it is not
        // replayed.
        let plain = Change { on_time: figures.limit.is_none(), ..Change::default() };
        let at = |limit| Change { limit: Some(limit), ..plain };
        let done = if workload.estimate.shared.is_some() { figures.serial } else { figures.work };
        let refuses = workload.estimate.shared.is_some_and(Shared::refuses);
        let widest = if refuses { *workload.estimate.trusted.end() } else { usize::MAX };
        figures.ceiling = done.ratio(workload.play(Change { on_time: true, ..at(widest) }).wall);
        let without_retries =
            || workload.play(Change { no_retries: true, ..at(figures.slots) }).wall;
        figures.retry_delay = Some(if figures.retry_cost == Time::ZERO {
            Time::ZERO
        } else if refuses {
            figures.time_went.retries
        } else {
            workload.play(at(figures.slots)).wall - without_retries()
        });
        let has_success = self.tally(figures.group).count(State::Ok) > 0;
        figures.best_limit =
            workload.best_limit(plain, usize::MAX, AS_GOOD).filter(|_| has_success);

        let useful = useful_limits(figures.slots, figures.branches, figures.best_limit);
        let what_if = (if limits.is_empty() { &useful } else { limits }).iter().map(|&limit| {
            let in_order = workload.play(at(limit));
            let longest_first = workload.play(Change { longest_first: true, ..at(limit) }).wall;
            WhatIf { limit, wall: in_order.wall, longest_first, refused: in_order.refused }
        });
        figures.what_if = Some(what_if.collect());
    }

    fn straggler(&self, members: &[LaneId]) -> Option<Straggler> {
        let (run, last_finishes) = (self.run, &self.last_finishes);
        // Of equal elements `max_by_key` takes the last, which here is the one created first.
        let &last = members.iter().rev().max_by_key(|&&lane| last_finishes.of(lane))?;
        let others =
            members.iter().filter(|&&lane| lane != last).map(|&lane| last_finishes.of(lane));
        let alone_from = others.fold(run.lane(last).started, Time::max);
        Some(Straggler {
            lane: last,
            label: run.lane(last).label.clone(),
            alone: (last_finishes.of(last) - alone_from).max(Time::ZERO),
        })
    }
}
