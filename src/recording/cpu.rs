//! Notes the program's own CPU time among its events, so that reports know when it was the limit.

use std::time::Duration;

use rustc_hash::FxHashMap;
use rustix::time::{ClockId, clock_gettime};

use crate::event::{Event, Id, Kind, Time, Usage};
use crate::system::cores;

/// Less than this is carried over to the next note.
const LEAST: Time = Time::from_millis(20);

pub(crate) struct CpuMeter {
    noted: Time,
    /// What running branches have reported so far.
    interim: FxHashMap<Id, Time>,
}

fn used() -> Time {
    Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default().into()
}

impl CpuMeter {
    pub fn new() -> Self {
        Self { noted: used(), interim: FxHashMap::default() }
    }

    /// Closures on the blocking pool tell of their own share. Commands are not part of it.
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

    /// Only where a fan-out begins or ends, which is all that the figures need.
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
