//! Keys on the overview: selecting a band, and opening it as lanes.

use ratatui::layout::Rect;

use crate::ui::Subject;
use crate::ui::keys::Action;
use crate::ui::overview::Overview;
use crate::ui::view::Row;
use crate::ui::view::View;

/// When a band is opened as lanes, this many rows show above its longest lane.
const LEAD: usize = 2;

impl View {
    pub(super) fn is_for_overview(action: Action) -> bool {
        use Action::{Back, First, Last, Move, Open, Page};
        matches!(action, Move(_) | Page(_) | First | Last | Open | Back)
    }

    pub(super) fn act_on_overview(
        &mut self,
        action: Action,
        overview: &Overview,
        subject: Subject<'_>,
        body: Rect,
    ) {
        let last = overview.longest.len().saturating_sub(1);
        self.band = match (action, overview.selected) {
            (Action::Back, _) => None,
            (Action::Open, Some(row)) => {
                if let Some(lane) = overview.selected_lane() {
                    self.top = None;
                    self.reveal(lane, subject, body);
                    let rows = self.board(subject, body).rows;
                    let top = rows.walk(Some(Row::Lane(lane)), -1).take(LEAD + 1).last();
                    self.top = top;
                }
                Some(row)
            }
            (Action::Move(by), Some(row)) => Some(row.saturating_add_signed(by).min(last)),
            (Action::Last | Action::Page(1..), _) => Some(last),
            _ => Some(0),
        };
    }
}
