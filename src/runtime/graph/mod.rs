//! The typed task graph.

mod branches;
mod closure;
mod cursor;
mod fan_out;
mod join;
mod join_input;
mod main_lane;
mod node;
mod route;
mod step;
mod table;
mod task;
mod transition;

pub use closure::{AsyncClosure, AsyncFn, BlockingFn, SyncFn};
pub use fan_out::FanOutTransition;
pub use join::{AnyJoinTarget, JoinTarget, MappedJoinTarget};
pub use join_input::{AnyJoinInput, JoinInput};
pub use node::{DynNodeId, NodeArg, NodeId, TaskNode};
pub use task::{CurrentNodes, Task, TaskRunOutcome};
pub use transition::{ConcurrencyModel, MarkedTransition, Transition};

type AnyValue = dyn std::any::Any + Send + Sync;

/// A node's input or a branch's payload, with its type erased. The compiler checked the type where the
/// value was made.
type Value = Box<AnyValue>;
