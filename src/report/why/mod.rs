//! Why a run took as long as it did, in a few sentences, the most valuable first.

mod fan_out;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::document::{Block, Tone};
use super::refusals::Refusals;
use super::{amount, duration, plural, printable};
use crate::event::{Grouping, Time};
use crate::model::{FanOutFigures, Figures, Run};
pub(super) use fan_out::as_run;

/// A gain below this share of the run's wall time is not worth anyone's effort.
const WORTH_TELLING: f64 = 0.03;
const MOST_EXAMINED: usize = 200;
const MOST_FAN_OUTS: usize = 3;

pub(super) const ESTIMATE: &str = "an estimate that assumes branches take as long under any load";

struct Finding {
    /// The wall time at stake.
    worth: Time,
    tone: Tone,
    text: String,
}

pub(super) fn stall(run: &Run, stalled: Time) -> String {
    if run.is_of_commands() {
        return format!(
            "Jobs that had ended waited {} in all for fanview to take them.",
            duration(stalled)
        );
    }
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
    let gaps = figures.unexplained.filter(|&time| time >= least * 3);
    let idle = gaps.map_or(Time::ZERO, |time| time.min(run.idle(run.start() + figures.wall)));
    let mut findings = about_run(run, figures, idle, least);
    findings.extend(about_fan_outs(run, figures, idle, least));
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

fn about_fan_outs(run: &Run, figures: &Figures, idle: Time, least: Time) -> Vec<Finding> {
    // A fan-out off the critical path could be instant, and the run would take as long. That
    // does not hold where the path has gaps in which work went on.
    let is_path_whole = figures.unexplained.is_some_and(|time| time - idle < least * 3);
    let refusals = |fan_out| Refusals::of(run, fan_out, run.start() + figures.wall);
    let mut examined: Vec<_> = longest(figures, MOST_EXAMINED)
        .into_iter()
        .filter(|fan_out| fan_out.wall >= least && (fan_out.on_critical_path || !is_path_whole))
        .map(|fan_out| (fan_out, fan_out::findings(fan_out, refusals(fan_out).as_ref(), least)))
        .collect();
    // A straggler only points at a branch, and the cause may lie in a fan-out inside it.
    let weight = |found: &Finding| found.worth * if found.tone == Tone::Accent { 1 } else { 2 };
    examined
        .sort_by_key(|(fan_out, found)| Reverse((found.iter().map(weight).max(), fan_out.wall)));
    examined.truncate(MOST_FAN_OUTS);
    examined.sort_by_key(|(fan_out, _)| fan_out.group);

    let untold = figures.fan_outs.iter().filter(|fan_out| {
        fan_out.on_critical_path
            && examined.iter().all(|(told, _)| told.group != fan_out.group)
            && refusals(fan_out).is_none()
    });
    let (others, mut findings) = (together(run, untold, least), Vec::new());
    for (fan_out, mut found) in examined {
        let savings = found.iter_mut().filter(|it| matches!(it.tone, Tone::Active | Tone::Accent));
        if let Some(finding) = savings.max_by_key(|finding| finding.worth)
            && has_company(run, fan_out, finding.worth)
        {
            finding.text += " Other work ran beside it, and the run would still wait for that.";
        }
        findings.extend(found.into_iter().map(|mut finding| {
            if figures.fan_outs.len() > 1 || fan_out.inferred {
                finding.text = format!("{}: {}", title(fan_out), finding.text);
            }
            finding
        }));
    }
    // The others are not to come before the first fan-out that is named.
    let most = findings.iter().map(|finding| finding.worth).max().unwrap_or(Time::MAX);
    findings.extend(others.map(|others| Finding { worth: others.worth.min(most), ..others }));
    findings
}

/// Whether work outside the fan-out could fill most of its last `stretch`.
fn has_company(run: &Run, fan_out: &FanOutFigures, stretch: Time) -> bool {
    let end = run.group(fan_out.group).began + fan_out.wall;
    let elsewhere = |at| run.tally(at).work - run.group_progress(fan_out.group, at).work;
    elsewhere(end) - elsewhere(end - stretch.min(fan_out.wall)) > stretch.scaled(0.5)
}

/// Fan-outs that each gain little can add up to most of the run.
fn together<'a>(
    run: &Run,
    fan_outs: impl Iterator<Item = &'a FanOutFigures>,
    least: Time,
) -> Option<Finding> {
    // Gains at different depths overlap.
    let mut by_depth = BTreeMap::<_, (Time, usize, &FanOutFigures)>::new();
    for fan_out in fan_outs {
        if let Some(gain) = fan_out::gain(fan_out).filter(|&gain| gain > Time::ZERO) {
            let (sum, count, _) =
                by_depth.entry(run.group(fan_out.group).depth).or_insert((Time::ZERO, 0, fan_out));
            (*sum, *count) = (*sum + gain, *count + 1);
        }
    }
    let (worth, count, first) = by_depth.into_values().max_by_key(|&(sum, ..)| sum)?;
    let which = match count {
        1 => title(first),
        _ => format!("{} such as {}", plural(count, "other fan-out"), title(first)),
    };
    let text = format!("With no limit, {which} would take an estimated {} less.", duration(worth));
    (worth >= least * 3).then_some(Finding { worth, tone: Tone::Active, text })
}

/// `idle` is the unexplained time in which no branch worked.
fn about_run(run: &Run, figures: &Figures, idle: Time, least: Time) -> Vec<Finding> {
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
        let worth = if run.is_of_commands() { stalled_wall } else { figures.stalled };
        tell(worth.min(figures.wall), Tone::Warning, stall(run, figures.stalled));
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
    if idle >= least * 3 && run.lane_count() > 0 {
        let text = format!(
            "No branch worked for {}: the run was paused, waiting or doing work that it did not report.",
            duration(idle)
        );
        tell(idle, Tone::Faint, text);
    }
    findings
}
