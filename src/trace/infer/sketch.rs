//! Shows one more span in a run that is already inferred, at a cost that does not grow with the run.
//!
//! The span goes under its parent as it is. Whether it is a retry, ran in turn or needs a better label
//! is left for the next inference.

use compact_str::format_compact;
use rustc_hash::FxHashSet;

use crate::event::{Branch, Event, Id, Kind};
use crate::trace::selection::Choice;
use crate::trace::{Forest, Selection};

#[derive(Default)]
pub(crate) struct Sketcher {
    /// The keys of spans that were named as parents before they arrived. Such a span has no position yet, so
    /// its lane gets an id made from its key, and keeps that id.
    awaited: FxHashSet<u64>,
}

impl Sketcher {
    /// Emits the start of a span, and its finish if it has one. A span is sketched again when it changes,
    /// which is safe because the run skips a second start or finish.
    pub fn sketch(
        &mut self,
        forest: &Forest,
        selection: &Selection,
        span: usize,
        mut each: impl FnMut(Event),
    ) {
        let node = &forest.nodes[span];
        if !matches!(selection.choose(node, forest), Choice::Kept) {
            return;
        }
        let mut id_of = |key: u64| {
            if let Some(span) = forest.position(key).filter(|_| !self.awaited.contains(&key)) {
                forest.id(span)
            } else {
                self.awaited.insert(key);
                Id::Name(format_compact!("span {key:x}"))
            }
        };
        let inside = node.extra.as_ref().and_then(|extra| extra.inside.clone());
        let (id, parent) = (id_of(node.key), node.parent.map(id_of).or(inside));
        each(Event {
            t: node.start,
            kind: Kind::Start(Branch {
                label: Some(node.name.clone()),
                parent,
                ..Branch::new(id.clone())
            }),
        });
        if let Some(end) = node.end {
            // Tokens are left out, since a span may repeat the counts of its children, which would count
            // twice.
            let (status, error) = node.outcome();
            each(Event { t: end.max(node.start), kind: Kind::finish(id, status, error) });
        }
    }
}
