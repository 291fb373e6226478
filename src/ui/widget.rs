use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::widgets::Widget;

use super::layout::Board;
use super::{Feed, Subject, Theme, View, draw};
use crate::event::Time;
use crate::model::Run;

/// The lanes of a run with their axis and the concurrency chart, as a widget for another
/// ratatui application.
///
/// ```
/// # fn draw(frame: &mut ratatui::Frame, run: &fanview::Run, since_start: std::time::Duration) {
/// frame.render_widget(fanview::Lanes::new(run).at(since_start), frame.area());
/// # }
/// ```
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct Lanes<'a> {
    run: &'a Run,
    elapsed: Option<Time>,
    theme: Theme,
}

impl<'a> Lanes<'a> {
    /// Shows the run as of its latest event.
    pub fn new(run: &'a Run) -> Self {
        Self { run, elapsed: None, theme: Theme::default() }
    }

    /// Shows the moment `elapsed` after the run's first event. In a run that is still going,
    /// that may be after its latest event, and the open bars grow to it.
    pub fn at(self, elapsed: impl Into<Time>) -> Self {
        Self { elapsed: Some(elapsed.into()), ..self }
    }

    /// Whether to use colour. The default is yes.
    pub fn color(self, colour: bool) -> Self {
        Self { theme: Theme { colour, ..self.theme }, ..self }
    }

    /// Whether to draw with ASCII characters only. The default is no.
    pub fn ascii(self, ascii: bool) -> Self {
        Self { theme: Theme { ascii, ..self.theme }, ..self }
    }
}

impl Widget for Lanes<'_> {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        let (run, area) = (self.run, area.intersection(buffer.area));
        let at = self.elapsed.map(|elapsed| run.start() + elapsed);
        let going = at.filter(|&at| at > run.end() && run.progress(at).open);
        let subject = Subject {
            feed: going.map_or(Feed::Complete, Feed::Live),
            // The widget keeps nothing between frames, so an errand's answer would never be seen. Errands
            // are dropped, and a large run is drawn without the parts that need them.
            errands: Some(&drop),
            has_hints: false,
            ..Subject::complete(run, self.theme)
        };
        let mut view = View::default();
        view.playhead.at = at;
        draw::board(&Board::new(subject.seen_through(&view), area, false), buffer);
        self.theme.reduce(area, buffer);
    }
}
