//! What several subcommands share: opening runs, writing results, and times.

use std::fs::{File, Permissions};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use super::earlier::baseline_path;
use super::failure::{Failure, tell};
use crate::event::Event;
use crate::load::Loader;
use crate::log::{Source, is_recording};
use crate::model::{Baseline, Run};
use crate::trace::Selection;

/// Opens a log or a trace, with its warnings on stderr.
pub(super) fn open(path: &Path, selection: &Selection) -> Result<&'static Run, Failure> {
    load(path, selection, None).map(|run| &*run)
}

/// Opens a run and its baseline. Each learns from the other how branches slow down under load, which
/// improves its estimates.
pub(super) fn open_with_baseline(
    path: &Path,
    baseline: Option<&Path>,
    selection: &Selection,
) -> Result<(&'static Run, Option<Baseline<'static>>), Failure> {
    let run = load(path, selection, None)?;
    let Some(earlier) =
        baseline.map(|named| load(&baseline_path(named, path)?, selection, None)).transpose()?
    else {
        return Ok((run, None));
    };
    run.learn_from(earlier);
    earlier.learn_from(run);
    Ok((run, Some(Baseline::new(earlier))))
}

/// `events` gets a copy of each event that the run took.
pub(super) fn load(
    path: &Path,
    selection: &Selection,
    events: Option<&mut Vec<Event>>,
) -> Result<&'static mut Run, Failure> {
    let (run, warnings) = Loader::new(Source::open(path)?, selection.clone()).load(events)?;
    warn(&warnings);
    // The process ends with the command, and freeing a million lanes would only delay that.
    Ok(Box::leak(Box::new(run)))
}

/// Writes to the `output` file, which must not be a recording or one of the `inputs`, or else to stdout.
pub(super) fn write_result(
    output: Option<&Path>,
    inputs: &[&Path],
    write: impl FnOnce(&mut BufWriter<&mut dyn Write>) -> io::Result<()>,
) -> Result<(), Failure> {
    let buffered = |out: &mut dyn Write| {
        let mut out = BufWriter::with_capacity(1 << 16, out);
        write(&mut out).and_then(|()| out.flush())
    };
    let Some(path) = output.filter(|path| path.as_os_str() != "-") else {
        return buffered(&mut io::stdout().lock())
            .map_err(|error| Failure::writing("standard output", &error));
    };
    if path.canonicalize().is_ok_and(|path| {
        inputs.iter().any(|input| input.canonicalize().is_ok_and(|input| input == path))
    }) {
        return Err(Failure::Input(format!(
            "{} is the input itself. Give -o another name",
            path.display()
        )));
    }
    if is_recording(path) {
        return Err(Failure::Input(format!(
            "{} is a recording. Give -o another name",
            path.display()
        )));
    }
    replace(path, buffered).map_err(|error| Failure::writing(path.display(), &error))
}

/// Writes a temporary file and renames it to `path`, so that a full disk leaves the old file as it was.
fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let before = path.symlink_metadata().ok();
    // Write in place here: a rename would replace a link or a device, and would overwrite a read-only file.
    if before.as_ref().is_some_and(|old| !old.is_file() || old.permissions().readonly()) {
        return write(&mut File::create(path)?);
    }
    let draft = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(path));
    let mut draft = match draft {
        // The file may be writable even though its folder is not. If it is not, this error names the real
        // cause.
        Err(error)
            if !matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) =>
        {
            return write(&mut File::create(path)?);
        }
        draft => draft?,
    };
    if let Some(old) = before {
        draft.as_file().set_permissions(old.permissions())?;
    }
    write(draft.as_file_mut())?;
    draft.persist(path)?;
    Ok(())
}

pub(super) fn warn(warnings: &[String]) {
    for warning in warnings {
        tell("warning", warning);
    }
}

pub(super) fn parse_time(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds
        .or(humantime::parse_duration(text).ok())
        .ok_or("give a time such as 20, 20s, 1.5s, 250ms or 2m")
}

/// The width to wrap text at: the terminal's, or none for a file or a pipe.
pub(super) fn stdout_width() -> usize {
    let columns =
        rustix::termios::tcgetwinsize(std::io::stdout()).map(|size| usize::from(size.ws_col));
    columns.ok().filter(|&columns| columns > 0).map_or(usize::MAX, |columns| columns.min(120))
}
