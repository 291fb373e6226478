//! What happened in a run: the one type that every source makes and every view reads.
//!
//! With the feature `dashboard`, an [`Event`] displays as its line in the event log, and parses from one.

#[cfg(feature = "dashboard")]
mod decimal;
mod id;
mod limit;
pub(crate) mod refusal;
mod sink;
mod span;
mod time;

#[cfg(feature = "dashboard")]
pub(crate) use decimal::scale_decimal;
pub use id::Id;
pub use limit::{Limit, Reason};
pub use sink::{Events, Sink, channel};
pub use span::{Format, Grouping, Span, SpanRetry};
pub use time::Time;
#[cfg(feature = "dashboard")]
pub(crate) use time::is_hand_over;

/// A string that needs no allocation up to 24 bytes, which covers most labels.
pub type Text = compact_str::CompactString;

/// The environment variable that names the file to which a command appends its own events.
#[cfg(feature = "dashboard")]
pub(crate) const EVENTS_VARIABLE: &str = "FANVIEW_EVENTS";
/// The group of the main lane that stands for the command of `fanview watch`.
#[cfg(feature = "dashboard")]
pub(crate) const WATCHED_COMMAND: &str = "command";

/// One thing that happened, and when.
#[derive(Debug, Clone, PartialEq)]
pub struct Event {
    /// When it happened. The clock may start from any moment.
    pub t: Time,
    /// What happened.
    pub kind: Kind,
}

/// The kinds of event. The manual's page on the event log describes each field.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are those of the log format")]
pub enum Kind {
    /// The run begins.
    Begin,
    /// A fan-out opens, with at most `limit` branches running at once.
    #[non_exhaustive]
    FanOut {
        group: Option<Text>,
        parent: Option<Id>,
        limit: Option<u32>,
        inferred: Option<Grouping>,
    },
    /// The limit of a fan-out, or of a budget, changes.
    #[non_exhaustive]
    Limit { group: Option<Text>, parent: Option<Id>, limit: Box<Limit> },
    /// A branch exists and waits for a slot.
    Queue(Branch),
    /// A branch begins to work.
    Start(Branch),
    /// A branch enters a node, which also ends a pause or a wait.
    #[non_exhaustive]
    Step { branch: Id, node: Text },
    /// An attempt failed, and work goes on after `backoff`.
    #[non_exhaustive]
    Retry {
        branch: Id,
        reason: Option<Text>,
        backoff: Time,
        /// Only the last part of the attempt is redone.
        partial: bool,
    },
    /// A branch stops until the run is resumed.
    #[non_exhaustive]
    Pause { branch: Id },
    /// A branch waits for its turn, or a main lane for its fan-out.
    #[non_exhaustive]
    Wait { branch: Id },
    /// A branch waits for something that it shares with others, such as a lock or a pool.
    #[non_exhaustive]
    Contend { branch: Id },
    /// A pause or a wait ends.
    #[non_exhaustive]
    Resume { branch: Id },
    /// For the `length` before this event the branch was ready, but another held its thread.
    #[non_exhaustive]
    Stall { branch: Id, length: Time },
    /// A branch gets a new label.
    #[non_exhaustive]
    Label { branch: Id, label: Text },
    /// Adds to a branch's counters.
    #[non_exhaustive]
    Count { branch: Id, counters: Counters },
    /// Text that a branch, or the program itself, printed. Lines end in `\n`.
    #[non_exhaustive]
    Output {
        branch: Option<Id>,
        text: String,
        /// Bytes left out just before `text`.
        omitted: u64,
    },
    /// The resources that an attempt used. With no branch, those that the program itself has used since its
    /// previous `Usage` event.
    #[non_exhaustive]
    Usage { branch: Option<Id>, usage: Usage },
    /// A branch ends.
    #[non_exhaustive]
    Finish {
        branch: Id,
        status: Status,
        error: Option<Text>,
        counters: Counters,
        /// The branch ended, but its blocking work could not be stopped.
        abandoned: bool,
    },
    /// A span of another program has opened, changed or ended.
    Span(Box<Span>),
    /// How the work of the outermost fan-out of this name went in an earlier run.
    #[non_exhaustive]
    Earlier { group: Option<Text>, trial: Box<Trial> },
    /// An estimate of the time `left` in the run, based on earlier runs of the same work.
    #[non_exhaustive]
    Forecast { left: Time },
    /// A fan-out is complete.
    #[non_exhaustive]
    Join { group: Option<Text>, parent: Option<Id> },
    /// The run is over.
    #[non_exhaustive]
    End { status: Status, error: Option<Text> },
}

#[cfg(feature = "dashboard")]
impl Kind {
    /// The id of the branch that the event is about, if any.
    pub(crate) fn branch_mut(&mut self) -> Option<&mut Id> {
        match self {
            Self::Queue(Branch { id: branch, .. })
            | Self::Start(Branch { id: branch, .. })
            | Self::Step { branch, .. }
            | Self::Retry { branch, .. }
            | Self::Pause { branch }
            | Self::Wait { branch }
            | Self::Contend { branch }
            | Self::Resume { branch }
            | Self::Stall { branch, .. }
            | Self::Label { branch, .. }
            | Self::Count { branch, .. }
            | Self::Finish { branch, .. } => Some(branch),
            Self::Output { branch, .. } | Self::Usage { branch, .. } => branch.as_mut(),
            _ => None,
        }
    }

    /// The event that opens a group whose branches may wait for each other in ways that no event shows.
    pub(crate) fn dependent(group: Option<Text>, parent: Option<Id>) -> Self {
        Self::FanOut { group, parent, limit: None, inferred: Some(Grouping::Dependent) }
    }

    /// A `Finish` event with no counters and no abandoned work.
    pub(crate) fn finish(branch: impl Into<Id>, status: Status, error: Option<Text>) -> Self {
        Self::Finish {
            branch: branch.into(),
            status,
            error,
            counters: Counters::default(),
            abandoned: false,
        }
    }
}

/// A branch as it is queued or started. Fields other than `id` are read only from the branch's first event.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Branch {
    /// Unique in the run.
    pub id: Id,
    /// What to call it; the id by default.
    pub label: Option<Text>,
    /// The name of its fan-out.
    pub group: Option<Text>,
    /// The branch inside which it runs.
    pub parent: Option<Id>,
    /// Whether this is a task's main lane, which holds the steps outside any fan-out.
    pub main: bool,
}

impl Branch {
    /// A branch with nothing but its id.
    pub fn new(id: impl Into<Id>) -> Self {
        Self { id: id.into(), label: None, group: None, parent: None, main: false }
    }
}

/// What a process, or a closure on the blocking pool, used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// User and system time, on all cores.
    pub cpu: Time,
    /// How much longer it took for having to wait for a core, by the system's figures.
    pub starved: Time,
    /// Its longest sleep on a timer, which takes as long under any load.
    pub slept: Time,
    /// The CPU time that all programs used on this program's cores. Set only in the report that has no
    /// branch.
    pub busy: Time,
    /// How many cores there were.
    pub cores: u32,
    /// Its exit status, or 128 plus the number of the signal that ended it.
    pub exit: Option<i32>,
    /// The peak memory of its largest process, in bytes.
    pub peak_memory: Option<u64>,
    /// Whether `peak_memory` is only an upper bound, because the peak was too small for the system to
    /// measure.
    pub memory_at_most: bool,
    /// The attempt is still running, and its next report replaces this one.
    pub interim: bool,
}

/// How some work went at one level of concurrency. Comparing two trials shows how load slows the work.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub struct Trial {
    /// The most branches that ran at once.
    pub slots: u32,
    /// How many were working at once, on average over the work.
    pub at_once: f64,
    /// The mean length of a successful attempt.
    pub length: Time,
    /// The mean CPU time of such an attempt.
    pub cpu: Time,
    /// How many branches a shared resource could keep working at once, if that run found such a bottleneck.
    pub serves: Option<f64>,
    /// The highest limit at which a server refuses no calls, if that run met refusals.
    pub admits: Option<u32>,
}

/// How a branch or a run ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// It did its work.
    #[default]
    Ok,
    /// It returned an error, timed out or panicked.
    Failed,
    /// It was stopped from outside.
    Cancelled,
    /// It ended, but the outcome is not known. An example is a process whose exit status only its parent
    /// saw.
    Unknown,
}

#[cfg(feature = "dashboard")]
impl Status {
    /// How logs and exports spell it.
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::Unknown => "unknown",
        }
    }

    #[inline]
    pub(crate) fn from_word(word: &str) -> Option<Self> {
        [Self::Ok, Self::Failed, Self::Cancelled, Self::Unknown]
            .into_iter()
            .find(|status| status.word() == word)
    }
}

/// Named amounts, such as tokens or tool calls.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Counters(smallvec::SmallVec<[(Text, f64); 1]>);

impl std::ops::Deref for Counters {
    type Target = [(Text, f64)];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl FromIterator<(Text, f64)> for Counters {
    fn from_iter<I: IntoIterator<Item = (Text, f64)>>(amounts: I) -> Self {
        Self(amounts.into_iter().collect())
    }
}

impl Extend<(Text, f64)> for Counters {
    fn extend<I: IntoIterator<Item = (Text, f64)>>(&mut self, amounts: I) {
        self.0.extend(amounts);
    }
}
