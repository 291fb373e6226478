//! Slots: the ones that a fan-out used, and what other limits would have made of it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::event::Time;

/// The wall time if each length, in order, takes the first of `limit` slots to come free.
pub(super) fn wall_at_limit(lengths: &[Time], limit: usize) -> Time {
    let (first, rest) = lengths.split_at(limit.clamp(1, lengths.len().max(1)).min(lengths.len()));
    let mut free_at: BinaryHeap<_> = first.iter().copied().map(Reverse).collect();
    for &length in rest {
        if let Some(mut soonest) = free_at.peek_mut() {
            soonest.0 += length;
        }
    }
    free_at.into_iter().map(|Reverse(t)| t).max().unwrap_or_default()
}

/// Deals out items, each with its start and finish, to the lowest slot that is free.
/// Each slot's items are in time order.
pub(super) fn fill_slots<T>(mut items: Vec<(Time, Time, T)>) -> Vec<Vec<T>> {
    // One of no length goes first at its instant, so that it takes no slot of its own.
    items.sort_by_key(|&(start, finish, _)| (start, finish > start));
    let mut slots: Vec<Vec<T>> = Vec::new();
    let (mut busy, mut free) = (BinaryHeap::new(), BinaryHeap::new());
    for (start, finish, item) in items {
        while let Some(&Reverse((_, slot))) = busy.peek().filter(|Reverse((t, _))| *t <= start) {
            busy.pop();
            free.push(Reverse(slot));
        }
        let Reverse(slot) = free.pop().unwrap_or_else(|| {
            slots.push(Vec::new());
            Reverse(slots.len() - 1)
        });
        slots[slot].push(item);
        busy.push(Reverse((finish, slot)));
    }
    slots
}

/// Limits worth comparing: doublings around the one in use, one at a time, and all at once.
pub(super) fn useful_limits(slots: usize, branches: usize) -> Vec<usize> {
    let fewer = (1..=2).map(|halvings| slots >> halvings);
    let more = (0..=4).map(|doublings| slots << doublings);
    let mut limits: Vec<_> = fewer.chain(more).chain([1, branches]).collect();
    limits.retain(|limit| (1..=branches).contains(limit));
    limits.sort_unstable();
    limits.dedup();
    limits
}
