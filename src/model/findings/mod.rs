//! Why a run took as long as it did, and what to change, as values. `report` words them.

mod advice;
mod dependent;
mod fan_outs;
mod whole_run;

use std::cmp::Reverse;

use serde::Serialize;

use super::measure::Measuring;
use super::{Basis, Figures, LaneId, Shared, Tuned};
use crate::event::{Text, Time};

/// What is worth less than this share of the run's wall time is not told.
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
    /// How many fan-outs it is about. They have one name, and that is the longest.
    pub fan_outs: usize,
}

/// The kinds of finding. Each `wall` is the simulated wall time of the whole run.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum FindingKind {
    /// So many branches failed.
    Failed { branches: u32 },
    /// So many had not finished.
    Unfinished { branches: u32 },
    /// So many were cancelled.
    Cancelled { branches: u32 },
    /// The branches competed for something.
    Shared {
        #[serde(flatten)]
        shared: Shared,
        /// How many attempts it turned away.
        refused: usize,
        /// For a rate: the `wall` with the starts spaced to keep under it.
        paced: Option<Time>,
    },
    /// An automatic limit settled, having caused so many `refused` attempts.
    Tuned {
        #[serde(flatten)]
        tuned: Tuned,
        refused: usize,
    },
    /// New starts were held for this `time`, `by_hand` or else because a server asked for it.
    StartsHeld { by_hand: bool, time: Time },
    /// Something to change. With an assumed `basis`, the `wall` is the best that can happen.
    Advice { change: Advice, wall: Time, basis: Basis },
    /// Attempts were refused, but not as a limit or a rate would refuse them.
    Refused { attempts: usize },
    /// These were far longer than the `median` of their siblings. The `wall` has them as short as that.
    LongBranches { branches: Vec<LongBranch>, median: Time, wall: Time },
    /// The last branch ran by itself for a time.
    Straggler { label: Text, alone: Time },
    /// Retries cost this much branch time, or `at_most` that. The `wall` has none.
    Retries { cost: Time, at_most: bool, wall: Time },
    /// Slots stood empty for want of branches. The `wall` has all of them ready at the start.
    LateStarts { last: Time, wall: Time },
    /// Branches that had started were `paused`, or else waited, for this `time` in all.
    Held { paused: bool, time: Time },
    /// Branches were ready for this `time` in all while another held their thread.
    Stalls { time: Time },
    /// Steps outside any fan-out, of which this one took `longest`.
    Steps { label: Text, longest: Time },
    /// One span that belongs to no fan-out.
    LongSpan { label: Text },
    /// What a branch had handed on waited, as in a queue, `after` that branch had ended.
    Queueing { after: Text },
    /// Only one branch worked. These did so for longest, each with that time.
    Alone { branches: Vec<LongBranch> },
    /// So many worked at once, and hardly ever more, which looks like a limit.
    AtLimit { at_once: usize },
    /// On average it `used` so many of the `cores`.
    CoreUse { used: f64, cores: u32 },
    /// No branch worked.
    Idle,
    /// No limit would make it shorter than this `floor`, or with none, it ran all at once already.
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

    /// What went wrong comes first, then what held the run back, what to change, and the rest.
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
        // A pace or a hold is the reason that no branch worked, and has been told as that.
        let holds_starts = |it: &&Finding| match it.kind {
            FindingKind::Tuned { tuned, .. } => tuned.per_second.is_some(),
            FindingKind::Shared { shared: Shared::Budget { .. }, .. }
            | FindingKind::StartsHeld { .. } => true,
            _ => false,
        };
        let held: Time = findings.iter().filter(holds_starts).map(|it| it.at_stake).sum();
        findings.retain(|it| it.kind != FindingKind::Idle || it.at_stake >= held + least);
        // That there is nothing to gain is worth saying once, and only where no advice says otherwise.
        let mut said = findings.iter().any(|it| matches!(it.kind, FindingKind::Advice { .. }));
        findings.retain(|it| {
            !matches!(it.kind, FindingKind::NoGain { .. }) || !std::mem::replace(&mut said, true)
        });
        findings
    }
}
