//! The figures of a run at one moment. They serialise to what `report --json` prints.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::critical_path::PathEntry;
use super::group::GroupId;
use super::state::State;
use super::timeline::Tally;
use super::{Basis, Cpu, Finding, LaneId, TimeWent};
use crate::event::{Format, Text, Time};

/// The figures of a whole run. The manual's page on figures defines each.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Figures {
    /// The file's format, if the run was read from another program's file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    /// Notes on what the importer left out or read differently on purpose.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub corrections: Vec<String>,
    /// From the first event to the last.
    pub wall: Time,
    /// The own time of all branches and steps.
    pub work: Time,
    /// How long it would take one branch at a time.
    pub serial: Time,
    /// `serial / wall`.
    pub speedup: Option<f64>,
    /// `work / wall`, which also counts waiting that no event reported.
    pub overlap: Option<f64>,
    /// How `serial` is known.
    pub basis: Basis,
    /// The wall time in parts.
    pub time_went: TimeWent,
    /// The most branches in their own time at one instant.
    pub peak_concurrency: u32,
    /// How many attempts failed and were retried.
    pub retries: usize,
    /// Time in which a branch was ready but another held its thread.
    pub stalled: Time,
    /// The CPU figures, if the run reported its CPU time.
    pub cpu: Option<Cpu>,
    /// How many branches succeeded, failed and so on.
    pub branches: Branches,
    /// The branches that failed, in the order they did.
    pub failed: Vec<FailedBranch>,
    /// Why it took so long and what to change, the most valuable first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    /// For a build or the like: the work in each program or step, the most first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StepTotal>,
    /// Each counter's total.
    pub counters: BTreeMap<Text, f64>,
    /// The fan-outs in the order they began, nested ones included.
    pub fan_outs: Vec<FanOutFigures>,
    /// The path in order of start, each branch before its children. `None` while a branch is unfinished.
    pub critical_path: Option<Vec<PathEntry>>,
    /// The wall time that the critical path leaves unexplained.
    pub unexplained: Option<Time>,
}

impl Figures {
    /// The positions of the fan-outs that took longest, in the order they began.
    pub(crate) fn longest(&self, most: usize) -> Vec<usize> {
        let mut positions: Vec<_> = (0..self.fan_outs.len())
            .filter(|&it| self.fan_outs[it].branches > 0 || most == usize::MAX)
            .collect();
        positions.sort_by_key(|&position| {
            let fan_out = &self.fan_outs[position];
            (fan_out.branches == 1, !fan_out.on_critical_path, Reverse(fan_out.wall))
        });
        positions.truncate(most);
        positions.sort_unstable();
        positions
    }
}

/// The work of all the steps of one name.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct StepTotal {
    /// The step, or the program of a process.
    pub name: Text,
    /// The own time that branches spent in this step.
    pub work: Time,
}

/// A branch that failed.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FailedBranch {
    /// Its label.
    pub label: Text,
    /// The reason, if it gave one.
    pub error: Option<Text>,
}

/// What a run was read from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Source {
    /// Its format.
    pub format: Format,
    /// How many spans have a start and an end, before any is left out.
    pub spans: usize,
}

/// Branches counted by outcome.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is a count of what it names")]
pub struct Branches {
    pub total: u32,
    pub ok: u32,
    pub failed: u32,
    pub cancelled: u32,
    pub unfinished: u32,
    /// The branches that have finished with an unknown status.
    #[serde(skip_serializing_if = "is_zero")]
    pub ended: u32,
}

#[allow(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl From<&Tally> for Branches {
    fn from(tally: &Tally) -> Self {
        Self {
            total: tally.total(),
            ok: tally.count(State::Ok),
            failed: tally.count(State::Failed),
            cancelled: tally.count(State::Cancelled),
            unfinished: tally.unfinished(),
            ended: tally.count(State::Ended),
        }
    }
}

/// The figures of one fan-out.
///
/// The estimates are `None` if a branch is unfinished or cancelled, or most time went to stalls.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FanOutFigures {
    /// The `group` of its branches.
    pub name: Option<Text>,
    /// The label of the branch that it runs inside.
    pub parent: Option<Text>,
    /// Whether the fan-out was inferred from overlapping spans, and not announced by the program.
    pub inferred: bool,
    /// How many branches it has.
    pub branches: usize,
    /// The limit that it announced.
    pub limit: Option<u32>,
    /// The most branches started and unfinished at once.
    pub slots: usize,
    /// From its first event to its join or last finish.
    pub wall: Time,
    /// The own time of its branches and their descendants.
    pub work: Time,
    /// How long it would take one branch at a time.
    pub serial: Time,
    /// `serial / wall`.
    pub speedup: Option<f64>,
    /// `work / wall`, which also counts waiting that no event reported.
    pub overlap: Option<f64>,
    /// How `serial` is known.
    pub basis: Basis,
    /// The wall time in parts.
    pub time_went: TimeWent,
    /// The smallest limit within 5% of the best wall time.
    pub best_limit: Option<usize>,
    /// The speedup with no limit.
    pub ceiling: Option<f64>,
    /// The branch that finished last.
    pub straggler: Option<Straggler>,
    /// Branch time lost to retries, backoff included.
    pub retry_cost: Time,
    /// The share of `retry_cost` from partial retries, which is an upper bound.
    pub partial_retry_cost: Time,
    /// Wall time lost to retries.
    pub retry_delay: Option<Time>,
    /// From queue to start, summed.
    pub queue_wait: Time,
    /// Time that started branches waited for their turn, summed.
    pub turn_wait: Time,
    /// Time in which a branch was ready but another held its thread.
    pub stalled: Time,
    /// The CPU time reported while it ran.
    pub cpu: Option<Cpu>,
    /// Whether one of its branches is on the critical path.
    pub on_critical_path: bool,
    /// Its simulated wall time under other limits.
    pub what_if: Option<Vec<WhatIf>>,
    #[serde(skip)]
    pub(crate) group: GroupId,
    /// Whether its branches were open at the same time but never worked at the same time.
    #[serde(skip)]
    pub(crate) took_turns: bool,
    /// The time that its branches were paused, summed.
    #[serde(skip)]
    pub(crate) paused: Time,
    /// When the last branch started. Like `last_finish`, it is counted from the fan-out's beginning.
    #[serde(skip)]
    pub(crate) last_start: Time,
    #[serde(skip)]
    pub(crate) last_finish: Time,
}

/// The branch that finished last.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Straggler {
    /// Its label.
    pub label: Text,
    /// How long it ran alone at the end.
    pub alone: Time,
    #[serde(skip)]
    pub(crate) lane: LaneId,
}

/// The estimated wall time of a fan-out under another limit.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct WhatIf {
    /// How many branches run at once.
    pub limit: usize,
    /// With the branches started in creation order.
    pub wall: Time,
    /// With the longest started first.
    pub longest_first: Time,
    /// Whether a server would turn attempts away, which makes the times rough.
    pub refused: bool,
}
