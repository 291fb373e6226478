//! Keys on the lanes: selecting, folding, filtering and going to problems.

use ratatui::layout::Rect;

use crate::model::LaneId;
use crate::report::{Target, find, mentions};
use crate::ui::Subject;
use crate::ui::arrangement::{Sort, parse_filter};
use crate::ui::keys::Action;
use crate::ui::layout::Board;
use crate::ui::view::Row;
use crate::ui::view::{Mode, Page, Topic, View};

fn is_selectable(row: &Row) -> bool {
    !matches!(row, Row::Join(_))
}

impl View {
    pub(super) fn board<'a>(&'a self, subject: Subject<'a>, body: Rect) -> Board<'a> {
        Board::new(subject.seen_through(self), body, true)
    }

    pub(super) fn selected_lane(&self, subject: Subject<'_>, body: Rect) -> Option<LaneId> {
        self.selected?;
        let board = self.board(subject, body);
        // In the overview a row is many lanes, so none counts as selected. Otherwise `x` would stop a job
        // that the user never picked.
        board.selected_lane().filter(|_| board.overview.is_none())
    }

    pub(super) fn act_on_lanes(&mut self, action: Action, subject: Subject<'_>, body: Rect) {
        let Board { mode, lanes_fit, overview, rows, window, problems, lanes, .. } =
            self.board(subject, body);
        if let Some(overview) = overview.filter(|_| Self::is_for_overview(action)) {
            return self.act_on_overview(action, &overview, subject, body);
        }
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
                pages * (lanes.height as isize - window.attention.height() as isize - 2).max(1),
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
                let explanation = rows.scene.explanation();
                let ongoing =
                    ongoing.chain(explanation.iter().flat_map(|it| &it.far_longer).map(|it| it.0));
                let current = window.selected.and_then(|row| rows.lane(row));
                // Lanes beyond the selection sort first, nearest first. After them the search wraps around.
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
            Action::Mode => {
                (self.mode, self.selected, self.band) = (Some(mode.next(lanes_fit)), None, None);
                return (self.filter, self.sort) = Default::default();
            }
            _ => return self.rearrange(action),
        };
        self.select(selected, window.rows.first().copied(), subject, body);
    }

    fn rearrange(&mut self, action: Action) {
        match action {
            Action::Find => {
                (self.typing, self.filter) = (true, String::new());
                self.prefer_lanes();
            }
            Action::Sort => {
                self.sort = self.sort.next();
                self.prefer_lanes();
                self.notice = Some(format!("Lanes {}", self.sort.describe()));
            }
            Action::Back if !self.filter.is_empty() => self.filter.clear(),
            Action::Back if self.selected.is_none() => (self.mode, self.sort) = Default::default(),
            Action::Back => self.selected = None,
            _ => {}
        }
    }

    /// Drops a choice of the overview or the slots, so that the lanes show for as long as there is a
    /// selection, a filter or a sort.
    fn prefer_lanes(&mut self) {
        self.mode.take_if(|mode| *mode != Mode::Lanes);
    }

    /// Shows the lanes that a finding is about.
    pub(super) fn go_to(&mut self, target: Target, subject: Subject<'_>, body: Rect) {
        (self.page, self.filter, self.sort) = Default::default();
        let lane = match target {
            // The finding may be older than a late event that has removed its fan-out.
            Target::FanOut(group) if group.index() >= subject.run.group_count() => None,
            Target::FanOut(group) => subject.run.group(group).lanes.first().copied(),
            Target::Lane(lane) => Some(lane),
            Target::Longest(lane) => {
                self.sort = Sort::Longest;
                Some(lane)
            }
            Target::Filtered(state, lane) => {
                self.filter = state.into();
                Some(lane)
            }
        };
        self.top = None;
        lane.inspect(|&lane| self.reveal(lane, subject, body));
    }

    /// Selects `row`, scrolls from `top` just far enough to show it, and remembers the new scroll position.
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
        self.prefer_lanes();
        self.select(Some(Row::Lane(lane)), self.top, subject, body);
    }

    pub(super) fn select_first_match(&mut self, subject: Subject<'_>, body: Rect) {
        let Board { rows, .. } = self.board(subject, body);
        if rows.is_arranging {
            return;
        }
        let lanes = || rows.walk(rows.first(), 1).filter_map(|row| rows.lane(row));
        // The filter also keeps the parents of a match. Skip any lane that is followed by a deeper one,
        // since it may be such a parent and no match itself.
        let depth = |lane| subject.run.group_of(lane).depth;
        let mut with_next = lanes().zip(lanes().skip(1).map(Some).chain([None]));
        let first =
            with_next.find(|&(lane, next)| next.is_none_or(|next| depth(next) <= depth(lane)));
        drop(with_next);
        self.select(first.map(|(lane, _)| Row::Lane(lane)), None, subject, body);
    }

    /// Opens the lane's history. If the filter matched the history and not the label, the page scrolls to
    /// the match.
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
