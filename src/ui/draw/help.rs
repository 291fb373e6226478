//! The keys, and what the glyphs mean.

use super::bars::{EARLIER, SLIVER, look};
use crate::model::{Phase, State};
use crate::report::{Block, Spans, Tone, layout, width};
use crate::ui::arrangement::STATE_WORDS;
use crate::ui::keys::BINDINGS;
use crate::ui::theme::badge;

const COLUMN: usize = 38;
const SIGN: usize = 11;

pub(super) fn lines(columns: usize) -> Vec<Spans> {
    let keys = BINDINGS.iter().map(|binding| ((Tone::Strong, binding.shown.into()), binding.help));
    let bar = |phase, state, meaning| {
        let (glyph, tone) = look(phase, state);
        ((tone, glyph.repeat(4)), meaning)
    };
    let sign = |(glyph, tone): (&str, Tone), meaning| ((tone, glyph.into()), meaning);
    let legend = [
        bar(Phase::Working, State::Working, "working"),
        bar(Phase::Queued, State::Queued, "queued"),
        bar(Phase::FailedAttempt, State::Working, "a retried attempt"),
        bar(Phase::Backoff, State::Working, "backing off"),
        bar(Phase::Nested, State::Working, "its children are working"),
        bar(Phase::Waiting, State::Working, "waiting, as for a lock"),
        bar(Phase::Paused, State::Working, "paused"),
        bar(Phase::Stalled, State::Working, "its thread was blocked"),
        sign((&EARLIER.repeat(4), Tone::Plain), "the baseline's bar"),
        sign((SLIVER, Tone::Active), "too short for a column"),
        sign(badge(State::Backoff), "a retry"),
        sign(badge(State::Failed), "failed"),
        sign(badge(State::Cancelled), "cancelled"),
        sign(("▲", Tone::Warning), "stuck, or far longer"),
        sign(("≈", Tone::Faint), "idle time, folded"),
        sign(("┃", Tone::Accent), "on the critical path"),
    ];
    let states = STATE_WORDS.map(|(word, _)| word).join(", ");
    let filter =
        format!("The filter takes text from labels, errors and output, or a state: {states}.");
    let mut lines = side_by_side(&keys.collect::<Vec<_>>(), columns);
    lines.push(Vec::new());
    lines.extend(side_by_side(&legend, columns));
    lines.push(Vec::new());
    lines.extend(layout(&[Block::Line(Tone::Faint, filter)], columns));
    lines
}

fn side_by_side(entries: &[((Tone, String), &str)], columns: usize) -> Vec<Spans> {
    let height = entries.len().div_ceil((columns / COLUMN).clamp(1, 2));
    let padded = |text: &str, columns: usize| {
        format!("{text}{}", " ".repeat(columns.saturating_sub(width(text))))
    };
    let spans = |((tone, sign), meaning): &((Tone, String), &str)| {
        [(*tone, padded(sign, SIGN)), (Tone::Plain, padded(meaning, COLUMN - SIGN))]
    };
    (0..height)
        .map(|row| entries.iter().skip(row).step_by(height).flat_map(spans).collect())
        .collect()
}
