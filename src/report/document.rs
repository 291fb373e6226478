//! A report as blocks, which the terminal, the dashboard and Markdown all lay out.

use std::ops::Range;

use super::charts::{Part, Table, histogram, stacked_bar};
use super::text::width;
use super::tone::{Spans, Tone};
use crate::model::{GroupId, LaneId, Spread};

/// Two sections stand side by side from this many columns on.
const ROOM_FOR_TWO: usize = 76;
/// Charts and tables are never wider than this, however wide the terminal is.
const WIDEST: usize = 160;
const WIDTH_IN_A_FILE: usize = 110;

/// All text in a block is already printable.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Block {
    Title(String),
    Heading(String),
    Line(Tone, String),
    /// An item of a list.
    Item(Tone, String, Option<Target>),
    /// A list item that gives advice. `to_type` is the part of `text` that the user can type, which is
    /// highlighted.
    Advice {
        text: String,
        to_type: String,
        target: Option<Target>,
    },
    Table(Table),
    /// A whole in parts, as one bar.
    Parts(Vec<Part>),
    Histogram(Spread),
    /// Two sections, side by side where there is room.
    Pair([Vec<Block>; 2]),
    /// Sections that Markdown folds away.
    Details(Vec<Block>),
}

/// The lanes that a block is about, to which the dashboard can go.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Target {
    FanOut(GroupId),
    Lane(LaneId),
    /// Select this lane, and sort the lanes longest first.
    Longest(LaneId),
    /// Select this lane, and filter the lanes by this state word, such as `failed`.
    Filtered(&'static str, LaneId),
}

/// Blocks that have been laid out as lines of a given width.
#[derive(Default)]
pub(crate) struct Page {
    pub lines: Vec<Spans>,
    /// The lines of each block that has a target.
    pub targets: Vec<(Range<usize>, Target)>,
}

impl Page {
    /// No line is wider than `columns`, where that can be done. `usize::MAX` wraps nothing.
    pub fn new(blocks: &[Block], columns: usize) -> Self {
        let mut page = Self::default();
        page.add(blocks, columns);
        page
    }

    fn add(&mut self, blocks: &[Block], columns: usize) {
        let picture = if columns == usize::MAX { WIDTH_IN_A_FILE } else { columns.min(WIDEST) };
        let tables: Vec<_> = blocks
            .iter()
            .filter_map(|it| if let Block::Table(table) = it { Some(table) } else { None })
            .collect();
        for (index, block) in blocks.iter().enumerate() {
            let is_apart = matches!(block, Block::Heading(_) | Block::Pair(_))
                || matches!(blocks[..=index], [.., Block::Table(_), Block::Table(_)]);
            if is_apart && self.lines.last().is_some_and(|line| !line.is_empty()) {
                self.lines.push(Vec::new());
            }
            let first = self.lines.len();
            let lines = match block {
                Block::Title(text) => wrap(text, Tone::Strong, columns),
                Block::Heading(text) => heading(text, columns),
                Block::Line(tone, text) => wrap(text, *tone, columns),
                Block::Item(tone, text, _) => item(*tone, "• ", text, columns),
                Block::Advice { text, to_type, .. } => advice(text, to_type, columns),
                Block::Table(table) => table.lines(&tables, picture),
                Block::Parts(parts) => stacked_bar(parts, picture),
                Block::Histogram(spread) => {
                    histogram(spread, picture.min(70), if picture < 50 { 2 } else { 4 })
                }
                Block::Pair(sections) => pair(sections, picture),
                Block::Details(blocks) => {
                    self.add(blocks, columns);
                    continue;
                }
            };
            self.lines.extend(lines);
            if let Block::Item(.., Some(target)) | Block::Advice { target: Some(target), .. } =
                block
            {
                self.targets.push((first..self.lines.len(), *target));
            }
        }
    }
}

pub(crate) fn layout(blocks: &[Block], columns: usize) -> Vec<Spans> {
    Page::new(blocks, columns).lines
}

fn joined(spans: &Spans) -> String {
    spans.iter().map(|(_, text)| text.as_str()).collect::<String>().trim_end().to_owned()
}

pub(crate) fn to_text(blocks: &[Block], columns: usize) -> String {
    layout(blocks, columns).iter().map(|spans| joined(spans) + "\n").collect()
}

fn wrap(text: &str, tone: Tone, columns: usize) -> Vec<Spans> {
    let options =
        textwrap::Options::new(columns.max(1)).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(text, options).into_iter().map(|line| vec![(tone, line.into())]).collect()
}

fn heading(text: &str, columns: usize) -> Vec<Spans> {
    let mut lines = wrap(text, Tone::Strong, columns);
    if lines.len() == 1 && columns != usize::MAX {
        let rule = "─".repeat(columns.min(WIDEST).saturating_sub(width(text) + 1));
        lines[0].push((Tone::Faint, format!(" {rule}")));
    }
    lines
}

fn item(tone: Tone, sign: &str, text: &str, columns: usize) -> Vec<Spans> {
    let mut lines = wrap(text, Tone::Plain, columns.saturating_sub(2));
    for (index, line) in lines.iter_mut().enumerate() {
        line.insert(0, (tone, if index == 0 { sign } else { "  " }.into()));
    }
    lines
}

fn advice(text: &str, to_type: &str, columns: usize) -> Vec<Spans> {
    let mut lines = item(Tone::Active, "→ ", text, columns);
    if let Some((before, after)) = lines[0][1].1.clone().split_once(to_type) {
        let parts = [(Tone::Plain, before), (Tone::Active, to_type), (Tone::Plain, after)];
        lines[0].splice(1.., parts.map(|(tone, text)| (tone, text.into())));
    }
    lines
}

fn pair(sections: &[Vec<Block>; 2], columns: usize) -> Vec<Spans> {
    const GAP: usize = 3;
    if columns < ROOM_FOR_TWO || sections.iter().any(Vec::is_empty) {
        return layout(&sections.concat(), columns);
    }
    let half = (columns - GAP) / 2;
    let [mut lines, right] = [0, 1].map(|side| layout(&sections[side], half));
    lines.resize(lines.len().max(right.len()), Vec::new());
    for (line, right) in lines.iter_mut().zip(right) {
        let used: usize = line.iter().map(|(_, text)| width(text)).sum();
        line.push((Tone::Plain, " ".repeat((half + GAP).saturating_sub(used))));
        line.extend(right);
    }
    lines
}
