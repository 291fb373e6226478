//! The same source, compiled against fanview and against swiftide-tasks.

use std::fmt;

use crate::waiting::Yield;

#[derive(Clone, Copy)]
pub enum Node {
    Closure,
    AsyncClosure,
    Ready,
    Yielding(Yield),
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Closure => "closure",
            Self::AsyncClosure => "async closure",
            Self::Ready => "ready `TaskNode`",
            Self::Yielding(how) => return how.fmt(f),
        })
    }
}

const CHAIN_STEPS: u64 = 1000;

macro_rules! graphs {
    ($module:ident, $library:ident, $name:literal) => {
        pub mod $module {
            use std::hint::black_box;

            use $library::{
                ConcurrencyModel, DynNodeId, JoinInput, NodeError, Task, TaskNode, TaskRunOutcome,
                Transition,
            };

            use super::{CHAIN_STEPS, Node, Yield};
            use crate::timing::Contender;

            #[derive(Clone)]
            struct Increment {
                yields: Option<Yield>,
            }

            #[async_trait::async_trait]
            impl TaskNode for Increment {
                type Input = u64;
                type Output = u64;
                type Error = NodeError;

                async fn evaluate(&self, _: &DynNodeId<Self>, n: &u64) -> Result<u64, NodeError> {
                    if let Some(how) = self.yields {
                        how.once().await;
                    }
                    Ok(black_box(n + 1))
                }
            }

            /// A task that starts by passing its input on, and a node that adds one.
            fn begin(node: Node) -> (Task<u64, u64>, [DynNodeId<Increment>; 2]) {
                let mut task = Task::new();
                let start = task.register_node_fn(|n: &u64| Ok(*n));
                task.starts_with(start);
                let increment = match node {
                    Node::Closure => task.register_node_fn(|n: &u64| Ok(black_box(n + 1))).as_dyn(),
                    Node::AsyncClosure => task
                        .register_node_async_fn(|n| Box::pin(async move { Ok(black_box(n + 1)) }))
                        .as_dyn(),
                    Node::Ready => task.register_node(Increment { yields: None }).as_dyn(),
                    Node::Yielding(how) => {
                        task.register_node(Increment { yields: Some(how) }).as_dyn()
                    }
                };
                (task, [start.as_dyn(), increment])
            }

            fn running(mut task: Task<u64, u64>, units: u64, expected: u64) -> Contender {
                Contender::new($name, units, async move || {
                    let outcome = task.run(0_u64).await.unwrap();
                    assert_eq!(outcome, TaskRunOutcome::Completed(expected));
                })
            }

            pub fn chain(node: Node) -> Contender {
                let (mut task, [start, increment]) = begin(node);
                let finish = task.transitions_to_finish();
                let again = move |n| match n {
                    CHAIN_STEPS => finish(n),
                    _ => increment.transitions_with(n).into(),
                };
                task.register_transition(start, move |n| increment.transitions_with(n)).unwrap();
                task.register_transition(increment, again).unwrap();
                running(task, CHAIN_STEPS, CHAIN_STEPS)
            }

            pub fn fan_out(width: u64, node: Node) -> Contender {
                let (mut task, [start, increment]) = begin(node);
                let sum = |all: &JoinInput<u64>| Ok::<u64, NodeError>(all.iter().sum());
                let join = task.register_node_fn(sum);
                let open = move |first: u64| {
                    (1..width)
                        .fold(Transition::fan_out(&increment, first), |all, n| {
                            all.and(&increment, n)
                        })
                        .concurrency_model(ConcurrencyModel::Parallel)
                        .join_with(join.join())
                };
                task.register_transition(start, open).unwrap();
                task.register_transition(increment, join.join()).unwrap();
                task.register_transition(join, task.transitions_to_finish()).unwrap();
                running(task, width, width * (width + 1) / 2)
            }
        }
    };
}

graphs!(ours, fanview, "fanview");
graphs!(theirs, swiftide_tasks, "swiftide-tasks");
