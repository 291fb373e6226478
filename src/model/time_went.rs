//! The wall time in parts that add up to it.
//!
//! At each moment, every slot of a fan-out is spending its time on one of the parts of [`TimeWent`]. A part
//! is the time that all slots spent on it, divided by the number of slots.

use serde::Serialize;

use super::measure::Measuring;
use super::{GroupId, LaneId, Noted, Shared};
use crate::event::Time;

/// Where the wall time of a run or a fan-out went.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TimeWent {
    /// What the branches' last attempts would need alone.
    pub work: Time,
    /// Waiting for something shared: a lock, a server, a core, a thread or a turn.
    pub shared: Time,
    /// Failed attempts and their backoff.
    pub retries: Time,
    /// Slots stood empty after the last branch had started.
    pub tail: Time,
    /// Slots stood empty before the last branch had started.
    pub late_starts: Time,
    /// Branches were paused, or their starts were held.
    pub paused: Time,
    /// No fan-out was running.
    pub outside: Time,
}

impl TimeWent {
    /// Adds the parts of `other`, scaled so that they take `length`.
    fn add(&mut self, other: &Self, length: Time) {
        let whole = other.work + other.besides_work();
        let share = length.ratio(whole).unwrap_or(0.0);
        self.work += other.work.scaled(share);
        self.shared += other.shared.scaled(share);
        self.retries += other.retries.scaled(share);
        self.tail += other.tail.scaled(share);
        self.late_starts += other.late_starts.scaled(share);
        self.paused += other.paused.scaled(share);
        self.outside += other.outside.scaled(share);
    }

    fn besides_work(&self) -> Time {
        self.shared + self.retries + self.tail + self.late_starts + self.paused + self.outside
    }

    /// The parts scaled to add up to exactly `wall`. The largest part absorbs the rounding error.
    fn fitted(&self, wall: Time) -> Self {
        let mut fitted = Self::default();
        fitted.add(self, wall);
        let rounding = wall - fitted.work - fitted.besides_work();
        let Self { work, shared, retries, tail, late_starts, paused, outside } = &mut fitted;
        let largest = [outside, paused, late_starts, tail, retries, shared, work].into_iter().max();
        if let Some(part) = largest {
            *part += rounding;
        }
        fitted
    }
}

impl Measuring<'_> {
    /// The parts for the whole run, and the parts for each group by its index.
    pub(super) fn time_went(&self) -> (TimeWent, Vec<TimeWent>) {
        let mut groups = vec![TimeWent::default(); self.run.groups(self.at).count()];
        for (id, group) in self.run.groups(self.at).rev() {
            let parts = if group.is_fan_out() {
                self.of_slots(id, &groups)
            } else {
                self.of_steps(id, &groups)
            };
            groups[id.index()] = parts.fitted(self.progress(id).wall);
        }
        let wall = self.at - self.run.start();
        let (mut whole, covered) = self.of_inside(None, &groups);
        whole.outside += (wall - covered).max(Time::ZERO);
        (whole.fitted(wall), groups)
    }

    /// The summed parts of the groups in a lane, and the time that those groups cover. Time in which several
    /// groups ran is given to the one that began first.
    fn of_inside(&self, parent: Option<LaneId>, groups: &[TimeWent]) -> (TimeWent, Time) {
        let (mut parts, mut covered, mut until) = (TimeWent::default(), Time::ZERO, Time::MIN);
        // Main lanes are skipped. Their fan-outs are counted here as their siblings, and the rest of their
        // time is outside any fan-out.
        for (id, progress) in self.inside_of(parent).filter(|&(id, _)| !self.run.group(id).main) {
            let began = self.run.group(id).began;
            let fresh = (began + progress.wall - began.max(until)).max(Time::ZERO);
            parts.add(&groups[id.index()], fresh);
            (covered, until) = (covered + fresh, until.max(began + progress.wall));
        }
        (parts, covered)
    }

    /// The parts for a main lane, or for spans that ran in turn.
    fn of_steps(&self, id: GroupId, groups: &[TimeWent]) -> TimeWent {
        let mut parts = TimeWent { outside: self.progress(id).wall, ..TimeWent::default() };
        for &lane in self.run.members(id, self.at) {
            let (inside, covered) = self.of_inside(Some(lane), groups);
            parts.add(&inside, covered);
            parts.outside = (parts.outside - covered).max(Time::ZERO);
        }
        parts
    }

    /// The parts for a fan-out, summed over its slots.
    fn of_slots(&self, id: GroupId, groups: &[TimeWent]) -> TimeWent {
        let (run, at, group) = (self.run, self.at, self.run.group(id));
        let (lanes, estimate) = (run.members(id, at), self.estimate(id));
        let last_start = self.last_start(id);
        let refuses = estimate.shared.is_some_and(Shared::refuses);
        let (mut parts, mut taken, mut taken_early) = (TimeWent::default(), Time::ZERO, Time::ZERO);
        for &id in lanes {
            let (lane, finish) = (run.lane(id), self.last_finishes.of(id));
            let Some(started) = lane.started(at) else { continue };
            taken += finish - started;
            taken_early += finish.min(last_start) - started;
            let mut own = finish - started;
            if !group.nested.is_empty() {
                let (inside, covered) = self.of_inside(Some(id), groups);
                parts.add(
                    &TimeWent { work: inside.work + inside.outside, outside: Time::ZERO, ..inside },
                    covered.min(own),
                );
                own = own - covered.min(own);
            }
            if !lane.notes.is_empty() {
                let (restarts, partial) = lane.retry_cost(finish);
                let paused = lane.held_for(&Noted::Pause, finish);
                let waited = lane.idle(finish) - paused + lane.stalled(at);
                for (part, time) in [
                    (&mut parts.paused, paused),
                    (&mut parts.shared, waited),
                    (&mut parts.retries, restarts + partial),
                ] {
                    *part += time.min(own);
                    own = own - time.min(own);
                }
            }
            parts.work += own;
        }
        let hidden =
            if refuses { Time::ZERO } else { parts.work.scaled((1.0 - estimate.needed).max(0.0)) };
        // After the last finish, a fan-out stays open only to wait for more branches.
        let awaiting = (last_start - group.began)
            + (group.began + self.progress(id).wall - self.last_finish(id)).max(Time::ZERO);
        // Slots that a changing limit or a budget kept empty were not available, so the average number in use
        // is counted instead.
        let is_steered = run.limits_of(id, at).len() > 1
            || matches!(estimate.shared, Some(Shared::Budget { .. }));
        let (by_hand, asked) = run.time_held(id, at);
        let in_use = taken_early.ratio(awaiting - by_hand - asked).filter(|_| is_steered);
        let slots = in_use.unwrap_or(f64::MAX).min(self.slots(id) as f64).max(1.0);
        let empty = (awaiting.scaled(slots) - taken_early).max(Time::ZERO);
        let tail = (self.progress(id).wall.scaled(slots) - taken - empty).max(Time::ZERO);
        let paused = by_hand.scaled(slots).min(empty);
        let is_paced = run.limits_of(id, at).last().is_some_and(|it| it.1.per_second.is_some());
        let kept_back = if is_steered && is_paced { Time::MAX } else { asked.scaled(slots) }
            .min(empty - paused);
        let late_starts = empty - paused - kept_back;
        TimeWent {
            work: parts.work - hidden,
            shared: parts.shared + hidden + kept_back,
            paused: parts.paused + paused,
            tail: parts.tail + tail,
            late_starts: parts.late_starts + late_starts,
            ..parts
        }
    }
}
