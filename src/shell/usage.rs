//! What an attempt used, and how long it had to wait for a core.

use std::time::{Duration, Instant};

use super::machine;
use super::unix::{self, Exit, Group};
use crate::cores;
use crate::event::Usage;

pub(super) struct Meter {
    began: Instant,
    /// How many jobs ran then.
    neighbours: usize,
    /// Samples of how many threads wanted each core.
    demand: Vec<f32>,
    /// The job's age and CPU time at its latest report.
    reported: (Duration, Duration),
}

impl Meter {
    pub fn start(neighbours: usize) -> Self {
        Self { began: Instant::now(), neighbours, demand: Vec::new(), reported: Default::default() }
    }

    /// To be called at even intervals while the job runs. Returns what it has used so far if
    /// cores are short, since its overlap with others would pass for a gain until it ends.
    pub fn sample(&mut self, group: Group, neighbours: usize) -> Option<Usage> {
        self.demand.push(machine::threads_per_core());
        let (age, (age_then, cpu_then)) = (self.began.elapsed(), self.reported);
        if !cores::is_report_due(age, age_then) || !machine::is_crowded() {
            return None;
        }
        let cpu = machine::cpu_time(group);
        (cpu >= cpu_then + cores::LEAST_COMPUTED).then(|| {
            self.reported = (age, cpu);
            Usage { interim: true, ..self.usage(cpu, group.starved(), neighbours) }
        })
    }

    pub fn finish(mut self, exit: &Exit, neighbours: usize) -> Usage {
        if exit.cpu >= cores::LEAST_COMPUTED {
            self.demand.push(machine::threads_per_core());
        }
        Usage {
            exit: Some(unix::exit_code(exit.status)),
            peak_memory: Some(exit.peak_memory),
            memory_at_most: exit.memory_at_most,
            ..self.usage(exit.cpu, exit.starved, neighbours)
        }
    }

    fn usage(&mut self, cpu: Duration, mut starved: Duration, neighbours: usize) -> Usage {
        let (not_computing, cores) = (self.began.elapsed().saturating_sub(cpu), cores::count());
        // Even if every thread wanted a core all the time, the job had its share of them.
        let wait = |per_core: f32| cpu.mul_f32((per_core - 1.0).max(0.0));
        if cpu >= cores::LEAST_COMPUTED {
            self.demand.sort_by(f32::total_cmp);
            // The lower quartile, since the job's own bursts of threads are among the samples.
            starved = starved.max(wait(self.demand[self.demand.len() / 4]));
        }
        let crowded = wait(self.neighbours.max(neighbours) as f32 / cores as f32);
        Usage {
            cpu: cpu.into(),
            crowded: crowded.min(not_computing).into(),
            starved: starved.min(not_computing).into(),
            cores,
            ..Usage::default()
        }
    }
}
