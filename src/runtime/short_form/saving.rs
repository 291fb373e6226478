//! What a fan-out asks of its checkpoint, if it has one.

use std::task::Context;

use crate::runtime::schedule::Collect;
use crate::runtime::{Budget, NodeError};

/// Keeps results from one run to the next.
pub trait Saves<Item, T> {
    const KEEPS_RESULTS: bool = true;

    /// The item's result from an earlier run. Call this once for each item. Equal items are told apart only
    /// by the order of these calls.
    fn recall(&self, index: usize, item: &Item) -> Option<T>;

    /// Saves the result of the item at `index`. The error is a message to show to the user.
    fn save(&self, index: usize, value: &T) -> Result<(), String>;

    /// Starts an automatic limit where it stood in the last run.
    fn teach(&self, _budget: &Budget) {}

    fn learn_from(&self, _budget: &Budget) {}
}

/// Marks a [`FanOut`](crate::FanOut) that has no checkpoint.
#[derive(Debug)]
pub struct Unsaved;

impl<Item, T> Saves<Item, T> for Unsaved {
    const KEEPS_RESULTS: bool = false;

    fn recall(&self, _: usize, _: &Item) -> Option<T> {
        None
    }

    fn save(&self, _: usize, _: &T) -> Result<(), String> {
        Ok(())
    }
}

/// Collects the saved results along with the new ones.
pub struct Recalling<'a, Saved, Collector> {
    pub saved: &'a Saved,
    pub results: Collector,
}

impl<Item, T, Saved: Saves<Item, T>, Collector: Collect<Item, T>> Collect<Item, T>
    for Recalling<'_, Saved, Collector>
{
    #[inline]
    fn knows(&mut self, index: usize, item: &Item) -> bool {
        self.saved
            .recall(index, item)
            .map(|value| self.results.recalled(index, item, value))
            .is_some()
    }

    #[inline]
    fn has_room(&mut self, cx: &Context<'_>) -> bool {
        self.results.has_room(cx)
    }

    #[inline]
    fn expect(&mut self, index: usize, item: &Item) {
        self.results.expect(index, item);
    }

    #[inline]
    fn succeeded(&mut self, index: usize, value: T) {
        self.results.succeeded(index, value);
    }

    fn failed(&mut self, index: usize, error: NodeError) {
        self.results.failed(index, error);
    }
}
