//! The types that name a join node as the target of a fan-out or of a transition.

use std::marker::PhantomData;

use super::{AnyJoinInput, JoinInput, NodeArg, NodeId, TaskNode, Value};
use crate::runtime::schedule::Results;

/// A join node, and how to make its input.
#[derive(Debug, Clone, Copy)]
pub struct Join {
    pub(super) node: usize,
    pub(super) gather: fn(Results<Value>) -> Result<Value, WrongPayload>,
}

/// A branch delivered a payload whose type is not the one that the join node takes.
pub(super) struct WrongPayload {
    pub branch: usize,
    pub expected: &'static str,
}

/// What [`join_with`](crate::FanOutTransition::join_with) takes.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a join",
    note = "pass `node.join()` or `node.join_any()`"
)]
pub trait JoinDestination {
    fn into_join(self) -> Join;
}

/// A join node that takes [`JoinInput<Payload>`].
///
/// Pass it to `join_with` to complete a fan-out, and register it as the transition of each branch's last
/// node. That node's output must convert into `Payload`.
#[must_use]
pub struct JoinTarget<T: TaskNode<Input = JoinInput<Payload>> + ?Sized, Payload: NodeArg> {
    pub(super) node: NodeId<T>,
    payload: PhantomData<Payload>,
}

/// A [`JoinTarget`] with a function that makes the payload from a node's output.
#[must_use]
pub struct MappedJoinTarget<T: TaskNode<Input = JoinInput<Payload>> + ?Sized, Payload: NodeArg, F> {
    pub(super) target: JoinTarget<T, Payload>,
    pub(super) map: F,
}

/// A join node that takes [`AnyJoinInput`], so its branches may deliver any type.
#[must_use]
pub struct AnyJoinTarget<T: TaskNode<Input = AnyJoinInput> + ?Sized> {
    pub(super) node: NodeId<T>,
}

impl<T: TaskNode<Input = JoinInput<Payload>> + ?Sized, Payload: NodeArg> NodeId<T> {
    /// This node as the join of branches that all deliver a `Payload`.
    pub fn join(&self) -> JoinTarget<T, Payload> {
        JoinTarget { node: *self, payload: PhantomData }
    }
}

impl<T: TaskNode<Input = AnyJoinInput> + ?Sized> NodeId<T> {
    /// This node as the join of branches that deliver different types.
    pub fn join_any(&self) -> AnyJoinTarget<T> {
        AnyJoinTarget { node: *self }
    }
}

impl<T: TaskNode<Input = JoinInput<Payload>> + ?Sized, Payload: NodeArg> JoinTarget<T, Payload> {
    /// Converts a node's output on its way into the join.
    pub fn map<F: Send + Sync + 'static>(self, map: F) -> MappedJoinTarget<T, Payload, F> {
        MappedJoinTarget { target: self, map }
    }

    /// Like [`map`](Self::map) with an async closure, for
    /// [`register_transition_async`](crate::Task::register_transition_async).
    pub fn map_async<F: Send + Sync + 'static>(self, map: F) -> MappedJoinTarget<T, Payload, F> {
        self.map(map)
    }
}

impl<T, Payload> JoinDestination for JoinTarget<T, Payload>
where
    T: TaskNode<Input = JoinInput<Payload>> + ?Sized,
    Payload: NodeArg,
{
    fn into_join(self) -> Join {
        Join {
            node: self.node.id(),
            gather: |results| Ok(Box::new(JoinInput::<Payload>::gather(results)?)),
        }
    }
}

impl<T: TaskNode<Input = AnyJoinInput> + ?Sized> JoinDestination for AnyJoinTarget<T> {
    fn into_join(self) -> Join {
        Join { node: self.node.id(), gather: |results| Ok(Box::new(AnyJoinInput::gather(results))) }
    }
}
