use std::error::Error;

use crate::event::{Status, Text};
use crate::runtime::error::describe;
use crate::runtime::{Interruption, NodeError, TaskError};

/// How a lane ended, with the error if it failed.
pub struct Outcome(pub(super) Status, pub(super) Option<Text>);

impl Outcome {
    pub const OK: Self = Self(Status::Ok, None);
    pub(super) const CANCELLED: Self = Self(Status::Cancelled, None);

    /// The outcome of a failed branch. Its message has only the cause, because the lane already shows which
    /// branch failed.
    pub fn of_branch(error: &TaskError) -> Self {
        match error {
            TaskError::NodeError(error) => Self::of(error, error.cause()),
            other => Self::of_task(other),
        }
    }

    pub fn of_task(error: &TaskError) -> Self {
        match error {
            TaskError::NodeError(error) => Self::of(error, error),
            other => Self(Status::Failed, Some(describe(other))),
        }
    }

    fn of(error: &NodeError, shown: &(dyn Error + 'static)) -> Self {
        match error.cause().downcast_ref() {
            Some(Interruption::Cancelled | Interruption::NotStarted(_)) => Self::CANCELLED,
            _ => Self(Status::Failed, Some(describe(shown))),
        }
    }
}
