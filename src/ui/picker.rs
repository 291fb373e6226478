//! The screens that come before a run: a list to choose from, and the progress of loading.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::widgets::Widget;

use super::draw::{Pen, hints};
use super::keys::{Action, Key};
use super::theme::bold;
use super::{Lanes, Theme};
use crate::event::Time;
use crate::model::Run;
use crate::report::{Tone, printable, width};

/// The rows that the list leaves for a preview, on a screen that has room for one.
const LEAST_PREVIEW: u16 = 8;

pub(crate) struct Choice {
    pub name: String,
    pub about: String,
}

pub(crate) struct Picker {
    pub title: &'static str,
    pub choices: Vec<Choice>,
    pub selected: usize,
    /// The run of the selected choice, and a note on what it is.
    pub preview: Option<(Run, &'static str)>,
    pub theme: Theme,
}

pub(crate) enum Picked {
    Choice(usize),
    Nothing,
}

impl Picker {
    pub fn press(&mut self, key: Key) -> Option<Picked> {
        let by = match key.action()? {
            Action::Open => return Some(Picked::Choice(self.selected)),
            Action::Quit | Action::Back => return Some(Picked::Nothing),
            Action::Move(by) => by,
            Action::Page(pages) => pages * 10,
            Action::First => isize::MIN,
            Action::Last => isize::MAX,
            _ => 0,
        };
        self.selected = self.selected.saturating_add_signed(by).min(self.choices.len() - 1);
        None
    }
}

impl Widget for &Picker {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        Pen::new(buffer, area, 1)
            .skip(1)
            .put("fanview", Tone::Strong)
            .skip(2)
            .put(self.title, Tone::Faint);
        let names = self
            .choices
            .iter()
            .map(|choice| width(&choice.name))
            .max()
            .unwrap_or(0)
            .min(usize::from(area.width) / 2);
        let below_title = area.height.saturating_sub(5);
        let for_preview = if below_title >= 2 * LEAST_PREVIEW { LEAST_PREVIEW } else { 0 };
        let room = usize::from(below_title - for_preview).clamp(1, self.choices.len().clamp(1, 12));
        if let Some((run, note)) = self.preview.as_ref().filter(|_| for_preview > 0) {
            let top = room as u16 + 4;
            Pen::new(buffer, area, top).rule("preview", note);
            let lanes = Lanes::new(run).at(run.wall() + Time::from_micros(1));
            lanes.render(
                Rect { y: area.y + top + 1, height: area.height - top - 2, ..area },
                buffer,
            );
        }
        let shown = self.choices.iter().enumerate().skip((self.selected + 1).saturating_sub(room));
        for (row, (index, choice)) in (3..).zip(shown.take(room)) {
            let mut pen = Pen::new(buffer, area, row);
            let (name, about) = if index == self.selected {
                pen.put("▌", Tone::Active);
                (bold(Tone::Active), Tone::Plain)
            } else {
                (Tone::Plain.into(), Tone::Faint)
            };
            pen.go_to(2)
                .put(&printable(&choice.name, names), name)
                .go_to(names as u16 + 4)
                .fit(&choice.about, about);
        }
        hints(
            &mut Pen::new(buffer, area, area.height.saturating_sub(1)),
            vec![("↑↓", "select"), ("enter", "open"), ("q", "quit")],
        );
        self.theme.reduce(area, buffer);
    }
}

/// `share` is how much of the file has been read.
pub(crate) fn draw_loading(name: &str, share: f64, theme: Theme, area: Rect, buffer: &mut Buffer) {
    let columns = usize::from(area.width.saturating_sub(8)).min(60);
    let filled = (share.clamp(0.0, 1.0) * columns as f64) as usize;
    Pen::new(buffer, area, 1).skip(1).put("Reading ", Tone::Faint).fit(name, Tone::Strong);
    Pen::new(buffer, area, 2)
        .skip(1)
        .put(&"━".repeat(filled), Tone::Active)
        .put(&"─".repeat(columns - filled), Tone::Faint)
        .put(&format!(" {:.0}%", share * 100.0), Tone::Plain);
    hints(&mut Pen::new(buffer, area, area.height.saturating_sub(1)), vec![("q", "quit")]);
    theme.reduce(area, buffer);
}
