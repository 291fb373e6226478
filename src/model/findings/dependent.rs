//! Findings about a build, CI or a command's processes.
//!
//! Their branches may wait for each other in ways that the log does not show, so the simulator cannot
//! say what a change would gain. These findings only say what happened.

use std::cmp::Reverse;

use super::{Finding, FindingKind, LongBranch};
use crate::event::Time;
use crate::model::measure::Measuring;
use crate::model::{Figures, Phase};

/// A concurrency looks like a limit if the run spent at least the first share of its wall time at that
/// concurrency, and at most the second share above it.
const AT_LIMIT: (f64, f64) = (0.4, 0.1);

impl Measuring<'_> {
    /// The findings about a dependent run. `least` is the shortest time that is worth reporting.
    pub(super) fn about_dependent(&self, figures: &Figures, least: Time) -> Vec<Finding> {
        let time_with = self.run.time_by_concurrency(self.at);
        let mut findings = Vec::new();
        let mut tell = |kind, at_stake| findings.push(Finding::of_run(kind, at_stake));
        let alone = time_with.get(1).copied().unwrap_or_default();
        if alone >= least * 3 && figures.branches.total > 1 {
            tell(FindingKind::Alone { branches: self.ran_alone(figures, least) }, alone);
        }
        let usual = time_with.iter().enumerate().skip(2).max_by_key(|&(_, time)| time);
        if let Some((at_once, &time)) = usual.filter(|&(at_once, &time)| {
            let above: Time = time_with[at_once + 1..].iter().copied().sum();
            time >= figures.wall.scaled(AT_LIMIT.0)
                && above <= figures.wall.scaled(AT_LIMIT.1)
                && figures.branches.total as usize > 2 * at_once
        }) {
            tell(FindingKind::AtLimit { at_once }, time);
        }
        if let Some(cpu) = figures.cpu {
            let used = cpu.time.ratio(figures.wall).unwrap_or(0.0).min(cpu.cores.into());
            let idle = (figures.wall - cpu.least_wall()).max(Time::ZERO);
            tell(FindingKind::CoreUse { used, cores: cpu.cores }, idle);
        }
        findings
    }

    /// The branches that worked for at least `least` while nothing else did, the longest first.
    fn ran_alone(&self, figures: &Figures, least: Time) -> Vec<LongBranch> {
        let (run, at) = (self.run, self.at);
        let long = run.lanes().filter(|(_, lane)| lane.elapsed(at) >= Some(least));
        let alone = long.take(figures.peak_concurrency as usize * 64).map(|(id, lane)| {
            let working =
                run.own_segments(id, at).into_iter().filter(|it| it.phase >= Phase::Working);
            let length = working.map(|it| run.tally(it.to).alone - run.tally(it.from).alone).sum();
            LongBranch { label: lane.label.clone(), length, lane: id }
        });
        let mut branches: Vec<_> = alone.filter(|branch| branch.length >= least).collect();
        branches.sort_by_key(|branch| Reverse(branch.length));
        branches
    }
}
