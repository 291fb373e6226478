//! The one path from spans to events.
//!
//! A span is a branch. Siblings that overlap, directly or through others, are a fan-out, and
//! the others run in turn. In turn, a span that follows a failed one of its name is a retry.

mod tree;

use std::collections::BTreeMap;

use super::forest::{Extra, Forest, Node};
use super::selection::Selection;
use crate::event::{Branch, Counters, Event, Grouping, Id, Kind, Text, Time};
use tree::Tree;

/// Far from the numbers that the runtime gives to its own branches.
const FIRST_ID: u64 = 1 << 40;

/// One lane's spans in time order: attempts, or steps.
type Lane = smallvec::SmallVec<[usize; 2]>;

impl Forest {
    /// The ids that [`infer`](Self::infer) gives, which stay the same as spans arrive and old ones are forgotten.
    pub fn ids(&self) -> std::ops::Range<u64> {
        let first = FIRST_ID + self.forgotten as u64;
        first..first + self.len() as u64
    }

    fn id(&self, span: usize) -> Id {
        Id::Number(self.ids().start + span as u64)
    }

    /// Returns warnings. Each lane's events are in order, but the lanes are not.
    pub fn infer(&self, selection: &Selection, each: impl FnMut(Event)) -> Vec<String> {
        let tree = Tree::new(self, selection);
        let mut writer = Writer { forest: self, tree: &tree, each, pending: Vec::new() };
        if let Some(run) = tree.whole_run.map(|span| &self.nodes[span]) {
            let (status, error) = run.outcome();
            writer.emit(run.start, Kind::Begin);
            match (run.end, run.extra.as_ref().and_then(|extra| extra.open_until)) {
                (Some(end), _) => writer.emit(end, Kind::End { status, error }),
                // No other event may come this late, and this one changes nothing but the wall time.
                (None, Some(last_seen)) => writer.emit(last_seen, Kind::Begin),
                (None, None) => {}
            }
        }
        writer.write_roots();
        while let Some(lane) = writer.pending.pop() {
            let children: Vec<_> =
                lane.iter().flat_map(|&span| tree.children(span)).copied().collect();
            let worker = self.nodes[lane[0]].worker;
            writer.write_siblings(Some(&self.id(lane[0])), worker, children);
        }
        tree.warnings
    }
}

struct Writer<'a, F> {
    forest: &'a Forest,
    tree: &'a Tree,
    each: F,
    /// Lanes whose children are still to be written.
    pending: Vec<Lane>,
}

impl<'a, F: FnMut(Event)> Writer<'a, F> {
    fn emit(&mut self, t: Time, kind: Kind) {
        (self.each)(Event { t, kind });
    }

    fn node(&self, span: usize) -> &'a Node {
        &self.forest.nodes[span]
    }

    fn extra(&self, span: usize) -> Option<&'a Extra> {
        self.node(span).extra.as_deref()
    }

    /// A span that began in a branch of the runtime goes under that branch.
    fn write_roots(&mut self) {
        let mut by_branch: BTreeMap<Option<u64>, Vec<usize>> = BTreeMap::new();
        for &root in &self.tree.roots {
            let inside = self.extra(root).and_then(|extra| extra.inside.as_ref());
            by_branch.entry(inside.and_then(Id::number)).or_default().push(root);
        }
        for (branch, roots) in by_branch {
            self.write_siblings(branch.map(Id::Number).as_ref(), 0, roots);
        }
    }

    fn write_siblings(&mut self, parent: Option<&Id>, worker: u32, mut spans: Vec<usize>) {
        spans.sort_by_key(|&span| (self.tree.begin[span], span));
        let lanes = self.gather_steps(spans);
        let (mut in_turn, mut rest) = (Vec::<Lane>::new(), &lanes[..]);
        while let Some(first) = rest.first() {
            let mut until = self.reach(first);
            let overlaps = |lane: &&Lane| {
                let overlaps = self.tree.begin[lane[0]] < until;
                until = if overlaps { until.max(self.reach(lane)) } else { until };
                overlaps
            };
            let together;
            (together, rest) = rest.split_at(1 + rest[1..].iter().take_while(overlaps).count());
            match (together, in_turn.last_mut()) {
                ([alone], Some(before)) if self.is_retry(before, alone) => before.push(alone[0]),
                ([alone], _) => in_turn.push(alone.clone()),
                _ => {
                    self.write_group(
                        parent,
                        worker,
                        &std::mem::take(&mut in_turn),
                        Grouping::InTurn,
                    );
                    self.write_group(parent, worker, together, Grouping::Overlap);
                }
            }
        }
        self.write_group(parent, worker, &in_turn, Grouping::InTurn);
    }

    fn reach(&self, lane: &Lane) -> Time {
        lane.iter().map(|&span| self.tree.reach[span]).max().unwrap_or(Time::MIN)
    }

    /// Siblings that say they are part of the same thing share a lane.
    fn gather_steps(&self, spans: Vec<usize>) -> Vec<Lane> {
        let (mut lanes, mut by_whole) = (Vec::<Lane>::with_capacity(spans.len()), BTreeMap::new());
        for span in spans {
            let whole =
                self.extra(span).map(|extra| &extra.part_of).filter(|whole| !whole.is_empty());
            let position =
                whole.map_or(lanes.len(), |whole| *by_whole.entry(whole).or_insert(lanes.len()));
            lanes.resize(lanes.len().max(position + 1), Lane::new());
            lanes[position].push(span);
        }
        lanes
    }

    fn is_retry(&self, before: &Lane, next: &Lane) -> bool {
        let (last, failed) = (before[before.len() - 1], self.node(next[0]));
        self.extra(last).is_some_and(|extra| {
            extra.error.is_some() && extra.status.is_none() && extra.part_of.is_empty()
        }) && next.len() == 1
            && (&self.node(last).name, self.node(last).trace) == (&failed.name, failed.trace)
    }

    fn write_group(
        &mut self,
        parent: Option<&Id>,
        worker: u32,
        lanes: &[Lane],
        grouping: Grouping,
    ) {
        let Some(first) = lanes.first().map(|lane| self.node(lane[0])) else { return };
        let alike = grouping == Grouping::Overlap
            && lanes.iter().all(|lane| self.node(lane[0]).name == first.name);
        let group = alike.then(|| first.name.clone());
        // Each is opened by name, so none needs a join to tell it from the next.
        self.emit(
            self.tree.begin[lanes[0][0]],
            Kind::FanOut {
                group: group.clone(),
                parent: parent.cloned(),
                limit: None,
                inferred: Some(grouping),
            },
        );
        for lane in lanes {
            let whole =
                self.extra(lane[0]).map(|extra| &extra.part_of).filter(|whole| !whole.is_empty());
            let label = Some(whole.unwrap_or(&self.node(lane[0]).name).clone());
            let branch = Branch {
                label,
                group: group.clone(),
                parent: parent.cloned(),
                ..Branch::new(self.forest.id(lane[0]))
            };
            self.write_lane(branch, lane, worker, whole.is_some());
            if lane.iter().any(|&span| !self.tree.children(span).is_empty()) {
                self.pending.push(lane.clone());
            }
        }
        let last = lanes.iter().map(|lane| self.reach(lane)).max().unwrap_or(Time::MAX);
        if grouping == Grouping::Overlap && last != Time::MAX {
            self.emit(last, Kind::Join { group, parent: parent.cloned() });
        }
    }

    fn write_lane(&mut self, branch: Branch, lane: &Lane, mut worker: u32, in_steps: bool) {
        let (id, mut t) = (branch.id.clone(), self.node(lane[0]).start);
        self.emit(t, Kind::Start(branch));
        for (position, &span) in lane.iter().enumerate() {
            let (node, extra, branch) = (self.node(span), self.extra(span), || id.clone());
            t = t.max(node.start);
            if in_steps {
                self.emit(t, Kind::Step { branch: branch(), node: node.name.clone() });
            } else if node.worker != 0
                && (std::mem::replace(&mut worker, node.worker) != node.worker
                    || node.trace != 0 && position == 0)
            {
                self.emit(
                    t,
                    Kind::Step {
                        branch: branch(),
                        node: Text::from("on ") + self.forest.text(node.worker),
                    },
                );
            }
            for (at, kind) in extra.map(|extra| interruptions(extra, &id)).unwrap_or_default() {
                t = t.max(at);
                self.emit(t, kind);
            }
            t = t.max(node.end.unwrap_or(t));
            let counters: Counters = self.tree.own_counters(self.forest, span).collect();
            if !counters.is_empty() {
                self.emit(t, Kind::Count { branch: branch(), counters });
            }
            let error = extra.and_then(|extra| extra.error.clone());
            match lane.get(position + 1).map(|&next| self.node(next).start) {
                _ if node.end.is_none() => return,
                Some(_) if in_steps => self.emit(t, Kind::Wait { branch: branch() }),
                Some(next) => {
                    let reason =
                        format!("{} (inferred)", error.unwrap_or_default()).trim_start().into();
                    self.emit(
                        t,
                        Kind::Retry {
                            branch: branch(),
                            reason: Some(reason),
                            backoff: (next - t).max(Time::ZERO),
                            partial: false,
                        },
                    );
                }
                None => {
                    let (status, error) = node.outcome();
                    self.emit(
                        t,
                        Kind::Finish {
                            branch: branch(),
                            status,
                            error,
                            counters: Counters::default(),
                            abandoned: false,
                        },
                    );
                }
            }
        }
    }
}

/// The retries and waits that a span reports itself, in time order.
fn interruptions(extra: &Extra, branch: &Id) -> Vec<(Time, Kind)> {
    let retries = extra.retries.iter().map(|retry| {
        let (branch, reason) = (branch.clone(), Some(retry.reason.clone()));
        (retry.t, Kind::Retry { branch, reason, backoff: retry.backoff, partial: false })
    });
    let waits = extra.waits.iter().flat_map(|&(from, to)| {
        [
            (from, Kind::Wait { branch: branch.clone() }),
            (to, Kind::Resume { branch: branch.clone() }),
        ]
    });
    let mut events: Vec<_> = retries.chain(waits).collect();
    events.sort_by_key(|&(t, _)| t);
    events
}
