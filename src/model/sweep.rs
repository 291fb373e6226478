//! Goes through the lanes' records in time order, forming fan-outs and timelines.
//!
//! Every step can be taken back. An event that comes late, such as a stall or a line from
//! another process, rewinds only as far as its own time.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::group::{Group, GroupId};
use super::ids::Key;
use super::lane::{Lane, LaneId};
use super::state::{Condition, Hold, Shift, State};
use super::timeline::{Change, Timeline};
use crate::event::{Grouping, Time};

/// The deepest nesting that a log may have.
pub(crate) const MAX_DEPTH: usize = 10_000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Act {
    Queue(LaneId),
    Shift(LaneId, Shift),
    Retry(LaneId),
    /// By position in `openings`.
    Open(u32),
    /// By key.
    Join(u32),
}

/// The events of a lane that are news to someone watching.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Happened {
    Start,
    Retry,
    Pause,
    Finish,
}

#[derive(Debug, Clone, Copy, PartialEq)]
struct Mark {
    t: Time,
    act: Act,
}

/// Where a lane stands, as far as the sweep has come.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Place {
    group: GroupId,
    position: u32,
    placed_by: u32,
    /// `Absent` until it is placed.
    state: State,
    condition: Condition,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Sweep {
    pub groups: Vec<Group>,
    pub children: FxHashMap<Option<LaneId>, SmallVec<[GroupId; 4]>>,
    pub timeline: Timeline,
    /// In the order they failed, main lanes aside.
    pub failed: Vec<LaneId>,
    pub retries: Vec<(Time, LaneId)>,
    pub joins: Vec<(Time, GroupId)>,
    marks: Vec<Mark>,
    /// How many marks are sorted and applied.
    swept: usize,
    /// Marks later than this must be swept again.
    stale_after: Option<Time>,
    places: Vec<Place>,
    /// The key and limit of each announced fan-out.
    openings: Vec<(u32, Option<u32>, Option<Grouping>)>,
    /// The latest fan-out of each key.
    latest: Vec<Option<GroupId>>,
    /// When each parent that has not had an event was first named.
    pub missing: FxHashMap<LaneId, Time>,
}

impl Sweep {
    pub fn mark(&mut self, t: Time, act: Act) {
        self.marks.push(Mark { t, act });
        self.invalidate(t);
    }

    pub fn reserve(&mut self, marks: usize) {
        self.marks.reserve(marks);
        self.timeline.reserve(marks);
    }

    pub fn open(&mut self, t: Time, key: u32, limit: Option<u32>, inferred: Option<Grouping>) {
        self.mark(t, Act::Open(self.openings.len() as u32));
        self.openings.push((key, limit, inferred));
    }

    pub fn parent_missing(&mut self, parent: LaneId, t: Time) {
        let named = self.missing.entry(parent).or_insert(t);
        *named = t.min(*named);
    }

    pub fn parent_arrived(&mut self, parent: LaneId) {
        if let Some(named) = self.missing.remove(&parent) {
            self.invalidate(named - Time::from_micros(1));
        }
    }

    fn invalidate(&mut self, after: Time) {
        self.stale_after = Some(self.stale_after.map_or(after, |stale| stale.min(after)));
    }

    /// Whether settling now would take back no more marks than it adds.
    pub fn is_nearly_in_order(&self) -> bool {
        self.stale_after.is_some_and(|stale_after| {
            self.swept - self.kept(stale_after) <= self.marks.len() - self.swept
        })
    }

    fn kept(&self, stale_after: Time) -> usize {
        self.marks[..self.swept].partition_point(|mark| mark.t <= stale_after)
    }

    pub fn settle(&mut self, lanes: &[Lane], keys: &[Key]) {
        let Some(stale_after) = self.stale_after.take() else {
            return;
        };
        self.places.resize(lanes.len(), Place::default());
        self.latest.resize(keys.len(), None);
        let kept = self.kept(stale_after);
        for index in (kept..self.swept).rev() {
            Pass::new(self, lanes, keys, index).backward();
        }
        self.marks[kept..].sort_by_key(|mark| mark.t);
        self.swept = self.marks.len();
        for index in kept..self.swept {
            Pass::new(self, lanes, keys, index).forward();
        }
    }

    pub fn place(&self, lane: LaneId) -> (GroupId, usize) {
        let place = &self.places[lane.index()];
        (place.group, place.position as usize)
    }

    /// Latest first, looking back only as far as a frame can afford.
    pub fn happenings_before(&self, at: Time) -> impl Iterator<Item = (Time, LaneId, Happened)> {
        let marks = &self.marks[..self.marks[..self.swept].partition_point(|mark| mark.t <= at)];
        marks.iter().rev().take(2048).filter_map(|&Mark { t, act }| match act {
            Act::Shift(lane, Shift::Start) => Some((t, lane, Happened::Start)),
            Act::Shift(lane, Shift::Hold(Hold::Pause)) => Some((t, lane, Happened::Pause)),
            Act::Shift(lane, Shift::Finish(_)) => Some((t, lane, Happened::Finish)),
            Act::Retry(lane) => Some((t, lane, Happened::Retry)),
            _ => None,
        })
    }

    pub fn marks_around(&self, at: Time) -> (Time, Time) {
        let marks = &self.marks[..self.swept];
        let before = marks[..marks.partition_point(|mark| mark.t < at)].last();
        let after = marks.get(marks.partition_point(|mark| mark.t <= at));
        (before.map_or(Time::MIN, |mark| mark.t), after.map_or(Time::MAX, |mark| mark.t))
    }
}

/// Applies one mark, or takes it back.
struct Pass<'a> {
    sweep: &'a mut Sweep,
    lanes: &'a [Lane],
    keys: &'a [Key],
    index: u32,
    t: Time,
    undoing: bool,
}

impl<'a> Pass<'a> {
    fn new(sweep: &'a mut Sweep, lanes: &'a [Lane], keys: &'a [Key], index: usize) -> Self {
        let t = sweep.marks[index].t;
        Self { sweep, lanes, keys, index: index as u32, t, undoing: false }
    }

    fn forward(mut self) {
        match self.sweep.marks[self.index as usize].act {
            Act::Queue(lane) => self.place_with_ancestors(Some(lane)),
            Act::Shift(lane, shift) => {
                self.sweep.places[lane.index()].condition.apply(shift);
                if self.is_placed(lane) {
                    self.refresh(lane);
                } else {
                    self.place_with_ancestors(Some(lane));
                }
            }
            Act::Retry(lane) => self.sweep.retries.push((self.t, lane)),
            Act::Open(opening) => {
                let (key, limit, inferred) = self.sweep.openings[opening as usize];
                self.place_with_ancestors(self.parent(key));
                let group = self.open_group(key, false);
                let group = &mut self.sweep.groups[group.index()];
                (group.limit, group.inferred) = (limit, inferred);
            }
            Act::Join(key) => {
                if let Some(group) = self.unjoined(key) {
                    self.sweep.groups[group.index()].join = Some((self.t, self.index));
                    self.sweep.joins.push((self.t, group));
                }
            }
        }
    }

    fn backward(mut self) {
        self.undoing = true;
        match self.sweep.marks[self.index as usize].act {
            Act::Queue(lane) => self.remove_with_ancestors(Some(lane)),
            Act::Shift(lane, shift) => {
                self.sweep.places[lane.index()].condition.revert(shift);
                self.remove_with_ancestors(Some(lane));
                if self.is_placed(lane) {
                    self.refresh(lane);
                }
            }
            Act::Retry(_) => drop(self.sweep.retries.pop()),
            Act::Open(_) => {
                let parent = self.close_group();
                self.remove_with_ancestors(parent);
            }
            Act::Join(key) => {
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

    /// A parent that has had no event leaves its children at the top.
    fn parent(&self, key: u32) -> Option<LaneId> {
        self.keys[key as usize].parent.filter(|parent| self.lanes[parent.index()].seen())
    }

    fn unjoined(&self, key: u32) -> Option<GroupId> {
        self.sweep.latest[key as usize]
            .filter(|group| self.sweep.groups[group.index()].join.is_none())
    }

    /// Clocks differ between machines, so a child can seem to come before its parent.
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
        let Group { parent, main, root, .. } = sweep.groups[id.index()];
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
        if let Some(parent) = parent.filter(|_| from.is_open() != to.is_open()) {
            let shift = if to.is_open() { Shift::Hold } else { Shift::Release };
            sweep.places[parent.index()].condition.apply(shift(Hold::Child));
            self.refresh(parent);
        }
    }
}
