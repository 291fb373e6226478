//! Which rows are on screen. When they do not all fit, problems are pinned above them.

use super::rows::{Row, Rows};
use crate::model::{Happened, LaneId, Problem, Problems, State};

/// While following a run, this many rows show below the lane that started last.
const LOOK_AHEAD: usize = 2;

#[derive(Default)]
pub(super) struct Window {
    pub pinned: Vec<LaneId>,
    /// How many lanes are failed, stuck and retrying.
    pub problems: [usize; 3],
    /// The heading of the first row's fan-out, when that has scrolled away.
    pub sticky: Option<Row>,
    pub rows: Vec<Row>,
    pub selected: Option<Row>,
    pub overflows: bool,
}

impl Window {
    pub fn new(rows: &Rows<'_>, problems: &Problems<'_>, height: usize) -> Self {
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
        if scene.view.filter.is_empty() && (window.overflows || folds) {
            window.pin(problems, height.saturating_sub(3) / 3);
        }
        // Rows that stay put need no second copy. While they scroll, pins must not come and go.
        let steady = !window.overflows || scene.is_final() && selected.is_none();
        let in_view =
            |&lane: &LaneId| window.rows.iter().take(height).any(|&row| row == Row::Lane(lane));
        if steady
            && window.pinned.len() == window.problems.iter().sum::<usize>()
            && window.pinned.iter().all(in_view)
        {
            window.pinned.clear();
        }
        window.overflows |= window.height() > height;
        if window.overflows {
            window.scroll(rows, height - window.pinned_height());
        }
        window
    }

    /// With their title.
    pub fn pinned_height(&self) -> usize {
        self.pinned.len() + usize::from(!self.pinned.is_empty())
    }

    pub fn height(&self) -> usize {
        self.pinned_height() + usize::from(self.sticky.is_some()) + self.rows.len()
    }

    /// Takes from each kind in turn, so that many failures cannot hide the one stuck lane.
    fn pin(&mut self, problems: &Problems<'_>, most: usize) {
        let (mut stuck, mut retrying) = (Vec::new(), Vec::new());
        for (lane, problem) in problems.ongoing() {
            if problem == Problem::Retrying { &mut retrying } else { &mut stuck }.push(lane);
        }
        let kinds = [problems.failed(), &stuck, &retrying];
        self.problems = kinds.map(<[LaneId]>::len);
        let in_turn = (0..most).flat_map(|rank| {
            (0..kinds.len()).filter_map(move |kind| Some((kind, *kinds[kind].get(rank)?)))
        });
        let mut pinned: Vec<_> = in_turn.take(most).collect();
        pinned.sort_unstable();
        self.pinned = pinned.into_iter().map(|(_, lane)| lane).collect();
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
                // As high up as still shows the whole fan-out, or else from its heading.
                let heading = rows.nearest_visible(Row::Heading(focus.0));
                match rows.walk(heading, 1).take(body).find(|&row| row == Row::Join(focus.0)) {
                    Some(join) => ending_with(Some(join), body),
                    None => heading.or(rows.first()),
                }
            }
            None if scene.is_final() || rows.arrangement.is_some() => rows.first(),
            None => {
                // Where more run than fit, those that have just started are only a column of slivers.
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
