//! A shell that ends the jobs if fanview is killed, since SIGKILL leaves it no chance to.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use parking_lot::Mutex;

use super::unix::Group;

/// Its stdin ends when this process does. Its stdout is the table, and `$0` the grace.
const SCRIPT: &str = r#"read -r _; read -r groups <&1; set -- $groups; [ $# = 0 ] && exit
kill -s TERM -- "$@"; kill -s CONT -- "$@"; sleep "$0"; kill -s KILL -- "$@""#;
/// It divides a page, so a full disk or a kill cannot leave half a number, which is another group.
const ENTRY: usize = 16;

pub(crate) struct Guardian {
    /// One line, with the process group in each slot. It is read only once, so the shell sleeps
    /// through the whole run.
    table: File,
    shell: Mutex<Child>,
}

impl Guardian {
    pub fn start(folder: &Path, grace: Duration) -> io::Result<Self> {
        let table = tempfile::tempfile_in(folder)?;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT, &grace.as_secs_f64().to_string()]).process_group(0);
        shell.stdin(Stdio::piped()).stdout(table.try_clone()?).stderr(Stdio::null());
        Ok(Self { table, shell: Mutex::new(shell.spawn()?) })
    }

    pub(super) fn note(&self, slot: usize, group: Option<Group>) {
        let entry = group.map(|group| format!("-{}", group.id())).unwrap_or_default();
        self.table.write_all_at(format!("{entry:ENTRY$}").as_bytes(), (slot * ENTRY) as u64).ok();
    }

    /// For a run that has ended its jobs itself.
    pub fn dismiss(&self) {
        let mut shell = self.shell.lock();
        shell.kill().and_then(|()| shell.wait()).ok();
    }
}
