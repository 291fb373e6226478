//! The latest episodes in which a server refused calls, and what they reveal about the server's limit.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use super::Ticket;

const KEPT: usize = 5;
/// While every call is refused, calls start one at a time. The gap between them doubles after each refusal,
/// within these two bounds.
const GAPS: (Duration, Duration) = (Duration::from_millis(5), Duration::from_secs(4));

/// A run of refusals with no admitted call between them. A call counts as admitted unless it is refused.
pub(super) struct Episode {
    pub began: Instant,
    /// When calls may start again after the episode.
    ended: Instant,
    /// The number of the first call that began after the latest refusal had come back.
    next_call: u64,
    /// How many calls had been admitted before the episode.
    pub admitted: u64,
    pub refusals: u64,
    /// The fewest other calls that were running when a refused call began, and the fewest when a refusal
    /// arrived.
    fewest: (usize, usize),
    /// The most calls that the server had accepted at once since the previous episode.
    most_before: usize,
    /// The gap to leave between starts. It is cleared once a call gets through.
    pub gap: Option<Duration>,
}

/// How a refusal relates to the latest episode.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Relation {
    /// The refused call had already started when the episode became known, so it belongs to the episode.
    InFlight,
    /// The refused call started later, but no call was admitted in between, so the episode goes on.
    Continues,
    Apart,
}

#[derive(Default)]
pub(super) struct Episodes {
    /// Oldest first.
    all: VecDeque<Episode>,
    first_start: Option<Instant>,
    begun: u64,
    refused: u64,
    most_admitted: usize,
}

impl Episode {
    /// How many calls the server had at once when it refused another.
    /// Either count may be too low, since calls overtake each other and end at any time.
    pub fn level(&self) -> usize {
        self.fewest.0.max(self.fewest.1)
    }
}

impl Episodes {
    pub fn latest(&self) -> Option<&Episode> {
        self.all.back()
    }

    pub fn forget(&mut self) {
        self.all.clear();
    }

    /// How many calls have begun and not been refused.
    pub fn admitted(&self) -> u64 {
        self.begun - self.refused
    }

    pub fn note_start(&mut self, now: Instant) {
        self.first_start.get_or_insert(now);
        self.begun += 1;
    }

    pub fn note_success(&mut self, ticket: &Ticket) {
        if self.latest().is_none_or(|episode| ticket.number >= episode.next_call) {
            self.most_admitted = self.most_admitted.max(ticket.crowd + 1);
        }
    }

    /// The gap to leave after a call that starts now.
    pub fn gap(&mut self) -> Option<Duration> {
        let admitted = self.admitted();
        let episode = self.all.back_mut()?;
        // The gap is longer than a refusal takes to arrive. So if the previous call has not been refused by
        // now, it got through, and the gap is no longer needed.
        episode.gap.take_if(|_| admitted > episode.admitted);
        episode.gap
    }

    pub fn note_refusal(&mut self, ticket: &Ticket) -> Relation {
        self.refused += 1;
        match self.latest() {
            Some(episode) if ticket.number < episode.next_call => Relation::InFlight,
            Some(episode) if ticket.admitted <= episode.admitted => Relation::Continues,
            _ => Relation::Apart,
        }
    }

    /// Adds a refusal to the latest episode, or opens a new episode. `asked` is the wait that the server
    /// asked for, and `usual` is the usual duration of a call.
    pub fn add(
        &mut self,
        now: Instant,
        ticket: &Ticket,
        relation: Relation,
        running: usize,
        asked: Duration,
        usual: Duration,
    ) {
        let (next_call, admitted) = (self.begun, self.admitted());
        if relation == Relation::Apart {
            self.all.drain(..self.all.len().saturating_sub(KEPT - 1));
            let (fewest, most_before) =
                ((ticket.crowd, running), std::mem::take(&mut self.most_admitted));
            self.all.push_back(Episode {
                began: now,
                ended: now,
                next_call,
                admitted,
                refusals: 0,
                fewest,
                most_before,
                gap: None,
            });
        }
        let Some(episode) = self.all.back_mut() else { return };
        episode.refusals += 1;
        episode.fewest = (episode.fewest.0.min(ticket.crowd), episode.fewest.1.min(running));
        if relation == Relation::Continues {
            let first = (usual / (ticket.crowd as u32 + 1))
                .max((now - ticket.began) * 2)
                .clamp(GAPS.0, GAPS.1);
            episode.gap =
                ticket.is_probing.then(|| episode.gap.map_or(first, |gap| (gap * 2).min(GAPS.1)));
            (episode.next_call, episode.admitted) = (next_call, admitted);
        }
        episode.admitted = episode.admitted.min(admitted);
        episode.ended = episode.ended.max(now + episode.gap.unwrap_or_default().max(asked));
    }

    /// Whether the latest two episodes came at the same level, which suggests a limit on concurrent calls.
    /// High levels may differ slightly, because a large limit is not always measured exactly.
    pub fn agree(&self) -> bool {
        let mut latest_first = self.all.iter().rev();
        let (Some(latest), Some(before)) = (latest_first.next(), latest_first.next()) else {
            return false;
        };
        let is_wave_apart =
            latest.admitted.saturating_sub(before.admitted) >= latest.level() as u64;
        let slack = if is_wave_apart { latest.level() / 16 } else { 0 };
        latest.level().abs_diff(before.level()) <= slack
            && latest.most_before <= latest.level() + slack
    }

    /// Whether the latest three episodes came at the same level. That is strong evidence of a limit on
    /// concurrent calls, since a rate limit would hardly cause it.
    pub fn agree_exactly(&self) -> bool {
        let level = self.latest().map(Episode::level);
        self.agree() && self.all.iter().rev().nth(2).map(Episode::level) == level
    }

    /// A lower bound on how many calls the server admits in a second. The server's quota is empty at every
    /// episode, so the calls admitted between two episodes show how much it refilled in that time.
    pub fn least_rate(&self) -> Option<f64> {
        let latest = self.latest()?;
        let rate_since = |(since, before): (Instant, u64)| {
            let (admitted, seconds) =
                (latest.admitted.saturating_sub(before), (latest.ended - since).as_secs_f64());
            // The count is discounted, most of all when it is small, since a few calls may have used
            // unusually little of the server's quota.
            let surely = admitted as f64 - 0.4 * (admitted as f64).sqrt();
            (admitted > 0 && seconds > 0.0).then(|| surely / seconds)
        };
        let earlier =
            self.all.iter().rev().skip(1).map(|episode| (episode.ended, episode.admitted));
        earlier
            .filter_map(rate_since)
            .reduce(f64::max)
            .or_else(|| rate_since((self.first_start?, 0)))
    }
}
