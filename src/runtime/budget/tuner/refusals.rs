//! Keeps below the point at which a server turns calls away.
//!
//! After an episode of refusals, concurrency is capped at a ceiling: the number of calls that the server
//! was still serving. If the next episode comes at the same level, that is the server's limit. If episodes
//! keep coming at different levels, the server must be limiting the rate, so starts are paced instead.
//! Either way, after enough successes the tuner probes: it raises the ceiling or the pace to see if more is
//! allowed.

use std::time::Duration;

use tokio::time::Instant;

use super::Ticket;
use super::chance::Chance;
use super::episodes::{Episodes, Relation};
use crate::runtime::budget::quota::{Delay, Spacing};

/// How many successes must come before a probe. This keeps refusals to a few percent of calls.
const BETWEEN_PROBES: u64 = 50;
/// How many successes must come before a probe if refused calls are not retried, so that a probe can fail
/// an item.
const BETWEEN_COSTLY_PROBES: u64 = 1000;
/// After this many episodes in a row that do not fit a limit on concurrent calls, starts are paced instead.
const DOUBTS_FOR_PACE: u32 = 3;
/// If lowering the pace fails to prevent this many episodes in a row, load is taken not to be their cause.
const MOST_SURPRISES: u32 = 7;
/// Near a ceiling, calls start at most `WARY_SPEED` times as often as they end. During a probe, the lower
/// `PROBING_SPEED` applies.
const WARY_SPEED: f64 = 3.0;
const PROBING_SPEED: f64 = 1.5;
/// If every call is refused for this long, which is longer than a usual quota's window, the refusals are no
/// longer blamed on the limit. `FIRST_PATIENCE` applies instead until a call has succeeded.
const PATIENCE: Duration = Duration::from_secs(90);
const FIRST_PATIENCE: Duration = Duration::from_secs(3);

/// The restriction that keeps calls from being refused. `safe` is the latest value believed to avoid
/// refusals. `now` is the value in force, which is higher than `safe` during a probe.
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
    /// The restraint that was in force when the latest episode began.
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

    /// Lets one call start if enough time has passed since the previous start. `is_new_ground` means that
    /// with this call, more would run at once than ever before.
    pub fn take_turn(
        &mut self,
        now: Instant,
        limit: usize,
        is_new_ground: bool,
    ) -> Result<(), Delay> {
        self.spacing.check(now)?;
        // Starts are spread out. In a burst, many calls would be refused before the first refusal arrived,
        // and a rate limit would look like a limit on concurrent calls.
        let speed = if self.restraint.is_probing() { PROBING_SPEED } else { WARY_SPEED };
        let gap = match self.restraint {
            Restraint::Pace { now, .. } => Duration::from_secs_f64(1.0 / now),
            Restraint::None if !is_new_ground => Duration::ZERO,
            _ => self.usual.div_f64(speed * limit as f64),
        };
        self.spacing.note_start(now, gap.max(self.episodes.gap().unwrap_or_default()));
        Ok(())
    }

    /// Notes that a call starts. Returns how many calls were admitted before it, and whether its refusal
    /// would be blamed on the tuner's limit.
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

    /// Records a success, and probes upwards if a probe is due. `allowed` is the limit that would apply if
    /// there had been no refusals.
    pub fn succeeded(
        &mut self,
        now: Instant,
        ticket: &Ticket,
        running: usize,
        allowed: usize,
        is_retried: bool,
    ) {
        // A restraint inherited from an earlier run must wait as long for a costly probe as one found in
        // this run would.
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
                // The pace grows faster the longer a probe lasts. The growth is capped, so that the pace
                // cannot run far past the server's rate before the first refusals arrive.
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
        // At level 0 a lone call was refused, which a limit on concurrent calls would not do.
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

    /// Updates `doubts` and `surprises` as a new episode begins. Returns whether load is still thought to
    /// be the cause of the refusals.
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

/// The pace to use after an episode, given that the server was seen to admit at least `rate` calls a
/// second. Also returns whether that pace is known to be near the server's limit.
fn next_pace(before: Restraint, rate: f64) -> (Restraint, bool) {
    let (safe, is_confirmed) = match before {
        // A probe may have gone well past the server's rate by using up a burst allowance, so the pace can
        // fall back by much more than the probe's last step.
        Restraint::Pace { safe, now } if now > safe => (rate.max(now / 1.5).clamp(safe, now), true),
        Restraint::Pace { safe, .. } => (rate.clamp(0.7 * safe, 0.93 * safe), true),
        _ => (rate, false),
    };
    let safe = safe.max(1e-3);
    (Restraint::Pace { safe, now: safe }, is_confirmed)
}
