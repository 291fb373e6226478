//! Which spans are shown.

use super::forest::{Forest, Node};

/// The category of the slices in an export that are not work.
pub(crate) const WAITING: &str = "fanview.waiting";
/// The category of the one slice that gives an export its wall time.
pub(crate) const WHOLE_RUN: &str = "fanview.run";

/// Spans that are not work, each by name or category, with what a warning calls them.
const NOT_WORK: [(&str, &str); 7] = [
    ("worker_idle", "Ray's idle time"),
    ("Total *", "clang's totals"),
    ("Source", "clang's second view of its parsing"),
    ("critical path component", "Bazel's critical path"),
    ("gc notification", "Bazel's collector pauses"),
    (WAITING, "queueing and other waits"),
    (WHOLE_RUN, "the run itself"),
];

#[derive(Debug, Clone, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args), command(about = None, long_about = None, next_help_heading = "For traces"))]
pub(crate) struct Selection {
    /// Keep only the spans with this name or category; * at its end matches any rest
    #[cfg_attr(feature = "cli", arg(long, value_name = "NAME"))]
    only: Vec<String>,
    /// Leave out the spans with this name or category
    #[cfg_attr(feature = "cli", arg(long, value_name = "NAME"))]
    skip: Vec<String>,
    /// Keep only the trace whose id starts with this
    #[cfg_attr(feature = "cli", arg(long, value_name = "ID"))]
    trace: Option<String>,
}

pub(super) enum Choice {
    Kept,
    Unwanted,
    /// With what to call it.
    NotWork(&'static str),
}

impl Selection {
    pub fn is_everything(&self) -> bool {
        self.only.is_empty() && self.skip.is_empty() && self.trace.is_none()
    }

    pub(super) fn choose(&self, node: &Node, forest: &Forest) -> Choice {
        let matches = |pattern: &str| {
            let mut texts = [node.name.as_str(), forest.text(node.category)].into_iter();
            texts.any(|text| {
                pattern.strip_suffix('*').map_or(text == pattern, |start| text.starts_with(start))
            })
        };
        let trace = forest.text(node.trace);
        let other_trace = self.trace.as_ref().is_some_and(|id| {
            !trace.get(..id.len()).is_some_and(|start| start.eq_ignore_ascii_case(id))
        });
        if other_trace || self.skip.iter().any(|pattern| matches(pattern)) {
            Choice::Unwanted
        } else if !self.only.is_empty() {
            if self.only.iter().any(|pattern| matches(pattern)) {
                Choice::Kept
            } else {
                Choice::Unwanted
            }
        } else {
            // Only profilers write these. A service's span may well be called "Total price".
            let from_profiler = NOT_WORK.iter().filter(|_| trace.is_empty());
            from_profiler
                .into_iter()
                .find(|(pattern, _)| matches(pattern))
                .map_or(Choice::Kept, |(_, what)| Choice::NotWork(what))
        }
    }
}
