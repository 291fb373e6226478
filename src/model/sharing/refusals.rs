//! Attempts that a server turned away, and the limit or the rate that explains which ones.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::attempts::{Attempt, Ended};
use super::{Basis, Estimate, Shared, mean, quantile};

/// The log-likelihood by which a limit must explain the refusals better than chance does.
const CONVINCING: f64 = 8.0;
/// Starts are never evenly spread. So if refused attempts are not retried, advice stays this share below the
/// rate.
const MARGIN: f64 = 0.2;

/// Beyond a real limit, at least this share of the attempts are refused.
const LIKELY: f64 = 0.4;
/// The seconds over which quotas are usually counted.
const WINDOWS: [f64; 3] = [1.0, 10.0, 60.0];

/// The limit or rate that explains the refusals. `None` if load does not explain them, since the attempts
/// would then be refused in a serial run too.
pub(super) fn infer(attempts: &[Attempt], limit: usize) -> Option<Estimate> {
    let refused = attempts.iter().filter(|attempt| attempt.ended == Ended::Refused);
    let successes = || attempts.iter().filter(|attempt| attempt.ended == Ended::Ok);
    if refused.clone().count() < 3 || successes().next().is_none() {
        return None;
    }
    let usual = mean(successes().map(Attempt::length)).max(1e-6);
    let (likelier, shared) =
        hypotheses(attempts).reduce(|a, b| if b.0 > a.0.max(CONVINCING) { b } else { a })?;
    // Servers seldom fail most calls by chance, so then load is the likely cause even without a pattern.
    let basis = match likelier {
        CONVINCING.. => Basis::Estimated,
        _ if 2 * refused.clone().count() > attempts.len() => Basis::Assumed,
        _ => return None,
    };
    let spent: f64 = attempts.iter().map(Attempt::cost).sum();
    let mut alone = spent - refused.clone().map(Attempt::cost).sum::<f64>();
    let loses_items = refused.clone().all(|attempt| attempt.backoff.is_none());
    let most = match shared {
        Shared::Rate { per_second, burst } => {
            alone = alone.max(((attempts.len() - refused.count()) as f64 - burst) / per_second);
            per_second * usual * if loses_items { 1.0 - MARGIN } else { 1.0 }
        }
        Shared::Refusing { at_once } => at_once.into(),
        _ => return None,
    };
    // Whatever the fit says, the limit that the run had was too high.
    let trusted = 1..=(most as usize).min(limit.saturating_sub(1)).max(1);
    Some(Estimate { trusted, ..Estimate::of(shared, basis, alone / spent.max(1e-6)) })
}

/// Each way in which a server may limit its callers, fitted to the attempts, with its `separation` score.
fn hypotheses(attempts: &[Attempt]) -> impl Iterator<Item = (f64, Shared)> {
    let fitted = |loads: Vec<f64>, share: f64| {
        (
            separation(attempts, &loads),
            quantile(&mut at_refusals(attempts, &loads), share).ceil().max(1.0),
        )
    };
    let (likelier, at_once) = fitted(admitted_until(attempts, |attempt| attempt.to), 0.4);
    let by_count = (likelier, Shared::Refusing { at_once: at_once as u32 });
    let span = attempts[attempts.len() - 1].from - attempts[0].from;
    let by_window = WINDOWS.into_iter().filter(move |&window| window < span).map(move |window| {
        let (likelier, burst) = fitted(admitted_until(attempts, |it| it.from + window), 0.5);
        (likelier, Shared::Rate { per_second: burst / window, burst })
    });
    let per_second = best_rate(attempts);
    let (likelier, burst) = fitted(levels(attempts, per_second), 0.5);
    [by_count].into_iter().chain(by_window).chain([(likelier, Shared::Rate { per_second, burst })])
}

/// For each attempt, how many admitted attempts still counted against the limit when it began. `until` gives
/// the time at which an admitted attempt stops counting.
fn admitted_until(attempts: &[Attempt], until: impl Fn(&Attempt) -> f64) -> Vec<f64> {
    let mut ends = BinaryHeap::new();
    let count = |attempt: &Attempt| {
        // The bits of a time that is not negative sort as the time does.
        while ends.peek().is_some_and(|&Reverse(end)| end <= attempt.from.to_bits()) {
            ends.pop();
        }
        let before = ends.len() as f64;
        ends.extend((attempt.ended != Ended::Refused).then_some(Reverse(until(attempt).to_bits())));
        before
    };
    attempts.iter().map(count).collect()
}

/// How full a leaky bucket was as each attempt began. Each admitted attempt adds 1, and `per_second` leaks
/// out.
fn levels(attempts: &[Attempt], per_second: f64) -> Vec<f64> {
    let (mut level, mut last) = (0.0_f64, 0.0);
    let fill = |attempt: &Attempt| {
        let before = (level
            - per_second * (attempt.from - std::mem::replace(&mut last, attempt.from)))
        .max(0.0);
        level = before + f64::from(attempt.ended != Ended::Refused);
        before
    };
    attempts.iter().map(fill).collect()
}

/// The rate at which the bucket is most nearly full at every refusal.
fn best_rate(attempts: &[Attempt]) -> f64 {
    let admitted = attempts.iter().filter(|attempt| attempt.ended != Ended::Refused).count();
    let span = attempts[attempts.len() - 1].from - attempts[0].from;
    let slack = |per_second: f64| {
        let levels = levels(attempts, per_second);
        let full = levels.iter().copied().fold(0.0, f64::max) + 1.0;
        1.0 - mean(at_refusals(attempts, &levels)) / full
    };
    let mut rate = admitted as f64 / span.max(1e-3);
    for (step, tries) in [(1.15_f64, -5..=10), (1.02, -6..=6), (1.004, -3..=3)] {
        let tried = tries.map(|power| rate * step.powi(power)).map(|rate| (slack(rate), rate));
        rate = tried.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(rate, |(_, rate)| rate);
    }
    rate
}

fn at_refusals(attempts: &[Attempt], loads: &[f64]) -> Vec<f64> {
    let refused = attempts.iter().zip(loads).filter(|(attempt, _)| attempt.ended == Ended::Refused);
    refused.map(|(_, &load)| load).collect()
}

/// How well load explains the refusals, as a log-likelihood ratio. It compares the best split into a lower
/// load with few refusals and a higher load with many, against one chance of refusal for all attempts.
fn separation(attempts: &[Attempt], loads: &[f64]) -> f64 {
    let mut sorted: Vec<_> =
        loads.iter().zip(attempts).map(|(&load, it)| (load, it.ended == Ended::Refused)).collect();
    sorted.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let fit = |refused: f64, all: f64| -> f64 {
        [refused, all - refused]
            .into_iter()
            .filter(|&count| count > 0.0)
            .map(|count| count * (count / all).ln())
            .sum()
    };
    let (all, refused) = (sorted.len() as f64, sorted.iter().filter(|it| it.1).count() as f64);
    let (mut below, mut refused_below, mut best) = (0.0, 0.0, 0.0_f64);
    for alike in sorted.chunk_by(|a, b| b.0 - a.0 < 1e-9) {
        let (chance_below, chance_above) =
            (refused_below / below, (refused - refused_below) / (all - below));
        if below > 0.0 && chance_above > LIKELY.max(3.0 * chance_below) {
            let split = fit(refused_below, below) + fit(refused - refused_below, all - below);
            best = best.max(split - fit(refused, all));
        }
        below += alike.len() as f64;
        refused_below += alike.iter().filter(|it| it.1).count() as f64;
    }
    best
}
