//! A run in words: plain lines, the summary, why it took so long, and a branch's history.

mod builds;
mod comparison;
mod document;
mod errors;
mod full;
mod history;
mod limits;
mod markdown;
mod plain;
mod printed;
mod summary;
mod text;
mod units;
mod why;

pub(crate) use comparison::{against, comparison, verdict};
pub(crate) use document::{Block, Spans, Tone, layout, to_text};
pub(crate) use full::{details, report};
pub(crate) use history::{Entry, History, find, history, history_tail, mentions, recent};
pub(crate) use limits::{limit_in_words, limit_reason, limit_size};
pub(crate) use markdown::to_markdown;
pub(crate) use plain::{has_plain_line, plain_lines};
pub(crate) use printed::{Colour, Ink};
pub(crate) use summary::{counts, still_running, summary, work_in_wall};
pub(crate) use text::{printable, width};
pub(crate) use units::{amount, basis, duration, plural, signed, speedup};
pub(crate) use why::{sentence, why};
