//! The run as a tree of rows. Moving from one row to the next costs the same at any size.

use std::iter::successors;
use std::sync::Arc;

use super::Scene;
use super::answers::{Focus, Slots};
use super::arrangement::Arrangement;
use super::view::{Mode, Row};
use crate::model::{GroupId, LaneId};

pub(super) struct Rows<'a> {
    pub scene: Scene<'a>,
    pub arrangement: Option<Arc<Arrangement>>,
    /// Whether the arrangement for the current filter and sort is still being worked out. Until it is
    /// ready, `arrangement` holds the previous one, if any.
    pub is_arranging: bool,
    slots: Option<Arc<Slots>>,
    /// Whether nested fan-outs start folded.
    crowded: bool,
    height: usize,
    pub focus: Option<Arc<Focus>>,
}

impl<'a> Rows<'a> {
    pub fn new(scene: Scene<'a>, height: u16, mode: Mode) -> Self {
        let Scene { run, view, at, .. } = scene;
        let arranged = (view.is_arranged() && mode == Mode::Lanes).then(|| {
            let (filter, sort) = (view.filter.clone(), view.sort);
            view.memos.arrangement.get(
                &scene,
                &(filter.clone(), sort),
                scene.stamp(),
                move |run, _| Arrangement::new(run, at, &filter, sort),
            )
        });
        let is_arranging = matches!(arranged, Some(None));
        let arrangement = arranged.and_then(|it| it.or_else(|| view.memos.arrangement.latest(run)));
        let unfolded = run.lane_count() + 2 * run.group_count();
        Self {
            scene,
            arrangement,
            is_arranging,
            slots: (mode == Mode::Slots).then(|| scene.slots()).flatten(),
            focus: scene.focus(),
            height: height.into(),
            crowded: unfolded > usize::from(height) && view.filter.is_empty(),
        }
    }

    pub fn is_folded(&self, id: GroupId) -> bool {
        let (run, group) = (self.scene.run, self.scene.run.group(id));
        // A nested fan-out starts folded only if a lane around it has siblings, or if it is eight levels
        // deep. Otherwise it is in effect at the top level.
        let among_others = || {
            run.lanes_around(id)
                .take(8)
                .enumerate()
                .any(|(level, lane)| level == 7 || run.group_of(lane).lanes.len() > 1)
        };
        let chosen = self.scene.view.folded.get(&id).copied();
        let is_focus = |focus: &Arc<Focus>| {
            focus.0 == id || focus.1.iter().any(|&lane| run.place(lane).0 == id)
        };
        let by_default = || match group.inferred {
            Some(_) => {
                group.depth > 0 && !self.focus.as_ref().is_some_and(is_focus) && among_others()
            }
            None => among_others(),
        };
        group.is_fan_out() && chosen.unwrap_or_else(|| self.crowded && by_default())
    }

    /// For a span with spans inside it, whether those are hidden.
    pub fn is_collapsed(&self, lane: LaneId) -> Option<bool> {
        let Scene { run, view, at, .. } = self.scene;
        let inside = run.groups_in(Some(lane), at);
        run.group_of(lane).inferred.filter(|_| !inside.is_empty())?;
        let by_default = || match &self.focus {
            // If the fan-out in focus is small, its lanes start open: their children still fit, and often
            // show the workers and the retries.
            Some(focus) if run.place(lane).0 == focus.0 => {
                run.group(focus.0).lanes.len() * 2 > self.height
            }
            Some(focus) => !focus.1.contains(&lane),
            None => run.group_of(lane).depth > 0,
        };
        Some(view.collapsed.get(&lane).copied().unwrap_or_else(|| self.crowded && by_default()))
    }

    /// In the slot view, a fan-out's slots as they are over the whole run.
    pub fn slots(&self, id: GroupId) -> Option<&[Vec<LaneId>]> {
        self.slots.as_ref()?.get(&id).map(Vec::as_slice)
    }

    /// Whether all rows fit in the height.
    pub fn fit(&self) -> bool {
        self.walk(self.first(), 1).nth(self.height).is_none()
    }

    /// The lane that a row stands for. A slot's is the one that it holds, or held last.
    pub fn lane(&self, row: Row) -> Option<LaneId> {
        match row {
            Row::Lane(lane) => Some(lane),
            Row::Slot(group, slot) => self.started(self.slots(group)?.get(slot)?).last().copied(),
            Row::Heading(_) | Row::Join(_) => None,
        }
    }

    pub fn started<'l>(&self, slot: &'l [LaneId]) -> &'l [LaneId] {
        &slot[..slot
            .partition_point(|&lane| self.scene.run.lane(lane).started(self.scene.at).is_some())]
    }

    fn lanes(&self, group: GroupId) -> &[LaneId] {
        match &self.arrangement {
            Some(arrangement) => arrangement.lanes(group),
            None => self.scene.run.members(group, self.scene.at),
        }
    }

    /// How many rows stand between a group's heading and its join, nested ones aside.
    pub fn len(&self, group: GroupId) -> usize {
        match self.slots(group) {
            Some(slots) => slots.partition_point(|slot| !self.started(slot).is_empty()),
            None => self.lanes(group).len(),
        }
    }

    fn item(&self, group: GroupId, position: usize) -> Row {
        match self.slots(group) {
            _ if position >= self.len(group) => Row::Join(group),
            Some(_) => Row::Slot(group, position),
            None => Row::Lane(self.lanes(group)[position]),
        }
    }

    /// A row's group, and its position there if it is a lane or a slot that is shown.
    pub fn place(&self, row: Row) -> (GroupId, Option<usize>) {
        match row {
            Row::Heading(group) | Row::Join(group) => (group, None),
            Row::Slot(group, slot) => (group, Some(slot)),
            Row::Lane(lane) => {
                let (group, position) = self.scene.run.place(lane);
                (group, self.arrangement.as_ref().map_or(Some(position), |all| all.position(lane)))
            }
        }
    }

    fn is_shown(&self, group: GroupId) -> bool {
        let is_fan_out = self.scene.run.group(group).is_fan_out();
        is_fan_out && self.scene.view.filter.is_empty() || !self.lanes(group).is_empty()
    }

    fn groups_in(&self, parent: Option<LaneId>) -> &'a [GroupId] {
        let hidden = parent.and_then(|lane| self.is_collapsed(lane)) == Some(true);
        if hidden { &[] } else { self.scene.run.groups_in(parent, self.scene.at) }
    }

    fn first_of(&self, groups: &[GroupId]) -> Option<Row> {
        let &group = groups.iter().find(|&&group| self.is_shown(group))?;
        Some(if self.scene.run.group(group).is_fan_out() {
            Row::Heading(group)
        } else {
            self.item(group, 0)
        })
    }

    fn last_of(&self, groups: &[GroupId]) -> Option<Row> {
        let &group = groups.iter().rfind(|&&group| self.is_shown(group))?;
        Some(match self.scene.run.group(group).is_fan_out() {
            false => self.last_within(self.item(group, self.len(group) - 1)),
            true if self.is_folded(group) => Row::Heading(group),
            true => Row::Join(group),
        })
    }

    fn last_within(&self, item: Row) -> Row {
        let Row::Lane(lane) = item else { return item };
        self.last_of(self.groups_in(Some(lane))).unwrap_or(item)
    }

    /// The groups before and after this one under the same parent.
    fn siblings(&self, group: GroupId) -> (&'a [GroupId], &'a [GroupId]) {
        let all = self.scene.run.groups_in(self.scene.run.group(group).parent, self.scene.at);
        let position = all.partition_point(|&other| other < group);
        (&all[..position], &all[position + 1..])
    }

    pub fn first(&self) -> Option<Row> {
        self.first_of(self.groups_in(None))
    }

    pub fn last(&self) -> Option<Row> {
        self.last_of(self.groups_in(None))
    }

    fn next(&self, mut row: Row) -> Option<Row> {
        match row {
            Row::Heading(group) if !self.is_folded(group) => return Some(self.item(group, 0)),
            Row::Lane(lane) if let Some(inside) = self.first_of(self.groups_in(Some(lane))) => {
                return Some(inside);
            }
            _ => {}
        }
        loop {
            let (id, position) = self.place(row);
            let group = self.scene.run.group(id);
            if let Some(position) =
                position.filter(|position| group.is_fan_out() || position + 1 < self.len(id))
            {
                return Some(self.item(id, position + 1));
            }
            if let Some(sibling) = self.first_of(self.siblings(id).1) {
                return Some(sibling);
            }
            row = Row::Lane(group.parent?);
        }
    }

    fn previous(&self, row: Row) -> Option<Row> {
        let (id, position) = self.place(row);
        let group = self.scene.run.group(id);
        if !group.is_fan_out() && position == Some(0) || matches!(row, Row::Heading(_)) {
            return self.last_of(self.siblings(id).0).or(group.parent.map(Row::Lane));
        }
        let before = position.unwrap_or_else(|| self.len(id)).checked_sub(1);
        Some(before.map_or(Row::Heading(id), |before| self.last_within(self.item(id, before))))
    }

    /// Iterates from `row` itself downwards or, for a negative `direction`, upwards.
    pub fn walk(&self, row: Option<Row>, direction: isize) -> impl Iterator<Item = Row> {
        successors(row, move |&row| if direction < 0 { self.previous(row) } else { self.next(row) })
    }

    /// The row itself if it is visible, or else the folded heading or collapsed lane that hides it. It is
    /// `None` if the row does not exist at this moment or is filtered out.
    pub fn nearest_visible(&self, row: Row) -> Option<Row> {
        let Scene { run, at, .. } = self.scene;
        if let Row::Lane(lane) = row
            && lane.index() >= run.lane_count()
        {
            return None;
        }
        let (id, position) = self.place(row);
        let exists =
            id.index() < run.group_count() && run.group(id).began <= at && self.is_shown(id);
        let mut visible = match row {
            _ if !exists => return None,
            Row::Heading(_) | Row::Join(_) if !run.group(id).is_fan_out() => return None,
            _ if self.is_folded(id) => Row::Heading(id),
            Row::Heading(_) | Row::Join(_) => row,
            _ if self.item(id, position?) == row => row,
            _ if self.slots.is_some() => Row::Heading(id),
            _ => return None,
        };
        for lane in run.lanes_around(id) {
            let around = run.place(lane).0;
            if self.is_folded(around) || self.slots(around).is_some() {
                visible = Row::Heading(around);
            } else if self.is_collapsed(lane) == Some(true) {
                visible = Row::Lane(lane);
            }
        }
        Some(visible)
    }
}
