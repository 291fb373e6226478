use std::fmt::Display;
use std::time::Duration;

use compact_str::ToCompactString;

use super::cursor::Cursor;
use super::join::JoinDestination;
use super::transition::Action;
use super::{ConcurrencyModel, NodeId, TaskNode, Transition};
use crate::runtime::schedule::Settings;
use crate::runtime::{Budget, NodeError, Retry};

/// A fan-out that still needs its join. Only [`join_with`](Self::join_with) makes it a
/// [`Transition`].
#[derive(Debug)]
#[must_use]
pub struct FanOutTransition {
    plan: Box<Plan>,
    model: Option<ConcurrencyModel>,
}

#[derive(Debug)]
pub(super) struct Plan {
    pub branches: Vec<Cursor>,
    /// Gives the fan-out its default name, even if it has no branches.
    pub first_node: usize,
    pub settings: Settings<NodeError>,
    pub spawned: bool,
}

impl Transition {
    /// Begins a fan-out with one branch, which starts at this node.
    pub fn fan_out<T, Input>(node_id: &NodeId<T>, context: Input) -> FanOutTransition
    where
        T: TaskNode + ?Sized,
        Input: Into<T::Input>,
    {
        // Room is reserved because the caller will probably add more branches with `and`.
        FanOutTransition::of(node_id.id(), Vec::with_capacity(16)).and(node_id, context)
    }

    /// Begins a fan-out with a branch for each input. With none, the join runs at once.
    pub fn fan_out_each<T: TaskNode + ?Sized>(
        node_id: &NodeId<T>,
        inputs: impl IntoIterator<Item: Into<T::Input>>,
    ) -> FanOutTransition {
        let branches = inputs.into_iter().map(|input| Cursor::new(*node_id, input.into()));
        FanOutTransition::of(node_id.id(), branches.collect())
    }
}

impl FanOutTransition {
    fn of(first_node: usize, branches: Vec<Cursor>) -> Self {
        let plan =
            Box::new(Plan { branches, first_node, settings: Settings::default(), spawned: false });
        Self { plan, model: None }
    }

    /// Adds a branch, which starts at this node.
    #[inline]
    pub fn and<T, Input>(mut self, node_id: &NodeId<T>, context: Input) -> Self
    where
        T: TaskNode + ?Sized,
        Input: Into<T::Input>,
    {
        let branch = Cursor::new(*node_id, context.into());
        self.plan.branches.push(branch);
        self
    }

    /// Names the node that waits for all the branches: `node.join()` or `node.join_any()`.
    pub fn join_with<J: JoinDestination>(self, join_target: J) -> Transition {
        Transition { action: Action::FanOut(self.plan, join_target.into_join()), model: self.model }
    }

    /// Sets the concurrency model of the branches. The join node uses the task's default model.
    pub fn concurrency_model(mut self, concurrency_model: ConcurrencyModel) -> Self {
        self.model = Some(concurrency_model);
        self
    }

    /// Names the fan-out. The default is the label of its first branch's node.
    pub fn name(mut self, name: impl Display) -> Self {
        self.plan.settings.name = Some(name.to_compact_string());
        self
    }

    /// Lets at most this many branches be started and unfinished at once. Zero is no limit.
    ///
    /// A limit does not make the branches overlap. For that, use [`ConcurrencyModel::Parallel`].
    pub fn limit(mut self, limit: usize) -> Self {
        self.plan.settings.set_limit(limit, false);
        self
    }

    /// Finds how many steps to run at once, up to `most`. See
    /// [`FanOut::auto_limit`](crate::FanOut::auto_limit).
    pub fn auto_limit(mut self, most: usize) -> Self {
        self.plan.settings.set_limit(most, true);
        self
    }

    /// Counts each attempt at each step of a branch as one call against `budget`.
    pub fn budget(mut self, budget: &Budget) -> Self {
        self.plan.settings.budget = Some(budget.clone());
        self
    }

    /// Evaluates a branch's node again when the node fails. The branch's earlier steps are not repeated.
    pub fn retry(mut self, retry: Retry) -> Self {
        self.plan.settings.retry = Some(retry.into());
        self
    }

    /// Fails an attempt at any step of a branch that takes longer than this.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.plan.settings.timeout = Some(timeout);
        self
    }

    /// Overrides the task's [grace](crate::Task::with_grace) for these branches.
    pub fn grace(mut self, grace: Duration) -> Self {
        self.plan.settings.grace = Some(grace);
        self
    }

    /// Lets the other branches go on when one fails. The join node finds the failures in
    /// [`JoinInput::results`](crate::JoinInput::results).
    pub fn keep_going(mut self) -> Self {
        self.plan.settings.keep_going = true;
        self
    }

    /// Runs the branches as tokio tasks, on any core. This also makes them
    /// [`Parallel`](ConcurrencyModel::Parallel), unless a concurrency model is set on this fan-out.
    pub fn spawned(mut self) -> Self {
        self.plan.spawned = true;
        self.model.get_or_insert(ConcurrencyModel::Parallel);
        self
    }
}
