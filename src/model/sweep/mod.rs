//! Goes through the lanes' records in time order, forming fan-outs and timelines.
//!
//! Every step can be taken back. An event that comes late, such as a stall or a line from
//! another process, rewinds only as far as its own time.

mod pass;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::group::{Group, GroupId};
use super::ids::Keys;
use super::lane::{Lane, LaneId};
use super::state::{Blocker, Condition, ConditionChange, State};
use super::timeline::Timeline;
use crate::event::{Grouping, Time};
use pass::Pass;

/// The deepest nesting that a log may have.
pub(crate) const MAX_DEPTH: usize = 10_000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Action {
    Queue(LaneId),
    Change(LaneId, ConditionChange),
    Retry(LaneId),
    /// A fan-out opens. The number is its position in `openings`.
    Open(u32),
    /// A fan-out joins. The number is its key.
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
struct TimedAction {
    t: Time,
    action: Action,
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
    /// The lanes that failed, in the order they did. Main lanes are left out.
    pub failed: Vec<LaneId>,
    pub retries: Vec<(Time, LaneId)>,
    pub joins: Vec<(Time, GroupId)>,
    actions: Vec<TimedAction>,
    /// How many actions are sorted and applied.
    swept: usize,
    /// Actions later than this must be swept again.
    stale_after: Option<Time>,
    places: Vec<Place>,
    /// The key, the limit and any inferred grouping of each announced fan-out.
    openings: Vec<(u32, Option<u32>, Option<Grouping>)>,
    /// The latest fan-out of each key.
    latest: Vec<Option<GroupId>>,
    /// When each parent that has not had an event was first named.
    pub missing: FxHashMap<LaneId, Time>,
}

impl Sweep {
    pub fn add(&mut self, t: Time, action: Action) {
        self.actions.push(TimedAction { t, action });
        self.invalidate(t);
    }

    pub fn reserve(&mut self, actions: usize) {
        self.actions.reserve(actions);
        self.timeline.reserve(actions);
    }

    pub fn open(&mut self, t: Time, key: u32, limit: Option<u32>, inferred: Option<Grouping>) {
        self.add(t, Action::Open(self.openings.len() as u32));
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

    /// Whether settling now would take back no more actions than it adds.
    pub fn is_nearly_in_order(&self) -> bool {
        self.stale_after.is_some_and(|stale_after| {
            self.swept - self.kept(stale_after) <= self.actions.len() - self.swept
        })
    }

    fn kept(&self, stale_after: Time) -> usize {
        self.actions[..self.swept].partition_point(|timed| timed.t <= stale_after)
    }

    pub fn settle(&mut self, lanes: &[Lane], keys: &Keys) {
        let Some(stale_after) = self.stale_after.take() else {
            return;
        };
        self.places.resize(lanes.len(), Place::default());
        self.latest.resize(keys.len(), None);
        let kept = self.kept(stale_after);
        for index in (kept..self.swept).rev() {
            Pass::new(self, lanes, keys, index).backward();
        }
        self.actions[kept..].sort_by_key(|timed| timed.t);
        self.swept = self.actions.len();
        for index in kept..self.swept {
            Pass::new(self, lanes, keys, index).forward();
        }
    }

    pub fn place(&self, lane: LaneId) -> (GroupId, usize) {
        let place = &self.places[lane.index()];
        (place.group, place.position as usize)
    }

    /// What happened to lanes up to `at`, latest first. It looks back over a bounded number of actions, to
    /// keep frames fast.
    pub fn happenings_before(&self, at: Time) -> impl Iterator<Item = (Time, LaneId, Happened)> {
        let actions =
            &self.actions[..self.actions[..self.swept].partition_point(|timed| timed.t <= at)];
        actions.iter().rev().take(2048).filter_map(|&TimedAction { t, action }| match action {
            Action::Change(lane, ConditionChange::Start) => Some((t, lane, Happened::Start)),
            Action::Change(lane, ConditionChange::Block(Blocker::Pause)) => {
                Some((t, lane, Happened::Pause))
            }
            Action::Change(lane, ConditionChange::Finish(_)) => Some((t, lane, Happened::Finish)),
            Action::Retry(lane) => Some((t, lane, Happened::Retry)),
            _ => None,
        })
    }

    pub fn actions_around(&self, at: Time) -> (Time, Time) {
        let actions = &self.actions[..self.swept];
        let before = actions[..actions.partition_point(|timed| timed.t < at)].last();
        let after = actions.get(actions.partition_point(|timed| timed.t <= at));
        (before.map_or(Time::MIN, |timed| timed.t), after.map_or(Time::MAX, |timed| timed.t))
    }
}
