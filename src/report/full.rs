//! The whole report: what `fanview report` prints and `w` shows.

use super::Tone;
use super::comparison::{comparison, verdict};
use super::document::Block;
use super::errors::{failures, retried};
use super::sections::{
    by_step, critical_path, fan_out_facts, lengths, time_went, volume, wall_by_limit,
};
use super::summary::headline;
use super::why::{title, why};
use super::{amount, duration, plural, printable};
use crate::event::Time;
use crate::model::{Baseline, Figures, Run};

const MOST_FAN_OUTS: usize = 3;
/// A fan-out that took less of the wall time than this gets no section.
const LEAST_SHARE: f64 = 0.01;

/// The whole report. `limits` are the concurrency limits to estimate the wall time for. If it is empty, a
/// useful range is chosen.
pub(crate) fn report(
    run: &Run,
    at: Time,
    limits: &[usize],
    baseline: Option<Baseline<'_>>,
) -> Vec<Block> {
    let figures = run.measure_longest(at, limits, MOST_FAN_OUTS);
    let mut blocks = headline(run, at);
    if !figures.counters.is_empty() {
        let totals = figures
            .counters
            .iter()
            .map(|(name, &total)| format!("{} {}", amount(total), printable(name, 60)));
        blocks.push(Block::Line(Tone::Plain, totals.collect::<Vec<_>>().join("; ")));
    }
    blocks.extend(baseline.map(|baseline| verdict(run, at, baseline)));
    let (advice, causes): (Vec<_>, Vec<_>) =
        why(run, &figures).into_iter().partition(|block| matches!(block, Block::Advice { .. }));
    let causes: Vec<_> = time_went(run, &figures).into_iter().chain(causes).collect();
    let why_title = format!("Why it took {}", duration(figures.wall))
        + &volume(&figures).map(|volume| format!(": {volume}")).unwrap_or_default();
    for (heading, section) in [(why_title, causes), ("What to change".into(), advice)] {
        blocks.extend((!section.is_empty()).then_some(Block::Heading(heading)));
        blocks.extend(section);
    }
    blocks.extend(baseline.map(|baseline| comparison(run, at, baseline)).unwrap_or_default());
    let details = details(run, at, &figures, !limits.is_empty());
    blocks.extend((!details.is_empty()).then_some(Block::Details(details)));
    blocks.extend(retried(run, at));
    blocks.extend(failures(run, at));
    blocks
}

/// The pictures of the longest fan-outs, the work in each step and the critical path.
pub(crate) fn details(run: &Run, at: Time, figures: &Figures, limits_asked: bool) -> Vec<Block> {
    let (mut blocks, mut left_out) = (Vec::new(), figures.fan_outs.len());
    let is_only = figures.fan_outs.len() == 1;
    for fan_out in figures.longest(MOST_FAN_OUTS).into_iter().map(|it| &figures.fan_outs[it]) {
        if fan_out.wall < figures.wall.scaled(LEAST_SHARE) && !limits_asked && !is_only {
            continue;
        }
        left_out -= 1;
        let pictures = [wall_by_limit(fan_out, limits_asked), lengths(run, at, fan_out)];
        let pictures = pictures.iter().any(|it| !it.is_empty()).then_some(Block::Pair(pictures));
        let facts = fan_out_facts(run, fan_out, figures);
        let (branches, slots) = (plural(fan_out.branches, "branch"), plural(fan_out.slots, "slot"));
        if is_only && pictures.is_some() {
            blocks.extend(pictures.into_iter().chain(facts));
        } else if facts.is_some() || pictures.is_some() {
            blocks.push(Block::Heading(format!("{}: {branches} in {slots}", title(fan_out))));
            blocks.extend(facts.into_iter().chain(pictures));
        }
    }
    if left_out > 0 && !blocks.is_empty() && !is_only {
        let more = plural(left_out, "more fan-out");
        blocks.push(Block::Line(Tone::Faint, format!("`report --json` has {more}.")));
    }
    // In one plain fan-out, the path only lists the branches that happened to share the last slot.
    let is_plain = is_only && run.group_count() == 1 && !run.is_dependent();
    let sections =
        [if is_plain { Vec::new() } else { critical_path(figures) }, by_step(run, figures)];
    blocks.extend(sections.iter().any(|it| !it.is_empty()).then_some(Block::Pair(sections)));
    blocks
}
