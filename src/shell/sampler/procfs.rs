//! What `/proc` tells of processes, threads and cores. Only Linux has it; elsewhere all is `None`.

use std::fs::{self, File};
use std::io::Read;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use crate::shell::unix::Group;

/// Reads a small file with no allocation, since a sample reads many.
fn with_text<T>(path: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    let mut bytes = [0; 1024];
    let length = File::open(path).ok()?.read(&mut bytes).ok()?;
    parse(&String::from_utf8_lossy(&bytes[..length]))
}

/// The ids in a folder such as `/proc`.
pub(super) fn ids_in(folder: &str) -> impl Iterator<Item = i32> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

#[derive(Clone, Copy)]
pub(super) struct Stat {
    pub state: char,
    pub parent: i32,
    pub group: i32,
    pub threads: u32,
}

/// `thread` is its folder in `/proc`.
pub(super) fn stat(thread: &str) -> Option<Stat> {
    with_text(&format!("/proc/{thread}/stat"), |text| {
        // The fields follow the program's name, which may hold anything.
        let mut fields = text.rsplit_once(") ")?.1.split(' ');
        Some(Stat {
            state: fields.next()?.chars().next()?,
            parent: fields.next()?.parse().ok()?,
            group: fields.next()?.parse().ok()?,
            threads: fields.nth(14)?.parse().ok()?,
        })
    })
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Doing {
    /// Computing, or waiting for a core.
    Running,
    WaitingForLock,
    WaitingForChild,
    Sleeping,
    Exited,
    /// Such as the network or a pipe.
    WaitingForOther,
    /// It is just going to sleep, or is in the middle of reading a disk.
    #[default]
    Unknown,
}

/// What a thread that is not running waits for, by the kernel function that it is in.
pub(super) fn waiting_for(thread: &str) -> Doing {
    let doing = with_text(&format!("/proc/{thread}/wchan"), |function| {
        let is_any = |parts: &[&str]| parts.iter().any(|part| function.contains(part));
        [
            (is_any(&["lock_inode_wait", "setlk", "flock"]), Doing::WaitingForLock),
            (is_any(&["do_wait", "sigsuspend"]), Doing::WaitingForChild),
            (is_any(&["nanosleep"]), Doing::Sleeping),
            (function != "0", Doing::WaitingForOther),
        ]
        .into_iter()
        .find_map(|(is_it, doing)| is_it.then_some(doing))
    });
    doing.unwrap_or_default()
}

/// How long the cores that this process may use have been busy with any program. `None` under a
/// quota, where those are more than it can have.
pub(super) fn busy_time() -> Option<Duration> {
    #[cfg(target_os = "linux")]
    {
        let allowed = rustix::thread::sched_getaffinity(None)
            .ok()
            .filter(|set| set.count() == crate::cores::count())?;
        let text = fs::read_to_string("/proc/stat").ok()?;
        let of_core =
            |line: &str| {
                let mut fields = line.strip_prefix("cpu")?.split(' ');
                fields.next()?.parse().ok().filter(|&core| {
                    core < rustix::thread::CpuSet::MAX_CPU && allowed.is_set(core)
                })?;
                // The fourth and the fifth are idle time, and those after the seventh are not this machine's.
                let busy = fields.take(7).enumerate().filter(|(index, _)| ![3, 4].contains(index));
                Some(busy.filter_map(|(_, ticks)| ticks.parse::<u64>().ok()).sum::<u64>())
            };
        let ticks = text.lines().filter_map(of_core).sum();
        Some(Duration::from_secs(ticks) / rustix::param::clock_ticks_per_second() as u32)
    }
    #[cfg(not(target_os = "linux"))]
    None
}

/// Whether a group has a process that can still do something, by a reading no older than `age`.
/// Zombies do not count: a container's first process may reap them late, or never.
pub(in crate::shell) fn is_running(group: Group, age: Duration) -> bool {
    /// When it was read, and the groups that had nothing but zombies.
    static READING: Mutex<Option<(Instant, FxHashSet<i32>)>> = Mutex::new(None);
    /// A long list of processes is read seldom.
    const COST_TO_AGE: u32 = 30;

    if !group.is_alive() {
        return false;
    }
    let mut reading = READING.lock();
    reading.take_if(|(read, _)| read.elapsed() >= age);
    let (_, dead) = reading.get_or_insert_with(|| {
        let began = Instant::now();
        let (mut dead, mut living) = (FxHashSet::default(), FxHashSet::default());
        for stat in ids_in("/proc").filter_map(|pid| stat(&pid.to_string())) {
            // A process reads as a zombie once its first thread has ended, though others may go on.
            if stat.state == 'Z' && stat.threads == 1 { &mut dead } else { &mut living }
                .insert(stat.group);
        }
        (began + began.elapsed() * COST_TO_AGE, &dead - &living)
    });
    !dead.contains(&group.id())
}
