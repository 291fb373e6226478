//! Arranges the selected spans as a tree, even where parents are missing, circular or left out.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{Remarks, parents};
use crate::event::{Text, Time};
use crate::trace::attributes::TOKENS;
use crate::trace::forest::{Forest, Node};
use crate::trace::selection::{Choice, Selection};

pub(super) struct Tree {
    pub roots: Vec<usize>,
    /// Each span's own or its last descendant's end; `Time::MAX` if one never ends.
    pub reach: Vec<Time>,
    /// Each span's own or its first descendant's start. A descendant can start earlier where clocks differ.
    pub begin: Vec<Time>,
    /// The span that stands for the run itself.
    pub whole_run: Option<usize>,
    pub remarks: Remarks,
    /// Span `n`'s children are `children[starts[n]..starts[n + 1]]`.
    children: Vec<usize>,
    starts: Vec<u32>,
    /// The tokens that each span's descendants have counted.
    tokens_below: FxHashMap<usize, [f64; 2]>,
}

impl Tree {
    pub fn new(forest: &Forest, selection: &Selection) -> Self {
        let (nodes, mut not_work, mut whole_run) = (&forest.nodes, BTreeMap::new(), None);
        let keep = |(span, node): (usize, &Node)| match selection.choose(node, forest) {
            Choice::Kept => true,
            Choice::Unwanted => false,
            Choice::NotWork(what) => {
                whole_run = whole_run.or(node
                    .extra
                    .as_ref()
                    .is_some_and(|it| it.is_whole_run)
                    .then_some(span));
                // The slice for the whole run in fanview's own export has an empty description, and is not
                // reported.
                if !what.is_empty() {
                    *not_work.entry(what).or_insert(0) += 1;
                }
                false
            }
        };
        let kept: Vec<bool> = nodes.iter().enumerate().map(keep).collect();
        let mut parents: Vec<_> = nodes.iter().map(|node| forest.position(node.parent?)).collect();
        let mut order = parents_first(&mut parents);
        for &span in &order {
            parents[span] = parents[span]
                .and_then(|parent| if kept[parent] { Some(parent) } else { parents[parent] });
        }
        let corrections = [parents::adopt_lost, parents::nest_doubles]
            .map(|correct| correct(forest, &kept, &mut parents));
        let corrections: Vec<_> = corrections.into_iter().flatten().collect();
        if !corrections.is_empty() {
            order = parents_first(&mut parents);
        }

        let ends = nodes.iter().map(|node| node.end.map_or(Time::MAX, |end| end.max(node.start)));
        let mut tree = Self {
            roots: (0..nodes.len()).filter(|&span| kept[span] && parents[span].is_none()).collect(),
            reach: ends.collect(),
            begin: nodes.iter().map(|node| node.start).collect(),
            whole_run,
            remarks: Remarks { corrections, warnings: Vec::new() },
            children: Vec::new(),
            starts: vec![0; nodes.len() + 1],
            tokens_below: FxHashMap::default(),
        };
        let nested = || {
            order
                .iter()
                .rev()
                .filter(|&&span| kept[span])
                .filter_map(|&span| Some((span, parents[span]?)))
        };
        for (span, parent) in nested() {
            tree.reach[parent] = tree.reach[parent].max(tree.reach[span]);
            tree.begin[parent] = tree.begin[parent].min(tree.begin[span]);
            tree.starts[parent] += 1;
            tree.pass_up_tokens(forest, span, parent);
        }
        let mut total = 0;
        for count in &mut tree.starts {
            total += *count;
            *count = total;
        }
        tree.children = vec![0; total as usize];
        for (span, parent) in nested() {
            tree.starts[parent] -= 1;
            tree.children[tree.starts[parent] as usize] = span;
        }

        if !not_work.is_empty() {
            let kinds: Vec<_> =
                not_work.iter().map(|(what, count)| format!("{what} ({count})")).collect();
            tree.remarks.corrections.push(format!(
                "left out spans that are not work: {}. --only '*' keeps them",
                kinds.join(", ")
            ));
        }
        if let backwards @ 1.. =
            nodes.iter().filter(|node| node.end.is_some_and(|end| end < node.start)).count()
        {
            tree.remarks.warnings.push(format!(
                "spans that end before they start count as taking no time ({backwards})"
            ));
        }
        tree
    }

    pub fn children(&self, span: usize) -> &[usize] {
        &self.children[self.starts[span] as usize..self.starts[span + 1] as usize]
    }

    fn pass_up_tokens(&mut self, forest: &Forest, span: usize, parent: usize) {
        let (extra, below) =
            (forest.nodes[span].extra.as_ref(), self.tokens_below.get(&span).copied());
        if extra.is_some() || below.is_some() {
            let above = self.tokens_below.entry(parent).or_default();
            for (kind, name) in TOKENS.into_iter().enumerate() {
                let own = extra.and_then(|extra| extra.counters.get(name)).copied().unwrap_or(0.0);
                above[kind] += own.max(below.unwrap_or_default()[kind]);
            }
        }
    }

    /// A span's counters. A span often repeats the token counts of its descendants, so only its excess is
    /// kept.
    pub fn own_counters<'a>(
        &self,
        forest: &'a Forest,
        span: usize,
    ) -> impl Iterator<Item = (Text, f64)> + use<'a> {
        let extra = forest.nodes[span].extra.as_ref();
        let below = extra.and_then(|_| self.tokens_below.get(&span)).copied().unwrap_or_default();
        extra.into_iter().flat_map(|extra| &extra.counters).filter_map(move |(name, &amount)| {
            let repeated =
                TOKENS.iter().position(|tokens| name == tokens).map_or(0.0, |kind| below[kind]);
            (repeated == 0.0 || amount > repeated).then(|| (name.clone(), amount - repeated))
        })
    }
}

/// Orders the spans so that each comes after its parent. A cycle is broken by removing the link that closes
/// it.
fn parents_first(parents: &mut [Option<usize>]) -> Vec<usize> {
    #[derive(Clone, Copy, PartialEq)]
    enum Visit {
        Never,
        OnThePath,
        Done,
    }

    let (mut visits, mut order, mut path) =
        (vec![Visit::Never; parents.len()], Vec::with_capacity(parents.len()), Vec::new());
    for first in 0..parents.len() {
        let mut next = Some(first);
        while let Some(span) = next.filter(|&span| visits[span] == Visit::Never) {
            visits[span] = Visit::OnThePath;
            path.push(span);
            parents[span].take_if(|parent| visits[*parent] == Visit::OnThePath);
            next = parents[span];
        }
        for span in path.drain(..).rev() {
            visits[span] = Visit::Done;
            order.push(span);
        }
    }
    order
}
