//! Many runs of the same work: when it got slower, which branches did, and which are flaky.
//!
//! Lengths are compared as logarithms, so that noise is a share of a length whatever its size.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::baseline::branches;
use super::{Run, State};
use crate::event::{Status, Text, Time};

/// A change is reported only if it is at least this share of the earlier length, and at least this long.
const LEAST_STEP: (f64, Time) = (0.1, Time::from_millis(20));
/// The time to start processes varies this much on a busy machine, so such a slowdown counts as noise.
const JITTER: Time = Time::from_millis(100);
/// The latest run is compared with at most this many earlier runs.
const MOST_COMPARED: usize = 10;

#[derive(Debug, Clone, Serialize)]
pub(crate) struct PastRun {
    pub name: String,
    pub wall: Time,
    pub branches: u32,
    pub failed: u32,
    /// Whether the run went on to its end, without being stopped or cut short.
    pub is_whole: bool,
    /// The share of the wall time that its longest branch took.
    #[serde(skip)]
    longest_share: f64,
}

/// How the branches of one label went in one run.
#[derive(Clone, Copy)]
struct Record {
    run: usize,
    length: Time,
    failed: bool,
    retried: bool,
}

/// From the run at position `since` on, a length was `after` instead of `before`.
#[derive(Debug, Clone, Copy, Serialize)]
pub(crate) struct Step {
    pub since: usize,
    pub before: Time,
    pub after: Time,
}

#[derive(Debug, Serialize)]
pub(crate) struct Slower {
    pub label: Text,
    #[serde(flatten)]
    pub step: Step,
}

/// A branch that goes back and forth between failing and succeeding, or that needs retries in most runs.
#[derive(Debug, Serialize)]
pub(crate) struct Flaky {
    pub label: Text,
    pub runs: usize,
    pub failed: usize,
    pub retried: usize,
}

#[derive(Debug, Serialize)]
pub(crate) struct Trend {
    /// Oldest first.
    pub runs: Vec<PastRun>,
    pub wall: Option<Step>,
    /// The largest change first.
    pub slower: Vec<Slower>,
    /// The longest branch that was new in the run at which the wall time stepped up.
    pub added: Option<Text>,
    pub flaky: Vec<Flaky>,
}

/// How the latest run compares with what is usual.
pub(crate) struct Slowdown {
    pub usual: Time,
    pub compared: usize,
    /// The longest wall time that noise alone could explain.
    pub within_noise: Time,
}

/// What is kept of each run, so that only one has to be in memory.
#[derive(Default)]
pub(crate) struct Series {
    runs: Vec<PastRun>,
    /// By the branch's label and its parent's.
    branches: FxHashMap<(Text, Text), Vec<Record>>,
}

fn log(time: Time) -> f64 {
    (time.micros().max(1) as f64).ln()
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    Some(f64::midpoint(*values.get(values.len() / 2)?, values[(values.len() - 1) / 2]))
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len().max(1) as f64;
    values.sum::<f64>() / count
}

/// Finds the run at which the `lengths` changed level, as the split in two that fits them best. `None` unless
/// the change is large enough to report, and over `sigmas` times what noise would cause.
fn find_step(lengths: &[(usize, Time)], least_noise: f64, sigmas: f64) -> Option<Step> {
    let level = |part: &[(usize, Time)]| mean(part.iter().map(|it| log(it.1)));
    let misfit = |part: &[(usize, Time)]| {
        let level = level(part);
        part.iter().map(|it| (log(it.1) - level).powi(2)).sum::<f64>()
    };
    let splits = (1..lengths.len()).map(|at| lengths.split_at(at));
    let fits = splits.map(|(early, late)| (misfit(early) + misfit(late), early, late));
    let (misfit, early, late) = fits.min_by(|a, b| a.0.total_cmp(&b.0))?;
    let noise = (misfit / lengths.len().saturating_sub(2).max(1) as f64).sqrt().max(least_noise);
    let error = noise * (1.0 / early.len() as f64 + 1.0 / late.len() as f64).sqrt();
    let [before, after] =
        [early, late].map(|part| Time::from_micros(level(part).exp().round() as i64));
    let is_large =
        before.max(after) - before.min(after) >= before.scaled(LEAST_STEP.0).max(LEAST_STEP.1);
    (is_large && (log(after) - log(before)).abs() > sigmas * error).then_some(Step {
        since: late[0].0,
        before,
        after,
    })
}

impl Run {
    /// Whether it went on to its end: it was not stopped, and its log was not cut short.
    pub(crate) fn is_whole(&self) -> bool {
        let status = self.outcome(self.end()).map(|outcome| outcome.status);
        let gave_up =
            status == Some(Status::Failed) && self.tally(self.end()).count(State::Cancelled) > 0;
        !(status == Some(Status::Cancelled) || gave_up || self.is_cut_short() || self.is_going_on())
    }

    /// Whether the runs are of a size. One item that was tried by hand does not compare with the whole list.
    pub(crate) fn is_as_large_as(&self, other: &Self) -> bool {
        let [own, other] = [self, other].map(|run| u64::from(run.tally(run.end()).total()));
        own <= 2 * other && other <= 2 * own
    }
}

impl Series {
    /// The runs are added oldest first.
    pub fn add(&mut self, name: String, run: &Run) {
        let (number, end, mut longest) = (self.runs.len(), run.end(), Time::ZERO);
        for (id, (label, parent)) in branches(run) {
            let lane = run.lane(id);
            let Some((_, status)) = lane.finished(end).filter(|it| it.1 != Status::Cancelled)
            else {
                continue;
            };
            let records = self.branches.entry((label.into(), parent.into())).or_default();
            let same_run = records.pop_if(|it| it.run == number);
            let length = lane.length(end).unwrap_or_default();
            longest = longest.max(length);
            records.push(Record {
                run: number,
                length: length + same_run.map_or(Time::ZERO, |it| it.length),
                failed: status == Status::Failed || same_run.is_some_and(|it| it.failed),
                retried: lane.retries(end).next().is_some()
                    || same_run.is_some_and(|it| it.retried),
            });
        }
        let (tally, wall) = (run.tally(end), end - run.start());
        self.runs.push(PastRun {
            name,
            wall,
            branches: tally.total(),
            failed: tally.count(State::Failed),
            is_whole: run.is_whole(),
            longest_share: longest.ratio(wall).unwrap_or(1.0).min(1.0),
        });
    }

    pub fn len(&self) -> usize {
        self.runs.len()
    }

    /// The noise in a branch's length from one run to the next, leaving out changes that all branches share.
    fn branch_noise(&self) -> f64 {
        let mut changes = vec![Vec::new(); self.runs.len()];
        for pair in self.branches.values().flat_map(|records| records.windows(2)) {
            if !(pair[0].failed || pair[1].failed) {
                changes[pair[1].run].push(log(pair[1].length) - log(pair[0].length));
            }
        }
        let deviations = changes.into_iter().flat_map(|changes| {
            let common = median(changes.clone()).unwrap_or_default();
            changes.into_iter().map(move |change| (change - common).abs())
        });
        // For normally distributed noise, the factor 1.05 turns the median deviation of a difference into the
        // standard deviation of one length.
        median(deviations.collect()).unwrap_or_default() * 1.05
    }

    /// The noise in the wall time that the branches' noise causes. It averages out over many branches, except
    /// for the noise of the branch that ends the run.
    fn wall_noise(&self, branch_noise: f64) -> f64 {
        self.runs.last().map_or(0.0, |run| {
            branch_noise
                * (f64::from(run.branches.max(1)).sqrt().recip() + 0.4 * run.longest_share).min(1.0)
        })
    }

    /// Compares the latest run with earlier whole runs, or gives `None` if there are none. Runs with failures
    /// are used only if every whole run has failures.
    pub fn slowdown(&self) -> Option<Slowdown> {
        let whole = || self.runs.iter().rev().skip(1).filter(|run| run.is_whole);
        let has_clean = whole().any(|run| run.failed == 0);
        let compared = whole().filter(|run| run.failed == 0 || !has_clean).take(MOST_COMPARED);
        let walls: Vec<_> = compared.map(|run| log(run.wall)).collect();
        let usual = if walls.len() > 2 {
            median(walls.clone())
        } else {
            walls.iter().copied().reduce(f64::max)
        }?;
        // Noise is measured between neighbouring runs, because a plain deviation would count a lasting change
        // as noise.
        let seen = mean(walls.windows(2).map(|pair| (pair[1] - pair[0]).powi(2) / 2.0)).sqrt();
        // Earlier runs that were slow for a reason would hide the next such run. The quick ones show the noise
        // too, with a margin for being only half of them.
        let quick: Vec<_> =
            walls.iter().filter(|&&wall| wall < usual).map(|wall| (usual - wall).powi(2)).collect();
        let seen = seen.min(1.5 * mean(quick.into_iter()).sqrt());
        let noise = seen.max(self.wall_noise(self.branch_noise()))
            * (1.0 + 1.0 / walls.len() as f64).sqrt();
        let time = |log: f64| Time::from_micros(log.exp().round() as i64);
        let within_noise = time(usual + 3.0 * noise).max(time(usual) + JITTER);
        Some(Slowdown { usual: time(usual), compared: walls.len(), within_noise })
    }

    pub fn trend(&self) -> Trend {
        let noise = self.branch_noise();
        let whole = self.runs.iter().enumerate().filter(|(_, run)| run.is_whole);
        let walls: Vec<_> = whole.map(|(number, run)| (number, run.wall)).collect();
        let wall = find_step(&walls, self.wall_noise(noise), 4.0);
        // Among many branches, some look slower by chance, so the threshold rises with their number.
        let sigmas =
            (2.0 * ((self.branches.len() * self.runs.len()).max(1) as f64).ln()).sqrt() + 1.0;
        let (mut slower, mut flaky, mut added) = (Vec::new(), Vec::new(), None);
        for ((label, _), records) in &self.branches {
            let succeeded = || records.iter().filter(|it| !it.failed);
            let lengths: Vec<_> = succeeded().map(|it| (it.run, it.length)).collect();
            let step = find_step(&lengths, noise, sigmas).filter(|step| step.after > step.before);
            slower.extend(step.map(|step| Slower { label: label.clone(), step }));
            if wall.is_some_and(|step| {
                step.since == records[0].run
                    && records[0].length * 2 > step.after - step.before
                    && step.after > step.before
            }) {
                added = added.max(Some((records[0].length, label)));
            }
            // A branch that broke for good, or was mended for good, flips only once and is not flaky.
            let flips = records.windows(2).filter(|pair| pair[0].failed != pair[1].failed).count();
            let retried = succeeded().filter(|it| it.retried).count();
            if flips > 1 || retried > 1 && retried * 2 >= lengths.len() {
                flaky.push(Flaky {
                    label: label.clone(),
                    runs: records.len(),
                    failed: records.len() - lengths.len(),
                    retried,
                });
            }
        }
        slower.sort_by_key(|it| (Reverse(it.step.after - it.step.before), it.label.clone()));
        flaky.sort_by_key(|it| (Reverse((it.failed, it.retried)), it.label.clone()));
        Trend {
            runs: self.runs.clone(),
            wall,
            slower,
            added: added.map(|(_, label)| label.clone()),
            flaky,
        }
    }
}
