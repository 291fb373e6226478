//! Why a run took as long as it did, and what to change. Findings are data, which `report` puts into words.

mod advice;
mod dependent;
mod fan_outs;
mod whole_run;

use std::cmp::Reverse;

use serde::Serialize;

use super::measure::Measuring;
use super::{Basis, Figures, LaneId, Shared, Tuned};
use crate::event::{Text, Time};

/// Most findings are reported only if at least this share of the run's wall time is at stake.
const WORTH_TELLING: f64 = 0.03;

/// One thing that shaped a run's wall time, or would shorten it.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What was found.
    #[serde(flatten)]
    pub kind: FindingKind,
    /// The wall time that it cost, or that following it would save.
    pub at_stake: Time,
    /// The position in [`Figures::fan_outs`] of the fan-out that it is about.
    pub fan_out: Option<usize>,
    /// How many fan-outs the finding is about. They share a name, and `fan_out` is the longest of them.
    pub fan_outs: usize,
}

/// The kinds of finding. Each `wall` is the simulated wall time of the whole run.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum FindingKind {
    /// This many branches failed.
    Failed { branches: u32 },
    /// This many branches had not finished.
    Unfinished { branches: u32 },
    /// This many branches were cancelled.
    Cancelled { branches: u32 },
    /// The branches competed for something.
    Shared {
        #[serde(flatten)]
        shared: Shared,
        /// How many attempts were refused.
        refused: usize,
        /// For a rate limit: the simulated wall time with the starts spaced out to stay under the rate.
        paced: Option<Time>,
    },
    /// An automatic limit settled on a value. `refused` is how many attempts were refused while it was in
    /// use.
    Tuned {
        #[serde(flatten)]
        tuned: Tuned,
        refused: usize,
    },
    /// New starts were held for this `time`, `by_hand` or else because a server asked for it.
    StartsHeld { by_hand: bool, time: Time },
    /// A change to make. If the `basis` is assumed, `wall` is a best case.
    Advice { change: Advice, wall: Time, basis: Basis },
    /// Attempts were refused, but in no pattern that a concurrency limit or a rate limit explains.
    Refused { attempts: usize },
    /// These `branches` were far longer than the `median` of their siblings. `wall` is simulated with them
    /// shortened to the median.
    LongBranches { branches: Vec<LongBranch>, median: Time, wall: Time },
    /// The last branch ran by itself for a time.
    Straggler { label: Text, alone: Time },
    /// Retries took `cost` of branch time, which is an upper bound if `at_most` is set. `wall` is simulated
    /// without retries.
    Retries { cost: Time, at_most: bool, wall: Time },
    /// Slots stood empty because branches arrived late. `wall` is simulated with all of them ready at the
    /// start.
    LateStarts { last: Time, wall: Time },
    /// Started branches were held up for this `time` in all: by pauses if `paused`, or else by waits for a
    /// turn.
    Held { paused: bool, time: Time },
    /// Branches were ready for this `time` in all while another held their thread.
    Stalls { time: Time },
    /// Much time went to steps outside any fan-out. The longest step is `label`, which took `longest`.
    Steps { label: Text, longest: Time },
    /// Much time went to one span that belongs to no fan-out.
    LongSpan { label: Text },
    /// The branch named by `after` handed on work that started only well after it had ended, as in a queue.
    Queueing { after: Text },
    /// For much of the run only one branch worked. `branches` has those that worked alone longest, each with
    /// its time alone.
    Alone { branches: Vec<LongBranch> },
    /// For much of the run `at_once` branches worked, and hardly ever more, which looks like a limit.
    AtLimit { at_once: usize },
    /// On average the run kept `used` of its `cores` busy.
    CoreUse { used: f64, cores: u32 },
    /// For much of the run no branch worked.
    Idle,
    /// A higher limit would gain little. `floor` is the fan-out's wall time with no limit, or `None` if all
    /// its branches already ran at once.
    NoGain { floor: Option<Time> },
}

/// A change that a user can make.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Advice {
    /// Run at most this many at once.
    Limit(usize),
    /// Let branches that take turns overlap.
    Parallel,
    /// Start the longest branches first, at the advised limit if there is one.
    LongestFirst,
}

/// A branch that was far longer than its siblings.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LongBranch {
    /// Its label.
    pub label: Text,
    /// How long it would take alone.
    pub length: Time,
    #[serde(skip)]
    pub(crate) lane: LaneId,
}

impl Finding {
    fn of_run(kind: FindingKind, at_stake: Time) -> Self {
        Self { kind, at_stake, fan_out: None, fan_outs: 0 }
    }

    /// The sort key. What went wrong comes first, then what held the run back, what to change, and the rest.
    fn rank(&self) -> (u8, Reverse<Time>) {
        let rank = match self.kind {
            FindingKind::Failed { .. }
            | FindingKind::Unfinished { .. }
            | FindingKind::Cancelled { .. } => 0,
            FindingKind::Shared { .. } | FindingKind::Tuned { .. } => 1,
            FindingKind::Advice { .. } => 2,
            FindingKind::NoGain { .. }
            | FindingKind::AtLimit { .. }
            | FindingKind::CoreUse { .. } => 4,
            _ => 3,
        };
        (rank, Reverse(self.at_stake))
    }
}

impl Measuring<'_> {
    pub(super) fn findings(&self, figures: &Figures) -> Vec<Finding> {
        let least = figures.wall.scaled(WORTH_TELLING).max(Time::from_micros(1));
        let mut findings = self.about_run(figures, least);
        findings.extend(self.about_fan_outs(figures, least));
        if self.run.is_dependent() {
            findings.extend(self.about_dependent(figures, least));
        }
        findings.sort_by_key(Finding::rank);
        // Idle time that paced or held starts explain has its own finding, so it is not reported again as
        // `Idle`.
        let holds_starts = |it: &&Finding| match it.kind {
            FindingKind::Tuned { tuned, .. } => tuned.per_second.is_some(),
            FindingKind::Shared { shared: Shared::Budget { .. }, .. }
            | FindingKind::StartsHeld { .. } => true,
            _ => false,
        };
        let held: Time = findings.iter().filter(holds_starts).map(|it| it.at_stake).sum();
        findings.retain(|it| it.kind != FindingKind::Idle || it.at_stake >= held + least);
        // `NoGain` is reported at most once, and not at all if there is advice, which would contradict it.
        let mut said = findings.iter().any(|it| matches!(it.kind, FindingKind::Advice { .. }));
        findings.retain(|it| {
            !matches!(it.kind, FindingKind::NoGain { .. }) || !std::mem::replace(&mut said, true)
        });
        findings
    }
}
