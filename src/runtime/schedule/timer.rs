//! The clock of an attempt's timeout, which stands still while the attempt waits for something shared.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use crate::runtime::lock;

#[derive(Debug)]
pub struct Timer {
    clock: Mutex<Clock>,
    /// Whether the attempt has asked for its stop token. Only such an attempt gets a grace period after its
    /// timeout. Other work would not notice the stop, so the grace would merely lengthen its timeout.
    listening: AtomicBool,
    /// The timer of the attempt that this attempt runs inside, if any.
    outer: Option<Arc<Self>>,
}

#[derive(Debug)]
struct Clock {
    /// The time that had been used up by `since`.
    used: Duration,
    since: Instant,
    holds: u32,
}

impl Clock {
    /// Returns the time used so far, and then changes the number of holds.
    fn read(&mut self, change: i32) -> Duration {
        let since = std::mem::replace(&mut self.since, Instant::now());
        self.used += if self.holds == 0 { self.since - since } else { Duration::ZERO };
        self.holds = self.holds.saturating_add_signed(change);
        self.used
    }
}

impl Timer {
    pub fn start(outer: Option<Arc<Self>>) -> Arc<Self> {
        let clock = Clock { used: Duration::ZERO, since: Instant::now(), holds: 0 };
        Arc::new(Self { clock: Mutex::new(clock), listening: false.into(), outer })
    }

    pub async fn run_out(&self, timeout: Duration) {
        let mut left = timeout;
        loop {
            tokio::time::sleep(left).await;
            let clock = &mut *lock(&self.clock);
            left = match timeout.saturating_sub(clock.read(0)) {
                Duration::ZERO => return,
                // While the clock is held, `left` does not shrink. Without a lower bound on the sleep, a
                // nearly expired timer would wake every millisecond until the hold ends.
                left if clock.holds > 0 => left.max(timeout / 100),
                left => left,
            };
        }
    }

    pub fn note_listening(&self) {
        self.and_outer().for_each(|timer| timer.listening.store(true, Ordering::Relaxed));
    }

    pub fn is_listening(&self) -> bool {
        self.listening.load(Ordering::Relaxed)
    }

    pub fn hold(self: Arc<Self>) -> Held {
        self.change_holds(1);
        Held(self)
    }

    fn change_holds(&self, change: i32) {
        for timer in self.and_outer() {
            lock(&timer.clock).read(change);
        }
    }

    fn and_outer(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |timer| timer.outer.as_deref())
    }
}

/// While this lives, the timer and those around it stand still.
pub struct Held(Arc<Timer>);

impl Drop for Held {
    fn drop(&mut self) {
        self.0.change_holds(-1);
    }
}
