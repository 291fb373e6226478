//! One fan-out, from its opening to its join.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;

use futures::Stream;
use futures::future::OptionFuture;
use tokio_util::sync::CancellationToken;

use super::door::Door;
use super::queue::Queue;
use super::running::{Halt, Running};
use super::{Collect, Launch, Policy, Settings, StepOutcome};
use crate::event::{Counters, Text};
use crate::runtime::emit::{FanOutEmitter, LaneEmitter};
use crate::runtime::{Interruption, TaskError};

/// What the caller can tell of a branch before it starts.
pub trait Describe<Item> {
    fn label(&self, index: usize, item: &Item) -> Text;

    /// How much of each of a budget's counters the item is expected to use.
    fn weights(&self, _item: &Item) -> Counters {
        Counters::default()
    }
}

pub enum Ending {
    Joined,
    Paused,
    /// The fan-out was cancelled or drained. Branches that did not finish have neither a value nor a
    /// failure.
    Stopped(Interruption),
    Failed(TaskError),
}

/// The state of a fan-out. It holds no futures, so it can be kept while a graph is paused and then run
/// again.
pub struct Scheduler<Item, Collector> {
    pub queue: Queue<Item>,
    pub results: Collector,
    pub(super) group: Option<FanOutEmitter>,
}

impl<Item, Collector> Scheduler<Item, Collector> {
    pub fn new<E>(items: Vec<Item>, results: Collector, settings: &Settings<E>) -> Self {
        Self {
            results,
            queue: Queue::new(items, limit(settings), settings.sequential),
            group: None,
        }
    }

    /// Shows the fan-out under the lane `parent`. Any lanes that it had under an earlier watcher are
    /// cancelled.
    pub fn report_under<E>(&mut self, parent: Option<Arc<LaneEmitter>>, settings: &Settings<E>) {
        self.queue.forget_lanes();
        self.group = parent
            .map(|parent| FanOutEmitter::open(parent, &settings.name().into(), limit(settings)));
    }

    pub fn paused(&self) -> impl Iterator<Item = &Item> {
        self.queue.paused()
    }

    pub fn map_results<Other>(
        self,
        change: impl FnOnce(Collector) -> Other,
    ) -> Scheduler<Item, Other> {
        Scheduler { queue: self.queue, results: change(self.results), group: self.group }
    }

    /// The lane under which the fan-out is shown.
    pub fn parent(&self) -> Option<&LaneEmitter> {
        self.group.as_ref().map(FanOutEmitter::parent)
    }

    /// Runs the waiting branches and those that `more` brings, until the join or a pause.
    pub async fn run<T, E, F: Future<Output = StepOutcome<T, Item>>>(
        &mut self,
        settings: &Settings<E>,
        policy: &Policy<E>,
        more: Option<Pin<&mut impl Stream<Item = Item>>>,
        describe: &impl Describe<Item>,
        launch: impl FnMut(Launch<Item>) -> F,
    ) -> Ending
    where
        Collector: Collect<Item, T>,
    {
        self.queue.resume();
        self.queue.needs_no_permit = settings.own_limit.is_none() && settings.budget.is_none();
        let door = policy.admission.clone().map(|it| Box::new(Door::new(it, self.group.as_ref())));
        let mut running = Running::new(self, settings, door, more, describe, launch);
        let cancel = settings.cancel.as_ref();
        let cancelled = OptionFuture::from(cancel.map(CancellationToken::cancelled));
        let mut cancelled = pin!(cancelled);
        let halt = poll_fn(|cx| {
            if cancel.is_some() && cancelled.as_mut().poll(cx).is_ready() {
                return Poll::Ready(Err(Halt::Cancelled));
            }
            running.poll(cx)
        });
        let ending = match halt.await {
            Ok(()) => return running.conclude(),
            Err(Halt::Failed(error)) => Ending::Failed(*error),
            Err(Halt::Cancelled) => Ending::Stopped(Interruption::Cancelled),
        };
        running.stop();
        if let Some(stop) = &policy.stop {
            Box::pin(stop.wind_down(poll_fn(|cx| running.poll(cx)))).await;
        }
        ending
    }
}

fn limit<E>(settings: &Settings<E>) -> Option<usize> {
    (settings.limit > 0).then_some(settings.limit)
}
