//! Starting, signalling and reaping processes.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, PipeReader};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawnp};
use nix::sys::signal::{SigSet, Signal as NixSignal};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{
    Pid, Resource, Rlimit, WaitId, WaitIdOptions, getrlimit, kill_process_group, setrlimit,
    test_kill_process_group, waitid,
};

pub(super) use rustix::process::Signal;

use crate::event::EVENTS_VARIABLE;
use crate::process::procfs;

/// A job needs two pipes and two spool files. While it starts it has no files yet, but holds the pipes'
/// write ends instead.
const DESCRIPTORS_PER_JOB: u64 = 4;
const OWN_DESCRIPTORS: u64 = 30;
/// Each running job takes a thread in fanview, and more threads than this would strain the system.
const MOST_JOBS: usize = 4096;

#[cfg(target_vendor = "apple")]
const NEW_SESSION: libc::c_int = 0x0400;
#[cfg(not(target_vendor = "apple"))]
const NEW_SESSION: libc::c_int = libc::POSIX_SPAWN_SETSID as libc::c_int;

/// Raises the limit on open files as far as `wanted` jobs need, and returns how many jobs then fit.
pub(crate) fn most_jobs(wanted: usize) -> usize {
    let (wanted, limit) = (wanted.min(MOST_JOBS) as u64, getrlimit(Resource::Nofile));
    let needed =
        (OWN_DESCRIPTORS + wanted * DESCRIPTORS_PER_JOB).min(limit.maximum.unwrap_or(u64::MAX));
    if limit.current.is_some_and(|current| current < needed) {
        setrlimit(Resource::Nofile, Rlimit { current: Some(needed), ..limit }).ok();
    }
    let available = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    (available.saturating_sub(OWN_DESCRIPTORS) / DESCRIPTORS_PER_JOB).clamp(1, wanted) as usize
}

/// How many jobs may be starting at once. macOS makes a pipe and marks it close-on-exec in two
/// steps, and a job that started in between would hold another's pipe open.
pub(super) fn most_starting() -> u32 {
    if cfg!(target_vendor = "apple") { 1 } else { crate::system::cores::count() }
}

/// Resets SIGCHLD to its default action. If fanview inherited it as ignored, the system would discard every
/// job's exit status.
pub(crate) fn keep_exit_statuses() {
    // SAFETY: the default action runs no code of ours.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
}

/// Whether the system is short of something that comes free as jobs end.
pub(super) fn is_shortage(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::EAGAIN | libc::ENOMEM))
}

/// A job's process, and every descendant that has not left its group.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct ProcessGroup(Pid);

pub(super) struct Exit {
    pub status: ExitStatus,
    /// The CPU time of the process, and of the descendants that it waited for.
    pub cpu: Duration,
    pub peak_memory: u64,
    /// Whether `peak_memory` is only an upper bound. A child's peak starts at its parent's, so a peak close
    /// to fanview's own does not show what the job used.
    pub memory_at_most: bool,
}

impl ProcessGroup {
    /// Starts a program with `/dev/null` as its stdin, and returns pipes from its stdout and stderr.
    ///
    /// `events` is the path for its `FANVIEW_EVENTS`. `announce` is called with the stdout pipe just before
    /// the program starts.
    pub fn spawn(
        arguments: &[Vec<u8>],
        events: &Path,
        announce: impl FnOnce(&PipeReader),
    ) -> io::Result<(Self, [PipeReader; 2])> {
        static NOTHING: OnceLock<File> = OnceLock::new();
        static ENVIRONMENT: LazyLock<Vec<CString>> = LazyLock::new(|| {
            let joined = std::env::vars_os()
                .filter(|(name, _)| name != EVENTS_VARIABLE)
                .map(|(name, value)| [name, value].join("=".as_ref()).into_vec());
            joined.filter_map(|variable| CString::new(variable).ok()).collect()
        });
        // If there is a terminal, each job gets its own session, so that a job that asks for a password
        // fails at once with a message. With only its own process group, the job would be stopped silently.
        // Without a terminal a process group is enough, and is cheaper to make.
        static SEPARATION: LazyLock<PosixSpawnFlags> =
            LazyLock::new(|| match File::open("/dev/tty") {
                Err(error) if !is_shortage(&error) => PosixSpawnFlags::POSIX_SPAWN_SETPGROUP,
                _ => PosixSpawnFlags::from_bits_retain(NEW_SESSION),
            });

        let arguments: Vec<_> = arguments
            .iter()
            .map(|argument| CString::new(&argument[..]))
            .collect::<Result<_, _>>()?;
        let ((stdout, stdout_end), (stderr, stderr_end)) = (io::pipe()?, io::pipe()?);
        let nothing = match NOTHING.get() {
            Some(nothing) => nothing,
            None => File::open("/dev/null").map(|file| NOTHING.get_or_init(|| file))?,
        };
        let mut actions = PosixSpawnFileActions::init()?;
        actions.add_dup2(stdout_end.as_raw_fd(), 1)?;
        actions.add_dup2(stderr_end.as_raw_fd(), 2)?;
        actions.add_dup2(nothing.as_raw_fd(), 0)?;
        let mut attributes = PosixSpawnAttr::init()?;
        // Rust ignores SIGPIPE, and a job would inherit that.
        attributes.set_sigdefault(&SigSet::from(NixSignal::SIGPIPE))?;
        attributes.set_flags(*SEPARATION | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF)?;
        announce(&stdout);
        let events = CString::new(
            [EVENTS_VARIABLE.as_ref(), events.as_os_str()].join("=".as_ref()).into_vec(),
        )?;
        let environment: Vec<_> = ENVIRONMENT.iter().chain([&events]).collect();
        let pid = posix_spawnp(&arguments[0], &actions, &attributes, &arguments, &environment)?;
        Ok((Self(Pid::from_raw(pid.as_raw()).expect("a child's id is positive")), [stdout, stderr]))
    }

    pub fn signal(self, signal: Signal) {
        kill_process_group(self.0, signal).ok();
    }

    pub fn is_alive(self) -> bool {
        test_kill_process_group(self.0).is_ok()
    }

    /// Whether the group has a process that is not a zombie. A scan of `/proc` up to `age` old may be
    /// reused.
    pub fn is_running(self, age: Duration) -> bool {
        self.is_alive() && procfs::is_running(self.id(), age)
    }

    /// Whether the group's first process has exited, even if it is not yet reaped.
    pub fn has_exited(self) -> bool {
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        !matches!(waitid(WaitId::Pid(self.0), peek), Ok(None))
    }

    pub fn id(self) -> i32 {
        self.0.as_raw_pid()
    }

    /// Waits until the first process has exited, and leaves it to be reaped.
    pub fn wait_for_exit(self) -> io::Result<()> {
        let peek = || waitid(WaitId::Pid(self.0), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
        Ok(rustix::io::retry_on_intr(peek).map(drop)?)
    }

    /// Waits for the group's first process, reaps it, and returns its status and the resources that it
    /// used.
    pub fn reap(self) -> io::Result<Exit> {
        // SAFETY: all zeroes is a valid `rusage`, and every pointer is to a live local.
        let (reaped, status, usage, own) = unsafe {
            let (mut status, mut usage, mut own) =
                (0, std::mem::zeroed::<libc::rusage>(), std::mem::zeroed::<libc::rusage>());
            libc::getrusage(libc::RUSAGE_SELF, &raw mut own);
            (
                libc::wait4(self.0.as_raw_pid(), &raw mut status, 0, &raw mut usage),
                status,
                usage,
                own,
            )
        };
        let time =
            |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
        let unit = if cfg!(target_vendor = "apple") { 1 } else { 1024 };
        match (reaped, io::Error::last_os_error()) {
            (1.., _) => Ok(Exit {
                status: ExitStatus::from_raw(status),
                cpu: time(usage.ru_utime) + time(usage.ru_stime),
                peak_memory: usage.ru_maxrss as u64 * unit,
                memory_at_most: usage.ru_maxrss <= own.ru_maxrss + own.ru_maxrss / 8,
            }),
            (_, error) if error.kind() == io::ErrorKind::Interrupted => self.reap(),
            (_, error) => Err(error),
        }
    }
}

/// The exit code. For a process killed by a signal it is 128 plus the signal's number, as in a shell.
pub(super) fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}

/// Whether a signal ended the job. If a shell ran the job, an exit code of 128 plus a fatal signal's number
/// counts too, since that is how a shell reports that its last command was killed.
pub(super) fn was_killed(status: ExitStatus, by_way_of_shell: bool) -> bool {
    use libc::{SIGABRT, SIGBUS, SIGHUP, SIGILL, SIGINT, SIGKILL, SIGSEGV, SIGTERM, SIGXCPU};

    let reported = status.code().filter(|_| by_way_of_shell).map(|code| code - 128);
    status.signal().is_some()
        || matches!(
            reported,
            Some(
                SIGHUP | SIGINT | SIGILL | SIGABRT | SIGBUS | SIGKILL | SIGSEGV | SIGTERM | SIGXCPU
            )
        )
}

pub(crate) fn describe_exit(status: ExitStatus) -> String {
    match (status.code(), status.signal().map(NixSignal::try_from)) {
        (Some(code), _) => format!("exit status {code}"),
        (_, Some(Ok(signal))) => format!("killed by {signal}"),
        _ => status.to_string(),
    }
}

/// Which of the open pipes can be read, waiting up to `patience` for one.
pub(super) fn readable(pipes: [Option<&PipeReader>; 2], patience: Duration) -> [bool; 2] {
    let mut polled: smallvec::SmallVec<[_; 2]> = pipes
        .iter()
        .flatten()
        .map(|pipe| PollFd::from_borrowed_fd(pipe.as_fd(), PollFlags::IN))
        .collect();
    poll(&mut polled, Timespec::try_from(patience).ok().as_ref()).ok();
    let mut ready = polled.iter().map(|polled| !polled.revents().is_empty());
    pipes.map(|pipe| pipe.is_some() && ready.next() == Some(true))
}

/// Enlarges a pipe, on Linux, so that a job that prints a lot needs fewer reads and context switches.
pub(super) fn widen(pipe: &PipeReader, bytes: usize) {
    #[cfg(target_os = "linux")]
    rustix::pipe::fcntl_setpipe_size(pipe, bytes).ok();
    #[cfg(not(target_os = "linux"))]
    let _ = (pipe, bytes);
}

/// The file's device and inode, and its length. `None` unless it is a regular file.
pub(super) fn identify(file: &File) -> Option<([u64; 2], u64)> {
    use std::os::unix::fs::MetadataExt;

    let metadata = file.metadata().ok().filter(std::fs::Metadata::is_file)?;
    Some(([metadata.dev(), metadata.ino()], metadata.len()))
}

/// If `to` is a pipe on Linux, sends it the rest of `file` without copying. The caller must copy whatever
/// is left. The file must not change afterwards, since the pipe shares its pages.
pub(super) fn send_pages(file: &File, to: &File) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if std::os::unix::fs::FileTypeExt::is_fifo(&to.metadata()?.file_type()) {
        while let Ok(1..) = rustix::fs::sendfile(to, file, None, 1 << 30) {}
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (file, to);
    Ok(())
}
