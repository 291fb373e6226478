//! Reads back what `fanview export` adds to a Chrome trace: which slices are one lane, and how it ended.

use std::collections::BTreeMap;

use crate::event::{SpanRetry, Status, Text, Time};
use crate::trace::{Extra, Node};

/// The category of the one slice that gives an export its wall time.
pub(crate) const WHOLE_RUN: &str = "fanview.run";
/// The category of the slices that are not work.
pub(crate) const WAITING: &str = "fanview.waiting";
/// The category of the slices in which a lane worked.
pub(crate) const ATTEMPT: &str = "attempt";
/// The category of the slices whose work a retry threw away.
pub(crate) const FAILED_ATTEMPT: &str = "failed attempt";

/// The arguments that an export gives a slice.
#[derive(Default)]
pub(super) struct Arguments {
    pub lane: Option<u64>,
    pub status: Text,
    pub retried: Option<Text>,
}

/// The lanes of an export, by number. Each is gathered from its slices, in time order.
#[derive(Default)]
pub(super) struct Lanes(BTreeMap<u64, Node>);

impl Lanes {
    /// Adds the next stretch of a lane's work.
    pub fn add(&mut self, lane: u64, mut slice: Node, arguments: Arguments) {
        let mut extra = slice.extra.take().unwrap_or_default();
        if let Some(Node { start, end, extra: before, .. }) = self.0.remove(&lane) {
            let (before, stopped) = (before.unwrap_or_default(), end.unwrap_or(slice.start));
            (extra.retries, extra.waits) = (before.retries, before.waits);
            match extra.retries.last_mut().filter(|retry| retry.t == stopped) {
                Some(retry) => retry.backoff = slice.start - stopped,
                None => extra.waits.push((stopped, slice.start)),
            }
            slice.start = start;
        }
        let retry = arguments.retried.zip(slice.end);
        extra.retries.extend(retry.map(|(reason, t)| SpanRetry { t, backoff: Time::ZERO, reason }));
        slice.extra = Some(extra);
        apply_status(&mut slice, &arguments.status);
        self.0.insert(lane, slice);
    }

    pub fn into_nodes(self) -> impl Iterator<Item = Node> {
        self.0.into_values()
    }
}

pub(super) fn apply_status(node: &mut Node, status: &str) {
    let extra: &mut Extra = node.extra.get_or_insert_default();
    match status {
        "unfinished" => extra.open_until = node.end.take(),
        word => extra.status = Status::from_word(word).or(extra.status),
    }
}
