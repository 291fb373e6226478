//! Sentences about a build, CI or a command's processes. In each function, `stake` is the formatted wall
//! time that the finding accounts for.

use super::shorten::named;
use super::{duration, plural};
use crate::event::Format;
use crate::model::{Figures, FindingKind, LongBranch, Run, Shared};

const MOST_NAMED: usize = 4;

fn is_bound(figures: &Figures) -> bool {
    figures.cpu.is_some_and(|cpu| cpu.bound)
}

pub(super) fn alone(run: &Run, figures: &Figures, branches: &[LongBranch], stake: &str) -> String {
    let names =
        (!branches.is_empty()).then(|| format!(", mostly {}", named(run, branches, MOST_NAMED)));
    format!(
        "Only one thing ran for {stake} of {}{}.",
        duration(figures.wall),
        names.unwrap_or_default()
    )
}

pub(super) fn at_limit(figures: &Figures, at_once: usize, stake: &str) -> String {
    let lacks_cores = figures
        .findings
        .iter()
        .any(|it| matches!(it.kind, FindingKind::Shared { shared: Shared::Cores { .. }, .. }));
    let more = if is_bound(figures) || lacks_cores {
        ""
    } else {
        " More at once may be sooner, if the branches do not depend on each other."
    };
    format!(
        "{at_once} ran at once for {stake} of {}, which looks like a limit.{more}",
        duration(figures.wall)
    )
}

pub(super) fn core_use(figures: &Figures, used: f64, cores: u32, stake: &str) -> String {
    let cores = plural(cores as usize, "core");
    if is_bound(figures) {
        format!("Its threads kept {cores} busy, so no limit or order would save more than {stake}.")
    } else {
        format!("It used {used:.1} of {cores} on average.")
    }
}

pub(super) fn idle(run: &Run, stake: &str) -> String {
    match run.source().map(|source| source.format) {
        Some(Format::GoTest) => {
            format!("No test ran for {stake}, as while go builds the next package.")
        }
        Some(Format::GithubActions) => {
            format!("No job ran for {stake}, as while one waits for a runner or an approval.")
        }
        _ => format!(
            "No branch worked for {stake}: the run was paused, waiting or doing work that it did not report."
        ),
    }
}
