//! The model's findings as sentences.

use super::Tone;
use super::document::{Block, Target};
use super::limits::{rate, what_tuning_found};
use super::shorten::named;
use super::{amount, builds, duration, plural, printable, short_label};
use crate::event::{Format, Time};
use crate::model::{
    Advice, Basis, FanOutFigures, Figures, Finding, FindingKind, LongBranch, Run, Shared, State,
};

/// More long branches than this are only counted here, and named in `report --json`.
const MOST_NAMED: usize = 20;

/// Such as `tools in planner`.
pub(super) fn title(fan_out: &FanOutFigures) -> String {
    let name = printable(fan_out.name.as_deref().unwrap_or("fan-out"), 40);
    match &fan_out.parent {
        Some(parent) => format!("{name} in {}", printable(parent, 40)),
        None => name,
    }
}

/// A block for each finding, and then for each correction of the input.
pub(crate) fn why(run: &Run, figures: &Figures) -> Vec<Block> {
    let block = |finding: &Finding| {
        let (text, target) = (sentence(run, figures, finding), target(run, figures, finding));
        let fan_out = finding.fan_out.map(|position| &figures.fan_outs[position]);
        match finding.kind {
            FindingKind::Advice { change, .. } => {
                let instruction = instruction(run, fan_out, change);
                let to_type = instruction.rsplit("Use ").next().unwrap_or_default().into();
                Block::Advice { text, to_type, target }
            }
            _ => Block::Item(tone(&finding.kind), text, target),
        }
    };
    let noted = |correction: &String| {
        Block::Item(Tone::Faint, format!("Note: {}.", printable(correction, 400)), None)
    };
    figures.findings.iter().map(block).chain(figures.corrections.iter().map(noted)).collect()
}

fn target(run: &Run, figures: &Figures, finding: &Finding) -> Option<Target> {
    let (fan_out, end) =
        (finding.fan_out.map(|position| &figures.fan_outs[position]), run.start() + figures.wall);
    let on_path = |label: &str| {
        let named = figures.critical_path.iter().flatten().filter(|entry| entry.label == label);
        named.max_by_key(|entry| entry.time).map(|entry| Target::Lane(entry.lane))
    };
    let first_in = |word, state| {
        let mut branches = run.lanes().filter(|(_, lane)| !lane.main).map(|(id, _)| id);
        branches.find(|&id| run.state(id, end) == state).map(|id| Target::Filtered(word, id))
    };
    let own = match &finding.kind {
        FindingKind::Failed { .. } => first_in("failed", State::Failed),
        FindingKind::Cancelled { .. } => first_in("cancelled", State::Cancelled),
        FindingKind::Unfinished { .. } => {
            run.running_branches(end).next().map(|id| Target::Filtered("running", id))
        }
        FindingKind::Retries { .. }
        | FindingKind::Refused { .. }
        | FindingKind::Shared { refused: 1.., .. } => {
            run.retries(end).first().map(|&(_, id)| Target::Filtered("retried", id))
        }
        FindingKind::LongBranches { branches, .. } | FindingKind::Alone { branches } => {
            branches.first().map(|branch| Target::Longest(branch.lane))
        }
        FindingKind::Straggler { .. } => Some(Target::Lane(fan_out?.straggler.as_ref()?.lane)),
        FindingKind::Steps { label, .. } | FindingKind::LongSpan { label } => on_path(label),
        _ => None,
    };
    own.or(fan_out.map(|fan_out| Target::FanOut(fan_out.group)))
}

fn tone(kind: &FindingKind) -> Tone {
    match kind {
        FindingKind::Failed { .. } => Tone::Bad,
        FindingKind::Shared { .. }
        | FindingKind::Refused { .. }
        | FindingKind::Retries { .. }
        | FindingKind::Stalls { .. } => Tone::Warning,
        FindingKind::Tuned { .. } => Tone::Good,
        FindingKind::Advice { .. }
        | FindingKind::StartsHeld { .. }
        | FindingKind::Queueing { .. }
        | FindingKind::LateStarts { .. }
        | FindingKind::Held { .. }
        | FindingKind::Steps { .. } => Tone::Active,
        FindingKind::LongBranches { .. }
        | FindingKind::Straggler { .. }
        | FindingKind::Alone { .. }
        | FindingKind::LongSpan { .. } => Tone::Accent,
        FindingKind::Unfinished { .. }
        | FindingKind::Cancelled { .. }
        | FindingKind::Idle
        | FindingKind::AtLimit { .. }
        | FindingKind::CoreUse { .. }
        | FindingKind::NoGain { .. } => Tone::Faint,
    }
}

pub(crate) fn sentence(run: &Run, figures: &Figures, finding: &Finding) -> String {
    let fan_out = finding.fan_out.map(|position| &figures.fan_outs[position]);
    let text = statement(run, figures, finding, fan_out);
    match fan_out.filter(|fan_out| figures.fan_outs.len() > 1 || fan_out.inferred) {
        Some(fan_out) if finding.fan_outs > 1 => {
            format!(
                "{} and {} like it: {text}",
                title(fan_out),
                amount((finding.fan_outs - 1) as f64)
            )
        }
        Some(fan_out) => format!("{}: {text}", title(fan_out)),
        None => text,
    }
}

fn statement(
    run: &Run,
    figures: &Figures,
    finding: &Finding,
    fan_out: Option<&FanOutFigures>,
) -> String {
    let of_all = |count: &u32| {
        format!("{} of {}", amount(*count), plural(figures.branches.total as usize, "branch"))
    };
    let (stake, now) = (duration(finding.at_stake), duration(figures.wall));
    match &finding.kind {
        FindingKind::Failed { branches } => format!("{} failed.", of_all(branches)),
        FindingKind::Unfinished { branches } => {
            format!("{} had not finished, so their fan-out has no what-ifs.", of_all(branches))
        }
        FindingKind::Cancelled { branches } => {
            format!("{} got cancelled, so their fan-out has no what-ifs.", of_all(branches))
        }
        FindingKind::Shared { shared, refused, paced } => {
            sharing(run, *shared, *refused, *paced, &stake)
        }
        FindingKind::Tuned { tuned, refused } => what_tuning_found(run, *tuned, *refused),
        FindingKind::StartsHeld { by_hand: true, .. } => {
            format!("New starts were held by hand for {stake}.")
        }
        FindingKind::StartsHeld { .. } => {
            format!("A server asked for waits that held all starts for {stake}.")
        }
        FindingKind::Advice { change, wall, basis } => {
            advice(run, figures, fan_out, *change, *wall, *basis)
        }
        FindingKind::Refused { attempts }
            if let Some(pace) = fan_out.and_then(|it| run.set_rate(it.group)) =>
        {
            format!(
                "A server refused {} even at {}. Try a lower rate, or more retries.",
                plural(*attempts, "attempt"),
                rate(pace)
            )
        }
        FindingKind::Refused { attempts } => format!(
            "A server refused {}, but no limit or rate explains which, so they count as failures that load did not cause.",
            plural(*attempts, "attempt")
        ),
        FindingKind::LongBranches { branches, median, wall } => {
            far_longer(run, branches, *median, &now, &duration(*wall))
        }
        FindingKind::Straggler { label, alone } => {
            format!("{} ran alone for the last {}.", short_label(run, label, 60), duration(*alone))
        }
        FindingKind::Retries { cost, at_most, .. } => {
            let wall = if finding.at_stake > Time::ZERO {
                format!("and {stake} of")
            } else {
                "but no".into()
            };
            format!(
                "Retries cost {}{} of branch time {wall} wall time.",
                if *at_most { "at most " } else { "" },
                duration(*cost)
            )
        }
        FindingKind::LateStarts { last, wall } => format!(
            "Branches arrived late, the last after {}. With all of them there from the start, {now} would become {} at best.",
            duration(*last),
            duration(*wall)
        ),
        FindingKind::Held { paused, time } => format!(
            "Branches {} for {} in all, which cost up to {stake} of wall time.",
            if *paused { "were paused" } else { "that had started waited" },
            duration(*time)
        ),
        FindingKind::Stalls { time } => stall(run, *time),
        FindingKind::Steps { label, longest } => format!(
            "Steps outside any fan-out took {stake}. The longest is {}, at {}.",
            printable(label, 40),
            duration(*longest)
        ),
        FindingKind::LongSpan { label } => format!(
            "{} took {stake} of the critical path by itself, {:.0}% of the wall time.",
            short_label(run, label, 60),
            finding.at_stake.ratio(figures.wall).unwrap_or(0.0) * 100.0
        ),
        FindingKind::Queueing { after } => {
            format!(
                "The work that {} handed on waited {stake} to start, as in a queue. That is a wait, not work.",
                short_label(run, after, 60)
            )
        }
        FindingKind::Alone { branches } => builds::alone(run, figures, branches, &stake),
        FindingKind::AtLimit { at_once } => builds::at_limit(figures, *at_once, &stake),
        FindingKind::CoreUse { used, cores } => builds::core_use(figures, *used, *cores, &stake),
        FindingKind::Idle => builds::idle(run, &stake),
        FindingKind::NoGain { floor: None } => {
            "More concurrency gains nothing: all of the fan-out ran at once.".into()
        }
        FindingKind::NoGain { floor: Some(floor) } => {
            format!(
                "More concurrency gains next to nothing: with no limit it would still take {}.",
                duration(*floor)
            )
        }
    }
}

fn far_longer(run: &Run, branches: &[LongBranch], median: Time, now: &str, then: &str) -> String {
    let (names, verb) =
        (named(run, branches, MOST_NAMED), if branches.len() > 1 { "were" } else { "was" });
    let gain = (then != now).then(|| format!(" At that length, {now} would become {then}."));
    format!(
        "{names} {verb} far longer than the median of {}.{}",
        duration(median),
        gain.unwrap_or_default()
    )
}

/// Rounds an estimate to a whole number if it is near one or large, and otherwise to tenths. More digits
/// would claim more than the evidence can tell.
fn roughly(count: f64) -> String {
    let is_whole = count >= 10.0 || (count - count.round()).abs() < 0.15 && count > 0.5;
    amount(if is_whole { count.round() } else { (count * 10.0).round().max(1.0) / 10.0 })
}

fn sharing(run: &Run, shared: Shared, refused: usize, paced: Option<Time>, stake: &str) -> String {
    let refusals = format!("A server refused {}", plural(refused, "attempt"));
    let waiting = format!("Waiting for it took {stake} of the wall time.");
    match shared {
        Shared::Cores { cores, others } => {
            let company = if others >= 0.5 { ", which other programs were using too" } else { "" };
            format!(
                "Branches competed for {}{company}. Waiting for one took {stake} of the wall time.",
                plural(cores as usize, "core")
            )
        }
        Shared::Lock { at_once } => {
            let what = if run.is_of_commands() { "A file lock" } else { "A lock or a pool" };
            format!("{what} let only {} work at once. {waiting}", roughly(at_once))
        }
        Shared::Budget { per_second: Some(per_second), .. } => {
            let what = if run.is_of_commands() { "--rate" } else { "The budget" };
            format!("{what} kept starts to {}, which set the pace for {stake}.", rate(per_second))
        }
        Shared::Budget { at_once, .. } => {
            format!(
                "The budget let {} work at once, which set the pace for {stake}.",
                roughly(at_once)
            )
        }
        Shared::Queue { at_once, .. } => {
            format!(
                "Something that the branches share serves {} at once. {waiting}",
                amount(at_once)
            )
        }
        Shared::Slowing { at_once, steepness } => {
            let worse = if steepness > 1.15 { ", and it gets less done in all" } else { "" };
            format!(
                "Beyond about {} at once, each branch only gets slower{worse}. That took {stake} of the wall time.",
                roughly(at_once)
            )
        }
        Shared::Refusing { at_once } if refused == 0 => format!(
            "An earlier run met refusals, so the limit is best kept to {} or less.",
            amount(at_once)
        ),
        Shared::Refusing { at_once } => format!("{refusals} beyond {} at once.", amount(at_once)),
        Shared::Rate { per_second, .. } => {
            let paced = paced.map(|wall| {
                let how = match rate(per_second * 0.97) {
                    rate if run.is_of_commands() => format!("--rate {rate}"),
                    rate if run.is_of_runtime() => format!("a Budget of {rate}"),
                    _ => "starts spaced to that".into(),
                };
                format!(" With {how}, the run would take about {}.", duration(wall))
            });
            format!(
                "{refusals} beyond about {} a second.{}",
                roughly(per_second),
                paced.unwrap_or_default()
            )
        }
    }
}

/// What to type for a piece of advice.
fn instruction(run: &Run, fan_out: Option<&FanOutFigures>, change: Advice) -> String {
    let is_tuned = fan_out.is_some_and(|it| run.tuned(it.group, run.end()).is_some());
    match change {
        Advice::Limit(limit) if is_tuned && run.is_of_commands() => {
            format!("Use --max-jobs {limit}")
        }
        Advice::Limit(limit) if is_tuned => format!("Use .auto_limit({limit})"),
        Advice::Limit(limit) if run.is_of_commands() || run.is_from(Format::Ninja) => {
            format!("Use -j {limit}")
        }
        Advice::Limit(limit)
            if fan_out.is_some_and(|it| it.limit.is_some()) || run.is_of_runtime() =>
        {
            format!("Use .limit({limit})")
        }
        Advice::Limit(limit) => format!("Run {} at once", amount(limit as f64)),
        Advice::Parallel => "Branches took turns. Use ConcurrencyModel::Parallel".into(),
        Advice::LongestFirst if run.is_of_commands() => "Use --order longest".into(),
        Advice::LongestFirst if run.is_of_runtime() => "Use .longest_first(cost)".into(),
        Advice::LongestFirst => "Put the longest items first".into(),
    }
}

fn advice(
    run: &Run,
    figures: &Figures,
    fan_out: Option<&FanOutFigures>,
    change: Advice,
    wall: Time,
    basis: Basis,
) -> String {
    let follows_limit = change == Advice::LongestFirst
        && figures.findings.iter().any(|other| {
            matches!(
                other.kind,
                FindingKind::Advice { change: Advice::Limit(_) | Advice::Parallel, .. }
            ) && other.fan_out.map(|position| figures.fan_outs[position].group)
                == fan_out.map(|it| it.group)
        });
    let (instruction, now, then) =
        (instruction(run, fan_out, change), duration(figures.wall), duration(wall));
    let is_lower =
        matches!((change, fan_out), (Advice::Limit(limit), Some(it)) if limit < it.slots);
    if follows_limit {
        format!(
            "{instruction} as well: it would then take {}.",
            if basis == Basis::Assumed {
                format!("{then} at best")
            } else {
                format!("about {then}")
            }
        )
    } else if basis == Basis::Assumed && !is_lower && change != Advice::LongestFirst {
        format!(
            "{instruction}: {now} would become {then} at best, if the branches share no lock or server."
        )
    } else if wall > figures.wall.scaled(1.05) {
        format!("{instruction}: it would take about {then}, and no item would be refused.")
    } else if wall > figures.wall.scaled(0.97) {
        format!("{instruction}: it would be no slower, at about {then}.")
    } else {
        format!("{instruction}: {now} would become about {then}.")
    }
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
