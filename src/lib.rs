//! See a fan-out as live lanes in the terminal, and learn why it took so long.
//!
//! | To | Use |
//! |---|---|
//! | run a list through an async closure | [`fan_out`] |
//! | build a typed graph with fan-outs, joins and pauses | [`Task`] |
//! | share limits and rates between fan-outs and calls | [`Budget`] |
//! | label, log and count from inside a branch | [`branch`] |
//! | follow its events yourself | [`observe`] |
#![cfg_attr(
    feature = "dashboard",
    doc = "| see it on the dashboard, and record it | [`watch`] |\n\
           | test it with no terminal | [`capture`], [`Snapshot`], [`Run::figures`] |\n\
           | draw it in your own ratatui application | [`Lanes`] |"
)]
//!
//! With `default-features = false` only the runtime is built. The feature `dashboard` adds
//! watching, recording and snapshots, `checkpoint` the saving of results, and `cli` both and the
//! `fanview` command.

#![cfg_attr(
    not(feature = "cli"),
    allow(dead_code, unused_imports, reason = "parts serve only the command")
)]

// The demos are built into the command as they are, and call this crate by its name.
#[cfg(feature = "cli")]
extern crate self as fanview;

pub mod event;
mod runtime;
mod system;

pub use runtime::*;

#[cfg(feature = "dashboard")]
mod import;
#[cfg(feature = "dashboard")]
mod live;
#[cfg(feature = "dashboard")]
mod load;
#[cfg(feature = "dashboard")]
mod log;
#[cfg(feature = "dashboard")]
mod model;
#[cfg(feature = "dashboard")]
mod recording;
#[cfg(feature = "dashboard")]
mod report;
#[cfg(feature = "dashboard")]
mod session;
#[cfg(feature = "dashboard")]
mod snapshot;
#[cfg(feature = "dashboard")]
mod terminal;
#[cfg(feature = "dashboard")]
mod trace;
#[cfg(feature = "dashboard")]
mod ui;

#[cfg(feature = "dashboard")]
pub use {
    live::ask_to_resume,
    log::{ReadError, RecordError},
    model::{
        Advice, Basis, Branches, Cpu, FailedBranch, FanOutFigures, Figures, Finding, FindingKind,
        LongBranch, PathEntry, Run, Shared, Source, StepTotal, Straggler, TimeWent, Tuned, WhatIf,
    },
    session::{Watch, WatchError, WatchOptions, WatchingSpans, watch, watch_spans},
    snapshot::{Snapshot, capture},
    trace::{BranchLog, log_layer, span_layer},
    ui::Lanes,
};

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cli")]
mod follow;
#[cfg(feature = "cli")]
mod process;
#[cfg(feature = "cli")]
mod shell;

/// The examples in the manual run as tests.
#[cfg(all(doctest, feature = "cli"))]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../docs/limits.md")]
    struct Limits;
    #[doc = include_str!("../docs/paying-once.md")]
    struct PayingOnce;
    #[doc = include_str!("../docs/in-your-program.md")]
    struct InYourProgram;
    #[doc = include_str!("../docs/other-programs.md")]
    struct OtherPrograms;
}
