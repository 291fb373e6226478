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
    /// Work inside `outer` is also asked to stop when that is.
    pub fn inside(outer: Option<&CancellationToken>, grace: Duration) -> Self {
        let token = outer.map_or_else(CancellationToken::new, CancellationToken::child_token);
        Self { token, grace }
    }

    /// Stops `work`, and gives its output if that came in time.
    pub async fn wind_down<F: Future>(&self, work: F) -> Option<F::Output> {
        self.token.cancel();
        if self.grace.is_zero() {
            return None;
        }
        tokio::time::timeout(self.grace, work).await.ok()
    }

    /// Runs `work`, unless `signal` comes first. Then the error holds any late output.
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
