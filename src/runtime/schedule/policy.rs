//! Runs one graph step or one short-form branch, with its tracing span, admission, timeout and retries.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{Either, OptionFuture, select};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Level};

use super::timer::Timer;
use super::{Admission, Attempt, Failure, Retry, Settings, Stop, attempt_once};
use crate::runtime::budget::Verdict;
use crate::runtime::error::{BoxError, describe, was_not_started};
use crate::runtime::{Interruption, branch};

const SPAN_TARGET: &str = "fanview::step";
/// How many refusals of one item are blamed on an automatic limit, and so use up no retry. An item that is
/// refused more often is probably refused because of its content, not because of load.
const MOST_EXCUSED: u32 = 10;

/// Which work is being attempted.
#[derive(Clone, Copy, Default)]
pub struct Attempted {
    /// The branch's position in its fan-out.
    pub branch: usize,
    /// Whether the branch has completed earlier steps, so that a retry redoes only part of its work.
    pub partial: bool,
}

/// The rules for the attempts of one fan-out, or of one task's main lane.
pub struct Policy<E> {
    retry: Option<Arc<Retry<E>>>,
    timeout: Option<Duration>,
    /// Present if this fan-out can ask its branches to stop.
    pub stop: Option<Stop>,
    pub admission: Option<Arc<Admission>>,
    /// The attempt that this fan-out runs inside, or the default if it is not nested.
    outer: Attempt,
    /// Takes the cause out of the work's error.
    cause_of: fn(E) -> BoxError,
    /// Whether there is no retry, timeout, admission, stop signal or outer attempt, so that an attempt only
    /// needs its panic caught.
    plain: bool,
}

impl<E> Policy<E> {
    #[inline]
    pub fn new(
        settings: &Settings<E>,
        admission: Option<Arc<Admission>>,
        cause_of: fn(E) -> BoxError,
    ) -> Self {
        let outer = Attempt::current();
        let can_stop = settings.cancel.is_some() || settings.grace.is_some();
        let has_rules =
            settings.retry.is_some() || settings.timeout.is_some() || admission.is_some();
        let plain = outer.is_none() && !can_stop && !has_rules;
        let (outer, grace) = (outer.unwrap_or_default(), settings.grace.unwrap_or_default());
        Self {
            retry: settings.retry.clone(),
            timeout: settings.timeout,
            stop: can_stop.then(|| Stop::inside(outer.stop.as_ref(), grace)),
            admission,
            outer,
            cause_of,
            plain,
        }
    }

    /// Whether [`run`](Self::run) would do no more than [`attempt_once`], at a higher cost.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.plain && !tracing::span_enabled!(target: SPAN_TARGET, Level::INFO)
    }

    /// Calls `work` once for each attempt, inside a tracing span. `attempted` says which branch the work
    /// belongs to, and is `None` on a main lane.
    pub fn run<T, Fut: Future<Output = Result<T, E>>, Work: FnMut() -> Fut>(
        &self,
        node: &str,
        attempted: Option<Attempted>,
        work: Work,
    ) -> impl Future<Output = Result<T, BoxError>> {
        let branch = attempted.map(|attempted| attempted.branch);
        let span = tracing::info_span!(target: SPAN_TARGET, "step", node, branch);
        self.retrying(attempted.unwrap_or_default(), work).instrument(span)
    }

    async fn retrying<T, Fut: Future<Output = Result<T, E>>>(
        &self,
        attempted: Attempted,
        mut work: impl FnMut() -> Fut,
    ) -> Result<T, BoxError> {
        // `counted` is how many failures have used up an attempt. `excused` is how many have not, because
        // they were refusals blamed on an automatic limit.
        let (mut counted, mut excused, mut demand) = (0, 0, None);
        loop {
            let admitted = match &self.admission {
                Some(it) if let Some(admitted) = it.take_prepared(attempted.branch) => {
                    Some(admitted)
                }
                // Boxed, so that this wait does not enlarge the future in fan-outs that have no admission.
                Some(it) => Some(Box::pin(self.unless_stopped(it.enter(demand.take()))).await?),
                None => None,
            };
            let has_retry = |after| self.retry.as_ref().is_some_and(|it| it.attempts() > after);
            let is_probing = admitted.as_ref().is_some_and(|it| it.is_probing)
                && has_retry(1)
                && excused < MOST_EXCUSED;
            let attempt = Attempt {
                number: counted + excused + 1,
                has_retry_left: has_retry(counted + 1),
                is_probing,
                stop: self.visible_stop().cloned(),
                timer: self.outer.timer.clone(),
                pass: admitted
                    .as_ref()
                    .and_then(|it| it.shared.clone())
                    .or_else(|| self.outer.pass.clone()),
            };
            let delay = {
                let failure = match self.attempt(attempt, &mut work).await {
                    Ok(value) => {
                        admitted.map(|it| it.end(Verdict::Succeeded, has_retry(1)));
                        return Ok(value);
                    }
                    Err(Failure::Error(_)) if self.is_stopping() => {
                        return Err(Interruption::Cancelled.into());
                    }
                    Err(failure) => failure,
                };
                let asked_to_stop =
                    self.visible_stop().is_some_and(CancellationToken::is_cancelled);
                let retry = self.retry.as_ref().filter(|it| !asked_to_stop && it.wants(&failure));
                let asked = retry.and_then(|it| it.asked_delay(&failure));
                let cause = failure.into_cause(self.cause_of);
                let verdict = admitted
                    .as_ref()
                    .map(|_| Verdict::of_error(&*cause, asked))
                    .unwrap_or_default();
                let is_excused = is_probing && matches!(verdict, Verdict::Refused { .. });
                *(if is_excused { &mut excused } else { &mut counted }) += 1;
                let retry = retry.filter(|it| it.attempts() > counted && !was_not_started(&*cause));
                demand = admitted.map(|it| it.end(verdict, retry.is_some()));
                let Some(retry) = retry else { return Err(cause) };
                // The backoff is kept short after a refusal that the automatic limit caused, because the
                // limit already delays the next start.
                let backoffs = if is_excused { (excused - 1).min(2) } else { counted };
                let delay =
                    asked.unwrap_or_else(|| retry.backoff_after(attempted.branch, backoffs));
                if let Some(lane) = branch::current() {
                    lane.report_retry(describe(&*cause), delay, attempted.partial);
                }
                delay
            };
            Box::pin(self.unless_stopped(self.back_off(delay))).await?;
        }
    }

    async fn attempt<T, Fut: Future<Output = Result<T, E>>>(
        &self,
        mut attempt: Attempt,
        work: &mut impl FnMut() -> Fut,
    ) -> Result<T, Failure<E>> {
        let work = attempt_once(async { work().await });
        let Some(timeout) = self.timeout else { return attempt.scope(work).await };
        let grace = self.stop.as_ref().map_or(Duration::ZERO, |stop| stop.grace);
        let stop = Stop::inside(self.visible_stop(), grace);
        let timer = Timer::start(attempt.timer.take());
        (attempt.stop, attempt.timer) = (Some(stop.token.clone()), Some(timer.clone()));
        let work = pin!(attempt.scope(work));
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

    async fn back_off(&self, delay: Duration) -> Result<(), Interruption> {
        if delay.is_zero() {
            tokio::task::yield_now().await;
            return Ok(());
        }
        tokio::select! {
            biased;
            Some(why) = OptionFuture::from(self.admission.as_ref().map(|it| it.closed())) => Err(why),
            () = tokio::time::sleep(delay) => Ok(()),
        }
    }

    /// Ends a wait between attempts if the branch is asked to stop.
    async fn unless_stopped<T>(
        &self,
        wait: impl Future<Output = Result<T, Interruption>>,
    ) -> Result<T, Interruption> {
        let Some(stop) = self.visible_stop() else { return wait.await };
        let waited = stop.run_until_cancelled(wait).await.filter(|_| !stop.is_cancelled());
        waited.unwrap_or(Err(Interruption::Cancelled))
    }

    fn visible_stop(&self) -> Option<&CancellationToken> {
        let own = self.stop.as_ref().map(|stop| &stop.token);
        own.or(self.outer.stop.as_ref())
    }

    pub fn is_stopping(&self) -> bool {
        self.stop.as_ref().is_some_and(|it| it.token.is_cancelled())
    }
}
