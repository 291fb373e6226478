use std::any::{Any, type_name};

use super::NodeError;

/// Why a [`Task`](crate::Task) could not be built or run.
#[derive(Debug, thiserror::Error)]
pub enum TaskError {
    /// A node or a transition failed, timed out, panicked or was cancelled.
    #[error(transparent)]
    NodeError(#[from] NodeError),
    /// A node has no transition.
    #[error("{0}")]
    MissingTransition(String),
    /// A node id is not one of this task's.
    #[error("{0}")]
    MissingNode(String),
    /// The run finished with a value of the wrong type.
    #[error("{0}")]
    TypeError(String),
    /// A run is paused, or was reset and not yet resumed.
    #[error("the task has a run waiting; call `resume` to go on with it, or run a clone")]
    TaskActive,
    /// No run is paused.
    #[error("the task has no run to resume; call `run`")]
    NotResumable,
    /// A run ended with no outcome. The runtime never returns this.
    #[error("the run ended with no outcome")]
    Incomplete,
    /// The graph is wired in a way that cannot run.
    #[error("{0}")]
    InvalidState(String),
    /// A node got no input. The runtime never returns this.
    #[error("{0}")]
    MissingInput(String),
    /// A node gave no output. The runtime never returns this.
    #[error("{0}")]
    MissingOutput(String),
    /// The task has no start node.
    #[error("the task has no start node; call `starts_with`")]
    NoSteps,
}

impl TaskError {
    /// A [`MissingTransition`](Self::MissingTransition) for a node known by its number.
    pub fn missing_transition(node_id: usize) -> Self {
        Self::no_transition_from(&format!("node {node_id}"))
    }

    pub(in crate::runtime) fn no_transition_from(label: &str) -> Self {
        Self::MissingTransition(format!(
            "`{label}` has no transition; give it one with `register_transition`"
        ))
    }

    /// A [`MissingNode`](Self::MissingNode).
    pub fn missing_node(node_id: usize) -> Self {
        Self::MissingNode(format!(
            "this task has no node {node_id}; use an id only with the task that gave it"
        ))
    }

    /// A [`MissingInput`](Self::MissingInput).
    pub fn missing_input(node_id: usize) -> Self {
        Self::MissingInput(format!("node {node_id} got no input"))
    }

    /// A [`MissingOutput`](Self::MissingOutput).
    pub fn missing_output(node_id: usize) -> Self {
        Self::MissingOutput(format!("node {node_id} gave no output"))
    }

    /// A [`TypeError`](Self::TypeError) about this value.
    pub fn type_error<T: Any + Send>(_output: &T) -> Self {
        Self::TypeError(format!("`{}` is not the task's output", type_name::<T>()))
    }

    /// An [`InvalidState`](Self::InvalidState).
    pub fn invalid_state(message: impl Into<String>) -> Self {
        Self::InvalidState(message.into())
    }
}
