//! The plain lines that are printed where there is no dashboard: one, with its time, for each start, retry,
//! finish, join and change of a limit.

use std::fmt::Write;

use rustc_hash::FxHashMap;

use super::history::Entry;
use super::summary::work_in_wall;
use super::{duration, limit_in_words, plural, printable, short_label};
use crate::event::{Event, Format, Kind, Limit, Reason, Span, Time};
use crate::model::{GroupId, Happened, Run};

/// Whether the event is about a branch's or a fan-out's progress, and not output or a detail.
pub(crate) fn has_plain_line(event: &Event) -> bool {
    use Kind::{Finish, Join, Limit, Pause, Retry, Start};
    matches!(
        event.kind,
        Start(_) | Retry { .. } | Pause { .. } | Finish { .. } | Join { .. } | Limit { .. }
    )
}

/// The lines for `events`. They must already have been added to `run`, and `run` must be settled.
pub(super) fn plain_lines(run: &Run, events: &[&Event]) -> String {
    let times = || {
        events.iter().filter(|event| matches!(event.kind, Kind::Join { .. })).map(|event| event.t)
    };
    let joins = times().min().zip(times().max()).map_or(&[][..], |(from, to)| run.joins(from, to));
    let joins: FxHashMap<_, _> = joins
        .iter()
        .zip(run.progress_at_joins(joins))
        .map(|(&(t, group), progress)| {
            ((t, run.group(group).parent, run.group_name(group)), (group, progress))
        })
        .collect();
    let mut lines = String::new();
    for Event { t, kind } in events {
        let mut write = |group: Option<GroupId>, word: &str, text: &str| {
            let name = group.and_then(|group| run.group_name(group));
            let name = name.map(|name| printable(name, 40) + "  ").unwrap_or_default();
            // A received span has times on its sender's clock, which may set the run's start. The event's
            // own time is when it arrived, and counts from 0.
            let origin = if matches!(kind, Kind::Span(_) | Kind::Output { .. }) {
                run.start().min(Time::ZERO)
            } else {
                run.start()
            };
            let line = format!("{} {name}{word:<9} {text}", stamp(*t - origin));
            writeln!(lines, "{}", line.trim_end()).ok();
        };
        let (branch, what) = match kind {
            Kind::Start(branch) => (&branch.id, Happened::Start),
            Kind::Retry { branch, reason, backoff, .. } => {
                // Read the retry from the event. Looking it up by time could find the wrong one, since a
                // coarse clock can give two retries the same time.
                if let Some(lane) = run.find(branch) {
                    let entry =
                        Entry::of_retry(*t, reason.as_deref().unwrap_or_default(), *backoff)
                            .led_by(run, lane, ": ");
                    write(Some(run.place(lane).0), entry.word, &entry.line.text);
                }
                continue;
            }
            Kind::Limit { group, limit, .. }
                if is_worth_a_line(run, *t, group.as_deref(), limit) =>
            {
                let name =
                    group.as_ref().map(|name| printable(name, 40) + "  ").unwrap_or_default();
                let stamp = stamp(*t - run.start());
                writeln!(lines, "{stamp} {name}{}", limit_in_words(limit)).ok();
                continue;
            }
            Kind::Pause { branch } => (branch, Happened::Pause),
            Kind::Finish { branch, .. } => (branch, Happened::Finish),
            Kind::Join { group, parent } => {
                let parent = parent.as_ref().and_then(|parent| run.find(parent));
                if let Some(&(group, progress)) = joins.get(&(*t, parent, group.as_deref())) {
                    let branches = plural(run.members(group, *t).len(), "branch");
                    write(Some(group), "join", &format!("{branches}; {}", work_in_wall(&progress)));
                }
                continue;
            }
            Kind::Output { branch, text, omitted } => {
                let lane = branch.as_ref().and_then(|branch| run.find(branch));
                let label = lane
                    .map(|lane| short_label(run, &run.lane(lane).label, 200) + ": ")
                    .unwrap_or_default();
                let gap = (*omitted > 0).then(|| format!("({omitted} bytes left out)"));
                for line in gap.as_deref().into_iter().chain(text.lines()) {
                    write(
                        lane.map(|lane| run.place(lane).0),
                        "log",
                        &(label.clone() + &printable(line, usize::MAX)),
                    );
                }
                continue;
            }
            Kind::Span(span) => {
                span_line(*t, span).inspect(|(word, text)| write(None, word, text));
                continue;
            }
            _ => continue,
        };
        // A main lane starts and finishes with its task, which the summary reports, so only its pauses get
        // a line.
        let shown = |&lane: &_| !run.lane(lane).main || what == Happened::Pause;
        if let Some(lane) = run.find(branch).filter(shown)
            && let Some(entry) = Entry::labelled(run, *t, lane, what)
        {
            write(Some(run.place(lane).0), entry.word, &entry.line.text);
        }
    }
    lines
}

/// The word and the text of the line for a span event. It is `None` if the event only adds a field to a
/// span.
fn span_line(t: Time, span: &Span) -> Option<(&'static str, String)> {
    let (name, took) = (printable(&span.name, 200), span.end.map(|end| duration(end - span.start)));
    Some(match (took, &span.error) {
        (None, _) if span.retries.last().is_some_and(|retry| retry.t == t) => ("retry", name),
        (None, _) if t == span.start || span.origin() != Format::Tracing => ("started", name),
        (None, _) => return None,
        (Some(took), _) if span.cancelled => ("cancelled", format!("{name} after {took}")),
        (Some(took), None) => ("finished", format!("{name} in {took}")),
        (Some(took), Some(error)) => {
            ("failed", format!("{name} after {took}: {}", printable(error, 400)))
        }
    })
}

/// Whether a change of limit gets a line. An automatic limit keeps probing around the value that it has
/// found, so a change is skipped if a recent one had the same reason and about the same size.
fn is_worth_a_line(run: &Run, t: Time, group: Option<&str>, limit: &Limit) -> bool {
    // An event that names both a budget and a fan-out changes no limit. It only says that the fan-out uses
    // the budget.
    if limit.budget.is_some() && group.is_some() {
        return false;
    } else if !matches!(limit.reason, Reason::Refused | Reason::Slower) {
        return true;
    }
    let changes =
        run.current_fan_out(t).map_or_else(|| run.first_budget(t), |id| run.limits_of(id, t));
    let size = |limit: &Limit| limit.per_second.or(limit.at_once.map(f64::from)).unwrap_or(1.0);
    let is_like = |(_, other): &(Time, Limit)| {
        other.reason == limit.reason && (size(other) / size(limit)).ln().abs() < 0.1
    };
    !changes.iter().rev().take(64).filter(|(earlier, _)| *earlier < t).any(is_like)
}

/// The time since the run's start, as every plain line begins with it.
pub(super) fn stamp(elapsed: Time) -> String {
    format!("[{:>7.1}s]", elapsed.secs())
}
