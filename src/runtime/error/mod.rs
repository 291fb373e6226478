//! Why a run failed.

mod node;
mod task;

use std::any::Any;
use std::time::Duration;

pub use node::NodeError;
pub(super) use node::{Place, describe};
pub use task::TaskError;

pub(super) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why work ended without returning a value or an error of its own. It is found inside a [`NodeError`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Interruption {
    /// The last attempt outlasted this timeout.
    #[error("timed out after {0:?}")]
    TimedOut(Duration),
    /// The run was stopped from outside.
    #[error("cancelled")]
    Cancelled,
    /// A budget was closed or the run was drained before this work could start. The string gives the
    /// reason.
    #[error("was not started: {0}")]
    NotStarted(String),
    /// The work panicked with this message.
    #[error("panicked: {0}")]
    Panicked(String),
}

/// Whether the work failed because a call inside it met a closed budget. This searches the message and does
/// not downcast, because `anyhow` hides the error's type.
pub(super) fn was_not_started(error: &(dyn std::error::Error + 'static)) -> bool {
    let (message, words) = (describe(error), Interruption::NotStarted(String::new()).to_string());
    // The words must follow one of the runtime's own places, or "container was not started: …" would match.
    message.split_once(&words).is_some_and(|(place, _)| {
        place.is_empty() || place.ends_with("` ") || place.ends_with("a call ")
    })
}

impl Interruption {
    #[cold]
    pub(super) fn from_panic(payload: Box<dyn Any + Send>) -> Self {
        Self::Panicked(match payload.downcast::<String>() {
            Ok(message) => *message,
            Err(other) => {
                other.downcast_ref::<&str>().map_or("no message", |message| message).to_owned()
            }
        })
    }
}
