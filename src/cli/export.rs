//! `fanview export`

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;

use super::failure::Outcome;
use super::input::{load, write_result};
use crate::event::{Event, Kind, Time};
use crate::log::header;
use crate::model::{LaneId, Phase, Run, Segment};
use crate::trace::{Selection, WAITING, WHOLE_RUN};

#[derive(clap::Args)]
pub(super) struct Args {
    /// An event log or a trace, or - for standard input
    file: PathBuf,
    /// What to write
    #[arg(long)]
    format: Format,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// Chrome's Trace Event JSON, which Perfetto opens
    Chrome,
    /// An event log
    Log,
}

pub(super) fn run(args: &Args) -> Outcome {
    let mut events = Vec::new();
    let run =
        load(&args.file, &args.selection, (args.format == Format::Log).then_some(&mut events))?;
    write_result(args.output.as_deref(), &[&args.file], |out| match args.format {
        Format::Chrome => write_chrome(run, out),
        Format::Log => write_log(run, events, out),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn write_log(run: &Run, mut events: Vec<Event>, out: &mut dyn Write) -> io::Result<()> {
    events.retain(|event| !matches!(event.kind, Kind::Span(_)));
    events.sort_by_key(|event| event.t);
    out.write_all(&header(run.name(), None))?;
    events.iter().try_for_each(|event| writeln!(out, "{event}"))
}

/// Slices on one track must nest, so lanes that overlap get tracks of their own.
fn write_chrome(run: &Run, out: &mut dyn Write) -> io::Result<()> {
    let (end, micros) = (run.end(), |t: Time| (t - run.start()).micros());
    let whole = json!({"ph": "X", "name": run.name(), "cat": WHOLE_RUN, "ts": 0, "dur": micros(end), "pid": 1, "tid": 0});
    write!(out, "{{\"traceEvents\":[\n{whole}")?;
    let lanes: Vec<_> = run.lanes().map(|(id, _)| id).collect();
    let tracks = run.slots(&lanes, |lane| run.lane(lane).finished(end).map_or(end, |(t, _)| t));
    for (track, lanes) in (1..).zip(&tracks) {
        write!(
            out,
            ",\n{}",
            json!({"ph": "M", "name": "thread_name", "pid": 1, "tid": track, "args": {"name": format!("slot {track}")}})
        )?;
        for &lane in lanes {
            let segments = run.own_segments(lane, end);
            for (index, &Segment { from, to, phase }) in segments.iter().enumerate() {
                let Some((name, category)) = describe(run, lane, phase) else { continue };
                let mut slice = json!({"ph": "X", "name": name, "cat": category, "ts": micros(from), "dur": (to - from).micros(), "pid": 1, "tid": track});
                if let Some((_, retry)) =
                    run.lane(lane).retries(to).next_back().filter(|&(t, _)| t == to)
                {
                    slice["args"]["retried"] = retry.reason.as_str().into();
                }
                if let Some(error) =
                    (index + 1 == segments.len()).then(|| run.lane(lane).error(end)).flatten()
                {
                    slice["args"]["error"] = error.into();
                }
                write!(out, ",\n{slice}")?;
            }
        }
    }
    // Any number of lanes queue at once, which asynchronous slices allow.
    for (id, lane) in run.lanes().filter(|(_, lane)| lane.queue_wait(end) > Time::ZERO) {
        for (phase, t) in [("b", lane.created), ("e", lane.created + lane.queue_wait(end))] {
            let slice = json!({"ph": phase, "name": "queued", "cat": WAITING, "id": id.index(), "ts": micros(t), "pid": 1, "tid": 0, "args": {"branch": lane.label}});
            write!(out, ",\n{slice}")?;
        }
    }
    writeln!(out, "\n]}}")
}

fn describe(run: &Run, lane: LaneId, phase: Phase) -> Option<(String, &'static str)> {
    let label = &run.lane(lane).label;
    let wait = match phase {
        Phase::Queued => return None,
        Phase::Working | Phase::Redone => return Some((label.to_string(), "attempt")),
        Phase::FailedAttempt => return Some((label.to_string(), "failed attempt")),
        Phase::Backoff => "backoff",
        Phase::Waiting => "waiting",
        Phase::Paused => "paused",
        Phase::Nested => "waiting for its children",
        Phase::Stalled => "stalled",
    };
    Some((format!("{label}: {wait}"), WAITING))
}
