//! Other programs' spans. Every source fills one [`Forest`], and `infer` turns that into events.

mod branch_log;
mod chrome;
mod exported;
mod forest;
mod infer;
mod jaeger;
mod json;
mod layer;
mod otlp;
#[cfg(feature = "cli")]
mod protobuf;
#[cfg(feature = "cli")]
pub(crate) mod receiver;
mod selection;

pub(crate) use branch_log::with_branch_logs;
pub use branch_log::{BranchLog, log_layer};
pub(crate) use exported::{ATTEMPT, FAILED_ATTEMPT};
pub(crate) use forest::Forest;
pub use layer::span_layer;
pub(crate) use layer::{SpanSink, install_if_none};
pub(crate) use selection::{Selection, WAITING, WHOLE_RUN};

use crate::event::Format;

/// Reads a trace file. Returns what was wrong with it, if anything; the spans before that are kept.
pub(crate) fn import(format: Format, text: &str, forest: &mut Forest) -> Option<String> {
    let mut add = |span| match span {
        Some(span) => forest.add(span),
        None => forest.timeless += 1,
    };
    let fault = match format {
        Format::Jaeger => jaeger::read(text, &mut add),
        Format::Otlp | Format::Tracing => otlp::read(text, &mut add),
        Format::Chrome => chrome::read(text, forest),
    };
    let skipped = (forest.timeless > 0)
        .then(|| format!("spans with no start time were skipped ({})", forest.timeless));
    [fault, skipped].into_iter().flatten().reduce(|fault, skipped| format!("{fault}; {skipped}"))
}
