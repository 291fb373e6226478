//! `fanview output`

use std::io::{self, BufWriter, IsTerminal, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use ratatui::style::Style;

use super::failure::{Failure, Outcome, tell};
use super::input::open;
use super::recordings::{self, named_or_latest};
use super::run::read_heading;
use crate::event::{Event, Kind};
use crate::load::Loader;
use crate::log::{Source, is_recording};
use crate::model::{LaneId, Run};
use crate::report::{Entry, History, find, printable};
use crate::snapshot::sgr;
use crate::trace::Selection;
use crate::ui::Theme;

pub(super) const EXAMPLES: &str = "\
Examples:
  fanview output photo-17.jpg
  fanview output run.jsonl 'call 17' | less -R";

#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
pub(super) struct Args {
    /// An event log, or - for standard input [default: the latest `fanview run`]
    file: Option<PathBuf>,
    /// The branch's label, or its id
    #[arg(allow_hyphen_values = true)]
    label: String,
}

pub(super) fn run(args: &Args) -> Outcome {
    if args.file.is_none() && is_recording(args.label.as_ref()) {
        return Err(Failure::Input(format!("give a branch's label after {}", args.label)));
    }
    // The user names a job of `fanview run` by its item, but the recorded label has any secrets removed.
    let label = crate::shell::without_secrets(&args.label);
    let file = args.file.clone().map_or_else(|| latest_with(&label), Ok)?;
    let run = open(&file, &Selection::default())?;
    let lane = choose(run, &args.label).or_else(|_| choose(run, &label))?;
    let coloured = io::stdout().is_terminal() && Theme::from_environment(false).colour;
    let (mut out, mut written) = (BufWriter::new(io::stdout()), Ok(()));
    let write = |entry: Entry| {
        if written.is_ok() {
            written =
                write!(out, "{}", if coloured { colour(&entry, run) } else { entry.to_text(run) });
        }
    };
    let mut history = History::new(run, Some(lane), run.end(), usize::MAX, write);
    let kept = run.output(Some(lane), run.end());
    if kept.iter().any(|piece| piece.omitted > 0) && file.is_file() {
        // The run holds only the ends of a long output, but the log has it all.
        Loader::new(Source::open(&file)?, Selection::default()).each_piece(|_, piece| {
            piece.each_event(|Event { t, kind }| {
                if let Kind::Output { branch: Some(branch), text, omitted } = kind
                    && run.find(&branch) == Some(lane)
                {
                    history.feed(t, omitted, &text);
                }
            });
            Ok::<_, Failure>(ControlFlow::Continue(()))
        })?;
    } else {
        for piece in kept {
            history.feed(piece.t, piece.omitted, &piece.text);
        }
    }
    history.finish();
    written
        .and_then(|()| out.flush())
        .map_err(|error| Failure::writing("standard output", &error))?;
    Ok(ExitCode::SUCCESS)
}

/// The latest recording of the latest command that has a branch with this label, or else the latest
/// recording. A resumed run has no lanes for the items that an earlier run had already done.
fn latest_with(label: &str) -> Result<PathBuf, Failure> {
    let latest = named_or_latest(None)?;
    let command = |path: &Path| read_heading(path).ok().flatten().map(|it| it.identity);
    let has_it = |path: &PathBuf| {
        Run::open(path).is_ok_and(|(run, _)| run.lanes().any(|(_, lane)| lane.label == label))
    };
    let mut of_command =
        recordings::list().into_iter().filter(|path| command(path) == command(&latest));
    Ok(of_command
        .find(has_it)
        .filter(|path| *path != latest)
        .inspect(|path| tell("it ran earlier, in", &path.display().to_string()))
        .unwrap_or(latest))
}

fn choose(run: &Run, label: &str) -> Result<LaneId, Failure> {
    let labelled: Vec<_> =
        run.lanes().filter(|(_, lane)| lane.label == label).map(|(id, _)| id).collect();
    if let [first, _, ..] = labelled[..] {
        let ids: Vec<_> =
            labelled.iter().skip(1).take(8).map(|&lane| run.id_of(lane).to_string()).collect();
        tell(
            "warning",
            &format!(
                "{} branches are labelled {label}, and this is the first. For another, give its id: {}",
                labelled.len(),
                ids.join(", ")
            ),
        );
        return Ok(first);
    }
    let by_id = || {
        run.find(&label.into()).inspect(|&lane| {
            tell(
                "warning",
                &format!(
                    "no branch is labelled {label}. This one has that id, and the label {}",
                    run.lane(lane).label
                ),
            )
        })
    };
    labelled.first().copied().or_else(by_id).ok_or_else(|| {
        let (wanted, labels) =
            (label.to_ascii_lowercase(), || run.lanes().map(|(_, lane)| lane.label.as_str()));
        let mut like: Vec<_> =
            labels().filter(|known| find(known, &wanted).is_some()).take(8).collect();
        if like.is_empty() {
            like.extend(labels().take(8));
        }
        let like: Vec<_> = like.into_iter().map(|known| printable(known, 80)).collect();
        let advice = if like.is_empty() {
            "The run has none".into()
        } else {
            format!("Some labels: {}", like.join(", "))
        };
        Failure::Input(format!("no branch is labelled {label}. {advice}"))
    })
}

fn colour(entry: &Entry, run: &Run) -> String {
    let mut text = entry.to_text(run);
    if !entry.word.is_empty() {
        return sgr(entry.tone.into()) + &text + &sgr(Style::new());
    }
    for &(at, ink) in entry.line.inks.iter().rev() {
        text.insert_str(at, &sgr(ink.into()));
    }
    if entry.line.inks.is_empty() { text } else { text + &sgr(Style::new()) }
}
