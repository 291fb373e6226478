//! A fan-out in one expression: items in, an async closure, results in order.

#[cfg(feature = "checkpoint")]
mod checkpoint;
mod on_failure;
mod plan;
mod running;
mod saving;
mod stream;

use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::time::Duration;

use compact_str::ToCompactString;
use futures::Stream;
use futures::stream::Empty;
use tokio_util::sync::CancellationToken;

#[cfg(feature = "checkpoint")]
pub use checkpoint::{Checkpoint, CheckpointError};
pub use on_failure::{FailFast, KeepGoing};
use plan::{About, Plan};
pub use saving::Unsaved;
pub use stream::ResultStream;

use super::branch::Amount;
use super::schedule::Settings;
use super::{Budget, Retry};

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
pub struct FanOut<
    'a,
    Item,
    E,
    More = Empty<Item>,
    Mode = FailFast,
    const SPAWNED: bool = false,
    Saved = Unsaved,
> {
    plan: Plan<'a, Item, E, More>,
    saved: Saved,
    mode: PhantomData<Mode>,
}

impl<Item, E, More> FanOut<'_, Item, E, More> {
    fn new(items: Vec<Item>, more: Option<More>) -> Self {
        let (about, settings) = (About { label: None, weights: Vec::new() }, Settings::default());
        Self::of(Plan { items, positions: Vec::new(), more, about, copy: None, settings }, Unsaved)
    }
}

impl<'a, Item, E, More, Mode, const SPAWNED: bool, Saved>
    FanOut<'a, Item, E, More, Mode, SPAWNED, Saved>
{
    fn of(plan: Plan<'a, Item, E, More>, saved: Saved) -> Self {
        Self { plan, saved, mode: PhantomData }
    }

    /// Names the fan-out on the screen and in errors.
    pub fn name(mut self, name: impl Display) -> Self {
        self.plan.settings.name = Some(name.to_compact_string());
        self
    }

    /// Labels each branch, if anybody watches. The default is the item's position: `#0`, `#1`.
    pub fn label<L: Display>(mut self, label: impl Fn(&Item) -> L + Send + Sync + 'a) -> Self {
        self.plan.about.label = Some(Box::new(move |item| label(item).to_compact_string()));
        self
    }

    /// Runs at most this many branches at once. Zero is no limit.
    pub fn limit(mut self, limit: usize) -> Self {
        self.plan.settings.set_limit(limit, false);
        self
    }

    /// Finds how many branches to run at once, up to `most`.
    ///
    /// The limit starts at four and climbs. It falls when errors say that a server refuses calls, as an
    /// HTTP 429 or 503 does, and it stops climbing where more at once only makes each call slower. If the
    /// server limits the rate of calls, starts are spaced out. After a `Retry-After`, nothing starts until
    /// that time is over.
    ///
    /// Give the fan-out a [`retry`](Self::retry) too. A refusal caused by the search for the limit is then
    /// retried without using up an attempt. With no retry policy, such a refusal fails its item.
    pub fn auto_limit(mut self, most: usize) -> Self {
        self.plan.settings.set_limit(most, true);
        self
    }

    /// Like `auto_limit`, but the caller supplies the budget that holds the limit, and so can read or bound
    /// it.
    pub(crate) fn auto_limit_of(mut self, own: Option<Budget>) -> Self {
        self.plan.settings.own_limit = own;
        self
    }

    /// Counts each attempt as one call against `budget`, which other fan-outs and calls may share.
    pub fn budget(mut self, budget: &Budget) -> Self {
        self.plan.settings.budget = Some(budget.clone());
        self
    }

    /// Says how much of the budget's counter `unit` an item is expected to use, such as its tokens.
    ///
    /// That much is reserved when an attempt starts, and then corrected to the amount that the attempt
    /// [counts](crate::branch::count).
    pub fn weight<W: Amount>(
        mut self,
        unit: &str,
        weight: impl Fn(&Item) -> W + Send + Sync + 'a,
    ) -> Self {
        self.plan.about.weights.push((unit.into(), Box::new(move |item| weight(item).to_f64())));
        self
    }

    /// Saves each success as it comes, and skips the items whose results the checkpoint already has. The
    /// saved results are returned along with the new ones.
    #[cfg(feature = "checkpoint")]
    pub fn checkpoint<T>(
        self,
        checkpoint: Checkpoint<T>,
    ) -> FanOut<'a, Item, E, More, Mode, SPAWNED, Checkpoint<T>>
    where
        Item: serde::Serialize,
    {
        FanOut::of(self.plan, checkpoint)
    }

    /// Lets this many items of a [stream](fan_out_stream) wait for a slot, and show as queued.
    ///
    /// The same number of [streamed results](Self::stream) may be unread before new branches stop starting.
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

    /// Gives a branch this long to clean up before it is dropped, after a cancellation or another branch's
    /// failure. The branch learns that it should stop from [`crate::branch::cancelled`].
    ///
    /// After a timeout, only an attempt that listens for a stop, or that has run
    /// [blocking](crate::branch::blocking) work, gets the grace. A success within it is kept.
    pub fn grace(mut self, grace: Duration) -> Self {
        self.plan.settings.grace = Some(grace);
        self
    }

    /// Lets the other branches go on when one fails, and gives every branch's own result.
    pub fn keep_going(mut self) -> FanOut<'a, Item, E, More, KeepGoing, SPAWNED, Saved> {
        self.plan.settings.keep_going = true;
        FanOut::of(self.plan, self.saved)
    }

    /// Runs each branch as a tokio task, on any core. Dropping the run aborts them.
    pub fn spawned(self) -> FanOut<'a, Item, E, More, Mode, true, Saved> {
        FanOut::of(self.plan, self.saved)
    }
}

impl<Item, E, Mode, const SPAWNED: bool, Saved>
    FanOut<'_, Item, E, Empty<Item>, Mode, SPAWNED, Saved>
{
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

impl<Item, E, More, Mode, const SPAWNED: bool, Saved> fmt::Debug
    for FanOut<'_, Item, E, More, Mode, SPAWNED, Saved>
{
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FanOut")
            .field("name", &self.plan.settings.name())
            .field("items", &self.plan.items.len())
            .finish_non_exhaustive()
    }
}
