//! Carries events from the run to the log and the model, on threads that never touch the screen.

use std::io::{self, Write};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::live::Live;
use super::prints::duplicate_stderr;
use crate::event::{Event, Events};
use crate::log::{RecordError, Recorder};
use crate::report::plain_lines;

/// How long events gather between batches. Waking for each one would slow the run.
const GATHER: Duration = Duration::from_millis(2);
/// How long the model is locked at a time, unless settling it takes longer.
const SLICE: Duration = Duration::from_micros(500);

/// Where events go besides the log.
pub(super) struct Viewer {
    pub live: Arc<Live>,
    /// Whether to print plain lines.
    pub plain: bool,
}

pub(super) struct Pump(JoinHandle<Result<(), RecordError>>);

impl Pump {
    pub fn start(
        mut events: Events,
        mut recorder: Option<Recorder>,
        viewer: Option<Viewer>,
    ) -> io::Result<Self> {
        // A thread of its own, since neither a large model nor a frozen terminal may delay the log.
        let (forward, batches) = mpsc::channel();
        let spawn_viewer = |viewer: Viewer| {
            thread::Builder::new()
                .name("fanview-model".into())
                .spawn(move || viewer.view(&batches))
        };
        let viewer = viewer.map(spawn_viewer).transpose()?;
        let pump = move || {
            let (mut batch, mut recorded) = (Vec::new(), Ok(()));
            while futures::executor::block_on(events.next_batch(&mut batch)) {
                let began = Instant::now();
                if let Some(Err(error)) = recorder.as_mut().map(|recorder| recorder.record(&batch))
                {
                    (recorder, recorded) = (None, Err(error));
                }
                if viewer.is_some() {
                    forward.send(std::mem::take(&mut batch)).ok();
                }
                thread::park_timeout(GATHER.saturating_sub(began.elapsed()));
            }
            drop(forward);
            viewer.map(JoinHandle::join);
            recorded
        };
        thread::Builder::new()
            .name("fanview-log".into())
            .spawn(pump)
            .map(Self)
    }

    /// Waits until the sink is closed and everything is delivered.
    pub fn finish(self) -> Result<(), RecordError> {
        self.0.thread().unpark();
        self.0
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Viewer {
    fn view(self, batches: &mpsc::Receiver<Vec<Event>>) {
        let mut stderr = self.plain.then(duplicate_stderr).and_then(Result::ok);
        let mut slice = SLICE;
        while let Ok(first) = batches.recv() {
            let mut events = first
                .into_iter()
                .chain(batches.try_iter().flatten())
                .peekable();
            while events.peek().is_some() {
                let lines = self.live.update(|state| {
                    let (began, mut accepted) = (Instant::now(), Vec::new());
                    while began.elapsed() < slice && events.peek().is_some() {
                        for event in events.by_ref().take(16) {
                            accepted.extend(stderr.is_some().then(|| event.clone()));
                            state.run.fold(event).ok();
                        }
                    }
                    let settling = Instant::now();
                    state.run.settle();
                    slice = SLICE.max(settling.elapsed());
                    plain_lines(&state.run, &accepted)
                });
                // When its reader has gone, as after `| head`, the run goes on unseen.
                stderr.take_if(|stderr| stderr.write_all(lines.as_bytes()).is_err());
            }
        }
        self.live.update(|state| state.complete = true);
    }
}
