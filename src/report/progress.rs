//! Chooses which plain lines to print. A small run gets a line for every event, and a large run only for
//! its progress and its problems. Any run gets reminders about branches that are stuck.

use std::fmt::Write;

use rustc_hash::FxHashMap;

use super::plain::{plain_lines, stamp};
use super::summary::still_running;
use super::{amount, doing, duration, printable, short_label};
use crate::event::{Event, Kind, Status, Time};
use crate::model::{LaneId, Problem, Problems, Run, State};

/// A run with more branches than this gets no line for each start and success.
const MOST_TOLD_SINGLY: u32 = 1000;
/// A progress line is printed each time a further share of the branches, of this size, has finished.
const PROGRESS_STEP: f64 = 0.05;
/// A branch that is stuck, or a run in which nothing happens, is first mentioned after this time.
const FIRST_REMINDER: Time = Time::from_millis(8000);
/// Each wait for a reminder is twice the one before, up to this.
const LONGEST_SILENCE: Time = Time::from_millis(300_000);
const MOST_STUCK_NAMED: usize = 5;

#[derive(Default)]
pub(crate) struct Narrator {
    /// The time of the last progress line, and how many branches had finished by then.
    progress: (Option<Time>, u32),
    /// The time of the latest event other than output, and the time of the last reminder since then.
    latest_news: Option<(Time, Time)>,
    /// When each stuck branch was last mentioned.
    stuck: FxHashMap<LaneId, Time>,
}

/// Whether a reminder is due for something that began at `since` and was last mentioned at `told`.
fn is_due(since: Time, told: Time, now: Time) -> bool {
    now - told >= (told - since).clamp(FIRST_REMINDER, LONGEST_SILENCE)
}

fn is_routine(run: &Run, event: &Event) -> bool {
    match &event.kind {
        Kind::Start(_) => true,
        Kind::Finish { status, .. } => *status != Status::Failed,
        Kind::Join { parent, .. } => parent.is_some(),
        Kind::Span(span) => span.error.is_none() && run.is_inferred(),
        _ => false,
    }
}

impl Narrator {
    /// The lines for `events`. They must already have been added to `run`, and `run` must be settled.
    pub fn lines(&mut self, run: &Run, events: &[Event]) -> String {
        let is_large = run.tally(run.end()).total() > MOST_TOLD_SINGLY;
        let mut lines = String::new();
        // Check the progress after every few events. Otherwise a log that is read in one go would get fewer
        // progress lines than the live run did.
        for events in events.chunks(if is_large { 64 } else { usize::MAX }) {
            let told: Vec<_> =
                events.iter().filter(|it| !(is_large && is_routine(run, it))).collect();
            lines += &plain_lines(run, &told);
            let news = events.iter().rfind(|event| !matches!(event.kind, Kind::Output { .. }));
            if let Some(t) = news.map(|event| event.t) {
                self.latest_news = Some((t, t));
                lines.extend(is_large.then(|| self.progress(run, t.min(run.end()))).flatten());
            }
        }
        lines
    }

    fn progress(&mut self, run: &Run, at: Time) -> Option<String> {
        let (tally, (told, finished)) = (run.tally(at), self.progress);
        let step = f64::from(run.tally(run.end()).total()) * PROGRESS_STEP;
        let has_advanced = f64::from(tally.finished().saturating_sub(finished)) >= step;
        if !has_advanced && told.is_some_and(|told| !is_due(run.start(), told, at)) {
            return None;
        }
        self.progress = (Some(at), tally.finished());
        let mut text = format!("{} of {}", amount(tally.finished()), amount(tally.total()));
        let running = tally.under_way();
        for (count, word) in [(tally.count(State::Failed), "failed"), (running, "running")] {
            text.extend((count > 0).then(|| format!(", {} {word}", amount(count))));
        }
        let left = run.current_fan_out(at).and_then(|id| Problems::new(run, at).time_left(id));
        text.extend(left.map(|left| format!(", about {} left", duration(left))));
        Some(line(run, at, "progress", &text))
    }

    /// The lines that are due at `now` though no event calls for them.
    pub fn reminders(&mut self, run: &Run, now: Time) -> String {
        let (mut lines, mut named) = (String::new(), 0);
        self.stuck
            .retain(|&id, _| id.index() < run.lane_count() && run.lane(id).finished(now).is_none());
        for (id, problem) in Problems::new(run, now).ongoing() {
            let (lane, Problem::Stuck { usual }) = (run.lane(id), problem) else { continue };
            let length = lane.length_of_attempt(now).unwrap_or_default();
            if !is_due(now - length, self.stuck.get(&id).copied().unwrap_or(now - length), now) {
                continue;
            }
            self.stuck.insert(id, now);
            named += 1;
            if named <= MOST_STUCK_NAMED {
                let label = short_label(run, &lane.label, 200);
                let mut text = format!(
                    "{label} has run for {}; others took {}",
                    duration(length),
                    duration(usual)
                );
                let innermost = innermost_running(run, id, now);
                if innermost != id {
                    write!(
                        text,
                        ". It is in {}",
                        short_label(run, &run.lane(innermost).label, 200)
                    )
                    .ok();
                }
                doing(run, innermost, now)
                    .map(|doing| write!(text, ". Latest: {}", printable(&doing, 200)));
                lines += &line(run, now, "stuck?", &text);
            }
        }
        if let Some(more @ 1..) = named.checked_sub(MOST_STUCK_NAMED) {
            lines += &line(run, now, "stuck?", &format!("and {} more", amount(more as f64)));
        }
        // A job with no finished siblings to compare with is never called stuck. If it hangs, the only sign
        // is that nothing happens, so a long silence gets a line too.
        if let Some((since, told)) = &mut self.latest_news
            && (named > 0 || is_due(*since, *told, now))
        {
            *told = now;
            if named == 0 && self.stuck.is_empty() && run.running_branches(now).next().is_some() {
                lines += &line(run, now, "waiting", &still_running(run, now));
            }
        }
        lines
    }
}

fn line(run: &Run, at: Time, word: &str, text: &str) -> String {
    format!("{} {word:<9} {text}\n", stamp(at - run.start()))
}

/// The lane itself, or the one deepest inside it that is still running.
fn innermost_running(run: &Run, lane: LaneId, at: Time) -> LaneId {
    let running_child = |&parent: &LaneId| {
        let children =
            run.groups_in(Some(parent), at).iter().flat_map(|&group| run.members(group, at));
        children.copied().find(|&child| {
            run.lane(child).started(at).is_some() && run.lane(child).finished(at).is_none()
        })
    };
    std::iter::successors(Some(lane), running_child).last().unwrap_or(lane)
}
