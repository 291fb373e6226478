//! Corrects the serial time of a run or a fan-out for what the fan-outs inside it lost to shared resources.

use rustc_hash::FxHashMap;

use super::Basis;
use crate::event::Time;
use crate::model::{GroupId, Run};

/// How many sibling groups are examined. If there are more, a sample stands for the rest.
const MOST_EXAMINED: usize = 8;
const MOST_LEVELS: u32 = 12;
/// A sample also includes the largest group, unless finding it would mean searching more groups than this.
const MOST_SEARCHED: usize = 2048;

#[derive(Clone, Copy, Default)]
struct Correction {
    change: Time,
    /// `None` where nothing ran side by side.
    basis: Option<Basis>,
}

impl Run {
    /// What to add to the work and the backoff to get the serial time, and how that is known. `group` is
    /// `None` for the whole run.
    pub(in crate::model) fn correction(&self, group: Option<GroupId>, at: Time) -> (Time, Basis) {
        let found = group.map_or_else(
            || {
                self.correct_each(
                    self.groups_in(None, at),
                    at - self.start(),
                    at,
                    MOST_EXAMINED,
                    MOST_LEVELS,
                )
            },
            |id| self.correct(id, at, MOST_EXAMINED, MOST_LEVELS),
        );
        let unexamined =
            || match group.map_or_else(|| self.tally(at), |id| self.group(id).tally(at)).peak {
                0 | 1 => Basis::Measured,
                _ => Basis::Assumed,
            };
        (found.change, found.basis.unwrap_or_else(unexamined))
    }

    fn correct(&self, id: GroupId, at: Time, budget: usize, levels: u32) -> Correction {
        let (group, tally) = (self.group(id), self.group(id).tally(at));
        let estimate = self.estimate_from(id, &tally, at);
        if estimate.shared.is_some() {
            let all = self.subtotal(id, at, &FxHashMap::default());
            let change = (all.work + all.backoff).scaled(estimate.needed - 1.0);
            return Correction { change, basis: Some(estimate.basis) };
        }
        let begun = group.nested.partition_point(|&nested| self.group(nested).began <= at);
        let wall = if begun > 0 { group.own_wall(at) } else { Time::ZERO };
        let inside = self.correct_each(&group.nested[..begun], wall, at, budget, levels);
        let is_in_turn = !group.is_fan_out()
            || group.limit == Some(1)
            || tally.total() < 2
            || tally.peak < 2 && begun == 0;
        // If sharing was found in nested groups, their basis is used: it says more than finding no sign here.
        let own = Some(estimate.basis).filter(|_| !is_in_turn && inside.change >= Time::ZERO);
        Correction { basis: own.max(inside.basis), ..inside }
    }

    /// The summed correction of sibling groups that lie within this much `wall` time.
    fn correct_each(
        &self,
        groups: &[GroupId],
        wall: Time,
        at: Time,
        budget: usize,
        levels: u32,
    ) -> Correction {
        if levels == 0 || groups.is_empty() {
            return Correction::default();
        }
        // A power of two keeps the sample mostly the same from one moment to the next.
        let stride = groups.len().div_ceil(budget).next_power_of_two();
        let size = |&&id: &&GroupId| self.group(id).lanes.len() + self.group(id).nested.len();
        let largest =
            groups.iter().filter(|_| stride > 1 && groups.len() <= MOST_SEARCHED).max_by_key(size);
        let sample: Vec<_> =
            groups.iter().step_by(stride).filter(|&id| Some(id) != largest).collect();
        let stands_for =
            (groups.len() - usize::from(largest.is_some())) as f64 / sample.len().max(1) as f64;
        let weighted = sample.iter().map(|&id| (id, stands_for)).chain(largest.map(|id| (id, 1.0)));
        let (mut all, budget) = (Correction::default(), (budget / sample.len().max(1)).max(1));
        for (&id, weight) in weighted {
            let Correction { change, basis } = self.correct(id, at, budget, levels - 1);
            all.change += change.scaled(weight);
            // A brief fan-out cannot make the whole less certain.
            if self.group(id).own_wall(at).scaled(weight) >= wall.scaled(0.05) {
                all.basis = all.basis.max(basis);
            }
        }
        all
    }
}
