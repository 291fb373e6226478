//! Notes the program's own CPU time among its events, so that reports know when it was the limit.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::event::{Event, Kind, Time, Usage};

/// Less than this is carried over to the next note.
const LEAST: Time = Time::from_millis(20);

pub(super) struct CpuMeter {
    noted: Time,
    cores: u32,
}

fn used() -> Time {
    Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default().into()
}

impl CpuMeter {
    pub fn new() -> Self {
        Self {
            noted: used(),
            cores: std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32),
        }
    }

    /// Only where a fan-out begins or ends, which is all that the figures need.
    pub fn note_in(&mut self, batch: &mut Vec<Event>) {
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
            let usage = Usage { cpu, cores: self.cores, ..Usage::default() };
            batch.insert(
                edge,
                Event { t: batch[edge].t, kind: Kind::Usage { branch: None, usage } },
            );
        }
    }
}
