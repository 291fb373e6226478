//! The time axis, and a row for each heading, lane, slot and join.

mod attention;
mod bands;
mod branch;
mod fan_out;

use std::collections::BTreeMap;
use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::Pen;
use super::bars::Strip;
use crate::event::Time;
use crate::model::LaneId;
use crate::report::{LONGEST_LABEL, Tone, amount, duration, gist, printable, shorten, width};
use crate::ui::Scene;
use crate::ui::answers::Explanation;
use crate::ui::arrangement::Sort;
use crate::ui::layout::{Board, GUTTER};
use crate::ui::theme::bold;
use crate::ui::view::Row;

const DEEPEST_INDENT: u32 = 10;

pub(super) fn draw(board: &Board<'_>, buffer: &mut Buffer) {
    let (scene, window) = (&board.rows.scene, &board.window);
    axis(board, &mut Pen::new(buffer, board.axis, 0));
    let rows: Vec<_> = window.sticky.into_iter().chain(window.rows.iter().copied()).collect();
    let pinned = window.attention.pins.iter().map(|pin| pin.lane);
    let of_bands =
        board.overview.iter().flat_map(|overview| overview.longest.iter().flatten().copied());
    let lanes = pinned.chain(of_bands).chain(rows.iter().filter_map(|&row| board.rows.lane(row)));
    let painter = Painter {
        board,
        scene,
        labels: lanes.map(|lane| printable(&scene.run.lane(lane).label, LONGEST_LABEL)).collect(),
        explanation: scene.explanation(),
        earlier_times: scene.earlier_times(),
    };
    painter.attention(buffer);
    let above = (window.attention.height() as u16).min(board.lanes.height);
    let area = Rect { y: board.lanes.y + above, height: board.lanes.height - above, ..board.lanes };
    if let Some(overview) = &board.overview {
        return painter.overview(overview, area, buffer);
    }
    if rows.is_empty() {
        let why = if scene.view.filter.is_empty() {
            "No branch has started yet"
        } else {
            "No lane matches the filter"
        };
        Pen::new(buffer, area, 0).skip(1).put(why, Tone::Faint);
    }
    for (index, &row) in rows.iter().enumerate() {
        let (pen, selected) =
            (&mut Pen::new(buffer, area, index as u16), window.selected == Some(row));
        if selected {
            pen.put("▌", Tone::Active);
        }
        let group = board.rows.place(row).0;
        let depth = scene.run.group(group).depth.min(DEEPEST_INDENT);
        pen.go_to(
            1 + (if scene.run.deepest() > 3 { depth } else { 2 * depth } as u16)
                .min(board.columns.label_width / 3),
        );
        match row {
            Row::Heading(_) => painter.heading(group, selected, pen),
            Row::Lane(lane) => painter.lane(lane, None, selected, pen),
            Row::Slot(_, slot) => painter.slot(group, slot, selected, pen),
            Row::Join(_) => painter.join(group, pen),
        }
    }
}

fn axis(board: &Board<'_>, pen: &mut Pen<'_>) {
    let (Scene { run, view, .. }, columns) = (board.rows.scene, &board.columns);
    if view.sort != Sort::Created {
        pen.skip(1).put(
            &printable(
                if board.rows.is_arranging { "sorting…" } else { view.sort.describe() },
                columns.bars.saturating_sub(2).into(),
            ),
            Tone::Faint,
        );
    }
    // Folds are labelled before ticks, so that a tick gives way where the two would overlap. Only its label
    // tells how long a fold was.
    let folds = columns.axis.folds.iter().filter_map(|fold| {
        let label = format!("≈{} idle", duration(fold.to - fold.from));
        Some((columns.axis.column(fold.from)?, label, Tone::Plain))
    });
    let ticks = columns.axis.ticks(run.start()).into_iter();
    let mut taken: Vec<(usize, usize)> = Vec::new();
    for (column, label, tone) in
        folds.chain(ticks.map(|(column, label)| (column, format!("╷{label}"), Tone::Faint)))
    {
        let (from, to) = (usize::from(column), usize::from(column) + width(&label));
        if to <= usize::from(columns.axis.columns) + 2
            && taken.iter().all(|it| to < it.0 || from > it.1)
        {
            pen.go_to(columns.bars + column).put(&label, tone);
            taken.push((from, to));
        }
    }
    for (end, title) in [(columns.time, board.mode.figure()), (columns.change, "change")] {
        end.map(|end| pen.ending_at(end, title, Tone::Faint));
    }
    for (&(end, room), name) in columns.counters.iter().zip(run.counters()) {
        pen.ending_at(end, &printable(name, room.into()), Tone::Faint);
    }
}

/// Words beside a bar.
struct Note {
    text: String,
    tone: Tone,
    squeeze: Squeeze,
}

/// What becomes of a note that lacks room.
#[derive(Clone, Copy, PartialEq)]
enum Squeeze {
    /// The note's end is cut off, or with very little room the note is left out.
    Cut,
    /// The note is replaced by these shorter words, since a figure that is cut in half would mislead.
    Instead(&'static str),
    /// The note is an error message. `gist` shortens it to its main point, and it covers the bar if it
    /// must.
    Gist,
}

impl Note {
    fn aside(text: String) -> Self {
        Self { text, tone: Tone::Faint, squeeze: Squeeze::Cut }
    }

    fn reason(text: String, tone: Tone) -> Self {
        Self { text, tone, squeeze: Squeeze::Gist }
    }

    fn warning(text: String, shorter: &'static str) -> Self {
        Self { text, tone: Tone::Warning, squeeze: Squeeze::Instead(shorter) }
    }
}

struct Painter<'a> {
    board: &'a Board<'a>,
    scene: &'a Scene<'a>,
    /// The labels on screen. A shortened label keeps the part that tells it apart from these.
    labels: Vec<String>,
    explanation: Option<Arc<Explanation>>,
    earlier_times: Option<Arc<Vec<Option<Time>>>>,
}

impl Painter<'_> {
    /// Draws a lane's label. `others` is how many more lanes the row stands for, shown as `+N`.
    fn label(&self, lane: LaneId, others: usize, selected: bool, tone: Tone, pen: &mut Pen<'_>) {
        let more = if others > 0 { format!(" +{}", amount(others as f64)) } else { String::new() };
        let room =
            usize::from((GUTTER + self.board.columns.label_width).saturating_sub(pen.column()));
        // The count gives way where it would leave too little of the label.
        let label = printable(&self.scene.run.lane(lane).label, LONGEST_LABEL);
        let more = if room >= more.len() + width(&label).min(10) { more } else { String::new() };
        let label = shorten(&label, room - more.len(), self.labels.iter().map(String::as_str));
        pen.put(&label, if selected { bold(Tone::Active) } else { tone.into() })
            .put(&more, Tone::Faint);
    }

    /// Draws what lies behind every bar: the marks of the folds, and the line at the current moment.
    /// Returns the column of that line, if there is one.
    fn background(&self, pen: &mut Pen<'_>) -> Option<u16> {
        let columns = &self.board.columns;
        for fold in columns.axis.folds.iter() {
            let middle = columns.axis.column(fold.from + (fold.to - fold.from).scaled(0.5));
            middle.map(|column| pen.go_to(columns.bars + column).put("≈", Tone::Faint));
        }
        let now = columns.axis.column(self.scene.at).filter(|_| !self.scene.is_final());
        now.map(|now| pen.go_to(columns.bars + now).put("┊", Tone::Faint));
        now
    }

    /// Draws the bar, and its note on whichever side has room.
    fn strip(&self, strip: &Strip<'_>, note: Option<Note>, pen: &mut Pen<'_>) {
        let (columns, now) = (&self.board.columns, self.background(pen));
        strip.draw(pen.go_to(columns.bars));
        let Some(Note { text, tone, squeeze }) = note else { return };
        let (before, after) = strip.free();
        let after = after + usize::from(now.is_some_and(|now| usize::from(now) == after));
        let total = usize::from(columns.axis.columns);
        let (room_after, is_reason) = (total.saturating_sub(after), squeeze == Squeeze::Gist);
        let text = match squeeze {
            Squeeze::Instead(shorter)
                if width(&text) > room_after.max(before.saturating_sub(1)) =>
            {
                shorter.into()
            }
            _ => text,
        };
        let wanted = width(&text);
        let least = wanted.min(if is_reason { (total / 2).max(24) } else { 12 });
        let within = |room| if is_reason { gist(&text, room) } else { printable(&text, room) };
        if room_after >= least && room_after >= before.min(wanted) {
            pen.go_to(columns.bars + after as u16 + 1).put(&within(room_after), tone);
        } else if before > least {
            pen.ending_at(columns.bars + before as u16, &format!(" {} ", within(before - 1)), tone);
        } else if is_reason && after > least + 6 {
            // In reverse video, the words read as part of the bar that they cover.
            let text = format!(" {} ", within(after - 7));
            pen.ending_at(columns.bars + after as u16 - 3, &text, Style::from(tone).reversed());
        } else if is_reason {
            pen.ending_at(
                columns.bars + total as u16,
                &format!(" {}", within(least.min(total))),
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
