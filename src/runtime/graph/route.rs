//! What can be registered as a node's transition. These bounds keep wrong graphs from compiling.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;

use super::transition::Action;
use super::{
    AnyJoinInput, AnyJoinTarget, JoinInput, JoinTarget, MappedJoinTarget, MarkedTransition,
    NodeArg, TaskNode, Transition,
};

/// Makes a transition from a node's output.
pub enum Route<Output> {
    Now(Arc<dyn Fn(Output) -> Transition + Send + Sync>),
    Later(Arc<dyn Fn(Output) -> BoxFuture<'static, Transition> + Send + Sync>),
}

impl<Output> Clone for Route<Output> {
    fn clone(&self) -> Self {
        match self {
            Self::Now(route) => Self::Now(route.clone()),
            Self::Later(route) => Self::Later(route.clone()),
        }
    }
}

/// What a transition closure may return.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a transition",
    note = "a fan-out becomes one with `.join_with(node.join())`"
)]
pub trait IntoTransition: Into<Transition> + 'static {}

impl IntoTransition for Transition {}

impl<To: TaskNode + ?Sized> IntoTransition for MarkedTransition<To> {}

/// What [`register_transition`](crate::Task::register_transition) takes.
#[diagnostic::on_unimplemented(
    message = "this transition does not fit the node's output",
    note = "a closure must take the output, and a join's payload must come from it by `Into` or `map`"
)]
pub trait IntoRoute<From: TaskNode + ?Sized>: 'static {
    fn into_route(self) -> Route<From::Output>;
}

/// What [`register_transition_async`](crate::Task::register_transition_async) takes.
pub trait IntoAsyncRoute<From: TaskNode + ?Sized>: 'static {
    fn into_route(self) -> Route<From::Output>;
}

fn arrive(join: usize, payload: impl NodeArg) -> Transition {
    let payload = Box::new(payload);
    Transition::to(Action::Arrive { join, payload })
}

impl<From, F, Next> IntoRoute<From> for F
where
    From: TaskNode + ?Sized,
    F: Fn(From::Output) -> Next + Send + Sync + 'static,
    Next: IntoTransition,
{
    fn into_route(self) -> Route<From::Output> {
        Route::Now(Arc::new(move |output| self(output).into()))
    }
}

impl<From, F, Fut, Next> IntoAsyncRoute<From> for F
where
    From: TaskNode + ?Sized,
    F: Fn(From::Output) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Next> + Send + 'static,
    Next: IntoTransition,
{
    fn into_route(self) -> Route<From::Output> {
        Route::Later(Arc::new(move |output| self(output).map(Next::into).boxed()))
    }
}

impl<From, To, Payload> IntoRoute<From> for JoinTarget<To, Payload>
where
    From: TaskNode<Output: Into<Payload>> + ?Sized,
    To: TaskNode<Input = JoinInput<Payload>> + ?Sized,
    Payload: NodeArg,
{
    fn into_route(self) -> Route<From::Output> {
        IntoRoute::<From>::into_route(self.map(<From::Output as Into<Payload>>::into))
    }
}

impl<From, To> IntoRoute<From> for AnyJoinTarget<To>
where
    From: TaskNode + ?Sized,
    To: TaskNode<Input = AnyJoinInput> + ?Sized,
{
    fn into_route(self) -> Route<From::Output> {
        let join = self.node.id();
        Route::Now(Arc::new(move |output| arrive(join, output)))
    }
}

impl<From, To, Payload, F> IntoRoute<From> for MappedJoinTarget<To, Payload, F>
where
    From: TaskNode + ?Sized,
    To: TaskNode<Input = JoinInput<Payload>> + ?Sized,
    Payload: NodeArg,
    F: Fn(From::Output) -> Payload + Send + Sync + 'static,
{
    fn into_route(self) -> Route<From::Output> {
        let (join, map) = (self.target.node.id(), self.map);
        Route::Now(Arc::new(move |output| arrive(join, map(output))))
    }
}

impl<From, To, Payload, F, Fut> IntoAsyncRoute<From> for MappedJoinTarget<To, Payload, F>
where
    From: TaskNode + ?Sized,
    To: TaskNode<Input = JoinInput<Payload>> + ?Sized,
    Payload: NodeArg,
    F: Fn(From::Output) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Payload> + Send + 'static,
{
    fn into_route(self) -> Route<From::Output> {
        let (join, map) = (self.target.node.id(), self.map);
        Route::Later(Arc::new(move |output| {
            let payload = map(output);
            payload.map(move |payload| arrive(join, payload)).boxed()
        }))
    }
}
