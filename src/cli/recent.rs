//! `fanview replay` with no file: the recent runs to choose from.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::failure::{Failure, print};
use super::recordings;
use super::stage::Stage;
use crate::log::{Line, Reader, Source, parse};
use crate::model::{Branches, Run};
use crate::report::{counts, duration, printable, still_running};
use crate::ui::{Choice, Theme};

/// A larger log is not opened just to be listed.
const MOST_OPENED: u64 = 4 << 20;

/// With no terminal, the runs are listed and none is chosen.
pub(super) fn choose(plain: bool, theme: Theme) -> Result<ControlFlow<ExitCode, PathBuf>, Failure> {
    let mut paths = recordings::list();
    if paths.is_empty() {
        let advice = "there are no recent runs. `fanview run` records them, or name a log, or give - to read standard input";
        return Err(Failure::Input(advice.into()));
    }
    let choices: Vec<_> = paths.iter().map(|path| describe(path)).collect();
    let Some(mut stage) = Stage::open(plain, Run::default())? else {
        let line = |(path, choice): (&PathBuf, Choice)| {
            format!("{}  {}  {}\n", path.display(), choice.name, choice.about)
        };
        print(&paths.iter().zip(choices).map(line).collect::<String>())?;
        return Ok(ControlFlow::Break(ExitCode::SUCCESS));
    };
    let mut preview = |choice: usize| {
        let is_small = paths[choice].metadata().is_ok_and(|file| file.len() <= MOST_OPENED);
        is_small.then(|| (paths[choice].clone(), ""))
    };
    Ok(match stage.pick("recent runs", choices, theme, &mut preview)? {
        Some(chosen) => ControlFlow::Continue(paths.swap_remove(chosen)),
        None => ControlFlow::Break(stage.close()),
    })
}

fn describe(path: &Path) -> Choice {
    let metadata = path.metadata().ok();
    let age = metadata
        .as_ref()
        .and_then(|metadata| metadata.modified().ok()?.elapsed().ok())
        .unwrap_or_default();
    let age = match age.as_secs() {
        _ if recordings::is_in_use(path) => "running".into(),
        ..60 => "just now".into(),
        seconds @ ..7200 => format!("{} min ago", seconds / 60),
        seconds @ ..172_800 => format!("{} h ago", seconds / 3600),
        seconds => format!("{} days ago", seconds / 86_400),
    };
    let size = metadata.map_or(0, |metadata| metadata.len());
    match (size <= MOST_OPENED).then(|| Run::open(path).ok()).flatten() {
        Some((run, _)) => Choice {
            name: printable(run.name(), 40),
            about: format!(
                "{age:<12}{:>6}  {}{}",
                duration(run.wall()),
                counts(Branches::from(&run.tally(run.end()))),
                if run.is_going_on() {
                    format!("; {}", still_running(&run, run.end()))
                } else {
                    String::new()
                }
            ),
        },
        None => Choice {
            name: name_in(path).unwrap_or_default(),
            about: format!("{age:<12}a log of {} MiB", size >> 20),
        },
    }
}

fn name_in(path: &Path) -> Option<String> {
    let mut name = None;
    let read = Reader::open(Source::open(path).ok()?, |_| true).ok()?.each_batch(
        parse,
        |mut first_lines| {
            if let Some((_, Line::Header { name: given, .. })) = first_lines.next() {
                name = given;
            }
            ControlFlow::Break(())
        },
    );
    read.ok().and(name).map(|name| printable(&name, 40))
}
