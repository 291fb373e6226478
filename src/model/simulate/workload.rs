//! A fan-out's branches as they would be alone, ready to be played again.

use super::engine::{Discipline, Job};
use super::parts::Parts;
use crate::event::Time;
use crate::model::measure::Measuring;
use crate::model::sharing::{Estimate, mean};
use crate::model::{GroupId, LaneId, Shared};

/// A start that comes soon after a slot is freed is a hand-over, not a late start. The allowed delay is this
/// share of the usual length, or this time if that is longer.
const HAND_OVER: (f64, Time) = (0.05, Time::from_millis(1));

const MOST_LOOKED_AT: usize = 1024;
/// Behind a queue this long, a branch's queue event shows when the runtime read it from the list, not when it
/// arrived.
const READ_AHEAD: usize = 1000;

pub(in crate::model) struct Workload {
    pub group: GroupId,
    pub estimate: Estimate,
    /// The branches, in creation order.
    pub(super) jobs: Vec<Job>,
    /// The share of each job's length that went to retries. Empty if there are no retries to account for.
    pub(super) retried: Vec<f64>,
    /// The sum of the jobs' lengths.
    pub(super) total: f64,
    /// The positions of the longest jobs.
    pub(super) longest: Vec<usize>,
    pub(super) discipline: Discipline,
    /// The concurrency that the fan-out had.
    pub slots: usize,
    /// How many branches the budget lets run at once, and how many it lets start per second, whatever the
    /// limit.
    pub(super) budget: (usize, Option<f64>),
    /// The time that all cores together need for the fan-out's CPU time. No change can make it faster than
    /// this.
    pub(super) least_wall: Time,
    /// When the list of branches ended, if that was well after the last branch finished. Otherwise zero.
    pub(super) list_ended: Time,
}

pub(super) fn micros(time: Time) -> f64 {
    time.micros().max(0) as f64
}

impl Workload {
    pub fn new(measuring: &Measuring<'_>, id: GroupId) -> Self {
        let Measuring { run, at, last_finishes, .. } = measuring;
        let (lanes, mut estimate) = (run.members(id, *at), measuring.estimate(id));
        let job = |&lane: &LaneId| Job { free: micros(measuring.length(lane)), ..Job::default() };
        let mut jobs: Vec<_> = lanes.iter().map(job).collect();
        let retry_share = |(&lane, job): (&LaneId, &Job)| {
            let (restarts, partial) = run.lane(lane).retry_cost(last_finishes.of(lane));
            (micros(restarts + partial) / job.free.max(1.0)).min(1.0)
        };
        let has_retries =
            !run.retries(*at).is_empty() && !estimate.shared.is_some_and(Shared::refuses);
        let retried = lanes.iter().zip(&jobs).filter(|_| has_retries).map(retry_share).collect();
        let slots = measuring.slots(id).max(1);
        note_late_starts(measuring, id, slots, &mut jobs);
        let parts = Parts { measuring, id, lanes, jobs: &mut jobs };
        let budget = run
            .budget_limits(id, *at)
            .last()
            .map(|it| it.1)
            .filter(|it| !it.auto)
            .unwrap_or_default();
        let mut most = budget.at_once.map_or(usize::MAX, |most| most.max(1) as usize);
        // An automatic limit would find the same pace again under any upper bound, so its pace is kept.
        let pace = budget.per_second.or_else(|| run.tuned(id, *at)?.per_second);
        let discipline = match estimate.shared {
            None | Some(Shared::Cores { .. }) => parts.on_cores(estimate.shared),
            Some(Shared::Lock { at_once }) => {
                let places = parts.behind_lock(at_once);
                // There may be several locks. A lower limit could then pick branches that all want the same
                // lock, so the estimate is not trusted below the slots that were used.
                if places > 1 && run.is_of_commands() || unhindered(measuring, id) > places {
                    estimate.trusted = slots..=*estimate.trusted.end();
                }
                Discipline::Queue { places }
            }
            Some(Shared::Budget { at_once, per_second }) => {
                most = if per_second.is_some() { most } else { at_once.round().max(1.0) as usize };
                parts.on_cores(None)
            }
            Some(Shared::Queue { at_once, overhead }) => parts.in_queue(at_once as usize, overhead),
            Some(shared @ Shared::Slowing { .. }) => parts.slowed(shared, estimate.needed),
            Some(Shared::Refusing { at_once }) => {
                Discipline::Refuse { places: at_once.max(1) as usize, backoff: parts.admitted() }
            }
            Some(Shared::Rate { per_second, burst }) => {
                let (leak, backoff) = (per_second / 1e6, parts.admitted());
                Discipline::Bucket { leak, size: burst, backoff: backoff.max(0.25 / leak) }
            }
        };
        let wall = measuring.progress(id).wall;
        let least_wall =
            run.cpu(Some(run.group(id)), wall).map_or(Time::ZERO, |cpu| cpu.least_wall().min(wall));
        let total = jobs.iter().map(|job| job.length()).sum();
        // The longest job of each stretch of the list is kept, since a long job delays the end more the later
        // it starts.
        let stretch = jobs.len().div_ceil(64).max(64);
        let longest_in = |(index, jobs): (usize, &[Job])| {
            let longest =
                jobs.iter().enumerate().max_by(|a, b| a.1.length().total_cmp(&b.1.length()));
            longest.map(|(position, _)| index * stretch + position)
        };
        let longest = jobs.chunks(stretch).enumerate().filter_map(longest_in).collect();
        let last_finish =
            lanes.iter().map(|&lane| last_finishes.of(lane)).fold(Time::MIN, Time::max)
                - run.group(id).began;
        let list_ended = if wall > last_finish.scaled(1.0 + HAND_OVER.0) + HAND_OVER.1 {
            wall
        } else {
            Time::ZERO
        };
        Self {
            group: id,
            estimate,
            jobs,
            retried,
            total,
            longest,
            discipline,
            slots,
            budget: (most, pace),
            least_wall,
            list_ended,
        }
    }

    /// How long each branch would take alone.
    pub fn lengths(&self) -> impl ExactSizeIterator<Item = Time> {
        self.jobs.iter().map(|job| Time::from_micros(job.length().round() as i64))
    }

    pub fn has_late_starts(&self) -> bool {
        self.list_ended > Time::ZERO || self.jobs.iter().any(|job| job.ready > 0.0)
    }

    /// Makes a branch longer or shorter, for a change inside it.
    pub fn stretch(&mut self, position: usize, by: Time) {
        let job = &mut self.jobs[position];
        let length = (job.length() + by.micros() as f64).max(0.0);
        self.total += length - job.length();
        *job = job.scaled(length / job.length().max(1.0));
    }
}

impl Job {
    pub(super) fn scaled(self, factor: f64) -> Self {
        Self { service: self.service * factor, free: self.free * factor, ..self }
    }
}

/// Sets `ready` for the branches that could not have started sooner: those that appeared only after a slot
/// had been free for a while, and those whose queue event shows a late arrival.
fn note_late_starts(measuring: &Measuring<'_>, id: GroupId, slots: usize, jobs: &mut [Job]) {
    let Measuring { run, at, last_finishes, .. } = measuring;
    let (group, lanes) = (run.group(id), run.members(id, *at));
    let slots = slots.max(group.limit.unwrap_or(0) as usize);
    let mut finishes: Vec<_> = lanes
        .iter()
        .take_while(|_| slots < lanes.len())
        .map(|&lane| last_finishes.of(lane))
        .collect();
    finishes.sort_unstable();
    let usual = mean(jobs.iter().map(|job| job.free));
    let hand_over = Time::from_micros((usual * HAND_OVER.0) as i64).max(HAND_OVER.1);
    for (position, (&lane, job)) in lanes.iter().zip(jobs).enumerate() {
        let freed = position.checked_sub(slots).map_or(group.began, |position| finishes[position]);
        let (created, started) = (run.lane(lane).created, run.lane(lane).started(*at));
        let long_before =
            position.checked_sub(READ_AHEAD).map(|position| run.lane(lanes[position]));
        let has_arrived = started.is_some_and(|started| started > created)
            && long_before.is_none_or(|earlier| earlier.started(created).is_some());
        if created > hand_over + if has_arrived { group.began } else { freed } {
            job.ready = micros(run.lane(lane).created - group.began);
        }
    }
}

/// How many branches never waited, although other branches were waiting for most of the time that they ran.
fn unhindered(measuring: &Measuring<'_>, id: GroupId) -> usize {
    let Measuring { run, at, .. } = measuring;
    let saturated = |t| run.group(id).tally(t).saturated;
    let is_unhindered = |lane: &&LaneId| {
        let (lane, is_leaf) = (run.lane(**lane), run.groups_in(Some(**lane), *at).is_empty());
        let (from, to) = (lane.started(*at).unwrap_or(*at), lane.end(*at).min(*at));
        is_leaf
            && lane.idle(to) == Time::ZERO
            && saturated(to) - saturated(from) > (to - from).scaled(0.8)
    };
    run.members(id, *at).iter().take(MOST_LOOKED_AT).filter(is_unhindered).count()
}
