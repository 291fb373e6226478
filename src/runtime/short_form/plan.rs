//! Puts a caller's items and closure on the scheduler.

use std::pin::pin;

use futures::Stream;

use super::OnFailure;
use crate::event::Text;
use crate::runtime::error::{BoxError, Place};
use crate::runtime::report::{self, numbered};
use crate::runtime::schedule::{
    Ending, Failure, Launch, Leg, Piece, Policy, Scheduler, Settings, attempt_once,
};
use crate::runtime::{NodeError, TaskError};

type Label<'a, Item> = Box<dyn Fn(&Item) -> Text + Send + Sync + 'a>;

pub struct Plan<'a, Item, E, More> {
    pub items: Vec<Item>,
    /// Where each item stood in the caller's list, if they start in another order.
    pub positions: Vec<usize>,
    pub more: Option<More>,
    pub label: Option<Label<'a, Item>>,
    /// Set along with the retries, so that only they need items to be `Clone`.
    pub copy: Option<fn(&Item) -> Item>,
    pub settings: Settings<E>,
}

impl<Item, E: Into<BoxError>, More: Stream<Item = Item>> Plan<'_, Item, E, More> {
    pub fn job<Work>(&self, work: Work) -> Job<Item, E, Work> {
        Job {
            work,
            copy: self.copy,
            policy: Policy::new(&self.settings),
            name: self.settings.name().into(),
        }
    }

    pub async fn run<T, Mode: OnFailure, F: Future<Output = Leg<T, Item>>>(
        self,
        policy: &Policy<E>,
        mut launch: impl FnMut(Launch<Item>) -> F,
    ) -> Mode::Output<T> {
        let settings = &self.settings;
        // The scheduler numbers branches as they start, but to the caller each is its item's position.
        let position = |index: usize| self.positions.get(index).copied().unwrap_or(index);
        let launch = |leg: Launch<Item>| launch(Launch { index: position(leg.index), ..leg });
        let label = |index, item: &Item| match &self.label {
            Some(label) => label(item),
            None => numbered(position(index)),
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
        Mode::output(scheduler.take_results().put_back(&self.positions), error, settings.name())
    }
}

/// What the branches of one run share.
pub struct Job<Item, E, Work> {
    work: Work,
    copy: Option<fn(&Item) -> Item>,
    pub policy: Policy<E>,
    name: Text,
}

impl<Item, E: Into<BoxError>, Work> Job<Item, E, Work> {
    pub async fn branch<T, Fut>(&self, index: usize, item: Item) -> Leg<T, Item>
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
        let piece = Piece { branch: index, partial: false };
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
