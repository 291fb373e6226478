use std::error::Error;
use std::sync::Arc;
use std::{fmt, iter};

use super::{BoxError, Interruption, TaskError};
use crate::event::Text;
use crate::runtime::Transition;

/// The failure of a node or a branch.
#[derive(Debug)]
pub struct NodeError {
    /// What the work returned, or an [`Interruption`].
    pub node_error: Box<dyn Error + Send + Sync>,
    /// The transition that goes with the error. The runtime stores a failing transition here, whose error
    /// names the node and the branch.
    pub transition: Option<Arc<Transition>>,
    /// The node's [id](crate::NodeId::id). In the short form, the item's position.
    pub node_id: usize,
}

impl NodeError {
    /// Wraps any error or message.
    pub fn new(
        node_error: impl Into<Box<dyn Error + Send + Sync>>,
        node_id: usize,
        transition: Option<Transition>,
    ) -> Self {
        Self { node_error: node_error.into(), transition: transition.map(Arc::new), node_id }
    }

    /// Wraps any error or message, for a node to return. The run adds which node it was.
    pub fn other(error: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::new(error, 0, None)
    }

    /// An error that names its `place`. The place is stored inside `transition`, because a private field
    /// would stop callers from building `NodeError` with a struct literal.
    pub(in crate::runtime) fn at(place: Place, node_id: usize, cause: BoxError) -> Self {
        Self::new(cause, node_id, Some(Transition::error(place)))
    }

    /// The error of a plain call on a budget.
    pub(in crate::runtime) fn of_call(cause: impl Into<BoxError>) -> Self {
        Self::at(Place("a call".into()), 0, cause.into())
    }

    /// The first cause of type `E`, also from inside nested runs and among sources.
    ///
    /// An `anyhow::Error` hides the type of its outermost error once it is boxed.
    pub fn downcast_ref<E: Error + 'static>(&self) -> Option<&E> {
        iter::successors(Some(self.cause()), |&error| match as_node_error(error) {
            Some(nested) => Some(nested.cause()),
            None => error.source(),
        })
        .find_map(|error| error.downcast_ref())
    }

    /// Whether the last attempt ran out of time.
    pub fn is_timeout(&self) -> bool {
        matches!(self.downcast_ref(), Some(Interruption::TimedOut(_)))
    }

    /// Whether the work was stopped from outside, or was not allowed to start.
    pub fn is_cancelled(&self) -> bool {
        matches!(self.downcast_ref(), Some(Interruption::Cancelled | Interruption::NotStarted(_)))
    }

    /// Whether the work panicked.
    pub fn is_panic(&self) -> bool {
        matches!(self.downcast_ref(), Some(Interruption::Panicked(_)))
    }

    pub(in crate::runtime) fn cause(&self) -> &(dyn Error + 'static) {
        &*self.node_error
    }

    fn place(&self) -> Option<&Place> {
        self.transition.as_ref()?.as_error()?.downcast_ref()
    }
}

impl fmt::Display for NodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.place() {
            Some(place) => place.fmt(f)?,
            None => write!(f, "node {}", self.node_id)?,
        }
        let cause = unwrapped(self.cause());
        match cause.downcast_ref() {
            Some(Interruption::Cancelled) => f.write_str(" was cancelled"),
            Some(interruption) => write!(f, " {interruption}"),
            None => write!(f, " failed: {cause}"),
        }
    }
}

impl Error for NodeError {
    /// Skips the cause and returns the cause's own source. `Display` already prints the cause, so an error
    /// report would otherwise show it twice.
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.node_error.source()
    }
}

/// Where something went wrong, in the words of a message.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(in crate::runtime) struct Place(String);

impl Place {
    pub fn node(label: &str) -> Self {
        Self(format!("`{label}`"))
    }

    pub fn branch(label: &str, fan_out: &str) -> Self {
        Self(format!("branch `{label}` of `{fan_out}`"))
    }

    pub fn fan_out(name: &str) -> Self {
        Self(format!("the fan-out `{name}`"))
    }

    pub fn within(self, outer: &Self) -> Self {
        Self(format!("{self} in {outer}"))
    }
}

/// An error and its sources on one line.
pub(in crate::runtime) fn describe(error: &(dyn Error + 'static)) -> Text {
    let error = unwrapped(error);
    let mut line = error.to_string();
    for source in iter::successors(error.source(), |&error| error.source()) {
        // Many errors print their source as well as returning it.
        let message = source.to_string();
        if !line.ends_with(&message) {
            line = format!("{line}: {message}");
        }
    }
    line.into()
}

/// Skips the `NodeError`s that a node made itself, as with `NodeError::other`. Their node numbers are
/// placeholders, which would mislead in a message.
fn unwrapped<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    match as_node_error(error) {
        Some(wrapper) if wrapper.place().is_none() => unwrapped(wrapper.cause()),
        _ => error,
    }
}

fn as_node_error<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a NodeError> {
    match error.downcast_ref() {
        Some(TaskError::NodeError(error)) => Some(error),
        _ => error.downcast_ref(),
    }
}
