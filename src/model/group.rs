//! Fan-outs, and the tree that they form with their lanes.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use thin_vec::ThinVec;

use super::lane::LaneId;
use super::timeline::{Tally, Timeline};
use super::{Cpu, Happened, Run, State};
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
    pub depth: u32,
    pub began: Time,
    /// In creation order.
    pub lanes: SmallVec<[LaneId; 4]>,
    pub(super) key: u32,
    /// The greatest depth of this group and those before it.
    pub(super) deepest_yet: u32,
    /// The outermost group around this one, whose timeline has every descendant's changes too.
    pub(super) root: GroupId,
    /// The group that had the same key before.
    pub(super) previous: Option<GroupId>,
    pub(super) opened_by: u32,
    /// The time and the mark of its join.
    pub(super) join: Option<(Time, u32)>,
    pub(super) nested: ThinVec<GroupId>,
    /// In the order they finished.
    pub(super) succeeded: SmallVec<[LaneId; 4]>,
    pub(super) timeline: Timeline,
}

impl Group {
    /// Any other group has no heading, no join and no figures.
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

/// The work done in a stretch of wall time, descendants included.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Progress {
    pub work: Time,
    pub stalled: Time,
    pub wall: Time,
    pub open: bool,
    pub cpu: Option<Cpu>,
}

impl Progress {
    pub fn is_cpu_bound(&self) -> bool {
        self.cpu.is_some_and(|cpu| cpu.bound)
    }

    /// The figure to lead with: the gain if there is one, else the speedup.
    pub fn true_speedup(&self) -> Option<f64> {
        self.gain().or(self.speedup())
    }

    /// What running at once really gained, where that is less than the speedup says.
    pub fn gain(&self) -> Option<f64> {
        self.cpu?.gain
    }

    pub fn speedup(&self) -> Option<f64> {
        self.work.ratio(self.wall)
    }

    pub fn mostly_stalled(&self) -> bool {
        self.stalled > self.work
    }
}

/// What the timelines of a group and its descendants add up to.
#[derive(Clone, Copy)]
struct Subtotal {
    work: Time,
    stalled: Time,
    changed: Time,
    open: bool,
}

impl Subtotal {
    fn of(group: &Group, at: Time) -> Self {
        let Tally { work, stalled, changed, open, .. } = group.tally(at);
        Self { work, stalled, changed, open: open > 0 }
    }

    fn add(&mut self, other: Self) {
        self.work += other.work;
        self.stalled += other.stalled;
        self.changed = self.changed.max(other.changed);
        self.open |= other.open;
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
        self.keys.all[self.group(id).key as usize].name.as_deref()
    }

    /// A group's lanes that exist by `at`.
    pub(crate) fn members(&self, id: GroupId, at: Time) -> &[LaneId] {
        let group = self.group(id);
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

    /// The time so far in which no lane worked. A frame cannot afford it.
    pub(crate) fn idle(&self, at: Time) -> Time {
        self.sweep.timeline.idle(self.start(), at)
    }

    pub(crate) fn progress(&self, at: Time) -> Progress {
        let Tally { work, stalled, open, .. } = self.tally(at);
        self.with_cpu(
            None,
            Progress { work, stalled, wall: at - self.start(), open: open > 0, cpu: None },
        )
    }

    pub(crate) fn group_progress(&self, id: GroupId, at: Time) -> Progress {
        self.progress_from(self.subtotal(id, at, &FxHashMap::default()), id, at)
    }

    /// Each group's progress at its join. Inner ones join first, and are not added up again.
    pub(crate) fn progress_at_joins(&self, joins: &[(Time, GroupId)]) -> Vec<Progress> {
        let (mut known, latest) =
            (FxHashMap::default(), joins.last().map_or(Time::MIN, |join| join.0));
        let at_join = |&(t, id): &(Time, GroupId)| {
            let subtotal = self.subtotal(id, latest, &known);
            known.insert(id, subtotal);
            if subtotal.open || subtotal.changed > t {
                self.group_progress(id, t)
            } else {
                self.progress_from(subtotal, id, t)
            }
        };
        joins.iter().map(at_join).collect()
    }

    fn subtotal(&self, id: GroupId, at: Time, known: &FxHashMap<GroupId, Subtotal>) -> Subtotal {
        let group = self.group(id);
        let mut subtotal = Subtotal::of(group, at);
        let mut pending = if group.root == id { Vec::new() } else { group.nested.to_vec() };
        while let Some(nested) = pending.pop() {
            subtotal.add(known.get(&nested).copied().unwrap_or_else(|| {
                pending.extend(&self.group(nested).nested);
                Subtotal::of(self.group(nested), at)
            }));
        }
        subtotal
    }

    fn progress_from(&self, subtotal: Subtotal, id: GroupId, at: Time) -> Progress {
        let (Subtotal { work, stalled, changed, open }, group) = (subtotal, self.group(id));
        let ended = group.joined(at).unwrap_or(group.began).max(changed);
        let wall = if open { at } else { ended } - group.began;
        self.with_cpu(Some(group), Progress { work, stalled, wall, open, cpu: None })
    }

    /// The lanes that a group runs inside, innermost first.
    pub(crate) fn lanes_around(&self, id: GroupId) -> impl Iterator<Item = LaneId> {
        std::iter::successors(self.group(id).parent, |&lane| self.group_of(lane).parent)
    }

    pub(crate) fn group_of(&self, lane: LaneId) -> &Group {
        self.group(self.place(lane).0)
    }

    /// The progress of every group, in one pass however deeply they nest.
    pub(super) fn all_progress(&self, at: Time) -> Vec<Progress> {
        let mut subtotals: Vec<_> = self.groups(at).map(|(_, g)| Subtotal::of(g, at)).collect();
        for (id, group) in self.groups(at).rev() {
            let around = group.parent.map(|parent| self.place(parent).0);
            if let Some(around) = around.filter(|&around| around != group.root) {
                let inner = subtotals[id.index()];
                subtotals[around.index()].add(inner);
            }
        }
        let groups = self.groups(at).zip(subtotals);
        groups.map(|((id, _), subtotal)| self.progress_from(subtotal, id, at)).collect()
    }

    /// The outermost fan-out that began last, but an empty one only if there is no other.
    pub(crate) fn current_fan_out(&self, at: Time) -> Option<GroupId> {
        let latest_first = self.groups_in(None, at).iter().rev().take(64);
        let fan_outs = || latest_first.clone().copied().filter(|&id| self.group(id).is_fan_out());
        fan_outs().find(|&id| !self.members(id, at).is_empty()).or_else(|| fan_outs().next())
    }

    /// Of inferred fan-outs, which may be anywhere in the tree, the one that saved most time,
    /// if any saved enough to matter.
    pub(crate) fn foremost_fan_out(&self) -> Option<GroupId> {
        let groups = self.groups(self.end()).zip(self.all_progress(self.end()));
        let inferred = groups.filter(|((_, group), _)| group.inferred == Some(Grouping::Overlap));
        let saved = inferred.map(|((id, _), progress)| (progress.work - progress.wall, id));
        let least = (self.end() - self.start()).scaled(0.02);
        saved.max().filter(|&(saved, _)| saved >= least).map(|(_, id)| id)
    }

    pub(crate) fn is_inferred(&self) -> bool {
        self.source.is_some()
            || self.sweep.groups.first().is_some_and(|group| group.inferred.is_some())
    }

    /// The nearest times before and after `at` at which something changes.
    pub(crate) fn events_around(&self, at: Time) -> (Time, Time) {
        let (before, after) = self.sweep.marks_around(at);
        let within = |t: Time| t.clamp(self.start(), self.end());
        (within(before), within(after))
    }

    /// Whether the latest news is a pause, and nothing is going on beside it.
    pub(crate) fn is_paused(&self) -> bool {
        let (tally, latest) = (self.tally(self.end()), self.happenings_before(self.end()).next());
        tally.working == 0
            && tally.unfinished() == tally.count(State::Paused) + tally.count(State::Queued)
            && latest.is_some_and(|(_, lane, what)| {
                what == Happened::Pause && self.lane(lane).held.is_some()
            })
    }

    /// The last branch to which this happened or, if that was long ago, anything did.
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
