//! Puts a caller's items and closure on the scheduler.

use std::pin::pin;
use std::sync::Arc;

use futures::Stream;

use super::saving::{Recalling, Saves};
use crate::event::{Counters, Text};
use crate::runtime::emit::{self, numbered};
use crate::runtime::error::{BoxError, Place};
use crate::runtime::schedule::{
    Admission, Attempted, Collect, Describe, Ending, Launch, Policy, Scheduler, Settings,
    StepOutcome, attempt_once,
};
use crate::runtime::{Budget, NodeError};

pub type Ask<'a, Item, Answer> = Box<dyn Fn(&Item) -> Answer + Send + Sync + 'a>;

/// What an error calls a branch that has no lane. It is boxed so that branches with no label stay small.
type ErrorLabel = Option<Box<Text>>;

pub struct Plan<'a, Item, E, More> {
    pub items: Vec<Item>,
    /// Where each item stood in the caller's list, if they start in another order.
    pub positions: Vec<usize>,
    pub more: Option<More>,
    pub about: About<'a, Item>,
    /// Clones an item for a retry. `FanOut::retry` sets this, so items need to be `Clone` only if there are
    /// retries.
    pub copy: Option<fn(&Item) -> Item>,
    pub settings: Settings<E>,
}

/// What the caller can tell of each item.
pub struct About<'a, Item> {
    pub label: Option<Ask<'a, Item, Text>>,
    pub weights: Vec<(Text, Ask<'a, Item, f64>)>,
}

impl<Item> Describe<Item> for About<'_, Item> {
    fn label(&self, index: usize, item: &Item) -> Text {
        self.label.as_ref().map_or_else(|| numbered(index), |label| label(item))
    }

    fn weights(&self, item: &Item) -> Counters {
        self.weights.iter().map(|(unit, weight)| (unit.clone(), weight(item))).collect()
    }
}

/// A fan-out that is over: how it ended, its results, and the items that never started.
pub type Over<Item, Collector> = (Ending, Scheduler<Item, Collector>);

impl<Item, E: Into<BoxError>, More: Stream<Item = Item>> Plan<'_, Item, E, More> {
    #[inline]
    pub fn job<T, Work, Saved: Saves<Item, T>>(
        &mut self,
        work: Work,
        saved: Saved,
    ) -> Job<Item, E, Work, Saved> {
        if Saved::KEEPS_RESULTS {
            // If a result cannot be saved, the fan-out is drained by closing its own budget, so it must
            // have one.
            let limit = self.settings.limit;
            self.settings.own_limit.get_or_insert_with(|| Budget::new().limit(limit));
        }
        let admission = Admission::of(&self.settings, emit::current().as_deref());
        Job {
            work,
            saved,
            copy: self.copy,
            policy: Policy::new(&self.settings, admission, E::into),
            name: self.settings.name().into(),
        }
    }

    /// Runs the branches inside the returned future.
    pub async fn run_inline<T, Fut, Collector: Collect<Item, T>, Saved: Saves<Item, T>>(
        mut self,
        work: impl Fn(Item) -> Fut,
        saved: Saved,
        results: Collector,
    ) -> Over<Item, Collector>
    where
        Fut: Future<Output = Result<T, E>>,
    {
        let job = self.job(work, saved);
        let launch = |Launch { index, item, lane }, label| lane.run(job.branch(index, item, label));
        self.run(&job.policy, &job.saved, results, launch).await
    }

    /// Runs the branches as tokio tasks.
    pub async fn run_spawned<T, Fut, Collector: Collect<Item, T>, Saved>(
        mut self,
        work: impl Fn(Item) -> Fut + Send + Sync + 'static,
        saved: Saved,
        results: Collector,
    ) -> Over<Item, Collector>
    where
        Item: Send + 'static,
        E: Send + 'static,
        T: Send + 'static,
        Fut: Future<Output = Result<T, E>> + Send + 'static,
        Saved: Saves<Item, T> + Send + Sync + 'static,
    {
        let job = Arc::new(self.job(work, saved));
        let launch = |Launch { index, item, lane }, label| {
            let job = job.clone();
            lane.spawn(async move { job.branch(index, item, label).await })
        };
        self.run(&job.policy, &job.saved, results, launch).await
    }

    async fn run<
        T,
        Collector: Collect<Item, T>,
        Saved: Saves<Item, T>,
        F: Future<Output = StepOutcome<T, Item>>,
    >(
        self,
        policy: &Policy<E>,
        saved: &Saved,
        results: Collector,
        mut launch: impl FnMut(Launch<Item>, ErrorLabel) -> F,
    ) -> Over<Item, Collector> {
        let Self { mut items, mut positions, more, about, settings, .. } = self;
        let (given, mut results) = (items.len(), Recalling { saved, results });
        if Saved::KEEPS_RESULTS {
            let position = |(index, item)| (positions.get(index).copied().unwrap_or(index), item);
            let numbered = items.into_iter().enumerate().map(position);
            (positions, items) =
                numbered.filter(|(index, item)| !results.knows(*index, item)).unzip();
            tuned(&settings).for_each(|budget| saved.teach(budget));
        }
        let mut scheduler = Scheduler::new(items, results, &settings);
        scheduler.queue.number(positions, given);
        scheduler.report_under(emit::current(), &settings);
        // The work consumes its item, so the label for an error message has to be made beforehand. A
        // watched branch skips this, because its lane already stores the label.
        let label = about.label.as_ref().filter(|_| scheduler.parent().is_none());
        let launch = |start: Launch<Item>| {
            let label = label.map(|label| Box::new(label(&start.item)));
            launch(start, label)
        };
        let ending =
            scheduler.run(&settings, policy, pin!(more).as_pin_mut(), &about, launch).await;
        if Saved::KEEPS_RESULTS {
            tuned(&settings).for_each(|budget| saved.learn_from(budget));
        }
        (ending, scheduler.map_results(|recalling| recalling.results))
    }
}

/// The automatic limit that the fan-out runs under: its own, or else that of its budget.
fn tuned<E>(settings: &Settings<E>) -> impl Iterator<Item = &Budget> {
    settings.own_limit.iter().chain(&settings.budget).filter(|budget| budget.is_tuned()).take(1)
}

/// What the branches of one run share.
pub struct Job<Item, E, Work, Saved> {
    work: Work,
    saved: Saved,
    copy: Option<fn(&Item) -> Item>,
    policy: Policy<E>,
    name: Text,
}

impl<Item, E: Into<BoxError>, Work, Saved> Job<Item, E, Work, Saved> {
    async fn branch<T, Fut>(
        &self,
        index: usize,
        item: Item,
        label: ErrorLabel,
    ) -> StepOutcome<T, Item>
    where
        Work: Fn(Item) -> Fut,
        Fut: Future<Output = Result<T, E>>,
        Saved: Saves<Item, T>,
    {
        let result = if self.policy.is_plain() {
            let result = attempt_once(async { (self.work)(item).await }).await;
            result.map_err(|failure| failure.into_cause(E::into))
        } else {
            // Boxed, so that the state for timeouts and retries does not enlarge the future of plain
            // branches.
            Box::pin(self.attempts(index, item)).await
        };
        match result {
            Ok(value) => {
                if let Err(why) = self.saved.save(index, &value) {
                    self.start_no_more(&why);
                }
                StepOutcome::Done(value)
            }
            Err(cause) => StepOutcome::failed(self.error(index, label, cause)),
        }
    }

    fn attempts<T, Fut>(
        &self,
        index: usize,
        item: Item,
    ) -> impl Future<Output = Result<T, BoxError>>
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
        let attempted = Attempted { branch: index, partial: false };
        self.policy.run(&self.name, Some(attempted), attempt)
    }

    /// Drains the fan-out after a result could not be saved. Further results would be paid for and then
    /// lost in a crash. The results so far are still returned.
    #[cold]
    fn start_no_more(&self, why: &str) {
        crate::branch::log(why);
        tracing::error!("{why}");
        self.policy.admission.as_ref().inspect(|admission| admission.own.close_because(why));
    }

    #[cold]
    fn error(&self, index: usize, label: ErrorLabel, cause: BoxError) -> NodeError {
        let label = emit::current()
            .map(|lane| lane.label())
            .or(label.map(|label| *label))
            .unwrap_or_else(|| numbered(index));
        NodeError::at(Place::branch(&label, &self.name), index, cause)
    }
}
