//! A real program in a pseudo-terminal, with an emulated screen.

use std::io::{Read, Write};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use crate::support::FANVIEW;

/// Only a hang takes this long. No test depends on anything being quick.
pub const HANG: Duration = Duration::from_secs(60);

pub struct Pty {
    master: Box<dyn MasterPty + Send>,
    child: Box<dyn Child + Send + Sync>,
    keyboard: Box<dyn Write + Send>,
    output: Receiver<Vec<u8>>,
    terminal: vt100::Parser,
    pub bytes: Vec<u8>,
}

pub fn command(program: impl AsRef<std::ffi::OsStr>, args: &[&str]) -> CommandBuilder {
    let mut command = CommandBuilder::new(program);
    command.args(args);
    command.cwd(env!("CARGO_MANIFEST_DIR"));
    command.env("TERM", "xterm-256color");
    command.env("LC_ALL", "C.UTF-8");
    command.env("FANVIEW", FANVIEW);
    command.env("RUST_BACKTRACE", "0");
    command.env_remove("NO_COLOR");
    command
}

pub fn wait_for(what: &str, mut happened: impl FnMut() -> bool) {
    let began = Instant::now();
    while !happened() {
        assert!(began.elapsed() < HANG, "never saw {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

impl Pty {
    pub fn fanview(args: &[&str]) -> Self {
        Self::spawn(command(FANVIEW, args), 100, 30)
    }

    pub fn shell(line: &str) -> Self {
        Self::spawn(command("sh", &["-c", line]), 100, 30)
    }

    pub fn spawn(command: CommandBuilder, cols: u16, rows: u16) -> Self {
        let pair =
            native_pty_system().openpty(PtySize { rows, cols, ..PtySize::default() }).unwrap();
        let child = pair.slave.spawn_command(command).unwrap();
        let (mut reader, (sender, output)) = (pair.master.try_clone_reader().unwrap(), channel());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(read @ 1..) = reader.read(&mut buffer)
                && sender.send(buffer[..read].to_vec()).is_ok()
            {}
        });
        let keyboard = pair.master.take_writer().unwrap();
        Self {
            master: pair.master,
            child,
            keyboard,
            output,
            terminal: vt100::Parser::new(rows, cols, 0),
            bytes: Vec::new(),
        }
    }

    fn read(&mut self, patience: Duration) -> bool {
        let Ok(bytes) = self.output.recv_timeout(patience) else {
            return false;
        };
        self.terminal.process(&bytes);
        self.bytes.extend(bytes);
        true
    }

    /// Waits for a whole frame, or for plain output, that passes the test.
    #[track_caller]
    pub fn until(&mut self, what: &str, test: impl Fn(&str) -> bool) -> String {
        let began = Instant::now();
        loop {
            let last =
                |code: &[u8]| self.bytes.windows(code.len()).rposition(|bytes| bytes == code);
            if last(b"\x1b[?2026h") <= last(b"\x1b[?2026l") && test(&self.text()) {
                return self.text();
            }
            assert!(
                self.read(HANG.saturating_sub(began.elapsed())) && began.elapsed() < HANG,
                "never saw {what} in\n{}",
                self.text()
            );
        }
    }

    #[track_caller]
    pub fn expect(&mut self, text: &str) -> String {
        self.until(text, |screen| screen.contains(text))
    }

    /// Whether the program writes nothing for a good while.
    pub fn is_silent(&mut self) -> bool {
        !self.read(Duration::from_millis(600))
    }

    pub fn screen(&self) -> &vt100::Screen {
        self.terminal.screen()
    }

    pub fn text(&self) -> String {
        let rows = self.screen().rows(0, self.screen().size().1);
        rows.map(|row| row.trim_end().to_owned() + "\n").collect()
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    pub fn resize(&mut self, cols: u16, rows: u16) {
        // The emulator cannot hold a screen as small as the program is told it has.
        self.terminal.screen_mut().set_size(rows.max(2), cols.max(2));
        self.master.resize(PtySize { rows, cols, ..PtySize::default() }).unwrap();
    }

    /// While it is frozen, every write to the terminal blocks.
    pub fn freeze(&self, frozen: bool) {
        use rustix::fs::{Mode, OFlags};
        use rustix::termios::{Action, tcflow};

        let tty = rustix::fs::open(
            self.master.tty_name().unwrap(),
            OFlags::RDWR | OFlags::NOCTTY,
            Mode::empty(),
        )
        .unwrap();
        tcflow(tty, if frozen { Action::OOff } else { Action::OOn }).unwrap();
    }

    pub fn signal(&self, name: &str) {
        let pid = self.child.process_id().unwrap();
        assert_eq!(crate::support::shell(&format!("kill -s {name} {pid}")).code, Some(0));
    }

    /// Waits for the end, checks that the terminal is as it was, and returns the exit status.
    #[track_caller]
    pub fn finish(&mut self) -> u32 {
        let began = Instant::now();
        while self.read(HANG) && began.elapsed() < HANG {}
        assert!(began.elapsed() < HANG, "it never ended:\n{}", self.text());
        let modes = format!("{:?}", self.master.get_termios().unwrap().local_flags);
        assert!(modes.contains("ICANON") && modes.contains("ISIG"), "still in raw mode");
        assert!(!self.screen().alternate_screen() && !self.screen().hide_cursor());
        self.child.wait().unwrap().exit_code()
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        if self.child.try_wait().is_ok_and(|status| status.is_none()) {
            self.child.kill().ok();
        }
    }
}
