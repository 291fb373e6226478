//! Measures stalls: the time in which a branch was ready to run but other work blocked its thread.
//!
//! A stall is the time from a wake to the next poll, with one correction. A blocked thread also delays
//! tokio's timers and I/O, so their wakes come late, just after the blocked stretch. Nothing tells when a
//! branch woken then really became ready. It counts as ready since the stretch began, which can make the
//! speedup too low but not too high.

use std::cell::Cell;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use crate::event::Time;

/// A gap this short between a poll and what follows means that the thread never went idle.
const NEVER_IDLE: Time = Time::from_micros(100);
/// The most polls that are merged into one blocked stretch. By default tokio checks its timers and I/O
/// every 61 tasks, so a real stretch cannot be longer.
const MOST_POLLS: u32 = 128;
/// Stalls that add up to this are reported however long the branch has been working.
const ALWAYS_REPORTED: Time = Time::from_millis(10);
/// A smaller sum of stalls is reported if it is at least `1 / SHARE` of the time that the branch slept.
const SHARE: i64 = 20;
/// This many of a branch's first stalls are reported separately, at their exact times. Later short stalls
/// are added up, to save events.
const REPORTED_SINGLY: u32 = 4;

/// The latest stretch in which a run kept this thread from tokio's timers and I/O.
#[derive(Clone, Copy)]
struct BlockedStretch {
    /// The run whose clock `since` and `until` were read from.
    run: u64,
    since: Time,
    until: Time,
    polls: u32,
    /// Whether the stretch's last poll was of a spawned task.
    spawned: bool,
}

thread_local! {
    static BLOCKED: Cell<Option<BlockedStretch>> = const { Cell::new(None) };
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

fn blocking_just_before(run: u64, now: Time) -> Option<BlockedStretch> {
    // The allowed gap grows with the stretch, because the system is more likely to preempt a thread that
    // has been busy for long.
    BLOCKED.get().filter(|hold| {
        hold.run == run && now - hold.until <= NEVER_IDLE + (hold.until - hold.since).scaled(0.05)
    })
}

/// Records a poll that tokio made directly as a blocked stretch. Tokio may poll several spawned tasks in a
/// row without checking its timers, so such polls are merged into one stretch.
pub fn note_blocking(run: u64, since: Time, until: Time, spawned: bool) {
    let earlier = blocking_just_before(run, since)
        .filter(|hold| (spawned || hold.spawned) && hold.polls < MOST_POLLS);
    let (since, polls) = earlier.map_or((since, 1), |hold| (hold.since, hold.polls + 1));
    BLOCKED.set(Some(BlockedStretch { run, since, until, polls, spawned }));
}

/// The time from which a branch counts as ready if tokio wakes it `now`: the start of the blocked stretch
/// that has just ended, if there is one, and otherwise `now`.
pub fn backdate(run: u64, now: Time) -> Time {
    let Some(hold) = blocking_just_before(run, now) else {
        return now;
    };
    // The stretch is extended to now, since delivering thousands of late wakes takes time too. Setting
    // `polls` to its maximum makes the next poll start a new stretch.
    BLOCKED.set(Some(BlockedStretch { until: now, polls: MOST_POLLS, ..hold }));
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

    /// Takes the pending wake, if any. Returns how long the branch slept, and the time at which it became
    /// ready.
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

/// Collects a branch's short stalls until it is clear whether they matter. A busy branch then sends few
/// stall events, and a branch that mostly sleeps sends none.
#[derive(Debug, Default)]
pub struct Unreported {
    sum: Stall,
    since: Time,
    slept: Time,
    reports: u32,
}

impl Unreported {
    /// Begins a stretch of work. Unreported stalls are discarded, because reporting them later would place
    /// them in a time when the branch was not working.
    pub fn restart(&mut self, now: Time) {
        self.sum = Stall::default();
        self.since = now;
        self.slept = Time::ZERO;
    }

    /// Adds a sleep and the stall that followed it, and returns the stalls that should now be reported.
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

    /// Takes the sum of the unreported stalls, if it is large enough that leaving it out would distort the
    /// figures.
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
