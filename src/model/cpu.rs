//! The CPU time and the waits for a core that were reported, with totals for any moment.

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::group::Group;
use super::{LaneId, Run};
use crate::event::{Time, Usage};

/// The parts of a [`Usage`] that add up.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Amounts {
    pub cpu: Time,
    pub starved: Time,
    pub slept: Time,
    pub busy: Time,
}

impl Amounts {
    fn combine(self, other: Self, with: fn(Time, Time) -> Time) -> Self {
        Self {
            cpu: with(self.cpu, other.cpu),
            starved: with(self.starved, other.starved),
            slept: with(self.slept, other.slept),
            busy: with(self.busy, other.busy),
        }
    }

    pub fn plus(self, other: Self) -> Self {
        self.combine(other, |a, b| a + b)
    }

    fn less(self, other: Self) -> Self {
        self.combine(other, |a, b| a - b)
    }
}

impl From<&Usage> for Amounts {
    fn from(&Usage { cpu, starved, slept, busy, .. }: &Usage) -> Self {
        Self { cpu, starved, slept, busy }
    }
}

/// Reports in time order, each as its time, its own amounts and the running totals that include it.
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
            totals = totals.plus(*amounts);
            *so_far = totals;
        }
        self.totalled = self.reports.len();
    }

    fn between(&self, after: Time, until: Time) -> Amounts {
        let [before, by_then] = [after, until].map(|at| {
            let reports = &self.reports[..self.reports.partition_point(|report| report.0 <= at)];
            reports.last().map(|report| report.2).unwrap_or_default()
        });
        by_then.less(before)
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct CpuLog {
    all: Series,
    /// The reports by the key of each fan-out that their branch is in. `None` has the program's own reports.
    by_key: FxHashMap<Option<u32>, Series>,
    unsettled: FxHashSet<Option<u32>>,
    /// What running attempts have reported so far.
    interim: FxHashMap<LaneId, Amounts>,
    /// Zero until there is a report.
    pub cores: u32,
    /// Whether any report came from a command.
    commands: bool,
}

impl CpuLog {
    /// Records a report. With no `lane` and no `keys`, the report is for the program itself.
    pub fn add(&mut self, t: Time, lane: Option<LaneId>, keys: &[u32], usage: &Usage) {
        let totals = Amounts::from(usage);
        let known = lane.and_then(|lane| {
            if usage.interim {
                self.interim.insert(lane, totals)
            } else {
                self.interim.remove(&lane)
            }
        });
        let amounts = totals.less(known.unwrap_or_default());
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

    /// Everything that was reported up to `at`.
    pub fn all(&self, at: Time) -> Amounts {
        self.all.between(Time::MIN, at)
    }

    /// What a group's branches and their descendants reported during its `wall` time.
    pub fn of_group(&self, group: &Group, wall: Time) -> Amounts {
        self.during(Some(group.key), group, wall)
    }

    fn during(&self, key: Option<u32>, group: &Group, wall: Time) -> Amounts {
        let series = self.by_key.get(&key);
        series.map(|series| series.between(group.began, group.began + wall)).unwrap_or_default()
    }
}

/// The CPU time that was reported during a run or a fan-out.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Cpu {
    /// Summed over all cores.
    pub time: Time,
    /// How many cores there were.
    pub cores: u32,
    /// How much longer the branches took because they had to wait for a core.
    pub waited: Time,
    /// Whether the run kept the cores busy.
    pub bound: bool,
}

impl Cpu {
    /// The cores count as busy if at least this share of their total time was used.
    const BUSY: f64 = 0.75;

    /// The wall time if all cores were busy throughout. No concurrency limit can do better than this.
    pub(crate) fn least_wall(self) -> Time {
        self.time.scaled(1.0 / f64::from(self.cores))
    }
}

impl Run {
    /// Whether the branches are commands. They have their own processes, so a stall can only be a delay in
    /// fanview.
    pub(crate) fn is_of_commands(&self) -> bool {
        self.cpu.commands
    }

    /// The CPU time of the whole run, or of the fan-out `group`. A fan-out counts its branches, their
    /// descendants, and what the program itself used while the fan-out ran.
    pub(super) fn cpu(&self, group: Option<&Group>, wall: Time) -> Option<Cpu> {
        let (log, cores) = (&self.cpu, self.cpu.cores);
        let Amounts { cpu: time, starved: waited, .. } = match group {
            _ if cores == 0 => return None,
            None => log.all(self.start() + wall),
            Some(group) => log.of_group(group, wall).plus(log.during(None, group, wall)),
        };
        let bound = time >= wall.scaled(f64::from(cores) * Cpu::BUSY);
        (time > Time::ZERO).then_some(Cpu { time, cores, waited, bound })
    }
}
