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
    /// If jobs outnumbered the cores: the wait for one by the job's start, of its first thread and of this one.
    waits_at_start: Option<[Duration; 2]>,
    /// How long this thread has had nothing to do but wait for the job.
    blocked: Duration,
    /// From getting its slot to having started.
    delay: Duration,
    /// How long its first thread has computed, and waited for a core.
    first_thread: [Duration; 2],
    /// The job's age and CPU time at its latest report.
    reported: (Duration, Duration),
}

fn times_of(group: Group) -> [Duration; 2] {
    cores::times_of(&group.id().to_string()).unwrap_or_default()
}

fn own_wait() -> Duration {
    cores::times_of("thread-self").unwrap_or_default()[1]
}

impl Meter {
    /// To be called once the job has started, on the thread that waits for it.
    pub fn start(began: Instant, group: Group, neighbours: usize) -> Self {
        let outnumbered = neighbours > cores::count() as usize;
        Self {
            began,
            neighbours,
            demand: Vec::new(),
            waits_at_start: outnumbered.then(|| [times_of(group)[1], own_wait()]),
            blocked: Duration::ZERO,
            delay: if outnumbered { began.elapsed() } else { Duration::ZERO },
            first_thread: Default::default(),
            reported: Default::default(),
        }
    }

    pub fn block_on<T>(&mut self, wait: impl FnOnce() -> T) -> T {
        let (since, result) = (Instant::now(), wait());
        self.blocked += since.elapsed();
        result
    }

    /// To be called before the job is reaped.
    pub fn read_first_thread(&mut self, group: Group) {
        if self.waits_at_start.is_some() || self.began.elapsed() >= cores::LEAST_COMPUTED {
            self.first_thread = times_of(group);
        }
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
            self.read_first_thread(group);
            Usage { interim: true, ..self.usage(cpu, neighbours) }
        })
    }

    pub fn finish(&mut self, exit: &Exit, neighbours: usize) -> Usage {
        if exit.cpu >= cores::LEAST_COMPUTED {
            self.demand.push(machine::threads_per_core());
        }
        Usage {
            exit: Some(unix::exit_code(exit.status)),
            peak_memory: Some(exit.peak_memory),
            memory_at_most: exit.memory_at_most,
            ..self.usage(exit.cpu, neighbours)
        }
    }

    fn usage(&mut self, cpu: Duration, neighbours: usize) -> Usage {
        let (not_computing, cores) = (self.began.elapsed().saturating_sub(cpu), cores::count());
        // Even if every thread wanted a core all the time, the job had its share of them.
        let wait = |per_core: f32| cpu.mul_f32((per_core - 1.0).max(0.0));
        let crowded = wait(self.neighbours.max(neighbours) as f32 / cores as f32);
        let [crowded, starved] = if cpu >= cores::LEAST_COMPUTED {
            let [computed, waited] = self.first_thread;
            let waited = if computed >= cores::LEAST_COMPUTED { waited } else { Duration::ZERO };
            self.demand.sort_by(f32::total_cmp);
            // The lower quartile, since the job's own bursts of threads are among the samples.
            [crowded, waited.max(wait(self.demand[self.demand.len() / 4]))]
                .map(|it| it + self.delay)
        } else {
            self.wait_of_light_job(cpu).map_or([crowded, Duration::ZERO], |it| [Duration::ZERO, it])
        };
        Usage {
            cpu: cpu.into(),
            crowded: crowded.min(not_computing).into(),
            starved: starved.min(not_computing).into(),
            cores,
            ..Usage::default()
        }
    }

    /// Such a job mostly waits to be started, and to be seen to have ended.
    fn wait_of_light_job(&self, cpu: Duration) -> Option<Duration> {
        let ([its_before, own_before], [computed, waited]) =
            (self.waits_at_start?, self.first_thread);
        // Its children are taken to have fared as its first thread did.
        let children = cpu.saturating_sub(computed).div_duration_f32(computed);
        let children = Duration::try_from_secs_f32(waited.as_secs_f32() * children).ok()?;
        let handling = self.began.elapsed().saturating_sub(self.blocked);
        Some(
            handling
                + own_wait().saturating_sub(own_before)
                + waited.saturating_sub(its_before)
                + children,
        )
    }
}
