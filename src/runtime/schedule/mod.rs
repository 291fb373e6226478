//! The scheduler under both the graph and the short form.

mod admission;
mod attempt;
mod door;
mod policy;
mod pool;
mod queue;
mod results;
mod retry;
mod running;
mod scheduler;
mod slice;
mod spawned;
mod stop;
mod timer;
mod wakers;

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;
use tracing::instrument::WithSubscriber;

pub(super) use admission::Admission;
pub(crate) use attempt::Attempt;
pub(super) use attempt::{Failure, attempt_once, catch_panic};
pub(super) use policy::{Attempted, Policy};
pub use results::{Collect, Results};
pub use retry::Retry;
pub(super) use scheduler::{Describe, Ending, Scheduler};
pub(super) use spawned::owned;
use stop::Stop;

use super::emit::{LaneEmitter, Outcome, Scoped};
use super::{Budget, Interruption, NodeError, TaskError};
use crate::event::Text;

/// What a caller can ask of a fan-out. `E` is the error that its retries look at.
#[derive(Debug)]
pub(super) struct Settings<E> {
    pub name: Option<Text>,
    /// Zero is no limit.
    pub limit: usize,
    /// The fan-out's private budget, present if the limit is automatic or there is a checkpoint. With an
    /// automatic limit, `limit` is its maximum.
    pub own_limit: Option<Budget>,
    pub budget: Option<Budget>,
    pub sequential: bool,
    pub keep_going: bool,
    pub retry: Option<Arc<Retry<E>>>,
    pub timeout: Option<Duration>,
    pub cancel: Option<CancellationToken>,
    pub grace: Option<Duration>,
    /// How many items of a stream may wait for a slot.
    pub read_ahead: usize,
}

impl<E> Default for Settings<E> {
    fn default() -> Self {
        Self {
            name: None,
            limit: 0,
            own_limit: None,
            budget: None,
            sequential: false,
            keep_going: false,
            retry: None,
            timeout: None,
            cancel: None,
            grace: None,
            read_ahead: 1024,
        }
    }
}

impl<E> Settings<E> {
    pub fn set_limit(&mut self, limit: usize, is_automatic: bool) {
        self.limit = limit;
        self.own_limit = is_automatic.then(|| Budget::new().auto_limit(limit));
    }

    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or("fan-out")
    }
}

/// How a branch's future ended. A graph's branch gets a new future each time that the scheduler lets it go
/// on. In the short form, one future runs the whole branch.
#[repr(usize)] // With a one-byte tag, copies are misaligned and measurably slow.
pub(super) enum StepOutcome<T, Item> {
    Done(T),
    Failed(Box<TaskError>),
    /// The branch goes on from `item` when the scheduler lets it.
    Next {
        item: Item,
        takes_turns: bool,
    },
    /// The branch asks the run to pause, and goes on from `Item` after that.
    Pause(Item),
}

impl<T, Item> StepOutcome<T, Item> {
    #[cold]
    pub fn failed(error: impl Into<TaskError>) -> Self {
        Self::Failed(Box::new(error.into()))
    }

    fn outcome(&self) -> Option<Outcome> {
        match self {
            Self::Done(_) => Some(Outcome::OK),
            Self::Failed(error) => Some(Outcome::of_branch(error)),
            Self::Next { .. } | Self::Pause(_) => None,
        }
    }
}

/// A branch that the scheduler is about to start or continue. The caller makes the future to run from this.
pub(super) struct Launch<Item> {
    pub index: usize,
    pub item: Item,
    pub lane: StepLane,
}

/// The lane in which a launched branch runs, if anybody watches.
pub(super) struct StepLane(Option<Arc<LaneEmitter>>);

impl StepLane {
    /// Runs `work` inside the scheduler's own future.
    #[inline]
    pub fn run<T, Item, F: Future<Output = StepOutcome<T, Item>>>(self, work: F) -> Scoped<F> {
        Scoped::owning(self.0, work, StepOutcome::outcome)
    }

    /// Runs `work` as a tokio task, which is aborted if the returned future is dropped.
    pub fn spawn<T, Item, F>(self, work: F) -> impl Future<Output = StepOutcome<T, Item>> + Send
    where
        T: Send + 'static,
        Item: Send + 'static,
        F: Future<Output = StepOutcome<T, Item>> + Send + 'static,
    {
        let work = self.run(work);
        work.mark_ready();
        owned(tokio::spawn(work.in_current_span().with_current_subscriber())).map(|outcome| {
            outcome
                .unwrap_or_else(|| StepOutcome::failed(NodeError::other(Interruption::Cancelled)))
        })
    }
}
