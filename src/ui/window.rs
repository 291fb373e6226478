//! Which rows are on screen. When they do not all fit, problems are pinned above them.

use super::attention::{Attention, Pin};
use super::rows::Rows;
use super::view::Row;
use crate::model::{Happened, Problems, State};

/// While following a run, this many rows show below the lane that started last.
const LOOK_AHEAD: usize = 2;

#[derive(Default)]
pub(super) struct Window {
    pub attention: Attention,
    /// The heading of the first row's fan-out, when that has scrolled away.
    pub sticky: Option<Row>,
    pub rows: Vec<Row>,
    pub selected: Option<Row>,
    pub overflows: bool,
}

impl Window {
    pub fn new(rows: &Rows<'_>, problems: &Problems<'_>, height: usize, columns: u16) -> Self {
        let scene = &rows.scene;
        let selected = scene.view.selected.and_then(|row| rows.nearest_visible(row));
        let mut window = Self {
            selected,
            rows: rows.walk(rows.first(), 1).take(height + 1).collect(),
            ..Self::default()
        };
        window.overflows = window.rows.len() > height;
        // A folded fan-out hides problems just as well as the screen's edge does.
        let folds = window.rows.iter().any(|row| match *row {
            Row::Heading(group) => rows.is_folded(group),
            Row::Lane(lane) => rows.is_collapsed(lane) == Some(true),
            _ => false,
        });
        if !scene.view.is_arranged() && (window.overflows || folds) {
            window.attention =
                Attention::new(scene, problems, height.saturating_sub(3) / 3, columns);
        }
        // Drop the pins if they would only repeat rows that are on screen. That is not done while the rows
        // can scroll, since the pins would then keep appearing and disappearing.
        let steady = !window.overflows || scene.is_final() && selected.is_none();
        let in_view = |pin: &Pin| {
            pin.alike.is_none()
                && window.rows.iter().take(height).any(|&row| row == Row::Lane(pin.lane))
        };
        let Attention { pins, counts, .. } = &window.attention;
        if steady
            && pins.len() == counts.iter().map(|it| it.0).sum::<usize>()
            && pins.iter().all(in_view)
        {
            window.attention = Attention::default();
        }
        window.overflows |= window.height() > height;
        if window.overflows {
            window.scroll(rows, height - window.attention.height());
        }
        window
    }

    pub fn height(&self) -> usize {
        self.attention.height() + usize::from(self.sticky.is_some()) + self.rows.len()
    }

    fn scroll(&mut self, rows: &Rows<'_>, height: usize) {
        let scene = &rows.scene;
        let ending_with =
            |last: Option<Row>, count: usize| rows.walk(last, -1).take(count.max(1)).last();
        let body = height.saturating_sub(1);
        let top = match self.selected {
            Some(selected) => {
                let top = scene.view.top.and_then(|top| rows.nearest_visible(top)).or(rows.first());
                let above = rows.walk(top, -1).take(height).any(|row| row == selected);
                match rows.walk(top, 1).take(body).any(|row| row == selected) {
                    true => top,
                    false if above => Some(selected),
                    false => ending_with(Some(selected), body),
                }
            }
            None if let Some(focus) =
                rows.focus.as_ref().filter(|_| scene.is_final() && rows.arrangement.is_none()) =>
            {
                // Show as much above the fan-out as keeps its join on screen. If the fan-out is too tall
                // for that, start at its heading.
                let heading = rows.nearest_visible(Row::Heading(focus.0));
                match rows.walk(heading, 1).take(body).find(|&row| row == Row::Join(focus.0)) {
                    Some(join) => ending_with(Some(join), body),
                    None => heading.or(rows.first()),
                }
            }
            None if scene.is_final() || rows.arrangement.is_some() => rows.first(),
            None => {
                // When far more lanes run than fit, the newest have no bars to speak of yet. Follow the
                // latest lane to finish instead of the latest to start.
                let tally = scene.run.tally(scene.at);
                let churns = tally.working as usize > 2 * body && tally.count(State::Queued) > 0;
                let latest = scene
                    .run
                    .latest_to(if churns { Happened::Finish } else { Happened::Start }, scene.at)
                    .and_then(|lane| rows.nearest_visible(Row::Lane(lane)));
                ending_with(rows.walk(latest, 1).take(LOOK_AHEAD + 1).last(), body).or(rows.first())
            }
        };
        self.rows = rows.walk(top, 1).take(height).collect();
        if self.rows.len() < body {
            self.rows = rows.walk(ending_with(rows.last(), body), 1).collect();
        }
        self.sticky = self.rows.first().filter(|_| height > 1).and_then(|&first| {
            let group = rows.place(first).0;
            (!matches!(first, Row::Heading(_)) && scene.run.group(group).is_fan_out())
                .then_some(Row::Heading(group))
        });
        self.rows.truncate(height - usize::from(self.sticky.is_some()));
    }
}
