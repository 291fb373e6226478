//! Notes the program's own CPU time among its events, so that reports know when it was the limit.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::cores;
use crate::event::{Event, Kind, Time, Usage};

/// Less than this is carried over to the next note.
const LEAST: Time = Time::from_millis(20);

pub(super) struct CpuMeter {
    noted: Time,
}

fn used() -> Time {
    Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default().into()
}

impl CpuMeter {
    pub fn new() -> Self {
        Self { noted: used() }
    }

    /// Only where a fan-out begins or ends, which is all that the figures need.
    pub fn note_in(&mut self, batch: &mut Vec<Event>) {
        // Closures on the blocking pool have told of their own share. Commands are not part of it.
        for event in &*batch {
            if let Kind::Usage { usage: Usage { cpu, exit: None, interim: false, .. }, .. } =
                event.kind
            {
                self.noted += cpu;
            }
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
