//! Draws the "needs attention" rows, which are pinned above the lanes.

use ratatui::buffer::Buffer;

use super::Painter;
use crate::report::{Tone, amount, duration, shorten_all, width};
use crate::ui::attention::{Attention, LONGEST_NAME};
use crate::ui::draw::Pen;

/// The columns kept free after the last name, for "and N more".
const MORE_WIDTH: usize = 14;

impl Painter<'_> {
    pub(super) fn attention(&self, buffer: &mut Buffer) {
        let (attention, area) = (&self.board.window.attention, self.board.lanes);
        if attention.height() == 0 {
            return;
        }
        let mut title = Pen::new(buffer, area, 0);
        title.skip(1).put("▲ ", Tone::Warning).put("needs attention", Tone::Strong);
        for &(count, word) in &attention.counts {
            let tone = if word == "failed" { Tone::Bad } else { Tone::Warning };
            title.skip(2).put(&format!("{} {word}", amount(count as f64)), tone);
        }
        for (row, pin) in (1..).zip(&attention.pins) {
            self.lane(pin.lane, pin.alike.as_ref(), false, Pen::new(buffer, area, row).skip(1));
        }
        self.names(attention, buffer);
    }

    /// Lists, by name and length, the lanes that were far longer than their siblings but got no pinned row.
    fn names(&self, Attention { pins, named: (lanes, rows), .. }: &Attention, buffer: &mut Buffer) {
        let (run, area) = (self.scene.run, self.board.lanes);
        let shown = &lanes[..lanes.len().min(rows * usize::from(area.width) / 8)];
        let labels =
            shorten_all(shown.iter().map(|&lane| run.lane(lane).label.as_str()), LONGEST_NAME);
        let lengths = shown
            .iter()
            .map(|&lane| duration(run.lane(lane).length(self.scene.at).unwrap_or_default()));
        let (mut names, mut left) = (labels.into_iter().zip(lengths).peekable(), lanes.len());
        for row in 1..=*rows {
            let mut pen = Pen::new(buffer, area, (pins.len() + row) as u16);
            pen.skip(1).put(if left > 0 { "▲ " } else { "" }, Tone::Warning);
            while let Some((label, length)) = names.next_if(|(label, length)| {
                let kept = if row == *rows && left > 1 { MORE_WIDTH } else { 0 };
                width(label) + width(length) + 2 + kept <= pen.room()
            }) {
                pen.put(&label, Tone::Plain).skip(1).put(&length, Tone::Warning).skip(2);
                left -= 1;
            }
            if row == *rows && left > 0 {
                pen.put(&format!("and {} more", amount(left as f64)), Tone::Faint);
            }
        }
    }
}
