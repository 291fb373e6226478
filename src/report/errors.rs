//! Failures and retries, with like errors counted together.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::document::{Block, Tone};
use super::{amount, plural, printable};
use crate::event::{Status, Time};
use crate::model::{Problems, Run};

const MOST_KINDS: usize = 8;
const MOST_LABELS: usize = 3;

struct Alike<'a> {
    count: usize,
    /// The first message, with the words in which others differ as `…`.
    words: Vec<&'a str>,
    labels: Vec<&'a str>,
}

/// Words with digits are ids and timings, unless they are a status or an exit code.
fn shape<'a>(message: &'a str, label: &str) -> Vec<&'a str> {
    let mut before = "";
    let masked = |word: &'a str| {
        let bare = word.trim_matches(|c: char| !c.is_alphanumeric());
        let named = ["status", "code", "signal", "error", "exit", "http"]
            .iter()
            .any(|name| before.eq_ignore_ascii_case(name));
        let is_code = bare
            .parse::<u16>()
            .is_ok_and(|code| named || (400..600).contains(&code) && bare != label);
        before = bare;
        let varies = word.contains(|c: char| c.is_ascii_digit() || c == '/')
            || !label.is_empty() && bare == label;
        if varies && !is_code { "" } else { word }
    };
    message.split_whitespace().take(64).map(masked).collect()
}

/// Most frequent first. Each error is a label and a message.
fn group<'a>(errors: impl Iterator<Item = (&'a str, &'a str)>) -> Vec<Alike<'a>> {
    let (mut groups, mut by_shape) = (Vec::new(), FxHashMap::default());
    for (label, message) in errors {
        let index = *by_shape.entry(shape(message, label)).or_insert_with(|| {
            groups.push(Alike {
                count: 0,
                words: message.split_whitespace().collect(),
                labels: Vec::new(),
            });
            groups.len() - 1
        });
        let group = &mut groups[index];
        group.count += 1;
        for (kept, word) in group.words.iter_mut().zip(message.split_whitespace()) {
            if *kept != word {
                *kept = "…";
            }
        }
        if group.labels.len() <= MOST_LABELS && !group.labels.contains(&label) {
            group.labels.push(label);
        }
    }
    groups.sort_by_key(|group| Reverse(group.count));
    groups
}

fn blocks(heading: String, tone: Tone, groups: &[Alike<'_>]) -> Vec<Block> {
    let line = |group: &Alike<'_>| {
        let message = match printable(&group.words.join(" "), 400) {
            message if message.is_empty() => "no reason given".into(),
            message => message,
        };
        let mut labels: Vec<_> = group.labels.iter().map(|label| printable(label, 80)).collect();
        if let Some(one_too_many) = labels.get_mut(MOST_LABELS) {
            *one_too_many = "…".into();
        }
        Block::Item(
            tone,
            match group.count {
                1 => format!("{}: {message}", labels[0]),
                count => format!("{} × {message} ({})", amount(count as f64), labels.join(", ")),
            },
        )
    };
    let more = groups.len().saturating_sub(MOST_KINDS);
    let more =
        (more > 0).then(|| Block::Item(Tone::Faint, format!("and {}", plural(more, "more kind"))));
    let heading = (!groups.is_empty()).then_some(Block::Heading(heading));
    heading.into_iter().chain(groups.iter().take(MOST_KINDS).map(line)).chain(more).collect()
}

pub(super) fn failures(run: &Run, at: Time) -> Vec<Block> {
    let mut failed: Vec<_> =
        Problems::new(run, at).failed().iter().map(|&lane| run.lane(lane)).collect();
    if failed.is_empty() {
        // A main lane mostly repeats a branch's error, so it is news only when no branch failed.
        let main = run
            .groups(at)
            .filter(|(_, group)| group.main)
            .map(|(_, group)| run.lane(group.lanes[0]));
        failed.extend(main.filter(|lane| lane.error(at).is_some()));
    }
    let errors =
        failed.iter().map(|lane| (lane.label.as_str(), lane.error(at).unwrap_or_default()));
    // Likewise the run's own error, such as a list of items that broke off.
    let of_run =
        run.outcome(at).filter(|outcome| outcome.status == Status::Failed && failed.is_empty());
    let of_run = of_run.map(|outcome| (run.name(), outcome.error.as_deref().unwrap_or_default()));
    blocks("Failed".into(), Tone::Bad, &group(errors.chain(of_run)))
}

pub(super) fn retried(run: &Run, at: Time) -> Vec<Block> {
    let reasons = run.lanes().flat_map(|(_, lane)| {
        lane.retries(at).map(|(_, retry)| (lane.label.as_str(), retry.reason.as_str()))
    });
    blocks("Retried".into(), Tone::Warning, &group(reasons))
}
