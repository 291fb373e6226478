//! `fanview report`

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::earlier::{PREVIOUS, Recording, latest_in_this_folder};
use super::failure::{Failure, Outcome, print, tell};
use super::gates::Gates;
use super::input::{open_with_baseline, stdout_width, warn, write_result};
use super::recordings::named_or_latest;
use crate::load::Loader;
use crate::log::Source;
use crate::model::{Baseline, Comparison, Figures, Finding, Run, Series, Trend};
use crate::report::{Block, Tone, report, sentence, summary, to_markdown, to_text, trend};
use crate::trace::Selection;

/// An earlier recording larger than this is left out of the trend, unless `--max-slowdown` needs it.
const LARGEST_UNASKED: u64 = 16 << 20;

pub(super) const EXAMPLES: &str = "\
Examples:
  fanview report run.jsonl --limit 8 --limit 32
  fanview report run.jsonl --baseline yesterday.jsonl --markdown
  fanview report run.jsonl --min-speedup 4 --max-wall 2m
  fanview report nightly/*.jsonl               the trend, and what is slower or flaky
  fanview report --baseline previous --max-slowdown 20%";

#[derive(clap::Args)]
pub(super) struct Args {
    /// An event log or a trace, or - for standard input. Several, oldest first, give their trend
    /// [default: the latest `fanview run` or `watch`, with the command's history]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print every figure as JSON
    #[arg(long)]
    json: bool,
    /// Print Markdown for a pull request or a CI summary
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Estimate the wall time under this limit; may be given several times
    #[arg(long, value_name = "N")]
    limit: Vec<NonZeroUsize>,
    /// An earlier run to compare with, or `previous` for the same command's last
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    #[command(flatten)]
    gates: Gates,
    #[command(flatten)]
    selection: Selection,
}

#[derive(serde::Serialize)]
struct Json<'a> {
    name: &'a str,
    #[serde(flatten)]
    figures: Figures,
    /// The findings, moved out of `figures` so that each can have its sentence.
    findings: Vec<Worded>,
    #[serde(skip_serializing_if = "Option::is_none")]
    baseline: Option<Comparison>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trend: Option<Trend>,
}

#[derive(serde::Serialize)]
struct Worded {
    #[serde(flatten)]
    finding: Finding,
    text: String,
}

pub(super) fn run(args: &Args) -> Outcome {
    // Two jobs in different folders must not be gated by each other's runs.
    let here =
        (args.files.is_empty() && args.gates.are_set()).then(latest_in_this_folder).flatten();
    let file = named_or_latest(args.files.last().or(here.as_ref()).map(PathBuf::as_path))?;
    let (run, baseline) = open_with_baseline(&file, args.baseline.as_deref(), &args.selection)?;
    let limits: Vec<_> = args.limit.iter().map(|limit| limit.get()).collect();
    let series = series(args, &file, run, baseline)?;
    let missed = args.gates.missed(run, &series);
    // No trend is shown for just this run and a baseline, since the comparison covers those.
    let over_time = (series.len() > 1 + usize::from(baseline.is_some() && args.files.len() < 2))
        .then(|| series.trend());
    let blocks = || {
        let is_about_trend = args.files.len() > 1 && baseline.is_none();
        let own = if is_about_trend {
            summary(run, run.end())
        } else {
            report(run, run.end(), &limits, baseline)
        };
        own.into_iter().chain(over_time.iter().flat_map(trend)).collect::<Vec<_>>()
    };
    let printed = if args.json {
        let baseline = baseline.map(|baseline| baseline.compare(run, run.end()));
        let mut figures = run.measure(run.end(), &limits);
        let worded =
            |it: &Finding| Worded { finding: it.clone(), text: sentence(run, &figures, it) };
        let findings = figures.findings.iter().map(worded).collect();
        figures.findings.clear();
        let json = Json { name: run.name(), figures, findings, baseline, trend: over_time };
        write_result(None, &[], |out| {
            serde_json::to_writer_pretty(&mut *out, &json)?;
            writeln!(out)
        })
    } else if args.markdown {
        let mut blocks = blocks();
        blocks.splice(
            2..2,
            missed.iter().map(|why| Block::Line(Tone::Bad, format!("Gate failed: {why}."))),
        );
        print(&to_markdown(&blocks))
    } else {
        print(&to_text(&blocks(), stdout_width()))
    };
    for why in &missed {
        tell("gate failed", why);
    }
    match printed {
        // A failed gate still exits with 1 when the reader has closed the pipe.
        Ok(()) | Err(Failure::ClosedPipe) => Ok(ExitCode::from(u8::from(!missed.is_empty()))),
        Err(failure) => Err(failure),
    }
}

/// The earlier runs, followed by this one. The earlier runs are the other files named, or else the
/// baseline, or else the command's earlier recordings. With none of those, the series is empty.
fn series(
    args: &Args,
    file: &Path,
    run: &Run,
    baseline: Option<Baseline<'_>>,
) -> Result<Series, Failure> {
    let (mut series, mut name) = (Series::default(), file.display().to_string());
    let named_baseline = args.baseline.as_deref().filter(|&named| named != Path::new(PREVIOUS));
    let is_gated = args.gates.max_slowdown.is_some();
    if let [earlier @ .., _] = &args.files[..]
        && !earlier.is_empty()
    {
        for path in earlier {
            let (run, warnings) =
                Loader::new(Source::open(path)?, args.selection.clone()).load(None)?;
            warn(&warnings);
            series.add(path.display().to_string(), &run);
        }
    } else if let Some((path, baseline)) = named_baseline.zip(baseline) {
        is_gated.then(|| series.add(path.display().to_string(), baseline.run));
    } else if let Some(recording) =
        Recording::at(file).filter(|_| args.files.is_empty() || is_gated || baseline.is_some())
    {
        let is_small =
            |path: &Path| path.metadata().is_ok_and(|file| file.len() <= LARGEST_UNASKED);
        for earlier in recording.earlier().iter().filter(|it| is_gated || is_small(&it.path)) {
            if let Some((other, _)) =
                Run::open(&earlier.path).ok().filter(|it| it.0.is_as_large_as(run))
            {
                series.add(earlier.name(), &other);
            }
        }
        name = recording.name();
    }
    if series.len() > 0 {
        series.add(name, run);
    } else if is_gated {
        let advice = "--max-slowdown has no earlier run to compare with. Name earlier files, give --baseline, or record the command once more";
        return Err(Failure::Input(advice.into()));
    }
    Ok(series)
}
