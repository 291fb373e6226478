//! Which spans are further attempts at the same call.
//!
//! A retry has the same name, trace and service as the failed span, and the same value for each of that
//! span's attributes. Every span that matches in this way must follow a failure. If a matching span overlaps
//! another or follows a success, they are different items that look alike, and the failure stays a failure.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::tree::Tree;
use crate::event::is_hand_over;
use crate::trace::Forest;

/// Among failed siblings of one name, only this many different sets of attribute keys are examined.
const MOST_KEY_SETS: usize = 4;

/// Maps each retry among the `siblings` to the failed span that it repeats. The `siblings` must be in the
/// order they began.
pub(super) fn repeated(
    forest: &Forest,
    tree: &Tree,
    siblings: &[usize],
) -> FxHashMap<usize, usize> {
    let has_failed = |span: usize| {
        let node = &forest.nodes[span];
        node.end.is_some()
            && node.extra.as_ref().is_some_and(|it| {
                it.error.is_some() && it.status.is_none() && it.part_of.is_empty()
            })
    };
    let kind = |span: usize| {
        (&forest.nodes[span].name, forest.nodes[span].trace, forest.nodes[span].service)
    };
    let mut alike: FxHashMap<_, Vec<usize>> =
        siblings.iter().filter(|&&it| has_failed(it)).map(|&it| (kind(it), Vec::new())).collect();
    let mut repeats = FxHashMap::default();
    if alike.is_empty() {
        return repeats;
    }
    for &span in siblings {
        alike.entry(kind(span)).and_modify(|spans| spans.push(span));
    }
    let follows = |before: usize, next: usize| {
        let length = |span: usize| tree.reach[span] - tree.begin[span];
        has_failed(before)
            && is_hand_over(tree.reach[before] - tree.begin[next], length(before), length(next))
    };
    let keys_of =
        |span: usize| forest.attributes_of(span).iter().map(|(key, _)| *key).collect::<Vec<_>>();
    for spans in alike.values().filter(|spans| spans.len() > 1) {
        let mut key_sets = Vec::new();
        for keys in spans.iter().filter(|&&span| has_failed(span)).map(|&span| keys_of(span)) {
            key_sets.extend(
                (key_sets.len() < MOST_KEY_SETS && !key_sets.contains(&keys)).then_some(keys),
            );
        }
        for keys in key_sets {
            let mut calls = FxHashMap::<u64, Vec<usize>>::default();
            for &span in spans {
                let value = |key: &u32| {
                    forest.attributes_of(span).iter().find(|it| it.0 == *key).map(|it| &it.1)
                };
                calls
                    .entry(FxBuildHasher.hash_one(keys.iter().map(value).collect::<Vec<_>>()))
                    .or_default()
                    .push(span);
            }
            let is_one_call = |call: &&Vec<usize>| {
                keys_of(call[0]) == keys && call.windows(2).all(|it| follows(it[0], it[1]))
            };
            repeats.extend(
                calls
                    .values()
                    .filter(is_one_call)
                    .flat_map(|call| call.windows(2).map(|it| (it[1], it[0]))),
            );
        }
    }
    repeats
}
