//! Writes along one line of the screen, and never beyond it.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use crate::report::{Tone, printable, width};

pub(crate) struct Pen<'a> {
    buffer: &'a mut Buffer,
    /// The line to write on. Its width is zero if the row lies outside the area, so that nothing is
    /// written.
    line: Rect,
    column: u16,
}

impl<'a> Pen<'a> {
    pub fn new(buffer: &'a mut Buffer, area: Rect, row: u16) -> Self {
        let width = if row < area.height { area.width } else { 0 };
        Self {
            buffer,
            line: Rect { y: area.y.saturating_add(row), width, height: 1, ..area },
            column: 0,
        }
    }

    pub fn column(&self) -> u16 {
        self.column
    }

    pub fn room(&self) -> usize {
        self.line.width.saturating_sub(self.column).into()
    }

    /// Makes the line end before `column`.
    pub fn until(mut self, column: u16) -> Self {
        self.line.width = self.line.width.min(column);
        self
    }

    pub fn go_to(&mut self, column: u16) -> &mut Self {
        self.column = column;
        self
    }

    pub fn skip(&mut self, columns: u16) -> &mut Self {
        self.go_to(self.column.saturating_add(columns))
    }

    /// Writes `text` as it is, so it must already be printable. Use `fit` for users' text.
    pub fn put(&mut self, text: &str, style: impl Into<Style>) -> &mut Self {
        if self.room() > 0 {
            let (x, room) = (self.line.x + self.column, self.room());
            self.column =
                self.buffer.set_stringn(x, self.line.y, text, room, style).0 - self.line.x;
        }
        self
    }

    /// Writes one of fanview's own one-column glyphs. This is cheaper than `put`, and a frame has
    /// thousands.
    pub fn glyph(&mut self, glyph: &str, style: Style) -> &mut Self {
        if self.room() > 0 {
            self.buffer[(self.line.x + self.column, self.line.y)]
                .set_symbol(glyph)
                .set_style(style);
        }
        self.skip(1)
    }

    /// Writes users' text without its control codes, and ends it in `…` if it is too long.
    pub fn fit(&mut self, text: &str, style: impl Into<Style>) -> &mut Self {
        self.put(&printable(text, self.room()), style)
    }

    pub fn ending_at(&mut self, column: u16, text: &str, style: impl Into<Style>) -> &mut Self {
        self.go_to(column.saturating_sub(width(text) as u16)).put(text, style)
    }

    /// A line across the screen, with a title and a note in it.
    pub fn rule(&mut self, title: &str, note: &str) {
        self.put("─", Tone::Faint).skip(1).fit(title, Tone::Strong).skip(1);
        if !note.is_empty() {
            self.skip(1).fit(note, Tone::Faint).skip(1);
        }
        while self.room() > 1 {
            self.glyph("─", Tone::Faint.into());
        }
    }
}
