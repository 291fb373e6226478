//! A frame as a picture. Bars and lines are shapes, so they join up whatever the font.

use std::fmt::Write;

use ratatui::buffer::{Buffer, Cell};
use ratatui::style::{Color, Modifier};

use super::{cells, palette_index};
use crate::report::{printable, width};

const CELL_WIDTH: f64 = 9.0;
const CELL_HEIGHT: f64 = 20.0;
const MARGIN: f64 = 14.0;
const PAPER: &str = "#14161b";
const INK: &str = "#d9dee7";
const FONTS: &str = "ui-monospace,SFMono-Regular,Menlo,Consolas,'DejaVu Sans Mono',monospace";
const PALETTE: [&str; 16] = [
    "#23262e", "#f0616d", "#4cc27a", "#e2b23c", "#5b95f0", "#b884e8", "#3dbfd1", "#c4c9d3",
    "#7b8494", "#ff8a93", "#7be0a2", "#f5d06f", "#8ab6ff", "#d4adf7", "#7adfee", "#ffffff",
];

/// Draws the frames as one SVG. If there are several, it shows each for its number of seconds, in a loop.
pub(super) fn picture(frames: &[(Buffer, f64)], title: &str) -> String {
    let mut area = frames[0].0.area;
    // The last row is the footer, which is blank in a picture unless it shows a filter. A blank one is cut
    // off.
    let is_blank = |(buffer, _): &(Buffer, f64)| draw_row(buffer, area.height - 1).is_empty();
    area.height -= u16::from(area.height > 0 && frames.iter().all(is_blank));
    let wide = f64::from(area.width) * CELL_WIDTH + 2.0 * MARGIN;
    let high = f64::from(area.height) * CELL_HEIGHT + 2.0 * MARGIN;
    let title = escape(&printable(title, 100));
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{wide}\" height=\"{high}\" viewBox=\"0 0 {wide} {high}\" \
         role=\"img\" font-family=\"{FONTS}\" font-size=\"15\">\n<title>{title}</title>\n\
         <rect width=\"{wide}\" height=\"{high}\" rx=\"10\" fill=\"{PAPER}\"/>\n\
         <g transform=\"translate({MARGIN} {MARGIN})\" shape-rendering=\"crispEdges\">\n"
    );
    let total: f64 = frames.iter().map(|(_, seconds)| seconds).sum();
    for y in 0..area.height {
        let rows: Vec<_> =
            frames.iter().map(|(buffer, seconds)| (draw_row(buffer, y), seconds)).collect();
        let mut elapsed = 0.0;
        // A row is written once for as long as it stays the same.
        for same in rows.chunk_by(|a, b| a.0 == b.0) {
            let (row, from) = (&same[0].0, elapsed / total);
            elapsed += same.iter().map(|(_, seconds)| *seconds).sum::<f64>();
            if same.len() == rows.len() {
                writeln!(svg, "{row}").ok();
            } else if !row.is_empty() {
                // A viewer that does not play animations shows the last frame.
                let (to, still) =
                    (elapsed / total, if total - elapsed < 1e-6 { "visible" } else { "hidden" });
                writeln!(
                    svg,
                    "<g visibility=\"{still}\"><animate attributeName=\"visibility\" values=\"hidden;visible;hidden\" \
                     keyTimes=\"0;{from:.4};{to:.4}\" dur=\"{total:.2}s\" calcMode=\"discrete\" repeatCount=\"indefinite\"/>{row}</g>"
                ).ok();
            }
        }
    }
    svg + "</g>\n</svg>\n"
}

fn draw_row(buffer: &Buffer, y: u16) -> String {
    let (row, mut svg) = (cells(buffer, y).collect::<Vec<_>>(), String::new());
    for run in row.chunk_by(|(_, left), (_, right)| joins(left, right)) {
        draw_run(&mut svg, run, f64::from(y) * CELL_HEIGHT);
    }
    svg
}

/// Whether two neighbouring cells are drawn as one element, as an ASCII word or a stretch of one bar is.
/// Any other glyph is placed on its own, since the font may give it a different width.
fn joins(left: &Cell, right: &Cell) -> bool {
    let in_word = |cell: &Cell| cell.symbol().is_ascii() && cell.symbol() != " ";
    let spans_cell =
        |symbol| symbol == " " || shape(symbol).is_some_and(|shape| shape.width >= 1.0);
    left.style() == right.style()
        && (in_word(left) && in_word(right)
            || left.symbol() == right.symbol() && spans_cell(left.symbol()))
}

fn draw_run(svg: &mut String, run: &[(u16, &Cell)], top: f64) {
    let (left, cell) = (f64::from(run[0].0) * CELL_WIDTH, run[0].1);
    let text: String = run.iter().map(|(_, cell)| cell.symbol()).collect();
    let length = width(&text) as f64 * CELL_WIDTH;
    let (mut ink, mut paper) = (colour(cell.fg, INK), colour(cell.bg, PAPER));
    if cell.modifier.contains(Modifier::REVERSED) {
        std::mem::swap(&mut ink, &mut paper);
    }
    let dimming = if cell.modifier.contains(Modifier::DIM) { 0.55 } else { 1.0 };
    let opacity = |opacity: f64| {
        if opacity < 1.0 { format!(" opacity=\"{opacity:.2}\"") } else { String::new() }
    };
    let mut rect = |shape: Shape, fill: &str| {
        let (x, y) =
            (left + (shape.left * CELL_WIDTH).round(), top + (shape.top * CELL_HEIGHT).round());
        let (wide, high) =
            ((shape.width * length).round(), (shape.bottom * CELL_HEIGHT).round() + top - y);
        let opacity = opacity(shape.opacity * dimming);
        write!(svg, "<rect x=\"{x}\" y=\"{y}\" width=\"{wide}\" height=\"{high}\" fill=\"{fill}\"{opacity}/>").ok();
    };
    if paper != PAPER {
        rect(Shape::rows(0.0, 1.0), &paper);
    }
    if let Some(shape) = shape(cell.symbol()) {
        rect(shape, &ink);
    } else if cell.symbol() != " " {
        let attributes = [
            (Modifier::BOLD, " font-weight=\"bold\""),
            (Modifier::ITALIC, " font-style=\"italic\""),
            (Modifier::UNDERLINED, " text-decoration=\"underline\""),
        ];
        let attributes: String = attributes
            .iter()
            .filter(|(on, _)| cell.modifier.contains(*on))
            .map(|(_, attribute)| *attribute)
            .collect();
        let place = match run {
            [_] => format!("x=\"{}\" text-anchor=\"middle\"", left + length / 2.0),
            _ => format!("x=\"{left}\" textLength=\"{length}\""),
        };
        let (y, text, opacity) = (top + 16.0, escape(&text), opacity(dimming));
        write!(svg, "<text {place} y=\"{y}\" fill=\"{ink}\"{attributes}{opacity}>{text}</text>")
            .ok();
    }
}

/// The part of its cell that a glyph fills.
#[derive(Clone, Copy)]
struct Shape {
    left: f64,
    width: f64,
    top: f64,
    bottom: f64,
    opacity: f64,
}

impl Shape {
    fn rows(top: f64, bottom: f64) -> Self {
        Self { left: 0.0, width: 1.0, top, bottom, opacity: 1.0 }
    }

    fn columns(left: f64, width: f64, top: f64) -> Self {
        Self { left, width, ..Self::rows(top, 1.0) }
    }
}

fn shape(symbol: &str) -> Option<Shape> {
    Some(match symbol.parse().ok()? {
        block @ '▁'..='█' => Shape::rows(f64::from('█' as u32 - block as u32) / 8.0, 1.0),
        '▀' => Shape::rows(0.0, 0.5),
        '▒' => Shape { opacity: 0.45, ..Shape::rows(0.25, 1.0) },
        '░' => Shape { opacity: 0.2, ..Shape::rows(0.25, 1.0) },
        '━' => Shape::rows(0.45, 0.65),
        '─' => Shape::rows(0.55, 0.6),
        '▌' => Shape::columns(0.0, 0.5, 0.0),
        '▖' => Shape::columns(0.0, 0.5, 0.5),
        '┃' => Shape::columns(0.33, 0.33, 0.0),
        '│' => Shape::columns(0.45, 0.1, 0.0),
        '╷' => Shape::columns(0.0, 0.1, 0.4),
        _ => return None,
    })
}

fn colour(colour: Color, default: &str) -> String {
    let cube = |step: u8| if step == 0 { 0 } else { 55 + 40 * step };
    let (r, g, b) = match (colour, palette_index(colour)) {
        (Color::Rgb(r, g, b), _) => (r, g, b),
        (_, None) => return default.into(),
        (_, Some(index @ ..16)) => return PALETTE[usize::from(index)].into(),
        (_, Some(index @ 16..232)) => {
            (cube((index - 16) / 36), cube((index - 16) / 6 % 6), cube((index - 16) % 6))
        }
        (_, Some(index)) => [8 + 10 * (index - 232); 3].into(),
    };
    format!("#{r:02x}{g:02x}{b:02x}")
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
