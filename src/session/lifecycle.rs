//! Everything that runs beside a watched future, from the first frame to the summary.

use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::options::WatchOptions;
use super::outer::Outer;
use super::pump::{Pump, Viewer};
use crate::event::{Event, Events, Kind, Sink, Status, Text, Time, channel};
use crate::live::Dashboard;
use crate::live::Host;
use crate::live::Live;
use crate::log::{RecordError, Recorder};
use crate::model::Run;
use crate::recording::record;
use crate::report::{summary, to_text};
use crate::runtime::{Remote, Steer};
use crate::terminal::Terminal;
use crate::terminal::{Prints, duplicate_stderr};
use crate::terminal::{Screen, restore};
use crate::terminal::{Signal, Signals, die_of};
use crate::trace::SpanSink;
use crate::ui::Theme;

#[derive(Default)]
pub(super) struct Settings {
    pub name: Option<String>,
    pub options: WatchOptions,
    pub quiet: bool,
    pub drains: bool,
    pub gently: Option<CancellationToken>,
    pub host: Option<Arc<dyn Host>>,
}

impl Settings {
    pub fn name(&self) -> String {
        let program =
            || Some(Path::new(&std::env::args_os().next()?).file_name()?.to_string_lossy().into());
        self.name.clone().or_else(program).unwrap_or_default()
    }
}

/// Stops the run in stages. `q`, Ctrl-C and signals all go through it, so that they behave alike.
#[derive(Default)]
pub(super) struct Stop {
    /// The first stage, with `drain_on_quit`: it is told to start no more branches, while running ones
    /// finish.
    drain: Option<Arc<Remote>>,
    /// The next stage, with `cancel_on_quit`: it is cancelled, so that the program can clean up.
    gently: Option<CancellationToken>,
    /// Cancelled when the future is to be dropped.
    pub now: CancellationToken,
    signal: AtomicI32,
}

/// How far a request to stop has gone.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Draining,
    CleaningUp,
    Dropped,
}

impl Stop {
    fn request(&self, signal: i32) -> Stage {
        let is_first =
            self.signal.compare_exchange(0, signal, Ordering::AcqRel, Ordering::Acquire).is_ok();
        // Only Ctrl-C drains. The sender of any other signal, such as SIGTERM, will not wait for work to
        // finish.
        if let Some(remote) = self.drain.as_ref().filter(|_| is_first && signal == libc::SIGINT) {
            remote.send(Steer::Drain);
            return Stage::Draining;
        }
        // A repeated request normally drops the future at once. A repeated SIGHUP does not, since a closing
        // terminal sends it more than once.
        let is_patient = |gently: &&CancellationToken| {
            is_first || signal == libc::SIGHUP || self.drain.is_some() && !gently.is_cancelled()
        };
        let gently = self.gently.as_ref().filter(is_patient);
        gently.unwrap_or(&self.now).cancel();
        if gently.is_some() { Stage::CleaningUp } else { Stage::Dropped }
    }

    pub fn signal(&self) -> Option<i32> {
        Some(self.signal.load(Ordering::Acquire)).filter(|&signal| signal != 0)
    }
}

pub(super) struct Session {
    pub sink: Sink,
    pub stop: Arc<Stop>,
    pub live: Arc<Live>,
    /// Present if a key or a signal may steer the run.
    pub remote: Option<Arc<Remote>>,
    prints: Arc<Mutex<Option<Prints>>>,
    finished: oneshot::Receiver<Result<(), RecordError>>,
    thread: Option<JoinHandle<()>>,
    _spans: Option<SpanSink>,
}

impl Session {
    pub fn start(settings: &Settings, recorder: Option<Recorder>) -> io::Result<Self> {
        let ((sink, events), (done, finished)) = (channel(), oneshot::channel());
        let live = Live::new(Run::new(&settings.name()));
        let drain = settings.drains.then(Arc::<Remote>::default);
        let stop = Arc::new(Stop {
            drain: drain.clone(),
            gently: settings.gently.clone(),
            ..Stop::default()
        });
        let mut session = Self {
            _spans: SpanSink::claim(&sink),
            sink,
            stop,
            live,
            remote: drain,
            prints: Arc::default(),
            finished,
            thread: None,
        };
        session.sink.emit_all([Event { t: Time::ZERO, kind: Kind::Begin }]);
        let thread = thread::Builder::new().name("fanview-watch".into());
        session.thread = Some(if settings.quiet {
            thread.spawn(move || {
                drop(done.send(
                    recorder.map_or(Ok(()), |recorder| record(events, recorder, None, None)),
                ));
            })?
        } else {
            let show = session.prepare_to_show(settings, events, recorder)?;
            thread.spawn(move || drop(done.send(show())))?
        });
        Ok(session)
    }

    /// Takes the terminal now, before the future can print. Returns the closure that the watch thread runs
    /// to show the run and print its summary.
    fn prepare_to_show(
        &mut self,
        settings: &Settings,
        events: Events,
        recorder: Option<Recorder>,
    ) -> io::Result<impl FnOnce() -> Result<(), RecordError> + use<>> {
        let (live, stop, sink, prints) =
            (self.live.clone(), self.stop.clone(), self.sink.clone(), self.prints.clone());
        let options = &settings.options;
        let (theme, keep_open) = (Theme::from_environment(options.ascii), options.keep_open);
        let host = settings.host.clone();
        let signals = listen(live.clone(), stop.clone(), host.clone())?;
        let outer = Outer::find();
        let is_inner = outer.is_some();
        let screen = (!options.plain && !is_inner).then(|| Screen::take(options.inline)).flatten();
        *prints.lock() = screen.as_ref().map(Screen::prints);
        if screen.is_some() {
            live.take_questions();
            if host.as_ref().is_none_or(|host| host.takes_orders()) {
                self.remote.get_or_insert_default();
            }
        }
        let remote = self.remote.clone();
        host.as_ref().map_or(Ok(()), |host| host.opened(screen.is_some()))?;
        live.update(|state| state.set_clock(sink.now()));
        let pump = Pump::start(
            events,
            recorder,
            Viewer {
                live: live.clone(),
                plain: screen.is_none() && !is_inner,
                with_output: host.is_none(),
                outer,
            },
        )?;
        Ok(move || {
            if let Some(screen) = screen {
                let mut dashboard = Dashboard::new(&live, theme);
                (dashboard.keep_open, dashboard.host) = (keep_open, host.as_deref());
                dashboard.on_quit = Box::new(|| match stop.request(libc::SIGINT) {
                    Stage::Draining => Some("Letting what runs finish. Press q again to stop it"),
                    Stage::CleaningUp => Some("Stopping. Press q again to stop at once"),
                    Stage::Dropped => None,
                });
                dashboard.remote = remote.as_deref();
                dashboard.before_frame = Box::new(|| forward(&prints, &sink));
                // A panic or an I/O error in the dashboard is ignored, so that the run goes on without it.
                catch_unwind(AssertUnwindSafe(|| {
                    Terminal::new(screen)?.show(&mut dashboard, &live.news)
                }))
                .ok();
                live.refuse_questions();
            }
            let recorded = pump.finish();
            drop(signals);
            let run = &live.read().run;
            let succeeded =
                run.outcome(run.end()).is_some_and(|outcome| outcome.status == Status::Ok);
            let note = host.and_then(|host| host.closed(succeeded)).filter(|_| recorded.is_ok());
            let text = note.map(|note| note + "\n").unwrap_or_default()
                + &to_text(&summary(run, run.end()), usize::MAX);
            if !is_inner {
                duplicate_stderr().and_then(|mut stderr| stderr.write_all(text.as_bytes())).ok();
            }
            recorded
        })
    }

    /// Waits for the log to be complete and for the dashboard to close.
    pub async fn finish(&mut self, status: Status, error: Option<Text>) -> Result<(), RecordError> {
        self.end(status, error);
        (&mut self.finished).await.unwrap_or(Ok(()))
    }

    fn end(&self, status: Status, error: Option<Text>) {
        if let Some(mut prints) = self.prints.lock().take() {
            prints.forward_rest(&self.sink);
        }
        self.sink.emit(Kind::End { status, error });
        self.sink.close();
    }
}

/// Restores the terminal if the future panics or is dropped, before the caller can print anything.
impl Drop for Session {
    fn drop(&mut self) {
        self.end(if thread::panicking() { Status::Failed } else { Status::Cancelled }, None);
        self.live.close();
        self.thread.take().map(JoinHandle::join);
    }
}

fn forward(prints: &Mutex<Option<Prints>>, sink: &Sink) {
    if let Some(prints) = prints.lock().as_mut() {
        prints.forward(sink);
    }
}

fn listen(live: Arc<Live>, stop: Arc<Stop>, host: Option<Arc<dyn Host>>) -> io::Result<Signals> {
    Signals::listen(move |signal| match signal {
        Signal::Suspended(suspended) => host.iter().for_each(|host| host.suspend(suspended)),
        Signal::End(signal) if host.as_ref().is_some_and(|host| host.takes_signal(signal)) => {
            live.close()
        }
        // The run was already told to stop but has not, so it must be blocking its thread. End the process.
        Signal::End(signal) if stop.now.is_cancelled() && signal != libc::SIGHUP => {
            restore();
            die_of(signal);
        }
        Signal::End(signal) => {
            if stop.request(signal) != Stage::Draining {
                live.close();
            }
        }
    })
}
