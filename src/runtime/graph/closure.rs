//! Nodes made from closures.

use std::any::Any;
use std::error::Error;
use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;

use super::{DynNodeId, NodeArg, TaskNode};
use crate::runtime::error::BoxError;
use crate::runtime::{NodeError, branch};

/// Defines a node type around a closure with the given signature.
macro_rules! closure_node {
    ($(#[$doc:meta])* $name:ident: $($signature:tt)+) => {
        $(#[$doc])*
        pub struct $name<F, I, O, E = NodeError> {
            f: F,
            types: PhantomData<(I, O, E)>,
        }

        impl<F, I, O, E> $name<F, I, O, E>
        where
            F: Send + Sync + Clone + 'static + $($signature)+,
            I: NodeArg + Clone,
            O: NodeArg + Clone,
            E: Error + Send + Sync + 'static,
        {
            /// Wraps the closure.
            pub fn new(f: F) -> Self {
                Self { f, types: PhantomData }
            }
        }

        impl<F: Clone, I, O, E> Clone for $name<F, I, O, E> {
            fn clone(&self) -> Self {
                Self { f: self.f.clone(), types: PhantomData }
            }
        }
    };
}

closure_node! {
    /// A node that calls a closure on the run's own thread.
    SyncFn: Fn(&I) -> Result<O, E>
}

closure_node! {
    /// A node that calls a closure and awaits the boxed future it returns.
    AsyncFn: for<'a> Fn(&'a I) -> BoxFuture<'a, Result<O, E>>
}

closure_node! {
    /// A node that calls a closure on tokio's blocking pool, with a clone of its input.
    BlockingFn: Fn(&I) -> Result<O, E>
}

impl<F: Fn(&I) -> Result<O, E> + 'static, I: 'static, O: 'static, E: 'static> SyncFn<F, I, O, E> {
    /// Calls the closure of `node` directly, which saves boxing a future. `node` must be of type `Self`.
    pub(super) fn call_erased(node: &dyn Any, input: &I) -> Result<O, E> {
        let node = node.downcast_ref::<Self>().expect("registered together");
        (node.f)(input)
    }
}

#[async_trait]
impl<F, I, O, E> TaskNode for SyncFn<F, I, O, E>
where
    F: Fn(&I) -> Result<O, E> + Send + Sync + Clone + 'static,
    I: NodeArg + Clone,
    O: NodeArg + Clone,
    E: Error + Send + Sync + 'static,
{
    type Input = I;
    type Output = O;
    type Error = E;

    async fn evaluate(&self, _: &DynNodeId<Self>, input: &I) -> Result<O, E> {
        (self.f)(input)
    }
}

impl<F, I, O, E> TaskNode for AsyncFn<F, I, O, E>
where
    F: for<'a> Fn(&'a I) -> BoxFuture<'a, Result<O, E>> + Send + Sync + Clone + 'static,
    I: NodeArg + Clone,
    O: NodeArg + Clone,
    E: Error + Send + Sync + 'static,
{
    type Input = I;
    type Output = O;
    type Error = E;

    // Written out, since `#[async_trait]` would put the closure's box into a second one.
    fn evaluate<'node, 'id, 'input, 'future>(
        &'node self,
        _: &'id DynNodeId<Self>,
        input: &'input I,
    ) -> BoxFuture<'future, Result<O, E>>
    where
        'node: 'future,
        'id: 'future,
        'input: 'future,
    {
        (self.f)(input)
    }
}

#[async_trait]
impl<F, I, O, E> TaskNode for BlockingFn<F, I, O, E>
where
    F: Fn(&I) -> Result<O, E> + Send + Sync + Clone + 'static,
    I: NodeArg + Clone,
    O: NodeArg + Clone,
    E: Error + Send + Sync + 'static,
{
    type Input = I;
    type Output = O;
    type Error = E;

    async fn evaluate(&self, _: &DynNodeId<Self>, input: &I) -> Result<O, E> {
        let (f, input) = (self.f.clone(), input.clone());
        branch::blocking(move || f(&input)).await
    }
}

impl<F> From<F> for SyncFn<F, (), ()>
where
    F: Fn(&()) -> Result<(), NodeError> + Send + Sync + Clone + 'static,
{
    fn from(f: F) -> Self {
        Self::new(f)
    }
}

impl<F> From<F> for AsyncFn<F, (), ()>
where
    F: for<'a> Fn(&'a ()) -> BoxFuture<'a, Result<(), NodeError>> + Send + Sync + Clone + 'static,
{
    fn from(f: F) -> Self {
        Self::new(f)
    }
}

/// A node that calls an async closure with a clone of its input. See
/// [`Task::register_node_async`](crate::Task::register_node_async).
#[derive(Clone)]
pub struct AsyncClosure<I, O>(Arc<Erased<I, O>>);

type Erased<I, O> = dyn Fn(I) -> BoxFuture<'static, Result<O, NodeError>> + Send + Sync;

impl<I, O> AsyncClosure<I, O> {
    pub(super) fn new<Fut, E>(f: impl Fn(I) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output = Result<O, E>> + Send + 'static,
        E: Into<BoxError>,
    {
        Self(Arc::new(move |input| {
            let work = f(input);
            Box::pin(async { work.await.map_err(NodeError::other) })
        }))
    }
}

#[async_trait]
impl<I: NodeArg + Clone, O: NodeArg + Clone> TaskNode for AsyncClosure<I, O> {
    type Input = I;
    type Output = O;
    type Error = NodeError;

    async fn evaluate(&self, _: &DynNodeId<Self>, input: &I) -> Result<O, NodeError> {
        (self.0)(input.clone()).await
    }
}
