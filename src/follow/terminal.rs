//! The pseudo-terminal that the command writes to while the dashboard uses the real terminal.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, Signal};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags};
use rustix::process::Pid;
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{
    OptionalActions, OutputModes, tcgetattr, tcgetwinsize, tcsetattr, tcsetpgrp, tcsetwinsize,
};

use crate::terminal::Mender;

/// The longest that `drain` goes on copying, since a process that the command left behind may never stop
/// printing.
const LINGER: Duration = Duration::from_millis(100);

/// A pseudo-terminal for the command's output, so that the command buffers and colours its output as it
/// would on the real terminal.
pub(super) struct StandIn {
    master: File,
    /// Held while a piece of output is read and written, so that two threads cannot reorder the pieces.
    relaying: Mutex<()>,
    real: File,
    /// Present once the command has been given the real terminal.
    mender: Mutex<Option<Mender>>,
}

impl StandIn {
    /// Opens the pseudo-terminal, and also returns the end that the command writes to.
    pub fn open() -> io::Result<(Self, OwnedFd)> {
        let (real, master) =
            (File::open("/dev/tty")?, openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?);
        rustix::io::fcntl_setfd(&master, rustix::io::FdFlags::CLOEXEC)?;
        grantpt(&master).and_then(|()| unlockpt(&master))?;
        let path = ptsname(&master, Vec::new())?;
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let end =
            rustix::fs::open(std::ffi::OsStr::from_bytes(path.as_bytes()), flags, Mode::empty())?;
        // Output processing is turned off here, since the real terminal will translate the newlines itself.
        let mut modes = tcgetattr(&end)?;
        modes.output_modes.remove(OutputModes::OPOST);
        tcsetattr(&end, OptionalActions::Now, &modes)?;
        tcsetwinsize(&end, tcgetwinsize(&real)?)?;
        rustix::io::ioctl_fionbio(&master, true)?;
        Ok((
            Self {
                master: master.into(),
                relaying: Mutex::default(),
                real,
                mender: Mutex::default(),
            },
            end,
        ))
    }

    /// Copies the output to this process's stderr until no process has the other end open. The dashboard
    /// shows what is printed there, and gives it to the real terminal when it closes.
    pub fn relay(&self) {
        while self.relay_piece().is_some() {
            poll(&mut [PollFd::from_borrowed_fd(self.master.as_fd(), PollFlags::IN)], None).ok();
        }
    }

    /// Copies what has been printed so far.
    pub fn drain(&self) {
        let began = Instant::now();
        while self.relay_piece().is_some_and(|length| length > 0) && began.elapsed() < LINGER {}
    }

    /// Copies one piece of output and returns its length, which is 0 if nothing is waiting. Returns `None`
    /// once the other end has closed.
    fn relay_piece(&self) -> Option<usize> {
        let (_in_order, mut bytes) = (self.relaying.lock(), [0; 16 << 10]);
        match (&self.master).read(&mut bytes) {
            Ok(length @ 1..) => Some(length)
                .inspect(|&length| _ = in_background(|| io::stderr().write_all(&bytes[..length]))),
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted
                ) =>
            {
                Some(0)
            }
            _ => None,
        }
    }

    /// To be called once the dashboard has closed. `is_setting` says whether the command was stopped for
    /// trying to set the terminal's modes.
    pub fn begin_mending(&self, is_setting: bool) {
        *self.mender.lock() = Mender::new(&self.real, is_setting);
    }

    pub fn mend_modes(&self, has_exited: bool) {
        if let Some(mender) = &mut *self.mender.lock() {
            in_background(|| mender.mend(&self.real, has_exited));
        }
    }

    /// Gives the real terminal's keyboard to this process group.
    pub fn give_keyboard(&self, group: Pid) {
        in_background(|| tcsetpgrp(&self.real, group).ok());
    }
}

/// Runs `work` with SIGTTOU blocked. While the command has the keyboard, fanview is in the background, and
/// that signal would stop it for using the terminal.
fn in_background<T>(work: impl FnOnce() -> T) -> T {
    let signal = SigSet::from(Signal::SIGTTOU);
    signal.thread_block().ok();
    let result = work();
    signal.thread_unblock().ok();
    result
}
