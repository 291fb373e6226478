//! One file for each region of the screen.

mod bars;
mod concurrency;
mod digits;
mod footer;
mod header;
mod help;
mod lanes;
mod limits;
mod pages;
mod pane;
mod pen;
mod totals;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::widgets::Widget;

use super::Scene;
use super::layout::{Board, Frame};

pub(super) use footer::hints;
pub(super) use pen::Pen;

impl Widget for &Scene<'_> {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        let frame = Frame::new(area);
        if let Some(page) = self.view.page {
            header::draw(self, self.current_fan_out(), frame.header, buffer);
            pages::draw(self, page, frame.body, buffer);
            footer::draw(self, None, frame.footer, buffer);
        } else {
            let laid_out = Board::new(*self, frame.body, true);
            header::draw(self, laid_out.fan_out_in_focus(), frame.header, buffer);
            board(&laid_out, buffer);
            footer::draw(self, Some(&laid_out), frame.footer, buffer);
        }
        self.subject.theme.reduce(area, buffer);
    }
}

pub(super) fn board(board: &Board<'_>, buffer: &mut Buffer) {
    lanes::draw(board, buffer);
    limits::draw(board, buffer);
    concurrency::draw(board, buffer);
    pane::draw(board, buffer);
}
