//! How many branches were working over time. The area under the curve is the work.

use ratatui::buffer::Buffer;

use super::Pen;
use crate::report::{EIGHTHS, Tone, amount, width};
use crate::ui::Scene;
use crate::ui::layout::Board;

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
    let limits = super::limits::by_column(board);
    let fixed =
        scene.current_fan_out().filter(|_| run.deepest() == 0).and_then(|id| run.group(id).limit);
    let limit = scene.limits().last().map_or(fixed, |(_, limit)| limit.at_once);
    // The scale reaches up to the limit only if that is at most twice the peak. A higher one would flatten
    // the chart.
    let top = limit.filter(|&limit| limit <= 2 * tally.peak).unwrap_or(0).max(tally.peak).max(1);
    draw_scale(
        board,
        (!scene.is_final()).then_some(tally.working),
        [tally.peak, top],
        limit,
        buffer,
    );
    let in_eighths =
        |count: f64| (count / f64::from(top) * f64::from(area.height * 8)).round() as usize;

    let mut before = (axis.from, work(axis.from));
    let heights: Vec<usize> =
        (1..=axis.column(at).unwrap_or(if at < axis.from { 0 } else { axis.columns }))
            .map(|column| {
                let t = axis.time(column).min(at);
                let (from, earlier) = std::mem::replace(&mut before, (t, work(t)));
                let mean = (before.1 - earlier)
                    .ratio(t - from)
                    .unwrap_or_else(|| run.tally(t).working.into());
                in_eighths(mean).max(usize::from(mean > 0.0))
            })
            .collect();
    // Where the work falls short of the limit, the limit shows as a faint line above it.
    let line_at = |column: usize| {
        let at_once =
            limits.get(column).copied().flatten().map_or(fixed, |(_, limit)| limit.at_once);
        at_once.filter(|&it| it <= top).map(|it| in_eighths(it.into()))
    };
    for row in 0..area.height {
        let (mut pen, floor) =
            (Pen::new(buffer, area, row), usize::from(area.height - 1 - row) * 8);
        pen.go_to(board.columns.bars);
        for (column, height) in heights.iter().enumerate() {
            let has_line =
                line_at(column).is_some_and(|line| (floor + 1..=floor + 8).contains(&line));
            match height.saturating_sub(floor).min(8) {
                0 if has_line => pen.glyph("╌", Tone::Faint.into()),
                0 => pen.skip(1),
                eighths => pen.glyph(EIGHTHS[eighths - 1], Tone::Accent.into()),
            };
        }
    }
}

/// Left of the chart: its name, the number at its top, and the figures that fit.
fn draw_scale(
    board: &Board<'_>,
    now: Option<u32>,
    [peak, top]: [u32; 2],
    limit: Option<u32>,
    buffer: &mut Buffer,
) {
    let (area, room) = (board.concurrency, board.columns.bars.saturating_sub(1));
    let mut pen = Pen::new(buffer, area, 0).until(room);
    pen.skip(1).put("concurrency", Tone::Faint);
    if pen.room() > amount(top).len() {
        pen.ending_at(room, &amount(top), Tone::Plain);
    }
    let figures = [("now", now), ("limit", limit), ("peak", Some(peak))];
    let figures =
        figures.into_iter().filter_map(|(name, count)| Some(format!("{name} {}", amount(count?))));
    let mut lines: Vec<String> = Vec::new();
    for figure in figures {
        match lines.last_mut().filter(|line| width(line) + figure.len() + 2 < room.into()) {
            Some(line) => *line += &format!(", {figure}"),
            None => lines.push(figure),
        }
    }
    lines.truncate(usize::from(area.height) - 1);
    for (row, line) in (area.height - lines.len() as u16..).zip(&lines) {
        Pen::new(buffer, area, row).until(room).skip(1).put(line, Tone::Faint);
    }
}
