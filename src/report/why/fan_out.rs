//! What one fan-out's time went to, and what would shorten it.

use super::{ESTIMATE, Finding};
use crate::event::Time;
use crate::model::{FanOutFigures, WhatIf};
use crate::report::document::Tone;
use crate::report::refusals::Refusals;
use crate::report::{amount, duration, plural, printable, speedup};

/// A retry cost above this share of the work may be a sign of overload.
const MANY_RETRIES: f64 = 0.15;
/// An estimate that leaves out more than this share of the wall time does not describe the run.
const CLOSE_ENOUGH: f64 = 0.1;

pub(super) fn findings(
    fan_out: &FanOutFigures,
    refusals: Option<&Refusals>,
    least: Time,
) -> Vec<Finding> {
    let found = match refusals {
        Some(refusals) if refusals.swamped => vec![
            Some(Finding { worth: fan_out.wall, tone: Tone::Warning, text: refusals.advice() }),
            retries(fan_out),
        ],
        _ => vec![
            straggler(fan_out, least),
            retries(fan_out),
            saturation(fan_out),
            held_up(fan_out, least),
            concurrency(fan_out, refusals, least),
            order(fan_out, least),
        ],
    };
    found.into_iter().flatten().collect()
}

/// The estimate for the concurrency that the fan-out had.
fn at_its_slots(fan_out: &FanOutFigures) -> Option<&WhatIf> {
    let limit = if fan_out.took_turns { 1 } else { fan_out.slots };
    fan_out.what_if.as_ref()?.iter().find(|what_if| what_if.limit == limit)
}

/// That estimate, if the fan-out really took about as long.
pub(in crate::report) fn as_run(fan_out: &FanOutFigures) -> Option<&WhatIf> {
    at_its_slots(fan_out).filter(|now| fan_out.wall - now.wall <= fan_out.wall.scaled(CLOSE_ENOUGH))
}

/// That estimate, if the slots were all that it could have had.
fn as_limited(fan_out: &FanOutFigures) -> Option<&WhatIf> {
    as_run(fan_out).filter(|_| unreached_limit(fan_out).is_none())
}

/// What more at once would save.
pub(super) fn gain(fan_out: &FanOutFigures) -> Option<Time> {
    let best = fan_out.what_if.as_ref()?.last()?.wall;
    Some(as_limited(fan_out)?.wall - best)
}

fn unreached_limit(fan_out: &FanOutFigures) -> Option<u32> {
    fan_out.limit.filter(|&limit| fan_out.slots < fan_out.branches.min(limit as usize))
}

/// The wall time that pauses and waits can account for.
fn held(fan_out: &FanOutFigures) -> Time {
    let waits = if fan_out.took_turns { Time::ZERO } else { fan_out.turn_wait };
    let left_out = at_its_slots(fan_out).map(|now| fan_out.last_finish - now.wall);
    left_out.unwrap_or_default().min(fan_out.paused + waits).max(Time::ZERO)
}

/// Whether slots stood empty for want of branches to start.
fn started_late(fan_out: &FanOutFigures, now: &WhatIf, least: Time) -> bool {
    let left_out = fan_out.last_finish - now.wall - held(fan_out);
    left_out >= least.max(fan_out.wall.scaled(CLOSE_ENOUGH)) || unreached_limit(fan_out).is_some()
}

fn straggler(fan_out: &FanOutFigures, least: Time) -> Option<Finding> {
    // With one slot, every branch runs alone. One that was held was not running.
    let straggler = fan_out.straggler.as_ref().filter(|straggler| {
        straggler.alone >= least.max(held(fan_out) * 2) && fan_out.slots > 1 && !fan_out.took_turns
    })?;
    let text = format!(
        "{} ran alone for the last {}.",
        printable(&straggler.label, 60),
        duration(straggler.alone)
    );
    Some(Finding { worth: straggler.alone, tone: Tone::Accent, text })
}

fn retries(fan_out: &FanOutFigures) -> Option<Finding> {
    if fan_out.retry_cost == Time::ZERO {
        return None;
    }
    let bound = if fan_out.partial_retry_cost > Time::ZERO { "at most " } else { "" };
    let wall = match fan_out.retry_delay {
        Some(Time::ZERO) => " but no wall time".into(),
        Some(delay) => format!(" and {} of wall time", duration(delay)),
        None => String::new(),
    };
    let text = format!(
        "Retries cost {bound}{} of branch time{wall}. Failed attempts count as work.",
        duration(fan_out.retry_cost)
    );
    Some(Finding { worth: fan_out.retry_delay.unwrap_or_default(), tone: Tone::Warning, text })
}

fn saturation(fan_out: &FanOutFigures) -> Option<Finding> {
    let cpu = fan_out.cpu.filter(|cpu| cpu.bound)?;
    let overlap = cpu.gain.map(|gain| {
        format!(
            " Branches overlapped {} but waited for a core, so the real gain is about {}.",
            speedup(fan_out.speedup),
            speedup(Some(gain))
        )
    });
    let text = format!(
        "It was bound by the CPU: {} of CPU time on {}{}.{} More concurrency gains nothing.",
        duration(cpu.time),
        plural(cpu.cores as usize, "core"),
        if cpu.saturated { "" } else { " that it did not have to itself" },
        overlap.unwrap_or_default()
    );
    Some(Finding { worth: fan_out.wall, tone: Tone::Warning, text })
}

fn held_up(fan_out: &FanOutFigures, least: Time) -> Option<Finding> {
    let worth = Some(held(fan_out)).filter(|&held| held >= least)?;
    let (what, time) = if fan_out.took_turns || fan_out.paused >= fan_out.turn_wait {
        ("were paused", fan_out.paused)
    } else {
        ("that had started waited", fan_out.turn_wait)
    };
    let text = format!(
        "Branches {what} for {} in all, which cost up to {} of wall time.",
        duration(time),
        duration(worth.min(time))
    );
    Some(Finding { worth, tone: Tone::Active, text })
}

fn concurrency(
    fan_out: &FanOutFigures,
    refusals: Option<&Refusals>,
    least: Time,
) -> Option<Finding> {
    let (what_ifs, now) =
        (fan_out.what_if.as_ref().filter(|_| fan_out.branches > 1)?, at_its_slots(fan_out)?);
    let (best, late) = (what_ifs.last()?.wall, started_late(fan_out, now, least));
    let from = if late { fan_out.last_finish - held(fan_out) } else { now.wall };
    if from - best < least {
        return match refusals {
            Some(refusals) => Some(Finding {
                worth: fan_out.retry_delay.unwrap_or_default(),
                tone: Tone::Warning,
                text: refusals.advice(),
            }),
            // A limit on what is waited for may be the very cause.
            None if held(fan_out) >= least => None,
            None => Some(nothing_to_gain(fan_out, now, best)),
        };
    }
    // The smallest limit that wins nine tenths of what there is to win.
    let enough =
        what_ifs.iter().find(|what_if| what_if.wall - best <= (from - best).scaled(0.1))?;
    let worth = from - enough.wall;
    let cause = if late { late_start(fan_out) } else { shortage(fan_out, now.limit) };
    let start = if late { " from the start" } else { "" };
    let change = format!("{} at once{start}", amount(enough.limit as f64));
    let before = as_run(fan_out).filter(|_| !late).map_or(fan_out.wall, |now| now.wall);
    let (was, wall) = (duration(before), duration(before - worth));
    let text = match refusals {
        Some(refusals) => format!(
            "{cause} {} If load is not the cause, with {change} {was} would become an estimated {wall}.",
            refusals.advice()
        ),
        None if now.limit > 1 && fan_out.retry_cost > fan_out.work.scaled(MANY_RETRIES) => format!(
            "{cause} With {change}, {was} would become an estimated {wall}, unless the many retries come from overload."
        ),
        None => format!("{cause} With {change}, {was} would become about {wall}: {ESTIMATE}."),
    };
    Some(Finding { worth, tone: Tone::Active, text })
}

fn shortage(fan_out: &FanOutFigures, slots: usize) -> String {
    match slots {
        1 => "Branches ran one at a time.".into(),
        slots if fan_out.queue_wait > Time::ZERO => format!(
            "Branches waited {} on average for one of {slots} slots.",
            duration(fan_out.queue_wait.scaled(1.0 / fan_out.branches as f64))
        ),
        slots => format!("At most {slots} branches ran at once."),
    }
}

fn late_start(fan_out: &FanOutFigures) -> String {
    let last = duration(fan_out.last_start);
    match unreached_limit(fan_out).map(amount) {
        Some(limit) => format!(
            "The limit of {limit} was never reached: branches arrived late, the last after {last}."
        ),
        None => format!("Branches started late, the last after {last}."),
    }
}

fn nothing_to_gain(fan_out: &FanOutFigures, now: &WhatIf, best: Time) -> Finding {
    let floor = match fan_out.cpu.filter(|cpu| cpu.least_wall() >= best) {
        Some(_) => "its CPU time alone keeps every core busy for",
        None => "the longest branch alone takes",
    };
    let text = match (now.limit == fan_out.branches, now.wall == best) {
        (true, _) => "More concurrency gains nothing: all of the fan-out ran at once.".into(),
        (false, true) => format!("More concurrency gains nothing: {floor} {}.", duration(best)),
        (false, false) => {
            format!("More concurrency gains next to nothing: {floor} {}.", duration(best))
        }
    };
    Finding { worth: Time::ZERO, tone: Tone::Faint, text }
}

fn order(fan_out: &FanOutFigures, least: Time) -> Option<Finding> {
    let gain = as_limited(fan_out)
        .map(|now| now.wall - now.longest_first)
        .filter(|&gain| gain >= least)?;
    let text = format!(
        "Starting the longest branches first would save an estimated {} at the same limit.",
        duration(gain)
    );
    Some(Finding { worth: gain, tone: Tone::Active, text })
}
