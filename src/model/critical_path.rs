//! The chain of branches and steps that set the wall time.

use std::cmp::Reverse;

use serde::Serialize;

use super::Run;
use super::lane::{LaneId, Noted};
use super::last_finishes::LastFinishes;
use crate::event::{Text, Time, is_hand_over};

/// A branch, or a step of a main lane, on the critical path.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PathEntry {
    /// The branch's label or the step's node.
    pub label: Text,
    /// From its start to its finish, less its children on the path.
    pub time: Time,
    #[serde(skip)]
    pub(crate) lane: LaneId,
    /// Whether this entry is the wait between the end of `lane` and the start of its first child on the path.
    #[serde(skip)]
    pub(crate) is_queueing: bool,
}

#[derive(Clone, Copy)]
struct Stretch<'a> {
    lane: LaneId,
    label: &'a Text,
    from: Time,
    to: Time,
    /// The fan-outs of the lane that began in this range of time count as inside this stretch.
    owns: (Time, Time),
}

impl Run {
    pub(super) fn critical_path(&self, at: Time, last_finishes: &LastFinishes) -> Vec<PathEntry> {
        let mut path = Vec::new();
        // This uses a stack of its own, because recursion would overflow on a deeply nested log.
        let mut pending = self.chain(None, (Time::MIN, Time::MAX), at, last_finishes);
        while let Some(stretch) = pending.pop() {
            let inside = self.chain(Some(stretch.lane), stretch.owns, at, last_finishes);
            let nested: Time = inside.iter().map(|child| child.to - child.from).sum();
            // Work that a branch hands on, for example to a queue, may start long after the branch has ended.
            let ended = self.lane(stretch.lane).finished(at).map_or(Time::MAX, |(t, _)| t);
            let queueing = inside.last().map(|first| first.from - ended).filter(|&wait| {
                wait > (ended - stretch.from).max((at - self.start()).scaled(0.02))
            });
            let time =
                (stretch.to - stretch.from - nested - queueing.unwrap_or_default()).max(Time::ZERO);
            path.push(PathEntry {
                label: stretch.label.clone(),
                time,
                lane: stretch.lane,
                is_queueing: false,
            });
            let label = Text::const_new("(in a queue)");
            path.extend(queueing.map(|time| PathEntry {
                label,
                time,
                lane: stretch.lane,
                is_queueing: true,
            }));
            pending.extend(inside);
        }
        path
    }

    /// The critical chain among the children of `parent`, latest first. It starts from the stretch that
    /// finished last, and each next one is the stretch that finished nearest to the start of the previous.
    fn chain(
        &self,
        parent: Option<LaneId>,
        began: (Time, Time),
        at: Time,
        last_finishes: &LastFinishes,
    ) -> Vec<Stretch<'_>> {
        let groups = self.groups_in(parent, at);
        let position = |t: Time| groups.partition_point(|&group| self.group(group).began < t);
        let mut stretches = Vec::new();
        for &group in &groups[position(began.0)..position(began.1)] {
            for &lane in self.members(group, at) {
                self.stretches(lane, at, last_finishes.of(lane), &mut stretches);
            }
        }
        stretches.sort_by_key(|stretch| (Reverse(stretch.to), self.lane(stretch.lane).created));
        let (mut chain, mut rest) = (Vec::<Stretch<'_>>::new(), &stretches[..]);
        loop {
            let (started, length) =
                chain.last().map_or((Time::MAX, Time::MAX), |it| (it.from, it.to - it.from));
            let in_time = rest.partition_point(|it| it.to > started);
            let is_skewed = |&it: &usize| {
                is_hand_over(rest[it].to - started, rest[it].to - rest[it].from, length)
            };
            let skewed = (0..in_time).filter(is_skewed).min_by_key(|&it| rest[it].to);
            let nearest = match (skewed, rest.get(in_time)) {
                (Some(skewed), Some(before)) if rest[skewed].to - started < started - before.to => {
                    skewed
                }
                (_, Some(_)) => in_time,
                (Some(skewed), None) => skewed,
                (None, None) => return chain,
            };
            chain.push(Stretch { to: rest[nearest].to.min(started), ..rest[nearest] });
            rest = &rest[nearest + 1..];
        }
    }

    /// Adds a lane's stretches to `into`. A branch is one stretch. A main lane has one for each step, and a
    /// wait or a pause ends a stretch.
    fn stretches<'a>(&'a self, id: LaneId, at: Time, finish: Time, into: &mut Vec<Stretch<'a>>) {
        let lane = self.lane(id);
        let Some(from) = lane.started(at) else { return };
        let mut stretch = Stretch {
            lane: id,
            label: &lane.label,
            from,
            to: finish,
            owns: (Time::MIN, Time::MAX),
        };
        if !lane.main {
            return into.push(stretch);
        }
        let (mut working, mut stepped) = (true, false);
        for note in lane.notes(at) {
            let (label, works) = match &note.what {
                // The first step begins with the lane, although its timestamp is slightly later. So it
                // renames the first stretch instead of starting another.
                Noted::Step(node) if !std::mem::replace(&mut stepped, true) && working => {
                    stretch.label = node;
                    continue;
                }
                Noted::Step(node) => (node, true),
                Noted::Resume(_) => (stretch.label, true),
                Noted::Pause | Noted::Wait | Noted::Contend => (stretch.label, false),
                _ => continue,
            };
            if working && note.t > stretch.from {
                into.push(Stretch { to: note.t, owns: (stretch.owns.0, note.t), ..stretch });
            }
            stretch = Stretch { label, from: note.t, owns: (note.t, Time::MAX), ..stretch };
            working = works;
        }
        if working && finish > stretch.from {
            into.push(stretch);
        }
    }
}
