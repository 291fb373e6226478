//! Keeps an automatic limit within what the machine's cores and memory can hold, judging by what finished
//! jobs have used.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::event::{Reason, Usage};
use crate::{Budget, Learned, system::cores};

/// How many jobs that want to compute are allowed for each core. With fewer, cores stand idle while jobs
/// start and end.
const READY_PER_CORE: f64 = 3.0;
/// The jobs may take this share of the memory that is free.
const SHARE_OF_MEMORY: f64 = 0.8;
/// How long a reading of the free memory is used.
const FRESH: Duration = Duration::from_millis(200);
/// The weight of the latest job in the moving averages.
const LATEST: f64 = 0.1;

pub(crate) struct Headroom {
    pub limit: Budget,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Moving averages, in seconds: `cpu` is a job's CPU time, and `length` its duration less its wait for
    /// a core.
    cpu: f64,
    length: f64,
    /// The largest peak memory of any job so far, in bytes.
    peak_memory: f64,
    /// The free memory before any job ran, in bytes.
    free_at_first: Option<f64>,
    by_memory: Option<(Instant, f64)>,
}

impl Headroom {
    /// Starts from the limit that an earlier run has `learned`. Without one, at most one job runs for each
    /// core until the first job has finished and shown what it needs.
    pub fn new(most: usize, learned: Option<Learned>) -> Self {
        let limit = learned.into_iter().fold(Budget::new().auto_limit(most), Budget::starting_from);
        if learned.is_none() {
            limit.bound(cores::count() as usize, Reason::Climbing);
        }
        Self { limit, state: State { free_at_first: free_memory(), ..State::default() }.into() }
    }

    /// Updates the bound on the limit from a job that has just ended. The job ran for `length`, and
    /// `others` jobs are still running.
    pub(super) fn note(&self, usage: &Usage, length: Duration, others: usize) {
        let state = &mut *self.state.lock();
        state.cpu += LATEST * (usage.cpu.secs() - state.cpu);
        state.length += LATEST * (length.as_secs_f64() - usage.starved.secs() - state.length);
        let by_cores =
            f64::from(cores::count()) * READY_PER_CORE * state.length / state.cpu.max(1e-6);
        // Round to a power of two, so that small changes in the averages do not move the limit after every
        // job.
        let by_cores = by_cores.max(cores::count().into()).log2().round().exp2();

        let peak = usage.peak_memory.filter(|_| !usage.memory_at_most).unwrap_or(0) as f64;
        if peak > state.peak_memory
            || state.by_memory.is_none_or(|(read, _)| read.elapsed() > FRESH)
        {
            state.peak_memory = state.peak_memory.max(peak);
            let fit = |free: Option<f64>| {
                free.map_or(f64::MAX, |it| it * SHARE_OF_MEMORY / state.peak_memory.max(1.0))
            };
            // Take the lower of two estimates. The memory free at the start ignores other programs that
            // have grown since, and the memory free now ignores running jobs that have yet to reach their
            // peak.
            let most = fit(state.free_at_first).min(others as f64 + fit(free_memory()));
            state.by_memory = Some((Instant::now(), most));
        }
        match state.by_memory {
            Some((_, most)) if most < by_cores => self.limit.bound(most as usize, Reason::Memory),
            _ => self.limit.bound(by_cores as usize, Reason::Cores),
        }
    }
}

/// The free memory in bytes: what Linux says is available, or what the control group has left if that is
/// less.
fn free_memory() -> Option<f64> {
    let read = |path: &str| std::fs::read_to_string(path).ok();
    let value = |text: &str, name: &str| {
        text.lines()
            .find_map(|it| it.strip_prefix(name)?.split_whitespace().next()?.parse::<f64>().ok())
    };
    let available = value(&read("/proc/meminfo")?, "MemAvailable:")? * 1024.0;
    let groups = read("/proc/self/cgroup").unwrap_or_default();
    let group = format!(
        "/sys/fs/cgroup{}",
        groups.lines().find_map(|it| it.strip_prefix("0::")).unwrap_or_default()
    );
    let left_in = |group: &std::path::Path| {
        let read = |name| std::fs::read_to_string(group.join(name)).ok();
        // Only anonymous memory counts as used, since the kernel drops cached files when the group needs
        // room.
        Some(value(&read("memory.max")?, "")? - value(&read("memory.stat")?, "anon ")?)
    };
    Some(std::path::Path::new(&group).ancestors().filter_map(left_in).fold(available, f64::min))
}
