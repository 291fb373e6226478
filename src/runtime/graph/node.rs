use std::any::{Any, type_name};
use std::error::Error;
use std::fmt;
use std::marker::PhantomData;

use async_trait::async_trait;
use dyn_clone::DynClone;

use super::{MarkedTransition, Transition};

/// A type that can pass between nodes: any that is `Clone + Debug + Send + Sync + 'static`.
pub trait NodeArg: Send + Sync + DynClone + 'static {}

impl<T: Clone + fmt::Debug + Send + Sync + 'static> NodeArg for T {}

/// One step of a [`Task`](crate::Task). Implement it with `#[async_trait]`.
///
/// All branches share one instance, so keep a branch's state inside `evaluate`.
#[async_trait]
pub trait TaskNode: Send + Sync + DynClone + Any {
    /// What the node is given.
    type Input: NodeArg;
    /// What it hands to its transition.
    type Output: NodeArg;
    /// How it fails.
    type Error: Error + Send + Sync + 'static;

    /// Does the node's work. After a pause or for a retry, it is called again with the same input.
    async fn evaluate(
        &self,
        node_id: &DynNodeId<Self>,
        input: &Self::Input,
    ) -> Result<Self::Output, Self::Error>;
}

pub(super) type DynNode<I, O, E> = dyn TaskNode<Input = I, Output = O, Error = E>;

dyn_clone::clone_trait_object!(<I, O, E> TaskNode<Input = I, Output = O, Error = E>);

#[async_trait]
impl<I: NodeArg, O: NodeArg, E: Error + Send + Sync + 'static> TaskNode for Box<DynNode<I, O, E>> {
    type Input = I;
    type Output = O;
    type Error = E;

    async fn evaluate(&self, node_id: &DynNodeId<Self>, input: &I) -> Result<O, E> {
        (**self).evaluate(node_id, input).await
    }
}

/// The id of any node with the same input, output and error as `T`.
pub type DynNodeId<T> = NodeId<
    dyn TaskNode<
            Input = <T as TaskNode>::Input,
            Output = <T as TaskNode>::Output,
            Error = <T as TaskNode>::Error,
        >,
>;

/// Names a node of type `T` within its task, and within clones of that task.
pub struct NodeId<T: TaskNode + ?Sized> {
    id: usize,
    node: PhantomData<T>,
}

impl<T: TaskNode + ?Sized> NodeId<T> {
    /// The id of the node that was registered in this position, from 0.
    pub fn new(id: usize, _node: &T) -> Self {
        Self::at(id)
    }

    pub(super) fn at(id: usize) -> Self {
        Self { id, node: PhantomData }
    }

    /// The node's position among those registered.
    pub fn id(&self) -> usize {
        self.id
    }

    /// Forgets the node's own type, so that a transition can choose between nodes that have the same input,
    /// output and error types.
    pub fn as_dyn(self) -> DynNodeId<T> {
        NodeId::at(self.id)
    }

    /// Goes on to this node with `context` as its input.
    pub fn transitions_with(&self, context: T::Input) -> MarkedTransition<T> {
        Transition::next(self, context)
    }
}

impl<T: TaskNode + ?Sized> Clone for NodeId<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: TaskNode + ?Sized> Copy for NodeId<T> {}

impl<T: TaskNode + ?Sized> PartialEq for NodeId<T> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl<T: TaskNode + ?Sized> Eq for NodeId<T> {}

impl<T: TaskNode + ?Sized> fmt::Debug for NodeId<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "NodeId<{}>({})", type_name::<T>(), self.id)
    }
}
