//! `fanview snapshot`

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use super::failure::{Failure, Outcome, tell};
use super::input::{open_with_baseline, parse_time, write_result};
use crate::Snapshot;
use crate::report::duration;
use crate::trace::Selection;
use crate::ui::Key;

const MOST_PER_SIDE: u16 = 1000;

pub(super) const EXAMPLES: &str = "\
Examples:
  fanview snapshot run.jsonl -o run.svg --baseline yesterday.jsonl
  fanview snapshot run.jsonl -o why.svg --keys w
  fanview snapshot run.jsonl --at 20s --size 80x24 --keys 'n Enter'";

#[derive(clap::Args)]
pub(super) struct Args {
    /// An event log or a trace, or - for standard input
    file: PathBuf,
    /// The moment to show, such as 20s or 250ms [default: the end]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    at: Option<Duration>,
    /// Columns and rows
    #[arg(long, value_name = "WxH", default_value = "100x30", value_parser = parse_size)]
    size: (u16, u16),
    /// Keys to press first, such as 'j j Enter'
    #[arg(long, allow_hyphen_values = true, value_parser = Key::parse_all, default_value = "", hide_default_value = true)]
    keys: std::vec::Vec<Key>,
    /// The format [default: svg for an output file named *.svg, else text]
    #[arg(long)]
    format: Option<Format>,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// An earlier run to draw behind this one, or `previous` for the same command's last
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Draw with ASCII characters only
    #[arg(long)]
    ascii: bool,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Ansi,
    Svg,
}

fn parse_size(text: &str) -> Result<(u16, u16), String> {
    let side = |side: &str| side.parse().ok().filter(|&side| side <= MOST_PER_SIDE);
    let size =
        text.split_once(['x', 'X']).and_then(|(columns, rows)| side(columns).zip(side(rows)));
    size.ok_or_else(|| format!("give columns and rows, each up to {MOST_PER_SIDE}, such as 100x30"))
}

pub(super) fn run(args: Args) -> Outcome {
    let output = args.output.as_deref();
    let extension = output.and_then(Path::extension).unwrap_or_default().to_ascii_lowercase();
    let format = match (args.format, extension.to_str()) {
        (Some(format), _) => format,
        (None, Some("svg")) => Format::Svg,
        (None, Some("png" | "jpg" | "jpeg" | "gif" | "webp" | "pdf")) => {
            return Err(Failure::Input(
                "pictures are written as SVG. Give -o a name that ends in .svg".into(),
            ));
        }
        (None, _) => Format::Text,
    };
    let (run, baseline) =
        open_with_baseline(&args.file, args.baseline.as_deref(), &args.selection)?;
    let mut snapshot =
        Snapshot::new(run).size(args.size.0, args.size.1).pressing(args.keys).ascii(args.ascii);
    if let Some(at) = args.at {
        if run.wall() < at.into() {
            tell(
                "warning",
                &format!("the run ends after {}, so its end is shown", duration(run.wall())),
            );
        }
        snapshot = snapshot.at(at);
    }
    if let Some(baseline) = baseline {
        snapshot = snapshot.baseline(baseline.run);
    }
    let picture = match format {
        Format::Text => snapshot.text(),
        Format::Ansi => snapshot.ansi(),
        Format::Svg => snapshot.svg(),
    };
    let inputs = [&args.file, args.baseline.as_deref().unwrap_or(&args.file)];
    write_result(output, &inputs, |out| out.write_all(picture.as_bytes()))?;
    Ok(ExitCode::SUCCESS)
}
