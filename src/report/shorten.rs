//! Shortens users' text without losing its point: where labels differ, and why something failed.

use unicode_segmentation::UnicodeSegmentation;

use super::{amount, duration, printable, width};
use crate::model::{LongBranch, Run};

/// No label is looked at beyond this many columns.
pub(crate) const LONGEST_LABEL: usize = 1000;

/// A label that is named on its own is shortened so as to differ from this many of the run's first labels.
const COMPARED: usize = 32;

/// When the start that labels share is cut out, this many columns of it are kept before the `…`.
const KEPT_START: usize = 4;

/// Shortens `label` to `room` columns, keeping the part where it differs from the `others` on screen. All
/// of them must already be printable.
pub(crate) fn shorten<'a>(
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
    // Keep some text before the point where the labels differ: as much as still lets the label's end fit,
    // and at least a few columns.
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

/// Each of the labels within `room` columns, told apart from the others.
pub(crate) fn shorten_all<'a>(labels: impl Iterator<Item = &'a str>, room: usize) -> Vec<String> {
    let labels: Vec<_> = labels.map(|label| printable(label, LONGEST_LABEL)).collect();
    labels.iter().map(|label| shorten(label, room, labels.iter().map(String::as_str))).collect()
}

/// The label of one of the run's branches, for a sentence.
pub(crate) fn short_label(run: &Run, label: &str, room: usize) -> String {
    let others = run.lanes().map(|(_, lane)| lane.label.as_str());
    let compared = if label.len() > room { COMPARED } else { 0 };
    shorten_all([label].into_iter().chain(others.take(compared)), room).swap_remove(0)
}

/// Shortens an error message to `room` columns. It keeps the status code or, if there is none, the last
/// cause, which is the text after the last colon.
pub(crate) fn gist(reason: &str, room: usize) -> String {
    let reason = printable(reason, LONGEST_LABEL);
    if width(&reason) <= room || room < 4 {
        return printable(&reason, room);
    }
    let (mut start, mut before, mut codes) = (0, "", Vec::new());
    for word in reason.split(' ') {
        codes.extend(is_code(before, word).then_some(start..start + word.len()));
        (start, before) = (start + word.len() + 1, word);
    }
    // An exit status says less than the line of output that follows it.
    codes.retain(|code| !reason[..code.start].ends_with("exit status "));
    let cause = reason.rfind(": ").map(|colon| colon + 2..reason.len());
    let point = codes.pop().or(cause).unwrap_or(0..0);
    if width(&reason[..point.end]) < room {
        return printable(&reason, room);
    }
    // Keep as many words before the main point as still leave room for the rest of the message.
    let word_starts = reason[..point.start].match_indices(' ').map(|(space, _)| space + 1);
    let mut fitting = word_starts.filter(|&start| width(&reason[start..]) < room);
    format!("…{}", printable(&reason[fitting.next().unwrap_or(point.start)..], room - 1))
}

/// Whether a word of an error, which follows the word `before`, is an HTTP status or an exit code.
pub(super) fn is_code(before: &str, word: &str) -> bool {
    bare(word).parse::<u16>().is_ok_and(|code| (400..600).contains(&code) || names_code(before))
}

pub(super) fn names_code(word: &str) -> bool {
    let names = ["status", "code", "signal", "error", "exit", "http"];
    names.iter().any(|name| bare(word).eq_ignore_ascii_case(name))
}

pub(super) fn bare(word: &str) -> &str {
    word.trim_matches(|c: char| !c.is_alphanumeric())
}

/// Names branches with their lengths, such as `a (9.0s) and b (8.0s)`. After the first `most`, the rest are
/// only counted.
pub(super) fn named(run: &Run, branches: &[LongBranch], most: usize) -> String {
    let labels = match branches {
        [only] => vec![short_label(run, &only.label, 60)],
        _ => shorten_all(branches.iter().take(most).map(|it| it.label.as_str()), 40),
    };
    let name = |(label, it): (String, &LongBranch)| format!("{label} ({})", duration(it.length));
    let mut names: Vec<_> = labels.into_iter().zip(branches).map(name).collect();
    names.extend(
        (branches.len() > most).then(|| format!("{} more", amount((branches.len() - most) as f64))),
    );
    match names.split_last() {
        Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
        _ => names.concat(),
    }
}
