//! Shortens labels so that the part in which they differ stays in view.

use unicode_segmentation::UnicodeSegmentation;

use crate::report::{printable, width};

/// No label is looked at beyond this many columns.
pub(super) const LONGEST: usize = 1000;

/// Of the shared start, this many columns stay when it is cut.
const KEPT_START: usize = 4;

/// `label` within `room` columns. It and the `others` on screen are already printable.
pub(super) fn shorten<'a>(
    label: &str,
    room: usize,
    others: impl Iterator<Item = &'a str>,
) -> String {
    if width(label) <= room {
        return label.into();
    }
    let shared = |other: &str| label.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
    let differs_at = others.filter(|other| *other != label).map(shared).max().unwrap_or(0);
    let graphemes: Vec<_> = label.grapheme_indices(true).collect();
    let differing = graphemes.partition_point(|&(at, _)| at <= differs_at).saturating_sub(1);
    if width(&label[..graphemes[differing].0]) + 4 < room || room < 6 {
        return printable(label, room);
    }
    let start =
        if room >= 4 * KEPT_START { printable(label, KEPT_START + 1) } else { "…".into() };
    let left = room - width(&start);
    // Back from where they differ: as far as keeps the end in view, and at least a little.
    let rest = width(&label[graphemes[differing].0..]);
    let mut lead = left.saturating_sub(rest).max((left / 3).min(6));
    let earlier = graphemes[..differing].iter().rev();
    let from = earlier
        .take_while(|(_, grapheme)| {
            lead.checked_sub(width(grapheme)).map(|left| lead = left).is_some()
        })
        .last();
    start + &printable(&label[from.unwrap_or(&graphemes[differing]).0..], left)
}
