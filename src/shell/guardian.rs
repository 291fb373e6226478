//! A shell that ends the jobs if fanview is killed, since SIGKILL leaves it no chance to.

use std::fs::File;
use std::io::{self, PipeReader};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use parking_lot::Mutex;

use super::unix::ProcessGroup;

/// Its stdin ends when this process does. Its stdout is the table, and `$0` the grace.
const SCRIPT: &str = r#"read -r _; read -r entries <&1
set -- $(for entry in $entries; do case $entry in
    -*) echo "$entry";;
    *) find /proc/[0-9]*/fd/[12] -lname "pipe:?$entry?" | cut -d/ -f3 | sed 's/^/-/';;
esac; done)
[ $# = 0 ] && exit
kill -s TERM -- "$@"; kill -s CONT -- "$@"; sleep "$0"; kill -s KILL -- "$@""#;
/// It divides a page, so a full disk or a kill cannot leave half a number, which is another group.
const ENTRY: usize = 16;

pub(crate) struct Guardian {
    /// One line, with the process group or the pipe in each slot. It is read only once, so the shell sleeps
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

    /// A job runs for a moment before its id is known here. On Linux its pipe leads to it.
    pub(super) fn expect(&self, slot: usize, pipe: &PipeReader) {
        if cfg!(target_os = "linux")
            && let Ok(pipe) = rustix::fs::fstat(pipe)
        {
            self.write(slot, &pipe.st_ino.to_string());
        }
    }

    pub(super) fn note(&self, slot: usize, group: Option<ProcessGroup>) {
        self.write(slot, &group.map(|group| format!("-{}", group.id())).unwrap_or_default());
    }

    fn write(&self, slot: usize, entry: &str) {
        self.table.write_all_at(format!("{entry:ENTRY$}").as_bytes(), (slot * ENTRY) as u64).ok();
    }

    /// For a run that has ended its jobs itself.
    pub fn dismiss(&self) {
        let mut shell = self.shell.lock();
        shell.kill().and_then(|()| shell.wait()).ok();
    }
}
