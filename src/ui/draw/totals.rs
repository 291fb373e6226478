//! The header's totals: how fast branches finish, and each counter.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::Pen;
use crate::event::Time;
use crate::model::Tally;
use crate::report::{self, Tone, amount, printable};
use crate::ui::Scene;

/// No rate is shown until this many branches have finished.
const LEAST_FINISHED: u32 = 20;
/// While a run goes on, the rate is measured over the latest quarter of its time, but over no longer than
/// this.
const LONGEST_WINDOW: Time = Time::from_millis(60_000);
/// The title, the progress and the counts keep this many columns.
const KEPT_FREE: u16 = 66;

/// A figure, and what it counts.
type Total = (String, String);

pub(super) fn of(scene: &Scene<'_>, tally: &Tally) -> Vec<Total> {
    let counters = scene.counter_totals();
    let counters = counters.iter().flat_map(|totals| totals.iter().take(9));
    let counters = counters.map(|(name, total)| (amount(*total), printable(name, 20)));
    // The steps of a build and the spans of a trace differ too much for their rate to mean anything.
    throughput(scene, tally)
        .filter(|_| !scene.run.is_dependent() && !scene.run.is_inferred())
        .into_iter()
        .chain(counters)
        .collect()
}

fn throughput(scene: &Scene<'_>, tally: &Tally) -> Option<Total> {
    let elapsed = scene.at - scene.run.start();
    let lately =
        |window: Time| (window, tally.finished() - scene.run.tally(scene.at - window).finished());
    let (window, finished) = Some(lately(elapsed.scaled(0.25).min(LONGEST_WINDOW)))
        .filter(|&(_, finished)| !scene.is_final() && finished >= LEAST_FINISHED / 2)
        .unwrap_or((elapsed, tally.finished()));
    let per_second = f64::from(finished) / window.secs();
    let (rate, unit) = match per_second {
        _ if tally.finished() < LEAST_FINISHED || !per_second.is_finite() => return None,
        1.0.. => (per_second, "done/s"),
        0.0167.. => (per_second * 60.0, "done/min"),
        _ => (per_second * 3600.0, "done/h"),
    };
    Some((
        amount(if rate < 10.0 { (rate * 10.0).round() / 10.0 } else { rate.round() }),
        unit.into(),
    ))
}

/// The columns that the totals take on one row, including the gap before each.
pub(super) fn width(totals: &[Total]) -> usize {
    totals.iter().map(|(figure, name)| figure.len() + report::width(name) + 3).sum()
}

fn put(pen: &mut Pen<'_>, (figure, name): &Total) {
    pen.put(figure, Tone::Strong).skip(1).put(name, Tone::Plain);
}

/// Draws as many totals as fit on one row. The rate is dropped first, since the user chose the counters.
pub(super) fn draw_row(totals: &[Total], pen: &mut Pen<'_>) {
    let is_crowded = totals.len() > 1 && width(totals) > pen.room();
    let is_rate = |(_, name): &&Total| name.starts_with("done/");
    for total in totals.iter().filter(|total| !(is_crowded && is_rate(total))) {
        if width(std::slice::from_ref(total)) <= pen.room() {
            put(pen.skip(2), total);
        }
    }
}

/// Draws the totals in columns of three at the right of `area`, and returns the column at which they begin.
pub(super) fn draw_columns(totals: &[Total], area: Rect, buffer: &mut Buffer) -> u16 {
    let widest = |column: &[Total]| column.chunks(1).map(width).max().unwrap_or(0) as u16 + 1;
    let mut columns: Vec<_> = totals.chunks(3).collect();
    let needed = |columns: &[&[Total]]| columns.iter().map(|column| widest(column)).sum::<u16>();
    while !columns.is_empty() && needed(&columns) + KEPT_FREE > area.width {
        columns.pop();
    }
    let start = area.width - needed(&columns);
    let mut left = start + 1;
    for column in columns {
        for (row, total) in (0..).zip(column) {
            put(Pen::new(buffer, area, row).go_to(left), total);
        }
        left += widest(column);
    }
    start
}
