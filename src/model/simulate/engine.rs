//! Plays branches through a number of slots and whatever they share. Times are in microseconds.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use crate::model::Shared;

/// One branch, as it would be alone.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Job {
    /// When it can start at the earliest.
    pub ready: f64,
    /// How long it needs the shared thing.
    pub service: f64,
    /// How long it takes besides.
    pub free: f64,
}

impl Job {
    pub fn length(self) -> f64 {
        self.service + self.free
    }
}

/// How the shared thing treats those that want it.
#[derive(Debug, Clone, Copy)]
pub(super) enum Discipline {
    /// So many are served, and the others wait in order.
    Queue { places: usize },
    /// All are served and all are slowed. Each branch weighs as much as this many of what `shared` counts.
    Slow { shared: Shared, weight: f64 },
    /// One beyond so many is refused, and tries again after a backoff that grows.
    Refuse { places: usize, backoff: f64 },
    /// Likewise one that would overfill a bucket, which leaks this much each microsecond.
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

/// Soonest first. The bits of a time that is not negative sort as the time does.
type Agenda<T> = BinaryHeap<Reverse<(u64, T)>>;

struct Engine<'a> {
    jobs: &'a [Job],
    discipline: Discipline,
    now: f64,
    agenda: Agenda<Step>,
    /// How many the shared thing is serving, or for a bucket how full it is.
    load: f64,
    waiting: VecDeque<u32>,
    /// Those that are being slowed, each by the `progress` at which it is served.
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

    /// A job asks for the shared thing, having been refused so many times.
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
        // Without jitter, those that were refused together would always come back together.
        let jitter =
            1.0 - f64::from(job.wrapping_mul(40_503).wrapping_add(tries.into()) % 64) / 256.0;
        let wait = backoff * 1.5_f64.powi(tries.into()) * jitter;
        self.plan(wait, Step::TryAgain { job, tries: tries.saturating_add(1).min(40) });
    }
}
