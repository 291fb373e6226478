use std::convert::Infallible;

use crate::runtime::error::Place;
use crate::runtime::report::numbered;
use crate::runtime::schedule::Results;
use crate::runtime::{Interruption, NodeError};

/// What a [`FanOut`](crate::FanOut) gives, which depends on what it does about a failed branch.
pub trait OnFailure {
    /// The output of a run whose branches give `T`.
    type Output<T>;

    #[doc(hidden)]
    fn output<T>(results: Results<T>, error: Option<NodeError>, name: &str) -> Self::Output<T>;
}

/// The default: the first failure drops the other branches. A run gives
/// `Result<Vec<T>, NodeError>`.
#[derive(Debug)]
pub struct FailFast;

impl OnFailure for FailFast {
    type Output<T> = Result<Vec<T>, NodeError>;

    fn output<T>(results: Results<T>, error: Option<NodeError>, _: &str) -> Self::Output<T> {
        let values = results.values.into_iter();
        match error {
            Some(error) => Err(error),
            // Unlike `flatten`, this reuses the allocation.
            None => Ok(values.map_while(|value| value).collect()),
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

    fn output<T>(results: Results<T>, _: Option<NodeError>, name: &str) -> Self::Output<T> {
        let mut failures = results.failures.into_iter().peekable();
        let cancelled = |index| {
            let place = Place::branch(&numbered(index), name);
            NodeError::at(place, index, Interruption::Cancelled.into())
        };
        let mut failure = |index| {
            let own = failures.next_if(|(failed, _)| *failed == index);
            own.map_or_else(|| cancelled(index), |(_, error)| error)
        };
        let values = results.values.into_iter().enumerate();
        Ok(values.map(|(index, value)| value.ok_or_else(|| failure(index))).collect())
    }
}
