//! Keeps the selection, the open page and the folds on the same spans while more spans arrive.
//!
//! Each arrival renumbers the lanes and fan-outs, so the view remembers them by their spans' ids.

use std::mem::take;

use rustc_hash::FxHashMap;

use super::view::Row;
use super::view::{Bookmarks, Page, Topic, View};
use crate::model::{GroupId, LaneId, Run};

impl View {
    /// Remembers the span id of each lane and group that the view refers to. Call it after the view
    /// changes.
    pub fn bookmark(&mut self, run: &Run) {
        if run.source().is_none() {
            return;
        }
        let (mut lanes, mut groups) = (FxHashMap::default(), FxHashMap::default());
        self.renumber(
            |lane| {
                lanes.insert(lane, run.id_of(lane));
                Some(lane)
            },
            |group| {
                groups.insert(group, run.id_of(*run.group(group).lanes.first()?));
                Some(group)
            },
        );
        self.bookmarks = Bookmarks { revision: run.revision(), lanes, groups };
    }

    /// Looks up the new numbers of the bookmarked lanes and groups, and forgets any that are gone. Call it
    /// whenever the run may have changed.
    pub fn follow(&mut self, run: &Run) {
        if run.source().is_none() || self.bookmarks.revision == run.revision() {
            return;
        }
        let Bookmarks { lanes, groups, .. } = take(&mut self.bookmarks);
        self.renumber(
            // A lane from before the first span has no bookmark, and keeps its number.
            |lane| match lanes.get(&lane) {
                Some(id) => run.find(id),
                None => (lane.index() < run.lane_count()).then_some(lane),
            },
            |group| Some(run.place(run.find(groups.get(&group)?)?).0),
        );
        self.bookmark(run);
    }

    fn renumber(
        &mut self,
        mut lane: impl FnMut(LaneId) -> Option<LaneId>,
        mut group: impl FnMut(GroupId) -> Option<GroupId>,
    ) {
        for row in [&mut self.selected, &mut self.top] {
            *row = row.and_then(|row| match row {
                Row::Lane(id) => lane(id).map(Row::Lane),
                Row::Heading(id) => group(id).map(Row::Heading),
                Row::Join(id) => group(id).map(Row::Join),
                Row::Slot(id, slot) => group(id).map(|id| Row::Slot(id, slot)),
            });
        }
        if let Some(page @ Page { topic: Topic::History(Some(id)), .. }) = self.page {
            self.page = lane(id).map(|id| Page { topic: Topic::History(Some(id)), ..page });
        }
        self.folded =
            self.folded.iter().filter_map(|(&id, &folded)| Some((group(id)?, folded))).collect();
        self.collapsed =
            self.collapsed.iter().filter_map(|(&id, &hidden)| Some((lane(id)?, hidden))).collect();
    }
}
