//! Draws the overview's rows. A row shows two bands of lanes: one in the upper half of its cells, and one
//! in the lower half.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Modifier, Style};

use super::Painter;
use crate::event::Time;
use crate::model::{LaneId, Problem, Shade, State};
use crate::report::{Tone, duration, plural, printable};
use crate::ui::Scene;
use crate::ui::draw::Pen;
use crate::ui::overview::Overview;
use crate::ui::theme::badge;

fn tone(shade: Shade) -> Tone {
    match shade {
        Shade::Empty | Shade::Cancelled => Tone::Faint,
        Shade::Done => Tone::Good,
        Shade::Running => Tone::Active,
        Shade::Retried => Tone::Warning,
        Shade::Failed => Tone::Bad,
    }
}

/// The glyph and style of a cell whose halves have these shades. Without colour the halves cannot differ,
/// so the more important shade chooses the glyph.
fn cell([upper, lower]: [Shade; 2], has_colour: bool) -> Option<(&'static str, Style)> {
    let style = |shade| Style::from(tone(shade));
    Some(match (upper, lower, upper.max(lower)) {
        (.., Shade::Empty) => return None,
        (.., shade @ Shade::Failed) if !has_colour => ("✗", style(shade)),
        (.., shade @ Shade::Retried) if !has_colour => ("↻", style(shade)),
        (.., shade @ Shade::Running) if !has_colour => ("▒", style(shade)),
        (_, Shade::Empty, _) => ("▀", style(upper)),
        (Shade::Empty, ..) => ("▄", style(lower)),
        _ if upper == lower || !has_colour => ("█", style(upper)),
        _ => ("▀", style(upper).bg(style(lower).fg?)),
    })
}

impl Painter<'_> {
    pub(super) fn overview(&self, overview: &Overview, area: Rect, buffer: &mut Buffer) {
        self.overview_heading(
            overview.bands(self.scene.run).len() > overview.longest.len(),
            &mut Pen::new(buffer, area, 0),
        );
        let axis = &self.board.columns.axis;
        let mut edges: Vec<_> = (0..axis.columns).map(|column| axis.time(column)).collect();
        edges.push(axis.from + axis.span);
        for (row, &longest) in overview.longest.iter().enumerate() {
            let pen = &mut Pen::new(buffer, area, row as u16 + 1);
            let selected = overview.selected == Some(row);
            pen.put(if selected { "▌" } else { " " }, Tone::Active);
            if let Some(lane) = longest {
                if overview.row(row).len() == 1 {
                    self.lane(lane, None, selected, pen);
                    continue;
                }
                self.band_label(lane, overview.row(row).len() - 1, selected, pen);
            }
            self.background(pen);
            self.bands(overview, row, &edges, pen);
        }
        // A lane can be far longer than its siblings and still be too short to see on this axis, so it gets
        // a mark.
        let attention = &self.board.window.attention;
        for lane in attention.pins.iter().map(|pin| pin.lane) {
            let (Scene { run, at, .. }, columns) = (*self.scene, &self.board.columns);
            let Some((row, started)) = overview.row_of(run, lane).zip(run.lane(lane).started(at))
            else {
                continue;
            };
            let touched = columns.axis.touched(started, run.lane(lane).end(at).min(at));
            if self.is_long(lane) && !touched.is_empty() && touched.len() < 3 {
                let mut pen = Pen::new(buffer, area, row as u16 + 1);
                pen.go_to(columns.bars + touched.end as u16)
                    .put("▲", Style::reset().patch(Tone::Warning));
            }
        }
    }

    fn is_long(&self, lane: LaneId) -> bool {
        match self.board.problems.of(lane) {
            Some(problem) => matches!(problem, Problem::Stuck { .. }),
            None => self.siblings_median(lane).is_some(),
        }
    }

    fn overview_heading(&self, has_bands: bool, pen: &mut Pen<'_>) {
        let &Scene { run, at, .. } = self.scene;
        let total = run.tally(at).total();
        let only =
            self.scene.current_fan_out().filter(|&id| run.group(id).tally(at).total() == total);
        let name = only.map_or("overview", |id| run.group_name(id).unwrap_or("fan-out"));
        let facts =
            only.map_or_else(|| plural(total as usize, "branch"), |id| self.facts(id).join(", "));
        pen.skip(1).put("▾ ", Tone::Strong).put(&printable(name, 40), Tone::Strong).skip(2);
        pen.put("all ", Tone::Faint).put(&facts, Tone::Faint);
        let legend = "; each row names its longest";
        if pen.room() > legend.len() && has_bands {
            pen.put(legend, Tone::Faint);
        }
    }

    fn band_label(&self, id: LaneId, others: usize, selected: bool, pen: &mut Pen<'_>) {
        let (length, is_long) = (self.scene.run.lane(id).length(self.scene.at), self.is_long(id));
        let (sign, tone) = match self.board.problems.of(id) {
            _ if is_long => ("▲", Tone::Warning),
            Some(Problem::Failed) => badge(State::Failed),
            _ => (" ", if length.is_some() { Tone::Plain } else { Tone::Faint }),
        };
        pen.put(sign, tone).skip(1);
        self.label(
            id,
            others,
            selected,
            if length.is_some() { Tone::Plain } else { Tone::Faint },
            pen,
        );
        if let Some((end, length)) = self.board.columns.time.zip(length) {
            pen.ending_at(end, &duration(length), tone);
        }
    }

    fn bands(&self, overview: &Overview, row: usize, edges: &[Time], pen: &mut Pen<'_>) {
        let (&Scene { run, at, subject, .. }, columns) = (self.scene, &self.board.columns);
        let axis = &columns.axis;
        let [upper, lower] = [2 * row, 2 * row + 1]
            .map(|band| overview.bands(run).shade(overview.band(band), at, edges));
        let cells: Vec<_> = upper.into_iter().zip(lower).map(<[Shade; 2]>::from).collect();
        let first_drawn = cells.iter().position(|&halves| halves != [Shade::Empty; 2]);
        let lane = overview.longest[row].map(|lane| run.lane(lane));
        let queued = lane
            .map_or(0..0, |lane| axis.touched(lane.created, lane.created + lane.queue_wait(at)));
        for column in queued
            .filter(|&column| column % 2 == 0 && first_drawn.is_none_or(|first| column < first))
        {
            pen.go_to(columns.bars + column as u16).glyph("·", Tone::Faint.into());
        }
        let has_failure =
            |column: usize| cells.get(column).is_some_and(|it| it.contains(&Shade::Failed));
        for (column, &halves) in cells.iter().enumerate() {
            // A failure ends in a cross, since some people cannot tell red from green.
            let look = if has_failure(column) && !has_failure(column + 1) {
                Some(("✗", Style::from(Tone::Bad).add_modifier(Modifier::REVERSED)))
            } else {
                cell(halves, subject.theme.colour)
            };
            look.map(|(glyph, style)| pen.go_to(columns.bars + column as u16).glyph(glyph, style));
        }
    }
}
