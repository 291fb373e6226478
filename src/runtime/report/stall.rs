//! Finds the time in which a branch was ready but its thread was held.
//!
//! That is the time from a wake to the next poll, with one correction. A held thread also holds
//! up tokio's timers and I/O, so their wakes come late, just after the hold. When such a branch
//! really became ready is unknown. It counts as ready since the hold began, which can make the
//! speedup too low but not too high.

use std::cell::Cell;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use crate::event::Time;

/// A gap this short between a poll and what follows means that the thread never went idle.
const NEVER_IDLE: Time = Time::from_micros(100);
/// The most tasks that tokio polls, by default, between two looks at its timers and I/O.
const EVENT_INTERVAL: u32 = 61;
/// Stalls that add up to this are reported however long the branch has been working.
const ALWAYS_REPORTED: Time = Time::from_millis(10);
/// Less is reported if it is at least one part in this many of the branch's time.
const SHARE: i64 = 20;

/// The latest stretch in which a run kept this thread from tokio's timers and I/O.
#[derive(Clone, Copy)]
struct Hold {
    /// Each run has its own clock.
    run: u64,
    since: Time,
    until: Time,
    polls: u32,
}

thread_local! {
    static HOLD: Cell<Option<Hold>> = const { Cell::new(None) };
    /// A run, and when this thread's last poll of it ended.
    static LAST_POLL: Cell<(u64, Time)> = const { Cell::new((0, Time::MIN)) };
}

pub fn note_poll_ended(run: u64, time: Time) {
    LAST_POLL.set((run, time));
}

pub fn last_poll_ended(run: u64) -> Time {
    match LAST_POLL.get() {
        (last_run, time) if last_run == run => time,
        _ => Time::MIN,
    }
}

fn hold_just_before(run: u64, now: Time) -> Option<Hold> {
    // After a long hold the system is more likely to give the core to someone else for a moment.
    HOLD.get().filter(|hold| {
        hold.run == run && now - hold.until <= NEVER_IDLE + (hold.until - hold.since).scaled(0.05)
    })
}

/// Notes a poll that came straight from tokio. Spawned tasks may follow each other with no look
/// at the timers in between, which makes them one hold.
pub fn note_hold(run: u64, since: Time, until: Time, spawned: bool) {
    let earlier =
        hold_just_before(run, since).filter(|hold| spawned && hold.polls < EVENT_INTERVAL);
    let (since, polls) = earlier.map_or((since, 1), |hold| (hold.since, hold.polls + 1));
    HOLD.set(Some(Hold {
        run,
        since,
        until,
        polls,
    }));
}

/// Since when a branch counts as ready if tokio wakes it `now`.
pub fn backdate(run: u64, now: Time) -> Time {
    let Some(hold) = hold_just_before(run, now) else {
        return now;
    };
    // Handing out thousands of late wakes takes time too. The next poll starts a new hold.
    HOLD.set(Some(Hold {
        until: now,
        polls: EVENT_INTERVAL,
        ..hold
    }));
    hold.since
}

/// When a branch was woken and when it last ran. Wakes come from any thread.
#[derive(Debug)]
pub struct Readiness {
    woken: AtomicI64,
    last_ran: AtomicI64,
}

impl Readiness {
    pub fn new() -> Self {
        Self {
            woken: Time::MAX.micros().into(),
            last_ran: Time::MIN.micros().into(),
        }
    }

    pub fn woken_at(&self, time: Time) {
        self.woken.fetch_min(time.micros(), Relaxed);
    }

    pub fn ran_until(&self, time: Time) {
        self.last_ran.store(time.micros(), Relaxed);
    }

    /// Since when the branch has been ready, if it was woken since it was last asked.
    pub fn take(&self) -> Option<Time> {
        let never = Time::MAX.micros();
        (self.woken.load(Relaxed) != never).then(|| {
            let woken = self.woken.swap(never, Relaxed);
            Time::from_micros(woken.max(self.last_ran.load(Relaxed)))
        })
    }
}

/// Adds up a branch's short stalls, so that a busy branch makes few events and a sleeping one none.
#[derive(Debug, Default)]
pub struct Unreported {
    total: Time,
    since: Time,
    /// Grows with each report.
    least: Time,
}

impl Unreported {
    /// Begins a stretch of work. Stalls from before would be placed in a time of rest.
    pub fn restart(&mut self, now: Time) {
        self.total = Time::ZERO;
        self.since = now;
    }

    /// Adds a stall that ends `now`, and gives the sum if that is worth an event.
    pub fn add(&mut self, stall: Time, now: Time) -> Option<Time> {
        self.total += stall;
        if self.total <= self.least {
            return None;
        }
        let length = self.take(now)?;
        self.least = (length * 2).min(ALWAYS_REPORTED);
        Some(length)
    }

    /// Gives the sum if leaving it out would distort the figures.
    pub fn take(&mut self, now: Time) -> Option<Time> {
        let elapsed = now - self.since;
        let length = self.total.min(elapsed);
        let matters =
            length > Time::ZERO && (length >= ALWAYS_REPORTED || length * SHARE >= elapsed);
        matters.then(|| {
            self.restart(now);
            length
        })
    }
}
