//! Works out how long each branch would take alone, for each kind of shared resource.

use super::engine::{Discipline, Job};
use super::workload::micros;
use crate::event::Time;
use crate::model::cpu::Amounts;
use crate::model::measure::Measuring;
use crate::model::sharing::{Attempt, Ended, attempts_of, lengths_alone, mean, quantile};
use crate::model::{GroupId, LaneId, Noted, Shared};

/// Splits each job into the time that needs the shared resource and the rest, and removes its waits.
pub(super) struct Parts<'a> {
    pub measuring: &'a Measuring<'a>,
    pub id: GroupId,
    pub lanes: &'a [LaneId],
    pub jobs: &'a mut [Job],
}

impl Parts<'_> {
    /// Splits the jobs by their CPU time. `shared` is `None` if no wait for a core was seen. The cores are
    /// simulated even then, since a higher limit may cause such waits.
    pub fn on_cores(self, shared: Option<Shared>) -> Discipline {
        let Measuring { run, at, .. } = self.measuring;
        if run.cpu.cores == 0 {
            return Discipline::Queue { places: 1 };
        }
        let used = |lane: LaneId| {
            let own = run.lane(lane).usages(*at).map(|(_, usage)| Amounts::from(usage));
            let inside = self
                .measuring
                .inside(lane)
                .map(|(id, progress)| run.cpu.of_group(run.group(id), progress.wall));
            own.chain(inside).fold(Amounts::default(), Amounts::plus)
        };
        let (mut cpu, mut computing) = (0.0, 0.0);
        for (&lane, job) in self.lanes.iter().zip(self.jobs) {
            let used = used(lane);
            // Nested branches waited at the same time, so they lengthened this lane by less than the sum of
            // their waits.
            let width = (self.measuring.work_of(lane, job.free) / job.free.max(1.0)).max(1.0);
            let starved = if shared.is_some() { micros(used.starved) / width } else { 0.0 };
            let alone =
                (job.free - starved).max(job.free.min(micros(used.cpu) / f64::from(run.cpu.cores)));
            job.service = alone.min(micros(used.cpu));
            job.free = alone - job.service;
            (cpu, computing) = (cpu + micros(used.cpu), computing + job.service);
        }
        let shared = shared.unwrap_or(Shared::Cores { cores: run.cpu.cores, others: 0.0 });
        Discipline::Slow { shared, weight: cpu / computing.max(1.0) }
    }

    /// Splits the jobs by the time that they hold a lock or a pool, and returns how many can hold it at once.
    pub fn behind_lock(self, at_once: f64) -> usize {
        let Measuring { run, at, .. } = self.measuring;
        let mut works = Vec::with_capacity(self.jobs.len());
        for (&lane, job) in self.lanes.iter().zip(&mut *self.jobs) {
            let backoff =
                run.lane(lane).retries(*at).map(|(_, retry)| micros(retry.backoff)).sum::<f64>();
            let work = (self.measuring.work_of(lane, job.free) - backoff).max(0.0);
            let waited: f64 = self.measuring.inside(lane).map(|(_, it)| micros(it.contended)).sum();
            if waited > 0.0 {
                job.free = (job.free * work / (work + waited)).max(work / at_once.max(1.0));
            }
            works.push(work);
        }
        let width =
            works.iter().sum::<f64>() / self.jobs.iter().map(|job| job.free).sum::<f64>().max(1.0);
        let holders = f64::from(run.group(self.id).timeline.fewest_beside_waiters(*at));
        let places = (holders.min(at_once + 0.1) / width.max(1.0)).floor().max(1.0);
        // Every branch that waited held the lock while others were waiting, which bounds how long one turn
        // is. That bound is the better guide if the other work came before the queue, as in a single wave.
        let has_waited =
            |lane: &&LaneId| run.lane(**lane).held_for(&Noted::Contend, *at) > Time::ZERO;
        let turn = micros(self.measuring.tally(self.id).saturated)
            / self.lanes.iter().filter(has_waited).count() as f64;
        let usual = mean(works.iter().copied());
        // A lock is free for a moment at each hand-over, which a lone branch would not wait for.
        let busy = if (0.75..1.0).contains(&at_once) { 1.0 } else { at_once };
        let kept_working = if usual > 1.25 * turn * busy { usual / turn } else { busy };
        for (job, work) in self.jobs.iter_mut().zip(works) {
            job.service = work * places / kept_working;
            job.free = (job.free - job.service).max(0.0);
        }
        places as usize
    }

    pub fn in_queue(self, places: usize, overhead: Time) -> Discipline {
        let attempts = attempts_of(self.measuring.run, self.lanes, self.measuring.at);
        for (attempt, alone) in lengths_alone(&attempts, places, overhead.secs()) {
            let (job, service) =
                (&mut self.jobs[attempt.branch], (alone - overhead.secs()).max(0.0));
            job.service += service * 1e6;
            job.free = (job.free - (attempt.length() - alone + service) * 1e6).max(0.0);
        }
        Discipline::Queue { places }
    }

    pub fn slowed(self, shared: Shared, needed: f64) -> Discipline {
        for job in self.jobs {
            (job.service, job.free) = (job.free * needed, 0.0);
        }
        Discipline::Slow { shared, weight: 1.0 }
    }

    /// Removes the refused attempts from the jobs, and returns the usual cost of a refusal in microseconds.
    pub fn admitted(self) -> f64 {
        let attempts = attempts_of(self.measuring.run, self.lanes, self.measuring.at);
        let of = |ended| attempts.iter().filter(move |attempt| attempt.ended == ended);
        let usual = mean(of(Ended::Ok).map(Attempt::length));
        for attempt in of(Ended::Refused) {
            let instead = if attempt.backoff.is_none() { usual } else { 0.0 };
            self.jobs[attempt.branch].free += (instead - attempt.cost()) * 1e6;
        }
        for job in self.jobs {
            (job.service, job.free) = (job.free.max(1.0), 0.0);
        }
        let mut costs: Vec<_> = of(Ended::Refused).map(Attempt::cost).chain([usual]).collect();
        quantile(&mut costs, 0.25).max(usual / 4.0).max(1e-6) * 1e6
    }
}
