//! Runs one piece of a caller's work: its span, panics, timeout and retries.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::future::{Either, select};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Level};

use super::timer::{Held, Timer};
use super::{Retry, Settings, Stop};
use crate::runtime::error::{BoxError, describe};
use crate::runtime::{Interruption, branch};

const SPAN_TARGET: &str = "fanview::step";

tokio::task_local! {
    static ATTEMPT: Attempt;
}

/// What running work can learn about itself, watched or not.
#[derive(Debug, Clone)]
pub struct Attempt {
    pub number: u32,
    pub stop: Option<CancellationToken>,
    /// Present if this attempt, or one around it, has a timeout.
    timer: Option<Arc<Timer>>,
}

impl Attempt {
    pub fn current() -> Option<Self> {
        ATTEMPT.try_get().ok()
    }

    /// For work on another thread, which is told to stop through `stop`.
    pub fn detached(number: u32, stop: CancellationToken) -> Self {
        Self { number, stop: Some(stop), timer: None }
    }

    /// The token that asks the running work to stop. Whoever takes it counts as listening.
    pub fn stop_token() -> Option<CancellationToken> {
        let Self { stop, timer, .. } = Self::current()?;
        timer.inspect(|timer| timer.note_listening());
        stop
    }

    /// Holds the timeouts of the running work until the guard is dropped.
    pub fn hold_timeout() -> Option<Held> {
        Some(Self::current()?.timer?.hold())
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
    pub const CANCELLED: Self = Self::Interrupted(Interruption::Cancelled);

    pub fn into_cause(self, convert: impl FnOnce(E) -> BoxError) -> BoxError {
        match self {
            Self::Error(error) => convert(error),
            Self::Interrupted(interruption) => interruption.into(),
        }
    }
}

/// Which work is being attempted.
#[derive(Clone, Copy, Default)]
pub struct Piece {
    /// The branch's position in its fan-out.
    pub branch: usize,
    /// Earlier steps of the branch stand, so a retry redoes only part of it.
    pub partial: bool,
}

/// The rules for the attempts of one fan-out, or of one task's main lane.
pub struct Policy<E> {
    retry: Option<Arc<Retry<E>>>,
    timeout: Option<Duration>,
    /// Present if this fan-out can ask its branches to stop.
    pub stop: Option<Stop>,
    /// That of the branch in which the fan-out runs.
    outer_stop: Option<CancellationToken>,
    outer_timer: Option<Arc<Timer>>,
    /// There is nothing to do but catch a panic.
    plain: bool,
}

impl<E: Into<BoxError>> Policy<E> {
    pub fn new(settings: &Settings<E>) -> Self {
        let outer = Attempt::current();
        let can_stop = settings.cancel.is_some() || settings.grace.is_some();
        let plain =
            outer.is_none() && !can_stop && settings.retry.is_none() && settings.timeout.is_none();
        let (outer_stop, outer_timer) = outer.map_or((None, None), |it| (it.stop, it.timer));
        let grace = settings.grace.unwrap_or_default();
        Self {
            retry: settings.retry.clone(),
            timeout: settings.timeout,
            stop: can_stop.then(|| Stop::inside(outer_stop.as_ref(), grace)),
            outer_stop,
            outer_timer,
            plain,
        }
    }

    /// Whether [`run`](Self::run) would do no more than [`attempt_once`], at a higher cost.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.plain && !tracing::span_enabled!(target: SPAN_TARGET, Level::INFO)
    }

    /// Calls `work` once for each attempt, in a span. `piece` is `None` on a main lane.
    pub fn run<T, Fut: Future<Output = Result<T, E>>, Work: FnMut() -> Fut>(
        &self,
        node: &str,
        piece: Option<Piece>,
        work: Work,
    ) -> impl Future<Output = Result<T, Failure<E>>> {
        let branch = piece.map(|piece| piece.branch);
        let span = tracing::info_span!(target: SPAN_TARGET, "step", node, branch);
        self.retrying(piece.unwrap_or_default(), work).instrument(span)
    }

    async fn retrying<T, Fut: Future<Output = Result<T, E>>>(
        &self,
        piece: Piece,
        mut work: impl FnMut() -> Fut,
    ) -> Result<T, Failure<E>> {
        let mut number = 1;
        loop {
            let delay = {
                let failure = match self.attempt(number, &mut work).await {
                    Ok(value) => return Ok(value),
                    Err(Failure::Error(_)) if self.is_stopping() => return Err(Failure::CANCELLED),
                    Err(failure) => failure,
                };
                let asked_to_stop =
                    self.visible_stop().is_some_and(CancellationToken::is_cancelled);
                let retry = self.retry.as_ref().filter(|_| !asked_to_stop);
                let Some(delay) = retry.and_then(|it| it.delay(&failure, piece.branch, number))
                else {
                    return Err(failure);
                };
                if let Some(lane) = branch::current() {
                    let reason = describe(&*failure.into_cause(E::into));
                    lane.report_retry(reason, delay, piece.partial);
                }
                delay
            };
            self.back_off(delay).await.ok_or(Failure::CANCELLED)?;
            number += 1;
        }
    }

    async fn attempt<T, Fut: Future<Output = Result<T, E>>>(
        &self,
        number: u32,
        work: &mut impl FnMut() -> Fut,
    ) -> Result<T, Failure<E>> {
        let work = attempt_once(async { work().await });
        let seeing = move |stop, timer| ATTEMPT.scope(Attempt { number, stop, timer }, work);
        let outer = self.outer_timer.clone();
        let Some(timeout) = self.timeout else {
            return seeing(self.visible_stop().cloned(), outer).await;
        };
        let grace = self.stop.as_ref().map_or(Duration::ZERO, |stop| stop.grace);
        let stop = Stop::inside(self.visible_stop(), grace);
        let timer = Timer::start(outer);
        let work = pin!(seeing(Some(stop.token.clone()), Some(timer.clone())));
        let work = match select(work, pin!(timer.run_out(timeout))).await {
            Either::Left((result, _)) => return result,
            Either::Right(((), work)) => work,
        };
        stop.token.cancel();
        // A late success is kept, since another attempt would pay for the same work again.
        if timer.is_listening()
            && let Some(Ok(value)) = stop.wind_down(work).await
        {
            return Ok(value);
        }
        Err(Failure::Interrupted(Interruption::TimedOut(timeout)))
    }

    /// `None` if the branch is asked to stop meanwhile.
    async fn back_off(&self, delay: Duration) -> Option<()> {
        let waiting = async {
            if delay.is_zero() {
                tokio::task::yield_now().await;
            } else {
                tokio::time::sleep(delay).await;
            }
        };
        let stop = self.visible_stop().cloned().unwrap_or_default();
        stop.run_until_cancelled(waiting).await?;
        (!stop.is_cancelled()).then_some(())
    }

    fn visible_stop(&self) -> Option<&CancellationToken> {
        let own = self.stop.as_ref().map(|stop| &stop.token);
        own.or(self.outer_stop.as_ref())
    }

    pub fn is_stopping(&self) -> bool {
        self.stop.as_ref().is_some_and(|it| it.token.is_cancelled())
    }
}

/// Awaits `work`, whose panic is a failure.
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

/// Work that panicked is dropped and never polled again, as tokio does with a task.
#[inline]
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, Interruption> {
    catch_unwind(AssertUnwindSafe(work)).map_err(Interruption::from_panic)
}
