//! Two ways to run a fan-out, the typed graph and the short form, on one scheduler.

pub mod branch;
mod budget;
mod emit;
mod error;
mod graph;
mod schedule;
mod short_form;

pub use budget::{Budget, Learned};
pub(crate) use emit::{Remote, Steer, report_steered};
pub use emit::{observe, report_to};
pub use error::{Interruption, NodeError, TaskError};
pub use graph::{
    AnyJoinInput, AnyJoinTarget, AsyncClosure, AsyncFn, BlockingFn, ConcurrencyModel, CurrentNodes,
    DynNodeId, FanOutTransition, JoinInput, JoinTarget, MappedJoinTarget, MarkedTransition,
    NodeArg, NodeId, SyncFn, Task, TaskNode, TaskRunOutcome, Transition,
};
pub(crate) use schedule::Attempt;
pub use schedule::Retry;
#[cfg(feature = "checkpoint")]
pub use short_form::{Checkpoint, CheckpointError};
pub use short_form::{FailFast, FanOut, KeepGoing, ResultStream, Unsaved, fan_out, fan_out_stream};
pub use tokio_util::sync::CancellationToken;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex and ignores poisoning. The caller's code never runs under the runtime's locks, so a panic
/// in that code cannot leave the data half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Compiles the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../docs/runtime.md")]
struct Manual;
