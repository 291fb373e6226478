//! Polls many futures inside one.
//!
//! `FuturesUnordered` allocates for every future and polls all that are woken in one go. Here a
//! finished future's slot serves the next one, and the caller polls one at a time, so it can stop
//! when tokio's budget or its own time is spent.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use super::wakers::Wakers;

/// Each future has a tag, which comes back with its output or is dropped after it.
pub struct Pool<F, Tag> {
    slots: Vec<Slot<F, Tag>>,
    /// The head of a list through [`Slot::next_vacant`]. Past the last slot, it is empty.
    first_vacant: usize,
    occupied: usize,
    /// Present until the pool is dropped.
    wakers: Option<Box<Wakers>>,
}

struct Slot<F, Tag> {
    future: Pin<Box<Option<F>>>,
    tag: Option<Tag>,
    next_vacant: usize,
}

impl<F: Future, Tag> Pool<F, Tag> {
    pub fn with_capacity(slots: usize) -> Self {
        Self {
            slots: Vec::with_capacity(slots),
            first_vacant: 0,
            occupied: 0,
            wakers: Some(Wakers::borrow()),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.occupied == 0
    }

    /// Adds a future, and gives its slot for a first [`poll`](Self::poll).
    #[inline]
    pub fn insert(&mut self, tag: Tag, future: impl FnOnce() -> F) -> usize {
        let index = self.first_vacant;
        if index == self.slots.len() {
            self.grow();
        }
        let slot = &mut self.slots[index];
        self.first_vacant = slot.next_vacant;
        self.occupied += 1;
        slot.tag = Some(tag);
        slot.future.set(Some(future()));
        index
    }

    fn grow(&mut self) {
        let future = Box::pin(None);
        let next_vacant = self.slots.len() + 1;
        self.slots.extend(std::iter::once_with(|| Slot { future, tag: None, next_vacant }));
    }

    /// Makes the woken futures due. If there are none, the next wake goes to `owner`.
    pub fn gather(&mut self, owner: &Waker) -> bool {
        !self.is_empty() && self.wakers.as_mut().is_some_and(|it| it.gather(owner))
    }

    #[inline]
    pub fn next_due(&mut self) -> Option<usize> {
        self.wakers.as_mut()?.next_due()
    }

    /// A late wake may name a slot that is vacant or has a new future. Neither does harm.
    #[inline]
    pub fn poll(&mut self, index: usize) -> Poll<F::Output> {
        if let Some(slot) = self.slots.get_mut(index)
            && let Some(future) = slot.future.as_mut().as_pin_mut()
            && let Some(wakers) = &mut self.wakers
        {
            future.poll(&mut Context::from_waker(wakers.of(index)))
        } else {
            Poll::Pending
        }
    }

    /// Frees the slot of a future that has completed.
    #[inline]
    pub fn remove(&mut self, index: usize) -> Tag {
        let slot = &mut self.slots[index];
        slot.future.set(None);
        slot.next_vacant = std::mem::replace(&mut self.first_vacant, index);
        self.occupied -= 1;
        slot.tag.take().expect("the slot was occupied")
    }
}

impl<F, Tag> Drop for Pool<F, Tag> {
    fn drop(&mut self) {
        self.slots.clear();
        if let Some(wakers) = self.wakers.take() {
            wakers.give_back();
        }
    }
}
