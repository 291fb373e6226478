use std::collections::BTreeMap;

use super::{Id, Text, Time};

/// A span of another program. Lanes, fan-outs and retries are inferred from all of a run's spans together.
///
/// A span may be reported while it is open, and again when it has ended.
#[derive(Debug, Clone, Default, PartialEq)]
#[cfg_attr(feature = "dashboard", derive(serde::Serialize, serde::Deserialize), serde(default))]
#[non_exhaustive]
pub struct Span {
    /// Where it came from, if its log says.
    #[cfg_attr(feature = "dashboard", serde(skip_serializing_if = "is_default"))]
    pub from: Option<Format>,
    /// Its trace, if its source has traces.
    #[cfg_attr(feature = "dashboard", serde(skip_serializing_if = "is_default"))]
    pub trace: Text,
    /// Unique in its trace.
    pub id: Text,
    /// The id of the span around it, or empty.
    #[cfg_attr(feature = "dashboard", serde(skip_serializing_if = "is_default"))]
    pub parent: Text,
    /// Its lane's label.
    pub name: Text,
    /// The process that it ran in.
    #[cfg_attr(feature = "dashboard", serde(skip_serializing_if = "is_default"))]
    pub worker: Text,
    /// The service that it ran in. One service may have many processes.
    #[cfg_attr(feature = "dashboard", serde(skip_serializing_if = "is_default"))]
    pub service: Text,
    /// The attributes that distinguish this span from others of the same name. A value that must not be
    /// shown is stored as a hash, under a key that ends in `#`.
    #[cfg_attr(feature = "dashboard", serde(skip_serializing_if = "is_default"))]
    pub attributes: BTreeMap<Text, Text>,
    /// When it began.
    pub start: Time,
    /// `None` while it is open.
    #[cfg_attr(feature = "dashboard", serde(skip_serializing_if = "is_default"))]
    pub end: Option<Time>,
    /// Present if it failed.
    #[cfg_attr(feature = "dashboard", serde(skip_serializing_if = "is_default"))]
    pub error: Option<Text>,
    /// It was stopped from outside.
    #[cfg_attr(feature = "dashboard", serde(skip_serializing_if = "is_default"))]
    pub cancelled: bool,
    /// More about its error, such as a traceback.
    #[cfg_attr(feature = "dashboard", serde(skip_serializing_if = "is_default"))]
    pub details: Text,
    /// Amounts such as tokens.
    #[cfg_attr(feature = "dashboard", serde(skip_serializing_if = "is_default"))]
    pub counters: BTreeMap<Text, f64>,
    /// Retries that it reported itself.
    #[cfg_attr(feature = "dashboard", serde(skip_serializing_if = "is_default"))]
    pub retries: Vec<SpanRetry>,
    /// Sibling spans that have the same value here are shown as the steps of one lane.
    #[cfg_attr(feature = "dashboard", serde(skip_serializing_if = "is_default"))]
    pub part_of: Text,
    /// The branch of the runtime in which it began.
    #[cfg_attr(feature = "dashboard", serde(skip_serializing_if = "is_default"))]
    pub inside: Option<Id>,
}

#[cfg(feature = "dashboard")]
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Span {
    /// Moves all its times.
    pub(crate) fn shift(&mut self, by: Time) {
        for t in [&mut self.start]
            .into_iter()
            .chain(&mut self.end)
            .chain(self.retries.iter_mut().map(|retry| &mut retry.t))
        {
            *t += by;
        }
    }

    /// Where it came from.
    pub(crate) fn origin(&self) -> Format {
        // `from` is missing in older logs and in logs written by hand, so the format is guessed.
        self.from.unwrap_or(if self.trace.is_empty() { Format::Tracing } else { Format::Otlp })
    }
}

/// A failed attempt within a [`Span`].
#[derive(Debug, Clone, Default, PartialEq)]
#[cfg_attr(feature = "dashboard", derive(serde::Serialize, serde::Deserialize), serde(default))]
#[non_exhaustive]
pub struct SpanRetry {
    /// When it failed.
    pub t: Time,
    /// How long it was until the next attempt began.
    pub backoff: Time,
    /// Why it failed.
    pub reason: Text,
}

/// What a group of branches is, where it is not simply a fan-out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(
    feature = "dashboard",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum Grouping {
    /// The branches overlap in time, so they count as a fan-out.
    Overlap,
    /// The branches ran one after another, so they are not a fan-out.
    InTurn,
    /// The branches may wait for each other in ways that no event shows, as the steps of a build do.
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
    pub(crate) fn has_spans(self) -> bool {
        matches!(self, Self::Otlp | Self::Jaeger | Self::Chrome) || self.is_on_run_clock()
    }

    /// Whether this format's spans use the same clock as the run's events. Other formats use Unix time.
    pub(crate) fn is_on_run_clock(self) -> bool {
        matches!(self, Self::Tracing | Self::Inside)
    }
}
