//! A helper shell that ends the jobs if fanview is killed, since fanview cannot do that itself after
//! SIGKILL.

use std::fs::File;
use std::io::{self, PipeReader};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use parking_lot::Mutex;

use super::unix::ProcessGroup;

/// The script blocks on its stdin, a pipe that closes when fanview dies. It then reads the table, which it
/// was given as its stdout, and sends each job SIGTERM and later SIGKILL. `$0` is the grace in seconds.
const SCRIPT: &str = r#"read -r _; read -r entries <&1
set -- $(for entry in $entries; do case $entry in
    -*) echo "$entry";;
    *) find /proc/[0-9]*/fd/[12] -lname "pipe:?$entry?" | cut -d/ -f3 | sed 's/^/-/';;
esac; done)
[ $# = 0 ] && exit
kill -s TERM -- "$@"; kill -s CONT -- "$@"; sleep "$0"; kill -s KILL -- "$@""#;
/// The bytes of one table entry. The size divides a memory page, so an entry is written whole even on a
/// full disk or during a kill. Half of a number would name some other process group.
const ENTRY: usize = 16;

pub(crate) struct Guardian {
    /// A file of one line, with an entry for each slot: the job's process group as `-ID`, or the inode of
    /// its stdout pipe. The shell reads it only after fanview has died, and sleeps until then.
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

    /// Notes the stdout pipe of a job that is about to start. The job runs for a moment before its id is
    /// known here. If fanview is killed in that moment, the script finds the job by this pipe, on Linux
    /// only.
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

    /// Ends the helper shell without signalling any job. To be called once the run has ended its jobs
    /// itself.
    pub fn dismiss(&self) {
        let mut shell = self.shell.lock();
        shell.kill().and_then(|()| shell.wait()).ok();
    }
}
