use std::collections::BTreeMap;

use super::{Id, Text, Time};

/// A span of another program. Lanes, fan-outs and retries are inferred from all of them.
///
/// A span may be reported while it is open, and again when it has ended.
#[derive(Debug, Clone, Default, PartialEq)]
#[cfg_attr(feature = "dashboard", derive(serde::Deserialize), serde(default))]
#[non_exhaustive]
pub struct Span {
    /// Where it came from. See [`Span::origin`].
    pub from: Option<Format>,
    /// Its trace, if its source has traces.
    pub trace: Text,
    /// Unique in its trace.
    pub id: Text,
    /// The id of the span around it, or empty.
    pub parent: Text,
    /// Its lane's label.
    pub name: Text,
    /// The process that it ran in.
    pub worker: Text,
    /// The program, of which that process may be one of many.
    pub service: Text,
    /// What tells it from other calls of its name. A value that must not be shown is a hash, under a key that ends in `#`.
    pub attributes: BTreeMap<Text, Text>,
    /// When it began.
    pub start: Time,
    /// `None` while it is open.
    pub end: Option<Time>,
    /// Present if it failed.
    pub error: Option<Text>,
    /// It was stopped from outside.
    pub cancelled: bool,
    /// More about its error, such as a traceback.
    pub details: Text,
    /// Amounts such as tokens.
    pub counters: BTreeMap<Text, f64>,
    /// Retries that it reported itself.
    pub retries: Vec<SpanRetry>,
    /// Siblings that name the same thing here are the steps of one lane.
    pub part_of: Text,
    /// The branch of the runtime in which it began.
    pub inside: Option<Id>,
}

impl Span {
    /// Moves all its times.
    pub fn shift(&mut self, by: Time) {
        for t in [&mut self.start]
            .into_iter()
            .chain(&mut self.end)
            .chain(self.retries.iter_mut().map(|retry| &mut retry.t))
        {
            *t += by;
        }
    }

    /// Where it came from.
    pub fn origin(&self) -> Format {
        // A span that does not say is from a log of the first release, or was written by hand.
        self.from.unwrap_or(if self.trace.is_empty() { Format::Tracing } else { Format::Otlp })
    }
}

/// A failed attempt within a [`Span`].
#[derive(Debug, Clone, Default, PartialEq)]
#[cfg_attr(feature = "dashboard", derive(serde::Deserialize), serde(default))]
#[non_exhaustive]
pub struct SpanRetry {
    /// When it failed.
    pub t: Time,
    /// How long until the next began.
    pub backoff: Time,
    /// Why it failed.
    pub reason: Text,
}

/// What a group of branches is, where it is not simply a fan-out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Grouping {
    /// They overlap, so they count as a fan-out.
    Overlap,
    /// They ran one after another, and are no fan-out.
    InTurn,
    /// They may wait for each other in ways that no event shows, as the steps of a build do.
    Dependent,
}

/// What a run of another program was read from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(
    feature = "dashboard",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum Format {
    /// OpenTelemetry's protocol.
    Otlp,
    /// Jaeger's JSON.
    Jaeger,
    /// Chrome's Trace Event JSON.
    Chrome,
    /// The `tracing` layer.
    Tracing,
    /// A command that fanview runs or watches.
    Inside,
    /// The jobs of a run of GitHub Actions.
    GithubActions,
    /// A `.ninja_log`.
    Ninja,
    /// The output of `go test -json`.
    GoTest,
}

impl Format {
    /// Whether it gives spans, from which fan-outs and retries have to be inferred.
    pub fn has_spans(self) -> bool {
        matches!(self, Self::Otlp | Self::Jaeger | Self::Chrome) || self.is_on_run_clock()
    }

    /// Whether its spans are on the clock of their run's events. Any others are on Unix time.
    pub fn is_on_run_clock(self) -> bool {
        matches!(self, Self::Tracing | Self::Inside)
    }
}
