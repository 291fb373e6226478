//! Why a run took as long as it did, in a few sentences, the most valuable first.

use std::cmp::Reverse;

use super::document::{Block, Tone};
use super::refusals::Refusals;
use super::{amount, duration, plural, printable, speedup};
use crate::event::{Grouping, Time};
use crate::model::{FanOutFigures, Figures, Run, WhatIf};

/// A gain below this share of the run's wall time is not worth anyone's effort.
const WORTH_TELLING: f64 = 0.03;
/// A retry cost above this share of the work may be a sign of overload.
const MANY_RETRIES: f64 = 0.15;
const MOST_FAN_OUTS: usize = 3;

pub(super) const ESTIMATE: &str = "an estimate that assumes branches take as long under any load";

struct Finding {
    /// The wall time at stake.
    worth: Time,
    tone: Tone,
    text: String,
}

pub(super) fn stall(stalled: Time) -> String {
    format!(
        "Branches stalled for {} in all: they were ready, but another was blocking the thread that they \
         share. Move blocking work to the blocking pool, or spawn the branches.",
        duration(stalled)
    )
}

/// The fan-outs that took longest, in the order they began.
pub(super) fn longest(figures: &Figures, most: usize) -> Vec<&FanOutFigures> {
    let mut fan_outs: Vec<_> =
        figures.fan_outs.iter().filter(|fan_out| fan_out.branches > 0).collect();
    fan_outs.sort_by_key(|fan_out| {
        (fan_out.branches == 1, !fan_out.on_critical_path, Reverse(fan_out.wall))
    });
    fan_outs.truncate(most);
    fan_outs.sort_by_key(|fan_out| fan_out.group);
    fan_outs
}

/// Such as `tools in planner`.
pub(super) fn title(fan_out: &FanOutFigures) -> String {
    let name = printable(fan_out.name.as_deref().unwrap_or("fan-out"), 40);
    match &fan_out.parent {
        Some(parent) => format!("{name} in {}", printable(parent, 40)),
        None => name,
    }
}

/// `figures` must have the useful range of what-ifs.
pub(crate) fn why(run: &Run, figures: &Figures) -> Vec<Block> {
    let least = figures.wall.scaled(WORTH_TELLING).max(Time::from_micros(1));
    let mut findings = about_run(run, figures, least);
    // A fan-out off the critical path could be instant, and the run would take as long.
    let matters = |fan_out: &&FanOutFigures| {
        fan_out.wall >= least && (fan_out.on_critical_path || figures.critical_path.is_none())
    };
    for fan_out in longest(figures, MOST_FAN_OUTS).into_iter().filter(matters) {
        let found = match Refusals::of(run, fan_out, run.start() + figures.wall) {
            Some(refusals) if refusals.swamped => vec![
                Some(Finding { worth: fan_out.wall, tone: Tone::Warning, text: refusals.advice() }),
                retries(fan_out),
            ],
            refusals => vec![
                straggler(fan_out, least),
                retries(fan_out),
                saturation(fan_out),
                held_up(fan_out, least),
                concurrency(fan_out, refusals.as_ref(), least),
                order(fan_out, least),
            ],
        };
        findings.extend(found.into_iter().flatten().map(|mut finding| {
            if figures.fan_outs.len() > 1 || fan_out.inferred {
                finding.text = format!("{}: {}", title(fan_out), finding.text);
            }
            finding
        }));
    }
    findings.sort_by_key(|finding| Reverse(finding.worth));
    // That there is nothing to gain is worth saying once.
    let mut said = false;
    findings.retain(|finding| {
        finding.worth > Time::ZERO
            || finding.tone != Tone::Faint
            || !std::mem::replace(&mut said, true)
    });
    findings.into_iter().map(|finding| Block::Item(finding.tone, finding.text)).collect()
}

fn about_run(run: &Run, figures: &Figures, least: Time) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut tell = |worth, tone, text| findings.push(Finding { worth, tone, text });
    let branches = figures.branches;
    let of_all =
        |count: u32| format!("{} of {}", amount(count), plural(branches.total as usize, "branch"));
    if branches.failed > 0 {
        tell(Time::MAX, Tone::Bad, format!("{} failed.", of_all(branches.failed)));
    }
    for (count, fate) in
        [(branches.unfinished, "had not finished"), (branches.cancelled, "got cancelled")]
    {
        if count > 0 {
            tell(
                Time::MAX,
                Tone::Faint,
                format!("{} {fate}, so their fan-out has no estimates.", of_all(count)),
            );
        }
    }
    // Branches stall side by side, so the sum says little of the wall time.
    let slots = figures.fan_outs.iter().map(|fan_out| fan_out.slots).fold(1, usize::max);
    let stalled_wall = figures.stalled.scaled(1.0 / slots as f64);
    if figures.stalled > figures.work.scaled(0.1) && stalled_wall >= least {
        tell(figures.stalled.min(figures.wall), Tone::Warning, stall(figures.stalled));
    }
    let steps = || figures.critical_path.iter().flatten().filter(|entry| run.lane(entry.lane).main);
    let serial: Time = steps().map(|entry| entry.time).sum();
    if let Some(step) = steps().max_by_key(|entry| entry.time).filter(|_| serial >= least * 3) {
        let (label, time) = (printable(&step.label, 40), duration(step.time));
        tell(
            serial,
            Tone::Active,
            format!(
                "Steps outside any fan-out took {}. The longest is {label}, at {time}.",
                duration(serial)
            ),
        );
    }
    // In a trace most of the time is often in one span that belongs to no fan-out.
    let in_turn = figures
        .critical_path
        .iter()
        .flatten()
        .filter(|entry| run.group_of(entry.lane).inferred == Some(Grouping::InTurn));
    if let Some(entry) =
        in_turn.max_by_key(|entry| entry.time).filter(|entry| entry.time >= least * 3)
    {
        let share = entry.time.ratio(figures.wall).unwrap_or(0.0) * 100.0;
        tell(
            entry.time,
            Tone::Accent,
            format!(
                "{} took {} of the critical path by itself, {share:.0}% of the wall time.",
                printable(&entry.label, 60),
                duration(entry.time)
            ),
        );
    }
    if let Some(unexplained) =
        figures.unexplained.filter(|&time| time >= least * 3 && run.lane_count() > 0)
    {
        let text = format!(
            "{} is not on the critical path: the run was paused, waiting or doing work that it did not report.",
            duration(unexplained)
        );
        tell(unexplained, Tone::Faint, text);
    }
    findings
}

fn straggler(fan_out: &FanOutFigures, least: Time) -> Option<Finding> {
    // With one slot, every branch runs alone.
    let straggler = fan_out
        .straggler
        .as_ref()
        .filter(|straggler| straggler.alone >= least && fan_out.slots > 1 && !fan_out.took_turns)?;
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

/// Some branches waited after their start, such as sequential steps among parallel ones.
fn held_up(fan_out: &FanOutFigures, least: Time) -> Option<Finding> {
    let without = as_run(fan_out).filter(|_| !fan_out.took_turns)?.wall;
    let worth =
        Some((fan_out.wall - without).min(fan_out.turn_wait)).filter(|&time| time >= least)?;
    let text = format!(
        "Branches that had started waited for {} in all, which cost up to {} of wall time.",
        duration(fan_out.turn_wait),
        duration(worth)
    );
    Some(Finding { worth, tone: Tone::Active, text })
}

/// The estimate for the concurrency that the fan-out had.
pub(super) fn as_run(fan_out: &FanOutFigures) -> Option<&WhatIf> {
    let limit = if fan_out.took_turns { 1 } else { fan_out.slots };
    fan_out.what_if.as_ref()?.iter().find(|what_if| what_if.limit == limit)
}

fn concurrency(
    fan_out: &FanOutFigures,
    refusals: Option<&Refusals>,
    least: Time,
) -> Option<Finding> {
    let (what_ifs, now) =
        (fan_out.what_if.as_ref().filter(|_| fan_out.branches > 1)?, as_run(fan_out)?);
    let best = what_ifs.last()?.wall;
    if now.wall - best < least {
        if let Some(refusals) = refusals {
            return Some(Finding {
                worth: fan_out.retry_delay.unwrap_or_default(),
                tone: Tone::Warning,
                text: refusals.advice(),
            });
        }
        // The waits are what there is to gain.
        if held_up(fan_out, least).is_some() {
            return None;
        }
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
        return Some(Finding { worth: Time::ZERO, tone: Tone::Faint, text });
    }
    // The smallest limit that wins nine tenths of what there is to win.
    let enough =
        what_ifs.iter().find(|what_if| what_if.wall - best <= (now.wall - best).scaled(0.1))?;
    let cause = match now.limit {
        1 => "Branches ran one at a time.".into(),
        slots if fan_out.queue_wait > Time::ZERO => format!(
            "Branches waited {} on average for one of {slots} slots.",
            duration(fan_out.queue_wait.scaled(1.0 / fan_out.branches as f64))
        ),
        slots => format!("At most {slots} branches ran at once."),
    };
    let (limit, wall, was) =
        (amount(enough.limit as f64), duration(enough.wall), duration(now.wall));
    let text = match refusals {
        Some(refusals) => format!(
            "{cause} {} If load is not the cause, with {limit} at once {was} would become an estimated {wall}.",
            refusals.advice()
        ),
        None if now.limit > 1 && fan_out.retry_cost > fan_out.work.scaled(MANY_RETRIES) => format!(
            "{cause} With {limit} at once, {was} would become an estimated {wall}, unless the many retries come from overload."
        ),
        None => {
            format!("{cause} With {limit} at once, {was} would become about {wall}: {ESTIMATE}.")
        }
    };
    Some(Finding { worth: now.wall - enough.wall, tone: Tone::Active, text })
}

fn order(fan_out: &FanOutFigures, least: Time) -> Option<Finding> {
    let gain =
        as_run(fan_out).map(|now| now.wall - now.longest_first).filter(|&gain| gain >= least)?;
    let text = format!(
        "Starting the longest branches first would save an estimated {} at the same limit.",
        duration(gain)
    );
    Some(Finding { worth: gain, tone: Tone::Active, text })
}
