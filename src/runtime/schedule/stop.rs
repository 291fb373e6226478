//! Asking work to stop, and giving it time to do so.

use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, select};
use tokio_util::sync::CancellationToken;

/// How running work is stopped: it sees the token, and is dropped when the grace is over.
#[derive(Debug, Clone)]
pub struct Stop {
    pub token: CancellationToken,
    pub grace: Duration,
}

impl Stop {
    /// A stop for nested work. Its token is also cancelled when `outer` is cancelled.
    pub fn inside(outer: Option<&CancellationToken>, grace: Duration) -> Self {
        let token = outer.map_or_else(CancellationToken::new, CancellationToken::child_token);
        Self { token, grace }
    }

    /// Asks `work` to stop, and returns its output if it finishes within the grace period.
    pub async fn wind_down<F: Future>(&self, work: F) -> Option<F::Output> {
        self.token.cancel();
        if self.grace.is_zero() {
            return None;
        }
        tokio::time::timeout(self.grace, work).await.ok()
    }

    /// Runs `work`, and winds it down if `signal` completes first. In that case the result is `Err`, which
    /// holds the output if `work` finished within the grace period.
    pub async fn on<F: Future>(
        &self,
        signal: impl Future,
        work: F,
    ) -> Result<F::Output, Option<F::Output>> {
        match select(pin!(work), pin!(signal)).await {
            Either::Left((output, _)) => Ok(output),
            Either::Right((_, work)) => Err(self.wind_down(work).await),
        }
    }
}
