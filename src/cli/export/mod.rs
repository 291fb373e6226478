//! `fanview export`

mod chrome;
mod table;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use super::failure::Outcome;
use super::input::{load, write_result};
use super::recordings::named_or_latest;
use crate::event::{Event, Kind};
use crate::log::header;
use crate::model::Run;
use crate::trace::Selection;

pub(super) const EXAMPLES: &str = "\
Examples:
  fanview export run.jsonl --format chrome -o run.json
  fanview export run.jsonl --format csv -o branches.csv
  fanview export trace.json --format log -o trace.jsonl";

#[derive(clap::Args)]
pub(super) struct Args {
    /// An event log or a trace, or - for standard input [default: the latest `fanview run` or `watch`]
    file: Option<PathBuf>,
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
    /// A row for each branch, for a spreadsheet
    Csv,
    /// An event log
    Log,
}

pub(super) fn run(args: &Args) -> Outcome {
    let (file, mut events) = (named_or_latest(args.file.as_deref())?, Vec::new());
    let run = load(&file, &args.selection, (args.format == Format::Log).then_some(&mut events))?;
    write_result(args.output.as_deref(), &[&file], |out| match args.format {
        Format::Chrome => chrome::write(run, out),
        Format::Csv => table::write(run, out),
        Format::Log => write_log(run, events, out),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn write_log(run: &Run, mut events: Vec<Event>, out: &mut impl Write) -> io::Result<()> {
    events.retain(|event| !matches!(event.kind, Kind::Span(_)));
    events.sort_by_key(|event| event.t);
    out.write_all(&header(run.name(), None))?;
    events.iter().try_for_each(|event| writeln!(out, "{event}"))
}
