//! The conditions on which `fanview report` exits with 1.

use std::time::Duration;

use super::failure::tell;
use super::input::parse_time;
use crate::event::{Status, Time};
use crate::model::{Branches, Run, Series};
use crate::report::{counts, duration, printable, still_running};

#[derive(clap::Args)]
pub(super) struct Gates {
    /// Exit with 1 if the run's speedup is below this
    #[arg(long, value_name = "X", value_parser = super::demo::parse_speed)]
    min_speedup: Option<f64>,
    /// Exit with 1 if the run took longer than this
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    max_wall: Option<Duration>,
    /// Exit with 1 if the run is slower than the earlier ones by more than this, such as 20%, and by more than noise
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    pub max_slowdown: Option<f64>,
}

fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let percent = text.strip_suffix('%').and_then(|number| number.trim().parse().ok());
    percent
        .filter(|percent| (0.0..=1e6).contains(percent))
        .ok_or("give a percentage with its sign, such as 20%")
}

/// Why the latest run of the `series` fails `--max-slowdown`, if it does. `most` is that percentage.
/// A run that passes gets a line on stderr, so that the user sees what was compared.
fn slowdown(series: &Series, wall: Time, most: f64) -> Option<String> {
    let Some(slowdown) = series.slowdown() else {
        return Some("no earlier run went on to its end, so the slowdown is not known".into());
    };
    let percent = (wall.ratio(slowdown.usual)? - 1.0) * 100.0;
    let earlier = match slowdown.compared {
        1 => "the earlier run's".into(),
        runs => format!("{runs} earlier runs' usual"),
    };
    let (within_noise, wall, usual) =
        (wall <= slowdown.within_noise, duration(wall), duration(slowdown.usual));
    let change = format!(
        "{:.1}% {}",
        (percent.abs() * 10.0).ceil() / 10.0,
        if percent < 0.0 { "below" } else { "above" }
    );
    let comparison = format!("the wall time is {wall}, {change} {earlier} {usual}");
    if percent > most && !within_noise {
        return Some(format!("{comparison}; the maximum is {most}%"));
    }
    let excuse = (percent > most)
        .then(|| format!(", but noise could explain up to {}", duration(slowdown.within_noise)));
    tell("slowdown", &(comparison + &excuse.unwrap_or_default()));
    None
}

impl Gates {
    pub fn are_set(&self) -> bool {
        self.min_speedup.is_some() || self.max_wall.is_some() || self.max_slowdown.is_some()
    }

    /// A sentence for each gate that `run` fails. `series` must end with `run`. Figures have more digits
    /// than elsewhere, since a rounded figure could seem to pass the gate.
    pub fn missed(&self, run: &Run, series: &Series) -> Vec<String> {
        if !self.are_set() {
            return Vec::new();
        }
        let (progress, branches) = (run.progress(run.end()), Branches::from(&run.tally(run.end())));
        let mut missed = Vec::new();
        let outcome = run.outcome(run.end());
        let ended = |status| outcome.is_some_and(|outcome| outcome.status == status);
        let step_failed = run.lanes().any(|(_, lane)| lane.main && !lane.succeeded(run.end()));
        if run.is_going_on() {
            missed.push(format!("the run is {}", still_running(run, run.end())));
        } else if progress.open || ended(Status::Cancelled) || run.is_cut_short() {
            missed.push(format!("the run was cut short ({})", counts(branches)));
        } else if branches.ok + branches.ended < branches.total || step_failed {
            missed.push(format!("the run failed ({})", counts(branches)));
        } else if ended(Status::Failed) {
            let error = outcome.and_then(|outcome| outcome.error.as_deref());
            missed.push(format!(
                "the run failed ({})",
                printable(error.unwrap_or("no reason given"), 400)
            ));
        } else if branches.total == 0 {
            missed.push("the run has no branch, so nothing was checked".into());
        }
        match (self.min_speedup, progress.speedup()) {
            (Some(least), Some(speedup)) if speedup < least => {
                missed.push(format!(
                    "the speedup is {}x, below the minimum of {least}x",
                    (speedup * 1e3).floor() / 1e3
                ));
            }
            (Some(_), None) => missed.push("the run took no time, so it has no speedup".into()),
            _ => {}
        }
        if let Some(most) = self.max_wall.filter(|&most| run.wall() > most.into()) {
            missed.push(format!(
                "the wall time is {}s, above the maximum of {}s",
                progress.wall.secs(),
                most.as_secs_f64()
            ));
        }
        missed.extend(self.max_slowdown.and_then(|most| slowdown(series, progress.wall, most)));
        missed
    }
}
