//! A program in a pseudo-terminal of 200 by 50, and what it uses. Linux only.

use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

pub struct Process {
    child: Box<dyn Child + Send + Sync>,
    keyboard: Box<dyn Write + Send>,
    output: Receiver<(Instant, Vec<u8>)>,
    terminal: vt100::Parser,
    /// When it was started, or last got a key.
    prompted: Instant,
    _master: Box<dyn MasterPty + Send>,
}

impl Process {
    pub fn in_terminal(program: &str, args: &[&str], bench_program: &str) -> Self {
        let pair = native_pty_system()
            .openpty(PtySize { rows: 50, cols: 200, ..PtySize::default() })
            .unwrap();
        let mut command = CommandBuilder::new(program);
        command.args(args);
        command.env("TERM", "xterm-256color");
        command.env("BENCH_PROGRAM", bench_program);
        let child = pair.slave.spawn_command(command).unwrap();
        // Spawning returns at `exec`, so the time to copy this large process is left out.
        let prompted = Instant::now();
        let (mut reader, (sender, output)) = (pair.master.try_clone_reader().unwrap(), channel());
        std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(read @ 1..) = reader.read(&mut buffer)
                && sender.send((Instant::now(), buffer[..read].to_vec())).is_ok()
            {}
        });
        let keyboard = pair.master.take_writer().unwrap();
        Self {
            child,
            keyboard,
            output,
            terminal: vt100::Parser::new(50, 200, 0),
            prompted,
            _master: pair.master,
        }
    }

    /// The time from the start or the last key until `text` reached the terminal.
    pub fn wait_for(&mut self, text: &str) -> Duration {
        loop {
            let Ok((arrived, bytes)) = self.output.recv_timeout(Duration::from_secs(60)) else {
                panic!("never saw {text:?} in\n{}", self.terminal.screen().contents());
            };
            self.show(&bytes);
            if self.terminal.screen().contents().contains(text) {
                return arrived - self.prompted;
            }
        }
    }

    /// The same without drawing the screen, which would take a core from what is being timed.
    pub fn wait_for_bytes(&mut self, wanted: &[u8]) -> Duration {
        let has_it = |(_, bytes): &(_, Vec<u8>)| memchr::memmem::find(bytes, wanted).is_some();
        self.output.iter().find(has_it).unwrap().0 - self.prompted
    }

    /// Lets it run, and returns how many bytes it wrote.
    pub fn drain(&mut self, length: Duration) -> usize {
        std::thread::sleep(length);
        let written: Vec<u8> = self.output.try_iter().flat_map(|(_, bytes)| bytes).collect();
        self.show(&written);
        written.len()
    }

    /// Some programs wait to hear what the terminal is, or where its cursor is.
    fn show(&mut self, bytes: &[u8]) {
        self.terminal.process(bytes);
        for (question, answer) in [("\x1b[c", "\x1b[?62c"), ("\x1b[6n", "\x1b[1;1R")] {
            if memchr::memmem::find(bytes, question.as_bytes()).is_some() {
                self.keyboard.write_all(answer.as_bytes()).unwrap();
            }
        }
    }

    pub fn press(&mut self, keys: &str) {
        self.drain(Duration::ZERO);
        self.prompted = Instant::now();
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    pub fn peak_mib(&self) -> f64 {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.child.process_id().unwrap()))
                .unwrap();
        status
            .split_once("VmHWM:")
            .unwrap()
            .1
            .split_whitespace()
            .next()
            .unwrap()
            .parse::<f64>()
            .unwrap()
            / 1024.0
    }

    /// That of all its threads, including those that have ended.
    #[allow(unsafe_code)]
    pub fn cpu(&self) -> Duration {
        let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: both calls only write to the values that they are given.
        unsafe {
            assert_eq!(
                libc::clock_getcpuclockid(self.child.process_id().unwrap() as i32, &raw mut clock),
                0
            );
            assert_eq!(libc::clock_gettime(clock, &raw mut time), 0);
        }
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

pub fn succeeds(program: &str, args: &[&str]) -> bool {
    let status =
        Command::new(program).args(args).stdout(Stdio::null()).stderr(Stdio::null()).status();
    status.is_ok_and(|status| status.success())
}

pub fn median(times: impl Iterator<Item = Duration>) -> Duration {
    let mut times: Vec<_> = times.collect();
    times.sort();
    times[times.len() / 2]
}

/// The quickest round, with its memory.
pub fn best_of(rounds: impl Iterator<Item = (Duration, f64)>) -> (Duration, f64) {
    rounds.min_by_key(|(took, _)| *took).unwrap()
}
