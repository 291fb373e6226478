//! One timestamped line for each start, retry, finish and join, where there is no dashboard.

use std::fmt::Write;

use super::history::Entry;
use super::summary::work_in_wall;
use super::{duration, plural, printable};
use crate::event::{Event, Id, Kind, Time};
use crate::model::{GroupId, Happened, Run};

/// The lines for `events`, which the settled `run` must hold.
pub(crate) fn plain_lines(run: &Run, events: &[Event]) -> String {
    let mut lines = String::new();
    for Event { t, kind } in events {
        let mut write = |group: Option<GroupId>, word: &str, text: &str| {
            let name = group.and_then(|group| run.group_name(group));
            let name = name.map(|name| printable(name, 40) + "  ").unwrap_or_default();
            // A received span is on another clock than its arrival, which counts from 0.
            let origin = if matches!(kind, Kind::Span(_) | Kind::Output { .. }) {
                run.start().min(Time::ZERO)
            } else {
                run.start()
            };
            let line = format!("[{:>7.1}s] {name}{word:<9} {text}", (*t - origin).secs());
            writeln!(lines, "{}", line.trim_end()).ok();
        };
        let (branch, what) = match kind {
            Kind::Start(branch) => (&branch.id, Happened::Start),
            Kind::Retry { branch, .. } => (branch, Happened::Retry),
            Kind::Pause { branch } => (branch, Happened::Pause),
            Kind::Finish { branch, .. } => (branch, Happened::Finish),
            Kind::Join { group, parent } => {
                if let Some(group) = joined(run, *t, group.as_deref(), parent.as_ref()) {
                    let branches = plural(run.members(group, *t).len(), "branch");
                    write(
                        Some(group),
                        "join",
                        &format!("{branches}; {}", work_in_wall(&run.group_progress(group, *t))),
                    );
                }
                continue;
            }
            Kind::Output { branch, text, omitted } => {
                let lane = branch.as_ref().and_then(|branch| run.find(branch));
                let label = lane
                    .map(|lane| printable(&run.lane(lane).label, 200) + ": ")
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
                let (name, took) =
                    (printable(&span.name, 200), span.end.map(|end| duration(end - span.start)));
                match (took, &span.error) {
                    (None, _) if span.retries.is_empty() => write(None, "started", &name),
                    (None, _) => write(None, "retry", &name),
                    (Some(took), None) => write(None, "finished", &format!("{name} in {took}")),
                    (Some(took), Some(error)) => write(
                        None,
                        "failed",
                        &format!("{name} after {took}: {}", printable(error, 400)),
                    ),
                }
                continue;
            }
            _ => continue,
        };
        // A main lane's start and finish are the task's, which the summary tells.
        let shown =
            |&lane: &_| !run.lane(lane).main || matches!(what, Happened::Pause | Happened::Retry);
        if let Some(lane) = run.find(branch).filter(shown)
            && let Some(entry) = Entry::labelled(run, *t, lane, what)
        {
            write(Some(run.place(lane).0), entry.word, &entry.line.text);
        }
    }
    lines
}

fn joined(run: &Run, t: Time, name: Option<&str>, parent: Option<&Id>) -> Option<GroupId> {
    let groups = run.groups_in(parent.and_then(|parent| run.find(parent)), t);
    let is_it =
        |&group: &GroupId| run.group(group).joined(t) == Some(t) && run.group_name(group) == name;
    groups.iter().rev().copied().find(is_it)
}
