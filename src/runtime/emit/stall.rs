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
/// Tokio looks at its timers and I/O every 61 tasks by default, so no hold has more than this.
const MOST_POLLS: u32 = 128;
/// Stalls that add up to this are reported however long the branch has been working.
const ALWAYS_REPORTED: Time = Time::from_millis(10);
/// Less is reported if it is at least one part in this many of the time the branch slept.
const SHARE: i64 = 20;
/// A branch's first stalls keep their exact times. Later short ones are added up.
const REPORTED_SINGLY: u32 = 4;

/// The latest stretch in which a run kept this thread from tokio's timers and I/O.
#[derive(Clone, Copy)]
struct BlockedStretch {
    /// Each run has its own clock.
    run: u64,
    since: Time,
    until: Time,
    polls: u32,
    /// Its last poll was of a spawned task.
    spawned: bool,
}

thread_local! {
    static HOLD: Cell<Option<BlockedStretch>> = const { Cell::new(None) };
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

fn hold_just_before(run: u64, now: Time) -> Option<BlockedStretch> {
    // After a long hold the system is more likely to give the core to someone else for a moment.
    HOLD.get().filter(|hold| {
        hold.run == run && now - hold.until <= NEVER_IDLE + (hold.until - hold.since).scaled(0.05)
    })
}

/// Notes a poll that came straight from tokio. Spawned tasks may follow each other with no look
/// at the timers in between, which makes them one hold.
pub fn note_hold(run: u64, since: Time, until: Time, spawned: bool) {
    let earlier = hold_just_before(run, since)
        .filter(|hold| (spawned || hold.spawned) && hold.polls < MOST_POLLS);
    let (since, polls) = earlier.map_or((since, 1), |hold| (hold.since, hold.polls + 1));
    HOLD.set(Some(BlockedStretch { run, since, until, polls, spawned }));
}

/// Since when a branch counts as ready if tokio wakes it `now`.
pub fn backdate(run: u64, now: Time) -> Time {
    let Some(hold) = hold_just_before(run, now) else {
        return now;
    };
    // Handing out thousands of late wakes takes time too. The next poll starts a new hold.
    HOLD.set(Some(BlockedStretch { until: now, polls: MOST_POLLS, ..hold }));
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
        Self { woken: Time::MAX.micros().into(), last_ran: Time::MIN.micros().into() }
    }

    pub fn woken_at(&self, time: Time) {
        self.woken.fetch_min(time.micros(), Relaxed);
    }

    pub fn ran_until(&self, time: Time) {
        self.last_ran.store(time.micros(), Relaxed);
    }

    /// How long the branch slept and since when it has been ready, if it has been woken.
    pub fn take(&self) -> Option<(Time, Time)> {
        let never = Time::MAX.micros();
        (self.woken.load(Relaxed) != never).then(|| {
            let woken = Time::from_micros(self.woken.swap(never, Relaxed));
            match Time::from_micros(self.last_ran.load(Relaxed)) {
                Time::MIN => (Time::ZERO, woken),
                last_ran => ((woken - last_ran).max(Time::ZERO), woken.max(last_ran)),
            }
        })
    }
}

/// A stall, or several added up.
#[derive(Debug, Default, Clone, Copy)]
pub struct Stall {
    pub until: Time,
    pub length: Time,
}

/// Holds a branch's short stalls back until it is clear whether they matter, so that a busy
/// branch makes few events and a sleeping one none.
#[derive(Debug, Default)]
pub struct Unreported {
    sum: Stall,
    since: Time,
    slept: Time,
    reports: u32,
}

impl Unreported {
    /// Begins a stretch of work. Stalls from before would be placed in a time of rest.
    pub fn restart(&mut self, now: Time) {
        self.sum = Stall::default();
        self.since = now;
        self.slept = Time::ZERO;
    }

    /// Adds a sleep and the stall after it, and gives those that are now worth an event.
    pub fn add(&mut self, slept: Time, since: Time, until: Time) -> [Option<Stall>; 2] {
        self.slept += slept;
        let since = since.max(self.since).min(until);
        let kept_apart = self.reports < REPORTED_SINGLY;
        let earlier = kept_apart.then(|| self.take(since)).flatten();
        if until > since {
            self.sum.length += until - since;
            self.sum.until = until;
        }
        let long = self.sum.length >= ALWAYS_REPORTED;
        [earlier, long.then(|| self.take(until)).flatten()]
    }

    /// Gives the sum if leaving it out would distort the figures.
    pub fn take(&mut self, now: Time) -> Option<Stall> {
        let sum = self.sum;
        let matters = sum.length >= ALWAYS_REPORTED || sum.length * SHARE >= self.slept;
        (matters && sum.length > Time::ZERO).then(|| {
            self.reports = self.reports.saturating_add(1);
            self.restart(now);
            sum
        })
    }
}
