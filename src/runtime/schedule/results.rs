//! Collects the results of a fan-out's branches. A branch is identified by its item's position in the
//! caller's list, whatever order the branches start in.

use std::task::Context;

use crate::runtime::NodeError;

pub trait Collect<Item, T> {
    /// Whether this item's result is known already, so that it needs no branch.
    fn knows(&mut self, _index: usize, _item: &Item) -> bool {
        false
    }

    /// Whether another branch may start. If not, the task is woken when that changes.
    fn has_room(&mut self, _cx: &Context<'_>) -> bool {
        true
    }

    /// Called when the item's branch starts, and so before `succeeded` or `failed` is called for it.
    fn expect(&mut self, index: usize, item: &Item);

    fn succeeded(&mut self, index: usize, value: T);

    /// Takes a result from an earlier run.
    fn recalled(&mut self, index: usize, item: &Item, value: T) {
        self.expect(index, item);
        self.succeeded(index, value);
    }

    /// Records a failure. Called only in a `keep_going` fan-out, since a failure stops any other.
    fn failed(&mut self, index: usize, error: NodeError);
}

/// What the branches gave, by position.
pub struct Results<T> {
    pub(in crate::runtime) values: Vec<Option<T>>,
    /// The failures of a `keep_going` fan-out, with their positions. `complete` sorts them by position.
    pub(in crate::runtime) failures: Vec<(usize, NodeError)>,
}

impl<T> Results<T> {
    pub(in crate::runtime) fn with_capacity(branches: usize) -> Self {
        Self { values: Vec::with_capacity(branches), failures: Vec::new() }
    }

    /// Takes the results out, with one entry in `values` for each of the `items`. An item with no value has
    /// `None`.
    pub(in crate::runtime) fn complete(&mut self, items: usize) -> Self {
        self.failures.sort_unstable_by_key(|(index, _)| *index);
        self.values.resize_with(items, || None);
        std::mem::replace(self, Self::with_capacity(0))
    }
}

impl<Item, T> Collect<Item, T> for Results<T> {
    #[inline]
    fn expect(&mut self, index: usize, _: &Item) {
        if index == self.values.len() {
            self.values.push(None);
        } else if index > self.values.len() {
            self.values.resize_with(index + 1, || None);
        }
    }

    #[inline]
    fn succeeded(&mut self, index: usize, value: T) {
        self.values[index] = Some(value);
    }

    fn failed(&mut self, index: usize, error: NodeError) {
        self.failures.push((index, error));
    }
}
