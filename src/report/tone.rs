//! Text with a meaning, which themes turn into colour.

/// The meaning of a piece of text. Themes give it a colour.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tone {
    Plain,
    Strong,
    Faint,
    Good,
    Active,
    Warning,
    Bad,
    Accent,
}

/// One line of text, as pieces that each have a tone.
pub(crate) type Spans = Vec<(Tone, String)>;
