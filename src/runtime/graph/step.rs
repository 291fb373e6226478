//! One node and its transition, evaluated with their types erased.
//!
//! A step costs only tens of nanoseconds, so every allocation and every copy of its result is measurable.
//! That is why `Step` implements `Future` by hand, and allocates nothing of its own until a node has to
//! wait.

use std::any::{Any, type_name};
use std::error::Error;
use std::pin::Pin;
use std::task::{Context, Poll};

use dyn_clone::DynClone;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::node::DynNode;
use super::route::Route;
use super::table::Entry;
use super::transition::Action;
use super::{AnyValue, NodeArg, NodeId, Transition};
use crate::event::Kind;
use crate::runtime::schedule::{Attempted, Policy, catch_panic};
use crate::runtime::{NodeError, emit};

/// Calls a synchronous node without making a future. The first argument is the node.
pub type Direct<I, O, E> = fn(&dyn Any, &I) -> Result<O, E>;
type Rest<'a> = Option<BoxFuture<'a, Transition>>;

/// A future that evaluates a node and gives its transition. An error or a panic becomes a failing
/// transition.
pub struct Step<'a> {
    entry: &'a Entry,
    input: &'a AnyValue,
    rest: Rest<'a>,
}

impl<'a> Step<'a> {
    /// Reports that the current lane enters the node, and returns the step to await. `attempted` says which
    /// branch the step belongs to, and is `None` on the main lane.
    #[inline]
    pub fn enter(
        entry: &'a Entry,
        input: &'a AnyValue,
        policy: &'a Policy<NodeError>,
        attempted: Option<Attempted>,
    ) -> Self {
        if let Some(lane) = emit::current() {
            let node = entry.label.clone();
            lane.send(|branch| Kind::Step { branch, node });
        }
        let step = Self::plain(entry, input);
        if policy.is_plain() { step } else { step.under(policy, attempted) }
    }

    #[inline]
    fn plain(entry: &'a Entry, input: &'a AnyValue) -> Self {
        Self { entry, input, rest: None }
    }

    /// Adds the policy's span, timeout and retries.
    fn under(mut self, policy: &'a Policy<NodeError>, attempted: Option<Attempted>) -> Self {
        let (entry, input) = (self.entry, self.input);
        let attempt = move || {
            Self::plain(entry, input).map(|transition| match transition.action {
                Action::NodeFailed(error) => Err(*error),
                _ => Ok(transition),
            })
        };
        self.rest = Some(Box::pin(
            policy
                .run(&entry.label, attempted, attempt)
                .map(|result| result.unwrap_or_else(Transition::error)),
        ));
        self
    }
}

impl Future for Step<'_> {
    type Output = Transition;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Transition> {
        let Self { entry, input, rest } = self.get_mut();
        catch_panic(|| match rest {
            Some(rest) => rest.as_mut().poll(cx),
            None => entry.node.begin(*input, rest, cx),
        })
        .unwrap_or_else(|panic| Poll::Ready(Transition::error(panic)))
    }
}

pub trait Erased: Any + DynClone + Send + Sync {
    /// Evaluates the node and its transition as far as possible without waiting. If either has to wait, the
    /// remaining work is stored in `rest`, already polled once, and `Pending` is returned.
    fn begin<'a>(
        &'a self,
        input: &'a AnyValue,
        rest: &mut Rest<'a>,
        cx: &mut Context<'_>,
    ) -> Poll<Transition>;
    fn has_route(&self) -> bool;
    fn inner(&self) -> &dyn Any;
}

dyn_clone::clone_trait_object!(Erased);

/// A node with its transition. This is generic over the node's input, output and error, and not over the
/// node's own type, so that it can be downcast from a `DynNodeId`, which knows only those three.
pub struct Typed<I: NodeArg, O: NodeArg, E: Error + Send + Sync + 'static> {
    pub node: Box<DynNode<I, O, E>>,
    pub id: NodeId<DynNode<I, O, E>>,
    pub direct: Option<Direct<I, O, E>>,
    pub route: Option<Route<O>>,
}

impl<I: NodeArg, O: NodeArg, E: Error + Send + Sync + 'static> Clone for Typed<I, O, E> {
    fn clone(&self) -> Self {
        Self { node: self.node.clone(), route: self.route.clone(), ..*self }
    }
}

impl<I: NodeArg, O: NodeArg, E: Error + Send + Sync + 'static> Typed<I, O, E> {
    #[inline]
    fn follow(
        &self,
        result: Result<O, E>,
        rest: &mut Rest<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Transition> {
        match (result, self.route.as_ref().expect("checked before the run")) {
            (Ok(output), Route::Now(route)) => Poll::Ready(route(output)),
            (Ok(output), Route::Later(route)) => rest.insert(route(output)).as_mut().poll(cx),
            (Err(error), _) => {
                let error = Box::new(NodeError::new(error, self.id.id(), None));
                Poll::Ready(Transition::to(Action::NodeFailed(error)))
            }
        }
    }
}

impl<I: NodeArg, O: NodeArg, E: Error + Send + Sync + 'static> Erased for Typed<I, O, E> {
    fn begin<'a>(
        &'a self,
        input: &'a AnyValue,
        rest: &mut Rest<'a>,
        cx: &mut Context<'_>,
    ) -> Poll<Transition> {
        let Some(input) = input.downcast_ref::<I>() else {
            return Poll::Ready(Transition::to(Action::WrongInput(type_name::<I>())));
        };
        if let Some(direct) = self.direct {
            return self.follow(direct(self.inner(), input), rest, cx);
        }
        let mut evaluating = (*self.node).evaluate(&self.id, input);
        if let Poll::Ready(result) = evaluating.as_mut().poll(cx) {
            drop(evaluating);
            return self.follow(result, rest, cx);
        }
        let mut routing: Rest<'a> = None;
        *rest = Some(Box::pin(std::future::poll_fn(move |cx| match &mut routing {
            Some(routing) => routing.as_mut().poll(cx),
            None => self.follow(std::task::ready!(evaluating.as_mut().poll(cx)), &mut routing, cx),
        })));
        Poll::Pending
    }

    fn has_route(&self) -> bool {
        self.route.is_some()
    }

    fn inner(&self) -> &dyn Any {
        &*self.node
    }
}
