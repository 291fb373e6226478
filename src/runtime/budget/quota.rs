//! Quotas. A rate limits the calls, or the amount of a counter, in any period of a given length. A cap
//! limits a counter's total.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use crate::event::{Counters, Text};

/// When a start is late, the next gap is shortened by up to this much. Timers always fire a little late, so
/// high rates would otherwise never be reached.
const CATCH_UP: Duration = Duration::from_millis(5);
/// How much the period of a rate of calls is lengthened: by this fraction, but by no more than this time.
/// Calls take varying times to reach a server, which could otherwise count one too many in a period.
const SLACK: (f64, Duration) = (0.025, Duration::from_millis(250));
/// The relative tolerance of a quota. Without it, rounding in sums of floats could reject the last call
/// that fits.
const ROUNDING: f64 = 1e-9;
/// Waits are cut to this length, because a timer cannot be set much further ahead.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(365 * 24 * 3600);

/// Why a call cannot start now.
pub(super) enum Delay {
    Until(Instant),
    /// Only the end of a running call, or a change of the budget, can let it start.
    UntilChange,
    /// The call can never start, for this reason.
    ForGood(String),
}

/// Keeps starts evenly apart.
#[derive(Default)]
pub(super) struct Spacing {
    next: Option<Instant>,
}

impl Spacing {
    pub fn check(&self, now: Instant) -> Result<(), Delay> {
        self.next.filter(|&next| next > now).map_or(Ok(()), |next| Err(Delay::Until(next)))
    }

    pub fn note_start(&mut self, now: Instant, gap: Duration) {
        let late = self.next.map_or(Duration::ZERO, |next| (now - next).min(CATCH_UP));
        self.next = Some(now + gap - late);
    }
}

pub(super) struct Quota {
    /// The counter, or `None` for calls.
    pub unit: Option<Text>,
    most: f64,
    /// `None` makes this a cap, whose charges never expire.
    period: Option<Duration>,
    /// The rate that the caller asked for, in calls per second. `None` for a quota on a counter.
    pub calls_per_second: Option<f64>,
    spacing: Spacing,
    /// What is charged to the latest period, oldest first.
    charges: VecDeque<(Instant, f64)>,
    /// How many charges have expired from `charges`. A charge's number minus this is its index in that
    /// list.
    expired: u64,
    total: f64,
    /// What the calls that succeeded have used, and how many they are.
    history: (f64, u32),
}

/// What one running call has taken from a quota.
pub(super) struct Share {
    /// The number of its first charge.
    charge: u64,
    charged: f64,
    /// `None` until the call counts some of the unit.
    counted: Option<f64>,
}

impl Quota {
    pub fn of_calls(calls: f64, period: Duration) -> Self {
        assert!(calls > 0.0, "a budget's rate must be above zero, but it is {calls}");
        // Calls are whole, so 2.5 a second is kept as 3 in 1.2 seconds.
        let whole = calls.min(1e15).ceil();
        let seconds = period.as_secs_f64() * (whole / calls).max(1.0);
        let period = Duration::from_secs_f64(seconds.min(LONGEST_WAIT.as_secs_f64()));
        let slack = period.mul_f64(SLACK.0).min(SLACK.1);
        let calls_per_second = Some(whole / period.as_secs_f64());
        Self { calls_per_second, ..Self::new(None, whole, Some(period + slack)) }
    }

    pub fn of_units(unit: &str, most: f64, period: Option<Duration>) -> Self {
        let is_valid = most > 0.0 || most == 0.0 && period.is_none();
        assert!(is_valid, "a budget for {unit} must be above zero, but it is {most}");
        Self::new(Some(unit.into()), most, period)
    }

    fn new(unit: Option<Text>, most: f64, period: Option<Duration>) -> Self {
        let (spacing, charges, expired, total, history) = Default::default();
        Self {
            unit,
            most,
            period,
            calls_per_second: None,
            spacing,
            charges,
            expired,
            total,
            history,
        }
    }

    /// How much a call is expected to use: its given weight, or else `prepaid`, or else the mean of earlier
    /// calls. `None` if there is none of these. `prepaid` is what remains of the enclosing call's
    /// reservation.
    fn weight(&self, weights: &Counters, prepaid: f64) -> Option<f64> {
        let Some(unit) = &self.unit else { return Some(1.0) };
        let given =
            weights.iter().find(|(name, _)| name == unit).map(|(_, weight)| weight.max(0.0));
        let (used, calls) = self.history;
        given
            .or((prepaid > 0.0).then_some(prepaid))
            .or((calls > 0).then(|| used / f64::from(calls)))
    }

    /// What is left of a call's reservation. Always zero in a rate of calls, where a call uses its whole
    /// share just by starting.
    fn unused(&self, share: Option<&Share>) -> f64 {
        let share = share.filter(|_| self.unit.is_some());
        share.map_or(0.0, |share| (share.charged - share.counted.unwrap_or(0.0).max(0.0)).max(0.0))
    }

    /// Checks whether the quota lets a call start now. `around` is the enclosing call's share, if any.
    /// `may_wait` means that some running call can end without this one, so waiting for it cannot deadlock.
    pub fn check(
        &mut self,
        now: Instant,
        weights: &Counters,
        around: Option<&Share>,
        may_wait: bool,
    ) -> Result<(), Delay> {
        self.expire(now);
        self.spacing.check(now)?;
        let prepaid = self.unused(around);
        let weight = self.weight(weights, prepaid);
        // While nothing tells how much a call uses, calls run one at a time, until one has succeeded.
        if weight.is_none() && may_wait {
            return Err(Delay::UntilChange);
        }
        let others = self.total - prepaid.min(weight.unwrap_or(0.0));
        let fits =
            others + weight.unwrap_or(0.0) <= self.most * (1.0 + ROUNDING) && others < self.most;
        match (self.period, self.charges.front()) {
            _ if fits => Ok(()),
            (Some(period), Some(&(oldest, _))) => Err(Delay::Until(oldest + period)),
            // A call that is larger than the whole quota gets a period to itself.
            (Some(_), None) => Ok(()),
            // Running calls may use less than they have reserved.
            (None, _) if may_wait => Err(Delay::UntilChange),
            (None, _) => {
                let unit = self.unit.as_deref().unwrap_or_default();
                Err(Delay::ForGood(format!("the cap of {} on {unit} was reached", self.most)))
            }
        }
    }

    pub fn take(&mut self, now: Instant, weights: &Counters, around: Option<&mut Share>) -> Share {
        if let Some(period) = self.period.filter(|_| self.unit.is_none()) {
            self.spacing.note_start(now, period.div_f64(self.most));
        }
        let prepaid = self.unused(around.as_deref());
        let charged = self.weight(weights, prepaid).unwrap_or(0.0);
        if let Some(around) = around {
            self.give_back(around, prepaid.min(charged));
        }
        let charge = self.expired + self.charges.len() as u64;
        self.charge(now, charged);
        Share { charge, charged, counted: None }
    }

    /// Use beyond the call's reservation is charged at once.
    pub fn count(&mut self, now: Instant, share: &mut Share, amount: f64) {
        let counted = *share.counted.insert(share.counted.unwrap_or(0.0) + amount);
        if counted > share.charged {
            self.charge(now, counted - std::mem::replace(&mut share.charged, counted));
        }
    }

    fn give_back(&mut self, share: &mut Share, unused: f64) {
        share.charged -= unused;
        let position = share.charge.checked_sub(self.expired);
        match position.and_then(|position| self.charges.get_mut(position as usize)) {
            Some((_, amount)) => {
                self.total -= unused.min(*amount);
                *amount -= unused.min(*amount);
            }
            None if self.period.is_none() => self.total -= unused,
            None => {}
        }
    }

    /// Settles the share of a call that has ended, and gives back what it reserved but did not use. If the
    /// call counted nothing, its use is unknown and the whole reservation stays charged, unless `used_none`
    /// says that it certainly used nothing.
    pub fn settle(&mut self, mut share: Share, succeeded: bool, used_none: bool) {
        if share.counted.is_some() || used_none {
            let unused = self.unused(Some(&share));
            self.give_back(&mut share, unused);
        }
        if succeeded {
            self.history = (self.history.0 + share.charged, self.history.1.saturating_add(1));
        }
    }

    fn charge(&mut self, now: Instant, amount: f64) {
        self.total += amount;
        self.charges.extend(self.period.map(|_| (now, amount)));
    }

    fn expire(&mut self, now: Instant) {
        let Some(period) = self.period else { return };
        while let Some((_, amount)) = self.charges.pop_front_if(|(at, _)| *at + period <= now) {
            self.total = if self.charges.is_empty() { 0.0 } else { self.total - amount };
            self.expired += 1;
        }
    }
}
