//! Starts the command, passes signals on to it, and waits for it.
//!
//! With no dashboard, the command shares fanview's streams and process group, as if the shell had started
//! it. Under the dashboard it runs in a background group. The system then stops the command if it uses the
//! keyboard, and fanview closes the dashboard and hands it the terminal.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use rustix::process::{
    Pid, Resource, Rlimit, Signal, WaitOptions, getpgrp, getrlimit, kill_process,
    kill_process_group, setrlimit, wait,
};

use super::terminal::StandIn;
use crate::event::Time;

pub(crate) struct Command {
    pid: Pid,
    /// Present under the dashboard.
    stand_in: Option<Arc<StandIn>>,
    has_keyboard: AtomicBool,
    has_exited: AtomicBool,
}

pub(crate) struct Ended {
    pub status: ExitStatus,
    /// The CPU time of the command and its descendants.
    pub cpu: Time,
}

impl Command {
    /// `terminals` is `None` without a dashboard. Under the dashboard it says whether stdout is the
    /// terminal, in which case the command's stdout goes to the stand-in terminal, as its stderr always
    /// does.
    pub fn start(mut command: std::process::Command, terminals: Option<bool>) -> io::Result<Self> {
        let stand_in = terminals.map(|with_stdout| {
            let (stand_in, end) = StandIn::open()?;
            if with_stdout {
                command.stdout(end.try_clone()?);
            }
            command.stderr(end).process_group(0);
            io::Result::Ok(Arc::new(stand_in))
        });
        let stand_in = stand_in.transpose()?;
        let pid = Pid::from_child(&command.spawn()?);
        if let Some(stand_in) = stand_in.clone() {
            std::thread::Builder::new()
                .name("fanview-output".into())
                .spawn(move || stand_in.relay())?;
        }
        // fanview holds a descriptor for each of the command's living processes, so it raises its own
        // limit. This comes after the spawn, so that the command inherits the original limit.
        let limit = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).ok();
        Ok(Self { pid, stand_in, has_keyboard: false.into(), has_exited: false.into() })
    }

    pub fn id(&self) -> i32 {
        self.pid.as_raw_pid()
    }

    /// Sends a signal to the command. If the command has its own process group, the whole group gets the
    /// signal, as it would from the terminal.
    pub fn signal(&self, signal: Signal) {
        if !self.has_exited.load(Ordering::Acquire) {
            if self.stand_in.is_some() {
                kill_process_group(self.pid, signal)
            } else {
                kill_process(self.pid, signal)
            }
            .ok();
        }
    }

    /// Passes on a signal that this process got, unless the command has got it from the terminal too.
    pub fn pass_on(&self, signal: i32) {
        let is_in_foreground = || {
            std::fs::File::open("/dev/tty")
                .is_ok_and(|tty| rustix::termios::tcgetpgrp(tty) == Ok(getpgrp()))
        };
        match Signal::from_named_raw(signal) {
            Some(Signal::INT | Signal::QUIT) if self.stand_in.is_none() && is_in_foreground() => {}
            signal => signal.into_iter().for_each(|signal| self.signal(signal)),
        }
    }

    /// Suspends the command for Ctrl-Z, or resumes it for `fg`. Without a dashboard there is nothing to do,
    /// since the command is in fanview's process group and gets those signals directly.
    pub fn suspend(&self, suspended: bool) {
        if let Some(stand_in) = &self.stand_in {
            if !suspended && self.has_keyboard.load(Ordering::Acquire) {
                stand_in.give_keyboard(self.pid);
            }
            self.signal(if suspended { Signal::TSTP } else { Signal::CONT });
        }
    }

    /// To be called every few milliseconds.
    pub fn tick(&self) {
        self.stand_in.as_ref().inspect(|stand_in| stand_in.mend_modes(false));
    }

    /// Blocks until the command has exited. `leave_screen` is called if the command needs the real
    /// terminal.
    pub fn wait(&self, leave_screen: impl Fn()) -> io::Result<Ended> {
        // Any other child is an orphan that fanview adopted as subreaper. It is reaped and otherwise
        // ignored.
        let status = loop {
            match rustix::io::retry_on_intr(|| wait(WaitOptions::UNTRACED))? {
                Some((pid, status)) if pid == self.pid && !status.stopped() => break status,
                Some((pid, status)) if pid == self.pid => {
                    self.stopped(status.stopping_signal(), &leave_screen)
                }
                _ => {}
            }
        };
        self.has_exited.store(true, Ordering::Release);
        if let Some(stand_in) = &self.stand_in {
            stand_in.mend_modes(true);
            stand_in.drain();
            if self.has_keyboard.load(Ordering::Acquire) {
                stand_in.give_keyboard(getpgrp());
            }
        }
        let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
        let cpu = Time::from_micros((usage.user_time() + usage.system_time()).num_microseconds());
        Ok(Ended { status: ExitStatus::from_raw(status.as_raw()), cpu })
    }

    fn stopped(&self, signal: Option<i32>, leave_screen: impl Fn()) {
        let Some(stand_in) = &self.stand_in else { return };
        match signal {
            Some(libc::SIGTTIN | libc::SIGTTOU) => {
                stand_in.drain();
                leave_screen();
                stand_in.begin_mending(signal == Some(libc::SIGTTOU));
                self.has_keyboard.store(true, Ordering::Release);
                self.suspend(false);
            }
            // Ctrl-Z reached only the command, which has the keyboard. The user's shell is waiting for
            // fanview, so fanview must stop too, or the prompt would never come back.
            Some(libc::SIGTSTP) if self.has_keyboard.load(Ordering::Acquire) => {
                stand_in.give_keyboard(getpgrp());
                kill_process(rustix::process::getpid(), Signal::TSTP).ok();
            }
            _ => {}
        }
    }
}
