//! Plays branches through a number of slots and whatever they share. Times are in microseconds.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use crate::model::Shared;

/// One branch, as it would be alone.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Job {
    /// When it can start at the earliest.
    pub ready: f64,
    /// How long the job needs the shared resource.
    pub service: f64,
    /// How long the job takes apart from that.
    pub free: f64,
}

impl Job {
    pub fn length(self) -> f64 {
        self.service + self.free
    }
}

/// How the shared resource treats the jobs that want it.
#[derive(Debug, Clone, Copy)]
pub(super) enum Discipline {
    /// Up to `places` jobs are served at once, and the others wait in order.
    Queue { places: usize },
    /// All jobs are served at once, and all are slowed. Each job counts as `weight` threads or branches.
    Slow { shared: Shared, weight: f64 },
    /// A job that finds all `places` taken is refused, and tries again after a backoff that grows.
    Refuse { places: usize, backoff: f64 },
    /// A leaky bucket of this `size`, which loses `leak` each microsecond. A job that would overfill it is
    /// refused, and tries again after a backoff that grows.
    Bucket { leak: f64, size: f64, backoff: f64 },
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Played {
    pub wall: f64,
    pub last_start: f64,
    pub refusals: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Finish,
    Served { job: u32 },
    TryAgain { job: u32, tries: u8 },
}

/// A queue by time, soonest first. A time is kept as the bits of its `f64`, which sort correctly as long as
/// it is not negative.
type Agenda<T> = BinaryHeap<Reverse<(u64, T)>>;

struct Engine<'a> {
    jobs: &'a [Job],
    discipline: Discipline,
    now: f64,
    agenda: Agenda<Step>,
    /// How many jobs the shared resource is serving or, for a bucket, how full it is.
    load: f64,
    waiting: VecDeque<u32>,
    /// The jobs that are being slowed, each with the value of `progress` at which its service is complete.
    slowed: Agenda<u32>,
    progress: f64,
    refusals: usize,
}

/// The jobs start in order, at most `limit` at once and at least `gap` apart.
pub(super) fn play(jobs: &[Job], limit: usize, gap: f64, discipline: Discipline) -> Played {
    let mut engine = Engine {
        jobs,
        discipline,
        now: 0.0,
        agenda: Agenda::with_capacity(limit.min(jobs.len())),
        load: 0.0,
        waiting: VecDeque::new(),
        slowed: Agenda::new(),
        progress: 0.0,
        refusals: 0,
    };
    let (mut started, mut running, mut last_start) = (0, 0, -gap);
    loop {
        let may_start = jobs.get(started).filter(|_| running < limit);
        let start = may_start.map(|job| job.ready.max(last_start + gap).max(engine.now));
        match (start, engine.next_time()) {
            (Some(start), next) if next.is_none_or(|next| start < next) => {
                engine.advance(start);
                engine.ask(started as u32, 0);
                (started, running, last_start) = (started + 1, running + 1, start);
            }
            (_, Some(next)) => running -= usize::from(engine.step(next)),
            _ => {
                return Played {
                    wall: engine.now,
                    last_start: last_start.max(0.0),
                    refusals: engine.refusals,
                };
            }
        }
    }
}

impl Engine<'_> {
    fn slowdown(&self) -> f64 {
        match self.discipline {
            Discipline::Slow { shared, weight } => {
                shared.slowdown(self.slowed.len() as f64 * weight)
            }
            _ => 1.0,
        }
    }

    fn next_served(&self) -> Option<f64> {
        let Reverse((needed, _)) = self.slowed.peek()?;
        Some(self.now + (f64::from_bits(*needed) - self.progress).max(0.0) * self.slowdown())
    }

    fn next_time(&self) -> Option<f64> {
        let planned = self.agenda.peek().map(|Reverse((time, _))| f64::from_bits(*time));
        [planned, self.next_served()].into_iter().flatten().reduce(f64::min)
    }

    fn advance(&mut self, to: f64) {
        match self.discipline {
            Discipline::Slow { .. } => self.progress += (to - self.now) / self.slowdown(),
            Discipline::Bucket { leak, .. } => {
                self.load = (self.load - leak * (to - self.now)).max(0.0)
            }
            _ => {}
        }
        self.now = to;
    }

    fn plan(&mut self, after: f64, step: Step) {
        self.agenda.push(Reverse(((self.now + after).to_bits(), step)));
    }

    /// Does what is due at `time`, and returns whether a job finished.
    fn step(&mut self, time: f64) -> bool {
        let is_served = self.next_served().is_some_and(|served| served <= time);
        self.advance(time);
        if let Some(Reverse((_, job))) = is_served.then(|| self.slowed.pop()).flatten() {
            self.plan(self.jobs[job as usize].free, Step::Finish);
            return false;
        }
        match self.agenda.pop().map(|Reverse((_, step))| step) {
            Some(Step::Served { job }) => {
                self.load -= 1.0;
                self.plan(self.jobs[job as usize].free, Step::Finish);
                if let Some(next) = self.waiting.pop_front() {
                    self.ask(next, 0);
                }
                false
            }
            Some(Step::TryAgain { job, tries }) => {
                self.ask(job, tries);
                false
            }
            Some(Step::Finish) | None => true,
        }
    }

    /// A job asks for the shared resource. `tries` is how many times it has been refused before.
    fn ask(&mut self, job: u32, tries: u8) {
        let Job { service, free, .. } = self.jobs[job as usize];
        let backoff = match self.discipline {
            _ if service <= 0.0 => return self.plan(free, Step::Finish),
            Discipline::Slow { .. } => {
                return self.slowed.push(Reverse(((self.progress + service).to_bits(), job)));
            }
            Discipline::Queue { places } | Discipline::Refuse { places, .. }
                if self.load < places as f64 =>
            {
                self.load += 1.0;
                return self.plan(service, Step::Served { job });
            }
            Discipline::Bucket { size, .. } if self.load + 1.0 <= size + 1e-6 => {
                self.load += 1.0;
                return self.plan(service + free, Step::Finish);
            }
            Discipline::Queue { .. } => return self.waiting.push_back(job),
            Discipline::Refuse { backoff, .. } | Discipline::Bucket { backoff, .. } => backoff,
        };
        self.refusals += 1;
        // Without jitter, jobs that were refused together would always come back together.
        let jitter =
            1.0 - f64::from(job.wrapping_mul(40_503).wrapping_add(tries.into()) % 64) / 256.0;
        let wait = backoff * 1.5_f64.powi(tries.into()) * jitter;
        self.plan(wait, Step::TryAgain { job, tries: tries.saturating_add(1).min(40) });
    }
}
