//! Gives spans the parents that their instrumentation failed to name, so that no time counts twice.

use rustc_hash::FxHashMap;

use crate::event::{Time, is_hand_over};
use crate::trace::attributes::TOKENS;
use crate::trace::{Forest, Node};

/// Adopted spans go under the innermost span around them only if they have at most this many kinds of name.
/// Otherwise they all go under the outermost, which bounds the search.
const MOST_NAMES: usize = 8;
const MOST_LEVELS: usize = 64;

fn end(node: &Node) -> Time {
    node.end.unwrap_or(Time::MAX)
}

/// The first word of a span's name. That leaves out what tells it from its siblings, such as the `7` in `job
/// 7`.
fn kind(node: &Node) -> &str {
    node.name.split(' ').next().unwrap_or_default()
}

/// Finds a parent for spans that lost theirs, as happens when a task or a thread pool does not pass on the
/// current span. If one root span encloses all the other roots and has a different name, they are put inside
/// it. Returns a note on what was corrected.
pub(super) fn adopt_lost(
    forest: &Forest,
    kept: &[bool],
    parents: &mut [Option<usize>],
) -> Option<String> {
    // A profile of threads never names parents, so nothing was lost: each thread's root span is real work.
    let nodes = Some(&forest.nodes).filter(|_| forest.names_parents())?;
    let is_root = |&span: &usize| {
        let node = &nodes[span];
        kept[span]
            && node.parent.is_none()
            && node.extra.as_ref().is_none_or(|it| it.inside.is_none())
    };
    let roots = || (0..nodes.len()).filter(is_root);
    let outer =
        roots().min_by_key(|&span| (nodes[span].start, std::cmp::Reverse(end(&nodes[span]))))?;
    let mut by_kind = FxHashMap::<_, Vec<usize>>::default();
    for span in roots().filter(|&span| span != outer) {
        let (node, outer) = (&nodes[span], &nodes[outer]);
        if end(node) > end(outer) || kind(node) == kind(outer) || node.worker != outer.worker {
            return None;
        }
        by_kind.entry(kind(node)).or_default().push(span);
    }
    // A fan-out that lost its parent has several spans of one kind. Without any, these are just different
    // calls that were started together, and they stay at the top.
    by_kind.values().find(|spans| spans.len() > 1)?;
    let mut children = FxHashMap::<usize, Vec<usize>>::default();
    for (span, parent) in
        parents.iter().enumerate().filter_map(|(span, parent)| Some((span, (*parent)?)))
    {
        children.entry(parent).or_default().extend(kept[span].then_some(span));
    }
    for (name, spans) in &by_kind {
        let (from, to) = spans.iter().fold((Time::MAX, Time::MIN), |all, &it| {
            (all.0.min(nodes[it].start), all.1.max(end(&nodes[it])))
        });
        let only_one_around = |parent: &usize| {
            let is_around = |&&it: &&usize| {
                nodes[it].start <= from && end(&nodes[it]) >= to && kind(&nodes[it]) != *name
            };
            let mut around = children
                .get(parent)
                .filter(|_| by_kind.len() <= MOST_NAMES)?
                .iter()
                .filter(is_around);
            around.next().copied().filter(|_| around.next().is_none())
        };
        let innermost =
            std::iter::successors(Some(outer), only_one_around).take(MOST_LEVELS).last();
        for &span in spans {
            parents[span] = innermost;
        }
    }
    let count: usize = by_kind.values().map(Vec::len).sum();
    Some(format!(
        "{count} spans with no parent are taken to be inside `{}`, which encloses them all",
        nodes[outer].name
    ))
}

/// A framework and the SDK under it may each record one call to a model: under two names, at the same
/// time, with the same tokens. The inner one is put inside the outer. Returns what was corrected.
pub(super) fn nest_doubles(
    forest: &Forest,
    kept: &[bool],
    parents: &mut [Option<usize>],
) -> Option<String> {
    let nodes = &forest.nodes;
    let with_tokens = |(span, node): (usize, &Node)| {
        let counters = &node.extra.as_ref().filter(|_| kept[span] && node.end.is_some())?.counters;
        let tokens = TOKENS.map(|name| counters.get(name).copied().unwrap_or(0.0) as u64);
        (tokens != [0, 0]).then_some(((node.trace, tokens), node.start, span))
    };
    let mut calls: Vec<_> = nodes.iter().enumerate().filter_map(with_tokens).collect();
    calls.sort_unstable();
    let (mut count, mut taken) = (0, usize::MAX);
    for pair in calls.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
        let (outer, inner) = (pair[0].2, pair[1].2);
        let (a, b) = (&nodes[outer], &nodes[inner]);
        let apart = (b.start - a.start) + (end(a).max(end(b)) - end(a).min(end(b)));
        let is_inside = |span: usize, other: usize| {
            let mut ancestors = std::iter::successors(parents[span], |&it| parents[it]).enumerate();
            ancestors.any(|(level, it)| it == other || level == MOST_LEVELS)
        };
        if outer != taken
            && a.name != b.name
            && is_hand_over(apart, end(a) - a.start, end(b) - b.start)
            && !is_inside(inner, outer)
            && !is_inside(outer, inner)
        {
            (parents[inner], taken, count) = (Some(outer), inner, count + 1);
        }
    }
    (count > 0).then(|| format!("calls that two libraries both recorded count once ({count})"))
}
