//! A fan-out's attempts, as a server or another shared resource would have seen them.

use crate::event::refusal::is_refusal;
use crate::event::{Status, Time};
use crate::model::{GroupId, LaneId, Run, State, Tally};

/// Inference reads this many of a fan-out's first branches, or more if needed to cover `WAVES_IN_WINDOW`
/// waves. A wave is as many branches as ran at once.
const USUAL_WINDOW: usize = 1024;
const WAVES_IN_WINDOW: usize = 4;
const WIDEST_WAVE: usize = 2048;
/// In a run with more groups than this, fan-outs below `SMALL` branches are not examined. Their timing says
/// little, and reading them all would be slow.
const MANY_GROUPS: usize = 1000;
const SMALL: usize = 64;
/// Fewer branches than this cannot show a queue.
pub(super) const LEAST_TIMED: usize = 12;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::model) enum Ended {
    Ok,
    Failed,
    Refused,
    /// It is still running or was cancelled, so its full length is unknown.
    Not,
}

/// Times are in seconds.
#[derive(Debug, Clone, Copy)]
pub(in crate::model) struct Attempt {
    /// The position of the attempt's branch among the lanes given to `attempts_of`.
    pub branch: usize,
    pub from: f64,
    pub to: f64,
    pub ended: Ended,
    /// The wait for the next attempt, if there is one.
    pub backoff: Option<f64>,
    pub cpu: f64,
    pub starved: f64,
}

impl Attempt {
    pub fn length(&self) -> f64 {
        self.to - self.from
    }

    /// The attempt's length plus the backoff after it.
    pub fn cost(&self) -> f64 {
        self.length() + self.backoff.unwrap_or(0.0)
    }
}

/// The attempts of these lanes, in the order they began. An attempt's start is moved later by its pauses and
/// waits, so that its length leaves them out.
pub(in crate::model) fn attempts_of(run: &Run, lanes: &[LaneId], at: Time) -> Vec<Attempt> {
    let mut attempts = Vec::with_capacity(lanes.len());
    let seconds = |t: Time| (t - run.start()).secs();
    let failure = |reason: &str| if is_refusal(reason) { Ended::Refused } else { Ended::Failed };
    for (branch, &id) in lanes.iter().enumerate() {
        let lane = run.lane(id);
        let Some(mut from) = lane.started(at) else { continue };
        let ended = match lane.finished(at) {
            Some((_, Status::Ok | Status::Unknown)) => Ended::Ok,
            Some((_, Status::Failed)) => failure(lane.error(at).unwrap_or_default()),
            _ => Ended::Not,
        };
        // Finding an attempt's waits reads all of the lane's notes, so a lane that has waited gets a cap
        // on its attempts, which would otherwise take quadratic time.
        let has_waited = lane.idle(at) > Time::ZERO;
        let retries = lane.retries(at).take(if has_waited { 256 } else { usize::MAX });
        let retries = retries.map(|(t, it)| (t, failure(&it.reason), Some(it.backoff)));
        let mut usages = lane.usages(at).peekable();
        for (to, ended, backoff) in retries.chain([(lane.end(at).min(at), ended, None)]) {
            let usage = std::iter::from_fn(|| usages.next_if(|&(t, _)| t <= to)).last();
            if to >= from {
                let waited = if has_waited { lane.idle(to) - lane.idle(from) } else { Time::ZERO };
                attempts.push(Attempt {
                    branch,
                    from: seconds((from + waited).min(to)),
                    to: seconds(to),
                    ended,
                    backoff: backoff.map(|backoff| backoff.min(at - to).secs()),
                    cpu: usage.map_or(0.0, |(_, usage)| usage.cpu.secs()),
                    starved: usage.map_or(0.0, |(_, usage)| usage.starved.secs()),
                });
            }
            from = to + backoff.unwrap_or_default();
        }
    }
    attempts.sort_by(|a, b| a.from.total_cmp(&b.from));
    attempts
}

/// The first branches of a fan-out, which stand for all of it.
pub(super) struct Window<'a> {
    lanes: &'a [LaneId],
    /// When the first branch outside the window started. Attempts that began later are left out, because they
    /// ran beside branches that the window does not have.
    cutoff: Time,
    /// When the window's last branch finished, or the moment asked about if one is still running.
    pub end: Time,
    /// The most branches that the fan-out could have run at once.
    pub limit: usize,
}

impl<'a> Window<'a> {
    /// `None` if the fan-out has no evidence to give.
    pub fn of(run: &'a Run, id: GroupId, tally: &Tally, at: Time) -> Option<Self> {
        let (group, peak) = (run.group(id), tally.peak as usize);
        let members = &group.lanes[..tally.total() as usize];
        if members.len() < SMALL && run.group_count() > MANY_GROUPS {
            return None;
        }
        let has_waves = tally.finished() as usize >= LEAST_TIMED.max(2 * peak) && peak > 1;
        let may_be_refused =
            members.len() >= 4 && (tally.count(State::Failed) > 0 || !run.retries(at).is_empty());
        if !group.is_fan_out()
            || peak > WIDEST_WAVE
            || !(has_waves || may_be_refused || !run.earlier_trials(id).is_empty())
        {
            return None;
        }
        let lanes = Self::first_lanes(run, id, at);
        let end = lanes.iter().map(|&lane| run.lane(lane).end(at)).max()?.min(at);
        let cutoff = members.get(lanes.len()).and_then(|&lane| run.lane(lane).started(at));
        let limit = members.len().min(group.limit.map_or(usize::MAX, |limit| limit as usize));
        Some(Self { lanes, cutoff: cutoff.unwrap_or(Time::MAX), end, limit })
    }

    pub fn first_lanes(run: &'a Run, id: GroupId, at: Time) -> &'a [LaneId] {
        let (members, peak) = (run.members(id, at), run.group(id).tally(at).peak as usize);
        &members[..members.len().min(USUAL_WINDOW.max(WAVES_IN_WINDOW * peak.min(WIDEST_WAVE)))]
    }

    pub fn attempts(&self, run: &Run) -> Vec<Attempt> {
        let mut attempts = attempts_of(run, self.lanes, self.end);
        attempts.retain(|attempt| attempt.from <= (self.cutoff - run.start()).secs());
        attempts
    }

    pub fn is_worth_keeping(&self) -> bool {
        self.lanes.len() >= 32
    }
}

/// How many attempts were under way at each moment.
pub(super) struct Crowd {
    /// For each change: its time, the attempt-seconds up to then, and the number of attempts under way after
    /// it.
    changes: Vec<(f64, f64, f64)>,
    pub peak: usize,
}

impl Crowd {
    pub fn new(attempts: &[Attempt]) -> Self {
        let mut steps: Vec<_> =
            attempts.iter().flat_map(|it| [(it.from, 1.0), (it.to, -1.0)]).collect();
        steps.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(f64::total_cmp(&a.1, &b.1)));
        let (mut last, mut total, mut count, mut peak) = (0.0, 0.0, 0.0, 0.0_f64);
        let change = |(t, step): (f64, f64)| {
            total += count * (t - std::mem::replace(&mut last, t));
            count += step;
            peak = peak.max(count);
            (t, total, count)
        };
        Self { changes: steps.into_iter().map(change).collect(), peak: peak as usize }
    }

    /// How many attempts were under way when `attempt` began, itself included.
    pub fn at_start(&self, attempt: &Attempt) -> f64 {
        let passed = self.changes.partition_point(|change| change.0 <= attempt.from);
        self.changes[..passed].last().map_or(1.0, |change| change.2)
    }

    /// How many attempts were under way on average during `attempt`, itself included.
    pub fn during(&self, attempt: &Attempt) -> f64 {
        let total = |t: f64| {
            let passed = &self.changes[..self.changes.partition_point(|change| change.0 <= t)];
            passed.last().map_or(0.0, |&(since, total, count)| total + count * (t - since))
        };
        ((total(attempt.to) - total(attempt.from)) / attempt.length()).max(1.0)
    }
}
