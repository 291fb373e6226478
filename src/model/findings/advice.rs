//! Advice for a fan-out: at most one new limit, and then whether to start the longest branches first.

use super::fan_outs::Family;
use super::{Advice, FindingKind};
use crate::event::refusal::is_refusal;
use crate::event::{Reason, Time};
use crate::model::simulate::Change;
use crate::model::{Basis, Shared, State, Tuned};

/// An advised limit is at most this many times the highest one that was used or that the evidence supports.
const BOLDEST_STEP: usize = 8;
/// A limit is advised only if its wall time is within this share of the best, so that following the advice
/// costs next to nothing.
const CLOSE_TO_BEST: f64 = 0.01;
/// Advice does not lower a limit below this many jobs per core. With fewer, real cores stand idle now and
/// then while jobs start and end.
const JOBS_PER_CORE: usize = 4;
/// A wall time of up to this multiple of the real one still counts as no slower.
const NO_SLOWER: f64 = 1.025;

impl Family<'_> {
    pub(super) fn advise(&mut self, shared: Option<Shared>) {
        let (first, workload, _) = &self.workloads[0];
        let (first, estimate, slots) = (*first, workload.estimate.clone(), workload.slots);
        let (trusted, refuses) = (*estimate.trusted.end(), shared.is_some_and(Shared::refuses));
        let basis_at =
            |limit: usize| if limit > trusted.max(slots) { Basis::Assumed } else { first.basis };
        let most = if refuses || first.took_turns {
            usize::MAX
        } else {
            trusted.max(slots).saturating_mul(BOLDEST_STEP)
        };
        let widest = self.workloads.iter().map(|it| it.0.branches).max().unwrap_or(0);
        let best = workload.best_limit(Change::default(), most, CLOSE_TO_BEST);
        // Only the longest fan-out was searched. If running all its branches at once is best, the limit must
        // also cover the widest fan-out of the family.
        let best =
            best.map(
                |best| {
                    if best == first.branches && best >= slots { widest.min(most) } else { best }
                },
            );

        let fewest = if let Some(Shared::Cores { cores, .. }) = shared {
            JOBS_PER_CORE * cores as usize
        } else {
            1
        };
        let best = best.map(|best| best.max(fewest.min(slots)));

        // No limit is advised where a budget or an automatic limit is in control, unless the automatic limit
        // stopped at its own upper bound.
        let is_free =
            |tuned: Tuned| tuned.reason == Reason::Most && best > Some(tuned.limit as usize);
        let tuned = self.measuring.run.tuned(first.group, self.measuring.at);
        let best = best.filter(|_| {
            tuned.is_none_or(is_free) && !matches!(shared, Some(Shared::Budget { .. }))
        });

        let loses_items = self.loses_items();
        let (mut limit, mut reached) = (None, self.wall);
        if let Some(best) = best.filter(|&best| best < slots || best > slots && !loses_items) {
            let wall = self.wall_with(|_| Change { limit: Some(best), ..Change::default() });
            let change = if first.took_turns { Advice::Parallel } else { Advice::Limit(best) };
            let advice = FindingKind::Advice { change, wall, basis: basis_at(best) };
            // A lower limit is advised even if it saves no time, in two cases: it relieves the shared
            // resource without being slower, or refusals are making branches fail.
            let spares = shared.is_some()
                && (refuses || 2 * best <= slots)
                && estimate.basis != Basis::Assumed;
            if best < slots
                && (refuses && loses_items || spares && wall <= self.wall.scaled(NO_SLOWER))
            {
                self.found.push((advice, (self.wall - wall).max(self.least)));
                (limit, reached) = (Some(best), wall);
            } else if self.tell_if_worth_it(advice, wall) {
                (limit, reached) = (Some(best), wall);
            }
        }
        // The order changes nothing where every branch has a slot from the start.
        let has_queue = limit.unwrap_or(slots) < widest;
        let reordered =
            || self.wall_with(|_| Change { limit, longest_first: true, ..Change::default() });
        let wall = if has_queue { reordered() } else { reached };
        if reached - wall >= self.least && !refuses && !loses_items {
            let basis = basis_at(limit.unwrap_or(slots));
            let advice = FindingKind::Advice { change: Advice::LongestFirst, wall, basis };
            // This advice assumes the advised limit, so its worth is capped to rank it after that advice.
            let worth = (reached - wall)
                .min(limit.map_or(Time::MAX, |_| (self.wall - reached).max(self.least)));
            self.found.push((advice, worth));
        } else if limit.is_none()
            && shared.is_none()
            && tuned.is_none()
            && first.branches > 1
            && first.on_critical_path
        {
            let floor = self.workloads[0]
                .1
                .play(Change { limit: Some(usize::MAX), on_time: true, ..Change::default() })
                .wall;
            if first.wall - floor < self.least * 2 {
                self.found.push((
                    FindingKind::NoGain { floor: (slots < first.branches).then_some(floor) },
                    Time::ZERO,
                ));
            }
        }
    }

    /// Whether any branch failed for good because a server refused it.
    fn loses_items(&self) -> bool {
        let (run, at) = (self.measuring.run, self.measuring.at);
        let with_failures = self
            .members
            .iter()
            .filter(|it| self.measuring.tally(it.group).count(State::Failed) > 0);
        let mut lanes = with_failures.flat_map(|fan_out| run.members(fan_out.group, at));
        lanes.any(|&lane| run.lane(lane).error(at).is_some_and(is_refusal))
    }
}
