//! The one call that wraps a future in the dashboard.

use std::any::Any;
use std::error::Error;
use std::fmt::{self, Debug, Display};
use std::io::Write;
use std::path::PathBuf;
use std::pin::{Pin, pin};
use std::process::ExitCode;
use std::sync::Arc;
use std::task::{Context, Poll};

use compact_str::format_compact;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::lifecycle::{Session, Settings};
use super::options::WatchOptions;
use crate::event::Status;
use crate::log::{RecordError, Recorder};
use crate::{NodeError, TaskError};

/// Shows the tasks and fan-outs inside `future` on the dashboard while it runs, and then leaves
/// a summary. With no terminal it prints plain lines instead.
///
/// ```no_run
/// # async fn fetch(url: String) -> anyhow::Result<String> { Ok(url) }
/// # async fn example(urls: Vec<String>) -> anyhow::Result<()> {
/// let pages = fanview::watch(fanview::fan_out(urls).limit(8).run(fetch))
///     .record("run.jsonl")
///     .await?;
/// # Ok(()) }
/// ```
pub fn watch<T, E: Display>(
    future: impl Future<Output = Result<T, E>>,
) -> Watch<impl Future<Output = Result<T, WatchError<E>>>, T> {
    let plan = Arc::new(Mutex::new(Plan::default()));
    let chosen = plan.clone();
    let future = async move {
        let Plan { settings, keep } = std::mem::take(&mut *chosen.lock());
        // Inside another watch, the lanes belong under the branch that is running.
        if crate::branch::current().is_some() && settings.options.record.is_none() {
            return future.await.map_err(WatchError::Run);
        }
        supervise(future, settings, keep).await
    };
    Watch { future, plan }
}

pin_project_lite::pin_project! {
    /// A future that is being watched. Set its options before it is awaited.
    #[must_use = "nothing runs until it is awaited"]
    pub struct Watch<F, T> {
        #[pin]
        future: F,
        // The builder methods write the options here, and the future reads them when it is first polled.
        // Sharing them this way makes `Watch` `Send` exactly when the future inside is.
        plan: Arc<Mutex<Plan<T>>>,
    }
}

type Kept = Option<Box<dyn Any + Send + Sync>>;

struct Plan<T> {
    settings: Settings,
    /// Boxes the output for `WatchError::Record`, so that a failure to write the log does not lose the
    /// run's results.
    keep: fn(T) -> Kept,
}

impl<T> Default for Plan<T> {
    fn default() -> Self {
        Self { settings: Settings::default(), keep: |_| None }
    }
}

impl<F: Future, T> Future for Watch<F, T> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        self.project().future.poll(cx)
    }
}

impl<F, T> Watch<F, T> {
    fn set(self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.plan.lock().settings);
        self
    }

    /// Names the run. The default is the program's name.
    pub fn name(self, name: impl Into<String>) -> Self {
        self.set(|settings| settings.name = Some(name.into()))
    }

    /// Draws under the prompt instead of taking the whole screen.
    pub fn inline(self) -> Self {
        self.set(|settings| settings.options.inline = true)
    }

    /// Prints plain lines even on a terminal.
    pub fn plain(self) -> Self {
        self.set(|settings| settings.options.plain = true)
    }

    /// Shows nothing and leaves signals alone, for a run that is only recorded.
    pub fn quiet(self) -> Self {
        self.set(|settings| settings.quiet = true)
    }

    /// Keeps the dashboard open at the end, until the user quits.
    pub fn keep_open(self) -> Self {
        self.set(|settings| settings.options.keep_open = true)
    }

    pub(crate) fn hosted_by(self, host: Arc<dyn crate::live::Host>) -> Self {
        self.set(|settings| settings.host = Some(host))
    }

    /// Makes the first Ctrl-C or `q` let the running branches finish and start no more, so that calls which
    /// are paid for are not lost. An `Ok` result is still returned. Quitting a second time does what
    /// quitting would do without this option.
    pub fn drain_on_quit(self) -> Self {
        self.set(|settings| settings.drains = true)
    }

    /// Makes quitting cancel `token` and wait for the future, so that branches can clean up and an `Ok`
    /// result is still returned. Quitting a second time drops the future. Without this option, the first
    /// quit drops it.
    pub fn cancel_on_quit(self, token: CancellationToken) -> Self {
        self.set(|settings| settings.gently = Some(token))
    }
}

impl<F, T: Send + Sync + 'static> Watch<F, T> {
    /// Writes the run's event log to a new file that only its owner can read.
    pub fn record(self, path: impl Into<PathBuf>) -> Self {
        self.options(WatchOptions::default().record(path))
    }

    /// Adds the options that are set in `options` to those chosen so far.
    pub fn options(self, options: WatchOptions) -> Self {
        self.plan.lock().keep = |output| Some(Box::new(output));
        self.set(|settings| settings.options.add(options))
    }
}

pub(super) fn start<E>(settings: &Settings) -> Result<Session, WatchError<E>> {
    let preamble = settings.host.as_ref().map_or("", |host| host.preamble());
    let create = |path: &PathBuf| Recorder::create(path, &settings.name(), preamble);
    let recorder = settings.options.record.as_ref().map(create).transpose();
    let recorder = recorder.map_err(|error| WatchError::Record { error, output: None })?;
    Session::start(settings, recorder).map_err(WatchError::Start)
}

async fn supervise<T, E: Display>(
    future: impl Future<Output = Result<T, E>>,
    settings: Settings,
    keep: fn(T) -> Kept,
) -> Result<T, WatchError<E>> {
    let mut session = start(&settings)?;
    let result = {
        let mut work = pin!(crate::report_steered(
            session.sink.clone(),
            session.remote.clone(),
            crate::trace::with_branch_logs(future)
        ));
        let timed =
            std::future::poll_fn(|cx| session.live.blocked.during(|| work.as_mut().poll(cx)));
        session.stop.now.run_until_cancelled(timed).await
    };
    let (status, error) = match &result {
        _ if session.stop.signal().is_some() => (Status::Cancelled, None),
        Some(Err(error)) => (Status::Failed, Some(format_compact!("{error:#}"))),
        _ => (Status::Ok, None),
    };
    let recorded = session.finish(status, error).await;
    let error = match (result, session.stop.signal(), &recorded) {
        (Some(Ok(output)), signal, _)
            if signal.is_none() || settings.drains || settings.gently.is_some() =>
        {
            return match recorded {
                Ok(()) => Ok(output),
                Err(error) => Err(WatchError::Record { error, output: keep(output) }),
            };
        }
        (Some(Err(error)), None, _) => WatchError::Run(error),
        (_, signal, _) => WatchError::Interrupted { signal: signal.unwrap_or(libc::SIGINT) },
    };
    if let Err(unrecorded) = recorded {
        writeln!(std::io::stderr(), "warning: {unrecorded}").ok();
    }
    Err(error)
}

/// Why [`watch`] has no result to give.
#[non_exhaustive]
pub enum WatchError<E> {
    /// The future returned this error.
    Run(E),
    /// The user quit or a signal came, and the run was cancelled.
    Interrupted {
        /// The signal's number. `q` and Ctrl-C count as SIGINT.
        signal: i32,
    },
    /// The log failed. If it could not be created, nothing ran. If it could not be written, the run went
    /// on.
    Record {
        /// What went wrong with the log.
        error: RecordError,
        /// The run's `Ok` value if it ran, to be had with [`Box::downcast`].
        output: Option<Box<dyn Any + Send + Sync>>,
    },
    /// The system refused a thread or a pipe, so nothing ran.
    Start(std::io::Error),
}

impl<E> WatchError<E> {
    /// What a command should exit with: 128 and the signal's number if interrupted, else 1.
    pub fn exit_code(&self) -> ExitCode {
        match self {
            Self::Interrupted { signal } => ExitCode::from(128 + *signal as u8),
            _ => ExitCode::FAILURE,
        }
    }
}

impl<E: Display> Display for WatchError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Run(error) => write!(f, "{error:#}"),
            Self::Interrupted { signal: libc::SIGINT } => f.write_str("the run was interrupted"),
            Self::Interrupted { signal } => write!(f, "the run was interrupted by signal {signal}"),
            Self::Record { error, .. } => Display::fmt(error, f),
            Self::Start(error) => write!(f, "cannot start watching: {error}"),
        }
    }
}

/// Prints the same text as `Display`, since `main` prints a returned error with `Debug`.
impl<E: Display> Debug for WatchError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

/// `E` need not be an `Error` itself, which `anyhow::Error` and `Box<dyn Error>` are not.
impl<E: Display + 'static> Error for WatchError<E> {
    /// `Display` already prints the wrapped error, so this returns that error's own source. For `Run`, the
    /// source is known only if the error is one of this crate's, an `io::Error` or a boxed error.
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            Self::Run(error) => {
                let error: &dyn Any = error;
                let boxed =
                    || Some(&**error.downcast_ref::<Box<dyn Error + Send + Sync>>()? as &dyn Error);
                as_error::<NodeError>(error)
                    .or_else(|| as_error::<TaskError>(error))
                    .or_else(|| as_error::<std::io::Error>(error))
                    .or_else(|| Some(&**error.downcast_ref::<Box<dyn Error>>()?))
                    .or_else(boxed)?
                    .source()
            }
            Self::Interrupted { .. } => None,
            Self::Record { error, .. } => error.source(),
            Self::Start(error) => error.source(),
        }
    }
}

fn as_error<E: Error + 'static>(error: &dyn Any) -> Option<&(dyn Error + 'static)> {
    Some(error.downcast_ref::<E>()?)
}
