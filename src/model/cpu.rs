//! How busy the cores were. Branches that overlap while they wait for a core gain nothing.

use serde::Serialize;

use super::Run;
use super::group::Progress;
use crate::event::{Time, Usage};

/// With this share of all the cores' time used, more at once cannot help.
const SATURATED: f64 = 0.75;
/// CPU time is not counted finely enough to judge anything shorter.
const LEAST_JUDGED: Time = Time::from_millis(100);

#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Total {
    t: Time,
    cpu: Time,
    crowded: Time,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct CpuLog {
    totals: Vec<Total>,
    cores: u32,
}

impl CpuLog {
    pub fn add(&mut self, t: Time, usage: &Usage) {
        let last = self.totals.last().copied().unwrap_or(Total { t, ..Total::default() });
        self.totals.push(Total {
            t: t.max(last.t),
            cpu: last.cpu + usage.cpu,
            crowded: last.crowded + usage.crowded,
        });
        self.cores = self.cores.max(usage.cores);
    }

    fn until(&self, at: Time) -> Total {
        let totals = &self.totals[..self.totals.partition_point(|total| total.t <= at)];
        totals.last().copied().unwrap_or_default()
    }
}

/// The CPU time that was reported during a run or a fan-out.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Cpu {
    /// Summed over all cores.
    pub time: Time,
    /// How many there were.
    pub cores: u32,
    /// Whether they were busy for three quarters of the wall time or more.
    pub bound: bool,
    /// If jobs had to wait for a core: the speedup with an estimate of that wait taken off.
    pub gain: Option<f64>,
}

impl Run {
    /// For the stretch that starts at `from`.
    pub(super) fn cpu(&self, from: Time, progress: &Progress) -> Option<Cpu> {
        let before = if from > self.start() { self.cpu.until(from) } else { Total::default() };
        let (after, cores) = (self.cpu.until(from + progress.wall), self.cpu.cores);
        let (time, crowded) = (after.cpu - before.cpu, after.crowded - before.crowded);
        let bound = progress.wall >= LEAST_JUDGED
            && time >= progress.wall.scaled(SATURATED * f64::from(cores));
        let gain = (bound && crowded > progress.work.scaled(0.1))
            .then(|| (progress.work - crowded).max(Time::ZERO).ratio(progress.wall));
        (time > Time::ZERO && cores > 0).then_some(Cpu { time, cores, bound, gain: gain.flatten() })
    }

    pub(super) fn with_cpu(&self, from: Time, progress: Progress) -> Progress {
        Progress { cpu: self.cpu(from, &progress), ..progress }
    }
}
