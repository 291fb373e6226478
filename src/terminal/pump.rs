//! Carries events from the run to the log and the model, on threads that never touch the screen.

use std::io::{self, Write};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::live::Live;
use super::prints::duplicate_stderr;
use crate::event::{Event, Events, Sink, channel};
use crate::log::{RecordError, Recorder};
use crate::report::plain_lines;

/// How long events gather between batches. Waking for each one would slow the run.
const LOG_GATHER: Duration = Duration::from_millis(2);
const VIEW_GATHER: Duration = Duration::from_millis(8);
/// How long the model is locked at a time, unless settling it takes longer.
const SLICE: Duration = Duration::from_micros(250);

/// Where events go besides the log.
pub(super) struct Viewer {
    pub live: Arc<Live>,
    /// Whether to print plain lines.
    pub plain: bool,
}

pub(super) struct Pump {
    log: Option<JoinHandle<Result<(), RecordError>>>,
    view: Option<JoinHandle<()>>,
}

impl Pump {
    pub fn start(
        mut events: Events,
        recorder: Option<Recorder>,
        viewer: Option<Viewer>,
    ) -> io::Result<Self> {
        // The log comes first and on its own, so neither a large model nor a frozen terminal delays it.
        let log = recorder.map(|recorder| {
            let (onward, later) = channel();
            let (first, onward) = (
                std::mem::replace(&mut events, later),
                viewer.is_some().then_some(onward),
            );
            thread::Builder::new()
                .name("fanview-log".into())
                .spawn(move || record(first, recorder, onward.as_ref()))
        });
        let view = viewer.map(|viewer| {
            thread::Builder::new()
                .name("fanview-model".into())
                .spawn(move || viewer.view(events))
        });
        Ok(Self {
            log: log.transpose()?,
            view: view.transpose()?,
        })
    }

    /// Waits until the sink is closed and everything is delivered.
    pub fn finish(self) -> Result<(), RecordError> {
        let recorded = self.log.map_or(Ok(()), join);
        self.view.map(join);
        recorded
    }
}

fn join<T>(thread: JoinHandle<T>) -> T {
    thread.thread().unpark();
    thread
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn each_batch(mut events: Events, gather: Duration, mut deliver: impl FnMut(&mut Vec<Event>)) {
    let mut batch = Vec::new();
    while futures::executor::block_on(events.next_batch(&mut batch)) {
        let began = Instant::now();
        deliver(&mut batch);
        if !events.is_closed() {
            thread::park_timeout(gather.saturating_sub(began.elapsed()));
        }
    }
}

fn record(
    events: Events,
    mut recorder: Recorder,
    onward: Option<&Sink>,
) -> Result<(), RecordError> {
    let mut recorded = Ok(());
    each_batch(events, LOG_GATHER, |batch| {
        if recorded.is_ok() {
            recorded = recorder.record(batch);
        }
        if let Some(onward) = onward {
            onward.emit_all(batch.drain(..));
        }
    });
    onward.inspect(|onward| onward.close());
    recorded
}

impl Viewer {
    fn view(self, events: Events) {
        let mut stderr = self.plain.then(duplicate_stderr).and_then(Result::ok);
        let mut slice = SLICE;
        each_batch(events, VIEW_GATHER, |batch| {
            let mut events = batch.drain(..);
            while events.len() > 0 {
                let lines = self.live.update(|state| {
                    let (began, mut printed) = (Instant::now(), Vec::new());
                    while began.elapsed() < slice && events.len() > 0 {
                        for event in events.by_ref().take(8) {
                            printed.extend(stderr.is_some().then(|| event.clone()));
                            state.run.fold(event).ok();
                        }
                    }
                    let settling = Instant::now();
                    state.run.settle();
                    slice = SLICE.max(settling.elapsed());
                    plain_lines(&state.run, &printed)
                });
                // When its reader has gone, as after `| head`, the run goes on unseen.
                stderr.take_if(|stderr| stderr.write_all(lines.as_bytes()).is_err());
            }
        });
        self.live.update(|state| state.complete = true);
    }
}
