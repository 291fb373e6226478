//! A task's nodes with their types erased, and one step through any of them.

use std::any::{Any, type_name};
use std::error::Error;
use std::future::{Ready, ready};
use std::sync::Arc;

use dyn_clone::DynClone;
use futures::future::{BoxFuture, Either};

use super::node::DynNode;
use super::route::Route;
use super::transition::Action;
use super::{AnyValue, NodeArg, NodeId, TaskNode, Transition};
use crate::event::{Kind, Text};
use crate::runtime::error::{BoxError, Place};
use crate::runtime::report::Lane;
use crate::runtime::schedule::{Failure, Piece, Policy};
use crate::runtime::{NodeError, TaskError};

/// Calls a node that has no need of a future. The first argument is the node.
pub type Direct<I, O, E> = fn(&dyn Any, &I) -> Result<O, E>;
type BranchLabel = Arc<dyn Fn(&AnyValue) -> Option<Text> + Send + Sync>;
type Evaluated = Result<Transition, NodeError>;
type Evaluation<'a> = Either<Ready<Evaluated>, BoxFuture<'a, Evaluated>>;

#[derive(Clone, Default)]
pub struct Table(Vec<Entry>);

#[derive(Clone)]
pub struct Entry {
    pub label: Text,
    /// Labels a branch that starts here, from its input.
    pub branch_label: Option<BranchLabel>,
    node: Box<dyn Erased>,
}

impl Table {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn add<T: TaskNode>(
        &mut self,
        node: T,
        label: Text,
        direct: Option<Direct<T::Input, T::Output, T::Error>>,
    ) -> NodeId<T> {
        let id = NodeId::<T>::at(self.len());
        let node = Box::new(Typed {
            node: Box::new(node),
            id: id.as_dyn(),
            direct,
            route: None,
        });
        self.0.push(Entry {
            label,
            branch_label: None,
            node,
        });
        id
    }

    #[inline]
    pub fn get(&self, node: usize) -> Result<&Entry, TaskError> {
        self.0
            .get(node)
            .ok_or_else(|| TaskError::missing_node(node))
    }

    pub fn get_mut(&mut self, node: usize) -> Result<&mut Entry, TaskError> {
        self.0
            .get_mut(node)
            .ok_or_else(|| TaskError::missing_node(node))
    }

    pub fn set_route<T: TaskNode + ?Sized>(
        &mut self,
        from: NodeId<T>,
        route: Route<T::Output>,
    ) -> Result<(), TaskError> {
        let Entry { label, node, .. } = self.get_mut(from.id())?;
        let node: &mut dyn Any = &mut **node;
        let problem = match node.downcast_mut::<Typed<T::Input, T::Output, T::Error>>() {
            Some(Typed {
                route: vacant @ None,
                ..
            }) => {
                *vacant = Some(route);
                return Ok(());
            }
            Some(_) => "already has a transition; a node has one, so choose the way on inside it",
            None => "has other types than its id; use an id only with the task that gave it",
        };
        Err(TaskError::InvalidState(format!("`{label}` {problem}")))
    }

    pub fn check_routes(&self) -> Result<(), TaskError> {
        match self.0.iter().find(|entry| !entry.node.has_route()) {
            Some(entry) => Err(TaskError::no_transition_from(&entry.label)),
            None => Ok(()),
        }
    }
}

impl Entry {
    pub fn node(&self) -> &dyn Any {
        self.node.inner()
    }

    /// Evaluates the node and its transition. `branch` is `None` on the main lane.
    #[inline]
    pub fn step<'a>(
        &'a self,
        input: &'a AnyValue,
        policy: &'a Policy<NodeError>,
        branch: Option<Piece>,
        lane: Option<&Lane>,
    ) -> impl Future<Output = Result<Transition, Failure<NodeError>>> + Send + use<'a> {
        if let Some(lane) = lane {
            let node = self.label.clone();
            lane.send(|branch| Kind::Step { branch, node });
        }
        let span = Policy::<NodeError>::span(&self.label, branch);
        let piece = branch.unwrap_or_default();
        policy.run(piece, span, move || self.node.evaluate(input))
    }

    pub fn place(&self) -> Place {
        Place::node(&self.label)
    }
}

/// The cause of a failed step, as the node returned it.
pub fn cause_of(failure: Failure<NodeError>) -> BoxError {
    failure.into_cause(|error| error.node_error)
}

pub fn wrong_input(place: &Place, expected: &str) -> TaskError {
    TaskError::InvalidState(format!(
        "{place} takes a `{expected}` but got something else; \
         use an id only with the task that gave it"
    ))
}

trait Erased: Any + DynClone + Send + Sync {
    fn evaluate<'a>(&'a self, input: &'a AnyValue) -> Evaluation<'a>;
    fn has_route(&self) -> bool;
    fn inner(&self) -> &dyn Any;
}

dyn_clone::clone_trait_object!(Erased);

/// Generic over a node's types and not the node, so that a `DynNodeId` can find it too.
struct Typed<I: NodeArg, O: NodeArg, E: Error + Send + Sync + 'static> {
    node: Box<DynNode<I, O, E>>,
    id: NodeId<DynNode<I, O, E>>,
    direct: Option<Direct<I, O, E>>,
    route: Option<Route<O>>,
}

impl<I: NodeArg, O: NodeArg, E: Error + Send + Sync + 'static> Clone for Typed<I, O, E> {
    fn clone(&self) -> Self {
        Self {
            node: self.node.clone(),
            route: self.route.clone(),
            ..*self
        }
    }
}

impl<I: NodeArg, O: NodeArg, E: Error + Send + Sync + 'static> Erased for Typed<I, O, E> {
    fn evaluate<'a>(&'a self, input: &'a AnyValue) -> Evaluation<'a> {
        let Some(input) = input.downcast_ref::<I>() else {
            let wrong = Action::WrongInput(type_name::<I>());
            return Either::Left(ready(Ok(Transition::to(wrong))));
        };
        let route = self.route.as_ref().expect("checked before the run");
        let wrap = |error: E| NodeError::new(error, self.id.id(), None);
        if let (Some(direct), Route::Now(route)) = (self.direct, route) {
            let output = direct(self.inner(), input);
            return Either::Left(ready(output.map(&**route).map_err(wrap)));
        }
        Either::Right(Box::pin(async move {
            let output = (*self.node).evaluate(&self.id, input).await.map_err(wrap)?;
            Ok(match route {
                Route::Now(route) => route(output),
                Route::Later(route) => route(output).await,
            })
        }))
    }

    fn has_route(&self) -> bool {
        self.route.is_some()
    }

    fn inner(&self) -> &dyn Any {
        &*self.node
    }
}
