//! Slots: the ones that a fan-out used, and the numbers of them that are worth comparing.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::SmallVec;

use crate::event::{Time, is_hand_over};

/// Deals out items, each with its start and finish, to the lowest slot that is free.
/// Each slot's items are in time order.
pub(super) fn fill_slots<T>(mut items: Vec<(Time, Time, T)>) -> Vec<Vec<T>> {
    // An item of zero length goes first among those that start with it, so that it needs no extra slot.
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

/// How many slots these starts and finishes need. A span that starts just before another ends is taken to be
/// a hand-over, and reuses that slot.
pub(super) fn most_at_once(spans: impl Iterator<Item = (Time, Time)>) -> usize {
    let mut spans: SmallVec<[_; 16]> = spans.filter(|(start, finish)| start <= finish).collect();
    spans.sort_unstable_by_key(|&(start, finish)| (start, finish > start));
    let mut free_at = BinaryHeap::new();
    for (start, finish) in spans {
        if free_at.peek().is_some_and(|&Reverse((soonest, length))| {
            is_hand_over(soonest - start, length, finish - start)
        }) {
            free_at.pop();
        }
        free_at.push(Reverse((finish, finish - start)));
    }
    free_at.len()
}

/// Limits worth comparing: doublings around the one in use, one at a time, the best and all at once.
pub(super) fn useful_limits(slots: usize, branches: usize, best: Option<usize>) -> Vec<usize> {
    let fewer = (1..=2).map(|halvings| slots >> halvings);
    let more = (0..=4).map(|doublings| slots << doublings);
    let mut limits: Vec<_> = fewer.chain(more).chain([1, branches]).chain(best).collect();
    limits.retain(|limit| (1..=branches).contains(limit));
    limits.sort_unstable();
    limits.dedup();
    limits
}
