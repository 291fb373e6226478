//! The automatic limit. The tuner never reads a clock or waits: it is told when each call begins and ends.
//!
//! `crowding` watches how long calls take, and `refusals` which ones are turned away. The lower of
//! their two limits applies.

mod chance;
mod crowding;
mod episodes;
mod knee;
mod refusals;

use std::error::Error;
use std::time::Duration;

use tokio::time::Instant;

use super::quota::Delay;
use crate::event::Reason;
use crate::event::refusal::{asked_delay, is_refusal};
use crate::runtime::Interruption;
use crate::runtime::error::describe;
use crowding::Crowding;
use refusals::Refusals;

/// The limit to start with. Few servers refuse or slow down at so few calls, so the first calls show how
/// long a call takes without crowding.
const FIRST_LIMIT: usize = 4;

/// Where an automatic limit stood, for a later run to [start from](crate::Budget::starting_from).
#[derive(Debug, Clone, Copy, PartialEq)]
#[cfg_attr(feature = "checkpoint", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Learned {
    /// How many calls ran at once.
    pub limit: usize,
    /// Whether a server refused more than that.
    pub refused: bool,
    /// How many started in a second, if a server's rate made that necessary.
    pub per_second: Option<f64>,
}

/// How a call ended, as far as that tells something about the server's load.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Verdict {
    Succeeded,
    /// It was turned away, and may have been `asked` to wait.
    Refused {
        asked: Option<Duration>,
    },
    TimedOut,
    /// It failed for another reason, or was dropped.
    #[default]
    Unknown,
}

impl Verdict {
    /// Classifies a call's error. `asked` is the delay that the caller's `Retry::delay_from` found in the
    /// error. If there is such a delay, the error counts as a refusal whatever its message says.
    pub fn of_error(error: &(dyn Error + 'static), asked: Option<Duration>) -> Self {
        if let Some(Interruption::TimedOut(_)) = error.downcast_ref() {
            return Self::TimedOut;
        }
        let message = describe(error);
        if asked.is_none() && !is_refusal(&message) {
            return Self::Unknown;
        }
        Self::Refused { asked: asked.or_else(|| asked_delay(&message)) }
    }
}

/// What the tuner knew as a call began.
#[derive(Clone, Copy)]
pub(super) struct Ticket {
    /// How many calls began before it.
    number: u64,
    began: Instant,
    /// How many others were running.
    crowd: usize,
    /// How many calls before it had not been refused.
    admitted: u64,
    /// Whether a refusal of this call would be blamed on the tuner's limit and not on the call.
    pub is_probing: bool,
}

pub(super) struct Tuner {
    most: usize,
    /// A second upper bound, set from outside with `Budget::bound`, and the reason for it.
    bound: (usize, Reason),
    running: usize,
    peak: usize,
    begun: u64,
    has_succeeded: bool,
    crowding: Crowding,
    refusals: Refusals,
}

impl Tuner {
    pub fn new(most: usize) -> Self {
        Self {
            most: if most == 0 { usize::MAX } else { most },
            bound: (usize::MAX, Reason::Most),
            running: 0,
            peak: 0,
            begun: 0,
            has_succeeded: false,
            crowding: Crowding::new(FIRST_LIMIT, false),
            refusals: Refusals::default(),
        }
    }

    /// Starts from what an earlier run learned. Does nothing once calls have begun, since they give newer
    /// evidence.
    pub fn start_from(&mut self, learned: Learned) {
        if self.begun > 0 {
            return;
        }
        let limit = learned.limit.clamp(1, self.most);
        self.crowding = Crowding::new(limit, true);
        self.refusals = Refusals::known(learned.refused.then_some(limit), learned.per_second);
    }

    pub fn learned(&self) -> Option<Learned> {
        let (ceiling, per_second) = self.refusals.safe();
        let limit = ceiling.unwrap_or(usize::MAX).min(self.crowding.limit()).min(self.highest());
        self.has_succeeded.then_some(Learned { limit, refused: ceiling == Some(limit), per_second })
    }

    pub fn bound(&mut self, most: usize, reason: Reason) {
        self.bound = (most.max(1), reason);
    }

    pub fn limit(&self) -> usize {
        self.tightest().0
    }

    pub fn reason(&self) -> Reason {
        if self.pace().is_some() { Reason::Refused } else { self.tightest().1 }
    }

    pub fn pace(&self) -> Option<f64> {
        self.refusals.pace()
    }

    fn highest(&self) -> usize {
        self.most.min(self.bound.0)
    }

    fn tightest(&self) -> (usize, Reason) {
        let by_lengths = if self.crowding.is_at_knee() { Reason::Slower } else { Reason::Climbing };
        let limits = [
            (self.refusals.ceiling().unwrap_or(usize::MAX), Reason::Refused),
            self.bound,
            (self.crowding.limit(), by_lengths),
        ];
        let lower = |a: (usize, Reason), b: (usize, Reason)| if b.0 < a.0 { b } else { a };
        limits.into_iter().fold((self.most, Reason::Most), lower)
    }

    /// Lets one call start, if the pace allows it.
    pub fn take_turn(&mut self, now: Instant) -> Result<(), Delay> {
        let is_new_ground = self.running >= self.peak;
        self.refusals.take_turn(now, self.limit(), is_new_ground)
    }

    pub fn begin(&mut self, now: Instant, backlog: usize) -> Ticket {
        let (number, crowd) = (self.begun, self.running);
        self.begun += 1;
        self.running += 1;
        self.peak = self.peak.max(self.running);
        self.crowding.begin(now, number, self.running, backlog);
        let (admitted, is_probing) = self.refusals.begin(now);
        Ticket { number, began: now, crowd, admitted, is_probing }
    }

    pub fn end(&mut self, now: Instant, ticket: &Ticket, verdict: Verdict, is_retried: bool) {
        self.running -= 1;
        // A timeout counts as a duration, since the call took at least that long. On a swamped server,
        // timeouts may be the only sign of crowding.
        let has_length = matches!(verdict, Verdict::Succeeded | Verdict::TimedOut);
        self.crowding.end(now, ticket.number, has_length, self.running, self.highest());
        match verdict {
            Verdict::Succeeded => {
                self.has_succeeded = true;
                let allowed = self.crowding.limit().min(self.highest());
                self.refusals.succeeded(now, ticket, self.running, allowed, is_retried);
            }
            Verdict::Refused { asked } => {
                self.refusals.refused(
                    now,
                    ticket,
                    asked.unwrap_or_default(),
                    self.running,
                    is_retried,
                );
            }
            Verdict::TimedOut | Verdict::Unknown => {}
        }
    }
}
