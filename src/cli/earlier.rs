//! The earlier recordings of the same command in the same folder.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::failure::{Failure, tell};
use super::recordings;
use crate::model::Run;
use crate::shell::folder_checksum;

/// The value of `--baseline` that stands for the latest earlier recording of the same command.
pub(super) const PREVIOUS: &str = "previous";
const MOST_EARLIER: usize = 11;

pub(super) struct Recording {
    pub path: PathBuf,
    /// In Unix time.
    started: f64,
    /// The checksums that `fanview run` or `watch` wrote of the command and its folder.
    command: [Value; 3],
    /// Whether the run resumed an earlier one. It then did only part of the work, so its time is not
    /// comparable.
    is_resumed: bool,
}

impl Recording {
    /// `None` for any file that `fanview run` or `watch` did not record.
    pub fn at(path: &Path) -> Option<Self> {
        let file = path.is_file().then(|| File::open(path).ok())??;
        let first_lines = BufReader::new(file.take(1 << 20)).lines().take(3);
        let mut first_lines =
            first_lines.map_while(|line| serde_json::from_str::<Value>(&line.ok()?).ok());
        let (header, heading) =
            (first_lines.next()?, first_lines.find(|line| line.get("command").is_some())?);
        Some(Self {
            path: path.into(),
            started: header["started"].as_f64()?,
            command: ["event", "command", "folder"].map(|field| heading[field].clone()),
            is_resumed: heading.get("resumes").or(heading.get("continues")).is_some(),
        })
    }

    /// When it started, in UTC.
    pub fn name(&self) -> String {
        let since_epoch = Duration::try_from_secs_f64(self.started.min(2e11)).unwrap_or_default();
        let time = humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + since_epoch);
        time.to_string().replace('T', " ")
    }

    /// The latest few earlier recordings of the same command, oldest first, without resumed runs.
    pub fn earlier(&self) -> Vec<Self> {
        // A resumed run did only a part of the work, so no whole run compares with it.
        if self.is_resumed {
            return Vec::new();
        }
        let all = recordings::list().into_iter().filter_map(|path| Self::at(&path));
        let is_earlier =
            |it: &Self| it.command == self.command && it.started < self.started && !it.is_resumed;
        let mut earlier: Vec<_> = all.filter(is_earlier).collect();
        earlier.sort_by(|a, b| a.started.total_cmp(&b.started));
        earlier.dedup_by(|a, b| a.path == b.path);
        earlier.split_off(earlier.len().saturating_sub(MOST_EARLIER))
    }
}

/// The file that `--baseline` names for the run at `path`.
pub(super) fn baseline_path(named: &Path, path: &Path) -> Result<PathBuf, Failure> {
    if named != Path::new(PREVIOUS) {
        return Ok(named.into());
    }
    let recording = Recording::at(path).ok_or_else(|| {
        Failure::Input("only a recording of `fanview run` or `watch` has a previous run. Name the earlier file".into())
    })?;
    if recording.is_resumed {
        return Err(Failure::Input(
            "this run resumed another, so no previous run compares with it".into(),
        ));
    }
    let (run, _) = Run::open(path)?;
    let is_whole = |it: &Recording| {
        Run::open(&it.path).is_ok_and(|(other, _)| other.is_whole() && other.is_as_large_as(&run))
    };
    recording.earlier().into_iter().rfind(is_whole).map(|it| it.path).ok_or_else(|| {
        Failure::Input("no earlier run of this command in this folder was of this size and went on to its end, so there is none to compare with".into())
    })
}

/// The newest recording that was made in the current folder.
pub(super) fn latest_in_this_folder() -> Option<PathBuf> {
    let here = Value::from(folder_checksum());
    let is_here = |path: &PathBuf| Recording::at(path).is_some_and(|it| it.command[2] == here);
    recordings::list()
        .into_iter()
        .find(is_here)
        .inspect(|path| tell("latest run", &path.display().to_string()))
}
