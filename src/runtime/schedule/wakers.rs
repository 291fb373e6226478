//! A waker for each slot of a pool, and which slots were woken.
//!
//! A wake sets a bit in a page of 64 slots. Only a page's first wake takes a lock, to list it.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};

use crate::runtime::lock;

const PAGE: usize = u64::BITS as usize;
/// A thread keeps a set of up to this many wakers for its next fan-out.
const MOST_KEPT: usize = 512;

thread_local! {
    // The wakers of this thread's last fan-out, kept for its next one. Allocating them anew makes a fan-out of
    // ten branches up to a third slower. A late wake that was meant for the last one causes only a needless poll.
    static SPARE: Cell<Option<Box<Wakers>>> = const { Cell::new(None) };
}

#[derive(Default)]
pub struct Wakers {
    slots: Vec<Waker>,
    pages: Vec<Arc<Page>>,
    woken: Arc<Mutex<Woken>>,
    /// Taken from `woken` and not yet looked at.
    due_pages: VecDeque<usize>,
    /// The page being handed out, and its slots that are left.
    due: (usize, u64),
}

#[derive(Default)]
struct Woken {
    pages: VecDeque<usize>,
    owner: Option<Waker>,
}

struct Page {
    number: usize,
    bits: AtomicU64,
    woken: Arc<Mutex<Woken>>,
}

struct Signal {
    page: Arc<Page>,
    bit: u64,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.page.bits.fetch_or(self.bit, Ordering::AcqRel) != 0 {
            return;
        }
        let mut woken = lock(&self.page.woken);
        woken.pages.push_back(self.page.number);
        let owner = woken.owner.take();
        drop(woken);
        if let Some(owner) = owner {
            owner.wake();
        }
    }
}

impl Wakers {
    #[allow(clippy::unnecessary_box_returns, reason = "it is kept in this box")]
    pub fn borrow() -> Box<Self> {
        SPARE.try_with(Cell::take).ok().flatten().unwrap_or_default()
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
            self.add(slot);
        }
        &self.slots[slot]
    }

    fn add(&mut self, slot: usize) {
        let number = slot / PAGE;
        if number == self.pages.len() {
            self.pages.push(Arc::new(Page {
                number,
                bits: AtomicU64::new(0),
                woken: self.woken.clone(),
            }));
        }
        let signal = Signal { page: self.pages[number].clone(), bit: 1 << (slot % PAGE) };
        self.slots.push(Arc::new(signal).into());
    }

    /// Makes the woken slots due. If there are none, the next wake goes to `owner`.
    pub fn gather(&mut self, owner: &Waker) -> bool {
        debug_assert!(self.due_pages.is_empty());
        let mut woken = lock(&self.woken);
        if woken.pages.is_empty() {
            let replaced = woken.owner.replace(owner.clone());
            // Dropping a waker may drop a whole task, which may wake one of ours.
            drop((woken, replaced));
            return false;
        }
        std::mem::swap(&mut woken.pages, &mut self.due_pages);
        true
    }

    #[inline]
    pub fn next_due(&mut self) -> Option<usize> {
        let (page, bits) = &mut self.due;
        while *bits == 0 {
            *page = self.due_pages.pop_front()?;
            *bits = self.pages[*page].bits.swap(0, Ordering::AcqRel);
        }
        let lowest = bits.trailing_zeros() as usize;
        *bits &= *bits - 1;
        Some(*page * PAGE + lowest)
    }
}
