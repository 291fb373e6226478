//! How busy the cores were. Branches that overlap while they wait for a core gain nothing.

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::group::{Group, Progress};
use super::{LaneId, Run};
use crate::event::{Time, Usage};

/// With this share of all the cores' time used, more at once cannot help.
const SATURATED: f64 = 0.75;
/// The program's CPU time is not counted finely enough to judge anything shorter.
const LEAST_JUDGED: Time = Time::from_millis(100);

/// With this share of the work measured as a wait for a core, others have the rest of them.
const STARVED: f64 = 0.4;

/// CPU time, and the wait for a core as estimated and as measured.
type Amounts = [Time; 3];

fn less(amounts: Amounts, taken: Amounts) -> Amounts {
    [0, 1, 2].map(|kind| amounts[kind] - taken[kind])
}

/// Reports in time order, each with the totals up to it.
#[derive(Debug, Clone, Default, PartialEq)]
struct Series {
    reports: Vec<(Time, Amounts, Amounts)>,
    totalled: usize,
}

impl Series {
    fn add(&mut self, t: Time, amounts: Amounts) {
        self.totalled = self.reports[..self.totalled].partition_point(|report| report.0 <= t);
        self.reports.push((t, amounts, amounts));
    }

    fn settle(&mut self) {
        let (done, fresh) = self.reports.split_at_mut(self.totalled);
        fresh.sort_by_key(|report| report.0);
        let mut totals = done.last().map(|report| report.2).unwrap_or_default();
        for (_, amounts, so_far) in fresh {
            totals = [0, 1, 2].map(|kind| totals[kind] + amounts[kind]);
            *so_far = totals;
        }
        self.totalled = self.reports.len();
    }

    fn between(&self, after: Time, until: Time) -> Amounts {
        let [before, by_then] = [after, until].map(|at| {
            let reports = &self.reports[..self.reports.partition_point(|report| report.0 <= at)];
            reports.last().map(|report| report.2).unwrap_or_default()
        });
        less(by_then, before)
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct CpuLog {
    all: Series,
    /// By the key of each fan-out that the branch is in, or with `None` the program's own.
    by_key: FxHashMap<Option<u32>, Series>,
    unsettled: FxHashSet<Option<u32>>,
    /// What running attempts have reported so far.
    interim: FxHashMap<LaneId, Amounts>,
    cores: u32,
    /// Whether any report came from a command.
    commands: bool,
}

impl CpuLog {
    /// With no `lane` and no `keys` it is the program's own.
    pub fn add(&mut self, t: Time, lane: Option<LaneId>, keys: &[u32], usage: &Usage) {
        let totals = [usage.cpu, usage.crowded, usage.starved];
        let known = lane.and_then(|lane| {
            if usage.interim {
                self.interim.insert(lane, totals)
            } else {
                self.interim.remove(&lane)
            }
        });
        let amounts = less(totals, known.unwrap_or_default());
        self.all.add(t, amounts);
        for key in keys.iter().copied().map(Some).chain(keys.is_empty().then_some(None)) {
            self.by_key.entry(key).or_default().add(t, amounts);
            self.unsettled.insert(key);
        }
        self.cores = self.cores.max(usage.cores);
        self.commands |= usage.exit.is_some();
    }

    pub fn settle(&mut self) {
        self.all.settle();
        for key in self.unsettled.drain() {
            self.by_key.entry(key).or_default().settle();
        }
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
    /// Whether the run kept them busy, or its jobs mostly had to wait for one.
    pub bound: bool,
    /// If jobs had to wait for a core: the speedup with an estimate of that wait taken off.
    pub gain: Option<f64>,
    /// Whether the run's own CPU time was enough to keep them busy.
    #[serde(skip)]
    pub(crate) saturated: bool,
}

impl Cpu {
    /// No limit gets the CPU time done sooner than all the cores can.
    pub(crate) fn least_wall(self) -> Time {
        self.time.scaled(1.0 / f64::from(self.cores))
    }
}

impl Run {
    /// Then a stall is fanview's own doing, since commands share no thread but its.
    pub(crate) fn is_of_commands(&self) -> bool {
        self.cpu.commands
    }

    /// For the whole run, or for a fan-out: its branches' and their descendants' time, and the program's meanwhile.
    fn cpu(&self, group: Option<&Group>, progress: &Progress) -> Option<Cpu> {
        let (log, cores) = (&self.cpu, self.cpu.cores);
        let [time, crowded, starved] = match group {
            _ if cores == 0 => return None,
            None => log.all.between(Time::MIN, self.start() + progress.wall),
            Some(group) => {
                let during = |key| {
                    log.by_key
                        .get(&key)
                        .map(|series| series.between(group.began, group.began + progress.wall))
                };
                let [own, program] =
                    [Some(group.key), None].map(|key| during(key).unwrap_or_default());
                [own[0] + program[0], own[1], own[2]]
            }
        };
        let Progress { work, wall, .. } = *progress;
        let share = time.ratio(wall.scaled(f64::from(cores))).unwrap_or(0.0).min(1.0);
        let saturated = share >= SATURATED;
        let bound =
            (log.commands || wall >= LEAST_JUDGED) && (saturated || starved > work.scaled(STARVED));
        let waited = if saturated && crowded > work.scaled(0.1) {
            // The estimate had the jobs share all the cores, but they shared what they got.
            starved.max(((time + crowded).scaled(1.0 / share) - time).min(work - time))
        } else {
            starved
        };
        let gain = (bound && waited > work.scaled(0.1))
            .then(|| (work - waited).max(Time::ZERO).ratio(wall));
        (time > Time::ZERO).then_some(Cpu { time, cores, bound, gain: gain.flatten(), saturated })
    }

    pub(super) fn with_cpu(&self, group: Option<&Group>, progress: Progress) -> Progress {
        Progress { cpu: self.cpu(group, &progress), ..progress }
    }
}
