//! Keeps below the point at which a server turns calls away.
//!
//! After an episode of refusals, the ceiling is the number of calls that the server still had. If the
//! next episode ends at the same ceiling, that is the server's limit. If they keep ending elsewhere,
//! the server counts starts over time, and those are paced instead. Either way, a long enough run of
//! successes is followed by a probe upwards.

use std::time::Duration;

use tokio::time::Instant;

use super::Ticket;
use super::chance::Chance;
use super::episodes::{Episodes, Relation};
use crate::runtime::budget::quota::{Delay, Spacing};

/// So many successes come before a probe, which keeps refusals to a few percent.
const BETWEEN_PROBES: u64 = 50;
/// Where a refusal loses its item, it takes this many.
const BETWEEN_COSTLY_PROBES: u64 = 1000;
/// After so many signs against a limit at once, starts are paced.
const DOUBTS_FOR_PACE: u32 = 3;
/// So many episodes in a row that a lower pace did not prevent show that load is not their cause.
const MOST_SURPRISES: u32 = 7;
/// Near a ceiling, calls start at most this many times as often as they end, and more slowly in a probe.
const WARY_SPEED: f64 = 3.0;
const PROBING_SPEED: f64 = 1.5;
/// Refusals that go on for longer than a quota's window are not the limit's doing. Before any
/// success, that is assumed much sooner.
const PATIENCE: Duration = Duration::from_secs(90);
const FIRST_PATIENCE: Duration = Duration::from_secs(3);

/// What keeps calls from being refused. `safe` is what last did so, and `now` is higher during a probe.
#[derive(Clone, Copy, Default, PartialEq)]
enum Restraint {
    #[default]
    None,
    Ceiling {
        safe: usize,
        now: usize,
    },
    Pace {
        safe: f64,
        now: f64,
    },
}

#[derive(Default)]
pub(super) struct Refusals {
    restraint: Restraint,
    /// What it was as the latest episode began.
    before_episode: Restraint,
    episodes: Episodes,
    chance: Chance,
    spacing: Spacing,
    /// How many more successes there must be before a probe.
    until_probe: u64,
    doubts: u32,
    surprises: u32,
    /// Whether a call has succeeded since the latest refusal.
    is_settled: bool,
    /// How long a call takes. It is zero until one has succeeded.
    usual: Duration,
}

impl Restraint {
    fn is_probing(self) -> bool {
        match self {
            Self::None => false,
            Self::Ceiling { safe, now } => now > safe,
            Self::Pace { safe, now } => now > safe,
        }
    }
}

impl Refusals {
    pub fn known(ceiling: Option<usize>, pace: Option<f64>) -> Self {
        let restraint = match (pace.filter(|pace| *pace > 1e-3), ceiling) {
            (Some(safe), _) => Restraint::Pace { safe, now: safe },
            (None, Some(safe)) => Restraint::Ceiling { safe, now: safe },
            (None, None) => Restraint::None,
        };
        Self { restraint, until_probe: BETWEEN_PROBES, ..Self::default() }
    }

    pub fn ceiling(&self) -> Option<usize> {
        if let Restraint::Ceiling { now, .. } = self.restraint { Some(now) } else { None }
    }

    pub fn pace(&self) -> Option<f64> {
        if let Restraint::Pace { now, .. } = self.restraint { Some(now) } else { None }
    }

    /// The ceiling or the pace, without what a probe has added.
    pub fn safe(&self) -> (Option<usize>, Option<f64>) {
        match self.restraint {
            Restraint::None => (None, None),
            Restraint::Ceiling { safe, .. } => (Some(safe), None),
            Restraint::Pace { safe, .. } => (None, Some(safe)),
        }
    }

    /// A call `is_new_ground` if it makes more run at once than ever have.
    pub fn take_turn(
        &mut self,
        now: Instant,
        limit: usize,
        is_new_ground: bool,
    ) -> Result<(), Delay> {
        self.spacing.check(now)?;
        // In a burst, many calls would be refused before the first came back, and a rate would look like a limit.
        let speed = if self.restraint.is_probing() { PROBING_SPEED } else { WARY_SPEED };
        let gap = match self.restraint {
            Restraint::Pace { now, .. } => Duration::from_secs_f64(1.0 / now),
            Restraint::None if !is_new_ground => Duration::ZERO,
            _ => self.usual.div_f64(speed * limit as f64),
        };
        self.spacing.note_start(now, gap.max(self.episodes.gap().unwrap_or_default()));
        Ok(())
    }

    /// Returns how many calls were admitted before this one, and whether its refusal would be the tuner's doing.
    pub fn begin(&mut self, now: Instant) -> (u64, bool) {
        let admitted = self.episodes.admitted();
        self.episodes.note_start(now);
        self.chance.note_start();
        let patience = if self.usual.is_zero() { FIRST_PATIENCE } else { PATIENCE };
        let is_hopeless = !self.is_settled
            && self
                .episodes
                .latest()
                .is_some_and(|it| it.admitted >= admitted && now - it.began > patience);
        (admitted, !is_hopeless && (!self.chance.is_established() || self.restraint.is_probing()))
    }

    /// `allowed` is the limit that would apply but for refusals.
    pub fn succeeded(
        &mut self,
        now: Instant,
        ticket: &Ticket,
        running: usize,
        allowed: usize,
        is_retried: bool,
    ) {
        // A limit from an earlier run is tested no sooner than one from this run would be.
        if self.usual.is_zero() && self.restraint != Restraint::None && !is_retried {
            self.until_probe = BETWEEN_COSTLY_PROBES;
        }
        let took = (now - ticket.began).max(Duration::from_micros(1));
        self.usual = if self.usual.is_zero() { took } else { (self.usual * 15 + took) / 16 };
        self.episodes.note_success(ticket);
        self.is_settled = true;
        self.until_probe = self.until_probe.saturating_sub(1);
        if self.until_probe > 0 || self.episodes.latest().is_some_and(|it| it.gap.is_some()) {
            return;
        }
        self.restraint = match self.restraint {
            Restraint::Ceiling { safe, now } if now > allowed && now > 2 * safe => Restraint::None,
            Restraint::Ceiling { safe, now } if 4 * (running + 2) >= 3 * now => {
                Restraint::Ceiling { safe, now: now + 1 }
            }
            Restraint::Pace { safe, now } if running + 1 < allowed || allowed == 1 => {
                let at_once = now * self.usual.as_secs_f64();
                // A probe speeds up as it goes on, but not so much that a wave of calls would outrun its answers.
                let growth = (0.01 + 0.12 * (now / safe).ln()).min(0.2).min(1.0 / at_once);
                let is_needless = at_once > 4.0 * allowed as f64;
                if is_needless {
                    Restraint::None
                } else {
                    Restraint::Pace { safe, now: now * (1.0 + growth) }
                }
            }
            unchanged => unchanged,
        };
    }

    pub fn refused(
        &mut self,
        now: Instant,
        ticket: &Ticket,
        asked: Duration,
        running: usize,
        is_retried: bool,
    ) {
        let relation = self.episodes.note_refusal(ticket);
        let is_believed = self.restraint != Restraint::None && !self.chance.is_established()
            || self
                .chance
                .shows_overload(ticket.number, self.restraint.is_probing() || !is_retried)
            || !asked.is_zero();
        if relation == Relation::Apart && !(is_believed && self.weigh_new_episode(ticket)) {
            return;
        }
        self.is_settled = false;
        self.episodes.add(now, ticket, relation, running, asked, self.usual);
        let Some(episode) = self.episodes.latest() else { return };
        if let Some(gap) = episode.gap.filter(|_| relation == Relation::Continues) {
            self.spacing.note_start(now, gap);
        }
        let level = episode.level();
        // A limit at once would not refuse a call that is alone.
        let is_limit = level > 0
            && (self.episodes.agree_exactly()
                || self.doubts < DOUBTS_FOR_PACE
                    && !matches!(self.before_episode, Restraint::Pace { .. }));
        let is_confirmed;
        (self.restraint, is_confirmed) = match self.episodes.least_rate().filter(|_| !is_limit) {
            Some(rate) => next_pace(self.before_episode, rate),
            None => (
                Restraint::Ceiling { safe: level.max(1), now: level.max(1) },
                self.episodes.agree(),
            ),
        };
        self.until_probe = match is_confirmed {
            _ if !is_retried => BETWEEN_COSTLY_PROBES,
            true => BETWEEN_PROBES * episode.refusals.min(1 + level as u64 / 16),
            false => 0,
        };
    }

    /// Notes what it says that another episode begins. Returns whether load is still thought to be the cause.
    fn weigh_new_episode(&mut self, ticket: &Ticket) -> bool {
        self.before_episode = self.restraint;
        let is_surprise = self.restraint != Restraint::None && !self.restraint.is_probing();
        let has_held =
            self.episodes.latest().is_none_or(|it| ticket.admitted - it.admitted >= BETWEEN_PROBES);
        let is_confirmed = self.episodes.agree() && !is_surprise;
        self.doubts = if has_held || is_confirmed { 0 } else { self.doubts + 1 };
        self.surprises = if has_held || self.pace().is_none() {
            0
        } else {
            self.surprises + u32::from(is_surprise)
        };
        if self.surprises < MOST_SURPRISES {
            return true;
        }
        self.chance.establish(self.surprises);
        self.episodes.forget();
        (self.restraint, self.doubts, self.surprises) = (Restraint::None, 0, 0);
        false
    }
}

/// The pace after an episode at which the server was seen to admit at least this `rate`, and whether that is near its limit.
fn next_pace(before: Restraint, rate: f64) -> (Restraint, bool) {
    let (safe, is_confirmed) = match before {
        // If a probe has gone far, the server's rate may be anywhere below, since it could have used up a burst.
        Restraint::Pace { safe, now } if now > safe => (rate.max(now / 1.5).clamp(safe, now), true),
        Restraint::Pace { safe, .. } => (rate.clamp(0.7 * safe, 0.93 * safe), true),
        _ => (rate, false),
    };
    let safe = safe.max(1e-3);
    (Restraint::Pace { safe, now: safe }, is_confirmed)
}
