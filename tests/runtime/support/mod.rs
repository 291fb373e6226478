//! Small graphs and a recorder that checks the event contract on every run.

mod log;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use fanview::{
    DynNodeId, FanOutTransition, JoinInput, NodeError, NodeId, Task, TaskNode, TaskRunOutcome,
    Transition,
};
use futures::future::BoxFuture;

pub use log::{Log, recorded};

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub async fn sleep(millis: u64) {
    tokio::time::sleep(ms(millis)).await;
}

/// Sleeps for as many milliseconds as it is given, and gives them back.
pub async fn nap(millis: u64) -> anyhow::Result<u64> {
    sleep(millis).await;
    Ok(millis)
}

pub fn completed<T>(outcome: Result<TaskRunOutcome<T>, fanview::TaskError>) -> T {
    match outcome.unwrap() {
        TaskRunOutcome::Completed(output) => output,
        TaskRunOutcome::Paused => panic!("the run paused"),
    }
}

/// A node made from an async closure, with a type that tests can name.
#[derive(Clone)]
pub struct Work(Arc<dyn Fn(u64) -> BoxFuture<'static, anyhow::Result<u64>> + Send + Sync>);

#[async_trait]
impl TaskNode for Work {
    type Input = u64;
    type Output = u64;
    type Error = NodeError;

    async fn evaluate(&self, _: &DynNodeId<Self>, input: &u64) -> Result<u64, NodeError> {
        self.0(*input).await.map_err(NodeError::other)
    }
}

/// A join node that lists its payloads, with 0 for each failed branch.
#[derive(Clone)]
pub struct Collect;

#[async_trait]
impl TaskNode for Collect {
    type Input = JoinInput<u64>;
    type Output = Vec<u64>;
    type Error = NodeError;

    async fn evaluate(
        &self,
        _: &DynNodeId<Self>,
        all: &JoinInput<u64>,
    ) -> Result<Vec<u64>, NodeError> {
        Ok(all.results().map(|result| *result.unwrap_or(&0)).collect())
    }
}

/// A task whose `start` node takes a list and whose `join` node finishes. Tests wire the middle.
pub struct Diamond {
    pub task: Task<Vec<u64>, Vec<u64>>,
    pub join: NodeId<Collect>,
}

impl Diamond {
    pub fn new() -> Self {
        Self::from_task(Task::new())
    }

    pub fn from_task(mut task: Task<Vec<u64>, Vec<u64>>) -> Self {
        let join = task.register_node(Collect);
        task.label_node(join, "join");
        task.register_transition(join, task.transitions_to_finish()).unwrap();
        Self { task, join }
    }

    pub fn node<Fut>(
        &mut self,
        label: &str,
        work: impl Fn(u64) -> Fut + Send + Sync + 'static,
    ) -> NodeId<Work>
    where
        Fut: Future<Output = anyhow::Result<u64>> + Send + 'static,
    {
        let node = self.task.register_node(Work(Arc::new(move |n| Box::pin(work(n)))));
        self.task.label_node(node, label);
        node
    }

    /// A node that leads to the join.
    pub fn last_node<Fut>(
        &mut self,
        label: &str,
        work: impl Fn(u64) -> Fut + Send + Sync + 'static,
    ) -> NodeId<Work>
    where
        Fut: Future<Output = anyhow::Result<u64>> + Send + 'static,
    {
        let node = self.node(label, work);
        self.task.register_transition(node, self.join.join()).unwrap();
        node
    }

    pub fn route(
        &mut self,
        from: NodeId<Work>,
        to: impl Fn(u64) -> Transition + Send + Sync + 'static,
    ) {
        self.task.register_transition(from, to).unwrap();
    }

    pub fn link(&mut self, from: NodeId<Work>, to: NodeId<Work>) {
        self.route(from, move |n| to.transitions_with(n).into());
    }

    /// Starts a branch at `first` for each number of the run's input.
    pub fn fan_out<T: TaskNode<Input = u64>>(
        mut self,
        first: NodeId<T>,
        options: impl Fn(FanOutTransition) -> FanOutTransition + Send + Sync + 'static,
    ) -> Task<Vec<u64>, Vec<u64>> {
        let start = self.task.register_node_fn(|list: &Vec<u64>| Ok::<_, NodeError>(list.clone()));
        self.task.label_node(start, "start");
        self.task.starts_with(start);
        let join = self.join;
        let open = move |list: Vec<u64>| {
            options(Transition::fan_out_each(&first, list)).join_with(join.join())
        };
        self.task.register_transition(start, open).unwrap();
        self.task
    }
}

pub fn parallel(fan_out: FanOutTransition) -> FanOutTransition {
    fan_out.concurrency_model(fanview::ConcurrencyModel::Parallel)
}

/// What happened, in order, as the work itself saw it.
#[derive(Clone, Default)]
pub struct Notes(Arc<Mutex<Vec<String>>>);

impl Notes {
    pub fn add(&self, note: impl Into<String>) {
        self.0.lock().unwrap().push(note.into());
    }

    pub fn all(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

/// Counts how many of its guards are alive, and the most there have been.
#[derive(Clone, Default)]
pub struct Gauge(Arc<[AtomicUsize; 2]>);

impl Gauge {
    pub fn enter(&self) -> impl Drop + Send + use<> {
        struct Inside(Gauge);
        impl Drop for Inside {
            fn drop(&mut self) {
                self.0.0[0].fetch_sub(1, Ordering::SeqCst);
            }
        }
        let inside = self.0[0].fetch_add(1, Ordering::SeqCst) + 1;
        self.0[1].fetch_max(inside, Ordering::SeqCst);
        Inside(self.clone())
    }

    pub fn now(&self) -> usize {
        self.0[0].load(Ordering::SeqCst)
    }

    pub fn peak(&self) -> usize {
        self.0[1].load(Ordering::SeqCst)
    }
}
