//! A fan-out in one expression: items in, an async closure, results in order.

mod on_failure;
mod plan;

use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use compact_str::ToCompactString;
use futures::Stream;
use futures::stream::Empty;
use tokio_util::sync::CancellationToken;

use on_failure::OnFailure;
pub use on_failure::{FailFast, KeepGoing};
use plan::Plan;

use super::Retry;
use super::branch::Amount;
use super::error::BoxError;
use super::schedule::{Launch, Settings};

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
/// By default up to 1,024 items are [read ahead](FanOut::read_ahead) of the limit.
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

impl<'a, Item, E, More, Mode, const SPAWNED: bool> FanOut<'a, Item, E, More, Mode, SPAWNED> {
    fn new(items: Vec<Item>, more: Option<More>) -> Self {
        Self::of(Plan {
            items,
            positions: Vec::new(),
            more,
            label: None,
            copy: None,
            settings: Settings::default(),
        })
    }

    fn of(plan: Plan<'a, Item, E, More>) -> Self {
        Self { plan, mode: PhantomData }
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

    /// Lets this many items of a [stream](fan_out_stream) wait for a slot, and show as queued.
    pub fn read_ahead(mut self, items: usize) -> Self {
        self.plan.settings.read_ahead = items.max(1);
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

    /// Gives a branch this long to clean up before it is dropped, after a cancellation or
    /// another branch's failure. It learns of that from [`crate::branch::cancelled`].
    ///
    /// After a timeout, only an attempt that listens for a stop, or that has run
    /// [blocking](crate::branch::blocking) work, gets the grace. A success within it is kept.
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

impl<Item, E, Mode, const SPAWNED: bool> FanOut<'_, Item, E, Empty<Item>, Mode, SPAWNED> {
    /// Starts the items with the highest `cost` first, so that no long one is left to run alone at
    /// the end. Any measure that grows with an item's time will do. Results keep the items' order.
    pub fn longest_first<Cost: Amount>(mut self, cost: impl Fn(&Item) -> Cost) -> Self {
        let Plan { items, positions, .. } = &mut self.plan;
        let with_cost = |(index, item): (usize, Item)| {
            (cost(&item).to_f64(), positions.get(index).copied().unwrap_or(index), item)
        };
        let mut costed: Vec<_> = items.drain(..).enumerate().map(with_cost).collect();
        costed.sort_by(|a, b| b.0.total_cmp(&a.0));
        (*positions, *items) =
            costed.into_iter().map(|(_, position, item)| (position, item)).unzip();
        self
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
