//! Notices that the watched future is blocking its thread.
//!
//! The branches that this holds up report their stalls only when they get the thread back, and
//! until then they would count as working.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// The scheduler gives way long before this, so only a caller's own code makes a poll so long.
const LONG_POLL: Duration = Duration::from_millis(20);
const NOTICEABLE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Blocked(Mutex<Polls>);

#[derive(Default)]
struct Polls {
    current: Option<Instant>,
    /// The latest row of long polls, from its start to its end.
    row: Option<(Instant, Instant)>,
}

impl Polls {
    /// The start of the row of long polls that has lasted until `now`.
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

    /// For how long, if it is blocked now.
    pub fn length(&self) -> Option<Duration> {
        let (polls, now) = (self.0.lock(), Instant::now());
        polls.since(now).map(|since| now - since).filter(|&length| length >= NOTICEABLE)
    }
}
