//! What each key does to the view.

mod lanes;
mod overview;
mod pages;
mod time;

use ratatui::layout::Rect;

use super::Subject;
use super::keys::{Action, Key, Order, Steering};
use super::layout::Frame;
use super::view::{Page, Topic, View};
use crate::model::{LaneId, State};
use crate::report::{history, printable, report, to_text};

/// Terminals refuse much more than this for the clipboard.
const MOST_COPIED: usize = 70_000;

/// What a key asks of the world outside the view.
#[derive(Debug, PartialEq)]
pub(crate) enum Effect {
    Quit,
    Copy(String),
    Order(LaneId, Order),
    Steer(Steering),
    /// The user has said yes to the program's question.
    Resume,
}

impl View {
    /// Applies a key to the view. `area` must be the area that frames are drawn in, since its size decides
    /// how far a key scrolls.
    pub fn press(&mut self, key: Key, subject: Subject<'_>, area: Rect) -> Option<Effect> {
        self.notice = None;
        let body = Frame::new(area).body;
        if self.typing && key != Key::Interrupt {
            self.type_key(key, subject, body);
            return None;
        }
        match key.action()? {
            Action::Quit => return Some(Effect::Quit),
            Action::Play if subject.question.is_some() && self.playhead.at.is_none() => {
                return Some(Effect::Resume);
            }
            Action::Copy => return self.copy(subject, body),
            Action::Order(order) => return self.order(order, subject, body),
            Action::Steer(steering) if subject.takes_steering => {
                return Some(Effect::Steer(steering));
            }
            Action::Steer(_) => {
                self.notice = Some("That works while a watched run is going on".into())
            }
            Action::Help => self.toggle(Topic::Help),
            Action::Printed => self.toggle(Topic::History(None)),
            Action::Why => self.toggle(Topic::Why),
            action @ (Action::Play
            | Action::Seek(_)
            | Action::Speed(_)
            | Action::Step(_)
            | Action::Zoom(_)
            | Action::Pan(_)
            | Action::Fit) => {
                self.act_on_time(action, subject, body);
            }
            action => match self.page {
                Some(page) => self.act_on_page(action, page, subject, body),
                None => self.act_on_lanes(action, subject, body),
            },
        }
        None
    }

    fn toggle(&mut self, topic: Topic) {
        let is_open = self.page.is_some_and(|page| page.topic == topic);
        self.page = (!is_open).then(|| Page::from(topic));
    }

    fn type_key(&mut self, key: Key, subject: Subject<'_>, body: Rect) {
        let text = if self.page.is_some() { &mut self.search } else { &mut self.filter };
        match key {
            Key::Char(c) => text.push(c.to_ascii_lowercase()),
            Key::Backspace => self.typing = text.pop().is_some(),
            Key::Esc => {
                text.clear();
                self.typing = false;
            }
            Key::Enter | Key::Down => {
                self.typing = false;
                match self.page {
                    Some(page) => self.search_on(Page { hit: None, ..page }, 1, subject, body),
                    None => self.select_first_match(subject, body),
                }
            }
            _ => {}
        }
    }

    fn order(&mut self, order: Order, subject: Subject<'_>, body: Rect) -> Option<Effect> {
        let lane = match self.page.map(|page| page.topic) {
            Some(Topic::History(lane)) => lane,
            Some(_) => None,
            None => self.selected_lane(subject, body),
        };
        let state = lane.map(|lane| (lane, subject.run.state(lane, subject.edge())));
        let verb = match (state, order) {
            _ if !subject.takes_orders => {
                Err("That works while `fanview run` runs. Its --resume repeats what failed")
            }
            (None, _) => Err("Select a job first"),
            (Some((_, state)), _) if state.is_finished() => Err("That job has finished"),
            (Some((_, State::Queued | State::Backoff)), Order::Restart) => {
                Err("That job is not running")
            }
            (Some((lane, State::Queued | State::Backoff)), Order::Stop) => {
                Ok((lane, "Will not start"))
            }
            (Some((lane, _)), Order::Stop) => Ok((lane, "Stopping")),
            (Some((lane, _)), Order::Restart) => Ok((lane, "Restarting")),
        };
        self.notice = Some(verb.map_or_else(String::from, |(lane, verb)| {
            format!("{verb} {}", printable(&subject.run.lane(lane).label, 60))
        }));
        verb.ok().map(|(lane, _)| Effect::Order(lane, order))
    }

    fn copy(&mut self, subject: Subject<'_>, body: Rect) -> Option<Effect> {
        let scene = subject.seen_through(self);
        let topic = self.page.map(|page| page.topic);
        let mut text = match topic
            .or_else(|| self.selected_lane(subject, body).map(|lane| Topic::History(Some(lane))))
        {
            Some(Topic::History(lane)) => {
                let entries = history(scene.run, lane, scene.at);
                entries.iter().map(|entry| entry.to_text(scene.run)).collect()
            }
            Some(Topic::Help) => return None,
            Some(Topic::Why) | None => {
                // A frame's report may be late or out of date, and a copy must be neither.
                to_text(&report(scene.run, scene.at, &[], subject.baseline), 100)
            }
        };
        let cut = text.ceil_char_boundary(text.len().saturating_sub(MOST_COPIED));
        text.drain(..cut);
        let lines = crate::report::plural(text.lines().count(), "line");
        let which = if cut > 0 { "the last " } else { "" };
        self.notice = Some(format!("Sent {which}{lines} to the terminal's clipboard"));
        Some(Effect::Copy(text))
    }
}
