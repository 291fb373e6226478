//! The dashboard. A frame is a pure function of a [`Scene`] and an area: no clock, I/O or tokio.

mod answers;
mod arrangement;
mod attention;
mod axis;
mod bookmarks;
mod draw;
mod keys;
mod layout;
mod memo;
mod overview;
mod page;
mod picker;
mod playhead;
mod rows;
mod theme;
mod update;
mod view;
mod widget;
mod window;

use crate::event::{Limit, Time};
use crate::model::{Baseline, GroupId, Progress, Run};

pub(crate) use keys::{Key, Order, Steering};
pub(crate) use layout::natural_height;
pub(crate) use memo::Errand;
pub(crate) use picker::{Choice, Picked, Picker, draw_loading};
pub(crate) use playhead::Playhead;
pub(crate) use theme::{ATTRIBUTES, Theme};
pub(crate) use update::Effect;
pub(crate) use view::View;
pub use widget::Lanes;

/// Where the events come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Feed {
    /// More may come, and it is now this time.
    Live(Time),
    /// All have come.
    Complete,
}

/// What the dashboard is about, apart from how the user is looking at it.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub run: &'a Run,
    pub feed: Feed,
    pub baseline: Option<Baseline<'a>>,
    /// What the program wants to know before it resumes.
    pub question: Option<&'a str>,
    /// A line for each process of the running lane whose page is open.
    pub processes: &'a [String],
    /// How long the program has been blocking its thread, which the run does not know yet.
    pub blocked_for: Option<Time>,
    /// Whether the branches are commands that can be stopped and restarted.
    pub takes_orders: bool,
    /// Whether keys can change the limit of the running fan-outs.
    pub takes_steering: bool,
    /// Whether to show key hints. They are left out of pictures, where no key can be pressed.
    pub has_hints: bool,
    /// Sends slow work to another thread. With `None`, a frame does all of its work itself.
    pub errands: Option<&'a dyn Fn(Errand)>,
    pub theme: Theme,
}

impl<'a> Subject<'a> {
    pub fn complete(run: &'a Run, theme: Theme) -> Self {
        Self {
            run,
            feed: Feed::Complete,
            baseline: None,
            question: None,
            processes: &[],
            blocked_for: None,
            takes_orders: false,
            takes_steering: false,
            has_hints: true,
            errands: None,
            theme,
        }
    }

    /// The latest moment that can be shown.
    pub fn edge(&self) -> Time {
        match self.feed {
            Feed::Live(now) => now.max(self.run.end()),
            Feed::Complete => self.run.end(),
        }
    }

    pub fn seen_through(self, view: &'a View) -> Scene<'a> {
        let at = view.playhead.at.map_or(self.edge(), |at| at.clamp(self.run.start(), self.edge()));
        Scene { run: self.run, subject: self, view, at }
    }
}

/// One moment of a run, as the user is looking at it.
#[derive(Clone, Copy)]
pub(crate) struct Scene<'a> {
    run: &'a Run,
    subject: Subject<'a>,
    view: &'a View,
    at: Time,
}

impl<'a> Scene<'a> {
    /// The changes of the limit that is drawn: that of the latest fan-out, or else of a budget.
    fn limits(&self) -> &'a [(Time, Limit)] {
        let (run, at) = (self.run, self.at);
        let of_fan_out = run.current_fan_out(at).map(|id| run.limits_of(id, at));
        of_fan_out.filter(|it| !it.is_empty()).unwrap_or_else(|| run.first_budget(at))
    }

    /// Whether this is the last moment of a run that is over.
    fn is_final(&self) -> bool {
        self.subject.feed == Feed::Complete && self.at == self.run.end()
    }

    /// When the program began to block its thread, if it still does and that was before the moment shown.
    /// The branches that it holds up have not reported their stalls yet.
    fn blocked_since(&self) -> Option<Time> {
        let since = self.subject.edge() - self.subject.blocked_for?;
        // Spans may run on any thread, so one blocked thread says nothing about a run inferred from them.
        (since < self.at && !self.run.is_inferred()).then_some(since)
    }

    /// The work done up to `t`. `until` gives the run's own figure, which counts held-up branches as
    /// working. So while the thread is blocked, the work is capped at that of one branch.
    fn work(&self, t: Time, until: impl Fn(Time) -> Time) -> Time {
        let blocked = self.blocked_since().filter(|&since| since < t);
        until(t).min(blocked.map_or(Time::MAX, |since| until(since) + (t - since)))
    }

    /// The progress of a fan-out, or of the whole run for `None`, corrected for a blocked thread.
    fn progress(&self, fan_out: Option<GroupId>) -> Progress {
        let until = |at| {
            fan_out
                .map_or_else(|| self.run.progress(at), |group| self.run.group_progress(group, at))
        };
        let progress = until(self.at);
        let work = self.work(self.at, |t| if t == self.at { progress.work } else { until(t).work });
        let serial = if work < progress.work { progress.serial.min(work) } else { progress.serial };
        Progress { work, serial, ..progress }
    }

    /// The fan-out whose speedup is shown when nothing is selected.
    fn current_fan_out(&self) -> Option<GroupId> {
        self.focus().map(|focus| focus.0).or_else(|| self.run.current_fan_out(self.at))
    }

    /// Returns the key hint `text`, or nothing if this frame shows no hints.
    fn hint(&self, text: &'static str) -> &'static str {
        if self.subject.has_hints { text } else { "" }
    }
}
