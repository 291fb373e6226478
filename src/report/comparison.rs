//! A run against an earlier one, in words.

use std::collections::BTreeMap;

use super::Tone;
use super::document::Block;
use super::sections::table;
use super::{LONGEST_LABEL, amount, duration, plural, printable, signed, speedup};
use crate::event::Time;
use crate::model::{Baseline, Run};

/// The limit of the first fan-out of each name.
fn limits(run: &Run, at: Time) -> BTreeMap<Option<&str>, String> {
    let fan_outs = run.groups(at).rev().filter(|(_, group)| group.is_fan_out());
    let mut limits = BTreeMap::new();
    limits.extend(fan_outs.map(|(id, group)| (run.group_name(id), (id, group.limit))));
    let words = |(id, limit): (_, Option<u32>)| match run.tuned(id, at) {
        Some(_) => "auto".into(),
        None => limit.map_or("none".into(), amount),
    };
    limits.into_iter().map(|(name, first)| (name, words(first))).collect()
}

fn changed_limit(run: &Run, at: Time, baseline: Baseline<'_>) -> Option<String> {
    let (limits, earlier) = (limits(run, at), limits(baseline.run, Time::MAX));
    let is_only = limits.len() == 1 && earlier.len() == 1;
    limits.into_iter().find_map(|(name, now)| {
        let before = if is_only { earlier.values().next() } else { earlier.get(&name) };
        let before = before.filter(|&before| *before != now)?;
        let of = name.filter(|_| !is_only).map(|name| format!(" of {}:", printable(name, 40)));
        Some(format!("; limit{} {now} against {before}", of.unwrap_or_default()))
    })
}

fn wall_against(run: &Run, at: Time, baseline: Baseline<'_>) -> String {
    let (wall, before) = (at - run.start(), baseline.progress());
    let changed = |name: &str, count: fn(&Run, Time) -> usize| {
        let [now, before] = [count(run, at), count(baseline.run, baseline.run.end())];
        let words = format!("; {name} {} against {}", amount(now as f64), amount(before as f64));
        if now == before { String::new() } else { words }
    };
    format!(
        "Wall time {} against the baseline's {} ({}); speedup {} against {}{}{}{}.",
        duration(wall),
        duration(before.wall),
        signed(wall - before.wall),
        speedup(run.progress(at).speedup()),
        speedup(before.speedup()),
        changed_limit(run, at, baseline).unwrap_or_default(),
        changed("branches", |run, at| run.tally(at).total() as usize),
        changed("retries", |run, at| run.retries(at).len()),
    )
}

/// The comparison as a finding for the dashboard's pane, with a sentence on how the baseline's bars are
/// drawn.
pub(crate) fn against(run: &Run, at: Time, baseline: Baseline<'_>) -> Block {
    let text = wall_against(run, at, baseline) + " A thin line or a tick ends the baseline's bar.";
    Block::Item(Tone::Strong, text, None)
}

/// The comparison in one line.
pub(crate) fn verdict(run: &Run, at: Time, baseline: Baseline<'_>) -> Block {
    Block::Line(Tone::Plain, wall_against(run, at, baseline))
}

/// The branches that changed.
pub(crate) fn comparison(run: &Run, at: Time, baseline: Baseline<'_>) -> Vec<Block> {
    let changes = baseline.compare(run, at);
    let mut blocks = vec![Block::Heading("Against the baseline".into())];
    if !changes.broken.is_empty() {
        let broken = plural(changes.broken.len(), "branch");
        blocks.push(Block::Line(Tone::Bad, format!("{broken} failed that had succeeded.")));
    }
    let time = |time: Option<Time>| time.map_or("-".into(), duration);
    let mut kinds = [
        ("newly failing", &changes.broken),
        ("fixed", &changes.fixed),
        ("cancelled or unfinished", &changes.cut_short),
        ("newly completed", &changes.completed),
        ("slower", &changes.slower),
        ("faster", &changes.faster),
        ("added", &changes.added),
        ("removed", &changes.removed),
    ];
    // If the run got faster, list the faster branches before the slower ones, since they explain the
    // change.
    if at - run.start() < changes.wall_before {
        kinds.swap(4, 5);
    }
    for (kind, changed) in kinds.into_iter().filter(|(_, changed)| !changed.is_empty()) {
        let rows = changed.iter().map(|change| {
            vec![
                printable(&change.label, LONGEST_LABEL),
                time(change.before),
                time(change.after),
                signed(change.change),
            ]
        });
        blocks.extend(table(vec![kind, "before", "now", "change"], rows.collect(), Vec::new()));
    }
    if blocks.len() == 1 {
        blocks.push(Block::Line(Tone::Faint, "No branch changed noticeably.".into()));
    }
    blocks
}
