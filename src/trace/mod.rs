//! Where fanview meets `tracing`.

mod branch_log;

pub(crate) use branch_log::with_branch_logs;
pub use branch_log::{BranchLog, log_layer};
