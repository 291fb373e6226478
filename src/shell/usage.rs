//! What an attempt used, and how long it had to wait for a core.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::unix::{self, Exit};
use crate::cores;
use crate::event::Usage;

const SAMPLE_EVERY: Duration = Duration::from_millis(50);

/// Samples of how many threads of any program want each core. All the jobs share them.
#[derive(Clone, Copy, Default)]
struct Demand {
    taken: Option<Instant>,
    latest: f64,
    sum: f64,
    samples: u32,
}

/// Takes a sample if one is due.
fn demand() -> Demand {
    static DEMAND: LazyLock<Mutex<Demand>> = LazyLock::new(Mutex::default);
    let mut demand = DEMAND.lock();
    if demand.taken.is_none_or(|taken| taken.elapsed() >= SAMPLE_EVERY) {
        let latest = unix::threads_per_core().unwrap_or(0.0);
        *demand = Demand {
            taken: Some(Instant::now()),
            latest,
            sum: demand.sum + latest,
            samples: demand.samples + 1,
        };
    }
    *demand
}

pub(super) struct Meter {
    began: Instant,
    /// How many jobs ran then.
    neighbours: usize,
    demand: Demand,
}

impl Meter {
    pub fn start(neighbours: usize) -> Self {
        Self { began: Instant::now(), neighbours, demand: demand() }
    }

    /// To be called now and then while the job runs.
    pub fn sample() {
        demand();
    }

    pub fn finish(self, exit: &Exit, neighbours: usize) -> Usage {
        let (elapsed, before, after, cores) =
            (self.began.elapsed(), self.demand, demand(), cores::count());
        // Even if every thread wanted a core all the time, the job had its share of them.
        let wait = |per_core: f64| {
            elapsed.saturating_sub(exit.cpu).min(exit.cpu.mul_f64((per_core - 1.0).max(0.0)))
        };
        let on_the_machine = (after.sum - before.sum + before.latest)
            / f64::from(after.samples - before.samples + 1);
        let for_others =
            if exit.cpu >= cores::LEAST_COMPUTED { wait(on_the_machine) } else { Duration::ZERO };
        Usage {
            exit: Some(unix::exit_code(exit.status)),
            cpu: exit.cpu.into(),
            crowded: wait(self.neighbours.max(neighbours) as f64 / f64::from(cores)).into(),
            starved: exit.starved.max(for_others).into(),
            cores,
            peak_memory: Some(exit.peak_memory),
            memory_at_most: exit.memory_at_most,
        }
    }
}
