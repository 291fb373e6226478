//! Fan-outs, and the tree that they form with their lanes.

use smallvec::SmallVec;
use thin_vec::ThinVec;

use super::lane::LaneId;
use super::timeline::{Tally, Timeline};
use super::{Happened, Run, State};
use crate::event::{Grouping, Time};

/// Groups are numbered in the order they began, so a group comes after the one around it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct GroupId(pub(super) u32);

impl GroupId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A fan-out, spans that ran in turn, or a main lane on its own.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Group {
    pub parent: Option<LaneId>,
    pub main: bool,
    pub limit: Option<u32>,
    pub inferred: Option<Grouping>,
    /// Its branches may wait for each other in ways that no event shows.
    pub is_dependent: bool,
    pub depth: u32,
    pub began: Time,
    /// In creation order.
    pub lanes: SmallVec<[LaneId; 4]>,
    pub(super) key: u32,
    /// The greatest depth among this group and all that began before it.
    pub(super) deepest_yet: u32,
    /// The outermost group around this one, whose timeline has every descendant's changes too.
    pub(super) root: GroupId,
    /// The previous group with the same key. It becomes the latest again if the sweep takes this one back.
    pub(super) previous: Option<GroupId>,
    pub(super) opened_by: u32,
    /// The time of the join, and the index of the sweep's action that made it.
    pub(super) join: Option<(Time, u32)>,
    pub(super) nested: ThinVec<GroupId>,
    /// The lanes that succeeded, in the order they finished.
    pub(super) succeeded: SmallVec<[LaneId; 4]>,
    pub(super) timeline: Timeline,
}

impl Group {
    /// Only a fan-out has a heading, a join and figures. A main lane and spans that ran in turn do not.
    pub fn is_fan_out(&self) -> bool {
        !self.main && self.inferred != Some(Grouping::InTurn)
    }

    pub fn joined(&self, at: Time) -> Option<Time> {
        self.join.map(|(t, _)| t).filter(|&t| t <= at)
    }

    /// Its own branches, counted by state.
    pub fn tally(&self, at: Time) -> Tally {
        self.timeline.at(at)
    }
}

impl Run {
    pub(crate) fn group(&self, id: GroupId) -> &Group {
        &self.sweep.groups[id.index()]
    }

    pub(crate) fn group_count(&self) -> usize {
        self.sweep.groups.len()
    }

    /// How deeply the groups nest, where the outermost are at 0.
    pub(crate) fn deepest(&self) -> usize {
        self.sweep.groups.last().map_or(0, |group| group.deepest_yet as usize)
    }

    /// The groups that have begun, nested ones included.
    pub(crate) fn groups(&self, at: Time) -> impl DoubleEndedIterator<Item = (GroupId, &Group)> {
        let groups = &self.sweep.groups;
        let begun = &groups[..groups.partition_point(|group| group.began <= at)];
        begun.iter().enumerate().map(|(index, group)| (GroupId(index as u32), group))
    }

    /// The groups that have begun directly inside a lane, or at the top of the run.
    pub(crate) fn groups_in(&self, parent: Option<LaneId>, at: Time) -> &[GroupId] {
        let groups = self.sweep.children.get(&parent).map_or(&[][..], SmallVec::as_slice);
        &groups[..groups.partition_point(|&group| self.group(group).began <= at)]
    }

    pub(crate) fn group_name(&self, id: GroupId) -> Option<&str> {
        self.keys[self.group(id).key as usize].name.as_deref()
    }

    /// A group's lanes that exist by `at`.
    pub(crate) fn members(&self, id: GroupId, at: Time) -> &[LaneId] {
        let group = self.group(id);
        if group.timeline.is_over_by(at) {
            return &group.lanes;
        }
        &group.lanes[..group.tally(at).total() as usize]
    }

    /// A lane's group, and its position there.
    pub(crate) fn place(&self, lane: LaneId) -> (GroupId, usize) {
        self.sweep.place(lane)
    }

    /// Every branch of the run, counted by state.
    pub(crate) fn tally(&self, at: Time) -> Tally {
        self.sweep.timeline.at(at)
    }

    /// How long no lane worked, how long one did, and so on. It reads every change, which is too slow for a
    /// frame.
    pub(crate) fn time_by_concurrency(&self, at: Time) -> Vec<Time> {
        self.sweep.timeline.time_by_concurrency(self.start(), at)
    }

    /// The stretches in which no lane worked, in time order. It reads every change, which is too slow for a
    /// frame.
    pub(crate) fn idle_stretches(&self) -> Vec<(Time, Time)> {
        self.sweep.timeline.idle_stretches()
    }

    /// Whether the run is a build or the like, whose branches may wait for each other with no event to show
    /// it.
    pub(crate) fn is_dependent(&self) -> bool {
        self.is_dependent
    }

    /// The lanes that a group runs inside, innermost first.
    pub(crate) fn lanes_around(&self, id: GroupId) -> impl Iterator<Item = LaneId> {
        std::iter::successors(self.group(id).parent, |&lane| self.group_of(lane).parent)
    }

    pub(crate) fn group_of(&self, lane: LaneId) -> &Group {
        self.group(self.place(lane).0)
    }

    /// The outermost fan-out that began last. An empty one is chosen only if there is no other.
    pub(crate) fn current_fan_out(&self, at: Time) -> Option<GroupId> {
        let latest_first = self.groups_in(None, at).iter().rev().take(64);
        let fan_outs = || latest_first.clone().copied().filter(|&id| self.group(id).is_fan_out());
        fan_outs().find(|&id| !self.members(id, at).is_empty()).or_else(|| fan_outs().next())
    }

    pub(crate) fn is_inferred(&self) -> bool {
        self.source.is_some_and(|source| source.format.has_spans())
            || self.sweep.groups.first().is_some_and(|group| group.inferred.is_some())
    }

    /// The nearest times before and after `at` at which something changes.
    pub(crate) fn events_around(&self, at: Time) -> (Time, Time) {
        let (before, after) = self.sweep.actions_around(at);
        let within = |t: Time| t.clamp(self.start(), self.end());
        (within(before), within(after))
    }

    /// Whether the latest thing to happen was a pause, and every unfinished branch is paused or queued.
    pub(crate) fn is_paused(&self) -> bool {
        let (tally, latest) = (self.tally(self.end()), self.happenings_before(self.end()).next());
        tally.working == 0
            && tally.unfinished() == tally.count(State::Paused) + tally.count(State::Queued)
            && latest.is_some_and(|(_, lane, what)| {
                what == Happened::Pause && self.lane(lane).held.is_some()
            })
    }

    /// The branch to which `wanted` happened last or, if that was not recently, the branch with the latest
    /// news.
    pub(crate) fn latest_to(&self, wanted: Happened, at: Time) -> Option<LaneId> {
        let of_branches =
            || self.happenings_before(at).filter(|&(_, lane, _)| !self.lane(lane).main);
        let latest = of_branches().find(|(_, _, what)| *what == wanted);
        latest.or_else(|| of_branches().next()).map(|(_, lane, _)| lane)
    }

    /// What has happened to lanes lately, latest first.
    pub(crate) fn happenings_before(
        &self,
        at: Time,
    ) -> impl Iterator<Item = (Time, LaneId, Happened)> {
        self.sweep.happenings_before(at)
    }

    /// The fan-outs that joined in this stretch of time.
    pub(crate) fn joins(&self, from: Time, to: Time) -> &[(Time, GroupId)] {
        let joins = &self.sweep.joins;
        &joins[joins.partition_point(|&(t, _)| t < from)..joins.partition_point(|&(t, _)| t <= to)]
    }

    /// The lane of every retry so far, in time order.
    pub(crate) fn retries(&self, at: Time) -> &[(Time, LaneId)] {
        let retries = &self.sweep.retries;
        &retries[..retries.partition_point(|&(t, _)| t <= at)]
    }
}
