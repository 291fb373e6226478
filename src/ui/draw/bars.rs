//! A lane's life as one row of glyphs. Each phase has its own shape, so that a bar reads without colour.

use super::Pen;
use crate::event::Time;
use crate::model::{LaneId, Phase, Segment, State};
use crate::report::Tone;
use crate::ui::Scene;
use crate::ui::axis::Axis;
use crate::ui::theme::badge;

pub(super) const WORK: &str = "▆";
/// Work too short to fill half a column.
pub(super) const SLIVER: &str = "▖";
const QUEUED: &str = "·";
pub(super) const EARLIER: &str = "▁";

pub(super) fn look(phase: Phase, state: State) -> (&'static str, Tone) {
    let outcome = if state.is_finished() { badge(state).1 } else { Tone::Active };
    match phase {
        Phase::Queued => (QUEUED, Tone::Faint),
        Phase::Waiting => ("─", Tone::Faint),
        Phase::Paused => ("═", Tone::Accent),
        Phase::Nested => ("▂", outcome),
        Phase::Stalled => ("░", Tone::Warning),
        Phase::Backoff => ("╌", Tone::Warning),
        Phase::FailedAttempt => ("▒", Tone::Warning),
        Phase::Redone if state != State::Failed => (WORK, Tone::Warning),
        Phase::Working | Phase::Redone => (WORK, outcome),
    }
}

#[derive(Clone, Copy)]
struct Cell {
    glyph: &'static str,
    tone: Tone,
    /// Whether the cell shows work or a mark, which a `SLIVER` must not overwrite.
    solid: bool,
}

/// One cell for each column of the axis, and one more for a mark at its very end.
pub(super) struct Strip<'a> {
    /// Whether the lane's children are hidden. The time that they work is then drawn as the lane's own
    /// work.
    pub collapsed: bool,
    /// When the most recently drawn lane ends, counting any children that outlive it.
    pub reach: Option<Time>,
    axis: &'a Axis,
    cells: Vec<Option<Cell>>,
}

impl<'a> Strip<'a> {
    pub fn new(axis: &'a Axis) -> Self {
        Self {
            collapsed: false,
            reach: None,
            axis,
            cells: vec![None; usize::from(axis.columns) + 1],
        }
    }

    fn columns(&self, from: Time, to: Time) -> std::ops::Range<usize> {
        let column =
            |t| self.axis.position(t).round().clamp(0.0, self.axis.columns.into()) as usize;
        column(from)..column(to)
    }

    pub fn fill(&mut self, from: Time, to: Time, (glyph, tone): (&'static str, Tone), solid: bool) {
        let columns = self.columns(from, to);
        let middle = self.axis.position(from + (to - from).scaled(0.5));
        if !columns.is_empty() {
            for cell in &mut self.cells[columns] {
                if solid || cell.is_none_or(|cell| cell.glyph != SLIVER) {
                    *cell = Some(Cell { glyph, tone, solid });
                }
            }
        } else if solid && (0.0..=f64::from(self.axis.columns)).contains(&middle) {
            let cell =
                &mut self.cells[(middle as usize).min(self.axis.columns.saturating_sub(1).into())];
            if cell.is_none_or(|cell| !cell.solid) {
                *cell = Some(Cell { glyph: SLIVER, tone, solid });
            }
        }
    }

    pub fn mark(&mut self, t: Time, (glyph, tone): (&'static str, Tone)) {
        if let Some(column) = self.axis.column(t) {
            self.cells[usize::from(column)] = Some(Cell { glyph, tone, solid: true });
        }
    }

    /// Draws a lane and returns its state. `work` is the glyph for its own time.
    pub fn lane(
        &mut self,
        scene: &Scene<'_>,
        id: LaneId,
        work: &'static str,
        with_queue: bool,
    ) -> State {
        let (lane, (segments, state)) = (scene.run.lane(id), scene.run.segments(id, scene.at));
        for &Segment { from, to, phase } in
            segments.iter().filter(|segment| with_queue || segment.phase != Phase::Queued)
        {
            let phase =
                if self.collapsed && phase == Phase::Nested { Phase::Working } else { phase };
            self.reach = Some(to);
            let (glyph, tone) = look(phase, state);
            self.fill(
                from,
                to,
                (if glyph == WORK { work } else { glyph }, tone),
                phase >= Phase::Working,
            );
        }
        if let Some(started) =
            lane.started(scene.at).filter(|_| lane.elapsed(scene.at) == Some(Time::ZERO))
        {
            self.fill(started, started, look(Phase::Working, state), true);
        }
        for (t, _) in lane.retries(scene.at) {
            self.mark(t, badge(State::Backoff));
        }
        if let Some((t, _)) =
            lane.finished(scene.at).filter(|_| !matches!(state, State::Ok | State::Ended))
        {
            self.mark(t, badge(state));
        }
        state
    }

    /// Draws the lanes that ran one after another in a slot. Where several share a column, only one or two
    /// of them are drawn, so that the cost depends on the width and not on the number of lanes.
    pub fn slot(&mut self, scene: &Scene<'_>, lanes: &[LaneId]) {
        let end = |lane: LaneId| scene.run.lane(lane).end(scene.at);
        let (mut next, mut drawn, mut ended_badly) = (0, 0, Vec::new());
        for column in 0..self.axis.columns {
            let middle = self.axis.time(column)
                + (self.axis.time(column + 1) - self.axis.time(column)).scaled(0.5);
            let reached = lanes.partition_point(|&lane| end(lane) < middle);
            // Besides the lane at the column's middle, draw the first lane that would be skipped. Otherwise
            // the column would be blank whenever the slot is idle at its middle.
            for index in [next, reached] {
                if let Some(&lane) = lanes.get(index).filter(|_| index >= next) {
                    drawn += 1;
                    let state =
                        self.lane(scene, lane, if drawn % 2 == 1 { WORK } else { "▄" }, false);
                    ended_badly.extend((state == State::Failed).then(|| end(lane)));
                    next = index + 1;
                }
                if reached < next {
                    break;
                }
            }
        }
        for t in ended_badly {
            self.mark(t, badge(State::Failed));
        }
    }

    /// Draws the baseline's bar behind the lane's: a low line where the baseline took longer, or a tick at
    /// the baseline's end where it was shorter.
    pub fn behind(&mut self, from: Time, to: Time) {
        let columns = self.columns(from, to);
        for cell in &mut self.cells[columns.clone()] {
            cell.get_or_insert(Cell { glyph: EARLIER, tone: Tone::Plain, solid: false });
        }
        let overrun = self.cells.get(columns.end + 1).is_some_and(Option::is_some);
        if overrun && self.cells[columns.end].is_some_and(|cell| cell.glyph == WORK) {
            self.mark(to, ("┃", Tone::Plain));
        }
    }

    /// Where there is room for a note: before the first column returned, and from the second one on. A note
    /// may cover the dots that show time in the queue.
    pub fn free(&self) -> (usize, usize) {
        let after = self.cells.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        let drawn = |cell: &Option<Cell>| cell.is_some_and(|cell| cell.glyph != QUEUED);
        (self.cells.iter().position(drawn).unwrap_or(0), after)
    }

    pub fn draw(&self, pen: &mut Pen<'_>) {
        for cell in &self.cells {
            match cell {
                Some(cell) => pen.glyph(cell.glyph, cell.tone.into()),
                None => pen.skip(1),
            };
        }
    }
}
