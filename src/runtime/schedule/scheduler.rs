//! One fan-out, from its opening to its join.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;

use futures::Stream;
use futures::future::OptionFuture;
use tokio_util::sync::CancellationToken;

use super::queue::Queue;
use super::running::{Halt, Running};
use super::{Launch, Leg, Settings, Stop};
use crate::event::Text;
use crate::runtime::error::Place;
use crate::runtime::report::{Group, Lane};
use crate::runtime::{Interruption, NodeError, TaskError};

/// What the branches gave, by position.
pub struct Results<T> {
    pub(in crate::runtime) values: Vec<Option<T>>,
    /// Those that a fan-out which keeps going set aside, in order.
    pub(in crate::runtime) failures: Vec<(usize, NodeError)>,
}

impl<T> Results<T> {
    /// Moves each result to the given position. With none given, they stay.
    pub(in crate::runtime) fn put_back(mut self, positions: &[usize]) -> Self {
        if !positions.is_empty() {
            let mut values: Vec<_> = positions.iter().map(|_| None).collect();
            for (value, &position) in self.values.into_iter().zip(positions) {
                values[position] = value;
            }
            for (index, _) in &mut self.failures {
                *index = positions[*index];
            }
            self.failures.sort_unstable_by_key(|(index, _)| *index);
            self.values = values;
        }
        self
    }
}

pub enum Ending {
    Joined,
    Paused,
    /// The outside token was cancelled. Branches with no result have neither value nor failure.
    Cancelled(NodeError),
    Failed(TaskError),
}

/// A fan-out. Between runs, which is while it is paused, it holds no future.
pub struct Scheduler<Item, T> {
    pub(super) queue: Queue<Item>,
    pub(super) results: Results<T>,
    pub(super) group: Option<Group>,
}

impl<Item, T> Scheduler<Item, T> {
    pub fn new<E>(items: Vec<Item>, settings: &Settings<E>) -> Self {
        Self {
            results: Results { values: Vec::with_capacity(items.len()), failures: Vec::new() },
            queue: Queue::new(items, limit(settings), settings.sequential),
            group: None,
        }
    }

    /// Opens the fan-out under `parent`. To an earlier watcher, it ends here.
    pub fn report_under<E>(&mut self, parent: Option<Arc<Lane>>, settings: &Settings<E>) {
        self.queue.forget_lanes();
        self.group =
            parent.map(|parent| Group::open(parent, &settings.name().into(), limit(settings)));
    }

    pub fn paused(&self) -> impl Iterator<Item = &Item> {
        self.queue.paused()
    }

    pub fn take_results(&mut self) -> Results<T> {
        let mut failures = std::mem::take(&mut self.results.failures);
        failures.sort_unstable_by_key(|(index, _)| *index);
        let mut values = std::mem::take(&mut self.results.values);
        values.resize_with(self.queue.started + self.queue.unstarted.len(), || None);
        Results { values, failures }
    }

    /// Runs the waiting branches and those that `more` brings, until the join or a pause.
    pub async fn run<E, F: Future<Output = Leg<T, Item>>>(
        &mut self,
        settings: &Settings<E>,
        stop: Option<&Stop>,
        more: Option<Pin<&mut impl Stream<Item = Item>>>,
        label: impl Fn(usize, &Item) -> Text,
        launch: impl FnMut(Launch<Item>) -> F,
    ) -> Ending {
        self.queue.resume();
        let mut running = Running::new(self, settings, more, label, launch);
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
            Err(Halt::Cancelled) => {
                let place = Place::fan_out(settings.name());
                Ending::Cancelled(NodeError::at(place, 0, Interruption::Cancelled.into()))
            }
        };
        running.start_no_more();
        if let Some(stop) = stop {
            Box::pin(stop.wind_down(poll_fn(|cx| running.poll(cx)))).await;
        }
        ending
    }
}

fn limit<E>(settings: &Settings<E>) -> Option<usize> {
    (settings.limit > 0).then_some(settings.limit)
}
