//! Makes users' text safe to show, so that no escape sequence in it can control the terminal.

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::printed::{Printer, is_printable};

pub(crate) fn width(text: &str) -> usize {
    if text.is_ascii() {
        text.len()
    } else {
        text.graphemes(true).map(UnicodeWidthStr::width).sum()
    }
}

/// The text on one line, without escape sequences, and no wider than `columns`.
pub(crate) fn printable(text: &str, columns: usize) -> String {
    let fitting = &text.as_bytes()[..text.len().min(columns.saturating_add(1))];
    // Most text is plain, and then a byte is a column.
    if columns > 0 && fitting.iter().fold(true, |plain, byte| plain & (b' '..=b'~').contains(byte))
    {
        return if text.len() <= columns {
            text.into()
        } else {
            [&text[..columns - 1], "…"].concat()
        };
    }
    // A label may be megabytes long, so only as many bytes are examined as could fill the columns.
    let (text, rest) = text.split_at(text.floor_char_boundary(columns.saturating_mul(32)));
    let mut line = String::new();
    if text.chars().all(is_printable) {
        line.push_str(text);
    } else {
        let (mut printer, mut parts) = (Printer::default(), Vec::new());
        let mut keep = |part: super::printed::Printed| parts.push(part.text.trim().to_owned());
        printer.feed(&text.replace('\r', "\n"), &mut keep);
        printer.flush(&mut keep);
        parts.retain(|part| !part.is_empty());
        line = parts.join(" ");
    }
    if width(&line) <= columns && rest.is_empty() {
        return line;
    }
    let mut used = 0;
    let fits = |grapheme: &&str| {
        used += grapheme.width();
        used < columns
    };
    line.graphemes(true).take_while(fits).chain((columns > 0).then_some("…")).collect()
}
