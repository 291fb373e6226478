//! Jobs' output on disk, from when it is printed until it is delivered.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

/// The folder that holds a run's undelivered output. Only its owner can read it, and it is locked so that
/// no other run prunes it.
pub(crate) struct Spool {
    folder: PathBuf,
    next: AtomicU64,
    _lock: File,
}

/// One attempt's stdout and stderr files in the spool. Each exists only if something was printed to it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Output {
    pub id: u64,
    /// Whether there is a file for stdout, and for stderr.
    pub printed: [bool; 2],
}

impl Output {
    /// This output with only `stream` in it: 0 for stdout, 1 for stderr.
    pub fn only(self, stream: usize) -> Self {
        Self { printed: [0, 1].map(|each| self.printed[each] && each == stream), ..self }
    }
}

impl Spool {
    pub fn create(folder: PathBuf) -> io::Result<Self> {
        DirBuilder::new().mode(0o700).create(&folder)?;
        let lock = File::open(&folder)?;
        lock.try_lock().ok();
        Ok(Self { folder, next: AtomicU64::new(1), _lock: lock })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) fn new_output(&self) -> Output {
        Output { id: self.next.fetch_add(1, Ordering::Relaxed), printed: [false; 2] }
    }

    pub(super) fn path(&self, id: u64, stream: usize) -> PathBuf {
        path_in(&self.folder, id, stream)
    }

    pub(super) fn discard(&self, output: Output) {
        for stream in (0..2).filter(|&stream| output.printed[stream]) {
            fs::remove_file(self.path(output.id, stream)).ok();
        }
    }

    /// Hard-links the output `id` from an `earlier` run's spool into this one. Returns `None` if its stdout
    /// file cannot be linked, as when it is gone.
    pub(super) fn adopt(&self, earlier: &Path, id: u64) -> Option<Output> {
        let output = self.new_output();
        let link = |stream| {
            fs::hard_link(path_in(earlier, id, stream), self.path(output.id, stream)).is_ok()
        };
        link(0).then(|| Output { printed: [true, link(1)], ..output })
    }
}

pub(super) fn path_in(folder: &Path, id: u64, stream: usize) -> PathBuf {
    folder.join(format!("{id}.{}", ["out", "err"][stream]))
}
