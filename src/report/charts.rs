//! Tables and pictures as lines of text. Each reads without colour.

use super::tone::{Spans, Tone};
use super::{duration, shorten_all, width};
use crate::event::Time;
use crate::model::Spread;

const LONGEST_BAR: usize = 40;

/// The blocks that fill one to eight eighths of a cell.
pub(crate) const EIGHTHS: [&str; 8] = ["▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];

/// The first column is text, and the others are figures.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Table {
    pub header: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
    /// If it is a chart: each row's share of the scale, and its tone.
    pub bars: Vec<(f64, Tone)>,
}

/// One part of a stacked bar.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Part {
    pub name: &'static str,
    pub time: Time,
    pub glyph: &'static str,
    pub tone: Tone,
}

/// A bar that runs off the scale ends in an arrow.
pub(super) fn bar(share: f64, columns: usize) -> String {
    if share > 1.0 + 1e-9 {
        return "▆".repeat(columns.saturating_sub(1)) + "▶";
    }
    "▆".repeat(((share * columns as f64).round() as usize).clamp(1, columns.max(1)))
}

impl Table {
    /// Whether to print the header row. A chart of a single figure needs none, since its heading says what
    /// it shows.
    fn has_header(&self) -> bool {
        self.header.len() > 2 || self.bars.is_empty()
    }

    fn column_width(&self, column: usize) -> usize {
        let cells = self.rows.iter().map(|row| row[column].as_str());
        cells.chain(self.has_header().then_some(self.header[column])).map(width).max().unwrap_or(0)
    }

    /// The first column's cells, shortened to `room` columns in a way that keeps them distinct.
    pub(super) fn names(&self, room: usize) -> Vec<String> {
        shorten_all(self.rows.iter().map(|row| row[0].as_str()), room)
    }

    /// Lays the table out. Unless it has bars, it shares its column widths with the `neighbours` that have
    /// the same figure columns, so that they line up.
    pub(super) fn lines(&self, neighbours: &[&Self], columns: usize) -> Vec<Spans> {
        let alike =
            neighbours.iter().copied().filter(|table| table.header[1..] == self.header[1..]);
        let alike = || alike.clone().filter(|_| self.bars.is_empty()).chain([self]);
        let widest = |column| alike().map(|table| table.column_width(column)).max().unwrap_or(0);
        let mut widths: Vec<_> = (0..self.header.len()).map(widest).collect();
        let figures: usize = widths[1..].iter().map(|width| width + 2).sum();
        let least_bar = if self.bars.is_empty() { 0 } else { 6 };
        widths[0] = widths[0].min(columns.saturating_sub(figures + least_bar + 2).max(8));
        let room = columns.saturating_sub(figures + widths[0] + 4).min(LONGEST_BAR);

        let line = |name: &str, cells: &mut dyn Iterator<Item = &str>| {
            let padding =
                |text: &str, columns: usize| " ".repeat(columns.saturating_sub(width(text)));
            let cells = cells.zip(&widths).skip(1);
            cells.fold(format!("  {name}{}", padding(name, widths[0])), |line, (text, &columns)| {
                format!("{line}  {}{text}", padding(text, columns))
            })
        };
        let header = self
            .has_header()
            .then(|| vec![(Tone::Faint, line(self.header[0], &mut self.header.iter().copied()))]);
        let rows =
            self.rows.iter().zip(self.names(widths[0])).enumerate().map(|(index, (row, name))| {
                let chart = self.bars.get(index).filter(|_| room > 3);
                let chart = chart.map(|&(share, tone)| (tone, format!("  {}", bar(share, room))));
                let text = line(&name, &mut row.iter().map(String::as_str));
                [(Tone::Plain, text)].into_iter().chain(chart).collect()
            });
        header.into_iter().chain(rows).collect()
    }
}

/// The bar, and under it what each glyph stands for.
pub(super) fn stacked_bar(parts: &[Part], columns: usize) -> Vec<Spans> {
    let whole: Time = parts.iter().map(|part| part.time).sum();
    let (mut lines, mut passed, mut drawn, mut used) = (vec![Vec::new()], Time::ZERO, 0, columns);
    // Each part has one column to begin with, so that a small one shows.
    let shared_out = columns.saturating_sub(parts.len()) as f64;
    for Part { name, time, glyph, tone } in parts {
        passed += *time;
        let until = (passed.ratio(whole).unwrap_or(1.0) * shared_out).round() as usize;
        lines[0].push((*tone, glyph.repeat(1 + until - std::mem::replace(&mut drawn, until))));
        let entry = [
            (*tone, format!("{glyph} ")),
            (Tone::Plain, duration(*time)),
            (Tone::Faint, format!(" {name}   ")),
        ];
        let needed: usize = entry.iter().map(|(_, text)| width(text)).sum();
        if used + needed > columns + 3 {
            lines.push(Vec::new());
            used = 0;
        }
        used += needed;
        lines.last_mut().into_iter().for_each(|line| line.extend(entry.clone()));
    }
    lines
}

/// A histogram of lengths: `rows` lines of bars, a line for the scale, and a line with the median, the 95th
/// percentile and the longest.
pub(crate) fn histogram(spread: &Spread, columns: usize, rows: usize) -> Vec<Spans> {
    let (columns, bins) = (columns.max(1), spread.bins.len());
    let branches: u32 = spread.bins.iter().sum();
    // A few branches in many narrow bars would show only noise.
    let wide = (columns as f64 / (4.0 * f64::from(branches).sqrt())).round().max(1.0) as usize;
    let bars = (columns / wide).max(1);
    let in_bar = |bar: usize| spread.bins[bar * bins / bars..(bar + 1) * bins / bars].iter().sum();
    let counts: Vec<u32> = (0..bars).map(in_bar).collect();
    let most = f64::from(counts.iter().copied().max().unwrap_or(0).max(1));
    let row = |row: usize| {
        let cell = |(bar, &count): (usize, &u32)| {
            let eighths = (f64::from(count) / most * (rows * 8) as f64).ceil() as usize;
            let is_far = spread.length_at((bar as f64 + 0.5) / bars as f64) > spread.far_longer;
            let glyph = eighths.checked_sub(row * 8 + 1).map_or(" ", |over| EIGHTHS[over.min(7)]);
            (if is_far { Tone::Warning } else { Tone::Active }, glyph.repeat(wide))
        };
        counts.iter().enumerate().map(cell).collect()
    };
    let mut lines: Vec<Spans> = (0..rows).rev().map(row).collect();

    let (span, mut scale) = (bars * wide, String::new());
    let marks = (span / 16).max(1);
    for mark in 0..=marks {
        let label = duration(spread.length_at(mark as f64 / marks as f64));
        let column = span.saturating_sub(width(&label)) * mark / marks;
        scale += &(" ".repeat(column.saturating_sub(width(&scale))) + &label);
    }
    lines.push(vec![(Tone::Faint, scale)]);

    let longest = spread.longest[0].0;
    let tone = if longest > spread.far_longer { Tone::Warning } else { Tone::Plain };
    let words = if columns < 40 {
        ["median ", " 95% ", " max "]
    } else {
        ["median ", "   95% ", "   longest "]
    };
    let figures = [(spread.median, Tone::Plain), (spread.usual_most, Tone::Plain), (longest, tone)];
    let worded =
        |(word, (time, tone)): (&str, _)| [(Tone::Faint, word.into()), (tone, duration(time))];
    lines.push(words.into_iter().zip(figures).flat_map(worded).collect());
    lines
}
