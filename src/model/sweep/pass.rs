use smallvec::SmallVec;

use super::{Action, Place, Sweep};
use crate::event::{Grouping, Time};
use crate::model::group::{Group, GroupId};
use crate::model::ids::Keys;
use crate::model::lane::{Lane, LaneId};
use crate::model::state::{Blocker, ConditionChange, State};
use crate::model::timeline::{Change, Timeline};

/// Applies one of the sweep's actions, or takes it back.
pub(super) struct Pass<'a> {
    sweep: &'a mut Sweep,
    lanes: &'a [Lane],
    keys: &'a Keys,
    index: u32,
    t: Time,
    undoing: bool,
}

impl<'a> Pass<'a> {
    pub fn new(sweep: &'a mut Sweep, lanes: &'a [Lane], keys: &'a Keys, index: usize) -> Self {
        let t = sweep.actions[index].t;
        Self { sweep, lanes, keys, index: index as u32, t, undoing: false }
    }

    pub fn forward(mut self) {
        match self.sweep.actions[self.index as usize].action {
            Action::Queue(lane) => self.place_with_ancestors(Some(lane)),
            Action::Change(lane, change) => {
                self.sweep.places[lane.index()].condition.apply(change);
                if self.is_placed(lane) {
                    self.refresh(lane);
                } else {
                    self.place_with_ancestors(Some(lane));
                }
            }
            Action::Retry(lane) => self.sweep.retries.push((self.t, lane)),
            Action::Open(opening) => {
                let (key, limit, inferred) = self.sweep.openings[opening as usize];
                self.place_with_ancestors(self.parent(key));
                let group = self.open_group(key, false);
                let group = &mut self.sweep.groups[group.index()];
                group.is_dependent = inferred == Some(Grouping::Dependent);
                (group.limit, group.inferred) = (limit, inferred.filter(|_| !group.is_dependent));
            }
            Action::Join(key) => {
                if let Some(group) = self.unjoined(key) {
                    self.sweep.groups[group.index()].join = Some((self.t, self.index));
                    self.sweep.joins.push((self.t, group));
                }
            }
        }
    }

    pub fn backward(mut self) {
        self.undoing = true;
        match self.sweep.actions[self.index as usize].action {
            Action::Queue(lane) => self.remove_with_ancestors(Some(lane)),
            Action::Change(lane, change) => {
                self.sweep.places[lane.index()].condition.revert(change);
                self.remove_with_ancestors(Some(lane));
                if self.is_placed(lane) {
                    self.refresh(lane);
                }
            }
            Action::Retry(_) => drop(self.sweep.retries.pop()),
            Action::Open(_) => {
                let parent = self.close_group();
                self.remove_with_ancestors(parent);
            }
            Action::Join(key) => {
                if let Some(group) = self.sweep.latest[key as usize] {
                    let undone =
                        self.sweep.groups[group.index()].join.take_if(|(_, by)| *by == self.index);
                    undone.and_then(|_| self.sweep.joins.pop());
                }
            }
        }
    }

    fn is_placed(&self, lane: LaneId) -> bool {
        self.sweep.places[lane.index()].state != State::Absent
    }

    /// The parent lane for this key. A parent that has had no event is ignored, so its children go at the
    /// top.
    fn parent(&self, key: u32) -> Option<LaneId> {
        self.keys[key as usize].parent.filter(|parent| self.lanes[parent.index()].seen())
    }

    fn unjoined(&self, key: u32) -> Option<GroupId> {
        self.sweep.latest[key as usize]
            .filter(|group| self.sweep.groups[group.index()].join.is_none())
    }

    /// Puts a lane into its group, after any ancestors that are not placed yet. Clocks differ between
    /// machines, so a child can seem to come before its parent.
    fn place_with_ancestors(&mut self, mut next: Option<LaneId>) {
        let mut unplaced = SmallVec::<[LaneId; 4]>::new();
        while let Some(lane) = next.filter(|&lane| !self.is_placed(lane)) {
            unplaced.push(lane);
            next = self.parent(self.lanes[lane.index()].key);
        }
        for &lane in unplaced.iter().rev() {
            let Lane { key, main, .. } = self.lanes[lane.index()];
            let existing = self.unjoined(key).filter(|_| !main);
            let group = existing.unwrap_or_else(|| self.open_group(key, main));
            let members = &mut self.sweep.groups[group.index()].lanes;
            let place = &mut self.sweep.places[lane.index()];
            (place.group, place.position) = (group, members.len() as u32);
            place.placed_by = self.index;
            members.push(lane);
            self.refresh(lane);
        }
    }

    fn remove_with_ancestors(&mut self, mut next: Option<LaneId>) {
        while let Some(lane) = next {
            let Place { group, placed_by, .. } = self.sweep.places[lane.index()];
            if placed_by != self.index {
                break;
            }
            self.change(lane, State::Absent);
            let group = &mut self.sweep.groups[group.index()];
            group.lanes.pop();
            next = group.parent;
            if group.opened_by == self.index && group.lanes.is_empty() {
                self.close_group();
            }
        }
    }

    fn open_group(&mut self, key: u32, main: bool) -> GroupId {
        let parent = self.parent(key);
        let sweep = &mut *self.sweep;
        let id = GroupId(sweep.groups.len() as u32);
        let (root, depth) = parent.map_or((id, 0), |parent| {
            let around = &mut sweep.groups[sweep.places[parent.index()].group.index()];
            around.nested.push(id);
            (around.root, around.depth + 1)
        });
        let previous = sweep.latest[key as usize];
        if !main {
            sweep.latest[key as usize] = Some(id);
        }
        sweep.children.entry(parent).or_default().push(id);
        sweep.groups.push(Group {
            parent,
            main,
            depth,
            deepest_yet: sweep.groups.last().map_or(0, |last| last.deepest_yet).max(depth),
            began: self.t,
            key,
            root,
            previous,
            opened_by: self.index,
            ..Group::default()
        });
        id
    }

    /// Takes back the newest group, and returns its parent.
    fn close_group(&mut self) -> Option<LaneId> {
        let sweep = &mut *self.sweep;
        let group = sweep.groups.pop()?;
        sweep.latest[group.key as usize] = group.previous;
        let siblings = sweep.children.get_mut(&group.parent)?;
        siblings.pop();
        if siblings.is_empty() {
            sweep.children.remove(&group.parent);
        }
        let around = sweep.places[group.parent?.index()].group;
        sweep.groups[around.index()].nested.pop();
        group.parent
    }

    fn refresh(&mut self, lane: LaneId) {
        self.change(lane, self.sweep.places[lane.index()].condition.state());
    }

    fn change(&mut self, lane: LaneId, to: State) {
        let sweep = &mut *self.sweep;
        let place = &mut sweep.places[lane.index()];
        let (id, from) = (place.group, std::mem::replace(&mut place.state, to));
        if from == to {
            return;
        }
        let Group { parent, main, root, is_dependent, .. } = sweep.groups[id.index()];
        let record = |timeline: &mut Timeline, member| {
            if self.undoing {
                timeline.pop();
            } else {
                timeline.push(Change { t: self.t, from, to, member });
            }
        };
        record(&mut sweep.timeline, !main);
        record(&mut sweep.groups[id.index()].timeline, true);
        if root != id {
            record(&mut sweep.groups[root.index()].timeline, false);
        }
        match (from, to) {
            (_, State::Ok) => sweep.groups[id.index()].succeeded.push(lane),
            (State::Ok, _) => drop(sweep.groups[id.index()].succeeded.pop()),
            (_, State::Failed) if !main => sweep.failed.push(lane),
            (State::Failed, _) if !main => drop(sweep.failed.pop()),
            _ => {}
        }
        // A process goes on with its own work beside a child that only waits, such as an idle helper.
        let holds = |state: State| state.is_open() && !(is_dependent && state == State::Waiting);
        if let Some(parent) = parent.filter(|_| holds(from) != holds(to)) {
            let change = if holds(to) { ConditionChange::Block } else { ConditionChange::Unblock };
            sweep.places[parent.index()].condition.apply(change(Blocker::Child));
            self.refresh(parent);
        }
    }
}
