//! What the whole machine is doing, for all the jobs to share. Only Linux tells.

use std::fs;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::unix::Group;
use crate::cores;

const FRESH: Duration = Duration::from_millis(50);
/// Some 30 times what it takes to read one, so that a long list of processes is read seldom.
const FRESH_PER_GROUP: Duration = Duration::from_micros(500);

/// A reading, and when it goes stale.
type Shared<T> = Mutex<Option<(Instant, T)>>;

fn sysconf(name: libc::c_int) -> u32 {
    // SAFETY: it touches no memory of ours.
    unsafe { libc::sysconf(name) }.max(1) as u32
}

/// How many threads of any program, this one aside, want a core now.
fn runnable() -> u32 {
    static READING: Shared<u32> = Mutex::new(None);
    let read = || -> Option<u32> {
        fs::read_to_string("/proc/loadavg").ok()?.split([' ', '/']).nth(3)?.parse().ok()
    };
    let mut reading = READING.lock();
    reading.take_if(|(stale, _)| *stale <= Instant::now());
    reading.get_or_insert_with(|| (Instant::now() + FRESH, read().unwrap_or(0))).1.saturating_sub(1)
}

pub(super) fn threads_per_core() -> f32 {
    static ONLINE: LazyLock<u32> = LazyLock::new(|| sysconf(libc::_SC_NPROCESSORS_ONLN));
    runnable() as f32 / *ONLINE as f32
}

/// Whether more threads want a core than this program can have.
pub(super) fn is_crowded() -> bool {
    runnable() > cores::count()
}

/// The CPU time of a running group's processes, and of the children that they have waited for.
pub(super) fn cpu_time(group: Group) -> Duration {
    look_at(group).unwrap_or_default().cpu
}

/// Zombies do not count: a container's first process may reap them late, or never.
pub(super) fn is_running(group: Group) -> bool {
    group.is_alive() && look_at(group).is_none_or(|seen| seen.living)
}

/// The same from a new reading.
pub(super) fn is_running_now(group: Group) -> bool {
    group.is_alive() && {
        *PROCESSES.lock() = None;
        is_running(group)
    }
}

static PROCESSES: Shared<FxHashMap<i32, Seen>> = Mutex::new(None);

#[derive(Clone, Copy, Default)]
struct Seen {
    cpu: Duration,
    living: bool,
}

/// `None` also for a group that is newer than the reading.
fn look_at(group: Group) -> Option<Seen> {
    let mut reading = PROCESSES.lock();
    reading.take_if(|(stale, _)| *stale <= Instant::now());
    let (_, by_group) = reading.get_or_insert_with(|| {
        let mut by_group = FxHashMap::<_, Seen>::default();
        let folders = fs::read_dir("/proc").into_iter().flatten().flatten();
        for (group, process) in folders.filter_map(|folder| read_process(&folder)) {
            let seen = by_group.entry(group).or_default();
            seen.cpu += process.cpu;
            seen.living |= process.living;
        }
        (Instant::now() + FRESH.max(FRESH_PER_GROUP * by_group.len() as u32), by_group)
    });
    by_group.get(&group.id()).copied()
}

/// Returns its group too.
fn read_process(folder: &fs::DirEntry) -> Option<(i32, Seen)> {
    let pid: u32 = folder.file_name().to_str()?.parse().ok()?;
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // The fields follow the program's name, which may hold anything.
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').take(18).collect();
    let (threads, times, group, state) = (*fields.get(17)?, &fields[11..15], fields[2], fields[0]);
    let ticks = times.iter().filter_map(|ticks| ticks.parse::<u64>().ok()).sum();
    let cpu = Duration::from_secs(ticks) / sysconf(libc::_SC_CLK_TCK);
    // A process reads as a zombie once its first thread has ended, though others may go on.
    Some((group.parse().ok()?, Seen { cpu, living: state != "Z" || threads != "1" }))
}
