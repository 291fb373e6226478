//! The facts that take a pass over the whole run to work out. In a large run another thread does that (see
//! `memo`), so each method may return `None` or an older answer at first.

use std::sync::Arc;

use ratatui::layout::Size;
use rustc_hash::FxHashMap;

use super::Scene;
use super::arrangement::{Arrangement, Sort};
use super::axis::{Fold, folds};
use super::memo::{Deferred, Memo, Stamp};
use super::page::Transcript;
use crate::event::{Text, Time};
use crate::model::{
    Baseline, Chronology, Finding, FindingKind, GroupId, LaneId, Problems, Run, Spread,
};
use crate::report::{
    Alike, Block, against, details, like_failures, report, time_went, volume, why,
};

/// Why the run took as long as it did.
pub(super) struct Explanation {
    pub time_went: Option<Block>,
    /// Such as `2,000 × 1.1s, 24 at a time`, if the number of branches explains most of the wall time.
    pub volume: Option<String>,
    pub findings: Vec<Block>,
    /// Sections for a pane that has room for more.
    pub details: Vec<Block>,
    /// The lanes on the critical path, sorted by id for binary search.
    pub critical_path: Vec<LaneId>,
    /// The branches that were far longer than their siblings, the longest first, each with the siblings' median.
    pub far_longer: Vec<(LaneId, Time)>,
}

impl Explanation {
    fn new(run: &Run, baseline: Option<Baseline<'_>>) -> Self {
        let mut figures = run.measure_longest(run.end(), &[], 1);
        let mut critical_path: Vec<_> =
            figures.critical_path.iter().flatten().map(|entry| entry.lane).collect();
        critical_path.sort_unstable();
        let mut far_longer = Vec::new();
        for finding in &figures.findings {
            if let FindingKind::LongBranches { branches, median, .. } = &finding.kind {
                far_longer.extend(branches.iter().map(|branch| (branch.lane, *median)));
            }
        }
        far_longer.sort_by_key(|&(lane, _)| std::cmp::Reverse(run.lane(lane).length(run.end())));
        // The header counts the failures already.
        figures.findings.retain(|finding| !matches!(finding.kind, FindingKind::Failed { .. }));
        // The pane may have room for only one or two, so a small piece of advice must not hide a large cause.
        let is_advice = |it: &Finding| matches!(it.kind, FindingKind::Advice { .. });
        if let Some(first) = figures.findings.iter().position(is_advice) {
            let rest = &mut figures.findings[first..];
            let advice = rest.iter().take_while(|it| is_advice(it)).count();
            let larger =
                rest[advice..].iter().take_while(|it| it.at_stake > rest[0].at_stake).count();
            rest[..advice + larger].rotate_left(advice);
        }
        let compared = baseline.map(|earlier| against(run, run.end(), earlier));
        Self {
            time_went: time_went(run, &figures),
            volume: volume(&figures),
            findings: compared.into_iter().chain(why(run, &figures)).collect(),
            details: details(run, run.end(), &figures, false),
            critical_path,
            far_longer,
        }
    }
}

impl Scene<'_> {
    /// The stamp for an answer that depends on the moment shown.
    pub(super) fn stamp(&self) -> Stamp {
        (self.run.revision(), self.at)
    }

    /// The stamp for an answer that changes only when the run does, whichever moment is shown.
    fn timeless_stamp(&self) -> Stamp {
        (self.run.revision(), Time::ZERO)
    }

    /// Why the run took so long. It is `None` before the end, since the critical path needs every finish
    /// time.
    pub(super) fn explanation(&self) -> Option<Arc<Explanation>> {
        let memo = self.is_final().then_some(&self.view.memos.explanation)?;
        memo.get(self, &(), self.timeless_stamp(), Explanation::new)
    }

    pub(super) fn report(&self) -> Option<Arc<Vec<Block>>> {
        let at = self.at;
        self.view
            .memos
            .report
            .get(self, &(), self.stamp(), move |run, baseline| report(run, at, &[], baseline))
    }

    /// In a run inferred from spans, the fan-out that matters most and the lanes around it.
    pub(super) fn focus(&self) -> Option<Arc<Focus>> {
        let memo = self.run.is_inferred().then_some(&self.view.memos.focus)?;
        let focus = memo.get(self, &(), self.timeless_stamp(), |run, _| {
            run.foremost_fan_out().map(|group| Arc::new((group, run.lanes_around(group).collect())))
        })?;
        let has_begun = |group: GroupId| {
            group.index() < self.run.group_count() && self.run.group(group).began <= self.at
        };
        (*focus).clone().filter(|focus| has_begun(focus.0))
    }

    /// The time that each lane took in the baseline, by its index.
    pub(super) fn earlier_times(&self) -> Option<Arc<Vec<Option<Time>>>> {
        self.subject.baseline?;
        self.view.memos.earlier_times.get(self, &(), self.timeless_stamp(), |run, baseline| {
            baseline.map(|baseline| baseline.earlier_times(run)).unwrap_or_default()
        })
    }

    /// The order of the overview's lanes in an imported run. It is `None` for a run of fanview's own
    /// events.
    pub(super) fn chronology(&self) -> Option<Arc<Chronology>> {
        self.run.source()?;
        self.view.memos.chronology.get(self, &(), self.timeless_stamp(), |run, _| run.chronology())
    }

    /// Which lanes ran in which slot. This covers the whole run, so a lane keeps its slot while the user
    /// seeks.
    pub(super) fn slots(&self) -> Option<Arc<Slots>> {
        self.view.memos.slots.get(self, &(), self.timeless_stamp(), |run, _| {
            let fan_outs =
                run.groups(Time::MAX).filter(|(_, it)| it.is_fan_out() && it.lanes.len() > 1);
            let finish = |lane| run.lane(lane).end(Time::MAX);
            fan_outs.map(|(id, group)| (id, run.slots(&group.lanes, finish))).collect()
        })
    }

    pub(super) fn like_failures(&self) -> Option<Arc<Vec<Alike>>> {
        let (at, failed) = (self.at, Problems::new(self.run, self.at).failed().len());
        let memo = (failed > 0).then_some(&self.view.memos.failures)?;
        memo.get(self, &(), (failed as u64, Time::ZERO), move |run, _| like_failures(run, at))
    }

    pub(super) fn spread(&self, group: GroupId) -> Option<Arc<Option<Spread>>> {
        let (at, finished) = (self.at, self.run.group(group).tally(self.at).finished());
        self.view.memos.spread.get(self, &group, (finished.into(), Time::ZERO), move |run, _| {
            // An event that arrived out of order may have removed the group since the frame asked.
            (group.index() < run.group_count()).then(|| run.spread(group, at))?
        })
    }

    pub(super) fn counter_totals(&self) -> Option<Arc<Vec<(Text, f64)>>> {
        let at = self.at;
        let memo = (!self.run.counters().is_empty()).then_some(&self.view.memos.totals)?;
        memo.get(self, &(), self.stamp(), move |run, _| run.counter_totals(at))
    }

    pub(super) fn folds(&self) -> Option<Arc<Vec<Fold>>> {
        self.view.memos.folds.get(self, &(), self.timeless_stamp(), |run, _| folds(run))
    }
}

/// A fan-out, and the lanes that it is inside.
pub(super) type Focus = (GroupId, Vec<LaneId>);

/// Each fan-out's slots, and each slot's lanes in time order.
pub(super) type Slots = FxHashMap<GroupId, Vec<Vec<LaneId>>>;

#[derive(Default)]
pub(super) struct Memos {
    pub arrangement: Deferred<(String, Sort), Arrangement>,
    pub chronology: Deferred<(), Chronology>,
    pub earlier_times: Deferred<(), Vec<Option<Time>>>,
    pub explanation: Deferred<(), Explanation>,
    pub failures: Deferred<(), Vec<Alike>>,
    pub focus: Deferred<(), Option<Arc<Focus>>>,
    pub folds: Deferred<(), Vec<Fold>>,
    pub report: Deferred<(), Vec<Block>>,
    pub slots: Deferred<(), Slots>,
    pub spread: Deferred<GroupId, Option<Spread>>,
    pub totals: Deferred<(), Vec<(Text, f64)>>,
    pub transcript: Memo<(u64, Time, Option<LaneId>, Size), Transcript>,
}
