//! Colours by meaning, from the terminal's own palette, so that light and dark themes both read.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Modifier, Style};

use crate::model::State;
use crate::report::{Colour, Ink, Tone};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Theme {
    pub colour: bool,
    pub ascii: bool,
}

impl Default for Theme {
    fn default() -> Self {
        Self { colour: true, ascii: false }
    }
}

impl Theme {
    /// Frames are drawn in full, and reduced here to what the terminal can show.
    pub(super) fn reduce(self, area: Rect, buffer: &mut Buffer) {
        if self == Self::default() {
            return;
        }
        for position in area.positions() {
            let cell = &mut buffer[position];
            if !self.colour {
                if cell.fg == Color::DarkGray {
                    cell.modifier |= Modifier::DIM;
                }
                (cell.fg, cell.bg) = (Color::Reset, Color::Reset);
            }
            if let Some(plain) = ascii(cell.symbol()).filter(|_| self.ascii) {
                cell.set_char(plain);
            }
        }
    }
}

fn ascii(symbol: &str) -> Option<char> {
    Some(match symbol {
        "▆" | "█" | "▇" => '#',
        "▅" | "▄" | "▃" => '%',
        "▀" => '"',
        "▂" => ',',
        "▁" => '_',
        "━" | "═" => '=',
        "─" => '-',
        "╌" | "…" | "≈" => '~',
        "·" | "○" => '.',
        "▒" => '/',
        "░" | "┊" => ':',
        "▖" => 'i',
        "╷" | "┃" | "│" | "‖" => '|',
        "✓" => '+',
        "✗" | "×" => 'x',
        "⊘" => '!',
        "●" | "■" | "•" | "◆" => '*',
        "◇" => 'o',
        "↻" => '@',
        "▲" => '?',
        "▌" | "▸" | "▶" | "→" => '>',
        "←" => '<',
        "↑" => '^',
        "↓" | "▾" => 'v',
        "µ" => 'u',
        _ => return None,
    })
}

impl From<Tone> for Style {
    fn from(tone: Tone) -> Self {
        let style = Self::new();
        match tone {
            Tone::Plain => style,
            Tone::Strong => style.add_modifier(Modifier::BOLD),
            Tone::Faint => style.fg(Color::DarkGray),
            Tone::Good => style.fg(Color::Green),
            Tone::Active => style.fg(Color::Cyan),
            Tone::Warning => style.fg(Color::Yellow),
            Tone::Bad => style.fg(Color::Red),
            Tone::Accent => style.fg(Color::Magenta),
        }
    }
}

pub(super) fn bold(tone: Tone) -> Style {
    Style::from(tone).add_modifier(Modifier::BOLD)
}

/// The sign and the tone of a state.
pub(super) fn badge(state: State) -> (&'static str, Tone) {
    match state {
        State::Absent | State::Queued => ("○", Tone::Faint),
        State::Working | State::Nested => ("●", Tone::Active),
        State::Waiting | State::Contending => ("●", Tone::Faint),
        State::Stalled => ("●", Tone::Warning),
        State::Backoff => ("↻", Tone::Warning),
        State::Paused => ("‖", Tone::Accent),
        State::Ok => ("✓", Tone::Good),
        State::Ended => ("■", Tone::Plain),
        State::Failed => ("✗", Tone::Bad),
        State::Cancelled => ("⊘", Tone::Faint),
    }
}

/// The SGR code of each attribute that is kept.
pub(crate) const ATTRIBUTES: [(u16, Modifier); 6] = [
    (1, Modifier::BOLD),
    (2, Modifier::DIM),
    (3, Modifier::ITALIC),
    (4, Modifier::UNDERLINED),
    (7, Modifier::REVERSED),
    (9, Modifier::CROSSED_OUT),
];

impl From<Ink> for Style {
    fn from(ink: Ink) -> Self {
        let colour = |colour| match colour {
            None => Color::Reset,
            Some(Colour::Indexed(index)) => Color::Indexed(index),
            Some(Colour::Rgb(r, g, b)) => Color::Rgb(r, g, b),
        };
        let on = ATTRIBUTES.iter().filter(|(code, _)| ink.attributes & (1 << code) != 0);
        let modifiers = on.map(|&(_, modifier)| modifier).collect();
        Self::new().fg(colour(ink.foreground)).bg(colour(ink.background)).add_modifier(modifiers)
    }
}
