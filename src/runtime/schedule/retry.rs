use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::attempt::Failure;
use crate::runtime::{Interruption, NodeError};

type Ask<E, Answer> = Option<Arc<dyn Fn(&E) -> Answer + Send + Sync>>;

/// Whether to try failed work again, and how long to wait first.
///
/// `E` is the error that the short form's closure returns, or [`NodeError`] in a graph. Errors
/// and timeouts are retried; panics and cancellations never are. Under a fixed limit, a
/// branch keeps its slot while it waits.
///
/// ```
/// use std::{io, time::Duration};
///
/// let retry = fanview::Retry::exponential(5)
///     .backoff(Duration::from_secs(1))
///     .when(|error: &io::Error| error.kind() == io::ErrorKind::ConnectionReset);
/// ```
#[must_use]
pub struct Retry<E = NodeError> {
    schedule: Schedule,
    worth_retrying: Ask<E, bool>,
    asked_delay: Ask<E, Option<Duration>>,
}

#[derive(Debug, Clone, Copy)]
struct Schedule {
    attempts: u32,
    first: Duration,
    longest: Duration,
    jitter: f64,
    seed: u64,
    after_timeout: bool,
}

impl<E> Retry<E> {
    /// Up to `attempts` in all. The backoff starts at 500 ms and doubles up to 30 s, less a
    /// jitter of up to a quarter.
    pub fn exponential(attempts: u32) -> Self {
        Self {
            schedule: Schedule {
                attempts,
                first: Duration::from_millis(500),
                longest: Duration::from_secs(30),
                jitter: 0.25,
                seed: 0,
                after_timeout: true,
            },
            worth_retrying: None,
            asked_delay: None,
        }
    }

    /// Up to `attempts` in all, always `backoff` apart.
    pub fn fixed(attempts: u32, backoff: Duration) -> Self {
        Self::exponential(attempts).backoff(backoff).max_backoff(backoff).jitter(0.0)
    }

    /// Sets the first backoff. If the maximum backoff is shorter than this, the maximum is raised to match.
    pub fn backoff(mut self, first: Duration) -> Self {
        self.schedule.first = first;
        self.schedule.longest = self.schedule.longest.max(first);
        self
    }

    /// Sets the longest backoff, at which the doubling stops.
    pub fn max_backoff(mut self, longest: Duration) -> Self {
        self.schedule.longest = longest;
        self
    }

    /// The share of each backoff, from 0 to 1, that may be taken off at random.
    pub fn jitter(mut self, share: f64) -> Self {
        self.schedule.jitter = share.clamp(0.0, 1.0);
        self
    }

    /// Seeds the jitter, which differs between branches but repeats from run to run.
    pub fn seed(mut self, seed: u64) -> Self {
        self.schedule.seed = seed;
        self
    }

    /// Retries only the errors that pass this test.
    pub fn when(mut self, test: impl Fn(&E) -> bool + Send + Sync + 'static) -> Self {
        self.worth_retrying = Some(Arc::new(test));
        self
    }

    /// Lets an error name its own delay, as `Retry-After` does. That delay replaces the backoff, with no
    /// jitter and no maximum.
    pub fn delay_from(
        mut self,
        delay: impl Fn(&E) -> Option<Duration> + Send + Sync + 'static,
    ) -> Self {
        self.asked_delay = Some(Arc::new(delay));
        self
    }

    /// Whether an attempt that timed out is retried. By default it is.
    pub fn after_timeout(mut self, retry: bool) -> Self {
        self.schedule.after_timeout = retry;
        self
    }

    pub(super) fn attempts(&self) -> u32 {
        self.schedule.attempts
    }

    /// Whether this failure is of a kind to retry.
    pub(super) fn wants(&self, failure: &Failure<E>) -> bool {
        match failure {
            Failure::Error(error) => self.worth_retrying.as_ref().is_none_or(|test| test(error)),
            Failure::Interrupted(Interruption::TimedOut(_)) => self.schedule.after_timeout,
            Failure::Interrupted(_) => false,
        }
    }

    pub(super) fn asked_delay(&self, failure: &Failure<E>) -> Option<Duration> {
        let Failure::Error(error) = failure else { return None };
        self.asked_delay.as_ref()?(error)
    }

    /// A branch's wait after so many failures.
    pub(super) fn backoff_after(&self, branch: usize, failures: u32) -> Duration {
        if failures == 0 { Duration::ZERO } else { self.schedule.backoff(branch, failures) }
    }
}

impl Schedule {
    fn backoff(&self, branch: usize, attempt: u32) -> Duration {
        let doubled = self.first.saturating_mul(2_u32.saturating_pow(attempt - 1));
        let full = doubled.min(self.longest);
        let mix = |seed: u64| fastrand::Rng::with_seed(seed).u64(..);
        let seed = mix(mix(self.seed) ^ branch as u64) ^ u64::from(attempt);
        let share = self.jitter * fastrand::Rng::with_seed(seed).f64();
        let taken_off = Duration::try_from_secs_f64(full.as_secs_f64() * share);
        full.saturating_sub(taken_off.unwrap_or_default())
    }
}

impl<E> Clone for Retry<E> {
    fn clone(&self) -> Self {
        Self {
            schedule: self.schedule,
            worth_retrying: self.worth_retrying.clone(),
            asked_delay: self.asked_delay.clone(),
        }
    }
}

impl<E> fmt::Debug for Retry<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Retry").field(&self.schedule).finish()
    }
}
