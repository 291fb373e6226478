//! The runs that are kept in the user's state directory.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use etcetera::BaseStrategy;

use super::failure::{Failure, tell};
use crate::log::is_being_written;
use crate::shell::{Ledgers, checksum, folder_checksum};

const MOST_RUNS: usize = 50;
const MOST_BYTES: u64 = 512 << 20;
const LEDGERS_KEPT_FOR: Duration = Duration::from_hours(90 * 24);

pub(super) fn folder() -> io::Result<PathBuf> {
    let strategy = etcetera::base_strategy::Xdg::new().map_err(io::Error::other)?;
    Ok(strategy.state_dir().unwrap_or_else(|| strategy.data_dir()).join("fanview").join("runs"))
}

pub(super) fn create_folder() -> io::Result<PathBuf> {
    let folder = folder()?;
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    Ok(folder)
}

/// The ledgers, which are kept in a folder beside the folder of recordings.
pub(super) fn ledgers() -> Ledgers {
    Ledgers(folder().map(|runs| runs.with_file_name("ledgers")).unwrap_or_default())
}

/// Where the recording of the run with this name is, or its link.
pub(super) fn path_of(run: &str) -> PathBuf {
    folder().unwrap_or_default().join(format!("{run}.jsonl"))
}

/// The log line that identifies a watched command and its folder, so that later runs can find the earlier
/// ones. It holds only a checksum, since arguments may be secrets.
pub(super) fn watched_preamble(command: &[OsString]) -> String {
    let (command, folder) =
        (checksum(command.join("\0".as_ref()).as_encoded_bytes()), folder_checksum());
    format!("{{\"event\":\"watched\",\"command\":{command},\"folder\":{folder}}}\n")
}

/// A name that no other run has, and that sorts by time.
pub(super) fn new_name() -> String {
    name_at(SystemTime::now())
}

/// The name that a run would have if it were just old enough for its ledger to be removed.
pub(super) fn oldest_name() -> String {
    name_at(SystemTime::now() - LEDGERS_KEPT_FOR)
}

fn name_at(time: SystemTime) -> String {
    let time = humantime::format_rfc3339_micros(time.max(SystemTime::UNIX_EPOCH)).to_string();
    format!("{}-{}", time.replace([':', '.'], "-").replace('Z', ""), std::process::id())
}

/// Recordings and spools, newest first.
fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    // Only names made by `new_name` count, so that files which the user has put here are never pruned.
    let is_ours = |name: &str| {
        name.len() > 27
            && name.as_bytes()[10] == b'T'
            && name.starts_with(|c: char| c.is_ascii_digit())
    };
    paths.retain(|path| path.file_name().and_then(|name| name.to_str()).is_some_and(is_ours));
    paths.sort_by(|a, b| b.cmp(a));
    paths
}

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension == wanted)
}

/// Newest first.
pub(super) fn list() -> Vec<PathBuf> {
    let mut paths = folder().map(|folder| entries(&folder)).unwrap_or_default();
    paths.retain(|path| has_extension(path, "jsonl") && path.is_file());
    paths.into_iter().map(|path| path.read_link().unwrap_or(path)).collect()
}

/// Makes a recording that is kept elsewhere count among the recent ones, under `name`.
pub(super) fn link(recording: &Path, name: &Path) {
    recording.canonicalize().and_then(|target| std::os::unix::fs::symlink(target, name)).ok();
}

/// The file that was named, or else the newest recording.
pub(super) fn named_or_latest(named: Option<&Path>) -> Result<PathBuf, Failure> {
    let latest = || {
        list().into_iter().next().inspect(|path| tell("latest run", &path.display().to_string()))
    };
    (named.map(Path::to_path_buf).or_else(latest)).ok_or_else(|| {
        Failure::Input(
            "name a file: `fanview run` and `fanview watch` have recorded nothing yet".into(),
        )
    })
}

pub(super) fn is_in_use(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| is_being_written(&file))
}

/// Removes the oldest recordings and spools beyond `MOST_RUNS` and `MOST_BYTES`, but never the newest or
/// one that is being written.
pub(super) fn prune(folder: &Path) {
    let size = |path: &Path| path.metadata().map_or(0, |metadata| metadata.len());
    let (mut runs, mut spools, mut bytes, mut linked) = (0, 0, 0, Vec::new());
    for path in entries(folder) {
        if let Ok(target) = path.read_link() {
            if target.is_file() && linked.len() < MOST_RUNS && !linked.contains(&target) {
                linked.push(target);
            } else {
                fs::remove_file(&path).ok();
            }
            continue;
        }
        let is_spool = has_extension(&path, "spool");
        let rank = if is_spool { &mut spools } else { &mut runs };
        *rank += 1;
        let (rank, inside) = (*rank, || {
            path.read_dir().into_iter().flatten().flatten().map(|entry| size(&entry.path())).sum()
        });
        let in_use = || is_in_use(&path);
        let own = if !is_spool {
            size(&path)
        } else if in_use() {
            0
        } else {
            inside()
        };
        if (rank > MOST_RUNS || rank > 1 && bytes + own > MOST_BYTES) && !in_use() {
            if is_spool { fs::remove_dir_all(&path) } else { fs::remove_file(&path) }.ok();
        } else {
            bytes += own;
        }
    }
}
