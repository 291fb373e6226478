//! The one simulator. Every what-if and every piece of advice is its output.
//!
//! `workload` turns a fan-out into branches as they would be alone, `engine` plays those under a
//! [`Change`], and `outward` carries the result up to the wall time of the run.

mod engine;
mod outward;
mod parts;
mod workload;

use engine::{Discipline, Job, play};
pub(super) use workload::Workload;

use super::Shared;
use crate::event::Time;

/// A larger fan-out is played from a sample of about this many branches.
const MOST_PLAYED: usize = 4096;
/// A sample is played at a limit of at most about this, with whatever is shared scaled down to match.
const WIDEST_PLAYED: usize = 256;
/// Refusals of up to this share of the branches are ignored, since rounding alone can cause them.
const FEW_REFUSALS: f64 = 0.01;

/// How a fan-out is played, where that differs from how it ran.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Change {
    pub limit: Option<usize>,
    /// Starts are spaced to this many a second.
    pub rate: Option<f64>,
    pub longest_first: bool,
    pub no_retries: bool,
    /// Branches longer than the first time are shortened to the second time.
    pub shortened: Option<(Time, Time)>,
    /// Every branch is ready at the start.
    pub on_time: bool,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Prediction {
    pub wall: Time,
    /// Whether a server would turn some attempts away.
    pub refused: bool,
}

impl Workload {
    pub fn play(&self, change: Change) -> Prediction {
        let count = self.jobs.len();
        let limit = change.limit.unwrap_or(self.slots).min(self.budget.0).clamp(1, count.max(1));
        let stride = count.div_ceil(MOST_PLAYED).max(1);
        let changed = |position: usize| self.changed(position, change);
        let mut jobs: Vec<_> = (0..count).step_by(stride).map(changed).collect();
        if change.longest_first {
            jobs.sort_unstable_by(|a, b| b.length().total_cmp(&a.length()));
            jobs.iter_mut()
                .zip((0..count).step_by(stride))
                .for_each(|(job, at)| job.ready = changed(at).ready);
        }
        // A sample is scaled up in two ways: each job stands for `narrower` jobs side by side, and the
        // sample's time is multiplied by `shorter`.
        let places = match self.discipline {
            Discipline::Queue { places } | Discipline::Refuse { places, .. }
                if self.estimate.shared.is_some() =>
            {
                places
            }
            _ => usize::MAX,
        };
        // Places are rounded to whole numbers, so narrowing leaves at least eight to keep the error small.
        let narrowed =
            limit.div_ceil(limit.div_ceil(WIDEST_PLAYED).min(stride).min((places / 8).max(1)));
        let narrower = limit as f64 / narrowed as f64;
        let length = |sum: f64, job: &Job| sum + job.length();
        let shorter = if stride > 1 {
            self.total(change) / jobs.iter().fold(0.0, length).max(1.0) / narrower
        } else {
            1.0
        };
        let shorter = shorter.max(1e-3);
        for job in &mut jobs {
            job.ready /= shorter;
        }
        let rate = change.rate.into_iter().chain(self.budget.1).reduce(f64::min);
        let gap = rate.map_or(0.0, |rate| 1e6 / rate * narrower);
        let played = play(&jobs, narrowed, gap, self.discipline.narrowed(narrower));
        let starts = played.last_start * shorter;
        // If the limit is wider than the sample, the real fan-out has more work left after its last start
        // than the sample has, so that part is scaled up.
        let rest = played.wall - played.last_start;
        let queued = (narrowed.min(jobs.len()) as f64 * narrower / limit as f64).min(1.0);
        let mut wall = starts + rest / queued;
        // The sample has most likely missed the few branches that are far longer than the rest.
        for &position in self.longest.iter().filter(|_| stride > 1) {
            let before = if change.longest_first { 0 } else { position.saturating_sub(limit) };
            wall = wall.max(
                starts * before as f64 / (count - limit).max(1) as f64 + changed(position).length(),
            );
        }
        let is_beyond = self.estimate.shared.is_some_and(Shared::refuses)
            && limit > *self.estimate.trusted.end();
        Prediction {
            wall: Time::from_micros(wall.round() as i64)
                .max(self.least_wall)
                .max(if change.on_time { Time::ZERO } else { self.list_ended }),
            refused: played.refusals as f64 > FEW_REFUSALS * jobs.len() as f64
                || is_beyond && change.rate.is_none(),
        }
    }

    /// The smallest limit up to `most` whose wall time is within this share of the best, and that
    /// no server would refuse.
    pub fn best_limit(&self, change: Change, most: usize, within: f64) -> Option<usize> {
        let most = most.min(self.jobs.len()).max(1);
        let least = (*self.estimate.trusted.start()).clamp(1, most);
        let wall_at = |limit: usize| {
            let Prediction { wall, refused } = self.play(Change { limit: Some(limit), ..change });
            if refused { Time::MAX } else { wall }
        };
        let doublings = std::iter::successors(Some(least), |limit| limit.checked_mul(2));
        let mut limits: Vec<_> =
            doublings.take_while(|&limit| limit < most).chain([most]).collect();
        limits.extend(
            [self.slots, *self.estimate.trusted.end()].map(|limit| limit.clamp(least, most)),
        );
        limits.sort_unstable();
        limits.dedup();
        let mut walls: Vec<_> = limits.iter().map(|&limit| wall_at(limit)).collect();
        // The best may lie just below where refusals begin.
        if let Some(refused @ 1..) = walls.iter().position(|&wall| wall == Time::MAX) {
            let highest =
                first_where(limits[refused - 1], limits[refused], |it| wall_at(it) == Time::MAX)
                    - 1;
            (limits[refused], walls[refused]) = (highest, wall_at(highest));
        }
        let enough = walls.iter().min().filter(|&&best| best < Time::MAX)?.scaled(1.0 + within);
        let first = walls.iter().position(|&wall| wall <= enough)?;
        let too_few = first.checked_sub(1).map_or(least - 1, |before| limits[before]);
        Some(first_where(too_few, limits[first], |limit| wall_at(limit) <= enough))
    }

    fn changed(&self, position: usize, change: Change) -> Job {
        let mut job = self.jobs[position];
        if let Some(retried) = self.retried.get(position).filter(|_| change.no_retries) {
            job = job.scaled(1.0 - retried);
        }
        if let Some((_, usual)) =
            change.shortened.filter(|(long, _)| job.length() > long.micros() as f64)
        {
            job = job.scaled(usual.micros() as f64 / job.length());
        }
        Job { ready: if change.on_time { 0.0 } else { job.ready }, ..job }
    }

    fn total(&self, change: Change) -> f64 {
        if change.no_retries || change.shortened.is_some() {
            return (0..self.jobs.len())
                .map(|position| self.changed(position, change).length())
                .sum();
        }
        self.total
    }
}

/// Finds by bisection the first number above `low` and up to `high` that passes. All numbers after one that
/// passes must pass too.
fn first_where(mut low: usize, mut high: usize, passes: impl Fn(usize) -> bool) -> usize {
    while high - low > 1 {
        let middle = usize::midpoint(low, high);
        *(if passes(middle) { &mut high } else { &mut low }) = middle;
    }
    high
}

impl Discipline {
    /// This discipline scaled down for a sample in which each job stands for `by` jobs side by side.
    fn narrowed(self, by: f64) -> Self {
        let fewer = |places: usize| ((places as f64 / by).round() as usize).max(1);
        match self {
            Self::Queue { places } => Self::Queue { places: fewer(places) },
            Self::Slow { shared, weight } => Self::Slow { shared, weight: weight * by },
            Self::Refuse { places, backoff } => Self::Refuse { places: fewer(places), backoff },
            Self::Bucket { leak, size, backoff } => {
                Self::Bucket { leak: leak / by, size: (size / by).max(1.0), backoff }
            }
        }
    }
}
