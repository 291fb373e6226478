//! A report as blocks, which the terminal, the dashboard and Markdown all lay out.

use super::text::{printable, width};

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

/// All text in a block is already printable.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Block {
    Title(String),
    Heading(String),
    Line(Tone, String),
    /// An item of a list.
    Item(Tone, String),
    Table(Table),
    /// Sections that Markdown folds away.
    Details(Vec<Block>),
}

/// The first column is text, and the others are figures.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Table {
    pub header: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
    /// If it is a chart: each row's share of the longest bar, and its tone.
    pub bars: Vec<(f64, Tone)>,
}

pub(crate) type Spans = Vec<(Tone, String)>;

const LONGEST_BAR: usize = 40;

pub(super) fn bar(share: f64, columns: usize) -> String {
    "▆".repeat(((share * columns as f64).round() as usize).clamp(1, columns.max(1)))
}

/// The blocks as lines no wider than `columns`, where that can be done.
pub(crate) fn layout(blocks: &[Block], columns: usize) -> Vec<Spans> {
    let mut lines = Vec::new();
    for (index, block) in blocks.iter().enumerate() {
        if matches!(blocks[..=index], [.., Block::Table(_), Block::Table(_)]) {
            lines.push(Vec::new());
        }
        match block {
            Block::Title(text) => lines.extend(wrap(text, Tone::Strong, "", columns)),
            Block::Heading(text) => {
                lines.extend((!lines.is_empty()).then(Vec::new));
                lines.extend(wrap(text, Tone::Strong, "", columns));
            }
            Block::Line(tone, text) => lines.extend(wrap(text, *tone, "", columns)),
            Block::Item(tone, text) => {
                let mut item = wrap(text, Tone::Plain, "  ", columns);
                item[0][0] = (*tone, "• ".into());
                lines.extend(item);
            }
            Block::Table(table) => lines.extend(table.layout(blocks, columns)),
            Block::Details(blocks) => {
                lines.extend([Vec::new()].into_iter().chain(layout(blocks, columns)))
            }
        }
    }
    lines
}

pub(crate) fn to_text(blocks: &[Block], columns: usize) -> String {
    let joined = |spans: Spans| spans.into_iter().map(|(_, text)| text).collect::<String>();
    layout(blocks, columns)
        .into_iter()
        .map(|spans| joined(spans).trim_end().to_owned() + "\n")
        .collect()
}

fn wrap(text: &str, tone: Tone, indent: &str, columns: usize) -> Vec<Spans> {
    let lines = textwrap::wrap(
        text,
        textwrap::Options::new(columns.saturating_sub(indent.len()).max(1))
            .word_splitter(textwrap::WordSplitter::NoHyphenation),
    );
    lines.into_iter().map(|line| vec![(tone, indent.into()), (tone, line.into())]).collect()
}

impl Table {
    fn column_width(&self, column: usize) -> usize {
        let cells = self.rows.iter().map(|row| row[column].as_str());
        cells.chain([self.header[column]]).map(width).max().unwrap_or(0)
    }

    /// Tables among `blocks` that have the same figures line up.
    fn layout(&self, blocks: &[Block], columns: usize) -> Vec<Spans> {
        let header: Vec<String> = self.header.iter().map(|&title| title.into()).collect();
        let rows = || std::iter::once(&header).chain(&self.rows);
        let column_width = |column: usize| {
            let alike = blocks.iter().filter_map(|block| match block {
                Block::Table(table) if table.header[1..] == self.header[1..] => Some(table),
                _ => None,
            });
            alike.map(|table| table.column_width(column)).max().unwrap_or(0)
        };
        let mut widths: Vec<_> = (0..header.len()).map(column_width).collect();
        let figures: usize = widths.iter().skip(1).map(|width| width + 2).sum();
        if let Some(first) = widths.first_mut() {
            *first = columns.saturating_sub(figures + 2).max(8).min(*first);
        }
        let room =
            columns.saturating_sub(figures + widths.first().unwrap_or(&0) + 4).min(LONGEST_BAR);

        let line = |(index, row): (usize, &Vec<String>)| {
            let cell = |(column, (text, &columns)): (usize, (&String, &usize))| {
                let text = printable(text, columns);
                let padding = " ".repeat(columns - width(&text));
                if column == 0 {
                    format!("  {text}{padding}")
                } else {
                    format!("  {padding}{text}")
                }
            };
            let tone = if index == 0 { Tone::Faint } else { Tone::Plain };
            let mut spans = vec![(tone, row.iter().zip(&widths).enumerate().map(cell).collect())];
            let chart =
                index.checked_sub(1).and_then(|row| self.bars.get(row)).filter(|_| room > 3);
            spans.extend(chart.map(|&(share, tone)| (tone, format!("  {}", bar(share, room)))));
            spans
        };
        rows().enumerate().map(line).collect()
    }
}
