//! The dashboard. A frame is a pure function of a [`Scene`] and an area: no clock, I/O or tokio.

mod arrangement;
mod axis;
mod bookmarks;
mod draw;
mod keys;
mod layout;
mod memo;
mod page;
mod picker;
mod playhead;
mod rows;
mod theme;
mod update;
mod view;
mod widget;
mod window;

use std::sync::Arc;

use crate::event::{Limit, Time};
use crate::model::{Baseline, GroupId, LaneId, Progress, Run};
use crate::report::{Block, against, details, why};

pub(crate) use keys::{Key, Order, Steering};
pub(crate) use layout::natural_height;
pub(crate) use picker::{Choice, Picked, Picker, draw_loading};
pub(crate) use playhead::Playhead;
pub(crate) use theme::{ATTRIBUTES, Theme};
pub(crate) use update::Effect;
pub(crate) use view::View;
pub use widget::Lanes;

/// Up to this many lanes, the explanation is worked out without being asked for.
const EXPLAINED_UNASKED: usize = 20_000;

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

/// Why the run took as long as it did.
struct Explanation {
    findings: Vec<Block>,
    /// Sections for a pane that has room for more.
    details: Vec<Vec<Block>>,
    /// Sorted.
    critical_path: Vec<LaneId>,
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

    /// Since when the moment shown has had a blocked thread, with stalls still to be reported.
    fn blocked_since(&self) -> Option<Time> {
        let since = self.subject.edge() - self.subject.blocked_for?;
        // Spans may be on any thread.
        (since < self.at && !self.run.is_inferred()).then_some(since)
    }

    /// The work up to `t`, of which `until` tells. A blocked thread does one thing at a time.
    fn work(&self, t: Time, until: impl Fn(Time) -> Time) -> Time {
        let blocked = self.blocked_since().filter(|&since| since < t);
        until(t).min(blocked.map_or(Time::MAX, |since| until(since) + (t - since)))
    }

    /// Of a fan-out or the whole run.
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

    /// Only at the end, since a path needs every finish.
    fn explanation(&self) -> Option<Arc<Explanation>> {
        let affordable = self.view.asked_why || self.run.lane_count() <= EXPLAINED_UNASKED;
        (self.is_final() && affordable).then(|| {
            self.view.memos.explanation.get(self.run.revision(), || {
                let figures = self.run.measure_longest(self.at, &[], 1);
                let mut critical_path: Vec<_> =
                    figures.critical_path.iter().flatten().map(|entry| entry.lane).collect();
                critical_path.sort_unstable();
                let compared =
                    self.subject.baseline.map(|earlier| against(self.run, self.at, earlier));
                Explanation {
                    findings: compared.into_iter().chain(why(self.run, &figures)).collect(),
                    details: details(&figures),
                    critical_path,
                }
            })
        })
    }

    /// In a run inferred from spans, the fan-out that matters most and the lanes around it.
    fn focus(&self) -> Option<Arc<memo::Focus>> {
        let work_out = || {
            let group = self.run.foremost_fan_out()?;
            Some(Arc::new((group, self.run.lanes_around(group).collect())))
        };
        let focus = self
            .run
            .is_inferred()
            .then(|| self.view.memos.focus.get(self.run.revision(), work_out))?;
        (*focus).clone().filter(|focus| self.run.group(focus.0).began <= self.at)
    }

    /// The fan-out whose speedup is shown when nothing is selected.
    fn current_fan_out(&self) -> Option<GroupId> {
        self.focus().map(|focus| focus.0).or_else(|| self.run.current_fan_out(self.at))
    }

    /// The time that each lane took in the baseline, by its index.
    fn earlier_times(&self) -> Option<Arc<Vec<Option<Time>>>> {
        let baseline = self.subject.baseline?;
        Some(
            self.view
                .memos
                .earlier_times
                .get(self.run.revision(), || baseline.earlier_times(self.run)),
        )
    }
}
