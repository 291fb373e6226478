//! Takes a run's events from their queue in batches, adds the program's CPU time, and writes them to the log.

mod cpu;

use std::time::{Duration, Instant};

use crate::event::{Event, Events, Sink};
use crate::log::{RecordError, Recorder};
pub(crate) use cpu::CpuMeter;

/// How long to let events gather between batches: for `length`, or for `rest` times as long as the last
/// batch took if that is longer. The wait ends early once `enough` events are queued.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    pub length: Duration,
    pub rest: u32,
    pub enough: usize,
}

pub(crate) const LOG_GATHER: Pace = Pace { length: Duration::from_millis(1), rest: 0, enough: 256 };

pub(crate) fn each_batch(
    mut events: Events,
    Pace { length, rest, enough }: Pace,
    mut meter: Option<CpuMeter>,
    mut deliver: impl FnMut(&mut Vec<Event>),
) {
    let mut batch = Vec::new();
    while futures::executor::block_on(events.next_batch(&mut batch)) {
        let began = Instant::now();
        if let Some(meter) = &mut meter {
            meter.note_in(&mut batch);
        }
        deliver(&mut batch);
        events.gather(length.max(began.elapsed() * rest), enough);
    }
}

pub(crate) fn record(
    events: Events,
    mut recorder: Recorder,
    meter: Option<CpuMeter>,
    onward: Option<&Sink>,
) -> Result<(), RecordError> {
    each_batch(events, LOG_GATHER, meter, |batch| {
        recorder.record(batch);
        if let Some(onward) = onward {
            onward.emit_all(batch.drain(..));
        }
    });
    onward.inspect(|onward| onward.close());
    recorder.finish()
}
