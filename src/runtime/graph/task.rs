use std::any::type_name;
use std::error::Error;
use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use compact_str::{ToCompactString, format_compact};
use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::main_lane::{Graph, Progress};
use super::route::{IntoAsyncRoute, IntoRoute};
use super::step::Direct;
use super::table::Table;
use super::transition::Action;
use super::{
    AsyncClosure, AsyncFn, BlockingFn, ConcurrencyModel, NodeArg, NodeId, SyncFn, TaskNode,
    Transition,
};
use crate::event::Text;
use crate::runtime::TaskError;
use crate::runtime::schedule::Settings;

/// A typed graph of nodes, each with one transition that says what comes next.
///
/// ```
/// use fanview::{ConcurrencyModel, JoinInput, NodeError, Task, TaskRunOutcome, Transition};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> anyhow::Result<()> {
/// let mut task = Task::new().with_default_concurrency_model(ConcurrencyModel::Parallel);
/// let start = task.register_node_fn(|n: &u32| Ok::<_, NodeError>(*n));
/// let square = task.register_node_fn(|n: &u32| Ok::<_, NodeError>(n * n));
/// let sum = task.register_node_fn(|all: &JoinInput<u32>| Ok::<u32, NodeError>(all.iter().sum()));
///
/// task.starts_with(start);
/// task.register_transition(start, move |n: u32| {
///     Transition::fan_out_each(&square, 1..=n).join_with(sum.join())
/// })?;
/// task.register_transition(square, sum.join())?;
/// task.register_transition(sum, task.transitions_to_finish())?;
///
/// assert_eq!(task.run(3_u32).await?, TaskRunOutcome::Completed(14));
/// # Ok(()) }
/// ```
pub struct Task<Input: NodeArg, Output: NodeArg> {
    graph: Graph,
    last_input: Option<Input>,
    /// The state of a run that is paused or was reset, which `resume` continues.
    waiting: Option<Progress>,
    output: PhantomData<Output>,
}

/// How a run that did not fail came to a halt.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TaskRunOutcome<Output> {
    /// It finished with this output.
    Completed(Output),
    /// It waits for [`Task::resume`].
    Paused,
}

/// The nodes of one type at which a run waits. See [`Task::current_nodes`].
#[derive(Debug)]
pub enum CurrentNodes<'a, T> {
    /// No node of that type.
    None,
    /// Exactly one.
    One(&'a T),
    /// One for each branch, in creation order.
    Multiple(Vec<&'a T>),
}

impl<Input: NodeArg + Clone, Output: NodeArg + Clone> Task<Input, Output> {
    /// A task with no nodes.
    pub fn new() -> Self {
        Self::of(Graph::default())
    }

    /// Sets the concurrency model that a run starts with, and returns to at each join. Ends a paused run.
    #[must_use]
    pub fn with_default_concurrency_model(mut self, model: ConcurrencyModel) -> Self {
        self.graph.default_model = model;
        self.waiting = None;
        self
    }

    /// Labels the main lane, which holds the steps outside any fan-out. The default is `main`.
    #[must_use]
    pub fn with_name(mut self, name: impl Display) -> Self {
        self.graph.settings.name = Some(name.to_compact_string());
        self
    }

    /// Gives a node this long to clean up before it is dropped, after a cancellation, its timeout or
    /// another branch's failure. The node learns that it should stop from [`crate::branch::cancelled`].
    #[must_use]
    pub fn with_grace(mut self, grace: Duration) -> Self {
        self.graph.settings.grace = Some(grace);
        self
    }

    /// Fails runs with a [cancellation](crate::NodeError::is_cancelled) once `token` is cancelled.
    pub fn cancel_on(&mut self, token: CancellationToken) {
        self.graph.settings.cancel = Some(token);
    }

    /// Sets the node that gets the run's input. Ends a paused run.
    pub fn starts_with<T: TaskNode<Input = Input> + Clone + 'static>(
        &mut self,
        node_id: NodeId<T>,
    ) {
        self.graph.start = Some(node_id.id());
        self.waiting = None;
    }

    /// Adds a node, labelled with its type's name.
    pub fn register_node<T: TaskNode + Clone + 'static>(&mut self, node: T) -> NodeId<T> {
        match short_type_name::<T>() {
            "SyncFn" | "AsyncFn" | "BlockingFn" | "Box" => self.register_unnamed(node, None),
            name => self.table().add(node, name.into(), None),
        }
    }

    /// Adds a closure that runs on the task's own thread, so it should be quick.
    pub fn register_node_fn<F, I, O, E>(&mut self, f: F) -> NodeId<SyncFn<F, I, O, E>>
    where
        F: Fn(&I) -> Result<O, E> + Send + Sync + Clone + 'static,
        I: NodeArg + Clone,
        O: NodeArg + Clone,
        E: Error + Send + Sync + 'static,
    {
        self.register_unnamed(SyncFn::new(f), Some(SyncFn::<F, I, O, E>::call_erased))
    }

    /// Adds an async closure, such as `async |url: String| fetch(&url).await`. It gets a clone of the input, and
    /// its error may be anything that converts into a boxed error, such as `anyhow::Error`.
    ///
    /// To use something that the closure owns, clone it first: `move |url| { let client = client.clone();
    /// async move { .. } }`.
    pub fn register_node_async<F, Fut, I, O, E>(&mut self, f: F) -> NodeId<AsyncClosure<I, O>>
    where
        F: Fn(I) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<O, E>> + Send + 'static,
        I: NodeArg + Clone,
        O: NodeArg + Clone,
        E: Into<Box<dyn Error + Send + Sync>>,
    {
        self.register_unnamed(AsyncClosure::new(f), None)
    }

    /// Adds a closure that borrows its input and returns `Box::pin(async move { .. })`, as in swiftide-tasks.
    pub fn register_node_async_fn<F, I, O, E>(&mut self, f: F) -> NodeId<AsyncFn<F, I, O, E>>
    where
        F: for<'a> Fn(&'a I) -> BoxFuture<'a, Result<O, E>> + Send + Sync + Clone + 'static,
        I: NodeArg + Clone,
        O: NodeArg + Clone,
        E: Error + Send + Sync + 'static,
    {
        self.register_node(AsyncFn::new(f))
    }

    /// Adds a closure that runs on tokio's blocking pool. See [`crate::branch::blocking`].
    pub fn register_node_blocking_fn<F, I, O, E>(&mut self, f: F) -> NodeId<BlockingFn<F, I, O, E>>
    where
        F: Fn(&I) -> Result<O, E> + Send + Sync + Clone + 'static,
        I: NodeArg + Clone,
        O: NodeArg + Clone,
        E: Error + Send + Sync + 'static,
    {
        self.register_node(BlockingFn::new(f))
    }

    fn register_unnamed<T: TaskNode>(
        &mut self,
        node: T,
        direct: Option<Direct<T::Input, T::Output, T::Error>>,
    ) -> NodeId<T> {
        let label = format_compact!("node {}", self.graph.table.len());
        self.table().add(node, label, direct)
    }

    /// Names a node on the screen and in errors. A closure's default is like `node 3`.
    pub fn label_node<T: TaskNode + ?Sized>(&mut self, node_id: NodeId<T>, label: impl Display) {
        if let Ok(entry) = self.table().get_mut(node_id.id()) {
            entry.label = label.to_compact_string();
        }
    }

    /// Labels each branch that starts at this node, from its input. `label` is called only if somebody
    /// watches the run, or an error message needs the label.
    pub fn label_branches<T: TaskNode + ?Sized, L: Display>(
        &mut self,
        node_id: NodeId<T>,
        label: impl Fn(&T::Input) -> L + Send + Sync + 'static,
    ) {
        if let Ok(entry) = self.table().get_mut(node_id.id()) {
            entry.branch_label = Some(Arc::new(move |input| -> Option<Text> {
                Some(label(input.downcast_ref()?).to_compact_string())
            }));
        }
    }

    /// Says what follows a node: a closure from its output to a [`Transition`], or a join.
    ///
    /// # Errors
    ///
    /// If the node already has a transition or is not this task's.
    pub fn register_transition<From, R>(
        &mut self,
        from: NodeId<From>,
        transition: R,
    ) -> Result<(), TaskError>
    where
        From: TaskNode + ?Sized,
        R: IntoRoute<From>,
    {
        self.table().set_route(from, transition.into_route())
    }

    /// Like [`register_transition`](Self::register_transition), for an async closure or
    /// [`map_async`](crate::JoinTarget::map_async).
    ///
    /// # Errors
    ///
    /// If the node already has a transition or is not this task's.
    pub fn register_transition_async<From, R>(
        &mut self,
        from: NodeId<From>,
        transition: R,
    ) -> Result<(), TaskError>
    where
        From: TaskNode + ?Sized,
        R: IntoAsyncRoute<From>,
    {
        self.table().set_route(from, transition.into_route())
    }

    /// The transition that ends the run with a node's output. Inside a branch it ends only that branch, and
    /// the output goes to the join.
    pub fn transitions_to_finish(
        &self,
    ) -> impl Fn(Output) -> Transition + Send + Sync + 'static + use<Input, Output> {
        |output| Transition::to(Action::Finish(Box::new(output)))
    }

    /// Runs the graph from its start node. Dropping the future ends the run.
    ///
    /// # Errors
    ///
    /// If a run is waiting, there is no start node, a node has no transition, or a step fails.
    pub async fn run(
        &mut self,
        input: impl Into<Input>,
    ) -> Result<TaskRunOutcome<Output>, TaskError> {
        if self.waiting.is_some() {
            return Err(TaskError::TaskActive);
        }
        self.check()?;
        self.last_input = Some(input.into());
        self.reset();
        self.advance().await
    }

    /// Goes on with a run that is paused or was reset. The nodes that paused are evaluated again.
    ///
    /// # Errors
    ///
    /// If no run is waiting, and otherwise as [`run`](Self::run).
    pub async fn resume(&mut self) -> Result<TaskRunOutcome<Output>, TaskError> {
        self.check()?;
        self.advance().await
    }

    /// Ends a paused run and returns to the start with the last input, ready for
    /// [`resume`](Self::resume).
    pub fn reset(&mut self) {
        let start = self.graph.start.filter(|_| self.last_input.is_some());
        self.waiting = start.map(|node| Progress::at_start(node, self.graph.default_model));
    }

    /// The nodes of type `T` that paused the run, or the start node after a reset.
    pub fn current_nodes<T: TaskNode + 'static>(&self) -> CurrentNodes<'_, T> {
        let ids = self.waiting.iter().flat_map(Progress::current_nodes);
        let nodes: Vec<&T> = ids
            .filter_map(|id| self.graph.table.get(id).ok()?.node.inner().downcast_ref())
            .collect();
        match nodes[..] {
            [] => CurrentNodes::None,
            [node] => CurrentNodes::One(node),
            _ => CurrentNodes::Multiple(nodes),
        }
    }

    fn table(&mut self) -> &mut Table {
        Arc::make_mut(&mut self.graph.table)
    }

    fn check(&self) -> Result<(), TaskError> {
        self.graph.start.ok_or(TaskError::NoSteps)?;
        self.graph.table.check_routes()
    }

    async fn advance(&mut self) -> Result<TaskRunOutcome<Output>, TaskError> {
        let (Some(mut progress), Some(input)) = (self.waiting.take(), &self.last_input) else {
            return Err(TaskError::NotResumable);
        };
        let outcome = progress.advance(&self.graph, input).await?;
        if matches!(outcome, TaskRunOutcome::Paused) {
            self.waiting = Some(progress);
        }
        Ok(outcome)
    }
}

impl<Input: NodeArg, Output: NodeArg> Task<Input, Output> {
    fn of(graph: Graph) -> Self {
        Self { graph, last_input: None, waiting: None, output: PhantomData }
    }
}

impl<Input: NodeArg + Clone, Output: NodeArg + Clone> Default for Task<Input, Output> {
    fn default() -> Self {
        Self::new()
    }
}

/// A clone has its own copies of the nodes, and no run.
impl<Input: NodeArg, Output: NodeArg> Clone for Task<Input, Output> {
    fn clone(&self) -> Self {
        let settings = &self.graph.settings;
        Self::of(Graph {
            table: Arc::new(Table::clone(&self.graph.table)),
            settings: Settings {
                name: settings.name.clone(),
                cancel: settings.cancel.clone(),
                grace: settings.grace,
                ..Settings::default()
            },
            ..self.graph
        })
    }
}

impl<Input: NodeArg, Output: NodeArg> fmt::Debug for Task<Input, Output> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task")
            .field("nodes", &self.graph.table.len())
            .field("start", &self.graph.start)
            .field("waiting", &self.waiting.is_some())
            .finish_non_exhaustive()
    }
}

/// `app::nodes::Fetch<u8>` gives `Fetch`.
fn short_type_name<T>() -> &'static str {
    let name = type_name::<T>();
    let path = name.split_once('<').map_or(name, |(path, _)| path);
    path.rsplit_once("::").map_or(path, |(_, last)| last)
}
