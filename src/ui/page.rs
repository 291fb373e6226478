//! The text of the pages that take the lanes' place: a history, the report and the help.

use std::ops::Range;
use std::sync::Arc;

use ratatui::layout::{Rect, Size};
use unicode_segmentation::UnicodeSegmentation;

use super::Scene;
use crate::model::LaneId;
use crate::report::{Entry, history, width};

/// The columns taken by the time and the word, such as `retry`, that stand before an entry's text.
pub(super) const ENTRY_INDENT: u16 = 19;

/// The entries of a history, wrapped to the width of the page.
pub(super) struct Transcript {
    pub entries: Vec<Entry>,
    /// For each screen line, the index of its entry and the range of bytes that it shows of the entry's
    /// text.
    pub lines: Vec<(usize, Range<usize>)>,
}

/// The column at which an entry's text starts. Output has no word before it, so it starts further left.
pub(super) fn indent(entry: &Entry) -> u16 {
    if entry.word.is_empty() { 11 } else { ENTRY_INDENT }
}

impl Transcript {
    pub fn new(entries: Vec<Entry>, columns: u16) -> Self {
        let mut lines = Vec::new();
        for (index, entry) in entries.iter().enumerate() {
            let (text, room) =
                (&entry.line.text, usize::from(columns.saturating_sub(indent(entry) + 1)).max(8));
            let (mut start, mut used) = (0, 0);
            for (at, grapheme) in text.grapheme_indices(true).take_while(|_| text.len() > room) {
                if used + width(grapheme) > room {
                    lines.push((index, start..at));
                    (start, used) = (at, 0);
                }
                used += width(grapheme);
            }
            lines.push((index, start..text.len()));
        }
        Self { entries, lines }
    }
}

/// The part of the body below a page's title.
pub(super) fn text_area(body: Rect) -> Rect {
    let title = body.height.min(1);
    Rect { y: body.y + title, height: body.height - title, ..body }
}

impl Scene<'_> {
    pub(super) fn transcript(&self, lane: Option<LaneId>, size: Size) -> Arc<Transcript> {
        let key = (self.run.revision(), self.at, lane, size);
        self.view
            .memos
            .transcript
            .get(key, || Transcript::new(history(self.run, lane, self.at), size.width))
    }
}
