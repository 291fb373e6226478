//! All lanes on one screen: each row holds two bands of neighbouring lanes.

use std::ops::Range;
use std::sync::Arc;

use super::Scene;
use crate::model::{Bands, Chronology, LaneId, Run};

pub(super) struct Overview {
    chronology: Option<Arc<Chronology>>,
    lanes: usize,
    rows: usize,
    /// For each row, the lane that has worked longest. It gives the row its label.
    pub longest: Vec<Option<LaneId>>,
    pub selected: Option<usize>,
}

impl Overview {
    pub fn new(scene: &Scene<'_>, most_rows: usize) -> Self {
        let chronology = scene.chronology();
        let lanes = scene.run.bands(chronology.as_deref()).len();
        let rows = most_rows.min(lanes);
        let selected = scene.view.band.zip(rows.checked_sub(1)).map(|(row, last)| row.min(last));
        let mut overview = Self { chronology, lanes, rows, longest: Vec::new(), selected };
        let longest = |row| overview.bands(scene.run).longest(overview.row(row), scene.at);
        overview.longest = (0..rows).map(longest).collect();
        overview
    }

    pub fn bands<'a>(&'a self, run: &'a Run) -> Bands<'a> {
        run.bands(self.chronology.as_deref())
    }

    /// The range of lanes in a band, as positions in the order of `bands`.
    pub fn band(&self, band: usize) -> Range<usize> {
        let first = |band: usize| band * self.lanes / (2 * self.rows).max(1);
        first(band)..first(band + 1)
    }

    pub fn row(&self, row: usize) -> Range<usize> {
        self.band(2 * row).start..self.band(2 * row + 1).end
    }

    pub fn row_of(&self, run: &Run, lane: LaneId) -> Option<usize> {
        let position = self.bands(run).position(lane)?;
        (0..self.rows).find(|&row| self.row(row).contains(&position))
    }

    pub fn selected_lane(&self) -> Option<LaneId> {
        self.longest[self.selected?]
    }
}
