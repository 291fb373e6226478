//! Tells apart siblings of the same name, by the attribute in which they differ.

use compact_str::format_compact;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::event::Text;
use crate::trace::Forest;

/// How many of the siblings are read to choose the attribute.
const SAMPLE: usize = 64;

/// New labels for the `siblings` that share a name: the name, followed by a value that tells them apart.
pub(super) fn told_apart(
    forest: &Forest,
    siblings: impl Iterator<Item = usize>,
) -> FxHashMap<usize, Text> {
    let (mut by_name, mut labels) = (FxHashMap::<_, Vec<usize>>::default(), FxHashMap::default());
    for span in siblings.filter(|&span| !forest.nodes[span].attributes.is_empty()) {
        by_name.entry(&forest.nodes[span].name).or_default().push(span);
    }
    for (name, spans) in by_name.into_iter().filter(|(_, spans)| spans.len() > 1) {
        let Some(key) = telling_key(forest, &spans) else { continue };
        let value = |&span: &usize| {
            Some((span, forest.attributes_of(span).iter().find(|it| it.0 == key)?.1.as_str()))
        };
        let shared = shared_folders(spans.iter().filter_map(value).map(|(_, value)| value));
        for (span, value) in spans.iter().filter_map(value) {
            // The path of a URL keeps its first slash, as people write it.
            let rest = &value[shared - usize::from(shared > 0 && value.contains("://"))..];
            labels.extend((!name.contains(rest)).then(|| (span, format_compact!("{name} {rest}"))));
        }
    }
    labels
}

/// Among the keys whose values may be shown, the one with the most distinct values. Paths count double, since
/// a path tells the reader more than an id.
fn telling_key(forest: &Forest, spans: &[usize]) -> Option<u32> {
    let mut values = FxHashMap::<u32, FxHashSet<&str>>::default();
    for (key, value) in spans.iter().take(SAMPLE).flat_map(|&span| forest.attributes_of(span)) {
        if !forest.text(*key).ends_with('#') {
            values.entry(*key).or_default().insert(value);
        }
    }
    let worth = |(key, values): &(&u32, &FxHashSet<&str>)| {
        let is_path = values.iter().all(|value| value.contains(['/', '.']));
        (values.len() * if is_path { 2 } else { 1 }, std::cmp::Reverse(**key))
    };
    values.iter().filter(|(_, values)| values.len() > 1).max_by_key(worth).map(|(key, _)| *key)
}

/// The length in bytes of the leading folders that all the values share.
fn shared_folders<'a>(mut values: impl Iterator<Item = &'a str>) -> usize {
    let first = values.next().unwrap_or_default().as_bytes();
    let alike = |most: usize, value: &str| {
        first[..most].iter().zip(value.bytes()).take_while(|(a, b)| *a == b).count()
    };
    first[..values.fold(first.len(), alike)]
        .iter()
        .rposition(|&byte| byte == b'/')
        .map_or(0, |slash| slash + 1)
}
