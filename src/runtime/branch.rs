//! Lets code inside a branch report progress and ask about its state, without being passed a handle.
//!
//! These functions work in nodes, in the short form's closure, in spawned branches and in [`blocking`]
//! closures. When nobody watches the run, the reporting functions do nothing and do not format their
//! arguments.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> anyhow::Result<()> {
//! use fanview::branch;
//!
//! fanview::fan_out(["one two", "three"])
//!     .run(|text| async move {
//!         branch::log(format_args!("reading {text}"));
//!         branch::count("words", text.split(' ').count());
//!         anyhow::Ok(())
//!     })
//!     .await?;
//! # Ok(()) }
//! ```

use std::fmt::Display;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use compact_str::ToCompactString;
use tokio_util::sync::CancellationToken;

use super::emit::{self, BlockingWork, Contention, LaneEmitter, Scoped};
use super::schedule::{Attempt, owned};
use crate::event::{Counters, Id, Kind, Sink};

/// A handle to the lane of the running code, or `None` if nobody watches the run. Outside a branch, the
/// handle stands for the program itself, which accepts output and ignores all other reports.
pub fn current() -> Option<Handle> {
    emit::current().map(Handle)
}

fn if_watched(tell: impl FnOnce(Handle)) {
    if let Some(handle) = current() {
        tell(handle);
    }
}

/// Renames the branch.
pub fn set_label(label: impl Display) {
    if_watched(|lane| lane.set_label(label));
}

/// Adds a line to the branch's output.
pub fn log(line: impl Display) {
    if_watched(|lane| lane.log(line));
}

/// Adds text to the branch's output as it is, with no newline.
pub fn write(text: &str) {
    if_watched(|lane| lane.write(text));
}

/// Adds to one of the branch's counters, such as tokens. If the running call draws on a
/// [`Budget`](crate::Budget), the amount is also charged to that budget, whether or not anybody watches.
pub fn count(name: &str, amount: impl Amount) {
    let amount = amount.to_f64();
    if let Some(pass) = Attempt::current_pass().filter(|_| amount.is_finite()) {
        pass.count(name, amount);
    }
    if_watched(|lane| lane.count(name, amount));
}

/// Reports that the branch's own code is starting its work over. This only reports; it reruns nothing.
pub fn retry(reason: impl Display) {
    retry_after(reason, Duration::ZERO);
}

/// Reports that the branch redoes only its last part, such as one call of many.
pub fn retry_partial(reason: impl Display) {
    retry_partial_after(reason, Duration::ZERO);
}

/// Like [`retry`], for a branch that first waits for `backoff`. The waiting is up to the caller.
pub fn retry_after(reason: impl Display, backoff: Duration) {
    if_watched(|lane| lane.retry_after(reason, backoff));
}

/// Like [`retry_partial`], for a branch that first waits for `backoff`.
pub fn retry_partial_after(reason: impl Display, backoff: Duration) {
    if_watched(|lane| lane.retry_partial_after(reason, backoff));
}

/// Which attempt of a [`Retry`](crate::Retry) this is, from 1.
pub fn attempt() -> u32 {
    Attempt::current().map_or(1, |attempt| attempt.number)
}

/// Whether the branch has been asked to stop. See [`cancelled`].
pub fn is_cancelled() -> bool {
    Attempt::stop_token().is_some_and(|stop| stop.is_cancelled())
}

/// Completes when the branch is asked to stop: the run was cancelled, another branch failed, or this
/// attempt timed out.
///
/// The branch then has its fan-out's [`grace`](crate::FanOut::grace) to clean up. With no grace,
/// the default, it is dropped without being asked.
pub fn cancelled() -> impl Future<Output = ()> + Send + 'static {
    Attempt::stop_token().unwrap_or_default().cancelled_owned()
}

/// Awaits something that the branches share, such as a permit of a semaphore or a connection from a pool.
///
/// The time is drawn as a wait, is not counted as work and uses up no timeout. Wrap only the
/// waiting, and not the work that follows it.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> anyhow::Result<()> {
/// let permits = tokio::sync::Semaphore::new(4);
/// fanview::fan_out(0..10)
///     .run(async |_| {
///         let _permit = fanview::branch::waiting(permits.acquire()).await?;
///         anyhow::Ok(())
///     })
///     .await?;
/// # Ok(()) }
/// ```
pub async fn waiting<F: Future>(future: F) -> F::Output {
    waiting_as(|branch| Kind::Contend { branch }, future).await
}

/// Like [`waiting`], but `kind` makes the event that reports the start of the wait.
pub(super) async fn waiting_as<F: Future>(kind: fn(Id) -> Kind, future: F) -> F::Output {
    let (mut future, mut wait) = (pin!(future), None);
    poll_fn(|cx| {
        let poll = future.as_mut().poll(cx);
        // A future that is ready on its first poll has not waited, so no event is sent for it.
        if poll.is_pending() && wait.is_none() {
            wait = Some((
                Attempt::hold_timeout(),
                emit::current().map(|lane| Contention::begin(lane, kind)),
            ));
        }
        poll
    })
    .await
}

/// Runs `work` on tokio's blocking pool, in the current branch.
///
/// Blocking work cannot be dropped. If the branch ends first, the work shows as abandoned and
/// [`is_cancelled`] turns true inside it.
///
/// # Panics
///
/// If `work` panics, or outside a tokio runtime.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let stop = Attempt::stop_token().map_or_else(CancellationToken::new, |stop| stop.child_token());
    let _stop_when_dropped = stop.clone().drop_guard();
    let attempt = Attempt::detached(stop);
    let (span, subscriber) =
        (tracing::Span::current(), tracing::dispatcher::get_default(Clone::clone));
    let work = move || {
        tracing::dispatcher::with_default(&subscriber, || {
            span.in_scope(|| attempt.sync_scope(work))
        })
    };
    let watched = emit::current().map(BlockingWork::new);
    let thread = tokio::task::spawn_blocking(move || match watched {
        Some(watched) => watched.run(work),
        None => work(),
    });
    owned(thread).await.expect("the runtime is shutting down")
}

/// A branch's lane, for use from other tasks and threads. Get it from [`current`].
///
/// Once the branch has finished, its output is shown as the program's own, and other reports are ignored.
#[derive(Debug, Clone)]
pub struct Handle(Arc<LaneEmitter>);

impl Handle {
    /// Runs `future` in this lane, for code that the branch spawns.
    pub fn scope<F: Future>(&self, future: F) -> impl Future<Output = F::Output> + use<F> {
        Scoped::new(Some(self.0.clone()), future)
    }

    /// Runs `work` in this lane, for a thread that the branch starts.
    pub fn sync_scope<T>(&self, work: impl FnOnce() -> T) -> T {
        emit::within(Some(self.0.clone()), work)
    }

    /// See [`set_label`].
    pub fn set_label(&self, label: impl Display) {
        self.0.send(|branch| Kind::Label { branch, label: label.to_compact_string() });
    }

    /// See [`log`].
    pub fn log(&self, line: impl Display) {
        self.write(&format!("{line}\n"));
    }

    /// See [`write`](fn@write).
    pub fn write(&self, text: &str) {
        self.0.write(text);
    }

    /// See [`count`]. Unlike that function, this method does not charge a budget.
    pub fn count(&self, name: &str, amount: impl Amount) {
        let amount = amount.to_f64();
        // NaN and infinity are dropped, because the event log is JSON, which cannot hold them.
        if amount.is_finite() {
            self.0.send(|branch| Kind::Count {
                branch,
                counters: Counters::from_iter([(name.into(), amount)]),
            });
        }
    }

    /// See [`retry`].
    pub fn retry(&self, reason: impl Display) {
        self.retry_after(reason, Duration::ZERO);
    }

    /// See [`retry_partial`].
    pub fn retry_partial(&self, reason: impl Display) {
        self.retry_partial_after(reason, Duration::ZERO);
    }

    /// See [`retry_after`].
    pub fn retry_after(&self, reason: impl Display, backoff: Duration) {
        self.report_retry(reason, backoff, false);
    }

    /// See [`retry_partial_after`].
    pub fn retry_partial_after(&self, reason: impl Display, backoff: Duration) {
        self.report_retry(reason, backoff, true);
    }

    pub(crate) fn sink(&self) -> &Sink {
        self.0.sink()
    }

    pub(crate) fn id(&self) -> Option<Id> {
        self.0.id()
    }

    pub(crate) fn send(&self, kind: impl FnOnce(Id) -> Kind) {
        self.0.send(kind);
    }

    pub(super) fn report_retry(&self, reason: impl Display, backoff: Duration, partial: bool) {
        self.0.send(|branch| Kind::Retry {
            branch,
            reason: Some(reason.to_compact_string()),
            backoff: backoff.into(),
            partial,
        });
    }
}

/// A number for [`count`], or the cost of an item: any integer or float.
pub trait Amount {
    /// The nearest float.
    fn to_f64(self) -> f64;
}

macro_rules! amounts {
    ($($number:ty),*) => {$(
        impl Amount for $number {
            #[allow(clippy::cast_lossless, reason = "one cast serves all the types")]
            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
}

amounts!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, f32, f64);
