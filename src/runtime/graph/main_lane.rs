//! One run of a graph: its steps outside any fan-out, and what it keeps while it is paused.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::branches::{OpenFanOut, STEPS_IN_A_ROW};
use super::fan_out::Plan;
use super::join::Join;
use super::step::Step;
use super::table::{Entry, Table, wrong_input};
use super::transition::Action;
use super::{AnyValue, ConcurrencyModel, NodeArg, TaskRunOutcome, Transition, Value};
use crate::event::{Id, Kind, Text};
use crate::runtime::emit::{self, LaneEmitter, Outcome, OwnedLane, Scoped};
use crate::runtime::schedule::{Policy, Settings};
use crate::runtime::{Interruption, NodeError, TaskError};

/// A task's nodes and settings, without the state of any run.
#[derive(Default)]
pub struct Graph {
    /// Shared with spawned branches.
    pub table: Arc<Table>,
    pub start: Option<usize>,
    pub default_model: ConcurrencyModel,
    /// The main lane's name, cancellation and grace.
    pub settings: Settings<NodeError>,
}

pub struct Progress {
    node: usize,
    /// The input of `node`. `None` means the run's own input, which stays in the task so that a reset can
    /// use it again.
    input: Option<Value>,
    model: ConcurrencyModel,
    fan_out: Option<Box<OpenFanOut>>,
    /// This field is declared last, so that the main lane is dropped, and so finishes, after its branches.
    lane: Option<OwnedLane>,
}

impl Progress {
    pub fn at_start(node: usize, model: ConcurrencyModel) -> Self {
        Self { node, input: None, model, fan_out: None, lane: None }
    }

    /// The nodes that paused the run, or the one it will start with.
    pub fn current_nodes(&self) -> Vec<usize> {
        match &self.fan_out {
            Some(fan_out) => fan_out.paused_nodes().collect(),
            None => vec![self.node],
        }
    }

    /// Goes on until the run ends or pauses.
    pub async fn advance<Output: NodeArg>(
        &mut self,
        graph: &Graph,
        run_input: &AnyValue,
    ) -> Result<TaskRunOutcome<Output>, TaskError> {
        let parent = emit::current();
        self.report_under(parent.as_ref(), graph);
        let Some(lane) = self.lane.as_ref().map(OwnedLane::share) else {
            return self.follow(graph, run_input, None).await;
        };
        let work = async {
            let outcome = self.follow(graph, run_input, parent.as_ref()).await;
            match outcome {
                Ok(TaskRunOutcome::Paused) => self.send(|branch| Kind::Pause { branch }),
                _ => self.fan_out = None,
            }
            outcome
        };
        Box::pin(Scoped::owning(Some(lane), work, |outcome| match outcome {
            Ok(TaskRunOutcome::Completed(_)) => Some(Outcome::OK),
            Ok(TaskRunOutcome::Paused) => None,
            Err(error) => Some(Outcome::of_task(error)),
        }))
        .await
    }

    /// Shows the run under the lane `parent`. A run that resumes under the same parent keeps its lanes.
    /// Under a different parent, the old lanes are cancelled and new ones are opened.
    fn report_under(&mut self, parent: Option<&Arc<LaneEmitter>>, graph: &Graph) {
        if let (Some(lane), Some(parent)) = (&self.lane, parent)
            && lane.is_child_of(parent)
        {
            return lane.send(|branch| Kind::Resume { branch });
        }
        if let Some(fan_out) = &mut self.fan_out {
            fan_out.report_under(None);
        }
        self.lane = parent.map(|parent| {
            let label = graph.settings.name.clone().unwrap_or(Text::const_new("main"));
            parent.open_child(label, None, parent.sink.now(), Kind::Start)
        });
        if let Some(fan_out) = &mut self.fan_out {
            fan_out.report_under(parent.cloned());
        }
    }

    fn send(&self, kind: fn(Id) -> Kind) {
        if let Some(lane) = &self.lane {
            lane.send(kind);
        }
    }

    async fn follow<Output: NodeArg>(
        &mut self,
        graph: &Graph,
        run_input: &AnyValue,
        parent: Option<&Arc<LaneEmitter>>,
    ) -> Result<TaskRunOutcome<Output>, TaskError> {
        let policy = Policy::new(&graph.settings, None, |error| error.node_error);
        if self.fan_out.is_some() {
            self.send(|branch| Kind::Wait { branch });
        }
        loop {
            for _ in 0..STEPS_IN_A_ROW {
                if let Some(fan_out) = &mut self.fan_out {
                    let Some(payloads) = fan_out.run(&graph.table).await? else {
                        return Ok(TaskRunOutcome::Paused);
                    };
                    self.node = fan_out.join.node;
                    self.input = Some(payloads);
                    self.model = graph.default_model;
                    self.fan_out = None;
                }
                let entry = graph.table.get(self.node)?;
                let input = self.input.as_deref().unwrap_or(run_input);
                let evaluate = || Step::enter(entry, input, &policy, None);
                let Transition { action, model } = match &graph.settings.cancel {
                    None => evaluate().await,
                    Some(cancel) => Box::pin(unless_cancelled(cancel, &policy, evaluate)).await,
                };
                match action {
                    Action::Next { node, input } => {
                        self.node = node;
                        self.input = Some(input);
                        self.model = model.unwrap_or(self.model);
                    }
                    Action::FanOut(plan, join) => {
                        self.model = model.unwrap_or(self.model);
                        self.open(*plan, join, graph, parent)?;
                    }
                    last => return self.end_with(last, entry),
                }
            }
            tokio::task::yield_now().await;
        }
    }

    fn open(
        &mut self,
        mut plan: Plan,
        join: Join,
        graph: &Graph,
        parent: Option<&Arc<LaneEmitter>>,
    ) -> Result<(), TaskError> {
        let settings = &mut plan.settings;
        if settings.name.is_none() {
            let first = plan.branches.first();
            let node = first.map_or(plan.first_node, |cursor| cursor.node);
            settings.name = Some(graph.table.get(node)?.label.clone());
        }
        settings.sequential = self.model == ConcurrencyModel::Sequential;
        settings.cancel.clone_from(&graph.settings.cancel);
        settings.grace = settings.grace.or(graph.settings.grace);

        self.send(|branch| Kind::Wait { branch });
        self.input = None;
        let fan_out = self.fan_out.insert(Box::new(OpenFanOut::new(plan, join)));
        fan_out.report_under(parent.cloned());
        Ok(())
    }

    fn end_with<Output: NodeArg>(
        &self,
        action: Action,
        entry: &Entry,
    ) -> Result<TaskRunOutcome<Output>, TaskError> {
        let label = &entry.label;
        Err(match action {
            Action::Pause => return Ok(TaskRunOutcome::Paused),
            Action::Finish(output) => match output.downcast() {
                Ok(output) => return Ok(TaskRunOutcome::Completed(*output)),
                Err(_) => TaskError::TypeError(format!(
                    "`{label}` finished with something other than a `{}`; \
                     use this task's own `transitions_to_finish`",
                    std::any::type_name::<Output>()
                )),
            },
            Action::Fail(cause) => NodeError::at(entry.place(), self.node, cause).into(),
            Action::NodeFailed(error) => {
                NodeError::at(entry.place(), self.node, error.node_error).into()
            }
            Action::WrongInput(expected) => wrong_input(&entry.place(), expected),
            _ => TaskError::InvalidState(format!(
                "`{label}` leads to a join but ran outside any fan-out; \
                 reach it through `Transition::fan_out`"
            )),
        })
    }
}

/// Runs `step` unless the run is cancelled. If the cancellation comes during the step and the step still
/// ends within the grace period, its transition is kept.
async fn unless_cancelled<'a>(
    cancel: &CancellationToken,
    policy: &Policy<NodeError>,
    step: impl FnOnce() -> Step<'a>,
) -> Transition {
    let ended = match &policy.stop {
        Some(stop) if !cancel.is_cancelled() => {
            stop.on(cancel.cancelled(), step()).await.map_or_else(|late| late, Some)
        }
        _ => None,
    };
    ended.unwrap_or_else(|| Transition::error(Interruption::Cancelled))
}
