//! Adds the program's own CPU time to its events, so that a report can tell when the CPU limited the run.

use std::time::Duration;

use rustc_hash::FxHashMap;
use rustix::time::{ClockId, clock_gettime};

use crate::event::{Event, Id, Kind, Time, Usage};
use crate::system::cores;

/// Less CPU time than this gets no event, and is counted in the next one.
const LEAST: Time = Time::from_millis(20);

pub(crate) struct CpuMeter {
    noted: Time,
    /// The CPU time that each running branch has reported so far.
    interim: FxHashMap<Id, Time>,
}

fn used() -> Time {
    Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default().into()
}

impl CpuMeter {
    pub fn new() -> Self {
        Self { noted: used(), interim: FxHashMap::default() }
    }

    /// Keeps CPU time that a branch has reported from being counted again as the program's. That applies to
    /// closures on the blocking pool. A command is another process, so its time was never included.
    fn set_aside(&mut self, kind: &Kind) {
        match kind {
            Kind::Usage { branch: Some(branch), usage } if usage.interim => {
                self.interim.insert(branch.clone(), usage.cpu);
            }
            Kind::Usage { branch: Some(branch), usage } => {
                self.interim.remove(branch);
                self.noted += if usage.exit.is_none() { usage.cpu } else { Time::ZERO };
            }
            Kind::Finish { branch, abandoned: true, .. } => {
                self.noted += self.interim.remove(branch).unwrap_or_default();
            }
            _ => {}
        }
    }

    /// Inserts an event with the CPU time used since the last one, if a top-level fan-out begins or joins
    /// in this batch, or the run ends. The figures need it at no other moment.
    pub fn note_in(&mut self, batch: &mut Vec<Event>) {
        for event in &*batch {
            self.set_aside(&event.kind);
        }
        let is_edge = |event: &Event| {
            matches!(
                event.kind,
                Kind::FanOut { parent: None, .. }
                    | Kind::Join { parent: None, .. }
                    | Kind::End { .. }
            )
        };
        let Some(edge) = batch.iter().position(is_edge) else { return };
        let cpu = used() - self.noted;
        if cpu >= LEAST {
            self.noted += cpu;
            let usage = Usage { cpu, cores: cores::count(), ..Usage::default() };
            batch.insert(
                edge,
                Event { t: batch[edge].t, kind: Kind::Usage { branch: None, usage } },
            );
        }
    }
}
