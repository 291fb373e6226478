use std::collections::BTreeMap;

use super::{Id, Text, Time};

/// A span of another program. Lanes, fan-outs and retries are inferred from all of them.
///
/// A span may be reported while it is open, and again when it has ended.
#[derive(Debug, Clone, Default, PartialEq)]
#[cfg_attr(feature = "dashboard", derive(serde::Deserialize), serde(default))]
#[non_exhaustive]
pub struct Span {
    /// Its trace. A span with none is this program's own, and on the clock of its events.
    pub trace: Text,
    /// Unique in its trace.
    pub id: Text,
    /// The id of the span around it, or empty.
    pub parent: Text,
    /// Its lane's label.
    pub name: Text,
    /// The process that it ran in.
    pub worker: Text,
    /// When it began.
    pub start: Time,
    /// `None` while it is open.
    pub end: Option<Time>,
    /// Present if it failed.
    pub error: Option<Text>,
    /// Amounts such as tokens.
    pub counters: BTreeMap<Text, f64>,
    /// Retries that it reported itself.
    pub retries: Vec<SpanRetry>,
    /// Siblings that name the same thing here are the steps of one lane.
    pub part_of: Text,
    /// The branch of the runtime in which it began.
    pub inside: Option<Id>,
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

/// What a group of spans was inferred to be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Grouping {
    /// They overlap, so they count as a fan-out.
    Overlap,
    /// They ran one after another, and are no fan-out.
    InTurn,
}

/// Where a run's spans came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "dashboard", derive(serde::Serialize), serde(rename_all = "lowercase"))]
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
}
