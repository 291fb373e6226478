//! The time axis, and a row for each heading, lane, slot and join.

mod branch;
mod fan_out;

use std::collections::BTreeMap;
use std::sync::Arc;

use ratatui::buffer::Buffer;

use super::bars::Strip;
use super::{Pen, labels};
use crate::event::Time;
use crate::model::LaneId;
use crate::report::{Tone, amount, printable, width};
use crate::ui::arrangement::Sort;
use crate::ui::layout::{Board, GUTTER};
use crate::ui::rows::Row;
use crate::ui::theme::bold;
use crate::ui::{Explanation, Scene};

const DEEPEST_INDENT: u32 = 10;

pub(super) fn draw(board: &Board<'_>, buffer: &mut Buffer) {
    let (scene, window) = (&board.rows.scene, &board.window);
    axis(board, &mut Pen::new(buffer, board.axis, 0));
    let pinned = window.pinned.iter().map(|&lane| Row::Lane(lane));
    let rows: Vec<_> = pinned.chain(window.sticky).chain(window.rows.iter().copied()).collect();
    let label = |&row: &Row| {
        board.rows.lane(row).map(|lane| printable(&scene.run.lane(lane).label, labels::LONGEST))
    };
    let painter = Painter {
        board,
        scene,
        labels: rows.iter().filter_map(label).collect(),
        explanation: scene.explanation(),
        earlier_times: scene.earlier_times(),
    };
    if !window.pinned.is_empty() {
        problems_title(window.problems, &mut Pen::new(buffer, board.lanes, 0));
    }
    if rows.is_empty() {
        let why = if scene.view.filter.is_empty() {
            "No branch has started yet"
        } else {
            "No lane matches the filter"
        };
        Pen::new(buffer, board.lanes, 0).skip(1).put(why, Tone::Faint);
    }
    for (index, &row) in rows.iter().enumerate() {
        let pinned = index < window.pinned.len();
        let pen =
            &mut Pen::new(buffer, board.lanes, index as u16 + u16::from(!window.pinned.is_empty()));
        let selected = !pinned && window.selected == Some(row);
        if selected {
            pen.put("▌", Tone::Active);
        }
        let group = board.rows.place(row).0;
        let depth = if pinned { 0 } else { scene.run.group(group).depth.min(DEEPEST_INDENT) };
        pen.go_to(
            1 + (if scene.run.deepest() > 3 { depth } else { 2 * depth } as u16)
                .min(board.columns.label_width / 3),
        );
        match row {
            Row::Heading(_) => painter.heading(group, selected, pen),
            Row::Lane(lane) => painter.lane(lane, selected, pen),
            Row::Slot(_, slot) => painter.slot(group, slot, selected, pen),
            Row::Join(_) => painter.join(group, pen),
        }
    }
}

fn axis(board: &Board<'_>, pen: &mut Pen<'_>) {
    let (Scene { run, view, .. }, columns) = (board.rows.scene, &board.columns);
    if view.sort != Sort::Created && !view.slots {
        pen.skip(1).put(
            &printable(view.sort.describe(), columns.bars.saturating_sub(2).into()),
            Tone::Faint,
        );
    }
    for (column, label) in columns.axis.ticks(run.start()) {
        if usize::from(column) + width(&label) <= usize::from(columns.axis.columns) + 1 {
            pen.go_to(columns.bars + column).put("╷", Tone::Faint).put(&label, Tone::Faint);
        }
    }
    for (end, title) in
        [(columns.time, if view.slots { "runs" } else { "time" }), (columns.change, "change")]
    {
        end.map(|end| pen.ending_at(end, title, Tone::Faint));
    }
    for (&(end, room), name) in columns.counters.iter().zip(run.counters()) {
        pen.ending_at(end, &printable(name, room.into()), Tone::Faint);
    }
}

fn problems_title(counts: [usize; 3], pen: &mut Pen<'_>) {
    pen.skip(1).put("▲ ", Tone::Warning).put("needs attention", Tone::Strong);
    let kinds = [("failed", Tone::Bad), ("stuck", Tone::Warning), ("retrying", Tone::Warning)];
    for (count, (word, tone)) in counts.into_iter().zip(kinds).filter(|(count, _)| *count > 0) {
        pen.skip(2).put(&format!("{} {word}", amount(count as f64)), tone);
    }
}

struct Painter<'a> {
    board: &'a Board<'a>,
    scene: &'a Scene<'a>,
    /// Those on screen.
    labels: Vec<String>,
    explanation: Option<Arc<Explanation>>,
    earlier_times: Option<Arc<Vec<Option<Time>>>>,
}

impl Painter<'_> {
    fn label(&self, lane: LaneId, selected: bool, tone: Tone, pen: &mut Pen<'_>) {
        let room = (GUTTER + self.board.columns.label_width).saturating_sub(pen.column());
        let label = printable(&self.scene.run.lane(lane).label, labels::LONGEST);
        let label = labels::shorten(&label, room.into(), self.labels.iter().map(String::as_str));
        pen.put(&label, if selected { bold(Tone::Active) } else { tone.into() });
    }

    /// The bar, the line at the current moment, and a note wherever there is more room for it.
    fn strip(&self, strip: &Strip<'_>, note: Option<(String, Tone)>, pen: &mut Pen<'_>) {
        let columns = &self.board.columns;
        let now = columns.axis.column(self.scene.at).filter(|_| !self.scene.is_final());
        now.map(|now| pen.go_to(columns.bars + now).put("┊", Tone::Faint));
        strip.draw(pen.go_to(columns.bars));
        let Some((note, tone)) = note else { return };
        let (before, after) = strip.free();
        let after =
            if now.is_some_and(|now| usize::from(now) == after) { after + 1 } else { after };
        let room_after = usize::from(columns.axis.columns).saturating_sub(after);
        if room_after >= width(&note).min(12) && room_after >= before.min(width(&note)) {
            pen.go_to(columns.bars + after as u16 + 1).put(&printable(&note, room_after), tone);
        } else if before > width(&note).min(12) {
            pen.ending_at(
                columns.bars + before as u16,
                &format!(" {} ", printable(&note, before - 1)),
                tone,
            );
        }
    }

    fn counters(&self, pen: &mut Pen<'_>, totals: impl FnOnce() -> Option<BTreeMap<usize, f64>>) {
        let columns = &self.board.columns.counters;
        for (counter, total) in (!columns.is_empty()).then(totals).flatten().unwrap_or_default() {
            if let Some(&(end, room)) = columns.get(counter) {
                pen.ending_at(end, &printable(&amount(total), usize::from(room) + 1), Tone::Faint);
            }
        }
    }
}
