//! `fanview report`

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use super::failure::{Failure, Outcome, print, tell};
use super::input::{open_with_baseline, parse_time, stdout_width, write_result};
use super::recordings::named_or_latest;
use crate::event::Status;
use crate::model::{Branches, Comparison, Figures, Finding, Run};
use crate::report::{
    Block, Tone, counts, printable, report, sentence, still_running, to_markdown, to_text,
};
use crate::trace::Selection;

pub(super) const EXAMPLES: &str = "\
Examples:
  fanview report run.jsonl --limit 8 --limit 32
  fanview report run.jsonl --baseline yesterday.jsonl --markdown
  fanview report run.jsonl --min-speedup 4 --max-wall 2m";

#[derive(clap::Args)]
pub(super) struct Args {
    /// An event log or a trace, or - for standard input [default: the latest `fanview run`]
    file: Option<PathBuf>,
    /// Print every figure as JSON
    #[arg(long)]
    json: bool,
    /// Print Markdown for a pull request or a CI summary
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Estimate the wall time under this limit; may be given several times
    #[arg(long, value_name = "N")]
    limit: Vec<NonZeroUsize>,
    /// An earlier run to compare with
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Exit with 1 if the run's speedup is below this
    #[arg(long, value_name = "X", value_parser = crate::demo::parse_speed)]
    min_speedup: Option<f64>,
    /// Exit with 1 if the run took longer than this
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    max_wall: Option<Duration>,
    #[command(flatten)]
    selection: Selection,
}

#[derive(serde::Serialize)]
struct Json<'a> {
    name: &'a str,
    #[serde(flatten)]
    figures: Figures,
    /// Those of the figures, each with its sentence.
    findings: Vec<Worded>,
    #[serde(skip_serializing_if = "Option::is_none")]
    baseline: Option<Comparison>,
}

#[derive(serde::Serialize)]
struct Worded {
    #[serde(flatten)]
    finding: Finding,
    text: String,
}

pub(super) fn run(args: &Args) -> Outcome {
    let file = named_or_latest(args.file.as_deref())?;
    let (run, baseline) = open_with_baseline(&file, args.baseline.as_deref(), &args.selection)?;
    let limits: Vec<_> = args.limit.iter().map(|limit| limit.get()).collect();
    let missed = missed_gates(run, args);
    let printed = if args.json {
        let baseline = baseline.map(|baseline| baseline.compare(run, run.end()));
        let mut figures = run.measure(run.end(), &limits);
        let worded =
            |it: &Finding| Worded { finding: it.clone(), text: sentence(run, &figures, it) };
        let findings = figures.findings.iter().map(worded).collect();
        figures.findings.clear();
        let json = Json { name: run.name(), figures, findings, baseline };
        write_result(None, &[], |out| {
            serde_json::to_writer_pretty(&mut *out, &json)?;
            writeln!(out)
        })
    } else if args.markdown {
        let mut blocks = report(run, run.end(), &limits, baseline);
        blocks.splice(
            2..2,
            missed.iter().map(|why| Block::Line(Tone::Bad, format!("Gate failed: {why}."))),
        );
        print(&to_markdown(&blocks))
    } else {
        print(&to_text(&report(run, run.end(), &limits, baseline), stdout_width()))
    };
    for why in &missed {
        tell("gate failed", why);
    }
    match printed {
        // A reader that has left does not open the gate.
        Ok(()) | Err(Failure::ClosedPipe) => Ok(ExitCode::from(u8::from(!missed.is_empty()))),
        Err(failure) => Err(failure),
    }
}

/// Figures are given in full here, since rounded ones could seem to pass.
fn missed_gates(run: &Run, args: &Args) -> Vec<String> {
    if args.min_speedup.is_none() && args.max_wall.is_none() {
        return Vec::new();
    }
    let (progress, branches) = (run.progress(run.end()), Branches::from(&run.tally(run.end())));
    let mut missed = Vec::new();
    let outcome = run.outcome(run.end());
    let ended = |status| outcome.is_some_and(|outcome| outcome.status == status);
    let step_failed = run.lanes().any(|(_, lane)| lane.main && !lane.succeeded(run.end()));
    if run.is_going_on() {
        missed.push(format!("the run is {}", still_running(run)));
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
    match (args.min_speedup, progress.speedup()) {
        (Some(least), Some(speedup)) if speedup < least => {
            missed.push(format!(
                "the speedup is {}x, below the minimum of {least}x",
                (speedup * 1e3).floor() / 1e3
            ));
        }
        (Some(_), None) => missed.push("the run took no time, so it has no speedup".into()),
        _ => {}
    }
    if let Some(most) = args.max_wall.filter(|&most| run.wall() > most) {
        missed.push(format!(
            "the wall time is {}s, above the maximum of {}s",
            progress.wall.secs(),
            most.as_secs_f64()
        ));
    }
    missed
}
