//! Keeps an automatic limit within what the machine's cores and memory can hold, by what finished jobs have used.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::event::{Reason, Usage};
use crate::{Budget, Learned, system::cores};

/// With fewer than this ready to compute for each core, cores stand idle while jobs start and end.
const READY_PER_CORE: f64 = 3.0;
/// The jobs may take this share of the memory that is free.
const SHARE_OF_MEMORY: f64 = 0.8;
/// How long a reading of the free memory is used.
const FRESH: Duration = Duration::from_millis(200);
/// Each job counts this share of the averages.
const LATEST: f64 = 0.1;

pub(crate) struct Headroom {
    pub limit: Budget,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// A job's seconds of CPU time, and its seconds from start to end without its wait for a core.
    cpu: f64,
    length: f64,
    /// In bytes, of the hungriest job.
    peak_memory: f64,
    /// In bytes, before any job ran.
    free_at_first: Option<f64>,
    by_memory: Option<(Instant, f64)>,
}

impl Headroom {
    /// Unless an earlier run has `learned` better, no more jobs run than there are cores until one has shown what it needs.
    pub fn new(most: usize, learned: Option<Learned>) -> Self {
        let limit = learned.into_iter().fold(Budget::new().auto_limit(most), Budget::starting_from);
        if learned.is_none() {
            limit.bound(cores::count() as usize, Reason::Climbing);
        }
        Self { limit, state: State { free_at_first: free_memory(), ..State::default() }.into() }
    }

    /// For a job that has ended after this `length`, beside so many `others`.
    pub(super) fn note(&self, usage: &Usage, length: Duration, others: usize) {
        let state = &mut *self.state.lock();
        state.cpu += LATEST * (usage.cpu.secs() - state.cpu);
        state.length += LATEST * (length.as_secs_f64() - usage.starved.secs() - state.length);
        let by_cores =
            f64::from(cores::count()) * READY_PER_CORE * state.length / state.cpu.max(1e-6);
        // Whole doublings keep a wavering average from changing the limit at every job.
        let by_cores = by_cores.max(cores::count().into()).log2().round().exp2();

        let peak = usage.peak_memory.filter(|_| !usage.memory_at_most).unwrap_or(0) as f64;
        if peak > state.peak_memory
            || state.by_memory.is_none_or(|(read, _)| read.elapsed() > FRESH)
        {
            state.peak_memory = state.peak_memory.max(peak);
            let fit = |free: Option<f64>| {
                free.map_or(f64::MAX, |it| it * SHARE_OF_MEMORY / state.peak_memory.max(1.0))
            };
            // Jobs that run may not have grown yet, and other programs may have.
            let most = fit(state.free_at_first).min(others as f64 + fit(free_memory()));
            state.by_memory = Some((Instant::now(), most));
        }
        match state.by_memory {
            Some((_, most)) if most < by_cores => self.limit.bound(most as usize, Reason::Memory),
            _ => self.limit.bound(by_cores as usize, Reason::Cores),
        }
    }
}

/// In bytes: what Linux says is available, or what the control group has left if that is less.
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
        // The files that a group has cached are given up when it needs room.
        Some(value(&read("memory.max")?, "")? - value(&read("memory.stat")?, "anon ")?)
    };
    Some(std::path::Path::new(&group).ancestors().filter_map(left_in).fold(available, f64::min))
}
