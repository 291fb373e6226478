//! Runs one piece of a caller's work: its span, panics, timeout and retries.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

use super::{Retry, Settings, Stop};
use crate::runtime::error::{BoxError, describe};
use crate::runtime::{Interruption, branch};

tokio::task_local! {
    static ATTEMPT: Attempt;
}

/// What running work can learn about itself, watched or not.
#[derive(Debug, Clone)]
pub struct Attempt {
    pub number: u32,
    pub stop: Option<CancellationToken>,
}

impl Attempt {
    pub fn current() -> Option<Self> {
        ATTEMPT.try_get().ok()
    }

    pub fn stop_token() -> Option<CancellationToken> {
        Self::current()?.stop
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
    retry: Option<Retry<E>>,
    timeout: Option<Duration>,
    /// Present if this fan-out can ask its branches to stop.
    pub stop: Option<Stop>,
    /// That of the branch in which the fan-out runs.
    outer_stop: Option<CancellationToken>,
    /// There is nothing to do but catch a panic.
    plain: bool,
}

impl<E: Into<BoxError>> Policy<E> {
    pub fn new(settings: &Settings<E>) -> Self {
        let outer = Attempt::current();
        let can_stop = settings.cancel.is_some() || settings.grace.is_some();
        let plain =
            outer.is_none() && !can_stop && settings.retry.is_none() && settings.timeout.is_none();
        let outer_stop = outer.and_then(|outer| outer.stop);
        let grace = settings.grace.unwrap_or_default();
        Self {
            retry: settings.retry.clone(),
            timeout: settings.timeout,
            stop: can_stop.then(|| Stop::inside(outer_stop.as_ref(), grace)),
            outer_stop,
            plain,
        }
    }

    /// The span of one step. `piece` is `None` on a main lane.
    #[inline]
    pub fn span(node: &str, piece: Option<Piece>) -> Span {
        let branch = piece.map(|piece| piece.branch);
        tracing::info_span!(target: "fanview::step", "step", node, branch)
    }

    /// Calls `work` once for each attempt.
    pub async fn run<T, Fut: Future<Output = Result<T, E>>>(
        &self,
        piece: Piece,
        span: Span,
        mut work: impl FnMut() -> Fut,
    ) -> Result<T, Failure<E>> {
        if self.plain && span.is_disabled() {
            catch_panic(&mut work).await
        } else {
            // Boxed, so that plain branches do not carry timers around.
            Box::pin(self.retrying(piece, work).instrument(span)).await
        }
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
                let retry = self.retry.as_ref().filter(|_| !self.is_stopping());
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
        let work = catch_panic(work);
        let seeing = move |stop| ATTEMPT.scope(Attempt { number, stop }, work);
        let Some(timeout) = self.timeout else {
            return seeing(self.visible_stop().cloned()).await;
        };
        let grace = self.stop.as_ref().map_or(Duration::ZERO, |stop| stop.grace);
        let stop = Stop::inside(self.visible_stop(), grace);
        stop.on(
            tokio::time::sleep(timeout),
            seeing(Some(stop.token.clone())),
        )
        .await
        .unwrap_or(Err(Failure::Interrupted(Interruption::TimedOut(timeout))))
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

async fn catch_panic<T, E, Fut: Future<Output = Result<T, E>>>(
    work: &mut impl FnMut() -> Fut,
) -> Result<T, Failure<E>> {
    // A future that panicked is dropped and never polled again, as tokio does with a task.
    match AssertUnwindSafe(async { work().await })
        .catch_unwind()
        .await
    {
        Ok(result) => result.map_err(Failure::Error),
        Err(panic) => Err(Failure::Interrupted(Interruption::from_panic(panic))),
    }
}
