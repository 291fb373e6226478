//! Polls many futures inside one.
//!
//! `FuturesUnordered` allocates for every future and polls all that are woken in one go. Here a
//! finished future's slot serves the next one, and the caller polls one at a time, so it can stop
//! when tokio's budget or its own time is spent.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use crate::runtime::lock;

/// Each future has a tag, which comes back with its output or is dropped after it.
pub struct Pool<F, Tag> {
    slots: Vec<Slot<F, Tag>>,
    vacant: Vec<usize>,
    /// Taken from `woken` and not yet polled.
    due: VecDeque<usize>,
    woken: Arc<Mutex<Woken>>,
}

struct Slot<F, Tag> {
    future: Pin<Box<Option<F>>>,
    tag: Option<Tag>,
    signal: Arc<Signal>,
    waker: Waker,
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

impl<F: Future, Tag> Pool<F, Tag> {
    pub fn new() -> Self {
        Self {
            slots: Vec::new(),
            vacant: Vec::new(),
            due: VecDeque::new(),
            woken: Arc::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.vacant.len() == self.slots.len()
    }

    /// Adds a future, and gives its slot for a first [`poll`](Self::poll).
    #[inline]
    pub fn insert(&mut self, tag: Tag, future: F) -> usize {
        let index = self.vacant.pop().unwrap_or_else(|| self.add_slot());
        let slot = &mut self.slots[index];
        slot.future.set(Some(future));
        slot.tag = Some(tag);
        index
    }

    fn add_slot(&mut self) -> usize {
        let slot = self.slots.len();
        let signal = Arc::new(Signal {
            slot,
            listed: AtomicBool::new(false),
            woken: self.woken.clone(),
        });
        self.slots.push(Slot {
            future: Box::pin(None),
            tag: None,
            waker: signal.clone().into(),
            signal,
        });
        slot
    }

    /// Makes the woken futures due. If there are none, the next wake goes to `owner`.
    pub fn gather(&mut self, owner: &Waker) -> bool {
        debug_assert!(self.due.is_empty());
        if self.is_empty() {
            return false;
        }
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

    pub fn next_due(&mut self) -> Option<usize> {
        let index = self.due.pop_front()?;
        self.slots[index]
            .signal
            .listed
            .swap(false, Ordering::AcqRel);
        Some(index)
    }

    /// A late wake may name a slot that is vacant or has a new future. Neither does harm.
    #[inline]
    pub fn poll(&mut self, index: usize) -> Option<(Tag, F::Output)> {
        let slot = &mut self.slots[index];
        let future = slot.future.as_mut().as_pin_mut()?;
        let Poll::Ready(output) = future.poll(&mut Context::from_waker(&slot.waker)) else {
            return None;
        };
        slot.future.set(None);
        self.vacant.push(index);
        Some((slot.tag.take()?, output))
    }
}
