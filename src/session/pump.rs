//! Carries events from the run to the log and the model, on threads that never touch the screen.

use std::fs::File;
use std::io::{self, Write};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::outer::Outer;
use crate::event::{Events, Kind, channel};
use crate::live::Live;
use crate::load::Builder;
use crate::log::{RecordError, Recorder};
use crate::recording::{CpuMeter, LOG_GATHER, Pace, each_batch, record};
use crate::report::{Narrator, has_plain_line};
use crate::terminal::duplicate_stderr;
use crate::ui::Feed;

/// How events are batched for the model. Resting between batches leaves a core free to handle keys when
/// output floods in.
const VIEW_GATHER: Pace = Pace { length: Duration::from_millis(8), rest: 6, enough: 1 << 14 };
/// How long events are added under one hold of the write lock, so that frames can read in between. If
/// settling the run takes longer than this, the next slice is as long as the settling was.
const SLICE: Duration = Duration::from_micros(250);

/// Where events go besides the log.
pub(super) struct Viewer {
    pub live: Arc<Live>,
    /// Whether to print plain lines.
    pub plain: bool,
    /// Whether the plain lines include what the branches print.
    pub with_output: bool,
    /// The run that this one is part of, which shows it instead.
    pub outer: Option<Outer>,
}

pub(super) struct Pump {
    log: Option<JoinHandle<Result<(), RecordError>>>,
    view: JoinHandle<()>,
}

impl Pump {
    pub fn start(
        mut events: Events,
        recorder: Option<Recorder>,
        viewer: Viewer,
    ) -> io::Result<Self> {
        let mut meter = Some(CpuMeter::new());
        // Events reach the log first, on its own thread, so that neither a large model nor a frozen
        // terminal delays it.
        let log = recorder.map(|recorder| {
            let (onward, later) = channel();
            let (first, meter) = (std::mem::replace(&mut events, later), meter.take());
            thread::Builder::new()
                .name("fanview-log".into())
                .spawn(move || record(first, recorder, meter, Some(&onward)))
        });
        let view = thread::Builder::new()
            .name("fanview-model".into())
            .spawn(move || viewer.view(events, meter))?;
        Ok(Self { log: log.transpose()?, view })
    }

    /// Waits until the sink is closed and everything is delivered.
    pub fn finish(self) -> Result<(), RecordError> {
        let recorded = self.log.map_or(Ok(()), join);
        join(self.view);
        recorded
    }
}

fn join<T>(thread: JoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

impl Viewer {
    fn view(mut self, events: Events, meter: Option<CpuMeter>) {
        let stderr = self.plain.then(duplicate_stderr).and_then(Result::ok);
        let lines = stderr.map(|stderr| Arc::new(Mutex::new((Narrator::default(), stderr))));
        let _reminding = lines.clone().map(|lines| remind(self.live.clone(), lines));
        let (mut slice, mut builder) = (SLICE, Builder::default());
        let pace = if self.outer.is_some() { LOG_GATHER } else { VIEW_GATHER };
        each_batch(events, pace, meter, |batch| {
            if let Some(outer) = &mut self.outer {
                outer.send(batch);
            }
            let mut events = batch.drain(..);
            let mut printed = Vec::new();
            while events.len() > 0 {
                self.live.update(|state| {
                    let began = Instant::now();
                    while began.elapsed() < slice && events.len() > 0 {
                        for event in events.by_ref().take(8) {
                            let wanted = match event.kind {
                                Kind::Output { .. } => self.with_output,
                                Kind::Span(_) => true,
                                _ => has_plain_line(&event),
                            };
                            printed.extend((lines.is_some() && wanted).then(|| event.clone()));
                            builder.add(&mut state.run, event).ok();
                        }
                    }
                    let settling = Instant::now();
                    state.run.settle();
                    slice = SLICE.max(settling.elapsed());
                });
            }
            self.live.refresh(&mut builder, false);
            if let Some((narrator, stderr)) = lines.as_ref().map(|it| it.lock()).as_deref_mut() {
                let lines = narrator.lines(&self.live.read().run, &printed);
                // Write errors are ignored, so that the run goes on when the reader has gone, as after
                // `| head`.
                stderr.write_all(lines.as_bytes()).ok();
            }
        });
        self.live.refresh(&mut builder, true);
        self.live.update(|state| state.complete = true);
    }
}

/// Starts a thread that checks every second for stuck branches, since those send no event that could prompt
/// a line. The thread ends when the returned sender is dropped.
fn remind(live: Arc<Live>, lines: Arc<Mutex<(Narrator, File)>>) -> mpsc::Sender<()> {
    let (reminding, stopped) = mpsc::channel();
    let look_now_and_then = move || {
        while stopped.recv_timeout(Duration::from_secs(1)) == Err(mpsc::RecvTimeoutError::Timeout) {
            let ((narrator, stderr), state) = (&mut *lines.lock(), live.read());
            let Feed::Live(now) = state.feed() else { break };
            let reminders = narrator.reminders(&state.run, now);
            drop(state);
            stderr.write_all(reminders.as_bytes()).ok();
        }
    };
    thread::Builder::new().name("fanview-remind".into()).spawn(look_now_and_then).ok();
    reminding
}
