//! Turns spans into events, whatever their source.
//!
//! A span is a branch. Siblings that overlap, directly or through others, are a fan-out, and
//! the others run in turn.

mod labels;
mod parents;
mod retries;
mod sketch;
mod tree;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::forest::{Extra, Forest, Node};
use super::selection::Selection;
use crate::event::{Branch, Counters, Event, Grouping, Id, Kind, Text, Time, is_hand_over};
pub(crate) use sketch::Sketcher;
use tree::Tree;

/// The first lane id for spans. It is large so that it cannot clash with the ids of the runtime's branches.
const FIRST_ID: u64 = 1 << 40;

/// One lane's spans in time order: attempts, or steps.
type LaneSpans = smallvec::SmallVec<[usize; 2]>;

/// What the user should know of how spans were read.
#[derive(Default)]
pub(crate) struct Remarks {
    /// What was left out or read differently on purpose.
    pub corrections: Vec<String>,
    /// What is wrong with the spans.
    pub warnings: Vec<String>,
}

impl Forest {
    /// The range of lane ids that [`infer`](Self::infer) uses. A span keeps its id as new spans arrive, and
    /// the newest spans keep theirs when old ones are forgotten.
    pub fn ids(&self) -> std::ops::Range<u64> {
        let first = FIRST_ID + self.forgotten as u64;
        first..first + self.len() as u64
    }

    fn id(&self, span: usize) -> Id {
        Id::Number(self.ids().start + span as u64)
    }

    /// Calls `each` with the events for the selected spans. Each lane's events come in time order, but events
    /// of different lanes do not.
    pub fn infer(&self, selection: &Selection, each: impl FnMut(Event)) -> Remarks {
        let tree = Tree::new(self, selection);
        let mut writer = Writer {
            forest: self,
            tree: &tree,
            each,
            pending: Vec::new(),
            labels: FxHashMap::default(),
        };
        if let Some(run) = tree.whole_run.map(|span| &self.nodes[span]) {
            let (status, error) = run.outcome();
            writer.emit(run.start, Kind::Begin);
            match (run.end, run.extra.as_ref().and_then(|extra| extra.open_until)) {
                (Some(end), _) => writer.emit(end, Kind::End { status, error }),
                // The run never ended, and may have no other event this late. A second `Begin` extends the
                // wall time to `last_seen` and changes nothing else.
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
        tree.remarks
    }
}

struct Writer<'a, F> {
    forest: &'a Forest,
    tree: &'a Tree,
    each: F,
    /// Lanes whose children are still to be written.
    pending: Vec<LaneSpans>,
    /// The labels of the siblings being written, for those that need more than their name.
    labels: FxHashMap<usize, Text>,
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
        let (mut by_branch, mut places) =
            (Vec::<(Option<&Id>, Vec<usize>)>::new(), FxHashMap::default());
        for &root in &self.tree.roots {
            let inside = self.extra(root).and_then(|extra| extra.inside.as_ref());
            let place = *places.entry(inside).or_insert_with(|| {
                by_branch.push((inside, Vec::new()));
                by_branch.len() - 1
            });
            by_branch[place].1.push(root);
        }
        for (branch, roots) in by_branch {
            self.write_siblings(branch, 0, roots);
        }
    }

    fn write_siblings(&mut self, parent: Option<&Id>, worker: u32, mut spans: Vec<usize>) {
        spans.sort_by_key(|&span| (self.tree.begin[span], span));
        let lanes = self.gather(spans);
        self.labels = labels::told_apart(self.forest, lanes.iter().map(|lane| lane[0]));
        let (mut in_turn, mut rest) = (Vec::<LaneSpans>::new(), &lanes[..]);
        while let Some(first) = rest.first() {
            // For a lane: when it ends, descendants included, and how long it is.
            let extent =
                |lane: &LaneSpans| (self.reach(lane), self.reach(lane) - self.tree.begin[lane[0]]);
            let mut furthest = extent(first);
            let overlaps = |lane: &&LaneSpans| {
                let overlaps = !is_hand_over(
                    furthest.0 - self.tree.begin[lane[0]],
                    furthest.1,
                    extent(lane).1,
                );
                furthest = furthest.max(extent(lane));
                overlaps
            };
            let together;
            (together, rest) = rest.split_at(1 + rest[1..].iter().take_while(overlaps).count());
            if let [alone] = together {
                in_turn.push(alone.clone())
            } else {
                self.write_group(parent, worker, &std::mem::take(&mut in_turn), Grouping::InTurn);
                self.write_group(parent, worker, together, Grouping::Overlap);
            }
        }
        self.write_group(parent, worker, &in_turn, Grouping::InTurn);
    }

    fn reach(&self, lane: &LaneSpans) -> Time {
        lane.iter().map(|&span| self.tree.reach[span]).max().unwrap_or(Time::MIN)
    }

    /// Groups sibling spans into lanes. The attempts at one call share a lane, as do spans with the same
    /// `part_of`.
    fn gather(&self, spans: Vec<usize>) -> Vec<LaneSpans> {
        let repeated = retries::repeated(self.forest, self.tree, &spans);
        let (mut lanes, mut by_whole, mut by_failure) =
            (Vec::<LaneSpans>::with_capacity(spans.len()), BTreeMap::new(), FxHashMap::default());
        for span in spans {
            let extra = self.extra(span);
            let position = match extra.map(|extra| &extra.part_of).filter(|whole| !whole.is_empty())
            {
                Some(whole) => *by_whole.entry(whole).or_insert(lanes.len()),
                None => repeated
                    .get(&span)
                    .and_then(|failed| by_failure.remove(failed))
                    .unwrap_or(lanes.len()),
            };
            by_failure.extend(
                extra.is_some_and(|extra| extra.error.is_some()).then_some((span, position)),
            );
            lanes.resize(lanes.len().max(position + 1), LaneSpans::new());
            lanes[position].push(span);
        }
        lanes
    }

    fn write_group(
        &mut self,
        parent: Option<&Id>,
        worker: u32,
        lanes: &[LaneSpans],
        grouping: Grouping,
    ) {
        let Some(first) = lanes.first().map(|lane| self.node(lane[0])) else { return };
        let alike = grouping == Grouping::Overlap
            && lanes.iter().all(|lane| self.node(lane[0]).name == first.name);
        let group = alike.then(|| first.name.clone());
        // Every group is opened by an event of its own, so it needs no join to separate it from the next
        // group.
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
            let label = whole.cloned().or_else(|| self.labels.remove(&lane[0]));
            let label = label.or_else(|| Some(self.node(lane[0]).name.clone()));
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

    fn write_lane(&mut self, branch: Branch, lane: &LaneSpans, mut worker: u32, in_steps: bool) {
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
            if let Some(details) = extra.map(|extra| &extra.details).filter(|it| !it.is_empty()) {
                self.emit(
                    t,
                    Kind::Output {
                        branch: Some(branch()),
                        text: format!("{}\n", details.trim_end()),
                        omitted: 0,
                    },
                );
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
