//! What a run leaves in the scrollback.

use super::Tone;
use super::document::Block;
use super::errors::failures;
use super::{amount, basis, duration, plural, printable, shorten_all, speedup, speedups_differ};
use crate::event::{Status, Time};
use crate::model::{Branches, Progress, Run};

/// Such as `231s of work in 40.5s, 5.7x (assumed)`.
pub(crate) fn work_in_wall(progress: &Progress) -> String {
    let (serial, wall) = (duration(progress.serial), duration(progress.wall));
    let text = if serial == duration(progress.work) {
        format!("{serial} of work in {wall}")
    } else {
        format!("{wall} against {serial} one at a time")
    };
    match progress.speedup() {
        None => text,
        ratio => format!("{text}, {} ({})", speedup(ratio), basis(progress.basis)),
    }
}

/// Such as `24 branches: 22 ok, 2 failed`.
pub(crate) fn counts(branches: Branches) -> String {
    let Branches { total, ok, failed, cancelled, unfinished, ended } = branches;
    let kinds = [
        (ok, "ok"),
        (ended, "ended"),
        (failed, "failed"),
        (cancelled, "cancelled"),
        (unfinished, "unfinished"),
    ];
    let present = kinds.iter().filter(|(count, _)| *count > 0);
    let parts: Vec<_> = present.map(|(count, kind)| format!("{} {kind}", amount(*count))).collect();
    let total = plural(total as usize, "branch");
    if parts.is_empty() { total } else { format!("{total}: {}", parts.join(", ")) }
}

/// Such as `still running: a for 50.2s, b for 3.0s`.
pub(crate) fn still_running(run: &Run, at: Time) -> String {
    const NAMED: usize = 5;
    let mut running: Vec<_> = run.running_branches(at).map(|id| run.lane(id)).collect();
    running.sort_by_key(|lane| lane.started(at));
    let labels = shorten_all(running.iter().take(NAMED).map(|lane| lane.label.as_str()), 60);
    let named = labels.into_iter().zip(&running).map(|(label, lane)| {
        format!("{label} for {}", duration(lane.elapsed(at).unwrap_or_default()))
    });
    let more = (running.len() > NAMED)
        .then(|| format!("and {} more", amount((running.len() - NAMED) as f64)));
    let names: Vec<_> = named.chain(more).collect();
    if names.is_empty() {
        "still running".into()
    } else {
        format!("still running: {}", names.join(", "))
    }
}

/// The run's name and its main figures.
pub(super) fn headline(run: &Run, at: Time) -> Vec<Block> {
    let tally = run.tally(at);
    let mut facts =
        vec![counts(Branches::from(&tally)), format!("peak concurrency {}", amount(tally.peak))];
    let progress = run.progress(at);
    if speedups_differ(progress.overlap(), progress.speedup()) {
        facts.push(format!("overlap {}", speedup(progress.overlap())));
    }
    if !run.retries(at).is_empty() {
        facts.push(plural(run.retries(at).len(), "retry"));
    }
    if run.outcome(at).is_some_and(|outcome| outcome.status == Status::Cancelled) {
        facts.push("stopped early".into());
    }
    if at == run.end() && run.is_cut_short() {
        facts.push("cut short".into());
    }
    if run.is_going_on() && at == run.end() {
        facts.push(still_running(run, at));
    }
    if run.is_inferred() {
        facts.push("fan-outs and retries inferred from spans".into());
    }
    let done = if run.lane_count() == 0 && !run.is_going_on() {
        "there was nothing to run".into()
    } else {
        work_in_wall(&progress)
    };
    let title = format!("{}: {done}", printable(run.name(), 60));
    vec![Block::Title(title), Block::Line(Tone::Plain, facts.join("; "))]
}

/// The headline and then the failures, which come last so that they stand right above the prompt.
pub(crate) fn summary(run: &Run, at: Time) -> Vec<Block> {
    let mut blocks = headline(run, at);
    let progress = run.progress(at);
    if progress.mostly_stalled() {
        blocks.push(Block::Line(Tone::Warning, super::why::stall(run, progress.stalled)));
    }
    blocks.extend(failures(run, at));
    blocks
}
