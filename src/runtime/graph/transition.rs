use std::error::Error;
use std::marker::PhantomData;

use super::fan_out::Plan;
use super::join::Join;
use super::{NodeId, TaskNode, Value};
use crate::runtime::NodeError;
use crate::runtime::error::BoxError;

/// Whether the branches of a fan-out overlap.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[repr(usize)] // Stored beside `Action` in `Transition`, and word-sized for the same reason.
pub enum ConcurrencyModel {
    /// One node at a time. After each, its branch goes to the back of the queue.
    #[default]
    Sequential,
    /// Branches overlap while they wait. They share one thread unless they are spawned.
    Parallel,
}

/// What a run does after a node.
#[derive(Debug)]
#[must_use]
pub struct Transition {
    pub(super) action: Action,
    pub(super) model: Option<ConcurrencyModel>,
}

#[derive(Debug)]
#[repr(usize)] // With a one-byte tag, copies are misaligned and measurably slow.
pub(super) enum Action {
    Next {
        node: usize,
        input: Value,
    },
    FanOut(Box<Plan>, Join),
    Arrive {
        join: usize,
        payload: Value,
    },
    Finish(Value),
    Pause,
    Fail(BoxError),
    /// The node itself returned an error. Unlike `Fail`, which comes from a transition, this may be
    /// retried.
    NodeFailed(Box<NodeError>),
    /// The node got an input of the wrong type. This holds the name of the type that it expects.
    WrongInput(&'static str),
}

impl Transition {
    #[inline]
    pub(super) fn to(action: Action) -> Self {
        Self { action, model: None }
    }

    /// Goes on to a node with `context` as its input.
    pub fn next<T: TaskNode + ?Sized>(
        node_id: &NodeId<T>,
        context: T::Input,
    ) -> MarkedTransition<T> {
        let next = Action::Next { node: node_id.id(), input: Box::new(context) };
        MarkedTransition(Self::to(next), PhantomData)
    }

    /// Pauses the run once the steps in flight have ended. [`resume`](crate::Task::resume)
    /// evaluates this node again.
    pub fn pause() -> Self {
        Self::to(Action::Pause)
    }

    /// Fails with a [`NodeError`]. This is never retried.
    pub fn error(error: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::to(Action::Fail(error.into()))
    }

    /// Sets the concurrency model for the steps that follow. A branch keeps the model for its later steps,
    /// and a fan-out's branches inherit it.
    pub fn concurrency_model(mut self, concurrency_model: ConcurrencyModel) -> Self {
        self.model = Some(concurrency_model);
        self
    }

    pub(in crate::runtime) fn as_error(&self) -> Option<&(dyn Error + 'static)> {
        match &self.action {
            Action::Fail(error) => Some(&**error),
            _ => None,
        }
    }
}

/// A [`Transition`] that is known to lead to a node of type `To`.
#[must_use]
pub struct MarkedTransition<To: TaskNode + ?Sized>(Transition, PhantomData<To>);

impl<To: TaskNode + ?Sized> MarkedTransition<To> {
    /// See [`Transition::concurrency_model`].
    pub fn concurrency_model(self, concurrency_model: ConcurrencyModel) -> Self {
        Self(self.0.concurrency_model(concurrency_model), PhantomData)
    }
}

impl<To: TaskNode + ?Sized> From<MarkedTransition<To>> for Transition {
    fn from(marked: MarkedTransition<To>) -> Self {
        marked.0
    }
}
