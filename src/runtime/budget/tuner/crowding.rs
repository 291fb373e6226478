//! Looks for the knee: the number of calls at once beyond which adding more only makes each call slower.
//!
//! The limit stays fixed for a round of calls, which measures how long a call takes at that crowd (the
//! number of calls running at once). The limit climbs until the rounds show a knee. It then alternates
//! between the high and the low end of the range in which the knee may lie. That narrows the range, and
//! reveals a knee that has moved or was never there.

use std::collections::VecDeque;

use tokio::time::Instant;

use super::knee::{Guesses, Point};

const ROUNDS_KEPT: usize = 24;
/// The least standard deviation assumed for the logarithms of call durations, since the first few calls may
/// be alike by luck.
const LEAST_SPREAD: f64 = 0.15;
/// The limits to try once a knee is seen. Each pair is a quantile of the guesses at the knee, and a factor
/// to multiply that by. The first `TURNS_AT_FIRST` rounds cycle through the pairs. After that the cycle
/// runs once in every `TURNS_EVERY` rounds, and the other rounds use the first pair.
const TURNS: [(f64, f64); 4] = [(0.55, 1.0), (0.8, 1.15), (0.6, 1.0), (0.35, 0.9)];
const TURNS_AT_FIRST: usize = 8;
const TURNS_EVERY: usize = 12;
/// Within the bounds of `STEPS`, one step raises the limit to this share of the calls that are left. A step
/// too far slows one round of calls, so a long backlog can afford larger steps.
const SPARED: f64 = 1.0 / 24.0;
/// A step multiplies the limit by at least the first of these, and at most by the second.
const STEPS: (f64, f64) = (2.0, 4.0);
/// The smaller factor by which the limit rises while a knee is expected nearby. See `Crowding::landmark`.
const CAREFUL_STEP: f64 = 1.5;

pub(super) struct Crowding {
    limit: usize,
    /// The limit at which a knee was last seen, or at which an earlier run ended. It is forgotten once the
    /// limit has reached twice that value with no knee in sight.
    landmark: Option<f64>,
    /// How many rounds in a row have shown a knee.
    rounds_at_knee: usize,
    backlog: usize,
    /// Oldest first. The last one is under way.
    rounds: VecDeque<Round>,
    clock: Option<Clock>,
}

/// A moment, with the number of running calls integrated over time up to it. The difference between two of
/// these gives the mean number of calls that ran in between.
#[derive(Clone, Copy)]
struct Clock {
    at: Instant,
    running: usize,
    call_seconds: f64,
}

#[derive(Default)]
struct Round {
    /// The number of its first call.
    first: u64,
    /// The round's calls. A failed call is `None`, since its duration says nothing about crowding.
    calls: Vec<Option<Call>>,
    ended: usize,
    /// The most calls that were running when one of this round's calls began.
    peak: usize,
}

#[derive(Clone, Copy)]
struct Call {
    began: Clock,
    ended: Option<Clock>,
}

impl Crowding {
    pub fn new(limit: usize, is_inherited: bool) -> Self {
        let (landmark, rounds) =
            (is_inherited.then_some(limit as f64), VecDeque::from([Round::default()]));
        Self { limit, landmark, rounds_at_knee: 0, backlog: 0, rounds, clock: None }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn is_at_knee(&self) -> bool {
        self.rounds_at_knee > 0
    }

    pub fn begin(&mut self, now: Instant, number: u64, running: usize, backlog: usize) {
        let (began, last) = (self.tick(now, running), self.rounds.len() - 1);
        let round = &mut self.rounds[last];
        (round.first, round.peak) = (number - round.calls.len() as u64, round.peak.max(running));
        round.calls.push(Some(Call { began, ended: None }));
        self.backlog = backlog;
    }

    /// Records the end of a call, and sets a new limit if that completes the round. `has_length` tells
    /// whether the call's duration is worth learning from. `most` is the highest that the limit may be.
    pub fn end(
        &mut self,
        now: Instant,
        number: u64,
        has_length: bool,
        running: usize,
        most: usize,
    ) {
        let (now, last) = (self.tick(now, running), self.rounds.len() - 1);
        let is_its = |round: &&mut Round| round.first <= number && !round.calls.is_empty();
        if let Some(round) = self.rounds.iter_mut().rev().find(is_its)
            && let Some(call) = round.calls.get_mut((number - round.first) as usize)
        {
            *call = call.filter(|_| has_length).map(|call| Call { ended: Some(now), ..call });
            round.ended += usize::from(has_length);
        }
        let round = &self.rounds[last];
        // The second bound keeps a round in which nothing succeeds from growing for ever.
        if round.ended >= (round.peak.min(running + 1) / 2).max(2)
            || round.calls.len() > 16 * round.peak + 64
        {
            self.limit = self.next_limit(now, most).clamp(1, most);
            self.rounds.drain(..self.rounds.len().saturating_sub(ROUNDS_KEPT));
            self.rounds.push_back(Round::default());
        }
    }

    fn tick(&mut self, at: Instant, running: usize) -> Clock {
        let so_far =
            |last: Clock| last.call_seconds + (at - last.at).as_secs_f64() * last.running as f64;
        *self.clock.insert(Clock { at, running, call_seconds: self.clock.map_or(0.0, so_far) })
    }

    fn next_limit(&mut self, now: Clock, most: usize) -> usize {
        let (limit, spread) = (self.limit.min(most) as f64, self.spread());
        let points: Vec<_> =
            self.rounds.iter().filter_map(|round| round.point(now, spread)).collect();
        let guesses = Guesses::from(&points, self.backlog as f64 / limit);
        self.landmark = guesses
            .as_ref()
            .map(|it| it.quantile(0.5))
            .or(self.landmark.filter(|it| limit < 2.0 * it));
        let step = if self.landmark.is_some() {
            CAREFUL_STEP
        } else {
            (self.backlog as f64 * SPARED / limit).clamp(STEPS.0, STEPS.1)
        };
        // A limit that the calls do not reach has not been tried, and gives no reason to raise it.
        let is_tried = points.last().is_some_and(|point| point.beside.exp() >= 0.6 * limit);
        let raised = if is_tried { (limit * step).ceil() } else { limit };
        let turn = self.rounds_at_knee
            % if self.rounds_at_knee < TURNS_AT_FIRST { TURNS.len() } else { TURNS_EVERY };
        let (chance, factor) = *TURNS.get(turn).unwrap_or(&TURNS[0]);
        self.rounds_at_knee = if guesses.is_some() { self.rounds_at_knee + 1 } else { 0 };
        guesses.map_or(raised, |guesses| raised.min(guesses.quantile(chance) * factor)).round()
            as usize
    }

    /// The standard deviation of the logarithms of call durations within a round, pooled over all rounds.
    fn spread(&self) -> f64 {
        let (mut squares, mut count) = (0.0, 0);
        for round in &self.rounds {
            let mean = round.mean_of_ended();
            squares += round.lengths().map(|length| (length - mean).powi(2)).sum::<f64>();
            count += round.ended.saturating_sub(1);
        }
        (squares / count.max(1) as f64).sqrt().max(LEAST_SPREAD)
    }
}

impl Round {
    fn lengths(&self) -> impl Iterator<Item = f64> {
        self.calls.iter().flatten().filter_map(|call| Some(call.age(call.ended?)))
    }

    fn mean_of_ended(&self) -> f64 {
        self.lengths().sum::<f64>() / self.ended.max(1) as f64
    }

    /// Sums up the round as one point, or `None` if it has no usable call that has ended.
    ///
    /// Short calls end first, so using only the ended calls would underestimate durations. This uses every
    /// call that began long enough ago, and assumes that a running call will last a little longer than it
    /// has so far.
    fn point(&self, now: Clock, spread: f64) -> Option<Point> {
        let old_enough = self.mean_of_ended() - spread / 2.0;
        let (mut count, mut ended, mut lengths, mut crowds) = (0.0, 0.0, 0.0, 0.0);
        for call in self.calls.iter().flatten().filter(|call| call.age(now) >= old_enough) {
            let (until, is_running) = (call.ended.unwrap_or(now), f64::from(call.ended.is_none()));
            (count, ended) = (count + 1.0, ended + 1.0 - is_running);
            lengths += call.age(until) + 0.7 * spread * is_running;
            crowds += call.crowd(until);
        }
        let beside = crowds / count;
        // The constant term keeps a round of many calls from being trusted more than the model of the knee
        // deserves.
        let variance = spread * spread / ended + 0.03 * 0.03;
        let ahead = beside.min(self.peak as f64);
        (ended > 0.0).then(|| Point {
            ahead: ahead.ln(),
            beside: beside.ln(),
            length: lengths / count,
            variance,
        })
    }
}

impl Call {
    /// The logarithm of the call's duration up to `until`, so that a few very long calls do not dominate a
    /// mean. A millisecond is added first, because differences well below that are noise.
    fn age(&self, until: Clock) -> f64 {
        ((until.at - self.began.at).as_secs_f64() + 0.001).ln()
    }

    /// How many calls ran at once on average during this call, counting this call too.
    fn crowd(&self, until: Clock) -> f64 {
        let seconds = (until.at - self.began.at).as_secs_f64();
        let mean = (until.call_seconds - self.began.call_seconds) / seconds;
        if seconds > 0.0 { mean.max(1.0) } else { self.began.running as f64 }
    }
}
