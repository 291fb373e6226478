//! A program's output as the lines that it would leave on a screen.
//!
//! Colours are kept, and a progress line that rewrites itself leaves only its last state. Escape sequences
//! that would act outside the current line are dropped.

use vte::{Params, Parser, Perform};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Colour {
    Indexed(u8),
    Rgb(u8, u8, u8),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Ink {
    pub foreground: Option<Colour>,
    pub background: Option<Colour>,
    /// Bit `n` is set while the attribute with SGR code `n` is on, for 1 (bold) to 9.
    pub attributes: u16,
}

/// One finished line.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Printed {
    pub text: String,
    /// The byte at which each change of ink begins.
    pub inks: Vec<(usize, Ink)>,
    /// The line is too long to hold at once, and goes on in the next.
    pub continues: bool,
}

/// A line is split after this many characters, so that a program that never ends its line cannot use up the
/// memory.
const MOST_PER_LINE: usize = 4096;

#[derive(Default)]
pub(super) struct Printer {
    parser: Parser,
    row: Row,
}

#[derive(Default)]
struct Row {
    cells: Vec<(char, Ink)>,
    column: usize,
    ink: Ink,
    done: Vec<Printed>,
}

impl Printer {
    pub fn feed(&mut self, text: &str, each: impl FnMut(Printed)) {
        self.parser.advance(&mut self.row, text.as_bytes());
        self.row.done.drain(..).for_each(each);
    }

    /// Ends an unfinished line, and forgets any colour or escape sequence left open.
    pub fn flush(&mut self, each: impl FnMut(Printed)) {
        if !self.row.cells.is_empty() {
            self.row.end(false);
        }
        self.row.done.drain(..).for_each(each);
        *self = Self::default();
    }
}

impl Row {
    fn end(&mut self, continues: bool) {
        let (mut line, mut current) = (Printed::default(), Ink::default());
        for (c, ink) in self.cells.drain(..) {
            if ink != current {
                line.inks.push((line.text.len(), ink));
                current = ink;
            }
            line.text.push(c);
        }
        self.column = 0;
        self.done.push(Printed { continues, ..line });
    }

    fn set_ink(&mut self, params: &Params) {
        let ink = &mut self.ink;
        let mut params = params.iter();
        while let Some(&[code, ref parts @ ..]) = params.next() {
            let mut extended = || match *parts {
                [] => {
                    let mut next = || params.next().map(|param| param[0] as u8);
                    match next()? {
                        5 => next().map(Colour::Indexed),
                        _ => Some(Colour::Rgb(next()?, next()?, next()?)),
                    }
                }
                [5, index] => Some(Colour::Indexed(index as u8)),
                [2, .., r, g, b] => Some(Colour::Rgb(r as u8, g as u8, b as u8)),
                _ => None,
            };
            let indexed = |first, offset| Some(Colour::Indexed((code - first + offset) as u8));
            match code {
                0 => *ink = Ink::default(),
                1..=4 | 7 | 9 => ink.attributes |= 1 << code,
                22 => ink.attributes &= !0b110,
                23..=29 => ink.attributes &= !(1 << (code - 20)),
                30..=37 => ink.foreground = indexed(30, 0),
                90..=97 => ink.foreground = indexed(90, 8),
                40..=47 => ink.background = indexed(40, 0),
                100..=107 => ink.background = indexed(100, 8),
                38 => ink.foreground = extended(),
                48 => ink.background = extended(),
                58 => drop(extended()),
                39 => ink.foreground = None,
                49 => ink.background = None,
                _ => {}
            }
        }
    }
}

impl Perform for Row {
    fn print(&mut self, c: char) {
        if !is_printable(c) {
            return;
        }
        if self.column == MOST_PER_LINE {
            self.end(true);
        }
        match self.cells.get_mut(self.column) {
            Some(cell) => *cell = (c, self.ink),
            None => self.cells.push((c, self.ink)),
        }
        self.column += 1;
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\n' => self.end(false),
            b'\r' => self.column = 0,
            b'\x08' => self.column = self.column.saturating_sub(1),
            b'\t' => (self.column % 8..8).for_each(|_| self.print(' ')),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], _: bool, action: char) {
        let first = params.iter().next().map_or(0, |param| usize::from(param[0]));
        match (action, first) {
            _ if !intermediates.is_empty() => {}
            ('m', _) => self.set_ink(params),
            ('K', 0) => self.cells.truncate(self.column),
            ('K', _) => (self.cells, self.column) = (Vec::new(), 0),
            ('G', _) => self.column = first.saturating_sub(1).min(self.cells.len()),
            ('D', _) => self.column = self.column.saturating_sub(first.max(1)),
            _ => {}
        }
    }
}

/// False for control codes, for the marks that reorder text, and for what XML forbids.
pub(crate) fn is_printable(c: char) -> bool {
    !c.is_control()
        && !matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}
