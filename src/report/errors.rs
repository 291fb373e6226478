//! Failures and retries, with like errors counted together.

use std::borrow::Cow;
use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::Tone;
use super::document::{Block, Target};
use super::shorten::{bare, is_code, names_code};
use super::{amount, gist, plural, printable, short_label, shorten_all};
use crate::event::{Status, Time};
use crate::model::{LaneId, Problems, Run};

const NO_REASON: &str = "no reason given";
const MOST_KINDS: usize = 8;
const MOST_LABELS: usize = 3;

/// Errors that differ only in ids, paths and timings.
pub(crate) struct Alike {
    pub count: usize,
    /// The first error's message, with `…` in place of each word in which the others differ.
    pub message: String,
    /// The first few lanes that had one.
    pub lanes: Vec<LaneId>,
}

impl Alike {
    pub fn reason(&self) -> &str {
        if self.message.is_empty() { NO_REASON } else { &self.message }
    }
}

/// The key by which errors are grouped: the message's words, with those that vary from lane to lane
/// blanked. Those are the label, paths and words with digits, except for a status or an exit code.
fn shape<'a>(message: &'a str, label: &str) -> Vec<&'a str> {
    let mut before = "";
    let masked = |word: &'a str| {
        let is_label = !label.is_empty() && bare(word) == label;
        let stays = is_code(before, word) && (names_code(before) || !is_label);
        before = word;
        let varies = is_label || word.contains(|c: char| c.is_ascii_digit() || c == '/');
        if varies && !stays { "" } else { word }
    };
    message.split_whitespace().take(64).map(masked).collect()
}

/// Groups similar errors, with the most frequent group first.
pub(crate) fn alike<'a>(run: &Run, errors: impl Iterator<Item = (LaneId, &'a str)>) -> Vec<Alike> {
    let (mut groups, mut by_shape) = (Vec::new(), FxHashMap::default());
    for (lane, message) in errors {
        let index = *by_shape.entry(shape(message, &run.lane(lane).label)).or_insert_with(|| {
            groups.push((
                0,
                message.split_whitespace().map(Cow::from).collect::<Vec<_>>(),
                Vec::new(),
            ));
            groups.len() - 1
        });
        let (count, words, lanes) = &mut groups[index];
        *count += 1;
        for (kept, word) in words.iter_mut().zip(message.split_whitespace()) {
            if *kept != word && !kept.contains('…') {
                // Brackets and commas stay, so that the message still reads.
                *kept = kept
                    .replacen(Some(bare(kept)).filter(|it| !it.is_empty()).unwrap_or(kept), "…", 1)
                    .into();
            }
        }
        if lanes.len() <= MOST_LABELS && !lanes.contains(&lane) {
            lanes.push(lane);
        }
    }
    groups.sort_by_key(|&(count, ..)| Reverse(count));
    let worded = |(count, words, lanes): (usize, Vec<Cow<'_, str>>, _)| Alike {
        count,
        message: words.join(" "),
        lanes,
    };
    groups.into_iter().map(worded).collect()
}

pub(crate) fn like_failures(run: &Run, at: Time) -> Vec<Alike> {
    let failed = Problems::new(run, at).failed().iter();
    alike(run, failed.map(|&lane| (lane, run.lane(lane).error(at).unwrap_or_default())))
}

fn reason(message: &str) -> String {
    Some(gist(message, 400)).filter(|it| !it.is_empty()).unwrap_or(NO_REASON.into())
}

/// A heading and an item for each group. `state` is the filter word that finds these lanes on the
/// dashboard.
fn blocks(
    run: &Run,
    heading: &str,
    state: &'static str,
    tone: Tone,
    groups: &[Alike],
) -> Vec<Block> {
    let line = |Alike { count, message, lanes }: &Alike| {
        let text = if *count == 1 {
            format!("{}: {}", short_label(run, &run.lane(lanes[0]).label, 80), reason(message))
        } else {
            let mut labels = shorten_all(lanes.iter().map(|&it| run.lane(it).label.as_str()), 80);
            labels.dedup();
            if let Some(one_too_many) = labels.get_mut(MOST_LABELS) {
                *one_too_many = "…".into();
            }
            format!("{} × {} ({})", amount(*count as f64), reason(message), labels.join(", "))
        };
        Block::Item(tone, text, Some(Target::Filtered(state, lanes[0])))
    };
    let more = groups.len().saturating_sub(MOST_KINDS);
    let more = (more > 0)
        .then(|| Block::Item(Tone::Faint, format!("and {}", plural(more, "more kind")), None));
    let heading = (!groups.is_empty()).then(|| Block::Heading(heading.into()));
    heading.into_iter().chain(groups.iter().take(MOST_KINDS).map(line)).chain(more).collect()
}

pub(super) fn failures(run: &Run, at: Time) -> Vec<Block> {
    let mut groups = like_failures(run, at);
    if groups.is_empty() {
        // A main lane mostly repeats a branch's error, so it is news only when no branch failed.
        let main = run.groups(at).filter(|(_, group)| group.main).map(|(_, group)| group.lanes[0]);
        groups = alike(run, main.filter_map(|lane| Some((lane, run.lane(lane).error(at)?))));
    }
    // The run's own error, such as a list of items that broke off, is also shown only if no lane has one.
    match run.outcome(at).filter(|outcome| outcome.status == Status::Failed && groups.is_empty()) {
        Some(outcome) => {
            let (name, error) = (printable(run.name(), 80), outcome.error.as_deref());
            let text = format!("{name}: {}", reason(error.unwrap_or_default()));
            vec![Block::Heading("Failed".into()), Block::Item(Tone::Bad, text, None)]
        }
        None => blocks(run, "Failed", "failed", Tone::Bad, &groups),
    }
}

pub(super) fn retried(run: &Run, at: Time) -> Vec<Block> {
    let reasons = (run.lanes())
        .flat_map(|(id, lane)| lane.retries(at).map(move |(_, retry)| (id, retry.reason.as_str())));
    blocks(run, "Retried", "retried", Tone::Warning, &alike(run, reasons))
}
