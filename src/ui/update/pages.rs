//! Keys on a page: scrolling, and searching through every branch's history.

use ratatui::layout::Rect;

use crate::model::LaneId;
use crate::report::{find, mentions, printable};
use crate::ui::Subject;
use crate::ui::keys::Action;
use crate::ui::page::text_area;
use crate::ui::view::{Page, Topic, View};

impl View {
    pub(super) fn act_on_page(
        &mut self,
        action: Action,
        page: Page,
        subject: Subject<'_>,
        body: Rect,
    ) {
        let area = if page.topic == Topic::Why { body } else { text_area(body) };
        if page.topic == Topic::Why && self.act_on_finding(action, page, subject, body) {
            return;
        }
        let by = match (action, page.topic) {
            (Action::Move(lines), _) => lines,
            (Action::Page(pages), _) => pages * area.height.saturating_sub(1).max(1) as isize,
            (Action::First, _) => isize::MIN,
            (Action::Last, _) => isize::MAX,
            (Action::Back | Action::Open, _) => return self.page = None,
            (Action::Find, Topic::History(_)) => {
                return (self.typing, self.search) = (true, String::new());
            }
            (Action::Next(direction), _) => return self.search_on(page, direction, subject, body),
            _ => return,
        };
        let scene = subject.seen_through(self);
        let lines = match page.topic {
            Topic::History(lane) => scene.transcript(lane, area.as_size()).lines.len(),
            topic => scene.text_page(topic, area.width).lines.len(),
        };
        let end = lines.saturating_sub(area.height.into());
        let scroll =
            page.scroll.map_or(end, |scroll| scroll.min(end)).saturating_add_signed(by).min(end);
        let follows = scroll == end && matches!(page.topic, Topic::History(_));
        self.page = Some(Page { scroll: (!follows).then_some(scroll), ..page });
    }

    /// Handles the keys that move between the findings in view, or go to the selected finding's lanes.
    /// Returns `false` if the key did neither, so that the caller can scroll instead.
    fn act_on_finding(
        &mut self,
        action: Action,
        page: Page,
        subject: Subject<'_>,
        body: Rect,
    ) -> bool {
        let targets = subject.seen_through(self).text_page(Topic::Why, body.width).targets;
        let (selected, top) = (page.hit.unwrap_or(0), page.scroll.unwrap_or(0));
        let in_view = |index: usize| {
            targets.get(index).filter(|(lines, _)| {
                lines.start >= top && lines.end <= top + usize::from(body.height)
            })
        };
        match action {
            Action::Open if let Some(&(_, target)) = in_view(selected) => {
                self.go_to(target, subject, body)
            }
            Action::Move(by) => {
                let mut onward =
                    std::iter::successors(Some(selected), |index| index.checked_add_signed(by));
                let next = onward
                    .by_ref()
                    .skip(1)
                    .take(targets.len())
                    .find(|&index| in_view(index).is_some());
                let Some(next) = next else { return false };
                self.page = Some(Page { hit: Some(next), ..page });
            }
            _ => return false,
        }
        true
    }

    /// Goes to the next match in this history, or else in the next branch that has one.
    pub(super) fn search_on(
        &mut self,
        page: Page,
        direction: isize,
        subject: Subject<'_>,
        body: Rect,
    ) {
        let Topic::History(current) = page.topic else {
            return;
        };
        if self.search.is_empty() {
            return;
        }
        let (scene, area) = (subject.seen_through(self), text_area(body));
        let hit_in = |lane: Option<LaneId>, beyond: Option<usize>| {
            let transcript = scene.transcript(lane, area.as_size());
            let hits =
                transcript.entries.iter().enumerate().filter_map(|(index, entry)| {
                    Some((index, find(&entry.line.text, &self.search)?))
                });
            let mut hits = hits.filter(|&(index, _)| {
                beyond.is_none_or(|beyond| (index as isize - beyond as isize) * direction > 0)
            });
            let (hit, byte) = if direction < 0 { hits.next_back() } else { hits.next() }?;
            let line = transcript
                .lines
                .partition_point(|(index, bytes)| (*index, bytes.end) <= (hit, byte));
            let scroll = line.saturating_sub(usize::from(area.height) / 3);
            Some(Page { topic: Topic::History(lane), scroll: Some(scroll), hit: Some(hit) })
        };
        let found = hit_in(current, page.hit).or_else(|| {
            let mut others: Vec<_> = scene
                .run
                .lanes()
                .filter(|(_, lane)| lane.created <= scene.at)
                .map(|(id, _)| id)
                .collect();
            let after = others.partition_point(|&lane| {
                if direction < 0 { Some(lane) < current } else { Some(lane) <= current }
            });
            others.rotate_left(after);
            if direction < 0 {
                others.reverse();
            }
            let mut candidates = others
                .into_iter()
                .filter(|&lane| mentions(scene.run, lane, scene.at, &self.search));
            candidates.find_map(|lane| hit_in(Some(lane), None))
        });
        let Some(found) = found else {
            return self.notice =
                Some(format!("No branch mentions {}", printable(&self.search, 40)));
        };
        if let Topic::History(Some(lane)) = found.topic {
            self.reveal(lane, subject, body);
        }
        self.page = Some(found);
    }
}
