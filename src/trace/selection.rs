//! Which spans are shown.

use super::forest::{Forest, Node};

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
    /// The span is not work. The text describes it for the report.
    NotWork(&'static str),
}

impl Selection {
    pub fn is_everything(&self) -> bool {
        self.only.is_empty() && self.skip.is_empty() && self.trace.is_none()
    }

    pub(super) fn choose(&self, node: &Node, forest: &Forest) -> Choice {
        let matches = |pattern: &str| {
            let mut texts =
                forest.text(node.category).split(',').map(str::trim).chain([node.name.as_str()]);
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
            node.extra
                .as_ref()
                .and_then(|extra| extra.not_work)
                .map_or(Choice::Kept, Choice::NotWork)
        }
    }
}
