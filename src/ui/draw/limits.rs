//! The changes of a limit, on a row of their own above the concurrency chart.

use ratatui::buffer::Buffer;

use super::Pen;
use crate::event::{Limit, Time};
use crate::report::{Tone, limit_reason, limit_size, width};
use crate::ui::layout::Board;

/// The limit in force at the end of each column, up to the moment shown.
pub(super) fn by_column<'a>(board: &Board<'a>) -> Vec<Option<&'a (Time, Limit)>> {
    let (scene, axis) = (&board.rows.scene, &board.columns.axis);
    let changes = scene.limits();
    let columns = axis
        .column(scene.at)
        .map_or(if scene.at < axis.from { 0 } else { axis.columns }, |it| it + 1);
    let in_force =
        |column| changes[..changes.partition_point(|&(t, _)| t < axis.time(column + 1))].last();
    (0..columns).map(in_force).collect()
}

pub(super) fn draw(board: &Board<'_>, buffer: &mut Buffer) {
    let (limits, bars) = (by_column(board), board.columns.bars);
    let mut pen = Pen::new(buffer, board.limits, 0);
    pen.skip(1).put("limit", Tone::Faint);
    let mut stretches = Vec::new();
    for (column, limit) in
        limits.iter().enumerate().filter_map(|(column, it)| Some((column, &(*it)?.1)))
    {
        let (size, (reason, tone)) = (limit_size(limit), limit_reason(limit));
        pen.go_to(bars + column as u16).glyph(if limit.held { "╌" } else { "─" }, tone.into());
        let size = if limit.held { String::new() } else { size };
        if stretches
            .last()
            .is_none_or(|(_, before, because, _)| (before, because) != (&size, &reason))
        {
            stretches.push((column, size, reason, tone));
        }
    }
    // A new reason is written as soon as there is room for it. A new number is written only if it holds for
    // a few columns, since a limit that changes often would fill the row with numbers.
    let (mut free, mut told, mut shown) = (0, "", "");
    for (position, (column, size, reason, tone)) in stretches.iter().enumerate() {
        let rest = &stretches[position + 1..];
        let end = |next: Option<&(usize, _, _, _)>| {
            next.map_or(board.columns.axis.columns.into(), |it| it.0)
        };
        let (from, same_reason_until) =
            ((*column).max(free), end(rest.iter().find(|it| it.2 != *reason)));
        let with_reason = match (size.as_str(), reason.as_str()) {
            (only, "") | ("", only) => only.to_owned(),
            _ => format!("{size}: {reason}"),
        };
        let is_lasting = end(rest.first()) >= from + 3 || position == 0 || told != reason;
        let label = if told != reason && from + width(&with_reason) <= same_reason_until {
            told = reason;
            with_reason
        } else if is_lasting
            && shown != size
            && from < end(rest.first())
            && from + width(size) <= same_reason_until
        {
            size.clone()
        } else {
            continue;
        };
        pen.go_to(bars + from as u16).put(&label, *tone);
        (free, shown) = (from + width(&label) + 2, size);
    }
}
