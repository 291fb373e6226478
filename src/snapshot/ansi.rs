//! A frame with colour codes.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Style};

use super::{cells, palette_index};
use crate::ui::ATTRIBUTES;

/// One row, which begins and ends in the default style.
pub(crate) fn row(buffer: &Buffer, y: u16) -> String {
    let blank = ratatui::buffer::Cell::EMPTY;
    let mut cells: Vec<_> = cells(buffer, y).map(|(_, cell)| cell).collect();
    while cells.pop_if(|cell| **cell == blank).is_some() {}
    let (mut line, mut current) = (String::new(), blank.style());
    for cell in cells {
        if cell.style() != current {
            current = cell.style();
            line += &sgr(current);
        }
        line += cell.symbol();
    }
    if current != blank.style() {
        line += &sgr(Style::new());
    }
    line
}

/// The code that sets exactly this style.
pub(crate) fn sgr(style: Style) -> String {
    let colour = |colour: Option<Color>, base: u8| match (colour?, palette_index(colour?)) {
        (Color::Rgb(r, g, b), _) => Some(format!("{};2;{r};{g};{b}", base + 8)),
        (_, Some(index @ ..8)) => Some((base + index).to_string()),
        (_, Some(index @ ..16)) => Some((base + 52 + index).to_string()),
        (_, index) => Some(format!("{};5;{}", base + 8, index?)),
    };
    let attributes =
        ATTRIBUTES.iter().filter(|(_, modifier)| style.add_modifier.contains(*modifier));
    let codes = [0].iter().chain(attributes.map(|(code, _)| code)).map(u16::to_string);
    let codes: Vec<_> = codes.chain(colour(style.fg, 30)).chain(colour(style.bg, 40)).collect();
    format!("\x1b[{}m", codes.join(";"))
}
