//! The whole report: what `fanview report` prints and `w` shows.

use std::cmp::Reverse;

use super::comparison::{comparison, verdict};
use super::document::{Block, Table, Tone};
use super::errors::{failures, retried};
use super::summary::headline;
use super::why::{title, why};
use super::{amount, basis, duration, plural, printable, speedup};
use crate::event::Time;
use crate::model::{Baseline, Basis, FanOutFigures, Figures, Run, StepTotal, TimeWent, WhatIf};

const MOST_FAN_OUTS: usize = 3;
const MOST_ROWS: usize = 12;

/// `limits` are those to chart; with none, a useful range is.
pub(crate) fn report(
    run: &Run,
    at: Time,
    limits: &[usize],
    baseline: Option<Baseline<'_>>,
) -> Vec<Block> {
    let figures = run.measure_longest(at, limits, MOST_FAN_OUTS);
    let mut blocks = headline(run, at);
    blocks.extend(baseline.map(|baseline| verdict(run, at, baseline)));
    let findings = why(run, &figures);
    if !findings.is_empty() {
        blocks.push(Block::Heading(format!("Why it took {}", duration(figures.wall))));
        blocks.extend(findings);
    }
    blocks.extend(baseline.map(|baseline| comparison(run, at, baseline)).unwrap_or_default());
    let mut details = time_went(&figures);
    for position in figures.longest(MOST_FAN_OUTS) {
        details.extend(fan_out_blocks(&figures.fan_outs[position], !limits.is_empty()));
    }
    if let Some(more @ 1..) = figures.fan_outs.len().checked_sub(MOST_FAN_OUTS) {
        details.push(Block::Line(
            Tone::Faint,
            format!("`report --json` has {}.", plural(more, "more fan-out")),
        ));
    }
    details.extend(by_step(run, &figures));
    details.extend(critical_path(&figures));
    if !figures.counters.is_empty() {
        let rows =
            figures.counters.iter().map(|(name, &total)| vec![printable(name, 60), amount(total)]);
        details.push(Block::Heading("Counters".into()));
        details.extend(table(vec!["counter", "total"], rows.collect(), Vec::new()));
    }
    blocks.extend((!details.is_empty()).then_some(Block::Details(details)));
    blocks.extend(retried(run, at));
    blocks.extend(failures(run, at));
    blocks
}

/// Where the time went, the longest fan-out's wall time by limit, and the critical path.
pub(crate) fn details(figures: &Figures) -> Vec<Vec<Block>> {
    let fan_out =
        figures.longest(1).into_iter().map(|it| fan_out_blocks(&figures.fan_outs[it], false));
    let sections = [time_went(figures)].into_iter().chain(fan_out).chain([critical_path(figures)]);
    sections.filter(|section| !section.is_empty()).collect()
}

/// Nothing if it all went to one thing.
fn time_went(figures: &Figures) -> Vec<Block> {
    let TimeWent { work, shared, retries, tail, late_starts, paused, outside } = figures.time_went;
    let parts = [
        ("work", work, Tone::Good),
        ("waiting on something shared", shared, Tone::Warning),
        ("retries", retries, Tone::Warning),
        ("the tail", tail, Tone::Accent),
        ("late starts", late_starts, Tone::Active),
        ("pauses", paused, Tone::Active),
        ("outside any fan-out", outside, Tone::Faint),
    ];
    let row = |(name, time, tone): (&str, Time, Tone)| {
        let share = time.ratio(figures.wall).filter(|&share| share >= 0.005)?;
        Some((vec![name.into(), duration(time)], (share, tone)))
    };
    let (rows, bars): (Vec<_>, _) = parts.into_iter().filter_map(row).unzip();
    if rows.len() < 2 {
        return Vec::new();
    }
    vec![
        Block::Heading("Where the time went".into()),
        Block::Table(Table { header: vec!["part", "time"], rows, bars }),
    ]
}

/// A table cut to a length that people read, which says how much it leaves out.
pub(super) fn table(
    header: Vec<&'static str>,
    mut rows: Vec<Vec<String>>,
    bars: Vec<(f64, Tone)>,
) -> Vec<Block> {
    let more = rows.len().saturating_sub(MOST_ROWS);
    rows.truncate(MOST_ROWS);
    let more =
        (more > 0).then(|| Block::Line(Tone::Faint, format!("and {} more", amount(more as f64))));
    [Block::Table(Table { header, rows, bars })].into_iter().chain(more).collect()
}

fn fan_out_blocks(fan_out: &FanOutFigures, asked: bool) -> Vec<Block> {
    let time = |name: &str, time: Option<Time>| {
        time.filter(|&time| time > Time::ZERO).map(|time| format!("{name} {}", duration(time)))
    };
    let bound = if fan_out.partial_retry_cost > Time::ZERO { " at most" } else { "" };
    let straggler = fan_out.straggler.as_ref().filter(|_| fan_out.branches > 1);
    let facts = [
        Some(format!("{} of work in {}", duration(fan_out.work), duration(fan_out.wall))),
        fan_out
            .speedup
            .map(|ratio| format!("speedup {} ({})", speedup(Some(ratio)), basis(fan_out.basis))),
        Some(format!("overlap {}", speedup(fan_out.overlap)))
            .filter(|_| speedup(fan_out.overlap) != speedup(fan_out.speedup)),
        fan_out
            .ceiling
            .filter(|&ceiling| fan_out.speedup <= Some(ceiling * 1.001))
            .map(|ratio| format!("ceiling {}", speedup(Some(ratio)))),
        time("queue wait", Some(fan_out.queue_wait)),
        time("stalled", Some(fan_out.stalled)),
        time("CPU time", fan_out.cpu.map(|cpu| cpu.time)),
        time(&format!("retry cost{bound}"), Some(fan_out.retry_cost)),
        time(&format!("retry delay{bound}"), fan_out.retry_delay),
        straggler.map(|last| {
            format!("straggler {}, alone for {}", printable(&last.label, 60), duration(last.alone))
        }),
    ];
    let mut blocks = vec![
        Block::Heading(format!(
            "{}: {} in {}",
            title(fan_out),
            plural(fan_out.branches, "branch"),
            plural(fan_out.slots, "slot")
        )),
        Block::Line(Tone::Plain, facts.into_iter().flatten().collect::<Vec<_>>().join("; ")),
    ];
    if let Some(what_ifs) = fan_out.what_if.as_ref().filter(|_| fan_out.branches > 1) {
        blocks.extend(wall_by_limit(fan_out, what_ifs, asked));
    }
    blocks
}

fn wall_by_limit(fan_out: &FanOutFigures, what_ifs: &[WhatIf], asked: bool) -> [Block; 2] {
    // A simulation that is off by over a tenth of the wall time does not describe this run.
    let is_this_run = |what_if: &WhatIf| {
        what_if.limit == if fan_out.took_turns { 1 } else { fan_out.slots }
            && what_if.wall.ratio(fan_out.wall).is_some_and(|ratio| (ratio - 1.0).abs() <= 0.1)
    };
    let note = |what_if: &WhatIf| match what_if {
        _ if is_this_run(what_if) => " (this run)",
        WhatIf { refused: true, .. } => " (refusals)",
        _ if Some(what_if.limit) == fan_out.best_limit => " (enough)",
        _ => "",
    };
    // Unless it was asked for, a limit that changes nothing is left out.
    let mut shown: Vec<_> = what_ifs.iter().collect();
    let times = |what_if: &WhatIf| [what_if.wall, what_if.longest_first].map(duration);
    shown.dedup_by(|next, before| {
        !asked
            && !is_this_run(next)
            && (times(next) == times(before) || next.refused && before.refused)
    });
    let slowest = shown.iter().map(|what_if| what_if.wall).max().unwrap_or_default();
    let row = |what_if: &WhatIf| {
        let [in_order, longest_first] = times(what_if);
        let tone = if is_this_run(what_if) { Tone::Accent } else { Tone::Active };
        let cells = vec![amount(what_if.limit as f64) + note(what_if), longest_first, in_order];
        (cells, (what_if.wall.ratio(slowest).unwrap_or(0.0), tone))
    };
    let (rows, bars) = shown.into_iter().map(row).unzip();
    let caveat =
        if fan_out.basis == Basis::Assumed { ", if the branches share nothing" } else { "" };
    [
        Block::Line(Tone::Faint, format!("Wall time by limit{caveat}:")),
        Block::Table(Table { header: vec!["limit", "longest first", "in order"], rows, bars }),
    ]
}

/// Nothing if there is only one.
fn by_step(run: &Run, figures: &Figures) -> Vec<Block> {
    let what = if run.is_watched() { "program" } else { "step" };
    let row = |step: &StepTotal| {
        let share = step.work.ratio(figures.work).filter(|&share| share >= 0.01)?;
        Some((vec![printable(&step.name, 60), duration(step.work)], (share, Tone::Active)))
    };
    let (rows, bars): (Vec<_>, _) = figures.steps.iter().filter_map(row).unzip();
    let heading = Block::Heading(format!("Work by {what}"));
    if rows.len() < 2 {
        Vec::new()
    } else {
        [heading].into_iter().chain(table(vec![what, "work"], rows, bars)).collect()
    }
}

fn critical_path(figures: &Figures) -> Vec<Block> {
    let Some(path) = figures.critical_path.as_ref().filter(|path| !path.is_empty()) else {
        return Vec::new();
    };
    let mut entries: Vec<_> =
        path.iter().map(|entry| (entry.label.as_str(), entry.time, Tone::Accent)).collect();
    let mut heading = String::from("Critical path");
    if entries.len() >= MOST_ROWS {
        heading += &format!(": the longest of {}", plural(entries.len(), "entry"));
        entries.sort_by_key(|&(_, time, _)| Reverse(time));
        entries.truncate(MOST_ROWS - 1);
    }
    let unexplained = figures.unexplained.filter(|&time| time > figures.wall.scaled(0.001));
    entries.extend(unexplained.map(|time| ("(unexplained)", time, Tone::Faint)));
    let row = |(label, time, tone): (&str, Time, Tone)| {
        (
            vec![printable(label, 60), duration(time)],
            (time.ratio(figures.wall).unwrap_or(0.0), tone),
        )
    };
    let (rows, bars) = entries.into_iter().map(row).unzip();
    [Block::Heading(heading)]
        .into_iter()
        .chain(table(vec!["branch or step", "time"], rows, bars))
        .collect()
}
