//! Other programs' spans. Every source fills one [`Forest`], and `infer` turns that into events.

mod attributes;
mod branch_log;
mod forest;
mod infer;
mod install;
mod layer;
mod selection;
mod verdict;

pub(crate) use attributes::{Attributes, Role, fit_to_show, hash};
pub(crate) use branch_log::with_branch_logs;
pub use branch_log::{BranchLog, log_layer};
pub(crate) use forest::{Extra, Forest, Node};
pub(crate) use infer::{Remarks, Sketcher};
pub(crate) use install::install_at_first_span;
pub(crate) use layer::SpanSink;
pub use layer::span_layer;
pub(crate) use selection::Selection;
pub(crate) use verdict::Verdict;
