//! The whole report: what `fanview report` prints and `w` shows.

use std::cmp::Reverse;

use super::comparison::{comparison, verdict};
use super::document::{Block, Table, Tone};
use super::errors::{failures, retried};
use super::refusals::Refusals;
use super::summary::headline;
use super::why::{ESTIMATE, as_run, longest, title, why};
use super::{amount, duration, plural, printable, speedup};
use crate::event::Time;
use crate::model::{Baseline, FanOutFigures, Figures, Run};

const MOST_FAN_OUTS: usize = 3;
const MOST_ROWS: usize = 12;

/// `limits` are those to chart; with none, a useful range is.
pub(crate) fn report(
    run: &Run,
    at: Time,
    limits: &[usize],
    baseline: Option<Baseline<'_>>,
) -> Vec<Block> {
    let figures = run.measure(at, &[]);
    let asked = (!limits.is_empty()).then(|| run.measure(at, limits));
    let mut blocks = headline(run, at);
    blocks.extend(baseline.map(|baseline| verdict(run, at, baseline)));
    let findings = why(run, &figures);
    if !findings.is_empty() {
        blocks.push(Block::Heading(format!("Why it took {}", duration(figures.wall))));
        blocks.extend(findings);
    }
    blocks.extend(baseline.map(|baseline| comparison(run, at, baseline)).unwrap_or_default());
    let mut details = Vec::new();
    for fan_out in longest(asked.as_ref().unwrap_or(&figures), MOST_FAN_OUTS) {
        details.extend(fan_out_blocks(run, at, fan_out, asked.is_some()));
    }
    if let Some(more @ 1..) = figures.fan_outs.len().checked_sub(MOST_FAN_OUTS) {
        details.push(Block::Line(
            Tone::Faint,
            format!("`report --json` has {}.", plural(more, "more fan-out")),
        ));
    }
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

/// The longest fan-out's wall time by limit, and the critical path.
pub(crate) fn details(run: &Run, at: Time, figures: &Figures) -> Vec<Vec<Block>> {
    let fan_out =
        longest(figures, 1).into_iter().map(|fan_out| fan_out_blocks(run, at, fan_out, false));
    fan_out.chain([critical_path(figures)]).collect()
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

fn fan_out_blocks(run: &Run, at: Time, fan_out: &FanOutFigures, asked: bool) -> Vec<Block> {
    let time = |name: &str, time: Option<Time>| {
        time.filter(|&time| time > Time::ZERO).map(|time| format!("{name} {}", duration(time)))
    };
    let bound = if fan_out.partial_retry_cost > Time::ZERO { " at most" } else { "" };
    let straggler = fan_out.straggler.as_ref().filter(|_| fan_out.branches > 1);
    let facts = [
        Some(format!("{} of work in {}", duration(fan_out.work), duration(fan_out.wall))),
        fan_out.speedup.map(|ratio| {
            let overlap_only = fan_out.cpu.is_some_and(|cpu| cpu.gain.is_some());
            format!("{} {}", if overlap_only { "overlap" } else { "speedup" }, speedup(Some(ratio)))
        }),
        fan_out.ceiling.map(|ratio| format!("ceiling {}", speedup(Some(ratio)))),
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
    let swamped = Refusals::of(run, fan_out, at).is_some_and(|refusals| refusals.swamped);
    if swamped {
        let why = "No wall time by limit is estimated, since under another limit other attempts would be refused.";
        blocks.push(Block::Line(Tone::Faint, why.into()));
    } else if let Some(what_ifs) = fan_out.what_if.as_ref().filter(|_| fan_out.branches > 1) {
        let slowest = what_ifs.iter().map(|what_if| what_if.wall).max().unwrap_or_default();
        // Unless it was asked for, a limit that changes nothing is left out.
        let mut shown: Vec<_> = what_ifs.iter().collect();
        shown.dedup_by(|next, before| {
            !asked
                && as_run(fan_out) != Some(next)
                && (next.wall, next.longest_first) == (before.wall, before.longest_first)
        });
        let (rows, bars) = shown
            .into_iter()
            .map(|what_if| {
                let (note, tone) = if as_run(fan_out) == Some(what_if) {
                    (" (this run)", Tone::Accent)
                } else {
                    ("", Tone::Active)
                };
                let row = vec![
                    amount(what_if.limit as f64) + note,
                    duration(what_if.longest_first),
                    duration(what_if.wall),
                ];
                (row, (what_if.wall.ratio(slowest).unwrap_or(0.0), tone))
            })
            .unzip();
        blocks.push(Block::Line(Tone::Faint, format!("Wall time by limit, {ESTIMATE}:")));
        blocks.push(Block::Table(Table {
            header: vec!["limit", "longest first", "in order"],
            rows,
            bars,
        }));
    }
    blocks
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
