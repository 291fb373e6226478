//! Keys on the lanes: selecting, folding, filtering and going to problems.

use ratatui::layout::Rect;

use crate::model::LaneId;
use crate::report::{find, mentions};
use crate::ui::Subject;
use crate::ui::arrangement::parse_filter;
use crate::ui::keys::Action;
use crate::ui::layout::Board;
use crate::ui::rows::Row;
use crate::ui::view::{Page, Topic, View};

fn is_selectable(row: &Row) -> bool {
    !matches!(row, Row::Join(_))
}

impl View {
    pub(super) fn board<'a>(&'a self, subject: Subject<'a>, body: Rect) -> Board<'a> {
        Board::new(subject.seen_through(self), body, true)
    }

    pub(super) fn selected_lane(&self, subject: Subject<'_>, body: Rect) -> Option<LaneId> {
        let board = self.board(subject, body);
        board.rows.lane(board.window.selected?)
    }

    pub(super) fn act_on_lanes(&mut self, action: Action, subject: Subject<'_>, body: Rect) {
        let Board { rows, window, problems, lanes, .. } = self.board(subject, body);
        let first_lane = window.rows.iter().copied().find(|&row| rows.lane(row).is_some());
        let moved = |from: Option<Row>, by: isize| {
            rows.walk(from, by).filter(is_selectable).take(by.unsigned_abs() + 1).last()
        };
        let selected = match action {
            Action::Move(_) if window.selected.is_none() => first_lane.or(rows.first()),
            Action::Move(by) => moved(window.selected, by),
            Action::Next(by) if !self.filter.is_empty() => {
                moved(window.selected.or(first_lane), by)
            }
            Action::Page(pages) => moved(
                window.selected.or(first_lane),
                pages * (lanes.height as isize - window.pinned_height() as isize - 2).max(1),
            ),
            Action::First => rows.first(),
            Action::Last => rows.walk(rows.last(), -1).find(is_selectable),
            Action::Open => match window.selected {
                Some(Row::Heading(group)) => {
                    let folded = rows.is_folded(group);
                    self.folded.insert(group, !folded);
                    Some(Row::Heading(group))
                }
                Some(Row::Lane(lane)) if let Some(collapsed) = rows.is_collapsed(lane) => {
                    self.collapsed.insert(lane, !collapsed);
                    Some(Row::Lane(lane))
                }
                Some(row) => {
                    if let Some(lane) = rows.lane(row) {
                        self.open(lane, subject, body);
                    }
                    Some(row)
                }
                None => first_lane,
            },
            Action::Next(direction) => {
                let ongoing = problems.ongoing().into_iter().map(|(lane, _)| lane);
                let current = window.selected.and_then(|row| rows.lane(row));
                // Those beyond the selection come first, and then the search goes round.
                let distance = |lane: &LaneId| {
                    let from = current
                        .map_or(if direction < 0 { isize::MAX } else { -1 }, |lane| {
                            lane.index() as isize
                        });
                    let ahead = (lane.index() as isize - from) * direction;
                    (ahead <= 0, ahead)
                };
                match problems.failed().iter().copied().chain(ongoing).min_by_key(distance) {
                    Some(lane) => return self.reveal(lane, subject, body),
                    None => {
                        return self.notice = Some("No branch is failed, stuck or retrying".into());
                    }
                }
            }
            _ => return self.rearrange(action),
        };
        self.select(selected, window.rows.first().copied(), subject, body);
    }

    fn rearrange(&mut self, action: Action) {
        match action {
            Action::Find => (self.typing, self.slots, self.filter) = (true, false, String::new()),
            Action::Sort => {
                (self.sort, self.slots) = (self.sort.next(), false);
                self.notice = Some(format!("Lanes {}", self.sort.describe()));
            }
            Action::Slots => {
                (self.slots, self.selected, self.filter) = (!self.slots, None, String::new());
            }
            Action::Back if !self.filter.is_empty() => self.filter.clear(),
            Action::Back => self.selected = None,
            _ => {}
        }
    }

    /// Scrolls from `top` just as far as the selection needs, and keeps that position.
    fn select(&mut self, row: Option<Row>, top: Option<Row>, subject: Subject<'_>, body: Rect) {
        (self.selected, self.top) = (row, top);
        self.top = self.board(subject, body).window.rows.first().copied();
    }

    /// Selects a lane, unfolding whatever hides it.
    pub(super) fn reveal(&mut self, lane: LaneId, subject: Subject<'_>, body: Rect) {
        let run = subject.run;
        self.folded.insert(run.place(lane).0, false);
        for parent in run.lanes_around(run.place(lane).0) {
            self.folded.insert(run.place(parent).0, false);
            self.collapsed.insert(parent, false);
        }
        self.slots = false;
        self.select(Some(Row::Lane(lane)), self.top, subject, body);
    }

    pub(super) fn select_first_match(&mut self, subject: Subject<'_>, body: Rect) {
        let Board { rows, .. } = self.board(subject, body);
        let lanes = || rows.walk(rows.first(), 1).filter_map(|row| rows.lane(row));
        // A lane with a lane after it that is nested deeper may be there only for that one's sake.
        let depth = |lane| subject.run.group_of(lane).depth;
        let mut with_next = lanes().zip(lanes().skip(1).map(Some).chain([None]));
        let first =
            with_next.find(|&(lane, next)| next.is_none_or(|next| depth(next) <= depth(lane)));
        drop(with_next);
        self.select(first.map(|(lane, _)| Row::Lane(lane)), None, subject, body);
    }

    /// A lane that the filter found by its history opens on the match.
    fn open(&mut self, lane: LaneId, subject: Subject<'_>, body: Rect) {
        let (page, at) = (Page::from(Topic::History(Some(lane))), subject.seen_through(self).at);
        self.page = Some(page);
        let (_, phrase) = parse_filter(&self.filter);
        if find(&subject.run.lane(lane).label, &phrase).is_none()
            && mentions(subject.run, lane, at, &phrase)
        {
            self.search = phrase;
            self.search_on(page, 1, subject, body);
        }
    }
}
