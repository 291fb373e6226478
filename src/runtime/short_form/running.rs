//! The ways to run a [`FanOut`]: to a list of results, or as a stream of them.

use futures::{FutureExt, Stream};

use super::on_failure::OnFailure;
use super::plan::Over;
use super::saving::Saves;
use super::{FanOut, ResultStream};
use crate::event::Text;
use crate::runtime::error::BoxError;
use crate::runtime::schedule::Results;

impl<Item, E, More, Mode, Saved> FanOut<'_, Item, E, More, Mode, false, Saved>
where
    E: Into<BoxError>,
    More: Stream<Item = Item>,
    Mode: OnFailure,
{
    /// Runs `work` on each item, inside the returned future, so `work` may borrow.
    ///
    /// The results are in the items' order. See [`FailFast`](crate::FailFast) and
    /// [`KeepGoing`](crate::KeepGoing) for their type.
    pub async fn run<T, Fut>(self, work: impl Fn(Item) -> Fut) -> Mode::Output<T>
    where
        Fut: Future<Output = Result<T, E>>,
        Saved: Saves<Item, T>,
    {
        let (name, results) =
            (self.plan.settings.name().into(), Results::with_capacity(self.plan.items.len()));
        output::<_, _, Mode>(self.plan.run_inline(work, self.saved, results).await, &name)
    }
}

impl<Item, E, More, Mode, Saved> FanOut<'_, Item, E, More, Mode, true, Saved>
where
    Item: Send + 'static,
    E: Into<BoxError> + Send + 'static,
    More: Stream<Item = Item>,
    Mode: OnFailure,
{
    /// Runs `work` on each item, in tokio tasks.
    ///
    /// The results are in the items' order. See [`FailFast`](crate::FailFast) and
    /// [`KeepGoing`](crate::KeepGoing) for their type.
    pub async fn run<T, Fut>(
        self,
        work: impl Fn(Item) -> Fut + Send + Sync + 'static,
    ) -> Mode::Output<T>
    where
        T: Send + 'static,
        Fut: Future<Output = Result<T, E>> + Send + 'static,
        Saved: Saves<Item, T> + Send + Sync + 'static,
    {
        let (name, results) =
            (self.plan.settings.name().into(), Results::with_capacity(self.plan.items.len()));
        output::<_, _, Mode>(self.plan.run_spawned(work, self.saved, results).await, &name)
    }
}

fn output<Item, T, Mode: OnFailure>(
    (ending, mut scheduler): Over<Item, Results<T>>,
    name: &Text,
) -> Mode::Output<T> {
    Mode::output(scheduler.results.complete(scheduler.queue.given), ending, name)
}

impl<Item, E, More, Mode, const SPAWNED: bool, Saved>
    FanOut<'static, Item, E, More, Mode, SPAWNED, Saved>
where
    Item: Clone + Send + 'static,
    E: Into<BoxError> + Send + 'static,
    More: Stream<Item = Item> + Send + 'static,
{
    /// Runs `work` on each item, and gives each item with its result as it finishes.
    ///
    /// A failure stops nothing, and dropping the stream stops everything. The fan-out runs as a tokio
    /// task, so calls go on while the reader is busy. No more start while 1,024 results are unread.
    ///
    /// ```
    /// use futures::StreamExt;
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let mut numbers = fanview::fan_out(["1", "two"]).stream(|text| async move { text.parse::<u32>() });
    /// while let Some((text, number)) = numbers.next().await {
    ///     println!("{text}: {number:?}");
    /// }
    /// # }
    /// ```
    pub fn stream<T, Fut>(
        self,
        work: impl Fn(Item) -> Fut + Send + Sync + 'static,
    ) -> ResultStream<Item, T>
    where
        T: Send + 'static,
        Fut: Future<Output = Result<T, E>> + Send + 'static,
        Saved: Saves<Item, T> + Send + Sync + 'static,
    {
        let most_unread = self.plan.settings.read_ahead;
        self.stream_with(most_unread, work)
    }

    /// Like [`stream`](Self::stream), but in the items' order. A result that is waiting for an earlier item
    /// counts as unread.
    pub fn stream_in_order<T, Fut>(
        self,
        work: impl Fn(Item) -> Fut + Send + Sync + 'static,
    ) -> ResultStream<Item, T>
    where
        T: Send + 'static,
        Fut: Future<Output = Result<T, E>> + Send + 'static,
        Saved: Saves<Item, T> + Send + Sync + 'static,
    {
        // With `longest_first`, the first item may be the last to start. A bound on unread results could
        // then deadlock: nothing could be read before that item, and that item could not start.
        let most_unread =
            if self.plan.positions.is_empty() { self.plan.settings.read_ahead } else { usize::MAX };
        self.stream_with(most_unread, work).in_order()
    }

    fn stream_with<T, Fut>(
        self,
        most_unread: usize,
        work: impl Fn(Item) -> Fut + Send + Sync + 'static,
    ) -> ResultStream<Item, T>
    where
        T: Send + 'static,
        Fut: Future<Output = Result<T, E>> + Send + 'static,
        Saved: Saves<Item, T> + Send + Sync + 'static,
    {
        let Self { mut plan, saved, .. } = self;
        plan.settings.keep_going = true;
        ResultStream::new(plan.settings.name().into(), most_unread, |outbox| {
            if SPAWNED {
                plan.run_spawned(work, saved, outbox).boxed()
            } else {
                plan.run_inline(work, saved, outbox).boxed()
            }
        })
    }
}
