//! The dashboard as an `App`. It reads the clock and locks the run, so that the code in `ui` needs neither.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::widgets::Widget;

use super::errands::Errands;
use super::host::Host;
use super::state::{Live, State};
use crate::event::Time;
use crate::model::{Baseline, LaneId};
use crate::runtime::{Remote, Steer};
use crate::terminal::App;
use crate::ui::{Effect, Key, Steering, Subject, Theme, View, natural_height};

/// How often a live run is drawn when nothing happens in it but time.
const LIVE_TICK: Duration = Duration::from_millis(100);
const INSPECTED_EVERY: Duration = Duration::from_millis(500);

pub(crate) struct Dashboard<'a> {
    live: &'a Arc<Live>,
    errands: Errands,
    /// Whether the latest frame lacked an answer, and so must not be frozen.
    awaits_errand: Cell<bool>,
    theme: Theme,
    pub view: View,
    pub baseline: Option<Baseline<'static>>,
    /// Whether the dashboard stays open after the run ends. Pressing a key turns this on.
    pub keep_open: bool,
    /// Called when the user quits a live run. If the run needs time to stop, it returns a notice, and the
    /// dashboard stays open to show it.
    pub on_quit: Box<dyn FnMut() -> Option<&'static str> + 'a>,
    pub remote: Option<&'a Remote>,
    pub before_frame: Box<dyn FnMut() + 'a>,
    pub host: Option<&'a dyn Host>,
    drawn: Instant,
    /// The frame that stays up, whatever arrives, while the user has paused a live run.
    frozen: Option<Buffer>,
    /// Whether a frame has shown the run while it was live. If so, the notice is cleared when the run ends,
    /// since it would be out of date.
    was_live: bool,
    /// The processes of the lane whose page is open, and when they were read.
    inspected: Option<(LaneId, Instant, Vec<String>)>,
    quitting: bool,
}

impl<'a> Dashboard<'a> {
    pub fn new(live: &'a Arc<Live>, theme: Theme) -> Self {
        Self {
            live,
            errands: Errands::default(),
            awaits_errand: Cell::new(false),
            theme,
            view: View::default(),
            baseline: None,
            keep_open: true,
            on_quit: Box::new(|| None),
            remote: None,
            before_frame: Box::new(|| {}),
            host: None,
            drawn: Instant::now(),
            frozen: None,
            was_live: false,
            inspected: None,
            quitting: false,
        }
    }

    /// Moves the playhead on by the real time that has passed, and then calls `act` with the current
    /// subject and the view.
    fn with_subject<T>(
        &mut self,
        state: &State,
        act: impl FnOnce(Subject<'_>, &mut View) -> T,
    ) -> T {
        let mut questions = self.live.questions.lock();
        questions.retain(|(_, answer)| !answer.is_closed());
        let question = questions.first().map(|(question, _)| question.clone());
        drop(questions);
        let send = |errand| {
            self.awaits_errand.set(true);
            self.errands.send(errand, self.live, self.baseline);
        };
        let subject = Subject {
            run: &state.run,
            feed: state.feed(),
            baseline: self.baseline,
            question: question.as_deref(),
            processes: self.inspected.as_ref().map_or(&[], |(.., lines)| lines),
            blocked_for: self.live.blocked.length().map(Time::from),
            takes_orders: self.host.is_some_and(Host::takes_orders) && !state.complete,
            takes_steering: self.remote.is_some() && !state.complete,
            has_hints: true,
            errands: Some(&send),
            theme: self.theme,
        };
        let elapsed = std::mem::replace(&mut self.drawn, Instant::now()).elapsed();
        self.view.follow(subject.run);
        self.view.playhead.advance(elapsed.into(), subject.edge());
        act(subject, &mut self.view)
    }

    /// Reads the processes of the lane whose page is open, if the present moment is shown.
    fn inspect(&mut self) {
        let lane = self.view.open_lane().filter(|_| self.view.playhead.at.is_none());
        self.inspected
            .take_if(|(known, read, _)| Some(*known) != lane || read.elapsed() >= INSPECTED_EVERY);
        if let (Some(lane), Some(host), None) = (lane, self.host, &self.inspected) {
            // If the run has just been inferred again, the view may still name a lane that no longer
            // exists.
            let id = Some(self.live.read())
                .filter(|state| lane.index() < state.run.lane_count())
                .map(|state| state.run.id_of(lane));
            self.inspected = id.map(|id| (lane, Instant::now(), host.inspect(&id)));
        }
    }
}

impl App for Dashboard<'_> {
    fn draw(&mut self, area: Rect, buffer: &mut Buffer) -> Option<Duration> {
        (self.before_frame)();
        self.inspect();
        let state = self.live.read();
        if let Some(frozen) =
            self.frozen.as_ref().filter(|frozen| frozen.area == area && !state.complete)
        {
            buffer.clone_from(frozen);
            return None;
        }
        if state.complete && std::mem::take(&mut self.was_live) {
            self.view.notice = None;
        }
        self.was_live |= !state.complete;
        self.with_subject(&state, |subject, view| subject.seen_through(view).render(area, buffer));
        let playhead = self.view.playhead;
        let is_frozen = !self.awaits_errand.take() && !playhead.playing && !state.complete;
        self.frozen = is_frozen.then(|| buffer.clone());
        match playhead.at {
            Some(_) => playhead.playing.then_some(Duration::ZERO),
            None => (!state.is_still()).then_some(LIVE_TICK),
        }
    }

    fn press(&mut self, key: Key, area: Rect) -> Option<String> {
        self.frozen = None;
        let state = self.live.read();
        let effect = self.with_subject(&state, |subject, view| view.press(key, subject, area));
        self.view.bookmark(&state.run);
        self.keep_open |= effect != Some(Effect::Resume);
        match effect? {
            Effect::Copy(text) => return Some(text),
            Effect::Order(lane, order) => self.host?.order(state.run.id_of(lane), order),
            Effect::Steer(steering) => {
                let remote = self.remote?;
                let is_heard = remote.send(match steering {
                    Steering::Lower => Steer::Lower,
                    Steering::Raise => Steer::Raise,
                    Steering::HoldOrRelease => Steer::Hold(!remote.is_held()),
                });
                self.view.notice = match steering {
                    Steering::HoldOrRelease if remote.is_held() => {
                        Some("Holding new starts. Press H to release them".into())
                    }
                    Steering::Lower | Steering::Raise if !is_heard => {
                        Some("No fan-out is running".into())
                    }
                    _ => None,
                };
            }
            Effect::Resume => drop(self.live.questions.lock().remove(0).1.send(())),
            Effect::Quit => {
                let complete = state.complete;
                drop(state);
                self.quitting = true;
                self.view.notice = if complete { None } else { (self.on_quit)().map(String::from) };
                if self.view.notice.is_none() {
                    self.live.close();
                }
            }
        }
        None
    }

    fn is_over(&self) -> bool {
        self.live.is_closed() || (self.quitting || !self.keep_open) && self.live.read().complete
    }

    fn inline_height(&self, most: u16) -> u16 {
        natural_height(&self.live.read().run, most)
    }
}
