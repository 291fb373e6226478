//! Waits that were measured: for a lock or a pool, and for a core.

use super::{AGREEMENT, Basis, Estimate, Shared};
use crate::event::Time;
use crate::model::cpu::Amounts;
use crate::model::{GroupId, Run, Tally};

/// Any branch waits a little now and then. Below this share of the work, that is no sign of sharing.
const NOTICEABLE: f64 = 0.05;

impl Run {
    pub(super) fn measured(&self, id: GroupId, tally: &Tally, at: Time) -> Option<Estimate> {
        let group = self.group(id);
        if self.cpu.cores == 0 && tally.contended == Time::ZERO {
            return None;
        }
        // Only an outermost group's timeline includes its descendants' work. An inner group with nested
        // groups therefore gives no estimate, and leaves that to those groups.
        if group.root != id && !group.nested.is_empty()
            || tally.work + tally.contended <= Time::ZERO
        {
            return None;
        }
        let (wall, spent) = (group.own_wall(at), (tally.work + tally.backoff).secs());
        let used = self.cpu.of_group(group, wall);
        let is_noticeable = |wait: Time| wait > tally.work.scaled(NOTICEABLE);
        let cores = Shared::Cores { cores: self.cpu.cores, others: self.other_threads(at) };
        // If branches never overlapped, any wait for a core was due to other programs, and a serial run would
        // have it too.
        let is_starved = is_noticeable(used.starved) && self.tally(at).peak > 1;
        let starved = if is_starved {
            (used.starved.secs() - used.cpu.secs() * (cores.slowdown(1.0) - 1.0))
                .clamp(0.0, tally.work.secs())
        } else {
            0.0
        };
        let needed = if spent > 0.0 { 1.0 - starved / spent } else { 1.0 };

        if is_noticeable(tally.contended) && tally.contended > used.starved {
            let at_once = tally.saturated_work.ratio(tally.saturated).unwrap_or(1.0).max(1e-3);
            // A resource that keeps less than one branch working, such as a slow rate, would hold up a serial
            // run too. That is not assumed for a nested fan-out, whose waits may be caused by its neighbours.
            let least =
                if group.root == id { tally.saturated.secs() / spent.max(1e-6) } else { 0.0 };
            // Unless the resource was full most of the time, its capacity is only roughly known, so the
            // estimate is not trusted above the peak that was seen.
            let most =
                if tally.saturated >= wall.scaled(0.6) { usize::MAX } else { tally.peak as usize };
            let lock = Estimate::of(Shared::Lock { at_once }, Basis::Measured, needed.max(least));
            return Some(Estimate { trusted: 1..=most, ..lock });
        }
        let is_all_seen =
            used.cpu + used.starved + used.slept >= tally.work.scaled(1.0 - AGREEMENT);
        let is_mostly_starved = used.starved >= tally.work.scaled(0.5);
        if is_starved && (is_all_seen || is_mostly_starved) {
            // When other programs compete, the jobs' share of the cores depends on the system's scheduler, so
            // the figure is only an estimate.
            let (basis, most) = match cores.slowdown(1.0) {
                ..=1.1 => (Basis::Measured, usize::MAX),
                _ => (Basis::Estimated, tally.peak as usize),
            };
            Some(Estimate { trusted: 1..=most, ..Estimate::of(cores, basis, needed) })
        } else if is_starved {
            Some(Estimate {
                trusted: 1..=tally.peak as usize,
                ..Estimate::of(cores, Basis::Assumed, needed)
            })
        } else {
            // A run with one branch at a time could not have revealed a lock, so it says nothing of higher
            // limits.
            let up_to = if tally.peak > 1 { usize::MAX } else { 1 };
            is_all_seen.then(|| Estimate::independent(Basis::Measured, up_to))
        }
    }

    /// How many threads of other programs competed for the cores.
    ///
    /// Every thread that wanted a core is assumed to be slowed by the ratio that was measured for the run's
    /// own threads. A guess at the number of other threads then implies how much CPU time they got. Bisection
    /// finds the guess that matches the CPU time which other programs really used.
    pub(in crate::model) fn other_threads(&self, at: Time) -> f64 {
        let Amounts { cpu, starved, busy, .. } = self.cpu.all(at);
        let (cores, wall) = (f64::from(self.cpu.cores), (at - self.start()).secs());
        if busy <= cpu || cpu <= Time::ZERO || wall <= 0.0 {
            return 0.0;
        }
        let slowed = (cpu + starved).secs() / cpu.secs();
        let wanting = (cpu + starved).ratio(self.tally(at).work).unwrap_or(1.0);
        let cores_taken_by = |others: f64| {
            let ours = (slowed * cores - others).max(1.0);
            // For this share of the time, the run wanted a core too.
            let computing = (cpu.secs() / wall * slowed / ours).max(wanting).min(1.0);
            computing * others / slowed + (1.0 - computing) * others.min(cores)
        };
        let (taken, mut low, mut high) =
            ((busy - cpu).secs() / wall, 0.0, (slowed * cores - 1.0).max(0.0));
        for _ in 0..16 {
            let guess = f64::midpoint(low, high);
            *(if cores_taken_by(guess) < taken { &mut low } else { &mut high }) = guess;
        }
        low
    }
}

impl Shared {
    /// The factor by which each thread or branch is slowed when `count` of them run at once.
    pub(in crate::model) fn slowdown(self, count: f64) -> f64 {
        match self {
            Self::Cores { cores, others } => {
                // A thread cannot be split between cores, so the load is uneven, and a single new thread gets
                // one of the less loaded cores.
                let cores = f64::from(cores.max(1));
                let luck = if count <= 1.0 { (cores - 1.0) / 2.0 } else { 0.0 };
                ((count + others - luck) / cores).max(1.0)
            }
            Self::Slowing { at_once, steepness } => {
                (1.0 + steepness * (count / at_once - 1.0)).max(1.0)
            }
            _ => 1.0,
        }
    }
}
