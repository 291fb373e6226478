//! A run against an earlier one, in words.

use super::document::{Block, Tone};
use super::full::table;
use super::{amount, duration, plural, printable, signed, speedup};
use crate::event::Time;
use crate::model::{Baseline, Run};

fn wall_against(run: &Run, at: Time, baseline: Baseline<'_>) -> String {
    let (wall, before) = (at - run.start(), baseline.progress());
    let limit = |run: &Run, at| {
        run.group(run.current_fan_out(at)?)
            .limit
            .map_or(Some("none".into()), |limit| Some(amount(limit)))
    };
    let retries = |run: &Run, at| Some(amount(run.retries(at).len() as f64));
    let changed = |name: &str, figure: &dyn Fn(&Run, Time) -> Option<String>| match figure(run, at)
        .zip(figure(baseline.run, baseline.run.end()))
    {
        Some((now, before)) if now != before => format!("; {name} {now} against {before}"),
        _ => String::new(),
    };
    format!(
        "Wall time {} against the baseline's {} ({}); speedup {} against {}{}{}.",
        duration(wall),
        duration(before.wall),
        signed(wall - before.wall),
        speedup(run.progress(at).true_speedup()),
        speedup(before.true_speedup()),
        changed("limit", &limit),
        changed("retries", &retries),
    )
}

/// The comparison as one finding, which also says how the lanes show it.
pub(crate) fn against(run: &Run, at: Time, baseline: Baseline<'_>) -> Block {
    let text = wall_against(run, at, baseline) + " A thin line or a tick ends the baseline's bar.";
    Block::Item(Tone::Strong, text)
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
        ("slower", &changes.slower),
        ("faster", &changes.faster),
        ("added", &changes.added),
        ("removed", &changes.removed),
    ];
    // What explains the change in wall time comes first.
    if at - run.start() < changes.wall_before {
        kinds.swap(2, 3);
    }
    for (kind, changed) in kinds.into_iter().filter(|(_, changed)| !changed.is_empty()) {
        let rows = changed.iter().map(|change| {
            vec![
                printable(&change.label, 60),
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
