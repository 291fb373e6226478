//! Findings that belong to no fan-out.

use super::{Finding, FindingKind};
use crate::event::{Grouping, Time};
use crate::model::Figures;
use crate::model::measure::Measuring;

impl Measuring<'_> {
    /// The findings about the run as a whole. `least` is the shortest time that is worth reporting. A finding
    /// that the user cannot act on needs three times as much.
    pub(super) fn about_run(&self, figures: &Figures, least: Time) -> Vec<Finding> {
        let (run, counts) = (self.run, figures.branches);
        let mut findings = Vec::new();
        let mut tell = |kind, at_stake| findings.push(Finding::of_run(kind, at_stake));
        for (branches, kind) in [
            (counts.failed, FindingKind::Failed { branches: counts.failed }),
            (counts.unfinished, FindingKind::Unfinished { branches: counts.unfinished }),
            (counts.cancelled, FindingKind::Cancelled { branches: counts.cancelled }),
        ] {
            if branches > 0 {
                tell(kind, Time::ZERO);
            }
        }
        // Branches stall at the same time, so the sum is divided by the slots to estimate the wall time lost.
        let slots = figures.fan_outs.iter().map(|fan_out| fan_out.slots).fold(1, usize::max);
        let stalled = figures.stalled.scaled(1.0 / slots as f64);
        if figures.stalled > figures.work.scaled(0.1) && stalled >= least {
            tell(FindingKind::Stalls { time: figures.stalled }, stalled);
        }

        let entries = || figures.critical_path.iter().flatten();
        if let Some(wait) = entries()
            .filter(|it| it.is_queueing)
            .max_by_key(|it| it.time)
            .filter(|it| it.time >= least)
        {
            tell(FindingKind::Queueing { after: run.lane(wait.lane).label.clone() }, wait.time);
        }
        let path = || entries().filter(|entry| !entry.is_queueing);
        let steps = || path().filter(|entry| run.lane(entry.lane).main);
        let in_steps: Time = steps().map(|entry| entry.time).sum();
        if let Some(step) = steps()
            .max_by_key(|entry| entry.time)
            .filter(|_| in_steps >= least * 3 && !run.is_dependent())
        {
            tell(FindingKind::Steps { label: step.label.clone(), longest: step.time }, in_steps);
        }
        // In a trace most of the time is often in one span that belongs to no fan-out.
        let in_turn =
            path().filter(|entry| run.group_of(entry.lane).inferred == Some(Grouping::InTurn));
        if let Some(span) = in_turn.max_by_key(|entry| entry.time).filter(|it| it.time >= least * 3)
        {
            tell(FindingKind::LongSpan { label: span.label.clone() }, span.time);
        }
        let gaps = figures.unexplained.filter(|&time| time >= least * 3 && counts.total > 0);
        if let Some(idle) = gaps
            .map(|gaps| gaps.min(run.time_by_concurrency(self.at)[0]))
            .filter(|&idle| idle >= least * 3)
        {
            tell(FindingKind::Idle, idle);
        }
        findings
    }
}
