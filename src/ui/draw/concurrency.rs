//! How many branches were working over time. The area under the curve is the work.

use ratatui::buffer::Buffer;

use super::Pen;
use crate::report::{Tone, amount, width};
use crate::ui::Scene;
use crate::ui::layout::Board;

const EIGHTHS: [&str; 8] = ["▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];

pub(super) fn draw(board: &Board<'_>, buffer: &mut Buffer) {
    let (scene, area, axis) = (&board.rows.scene, board.concurrency, &board.columns.axis);
    let &Scene { run, at, .. } = scene;
    if area.height == 0 {
        return;
    }
    let mut tally = run.tally(at);
    if let Some(since) = scene.blocked_since() {
        (tally.working, tally.peak) = (tally.working.min(1), run.tally(since).peak.max(1));
    }
    let work = |t| scene.work(t, |t| run.tally(t).work);
    let (peak, room) =
        (format!("peak {}", amount(tally.peak)), board.columns.bars.saturating_sub(1));
    let both = Some(format!("now {}, {peak}", amount(tally.working)))
        .filter(|both| !scene.is_final() && width(both) < room.into());
    for (row, text) in [(2, "concurrency"), (1, both.as_ref().unwrap_or(&peak))] {
        Pen::new(buffer, area, area.height.saturating_sub(row))
            .until(room)
            .skip(1)
            .put(text, Tone::Faint);
    }

    let mut before = (axis.from, work(axis.from));
    let heights: Vec<usize> =
        (1..=axis.column(at).unwrap_or(if at < axis.from { 0 } else { axis.columns }))
            .map(|column| {
                let t = axis.time(column).min(at);
                let (from, earlier) = std::mem::replace(&mut before, (t, work(t)));
                let mean = (before.1 - earlier)
                    .ratio(t - from)
                    .unwrap_or_else(|| run.tally(t).working.into());
                let eighths = mean / f64::from(tally.peak.max(1)) * f64::from(area.height * 8);
                (eighths.round() as usize).max(usize::from(mean > 0.0))
            })
            .collect();
    // Where the work falls short of the limit, the limit shows as a faint line above it.
    let limits = super::limits::by_column(board);
    let line_at = |column: usize| {
        let at_once = limits.get(column).copied()??.1.at_once.filter(|&it| it <= tally.peak)?;
        Some(
            (f64::from(at_once) / f64::from(tally.peak.max(1)) * f64::from(area.height * 8)).round()
                as usize,
        )
    };
    for row in 0..area.height {
        let (mut pen, floor) =
            (Pen::new(buffer, area, row), usize::from(area.height - 1 - row) * 8);
        pen.go_to(board.columns.bars);
        for (column, height) in heights.iter().enumerate() {
            let has_line =
                line_at(column).is_some_and(|line| (floor + 1..=floor + 8).contains(&line));
            match height.saturating_sub(floor).min(8) {
                0 if has_line && board.limits.height > 0 => pen.glyph("╌", Tone::Faint.into()),
                0 => pen.skip(1),
                eighths => pen.glyph(EIGHTHS[eighths - 1], Tone::Accent.into()),
            };
        }
    }
}
