//! The branches of a graph's fan-out, from their first node to the join.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::stream::Empty;

use super::cursor::Cursor;
use super::fan_out::Plan;
use super::join::{Join, WrongPayload};
use super::step::Step;
use super::table::{Entry, Table, wrong_input};
use super::transition::Action;
use super::{ConcurrencyModel, Transition, Value};
use crate::event::Text;
use crate::runtime::emit::{self, LaneEmitter, numbered};
use crate::runtime::error::Place;
use crate::runtime::schedule::{
    Admission, Attempted, Describe, Ending, Launch, Policy, Results, Scheduler, Settings,
    StepOutcome,
};
use crate::runtime::{NodeError, TaskError};

/// The most steps that run without yielding. Otherwise a loop of nodes that never wait would keep the
/// thread from all other work.
pub const STEPS_IN_A_ROW: u16 = 1024;

/// A fan-out that has begun and not joined.
pub struct OpenFanOut {
    scheduler: Scheduler<Cursor, Results<Value>>,
    settings: Settings<NodeError>,
    spawned: bool,
    /// Whether the branches start at different nodes.
    mixed: bool,
    pub join: Join,
}

impl OpenFanOut {
    pub fn new(plan: Plan, join: Join) -> Self {
        let mut starts = plan.branches.iter().map(|cursor| cursor.node);
        let results = Results::with_capacity(plan.branches.len());
        Self {
            mixed: starts.any(|node| node != plan.first_node),
            scheduler: Scheduler::new(plan.branches, results, &plan.settings),
            settings: plan.settings,
            spawned: plan.spawned,
            join,
        }
    }

    pub fn report_under(&mut self, parent: Option<Arc<LaneEmitter>>) {
        self.scheduler.report_under(parent, &self.settings);
    }

    pub fn paused_nodes(&self) -> impl Iterator<Item = usize> {
        self.scheduler.paused().map(|cursor| cursor.node)
    }

    /// Gives the join node's input, or `None` if the run pauses.
    pub async fn run(&mut self, table: &Arc<Table>) -> Result<Option<Value>, TaskError> {
        let settings = &self.settings;
        let admission = Admission::of(settings, self.scheduler.parent());
        let shared = Shared {
            table: table.clone(),
            policy: Policy::new(settings, admission, |error| error.node_error),
            name: settings.name().into(),
            mixed: self.mixed,
            join: self.join.node,
            sequential: settings.sequential,
            pausing: AtomicBool::new(false),
        };
        let ending = if self.spawned {
            let shared = Arc::new(shared);
            let launch = |Launch { index, item, lane }| {
                let shared = shared.clone();
                lane.spawn(async move { shared.run_steps(index, item).await })
            };
            shared.schedule(&mut self.scheduler, settings, launch).await
        } else {
            let launch =
                |start: Launch<Cursor>| start.lane.run(shared.run_steps(start.index, start.item));
            shared.schedule(&mut self.scheduler, settings, launch).await
        };
        match ending {
            Ending::Joined => self.join_input(table).map(Some),
            Ending::Paused => Ok(None),
            Ending::Stopped(why) => {
                Err(NodeError::at(Place::fan_out(settings.name()), 0, why.into()).into())
            }
            Ending::Failed(error) => Err(error),
        }
    }

    fn join_input(&mut self, table: &Table) -> Result<Value, TaskError> {
        let join = &table.get(self.join.node)?.label;
        let gathered =
            (self.join.gather)(self.scheduler.results.complete(self.scheduler.queue.given));
        gathered.map_err(|WrongPayload { branch, expected }| {
            let place = Place::branch(&numbered(branch), self.settings.name());
            TaskError::InvalidState(format!(
                "{place} did not deliver the `{expected}` that `{join}` joins; a branch cannot \
                 finish the task, so route it to the join and finish from there"
            ))
        })
    }
}

/// What the branches share while they run.
struct Shared {
    table: Arc<Table>,
    policy: Policy<NodeError>,
    name: Text,
    mixed: bool,
    join: usize,
    sequential: bool,
    pausing: AtomicBool,
}

impl Shared {
    fn schedule<F: Future<Output = StepOutcome<Value, Cursor>>>(
        &self,
        scheduler: &mut Scheduler<Cursor, Results<Value>>,
        settings: &Settings<NodeError>,
        launch: impl FnMut(Launch<Cursor>) -> F,
    ) -> impl Future<Output = Ending> {
        let no_more = None::<Pin<&mut Empty<Cursor>>>;
        scheduler.run(settings, &self.policy, no_more, self, launch)
    }

    fn takes_turns(&self, cursor: &Cursor) -> bool {
        let sequential = |model| model == ConcurrencyModel::Sequential;
        cursor.model().map_or(self.sequential, sequential)
    }

    /// Runs a branch's steps until the branch ends, pauses, or must let the scheduler decide who goes next.
    ///
    /// Every running branch stores one of these futures, so few variables are kept alive across the await.
    #[allow(clippy::manual_async_fn, reason = "that would store the arguments twice")]
    fn run_steps(
        &self,
        index: usize,
        mut cursor: Cursor,
    ) -> impl Future<Output = StepOutcome<Value, Cursor>> {
        async move {
            let has_turn = self.takes_turns(&cursor);
            for _ in 0..STEPS_IN_A_ROW {
                let step = {
                    let attempted = Attempted { branch: index, partial: cursor.has_moved() };
                    match self.table.get(cursor.node) {
                        Ok(entry) => {
                            Step::enter(entry, &*cursor.input, &self.policy, Some(attempted))
                        }
                        Err(error) => return StepOutcome::failed(error),
                    }
                };
                let Transition { action, model } = step.await;
                let entry = &self.table[cursor.node];
                match action {
                    Action::Next { node, input } => cursor.move_on(entry, node, input, model),
                    Action::Arrive { join, payload } if join == self.join => {
                        return StepOutcome::Done(payload);
                    }
                    Action::Finish(payload) => return StepOutcome::Done(payload),
                    Action::Pause => {
                        self.pausing.store(true, Ordering::Relaxed);
                        return StepOutcome::Pause(cursor);
                    }
                    other => {
                        return StepOutcome::failed(self.failure(other, entry, index, &cursor));
                    }
                }
                let halted = self.pausing.load(Ordering::Relaxed) || self.policy.is_stopping();
                if halted || has_turn || self.takes_turns(&cursor) {
                    break;
                }
            }
            StepOutcome::Next { takes_turns: self.takes_turns(&cursor), item: cursor }
        }
    }

    #[cold]
    fn failure(&self, action: Action, entry: &Entry, index: usize, cursor: &Cursor) -> TaskError {
        let label = emit::current().map_or_else(|| self.label(index, cursor), |lane| lane.label());
        let mut place = Place::branch(&label, &self.name);
        if entry.label != self.name && entry.label != label {
            place = entry.place().within(&place);
        }
        let name = |node| self.table.get(node).map_or("?", |entry| &entry.label);
        let ours = name(self.join);
        match action {
            Action::Fail(cause) => NodeError::at(place, cursor.node, cause).into(),
            Action::NodeFailed(error) => NodeError::at(place, cursor.node, error.node_error).into(),
            Action::WrongInput(expected) => wrong_input(&place, expected),
            Action::Arrive { join, .. } => TaskError::InvalidState(format!(
                "{place} joins `{}`, but its fan-out joins `{ours}`; use the same join in both",
                name(join)
            )),
            _ => TaskError::InvalidState(format!(
                "{place} cannot fan out before it has joined; fan out again from `{ours}`, \
                 or run `fanview::fan_out` inside the node"
            )),
        }
    }
}

impl Describe<Cursor> for Shared {
    /// A branch with no label is named after its first node if the branches start at different nodes, and
    /// is numbered otherwise.
    fn label(&self, index: usize, cursor: &Cursor) -> Text {
        let (node, input) = cursor.origin();
        let Ok(entry) = self.table.get(node) else {
            return numbered(index);
        };
        match entry.branch_label.as_ref().and_then(|label| label(input?)) {
            Some(label) => label,
            None if self.mixed => entry.label.clone(),
            None => numbered(index),
        }
    }
}
