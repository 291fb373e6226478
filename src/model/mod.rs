//! Events folded into lanes, and every figure. No clock, I/O, tokio or ratatui.
//!
//! `fold` keeps each lane's own record, in whatever order events arrive. `sweep` then goes
//! through them in time order to form fan-outs and timelines, which makes any moment a query.

mod activity;
mod bands;
mod baseline;
mod cpu;
mod critical_path;
mod figures;
mod findings;
mod fold;
mod group;
mod ids;
mod lane;
mod last_finishes;
mod limits;
mod measure;
mod output;
mod phases;
mod problems;
mod progress;
mod schedule;
mod sharing;
mod simulate;
mod spread;
mod state;
mod sweep;
mod time_went;
mod timeline;
#[cfg(feature = "cli")]
mod trend;

use rustc_hash::FxHashMap;

use crate::event::{Event, Format, Status, Text, Time, Trial, WATCHED_COMMAND};

pub(crate) use activity::Shade;
pub(crate) use bands::{Bands, Chronology};
pub(crate) use baseline::{Baseline, Comparison, is_noticeable};
pub use cpu::Cpu;
pub use critical_path::PathEntry;
pub use figures::{
    Branches, FailedBranch, FanOutFigures, Figures, Source, StepTotal, Straggler, WhatIf,
};
pub use findings::{Advice, Finding, FindingKind, LongBranch};
pub(crate) use fold::Impossible;
pub(crate) use group::GroupId;
pub(crate) use lane::{Lane, LaneId, Note, Noted};
pub use limits::Tuned;
pub(crate) use output::OutputChunk;
pub(crate) use phases::{Phase, Segment};
pub(crate) use problems::{Problem, Problems};
pub(crate) use progress::Progress;
pub use sharing::{Basis, Shared};
pub(crate) use spread::Spread;
pub(crate) use state::State;
pub(crate) use sweep::{Happened, MAX_DEPTH};
pub use time_went::TimeWent;
pub(crate) use timeline::Tally;
#[cfg(feature = "cli")]
pub(crate) use trend::{Series, Step, Trend};

/// Everything known about a run, from which any moment of it can be drawn or measured.
///
/// Get one from [`capture`](crate::capture), from [`Run::open`], or by extending an empty one
/// with events.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Run {
    name: Text,
    /// The first and the last event's time.
    span: Option<(Time, Time)>,
    source: Option<Source>,
    /// What its importer has left out or read differently on purpose.
    corrections: Vec<String>,
    begun: bool,
    /// Some of its branches may wait for each other unseen.
    is_dependent: bool,
    /// Its log has no end because it is still being written.
    going_on: bool,
    outcome: Option<Outcome>,
    lanes: Vec<Lane>,
    ids: ids::Ids,
    keys: ids::Keys,
    counters: Vec<Text>,
    counter_numbers: FxHashMap<Text, u32>,
    longest_label: usize,
    output: output::Outputs,
    cpu: cpu::CpuLog,
    limits: limits::Limits,
    /// When the run was expected to end, and since when.
    forecasts: Vec<(Time, Time)>,
    /// Earlier runs of the outermost fan-outs, by name.
    earlier: FxHashMap<Option<Text>, Vec<Trial>>,
    inferences: sharing::Cache,
    activity: activity::Activity,
    sweep: sweep::Sweep,
    events: u64,
    revision: u64,
}

/// How the run as a whole ended.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Outcome {
    pub t: Time,
    pub status: Status,
    pub error: Option<Text>,
}

impl Run {
    /// A run in which nothing has happened yet.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// What the run is called.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The time from the first event to the last.
    pub fn wall(&self) -> Time {
        self.end() - self.start()
    }

    /// The figures at the end of the run.
    pub fn figures(&self) -> Figures {
        self.measure(self.end(), &[])
    }

    /// The figures at the end of the run, with a what-if for each of these limits.
    pub fn figures_with_limits(&self, limits: &[usize]) -> Figures {
        self.measure(self.end(), limits)
    }

    /// The figures as they stood `elapsed` into the run.
    pub fn figures_at(&self, elapsed: impl Into<Time>) -> Figures {
        self.measure(self.moment(elapsed), &[])
    }

    pub(crate) fn rename(&mut self, name: &str) {
        self.name = name.into();
    }

    pub(crate) fn source(&self) -> Option<Source> {
        self.source
    }

    /// For a run whose events an importer has made.
    pub(crate) fn set_format(&mut self, format: Format) {
        self.source = Some(Source { format, spans: 0 });
    }

    pub(crate) fn is_from(&self, format: Format) -> bool {
        self.source.is_some_and(|source| source.format == format)
    }

    pub(crate) fn note_correction(&mut self, correction: String) {
        self.corrections.push(correction);
    }

    pub(crate) fn start(&self) -> Time {
        self.span.map_or(Time::ZERO, |(first, _)| first)
    }

    pub(crate) fn end(&self) -> Time {
        self.span.map_or(Time::ZERO, |(_, last)| last)
    }

    /// The moment `elapsed` into the run, or its end if that comes first.
    pub(crate) fn moment(&self, elapsed: impl Into<Time>) -> Time {
        (self.start() + elapsed.into()).min(self.end())
    }

    /// Changes whenever the run does.
    pub(crate) fn revision(&self) -> u64 {
        self.events + (self.revision << 32)
    }

    /// Changes when the lanes and groups are numbered anew, as they are each time spans are inferred.
    pub(crate) fn numbering(&self) -> u64 {
        self.revision
    }

    pub(crate) fn events(&self) -> u64 {
        self.events
    }

    pub(crate) fn outcome(&self, at: Time) -> Option<&Outcome> {
        self.outcome.as_ref().filter(|outcome| outcome.t <= at)
    }

    /// Whether the log stops before the run did. One that has a `begin` must have an `end`.
    pub(crate) fn is_cut_short(&self) -> bool {
        self.outcome.is_none() && !self.going_on && (self.begun || self.tally(self.end()).open > 0)
    }

    /// Notes that the run is still going at `now`, though nothing may have happened for long.
    pub(crate) fn keep_running_until(&mut self, now: Time) {
        if self.begun && self.outcome.is_none() {
            self.going_on = true;
            self.span = Some((self.start(), self.end().max(now)));
        }
    }

    /// Whether fanview's own runtime made it, as far as a log can tell.
    pub(crate) fn is_of_runtime(&self) -> bool {
        self.begun && !self.is_inferred() && !self.is_watched()
    }

    /// Whether it is of a command under `fanview watch`.
    pub(crate) fn is_watched(&self) -> bool {
        self.lanes.first().is_some_and(|lane| {
            lane.main && self.keys[lane.key as usize].name.as_deref() == Some(WATCHED_COMMAND)
        })
    }

    pub(crate) fn is_going_on(&self) -> bool {
        self.going_on
    }

    pub(crate) fn lane(&self, id: LaneId) -> &Lane {
        &self.lanes[id.index()]
    }

    pub(crate) fn lane_count(&self) -> usize {
        self.lanes.len()
    }

    /// Every lane that has had an event.
    pub(crate) fn lanes(&self) -> impl Iterator<Item = (LaneId, &Lane)> {
        let numbered = self.lanes.iter().enumerate();
        numbered.filter(|(_, lane)| lane.seen()).map(|(index, lane)| (LaneId::new(index), lane))
    }

    /// How many branches were named as a parent but never had an event.
    pub(crate) fn missing_parents(&self) -> usize {
        self.sweep.missing.len()
    }

    /// The counters' names, in order of first use.
    pub(crate) fn counters(&self) -> &[Text] {
        &self.counters
    }

    /// The longest label's length in bytes, which is at least its width.
    pub(crate) fn longest_label(&self) -> usize {
        self.longest_label
    }
}

/// Adds events in any number of batches. Impossible ones, such as a second finish, are skipped,
/// and so are spans, which [`capture`](crate::capture) and [`Run::open`] turn into lanes.
impl Extend<Event> for Run {
    fn extend<I: IntoIterator<Item = Event>>(&mut self, events: I) {
        for event in events {
            self.fold(event).ok();
        }
        self.settle();
    }
}
