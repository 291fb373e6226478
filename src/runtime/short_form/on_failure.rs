use std::convert::Infallible;

use crate::runtime::emit::numbered;
use crate::runtime::error::Place;
use crate::runtime::schedule::{Ending, Results};
use crate::runtime::{Interruption, NodeError, TaskError};

/// What a [`FanOut`](crate::FanOut) gives, which depends on what it does about a failed branch.
pub trait OnFailure {
    /// The output of a run whose branches give `T`.
    type Output<T>;

    #[doc(hidden)]
    fn output<T>(results: Results<T>, ending: Ending, name: &str) -> Self::Output<T>;
}

/// The default: the first failure drops the other branches. A run gives
/// `Result<Vec<T>, NodeError>`.
#[derive(Debug)]
pub struct FailFast;

impl OnFailure for FailFast {
    type Output<T> = Result<Vec<T>, NodeError>;

    fn output<T>(results: Results<T>, ending: Ending, name: &str) -> Self::Output<T> {
        match ending {
            // Unlike `flatten`, this reuses the allocation.
            Ending::Joined | Ending::Paused => {
                Ok(results.values.into_iter().map_while(|value| value).collect())
            }
            Ending::Stopped(why) => Err(NodeError::at(Place::fan_out(name), 0, why.into())),
            Ending::Failed(TaskError::NodeError(error)) => Err(error),
            Ending::Failed(other) => Err(NodeError::other(other)),
        }
    }
}

/// Every branch runs to its end. A run gives `Ok(Vec<Result<T, NodeError>>)`, also when it is
/// cancelled, so that no finished work is lost.
///
/// The outer result cannot fail. It is there so that the run fits wherever a result is expected.
#[derive(Debug)]
pub struct KeepGoing;

impl OnFailure for KeepGoing {
    type Output<T> = Result<Vec<Result<T, NodeError>>, Infallible>;

    fn output<T>(results: Results<T>, ending: Ending, name: &str) -> Self::Output<T> {
        let mut failures = results.failures.into_iter().peekable();
        let mut failure = |index| {
            let own = failures.next_if(|(failed, _)| *failed == index);
            own.map_or_else(|| no_result(index, &ending, name), |(_, error)| error)
        };
        let values = results.values.into_iter().enumerate();
        Ok(values.map(|(index, value)| value.ok_or_else(|| failure(index))).collect())
    }
}

/// The error of an item that got no result before its fan-out came to this `ending`.
pub(super) fn no_result(index: usize, ending: &Ending, name: &str) -> NodeError {
    let why = if let Ending::Stopped(why) = ending { why.clone() } else { Interruption::Cancelled };
    NodeError::at(Place::branch(&numbered(index), name), index, why.into())
}
