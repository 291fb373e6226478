//! One attempt at a caller's work: what it can learn about itself, and how it can fail.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio_util::sync::CancellationToken;

use super::timer::{Held, Timer};
use crate::runtime::Interruption;
use crate::runtime::budget::Pass;
use crate::runtime::error::BoxError;

tokio::task_local! {
    static ATTEMPT: Attempt;
}

/// What running work can learn about itself, watched or not.
#[derive(Clone)]
pub struct Attempt {
    pub number: u32,
    /// Whether an error that is worth retrying would be retried.
    pub has_retry_left: bool,
    /// Whether a refusal would be retried without using up a retry.
    pub is_probing: bool,
    pub(super) stop: Option<CancellationToken>,
    /// Present if this attempt, or one around it, has a timeout.
    pub(super) timer: Option<Arc<Timer>>,
    /// Present if this attempt, or a call around it, draws on a budget.
    pub(in crate::runtime) pass: Option<Arc<Pass>>,
}

impl Default for Attempt {
    fn default() -> Self {
        Self {
            number: 1,
            has_retry_left: false,
            is_probing: false,
            stop: None,
            timer: None,
            pass: None,
        }
    }
}

impl Attempt {
    pub fn current() -> Option<Self> {
        ATTEMPT.try_get().ok()
    }

    pub(in crate::runtime) fn current_pass() -> Option<Arc<Pass>> {
        ATTEMPT.try_with(|attempt| attempt.pass.clone()).ok()?
    }

    /// The current attempt for work on another thread, which is told to stop through `stop`.
    pub fn detached(stop: CancellationToken) -> Self {
        Self { stop: Some(stop), timer: None, ..Self::current().unwrap_or_default() }
    }

    /// The token that asks the running work to stop. Calling this marks the attempt as listening for a
    /// stop, which earns it the grace period after a timeout.
    pub fn stop_token() -> Option<CancellationToken> {
        let Self { stop, timer, .. } = Self::current()?;
        timer.inspect(|timer| timer.note_listening());
        stop
    }

    /// Pauses the timeouts of the running attempt, and of the attempts around it, until the guard is
    /// dropped.
    pub fn hold_timeout() -> Option<Held> {
        Some(Self::current()?.timer?.hold())
    }

    pub fn scope<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        ATTEMPT.scope(self, work)
    }

    pub fn sync_scope<T>(self, work: impl FnOnce() -> T) -> T {
        ATTEMPT.sync_scope(self, work)
    }
}

/// Why an attempt gave no value.
pub enum Failure<E> {
    Error(E),
    Interrupted(Interruption),
}

impl<E> Failure<E> {
    pub fn into_cause(self, convert: impl FnOnce(E) -> BoxError) -> BoxError {
        match self {
            Self::Error(error) => convert(error),
            Self::Interrupted(interruption) => interruption.into(),
        }
    }
}

/// Awaits `work`, and turns a panic into a `Failure`.
#[inline]
pub fn attempt_once<T, E, F: Future<Output = Result<T, E>>>(work: F) -> Once<F> {
    Once { work }
}

pin_project_lite::pin_project! {
    pub struct Once<F> {
        #[pin]
        work: F,
    }
}

impl<T, E, F: Future<Output = Result<T, E>>> Future for Once<F> {
    type Output = Result<T, Failure<E>>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match catch_panic(|| self.project().work.poll(cx)) {
            Ok(poll) => poll.map_err(Failure::Error),
            Err(panic) => Poll::Ready(Err(Failure::Interrupted(panic))),
        }
    }
}

/// Runs `work` and catches its panic. `AssertUnwindSafe` is justified because work that panicked is dropped
/// and never polled again, as tokio does with a task.
#[inline]
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, Interruption> {
    catch_unwind(AssertUnwindSafe(work)).map_err(Interruption::from_panic)
}
