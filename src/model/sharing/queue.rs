//! A queue that shows only in the run's own timing.
//!
//! Suppose a server serves `c` attempts at once, in order of arrival. Then an attempt's service begins no
//! sooner than the finish that freed one of the `c` places, so each guess at `c` implies a list of service
//! times. With the true `c` those times look alike. With any other, they mix waiting with service and are
//! hard to predict.

use super::attempts::{Attempt, Ended, LEAST_TIMED};
use super::{Basis, Estimate, Shared, mean, quantile};
use crate::event::Time;

/// The log-likelihood by which a queue must beat independent work: a fixed part, and a part per attempt.
const CONVINCING: (f64, f64) = (10.0, 0.06);
/// How many attempts are scored: the first number, or the second number of waves if that is more.
const SCORED: (usize, usize) = (256, 5);
/// For attempts shorter than this many seconds, the length reflects the runtime's timer ticks, not a server.
const SHORTEST: f64 = 0.002;
/// How many of the latest lengths [`Drift::Sizes`] chooses from.
const SIZES: usize = 5;
/// The logarithm of the density that is granted to an attempt which fits no pattern.
const OUTLIER: f64 = -5.5;

/// How an attempt's length may be predicted from those before it. The model that fits best is used.
#[derive(Clone, Copy)]
enum Drift {
    None,
    /// A running mean that gives the latest this weight.
    Level(f64),
    /// The step from the last but one to the last comes again, as where items are sorted by size.
    Trend,
    /// Each length repeats the one that is this many attempts before it.
    Period(usize),
    /// Each length repeats one of the last few, as when items come in a few sizes.
    Sizes,
}

/// The attempts that reached the server, in the order that they did.
struct Arrivals<'a> {
    attempts: Vec<&'a Attempt>,
    /// The attempts' finish times, sorted.
    finishes: Vec<f64>,
}

impl<'a> Arrivals<'a> {
    fn new(attempts: &'a [Attempt]) -> Self {
        let mut attempts: Vec<_> =
            attempts.iter().filter(|it| it.ended != Ended::Refused).collect();
        let mut finishes: Vec<_> = attempts.iter().map(|attempt| attempt.to).collect();
        finishes.sort_unstable_by(f64::total_cmp);
        // The first wave starts almost at once, so its order of arrival is taken from its finishes.
        let first_wave = attempts.partition_point(|attempt| attempt.from < finishes[0]);
        attempts[..first_wave].sort_by(|a, b| a.to.total_cmp(&b.to));
        Self { attempts, finishes }
    }

    fn services(&self, places: usize) -> impl Iterator<Item = (&'a Attempt, f64)> {
        self.attempts.iter().enumerate().map(move |(index, &attempt)| {
            let freed = index.checked_sub(places).map_or(f64::MIN, |index| self.finishes[index]);
            (attempt, attempt.to - attempt.from.max(freed))
        })
    }

    /// The service times of the first `count` attempts that have ended, if the server has this many `places`.
    fn ended(&self, places: usize, count: usize) -> Vec<f64> {
        let ended = self.services(places).filter(|(attempt, _)| attempt.ended != Ended::Not);
        ended.map(|(_, service)| service).take(count).collect()
    }
}

pub(super) fn infer(attempts: &[Attempt], peak: usize) -> Option<Estimate> {
    let arrivals = Arrivals::new(attempts);
    let lengths = arrivals.ended(usize::MAX, SCORED.0.max(SCORED.1 * peak));
    if peak < 2
        || lengths.len() < LEAST_TIMED.max(2 * peak)
        || quantile(&mut lengths.clone(), 0.3) < SHORTEST
    {
        return None;
    }
    // No clock is trusted to be more precise than this. Otherwise identical lengths would be infinitely
    // likely.
    let precision = (quantile(&mut lengths.clone(), 0.5) * 1e-3).max(1e-6);
    let score = |places: usize| {
        let services = arrivals.ended(places, lengths.len());
        // A guess is rejected if it implies many service times that are negative or nearly zero. The first is
        // impossible, and the second only means that two independent attempts happened to end together.
        let least = 0.03 * mean(services.iter().copied());
        let is_possible =
            8 * services.iter().filter(|&&service| service <= least).count() <= services.len();
        let drifts = [Drift::None, Drift::Level(0.1)];
        (
            if is_possible { likelihood(&services, &drifts, precision) } else { f64::NEG_INFINITY },
            places,
        )
    };
    let best = |a: (f64, usize), b: (f64, usize)| if b.0 > a.0 { b } else { a };
    let most = (peak * 4 / 5).max(1);
    let coarse = std::iter::successors(Some(1), |places| Some((places + 1).max(places * 6 / 5)));
    let first_batch =
        lengths[..peak].iter().take_while(|&&length| length < 1.5 * lengths[0]).count();
    let candidates =
        coarse.take_while(|&places| places <= most).chain([first_batch.clamp(1, most)]);
    let (_, near) = candidates.map(score).reduce(best)?;
    let radius = (near / 8).min(8);
    let (likeliest, places) = (near - radius..=most.min(near + radius)).map(score).reduce(best)?;
    let independent = || {
        // Patterns are looked for in start order, because sorting the first wave by finish would break them
        // up.
        let as_started = attempts.iter().filter(|it| matches!(it.ended, Ended::Ok | Ended::Failed));
        let as_started: Vec<_> = as_started.map(Attempt::length).take(lengths.len()).collect();
        let patterns: Vec<_> = (2..=8).map(Drift::Period).chain([Drift::Sizes]).collect();
        let drifts = [Drift::None, Drift::Level(0.3), Drift::Level(1.0), Drift::Trend];
        likelihood(&lengths, &drifts, precision).max(likelihood(&as_started, &patterns, precision))
    };
    if likeliest.is_infinite()
        || likeliest - independent() < CONVINCING.0 + CONVINCING.1 * lengths.len() as f64
    {
        return None;
    }

    let (overhead, is_clear) = overhead(&arrivals, places);
    let alone: f64 = lengths_alone(attempts, places, overhead).map(|(_, alone)| alone).sum();
    let spent: f64 = attempts.iter().map(Attempt::cost).sum();
    let waited = arrivals.attempts.iter().map(|attempt| attempt.length()).sum::<f64>() - alone;
    let shared = Shared::Queue { at_once: places as u32, overhead: Time::from_secs(overhead) };
    // With many places, the inferred count may be slightly too low, so the trusted range starts above it.
    let trusted = if is_clear { places + places / 8 } else { peak }..=usize::MAX;
    Some(Estimate { trusted, ..Estimate::of(shared, Basis::Estimated, 1.0 - waited / spent) })
}

/// How long each attempt that was not refused would have taken with no queue.
pub(in crate::model) fn lengths_alone(
    attempts: &[Attempt],
    places: usize,
    overhead: f64,
) -> impl Iterator<Item = (&Attempt, f64)> {
    let alone = |(attempt, service): (_, f64)| {
        (attempt, Attempt::length(attempt).min(service + overhead).max(0.0))
    };
    Arrivals::new(attempts).services(places).map(alone).collect::<Vec<_>>().into_iter()
}

/// The time that a branch spends outside the server, and whether that figure is reliable. It shows only as
/// the extra length of the first attempts, which did not queue. If that extra is longer than a usual service,
/// it could be the server's cold start instead, so the figure is not reliable.
fn overhead(arrivals: &Arrivals<'_>, places: usize) -> (f64, bool) {
    let services = arrivals.ended(places, usize::MAX);
    let later = &services[places..];
    let usual = mean(later.iter().copied());
    let spread = mean(later.iter().map(|service| (service - usual).powi(2))).sqrt();
    let first = arrivals.attempts[..places].iter().map(|it| it.length() - it.starved);
    let excess = mean(first) - usual - 2.5 * spread / (places as f64).sqrt();
    let computing = mean(arrivals.attempts.iter().map(|attempt| attempt.cpu)).min(usual);
    if excess <= usual { (excess.max(computing), true) } else { (computing, false) }
}

/// The logarithm of how likely these lengths are, under the drift that suits them best.
fn likelihood(lengths: &[f64], drifts: &[Drift], precision: f64) -> f64 {
    let logs: Vec<_> = lengths.iter().map(|length| length.max(precision).ln()).collect();
    let median = quantile(&mut logs.clone(), 0.5);
    let under = |&drift: &Drift| {
        let mut misses = misses(lengths, &logs, median, drift);
        let scale = (quantile(&mut misses, 0.7) / 1.2).max(precision / median.exp());
        // Laplace's distribution, with a floor so that one odd attempt does not decide.
        let peak = -(2.0 * scale).ln();
        let choice = if matches!(drift, Drift::Sizes) { (SIZES as f64).ln() } else { 0.0 };
        misses.iter().map(|miss| (peak - choice - miss / scale).max(OUTLIER)).sum::<f64>()
    };
    // Dividing by the length turns the density of a logarithm into that of a length. The divisor is bounded,
    // or tiny lengths would make a guess look far too likely.
    let of_scale = |(&length, &log): (&f64, &f64)| {
        if length > precision { log.max(median - 3.0) } else { median.max(log) + 2.0 }
    };
    drifts.iter().map(under).fold(f64::MIN, f64::max)
        - lengths.iter().zip(&logs).map(of_scale).sum::<f64>()
}

/// How far each logarithm lies from what the ones before it predict.
fn misses(lengths: &[f64], logs: &[f64], median: f64, drift: Drift) -> Vec<f64> {
    let mut level = median;
    let miss = |(index, &log): (usize, &f64)| {
        let predicted = match (drift, &lengths[..index]) {
            (Drift::Trend, [.., before, last]) if 2.0 * last > *before => {
                (2.0 * last - before).ln()
            }
            (Drift::Period(period), _) if index >= period => logs[index - period],
            (Drift::Sizes, [_, ..]) => {
                let recent = logs[index.saturating_sub(SIZES)..index].iter().copied();
                recent.min_by(|a, b| (a - log).abs().total_cmp(&(b - log).abs())).unwrap_or(level)
            }
            _ => level,
        };
        level += (log - level)
            * match drift {
                Drift::None | Drift::Period(_) | Drift::Sizes => 0.0,
                Drift::Level(weight) => weight,
                Drift::Trend => 1.0,
            };
        (log - predicted).abs()
    };
    logs.iter().enumerate().map(miss).collect()
}
