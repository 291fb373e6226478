//! Learns of processes that start and exit, without tracing them. This works only on Linux.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use crate::process::procfs;

/// Beyond this many new ids, listing the processes is quicker than trying each id.
const MOST_TRIED: i32 = 4096;

pub(super) struct System {
    /// `/proc/loadavg`, which ends with the newest id.
    load: File,
    newest: i32,
    /// An epoll of the processes' descriptors, each of which becomes readable at its exit.
    exits: OwnedFd,
}

/// A pidfd, which refers to one process even after its id has been reused.
pub(super) struct Handle(OwnedFd);

impl System {
    /// To be called before the command starts.
    pub fn open() -> io::Result<Self> {
        let exits = linux::adopt_orphans()?;
        let mut system = Self { load: File::open("/proc/loadavg")?, newest: 0, exits };
        system.newest = system
            .read_newest()
            .ok_or_else(|| io::Error::other("/proc gives no newest process"))?;
        Ok(system)
    }

    fn read_newest(&self) -> Option<i32> {
        let mut bytes = [0; 128];
        let length = self.load.read_at(&mut bytes, 0).ok()?;
        str::from_utf8(&bytes[..length])
            .ok()?
            .split_whitespace()
            .next_back()?
            .parse()
            .ok()
            .filter(|&id| id > 0)
    }

    /// The ids that the system has given out since the last call, oldest first. They include threads, and
    /// the processes of other programs.
    pub fn new_ids(&mut self) -> Vec<i32> {
        let newest = self.read_newest().unwrap_or(self.newest);
        let before = std::mem::replace(&mut self.newest, newest);
        if (0..MOST_TRIED).contains(&(newest - before)) {
            return (before + 1..=newest).collect();
        }
        // Ids may have wrapped around.
        let is_new = |&id: &i32| {
            if newest > before { id > before && id <= newest } else { id > before || id <= newest }
        };
        let mut ids: Vec<_> = procfs::ids_in("/proc").filter(is_new).collect();
        ids.sort_unstable_by_key(|&id| (id <= before, id));
        ids
    }

    /// Watches a process, so that [`exited`](Self::exited) lists it after its exit, until the handle is
    /// dropped.
    pub fn watch(&self, pid: i32) -> Option<Handle> {
        linux::watch(&self.exits, pid).ok().map(Handle)
    }

    pub fn exited(&self) -> Vec<i32> {
        linux::exited(&self.exits)
    }
}

impl Handle {
    /// The status of a process that has exited. Before Linux 6.15 it can be read only until the parent
    /// reaps the process; later kernels keep it in the pidfd.
    pub fn status(&self, pid: i32) -> Option<ExitStatus> {
        let kept = || linux::kept_status(self.0.as_raw_fd());
        kept()
            .or_else(|| procfs::stat(&pid.to_string())?.exit)
            .or_else(kept)
            .map(ExitStatus::from_raw)
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::io;
    use std::os::fd::{OwnedFd, RawFd};

    use rustix::event::{Timespec, epoll};
    use rustix::process::{Pid, PidfdFlags, getpid, pidfd_open, set_child_subreaper};

    /// Makes fanview a subreaper, and returns an epoll for exits. The command's orphans then become
    /// fanview's children instead of init's, so they can still be recognised as the command's.
    pub fn adopt_orphans() -> io::Result<OwnedFd> {
        set_child_subreaper(Some(getpid()))?;
        Ok(epoll::create(epoll::CreateFlags::CLOEXEC)?)
    }

    pub fn watch(exits: &OwnedFd, pid: i32) -> io::Result<OwnedFd> {
        let process =
            pidfd_open(Pid::from_raw(pid).ok_or(io::ErrorKind::NotFound)?, PidfdFlags::empty())?;
        epoll::add(exits, &process, epoll::EventData::new_u64(pid as u64), epoll::EventFlags::IN)?;
        Ok(process)
    }

    pub fn exited(exits: &OwnedFd) -> Vec<i32> {
        let mut events = Vec::<epoll::Event>::with_capacity(1024);
        epoll::wait(exits, rustix::buffer::spare_capacity(&mut events), Some(&Timespec::default()))
            .ok();
        events.into_iter().map(|event| { event.data }.u64() as i32).collect()
    }

    pub fn kept_status(process: RawFd) -> Option<i32> {
        let wanted = u64::from(libc::PIDFD_INFO_EXIT);
        // SAFETY: all zeroes is a valid `pidfd_info`, and the call writes only to that.
        let (result, info) = unsafe {
            let mut info: libc::pidfd_info = std::mem::zeroed();
            info.mask = wanted;
            (libc::ioctl(process, libc::PIDFD_GET_INFO, &raw mut info), info)
        };
        (result == 0 && info.mask & wanted != 0).then_some(info.exit_code)
    }
}

#[cfg(not(target_os = "linux"))]
mod linux {
    use std::io;
    use std::os::fd::{OwnedFd, RawFd};

    pub fn adopt_orphans() -> io::Result<OwnedFd> {
        Err(io::Error::other("that needs Linux"))
    }

    pub fn watch(_: &OwnedFd, _: i32) -> io::Result<OwnedFd> {
        adopt_orphans()
    }

    pub fn exited(_: &OwnedFd) -> Vec<i32> {
        Vec::new()
    }

    pub fn kept_status(_: RawFd) -> Option<i32> {
        None
    }
}
