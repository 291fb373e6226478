//! The report's pictures and tables.

use std::cmp::Reverse;

use super::Tone;
use super::charts::{Part, Table};
use super::document::Block;
use super::{
    LONGEST_LABEL, amount, basis, duration, plural, printable, short_label, speedup,
    speedups_differ,
};
use crate::event::Time;
use crate::model::{Basis, FanOutFigures, Figures, Run, StepTotal, TimeWent, WhatIf};

const MOST_ROWS: usize = 12;
/// The scale of the chart of wall times by limit ends at about this many times the run's own wall time. A
/// longer scale would make the bars near that time look alike.
const LONGEST_DRAWN: f64 = 3.0;

/// The stacked bar of where the wall time went. It is `None` if the run took no time or has no fan-out.
pub(crate) fn time_went(run: &Run, figures: &Figures) -> Option<Block> {
    let TimeWent { work, shared, retries, tail, late_starts, paused, outside } = figures.time_went;
    let parts = [
        ("work", work, "▆", Tone::Good),
        ("waiting on something shared", shared, "█", Tone::Accent),
        ("retries", retries, "▒", Tone::Warning),
        (
            if run.is_dependent() { "idle slots" } else { "late starts" },
            late_starts,
            "▂",
            Tone::Plain,
        ),
        ("the tail", tail, "▄", Tone::Active),
        ("pauses", paused, "═", Tone::Accent),
        ("outside any fan-out", outside, "░", Tone::Faint),
    ];
    let parts = parts.into_iter().map(|(name, time, glyph, tone)| Part { name, time, glyph, tone });
    let parts: Vec<_> = parts.filter(|part| part.time.ratio(figures.wall) >= Some(0.005)).collect();
    (!parts.is_empty() && !figures.fan_outs.is_empty()).then_some(Block::Parts(parts))
}

/// Such as `2,000 × 1.1s, 24 at a time`, if that accounts for most of the wall time.
pub(crate) fn volume(figures: &Figures) -> Option<String> {
    let [only] = &figures.fan_outs[..] else { return None };
    if figures.branches.unfinished + figures.branches.cancelled > 0 {
        return None;
    }
    let each = only.work.scaled(1.0 / only.branches.max(1) as f64);
    // Under a limit that changed, the most that ever ran at once says less than the average.
    let usual = if only.limit.is_some_and(|limit| limit as usize == only.slots) {
        f64::MAX
    } else {
        only.work.ratio(only.last_start)?.round()
    };
    let at_once = usual.min(only.slots as f64).max(1.0);
    let waves = only.branches as f64 / at_once;
    (waves >= 3.0 && each.scaled(waves) >= figures.wall.scaled(0.6)).then(|| {
        format!(
            "{} × {}, {} at a time",
            amount(only.branches as f64),
            duration(each),
            amount(at_once)
        )
    })
}

/// A table of at most `MOST_ROWS` rows, followed by a line that counts the rows left out.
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

/// A table with a bar for each named time. A bar of full length stands for `whole`.
fn times<'a>(entries: impl Iterator<Item = (&'a str, Time, Tone)>, whole: Time) -> Vec<Block> {
    let row = |(name, time, tone): (&str, Time, Tone)| {
        let cells = vec![printable(name, LONGEST_LABEL), duration(time)];
        (cells, (time.ratio(whole).unwrap_or(0.0), tone))
    };
    let (rows, bars) = entries.map(row).unzip();
    table(vec!["name", "time"], rows, bars)
}

/// A line of the fan-out's figures, without those that would repeat the figures of the whole run.
pub(super) fn fan_out_facts(run: &Run, fan_out: &FanOutFigures, whole: &Figures) -> Option<Block> {
    let time = |name: &str, time: Option<Time>| {
        time.filter(|&time| time > Time::ZERO).map(|time| format!("{name} {}", duration(time)))
    };
    let bound = if fan_out.partial_retry_cost > Time::ZERO { " at most" } else { "" };
    let is_whole = whole.fan_outs.len() == 1 && !speedups_differ(fan_out.speedup, whole.speedup);
    let own = [
        Some(format!("{} of work in {}", duration(fan_out.work), duration(fan_out.wall))),
        fan_out
            .speedup
            .map(|ratio| format!("speedup {} ({})", speedup(Some(ratio)), basis(fan_out.basis))),
        speedups_differ(fan_out.overlap, fan_out.speedup)
            .then(|| format!("overlap {}", speedup(fan_out.overlap))),
    ];
    let straggler = (fan_out.straggler.as_ref())
        .filter(|last| fan_out.slots > 1 && last.alone > fan_out.wall.scaled(0.03));
    let others = [
        (fan_out.ceiling)
            .filter(|&ceiling| fan_out.speedup <= Some(ceiling * 1.001))
            .map(|ratio| format!("ceiling {}", speedup(Some(ratio)))),
        time("queue wait", Some(fan_out.queue_wait)),
        time("stalled", Some(fan_out.stalled)),
        time("CPU time", fan_out.cpu.map(|cpu| cpu.time)),
        time(&format!("retry cost{bound}"), Some(fan_out.retry_cost)),
        time(&format!("retry delay{bound}"), fan_out.retry_delay),
        straggler.map(|last| {
            format!(
                "straggler {}, alone for {}",
                short_label(run, &last.label, 60),
                duration(last.alone)
            )
        }),
    ];
    let facts: Vec<_> = own.into_iter().filter(|_| !is_whole).chain(others).flatten().collect();
    (!facts.is_empty()).then(|| Block::Line(Tone::Faint, facts.join("; ")))
}

pub(super) fn wall_by_limit(fan_out: &FanOutFigures, asked: bool) -> Vec<Block> {
    let Some(what_ifs) = fan_out.what_if.as_ref().filter(|_| fan_out.branches > 1) else {
        return Vec::new();
    };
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
    // A limit that gives the same result as the one before it is left out, unless the user asked for these
    // limits.
    let mut shown: Vec<_> = what_ifs.iter().collect();
    let times = |what_if: &WhatIf| [what_if.wall, what_if.longest_first].map(duration);
    shown.dedup_by(|next, before| {
        !asked
            && !is_this_run(next)
            && (times(next) == times(before) || next.refused && before.refused)
    });
    let walls = || shown.iter().map(|what_if| what_if.wall);
    let most = walls().min().unwrap_or_default().max(fan_out.wall).scaled(LONGEST_DRAWN);
    let scale = walls().max().unwrap_or_default().min(most);
    let order_matters = shown.iter().any(|it| it.longest_first < it.wall.scaled(0.97));
    let row = |what_if: &WhatIf| {
        let [in_order, longest_first] = times(what_if);
        let tone = if is_this_run(what_if) { Tone::Accent } else { Tone::Active };
        let mut cells = vec![amount(what_if.limit as f64) + note(what_if), in_order];
        cells.splice(1..1, order_matters.then_some(longest_first));
        (cells, (what_if.wall.ratio(scale).unwrap_or(0.0), tone))
    };
    let (rows, bars) = shown.iter().copied().map(row).unzip();
    let header = if order_matters {
        vec!["limit", "long first", "in order"]
    } else {
        vec!["limit", "wall time"]
    };
    let caveat = if fan_out.basis == Basis::Assumed { " (assumed)" } else { "" };
    vec![
        Block::Heading(format!("Wall time by limit{caveat}")),
        Block::Table(Table { header, rows, bars }),
    ]
}

/// The spread of a fan-out's lengths, and its longest branches.
pub(super) fn lengths(run: &Run, at: Time, fan_out: &FanOutFigures) -> Vec<Block> {
    let Some(spread) = run.spread(fan_out.group, at) else { return Vec::new() };
    let is_far = |&&(length, _): &&(Time, _)| length > spread.far_longer;
    let named = spread.longest.iter().filter(is_far).count().max(3);
    let longest = spread.longest.iter().take(named).map(|it| {
        (
            run.lane(it.1).label.as_str(),
            it.0,
            if is_far(&it) { Tone::Warning } else { Tone::Active },
        )
    });
    let longest = times(longest, spread.longest[0].0);
    let heading = Block::Heading(if spread.has_shape() { "Lengths" } else { "Longest" }.into());
    let histogram = spread.has_shape().then_some(Block::Histogram(spread));
    [heading].into_iter().chain(histogram).chain(longest).collect()
}

/// The chart of work by step. It is empty unless at least two steps each did 1% of the work or more.
pub(super) fn by_step(run: &Run, figures: &Figures) -> Vec<Block> {
    let is_worth_it = |step: &&StepTotal| step.work.ratio(figures.work) >= Some(0.01);
    let steps = || figures.steps.iter().filter(is_worth_it);
    if steps().count() < 2 {
        return Vec::new();
    }
    let what = if run.is_watched() { "program" } else { "step" };
    let rows =
        times(steps().map(|step| (step.name.as_str(), step.work, Tone::Active)), figures.work);
    [Block::Heading(format!("Work by {what}"))].into_iter().chain(rows).collect()
}

pub(super) fn critical_path(figures: &Figures) -> Vec<Block> {
    let Some(path) = figures.critical_path.as_ref().filter(|path| !path.is_empty()) else {
        return Vec::new();
    };
    let mut entries: Vec<_> =
        path.iter().map(|entry| (entry.label.as_str(), entry.time, Tone::Accent)).collect();
    let mut heading = String::from("Critical path");
    if entries.len() >= MOST_ROWS {
        heading += &format!(": the longest of {}", plural(entries.len(), "entry"));
        entries.sort_by_key(|&(_, time, _)| Reverse(time));
        entries.truncate(MOST_ROWS / 2);
    }
    let unexplained = figures.unexplained.filter(|&time| time > figures.wall.scaled(0.005));
    entries.extend(unexplained.map(|time| ("(unexplained)", time, Tone::Faint)));
    [Block::Heading(heading)].into_iter().chain(times(entries.into_iter(), figures.wall)).collect()
}
