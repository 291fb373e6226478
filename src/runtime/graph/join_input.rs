//! What a join node is given.

use std::any::{Any, type_name};
use std::sync::Arc;
use std::{fmt, iter};

use super::join::WrongPayload;
use super::{NodeArg, Value};
use crate::runtime::NodeError;
use crate::runtime::schedule::Results;

struct Arrivals<T> {
    payloads: Vec<T>,
    /// The errors of the failed branches, each with its branch's position, sorted by position.
    failures: Vec<(usize, NodeError)>,
}

impl<T> Arrivals<T> {
    fn results(&self) -> impl Iterator<Item = Result<&T, &NodeError>> {
        let mut payloads = self.payloads.iter();
        let mut failures = self.failures.iter().peekable();
        let mut positions = 0..;
        iter::from_fn(move || {
            let position = positions.next()?;
            match failures.next_if(|(failed, _)| *failed == position) {
                Some((_, error)) => Some(Err(error)),
                None => payloads.next().map(Ok),
            }
        })
    }

    fn debug(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(name)
            .field("payloads", &self.payloads.len())
            .field("failures", &self.failures.len())
            .finish()
    }
}

/// The payloads of a fan-out's branches, in the order the branches were created.
pub struct JoinInput<T: NodeArg>(Arc<Arrivals<T>>);

impl<T: NodeArg> JoinInput<T> {
    pub(super) fn gather(results: Results<Value>) -> Result<Self, WrongPayload> {
        let mut payloads = Vec::with_capacity(results.values.len());
        for (branch, value) in results.values.into_iter().enumerate() {
            if let Some(value) = value {
                let expected = type_name::<T>();
                let payload = value.downcast::<T>();
                payloads.push(*payload.map_err(|_| WrongPayload { branch, expected })?);
            }
        }
        let failures = results.failures;
        Ok(Self(Arc::new(Arrivals { payloads, failures })))
    }

    /// The payloads. A failed branch has none.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.payloads.iter()
    }

    /// Every branch's payload or failure. Only a fan-out that
    /// [keeps going](crate::FanOutTransition::keep_going) joins with failures.
    pub fn results(&self) -> impl Iterator<Item = Result<&T, &NodeError>> {
        self.0.results()
    }

    /// The number of payloads.
    pub fn len(&self) -> usize {
        self.0.payloads.len()
    }

    /// Whether there are no payloads.
    pub fn is_empty(&self) -> bool {
        self.0.payloads.is_empty()
    }
}

impl<T: NodeArg> Clone for JoinInput<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: NodeArg> fmt::Debug for JoinInput<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.debug("JoinInput", f)
    }
}

/// Like [`JoinInput`], for payloads of different types.
#[derive(Clone)]
pub struct AnyJoinInput(Arc<Arrivals<Value>>);

impl AnyJoinInput {
    pub(super) fn gather(results: Results<Value>) -> Self {
        Self(Arc::new(Arrivals {
            payloads: results.values.into_iter().flatten().collect(),
            failures: results.failures,
        }))
    }

    /// The payloads of type `T`.
    pub fn iter<T: NodeArg>(&self) -> impl Iterator<Item = &T> {
        self.iter_any().filter_map(<dyn Any + Send + Sync>::downcast_ref)
    }

    /// The payloads, whatever their types.
    pub fn iter_any(&self) -> impl Iterator<Item = &(dyn Any + Send + Sync)> {
        self.0.payloads.iter().map(Box::as_ref)
    }

    /// See [`JoinInput::results`].
    pub fn results(&self) -> impl Iterator<Item = Result<&(dyn Any + Send + Sync), &NodeError>> {
        self.0.results().map(|result| result.map(Box::as_ref))
    }

    /// The number of payloads, of all types.
    pub fn len(&self) -> usize {
        self.0.payloads.len()
    }

    /// Whether there are no payloads.
    pub fn is_empty(&self) -> bool {
        self.0.payloads.is_empty()
    }
}

impl fmt::Debug for AnyJoinInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.debug("AnyJoinInput", f)
    }
}
