//! Notices that the watched future is blocking its thread.
//!
//! A branch that is held up by the blocking reports its stall only when it gets the thread back. Without
//! this module, the dashboard would count it as working until then.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// fanview's scheduler yields long before this, so a poll that lasts this long is blocked in the caller's
/// code.
const LONG_POLL: Duration = Duration::from_millis(20);
const NOTICEABLE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Blocked(Mutex<Polls>);

#[derive(Default)]
struct Polls {
    current: Option<Instant>,
    /// The start and the end of the latest unbroken series of long polls.
    row: Option<(Instant, Instant)>,
}

impl Polls {
    /// When the series of long polls that is still going on at `now` began, if there is one.
    fn since(&self, now: Instant) -> Option<Instant> {
        let long = self.current.filter(|&began| now - began >= LONG_POLL);
        let row = self.row.filter(|&(_, ended)| self.current.unwrap_or(now) - ended < LONG_POLL);
        row.map(|(began, _)| began).or(long)
    }
}

impl Blocked {
    pub fn during<T>(&self, poll: impl FnOnce() -> T) -> T {
        let began = Instant::now();
        self.0.lock().current = Some(began);
        let result = poll();
        let (mut polls, now) = (self.0.lock(), Instant::now());
        if now - began >= LONG_POLL {
            polls.row = polls.since(now).map(|since| (since, now));
        }
        polls.current = None;
        result
    }

    /// How long the thread has been blocked, if it is blocked now and has been for a noticeable time.
    pub fn length(&self) -> Option<Duration> {
        let (polls, now) = (self.0.lock(), Instant::now());
        polls.since(now).map(|since| now - since).filter(|&length| length >= NOTICEABLE)
    }
}
