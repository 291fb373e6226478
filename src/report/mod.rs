//! A run in words: plain lines, the summary, why it took so long, and a branch's history.

mod builds;
mod charts;
mod comparison;
mod document;
mod errors;
mod full;
mod history;
mod limits;
mod markdown;
mod plain;
mod printed;
mod progress;
mod sections;
mod shorten;
mod summary;
mod text;
mod tone;
#[cfg(feature = "cli")]
mod trend;
mod units;
mod why;

pub(crate) use charts::{EIGHTHS, histogram};
pub(crate) use comparison::{against, comparison, verdict};
pub(crate) use document::{Block, Page, Target, layout, to_text};
pub(crate) use errors::{Alike, alike, like_failures};
pub(crate) use full::{details, report};
pub(crate) use history::{Entry, History, doing, find, history, history_tail, mentions, recent};
pub(crate) use limits::{limit_in_words, limit_reason, limit_size};
pub(crate) use markdown::to_markdown;
pub(crate) use plain::has_plain_line;
pub(crate) use printed::{Colour, Ink};
pub(crate) use progress::Narrator;
pub(crate) use sections::{time_went, volume};
pub(crate) use shorten::{LONGEST_LABEL, gist, short_label, shorten, shorten_all};
pub(crate) use summary::{counts, still_running, summary, work_in_wall};
pub(crate) use text::{printable, width};
pub(crate) use tone::{Spans, Tone};
#[cfg(feature = "cli")]
pub(crate) use trend::trend;
pub(crate) use units::{amount, basis, duration, plural, signed, speedup, speedups_differ};
pub(crate) use why::{sentence, why};
