//! `fanview run`, with real processes.

mod control;
mod gnu_parallel;
mod inside;
mod items;
mod lists;
mod output;
mod processes;
#[path = "../viewer/pty.rs"]
#[allow(dead_code, reason = "shared with the viewer's tests")]
mod pty;
mod reasons;
mod recordings;
mod resume;
mod sharing;
#[path = "../viewer/support.rs"]
#[allow(dead_code, reason = "shared with the viewer's tests")]
mod support;
mod watch;

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use pty::{Pty, wait_for};
use support::{FANVIEW, Ran, run_command};

/// A folder to work in, with a state directory of its own.
struct Desk(tempfile::TempDir);

impl Desk {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", line]).current_dir(&self.0).stdin(Stdio::null());
        command.env("F", FANVIEW).env("XDG_STATE_HOME", self.path("state"));
        command
    }

    /// Runs a line of shell, in which `$F` is fanview.
    fn shell(&self, line: &str) -> Ran {
        run_command(&mut self.command(line))
    }

    fn start(&self, line: &str) -> Child {
        self.command(&format!("exec {line}")).stderr(Stdio::null()).spawn().unwrap()
    }

    fn in_terminal(&self, program: &str, args: &[&str]) -> portable_pty::CommandBuilder {
        let mut command = pty::command(program, args);
        command.cwd(self.0.path());
        command.env("F", FANVIEW);
        command.env("XDG_STATE_HOME", self.path("state"));
        command
    }

    fn terminal(&self, program: &str, args: &[&str]) -> Pty {
        Pty::spawn(self.in_terminal(program, args), 100, 30)
    }

    fn dashboard(&self, line: &str) -> Pty {
        self.terminal("sh", &["-c", &format!("exec {line}")])
    }

    fn report(&self, log: &str) -> serde_json::Value {
        support::report_json(self.path(log))
    }

    /// Waits until a file has this many lines.
    fn lines(&self, name: &str, count: usize) -> Vec<String> {
        wait_for(&format!("{count} lines in {name}"), || {
            self.read(name).matches('\n').count() >= count
        });
        self.read(name).lines().map(String::from).collect()
    }
}

/// The first letter of a process's state, unless it is gone or a zombie.
fn state_of(pid: &str) -> Option<char> {
    support::shell(&format!("ps -o stat= -p {pid}"))
        .out
        .trim()
        .chars()
        .next()
        .filter(|&state| state != 'Z')
}

fn signal(child: &Child, name: &str) {
    assert_eq!(support::shell(&format!("kill -s {name} {}", child.id())).code, Some(0));
}
