//! The work done so far in a run or a fan-out, and the speedup that it makes.

use rustc_hash::FxHashMap;

use super::group::{Group, GroupId};
use super::{Basis, Run, Tally};
use crate::event::{Grouping, Time};

/// The work done in a stretch of wall time, descendants included.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Progress {
    pub work: Time,
    /// How long it would take one branch at a time.
    pub serial: Time,
    pub basis: Basis,
    pub stalled: Time,
    /// The measured waits for something shared.
    pub contended: Time,
    pub wall: Time,
    pub open: bool,
}

impl Progress {
    pub fn speedup(&self) -> Option<f64> {
        self.serial.ratio(self.wall)
    }

    pub fn overlap(&self) -> Option<f64> {
        self.work.ratio(self.wall)
    }

    pub fn mostly_stalled(&self) -> bool {
        self.stalled > self.work
    }
}

/// What the timelines of a group and its descendants add up to.
#[derive(Clone, Copy)]
pub(super) struct Subtotal {
    pub work: Time,
    pub backoff: Time,
    contended: Time,
    stalled: Time,
    changed: Time,
    open: bool,
}

impl Subtotal {
    fn of(group: &Group, at: Time) -> Self {
        group.tally(at).into()
    }

    fn add(&mut self, other: Self) {
        self.work += other.work;
        self.backoff += other.backoff;
        self.contended += other.contended;
        self.stalled += other.stalled;
        self.changed = self.changed.max(other.changed);
        self.open |= other.open;
    }

    fn wall(self, group: &Group, at: Time) -> Time {
        let ended = group.joined(at).unwrap_or(group.began).max(self.changed);
        (if self.open { at } else { ended }) - group.began
    }

    fn into_progress(self, wall: Time, (correction, basis): (Time, Basis)) -> Progress {
        let Self { work, backoff, contended, stalled, open, .. } = self;
        let serial = (work + backoff + correction).max(Time::ZERO);
        Progress { work, serial, basis, stalled, contended, wall, open }
    }
}

impl From<Tally> for Subtotal {
    fn from(Tally { work, backoff, contended, stalled, changed, open, .. }: Tally) -> Self {
        Self { work, backoff, contended, stalled, changed, open: open > 0 }
    }
}

impl Group {
    /// From its beginning to the last change of its own timeline, or to `at` while that is open.
    pub(super) fn own_wall(&self, at: Time) -> Time {
        Subtotal::of(self, at).wall(self, at)
    }
}

impl Run {
    pub(crate) fn progress(&self, at: Time) -> Progress {
        Subtotal::from(self.tally(at)).into_progress(at - self.start(), self.correction(None, at))
    }

    pub(crate) fn group_progress(&self, id: GroupId, at: Time) -> Progress {
        self.progress_from(self.subtotal(id, at, &FxHashMap::default()), id, at)
    }

    /// Each group's progress at its join. Inner groups join first, so their subtotals are reused for outer
    /// ones.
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

    pub(super) fn subtotal(
        &self,
        id: GroupId,
        at: Time,
        known: &FxHashMap<GroupId, Subtotal>,
    ) -> Subtotal {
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
        subtotal.into_progress(subtotal.wall(self.group(id), at), self.correction(Some(id), at))
    }

    /// The progress of every group.
    pub(super) fn all_progress(&self, at: Time) -> Vec<Progress> {
        let groups = self.groups(at).zip(self.all_subtotals(at));
        groups.map(|((id, _), subtotal)| self.progress_from(subtotal, id, at)).collect()
    }

    /// Every group's subtotal, worked out in one pass however deeply the groups nest.
    fn all_subtotals(&self, at: Time) -> Vec<Subtotal> {
        let mut subtotals: Vec<_> = self.groups(at).map(|(_, g)| Subtotal::of(g, at)).collect();
        for (id, group) in self.groups(at).rev() {
            let around = group.parent.map(|parent| self.place(parent).0);
            if let Some(around) = around.filter(|&around| around != group.root) {
                let inner = subtotals[id.index()];
                subtotals[around.index()].add(inner);
            }
        }
        subtotals
    }

    /// The inferred fan-out, at any depth, that saved the most time. `None` if none saved enough to matter.
    pub(crate) fn foremost_fan_out(&self) -> Option<GroupId> {
        let groups = self.groups(self.end()).zip(self.all_subtotals(self.end()));
        let inferred = groups.filter(|((_, group), _)| group.inferred == Some(Grouping::Overlap));
        let saved = inferred.map(|((id, group), all)| (all.work - all.wall(group, self.end()), id));
        let least = (self.end() - self.start()).min(self.tally(self.end()).work).scaled(0.02);
        saved.max().filter(|&(saved, _)| saved >= least).map(|(_, id)| id)
    }
}
