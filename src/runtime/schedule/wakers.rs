//! A waker for each slot of a pool, and the list of the slots that were woken.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};

use crate::runtime::lock;

/// A thread keeps a set of up to this many wakers for its next fan-out.
const MOST_KEPT: usize = 512;

thread_local! {
    // Making its wakers is a large part of a small fan-out's cost. A leftover wake from the last
    // user causes one needless poll at most.
    static SPARE: Cell<Option<Box<Wakers>>> = const { Cell::new(None) };
}

#[derive(Default)]
pub struct Wakers {
    slots: Vec<(Arc<Signal>, Waker)>,
    /// Taken from `woken` and not yet polled.
    due: VecDeque<usize>,
    woken: Arc<Mutex<Woken>>,
}

#[derive(Default)]
struct Woken {
    slots: VecDeque<usize>,
    owner: Option<Waker>,
}

struct Signal {
    slot: usize,
    listed: AtomicBool,
    woken: Arc<Mutex<Woken>>,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.listed.swap(true, Ordering::AcqRel) {
            return;
        }
        let mut woken = lock(&self.woken);
        woken.slots.push_back(self.slot);
        let owner = woken.owner.take();
        drop(woken);
        if let Some(owner) = owner {
            owner.wake();
        }
    }
}

impl Wakers {
    pub fn borrow() -> Box<Self> {
        SPARE
            .try_with(Cell::take)
            .ok()
            .flatten()
            .unwrap_or_default()
    }

    pub fn give_back(self: Box<Self>) {
        let owner = lock(&self.woken).owner.take();
        drop(owner);
        if self.slots.len() <= MOST_KEPT {
            let _ = SPARE.try_with(|spare| spare.set(Some(self)));
        }
    }

    /// Slots are asked for in rising order the first time.
    #[inline]
    pub fn of(&mut self, slot: usize) -> &Waker {
        if slot == self.slots.len() {
            self.add();
        }
        &self.slots[slot].1
    }

    fn add(&mut self) {
        let signal = Arc::new(Signal {
            slot: self.slots.len(),
            listed: AtomicBool::new(false),
            woken: self.woken.clone(),
        });
        self.slots.push((signal.clone(), signal.into()));
    }

    /// Makes the woken slots due. If there are none, the next wake goes to `owner`.
    pub fn gather(&mut self, owner: &Waker) -> bool {
        debug_assert!(self.due.is_empty());
        let mut woken = lock(&self.woken);
        if woken.slots.is_empty() {
            let replaced = woken.owner.replace(owner.clone());
            // Dropping a waker may drop a whole task, which may wake one of ours.
            drop((woken, replaced));
            return false;
        }
        std::mem::swap(&mut woken.slots, &mut self.due);
        true
    }

    #[inline]
    pub fn next_due(&mut self) -> Option<usize> {
        let slot = self.due.pop_front()?;
        // Unlike a store, a swap sees what a waker did before it found the slot listed.
        self.slots[slot].0.listed.swap(false, Ordering::AcqRel);
        Some(slot)
    }
}
