//! The same work at another concurrency: in an earlier run, or at another time in this one.

use rustc_hash::FxHashSet;

use super::attempts::{Attempt, Crowd, Ended, Window};
use super::{AGREEMENT, Basis, Estimate, Shared, mean, quantile};
use crate::event::{Text, Time, Trial};
use crate::model::{GroupId, Run};

/// Two trials are compared only if one's concurrency is at least this many times the other's.
const APART: f64 = 1.5;
/// How many attempts a run needs at each concurrency to be compared with itself.
const LEAST_EACH: usize = 5;

/// Sums up the successful attempts as a trial. `None` if there are none, or if they took no time.
pub(super) fn of<'a>(attempts: impl Iterator<Item = &'a Attempt>, crowd: &Crowd) -> Option<Trial> {
    let succeeded: Vec<_> =
        attempts.filter(|it| it.ended == Ended::Ok && it.length() > 0.0).collect();
    let length = mean(succeeded.iter().map(|attempt| attempt.length()));
    (length >= 1e-6).then(|| Trial {
        slots: crowd.peak as u32,
        at_once: mean(succeeded.iter().map(|it| crowd.during(it) * it.length())) / length,
        length: Time::from_secs(length),
        cpu: Time::from_secs(mean(succeeded.iter().map(|attempt| attempt.cpu))),
        ..Trial::default()
    })
}

/// Compares a run's least crowded attempts with its most crowded.
///
/// The two sides are different items, so they are compared only if the lengths within each side are alike.
pub(super) fn within(attempts: &[Attempt], crowd: &Crowd) -> Option<Estimate> {
    let succeeded = attempts.iter().filter(|it| it.ended == Ended::Ok && it.length() > 0.0);
    let mut by_crowd: Vec<_> = succeeded.map(|attempt| (crowd.during(attempt), attempt)).collect();
    by_crowd.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (least, most) = (by_crowd.get(LEAST_EACH - 1)?.0, by_crowd[by_crowd.len() - LEAST_EACH].0);
    let side = |near: f64| {
        let attempts =
            || by_crowd.iter().filter(|it| (it.0 / near - 1.0).abs() <= 0.2).map(|it| it.1);
        let mut lengths: Vec<_> = attempts().map(Attempt::length).collect();
        let is_even = lengths.len() >= LEAST_EACH
            && quantile(&mut lengths, 0.8) < quantile(&mut lengths, 0.2) * (1.0 + 2.0 * AGREEMENT);
        let trial = of(attempts(), crowd).filter(|_| is_even)?;
        Some(Trial { slots: trial.at_once.ceil() as u32, ..trial })
    };
    let (low, high) = (side(least)?, side(most)?);
    let estimate = compare(Trial { slots: crowd.peak as u32, ..high }, &[low])?;
    // If only the last wave was uncrowded, its items may simply have been smaller. That looks the same as a
    // server under less load, so it is no evidence.
    let is_last = |it: &&(f64, &Attempt)| {
        it.1.from >= attempts[attempts.len() - low.slots.min(attempts.len() as u32) as usize].from
    };
    let only_at_the_end =
        by_crowd.iter().take_while(|it| it.0 <= least * 1.2).all(|it| is_last(&it));
    if estimate.shared.is_some() && only_at_the_end {
        return None;
    }
    // Each attempt is corrected by the slowdown for its own crowd, since less crowded ones were slowed less.
    let slowdown = |crowded: f64| estimate.shared.map_or(1.0, |shared| shared.slowdown(crowded));
    let alone: f64 = attempts
        .iter()
        .map(|it| it.cost() - it.length() * (1.0 - 1.0 / slowdown(crowd.during(it))))
        .sum();
    let needed = alone / attempts.iter().map(Attempt::cost).sum::<f64>();
    Some(Estimate { needed, basis: estimate.basis.max(Basis::Estimated), ..estimate })
}

pub(super) fn compare(here: Trial, earlier: &[Trial]) -> Option<Estimate> {
    let admits =
        earlier.iter().filter_map(|trial| trial.admits).min().filter(|&most| here.slots <= most);
    if let Some(at_once) = admits {
        let known = Estimate::of(Shared::Refusing { at_once }, Basis::Estimated, 1.0);
        return Some(Estimate { trusted: 1..=at_once as usize, ..known });
    }

    // Where the CPU time differs, the work was not the same: a cache was cold, or the input changed.
    let is_same_work = |other: &&Trial| {
        let (less, more) = (here.cpu.min(other.cpu), here.cpu.max(other.cpu));
        more < less.scaled(APART) || more - less < here.length.min(other.length).scaled(AGREEMENT)
    };
    let earlier: Vec<_> =
        earlier.iter().filter(is_same_work).filter(|it| it.length > Time::ZERO).copied().collect();
    let mut all: Vec<_> = earlier.iter().copied().chain([here]).collect();
    all.sort_by(|a, b| a.at_once.total_cmp(&b.at_once));
    let (low, high) = (all[0], all[all.len() - 1]);
    let slowed = |trial: &Trial| trial.length.secs() / low.length.secs();
    if high.at_once < low.at_once * APART || slowed(&high) < 1.0 - AGREEMENT {
        return None;
    }
    let basis = if low.slots == 1 { Basis::Measured } else { Basis::Estimated };
    if slowed(&high) <= 1.0 + AGREEMENT {
        return Some(Estimate::independent(basis, high.slots as usize));
    }
    // A trial's throughput, in branches' worth of work at once. The least crowded trial counts as not slowed.
    let pace = |trial: &Trial| trial.at_once / slowed(trial);
    let best = all.iter().map(pace).fold(0.0, f64::max);
    let fastest = all.iter().find(|trial| pace(trial) >= 0.97 * best)?;
    // If no trial had clearly more throughput than the least crowded one, then that trial was slowed too, by
    // an unknown amount, unless it ran one at a time.
    let is_free = low.slots == 1 || best > low.at_once * (1.0 + AGREEMENT);
    let serves = earlier
        .iter()
        .find_map(|trial| trial.serves)
        .filter(|&serves| !is_free && serves < best * (1.0 + AGREEMENT));
    let steepness = (slowed(&high) - 1.0) / (high.at_once / best - 1.0).max(AGREEMENT);
    // If more concurrency lowered the throughput, the best concurrency may be below that of every trial.
    let thrashes = !is_free && serves.is_none() && steepness > 1.0 + AGREEMENT;
    let (at_once, hindered, fewest) = match serves {
        Some(serves) => (serves.min(best), (best / serves).max(1.0), fastest.slots),
        None if thrashes => (best / 2.0, 1.0 + steepness, fastest.slots.div_ceil(2)),
        None => (best, 1.0, fastest.slots),
    };
    Some(Estimate {
        shared: Some(Shared::Slowing { at_once, steepness: steepness.max(1.0) }),
        basis: if is_free || serves.is_some() { basis } else { Basis::Assumed },
        needed: (1.0 / slowed(&here) / hindered).min(1.0),
        trusted: fewest as usize..=usize::MAX,
    })
}

impl Run {
    pub(in crate::model) fn learn(&mut self, group: Option<Text>, trial: Trial) {
        self.earlier.entry(group).or_default().push(trial);
    }

    pub(super) fn earlier_trials(&self, id: GroupId) -> &[Trial] {
        if self.earlier.is_empty() || self.group(id).depth > 0 {
            return &[];
        }
        self.earlier.get(&self.group_name(id).map(Text::from)).map_or(&[], Vec::as_slice)
    }

    /// Takes another run of the same work as evidence.
    pub(crate) fn learn_from(&mut self, other: &Self) {
        let outermost = self.groups_in(None, self.end()).iter().take(64);
        let trial = |&id: &GroupId| {
            let lanes =
                Window::first_lanes(self, id, self.end()).iter().map(|&lane| self.lane(lane));
            let labels =
                lanes.filter(|lane| lane.succeeded(self.end())).map(|lane| lane.label.as_str());
            let name = self.group_name(id);
            Some((name.map(Text::from), other.trial_of(name, &labels.collect())?))
        };
        for (group, trial) in outermost.filter_map(trial).collect::<Vec<_>>() {
            self.learn(group, trial);
        }
        self.revision += 1;
    }

    /// A trial of the branches with these `labels`, from the outermost fan-out called `name`. Their lengths
    /// are used only if that fan-out had most of the labels.
    pub(crate) fn trial_of(&self, name: Option<&str>, labels: &FxHashSet<&str>) -> Option<Trial> {
        let at = self.end();
        let is_it = |id: &&GroupId| self.group_name(**id) == name && self.group(**id).is_fan_out();
        let &id = self.groups_in(None, at).iter().find(is_it)?;
        let lanes = Window::first_lanes(self, id, at);
        let label = |attempt: &Attempt| self.lane(lanes[attempt.branch]).label.as_str();
        let attempts = super::attempts_of(self, lanes, at);
        let same = || attempts.iter().filter(|attempt| labels.contains(label(attempt)));
        let estimate = self.estimate(id, at);
        let found = estimate.shared.filter(|it| estimate.basis != Basis::Assumed || it.refuses());
        let is_same_work =
            same().map(label).collect::<FxHashSet<_>>().len() * 5 >= labels.len() * 4;
        let trial = match of(same(), &Crowd::new(&attempts)).filter(|_| is_same_work) {
            Some(trial) => trial,
            // The level at which a server refuses holds for any items. This trial has no length, so only that
            // level is used.
            None if found.is_some_and(Shared::refuses) => {
                Trial { slots: 1, at_once: 1.0, ..Trial::default() }
            }
            None => return None,
        };
        Some(Trial {
            serves: found.filter(|it| !it.refuses()).map(|_| trial.at_once * estimate.needed),
            admits: found.filter(|it| it.refuses()).map(|_| *estimate.trusted.end() as u32),
            ..trial
        })
    }
}
