//! A fan-out in one expression: items in, an async closure, results in order.

use std::convert::Infallible;
use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use compact_str::ToCompactString;
use futures::Stream;
use futures::stream::Empty;
use tokio_util::sync::CancellationToken;

use super::error::{BoxError, Place};
use super::report::{self, numbered};
use super::schedule::{
    Ending, Failure, Launch, Leg, Piece, Policy, Results, Scheduler, Settings, attempt_once,
};
use super::{Interruption, NodeError, Retry, TaskError};
use crate::event::Text;

/// Prepares a branch for each item. All run at once unless there is a [limit](FanOut::limit).
///
/// ```
/// use std::time::Duration;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> anyhow::Result<()> {
/// let numbers = fanview::fan_out(["1", "22", "333"])
///     .limit(2)
///     .retry(fanview::Retry::exponential(3))
///     .timeout(Duration::from_secs(30))
///     .run(|text| async move { text.parse::<u32>() })
///     .await?;
/// assert_eq!(numbers, [1, 22, 333]);
/// # Ok(()) }
/// ```
pub fn fan_out<'a, Item, E>(items: impl IntoIterator<Item = Item>) -> FanOut<'a, Item, E> {
    FanOut::new(items.into_iter().collect(), None)
}

/// Like [`fan_out`], for items that arrive over time. The fan-out joins after the stream ends.
///
/// Up to 1,024 items are read ahead of the limit, and show as queued.
pub fn fan_out_stream<'a, S: Stream, E>(items: S) -> FanOut<'a, S::Item, E, S> {
    FanOut::new(Vec::new(), Some(items))
}

/// A fan-out that has not run yet. See [`fan_out`].
///
/// `E` is the error that the work returns: anything that converts into a boxed error, such as
/// `anyhow::Error` or a string.
#[must_use = "a fan-out does nothing until it is run"]
pub struct FanOut<'a, Item, E, More = Empty<Item>, Mode = FailFast, const SPAWNED: bool = false> {
    plan: Plan<'a, Item, E, More>,
    mode: PhantomData<Mode>,
}

type Label<'a, Item> = Box<dyn Fn(&Item) -> Text + Send + Sync + 'a>;

struct Plan<'a, Item, E, More> {
    items: Vec<Item>,
    more: Option<More>,
    label: Option<Label<'a, Item>>,
    /// Set along with the retries, so that only they need items to be `Clone`.
    copy: Option<fn(&Item) -> Item>,
    settings: Settings<E>,
}

impl<'a, Item, E, More, Mode, const SPAWNED: bool> FanOut<'a, Item, E, More, Mode, SPAWNED> {
    fn new(items: Vec<Item>, more: Option<More>) -> Self {
        Self::of(Plan {
            items,
            more,
            label: None,
            copy: None,
            settings: Settings::default(),
        })
    }

    fn of(plan: Plan<'a, Item, E, More>) -> Self {
        Self {
            plan,
            mode: PhantomData,
        }
    }

    /// Names the fan-out on the screen and in errors.
    pub fn name(mut self, name: impl Display) -> Self {
        self.plan.settings.name = Some(name.to_compact_string());
        self
    }

    /// Labels each branch, if anybody watches. The default is the item's position: `#0`, `#1`.
    pub fn label<L: Display>(mut self, label: impl Fn(&Item) -> L + Send + Sync + 'a) -> Self {
        self.plan.label = Some(Box::new(move |item| label(item).to_compact_string()));
        self
    }

    /// Runs at most this many branches at once. Zero is no limit.
    pub fn limit(mut self, limit: usize) -> Self {
        self.plan.settings.limit = limit;
        self
    }

    /// Runs a failed branch again, on a clone of its item.
    pub fn retry(mut self, retry: Retry<E>) -> Self
    where
        Item: Clone,
    {
        self.plan.settings.retry = Some(retry.into());
        self.plan.copy = Some(Item::clone);
        self
    }

    /// Fails an attempt that takes longer than this.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.plan.settings.timeout = Some(timeout);
        self
    }

    /// Stops the fan-out when `token` is cancelled.
    pub fn cancel_on(mut self, token: CancellationToken) -> Self {
        self.plan.settings.cancel = Some(token);
        self
    }

    /// Gives a branch this long to clean up before it is dropped, after a cancellation, its
    /// timeout or another branch's failure. It learns of that from [`crate::branch::cancelled`].
    pub fn grace(mut self, grace: Duration) -> Self {
        self.plan.settings.grace = Some(grace);
        self
    }

    /// Lets the other branches go on when one fails, and gives every branch's own result.
    pub fn keep_going(mut self) -> FanOut<'a, Item, E, More, KeepGoing, SPAWNED> {
        self.plan.settings.keep_going = true;
        FanOut::of(self.plan)
    }

    /// Runs each branch as a tokio task, on any core. Dropping the run aborts them.
    pub fn spawned(self) -> FanOut<'a, Item, E, More, Mode, true> {
        FanOut::of(self.plan)
    }
}

impl<Item, E, More, Mode> FanOut<'_, Item, E, More, Mode, false>
where
    E: Into<BoxError>,
    More: Stream<Item = Item>,
    Mode: OnFailure,
{
    /// Runs `work` on each item, inside the returned future, so `work` may borrow.
    ///
    /// The results are in the items' order. See [`FailFast`] and [`KeepGoing`] for their type.
    pub async fn run<T, Fut>(self, work: impl Fn(Item) -> Fut) -> Mode::Output<T>
    where
        Fut: Future<Output = Result<T, E>>,
    {
        let job = self.plan.job(work);
        let launch = |leg: Launch<Item>| leg.lane.run(job.branch(leg.index, leg.item));
        self.plan.run::<T, Mode, _>(&job.policy, launch).await
    }
}

impl<Item, E, More, Mode> FanOut<'_, Item, E, More, Mode, true>
where
    Item: Send + 'static,
    E: Into<BoxError> + Send + 'static,
    More: Stream<Item = Item>,
    Mode: OnFailure,
{
    /// Runs `work` on each item, in tokio tasks.
    ///
    /// The results are in the items' order. See [`FailFast`] and [`KeepGoing`] for their type.
    pub async fn run<T, Fut>(
        self,
        work: impl Fn(Item) -> Fut + Send + Sync + 'static,
    ) -> Mode::Output<T>
    where
        T: Send + 'static,
        Fut: Future<Output = Result<T, E>> + Send + 'static,
    {
        let job = Arc::new(self.plan.job(work));
        let launch = |Launch { index, item, lane }| {
            let job = job.clone();
            lane.spawn(async move { job.branch(index, item).await })
        };
        self.plan.run::<T, Mode, _>(&job.policy, launch).await
    }
}

impl<Item, E, More, Mode, const SPAWNED: bool> fmt::Debug
    for FanOut<'_, Item, E, More, Mode, SPAWNED>
{
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FanOut")
            .field("name", &self.plan.settings.name())
            .field("items", &self.plan.items.len())
            .finish_non_exhaustive()
    }
}

impl<Item, E: Into<BoxError>, More: Stream<Item = Item>> Plan<'_, Item, E, More> {
    fn job<Work>(&self, work: Work) -> Job<Item, E, Work> {
        Job {
            work,
            copy: self.copy,
            policy: Policy::new(&self.settings),
            name: self.settings.name().into(),
        }
    }

    async fn run<T, Mode: OnFailure, F: Future<Output = Leg<T, Item>>>(
        self,
        policy: &Policy<E>,
        launch: impl FnMut(Launch<Item>) -> F,
    ) -> Mode::Output<T> {
        let settings = &self.settings;
        let label = |index, item: &Item| match &self.label {
            Some(label) => label(item),
            None => numbered(index),
        };
        let mut scheduler = Scheduler::new(self.items, settings);
        scheduler.report_under(report::current(), settings);
        let more = pin!(self.more);
        let stop = policy.stop.as_ref();
        let running = scheduler.run(settings, stop, more.as_pin_mut(), label, launch);
        let error = match running.await {
            Ending::Joined | Ending::Paused => None,
            Ending::Cancelled(error) | Ending::Failed(TaskError::NodeError(error)) => Some(error),
            Ending::Failed(other) => Some(NodeError::other(other)),
        };
        Mode::output(scheduler.take_results(), error, settings.name())
    }
}

/// What the branches of one run share.
struct Job<Item, E, Work> {
    work: Work,
    copy: Option<fn(&Item) -> Item>,
    policy: Policy<E>,
    name: Text,
}

impl<Item, E: Into<BoxError>, Work> Job<Item, E, Work> {
    async fn branch<T, Fut>(&self, index: usize, item: Item) -> Leg<T, Item>
    where
        Work: Fn(Item) -> Fut,
        Fut: Future<Output = Result<T, E>>,
    {
        let result = if self.policy.is_plain() {
            attempt_once(async { (self.work)(item).await }).await
        } else {
            // Boxed, so that plain branches do not carry timers around.
            Box::pin(self.attempts(index, item)).await
        };
        match result {
            Ok(value) => Leg::Done(value),
            Err(failure) => Leg::failed(self.error(index, failure)),
        }
    }

    fn attempts<T, Fut>(
        &self,
        index: usize,
        item: Item,
    ) -> impl Future<Output = Result<T, Failure<E>>>
    where
        Work: Fn(Item) -> Fut,
        Fut: Future<Output = Result<T, E>>,
    {
        let mut item = Some(item);
        let attempt = move || {
            let item = match self.copy {
                Some(copy) => item.as_ref().map(copy),
                None => item.take(),
            };
            (self.work)(item.expect("without retries there is one attempt"))
        };
        let piece = Piece {
            branch: index,
            partial: false,
        };
        self.policy.run(&self.name, Some(piece), attempt)
    }

    #[cold]
    fn error(&self, index: usize, failure: Failure<E>) -> NodeError {
        // The item is gone by now, so only a lane knows its label.
        let label = report::current().map_or_else(|| numbered(index), |lane| lane.label());
        let place = Place::branch(&label, &self.name);
        NodeError::at(place, index, failure.into_cause(E::into))
    }
}

/// What a [`FanOut`] gives, which depends on what it does about a failed branch.
pub trait OnFailure {
    /// The output of a run whose branches give `T`.
    type Output<T>;

    #[doc(hidden)]
    fn output<T>(results: Results<T>, error: Option<NodeError>, name: &str) -> Self::Output<T>;
}

/// The default: the first failure drops the other branches. A run gives
/// `Result<Vec<T>, NodeError>`.
#[derive(Debug)]
pub struct FailFast;

impl OnFailure for FailFast {
    type Output<T> = Result<Vec<T>, NodeError>;

    fn output<T>(results: Results<T>, error: Option<NodeError>, _: &str) -> Self::Output<T> {
        let values = results.values.into_iter();
        match error {
            Some(error) => Err(error),
            // Unlike `flatten`, this reuses the allocation.
            None => Ok(values.map_while(|value| value).collect()),
        }
    }
}

/// Every branch runs to its end. A run gives `Ok(Vec<Result<T, NodeError>>)`, also when it is
/// cancelled, so that no finished work is lost.
///
/// The outer result cannot fail. It is there so that the run fits wherever a result is expected.
#[derive(Debug)]
pub struct KeepGoing;

impl OnFailure for KeepGoing {
    type Output<T> = Result<Vec<Result<T, NodeError>>, Infallible>;

    fn output<T>(results: Results<T>, _: Option<NodeError>, name: &str) -> Self::Output<T> {
        let mut failures = results.failures.into_iter().peekable();
        let cancelled = |index| {
            let place = Place::branch(&numbered(index), name);
            NodeError::at(place, index, Interruption::Cancelled.into())
        };
        let mut failure = |index| {
            let own = failures.next_if(|(failed, _)| *failed == index);
            own.map_or_else(|| cancelled(index), |(_, error)| error)
        };
        let values = results.values.into_iter().enumerate();
        Ok(values
            .map(|(index, value)| value.ok_or_else(|| failure(index)))
            .collect())
    }
}
