//! What an attempt used, and how long it had to wait for a core.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::unix::{self, Exit};
use crate::cores;
use crate::event::Usage;

const SAMPLE_EVERY: Duration = Duration::from_millis(50);

/// How many threads of any program want each core. All the jobs share one sample for a while.
fn demand() -> f32 {
    static SAMPLE: Mutex<Option<(Instant, f32)>> = Mutex::new(None);
    let mut sample = SAMPLE.lock();
    sample.take_if(|(taken, _)| taken.elapsed() >= SAMPLE_EVERY);
    sample.get_or_insert_with(|| (Instant::now(), unix::threads_per_core().unwrap_or(0.0))).1
}

pub(super) struct Meter {
    began: Instant,
    /// How many jobs ran then.
    neighbours: usize,
    demand: Vec<f32>,
}

impl Meter {
    pub fn start(neighbours: usize) -> Self {
        Self { began: Instant::now(), neighbours, demand: Vec::new() }
    }

    /// To be called at even intervals while the job runs.
    pub fn sample(&mut self) {
        self.demand.push(demand());
    }

    pub fn finish(mut self, exit: &Exit, neighbours: usize) -> Usage {
        let (not_computing, cores) =
            (self.began.elapsed().saturating_sub(exit.cpu), cores::count());
        // Even if every thread wanted a core all the time, the job had its share of them.
        let wait = |per_core: f32| exit.cpu.mul_f32((per_core - 1.0).max(0.0));
        let mut starved = exit.starved;
        if exit.cpu >= cores::LEAST_COMPUTED {
            self.sample();
            self.demand.sort_by(f32::total_cmp);
            // The lower quartile, since the job's own bursts of threads are among the samples.
            starved = starved.max(wait(self.demand[self.demand.len() / 4]));
        }
        Usage {
            exit: Some(unix::exit_code(exit.status)),
            cpu: exit.cpu.into(),
            crowded: wait(self.neighbours.max(neighbours) as f32 / cores as f32)
                .min(not_computing)
                .into(),
            starved: starved.min(not_computing).into(),
            cores,
            peak_memory: Some(exit.peak_memory),
            memory_at_most: exit.memory_at_most,
        }
    }
}
