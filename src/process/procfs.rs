//! What `/proc` tells of processes, threads and cores. Only Linux has it; elsewhere all is `None`.

use std::fs::{self, File};
use std::io::Read;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use crate::event::Text;

/// Reads a small file with no allocation, since a sample reads many.
fn with_text<T>(path: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    let mut bytes = [0; 1024];
    let length = File::open(path).ok()?.read(&mut bytes).ok()?;
    parse(&String::from_utf8_lossy(&bytes[..length]))
}

/// The ids in a folder such as `/proc`.
pub fn ids_in(folder: &str) -> impl Iterator<Item = i32> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

#[derive(Clone)]
pub struct Stat {
    /// The program's name, which the kernel cuts to 15 bytes.
    pub name: Text,
    pub state: char,
    pub parent: i32,
    pub group: i32,
    pub threads: u32,
    /// Whether this id belongs to a thread other than its process's main thread.
    pub is_thread: bool,
    /// The page faults of the children that the process has reaped. It is used only to notice that the
    /// process has reaped another child.
    pub reaped: u64,
    /// The resident memory, in bytes.
    pub memory: u64,
    /// The wait status of a process that has exited and is not yet reaped, if this user may know it.
    pub exit: Option<i32>,
}

/// Reads the `stat` file of a process or a thread. `thread` is its folder under `/proc`, such as `12` or
/// `12/task/13`.
pub fn stat(thread: &str) -> Option<Stat> {
    with_text(&format!("/proc/{thread}/stat"), |text| {
        // The fields follow the program's name, which may hold anything. proc(5) numbers them from 3.
        let (name, rest) = text.split_once('(')?.1.rsplit_once(") ")?;
        let fields: smallvec::SmallVec<[_; 52]> = rest.trim_end().split(' ').collect();
        let number = |field: usize| fields.get(field - 3)?.parse::<i64>().ok();
        let state = fields[0].chars().next()?;
        Some(Stat {
            name: name.into(),
            state,
            parent: number(4)? as i32,
            group: number(5)? as i32,
            threads: number(20)? as u32,
            is_thread: number(38)? == -1,
            reaped: number(11)? as u64,
            memory: number(24)? as u64 * rustix::param::page_size() as u64,
            exit: number(52).filter(|_| state == 'Z' && number(35) == Some(1)).map(|it| it as i32),
        })
    })
}

/// A process's command line. Only the first 64 KiB are read, which is enough to name the process.
pub fn command_line(pid: i32) -> Vec<String> {
    let mut bytes = Vec::new();
    File::open(format!("/proc/{pid}/cmdline"))
        .and_then(|file| file.take(64 << 10).read_to_end(&mut bytes))
        .ok();
    String::from_utf8_lossy(&bytes).split_terminator('\0').map(String::from).collect()
}

/// What a thread is doing. The variants are ordered from most to least informative, so the minimum over a
/// process's threads describes the process best.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doing {
    /// Computing, or waiting for a core.
    Running,
    /// Waiting for a file lock.
    WaitingForLock,
    /// Waiting for the network, for a terminal, or for any of several sources, as in `poll`.
    WaitingForInput,
    Sleeping,
    WaitingForPipe,
    WaitingForChild,
    /// Waiting for a lock in memory, or to be woken by another thread or process.
    WaitingForThread,
    Exited,
    /// Nothing can be told, as when the thread is just going to sleep or is in the middle of reading a
    /// disk.
    #[default]
    Unknown,
}

/// What a thread in this `state` is doing. For a sleeping thread, the name of the kernel function that it
/// sleeps in shows what it waits for.
pub fn doing(thread: &str, state: char) -> Doing {
    let waiting_for = |function: &str| {
        let is_any = |parts: &[&str]| parts.iter().any(|part| function.contains(part));
        [
            (is_any(&["lock_inode_wait", "setlk", "flock"]), Doing::WaitingForLock),
            (is_any(&["do_wait", "sigsuspend"]) && !is_any(&["futex"]), Doing::WaitingForChild),
            (is_any(&["nanosleep"]), Doing::Sleeping),
            (is_any(&["pipe_", "wait_for_partner"]), Doing::WaitingForPipe),
            (is_any(&["futex"]), Doing::WaitingForThread),
            (function != "0", Doing::WaitingForInput),
        ]
        .into_iter()
        .find_map(|(is_it, doing)| is_it.then_some(doing))
    };
    match state {
        'R' => Doing::Running,
        'S' => with_text(&format!("/proc/{thread}/wchan"), waiting_for).unwrap_or_default(),
        'Z' => Doing::Exited,
        _ => Doing::Unknown,
    }
}

/// The local port and the link in `/proc/PID/fd` of each TCP connection.
fn connections() -> Vec<(u16, String)> {
    let connection = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let port = u16::from_str_radix(fields.get(1)?.rsplit(':').next()?, 16).ok()?;
        // The states are "established" and "connecting".
        ["01", "02"]
            .contains(fields.get(3)?)
            .then_some((port, format!("socket:[{}]", fields.get(9)?)))
    };
    let tables = ["tcp", "tcp6"]
        .map(|table| fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default());
    tables.iter().flat_map(|table| table.lines().filter_map(connection)).collect()
}

fn has_open(pid: i32, is_wanted: impl Fn(&str) -> bool) -> bool {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    descriptors
        .filter_map(|it| it.path().read_link().ok())
        .any(|link| is_wanted(&link.to_string_lossy()))
}

pub fn has_connection(pid: i32) -> bool {
    let links: FxHashSet<_> = connections().into_iter().map(|(_, link)| link).collect();
    has_open(pid, |link| links.contains(link))
}

/// Which of these processes has a connection from this port.
pub fn owner_of_port(port: u16, mut pids: impl Iterator<Item = i32>) -> Option<i32> {
    let links: Vec<_> =
        connections().into_iter().filter(|it| it.0 == port).map(|it| it.1).collect();
    pids.find(|&pid| has_open(pid, |link| links.iter().any(|it| it == link)))
}

/// How long the cores that this process may use have been busy with any program. `None` under a CPU quota
/// that is smaller than those cores, since their busy time then says little about what fanview could use.
pub fn busy_time() -> Option<Duration> {
    #[cfg(target_os = "linux")]
    {
        let allowed = rustix::thread::sched_getaffinity(None)
            .ok()
            .filter(|set| set.count() == crate::system::cores::count())?;
        let text = fs::read_to_string("/proc/stat").ok()?;
        let of_core =
            |line: &str| {
                let mut fields = line.strip_prefix("cpu")?.split(' ');
                fields.next()?.parse().ok().filter(|&core| {
                    core < rustix::thread::CpuSet::MAX_CPU && allowed.is_set(core)
                })?;
                // The fourth and fifth fields are idle time. Those after the seventh are time stolen by a
                // hypervisor, and guest time that the first fields already include.
                let busy = fields.take(7).enumerate().filter(|(index, _)| ![3, 4].contains(index));
                Some(busy.filter_map(|(_, ticks)| ticks.parse::<u64>().ok()).sum::<u64>())
            };
        let ticks = text.lines().filter_map(of_core).sum();
        Some(Duration::from_secs(ticks) / rustix::param::clock_ticks_per_second() as u32)
    }
    #[cfg(not(target_os = "linux"))]
    None
}

/// Whether a process group that is known to exist has a process that is not a zombie. A scan of `/proc` up
/// to `age` old may be reused. Zombies do not count, because a container's first process may reap them late
/// or never.
pub fn is_running(group: i32, age: Duration) -> bool {
    /// The latest scan: the time from which its age counts, and the groups that had nothing but zombies.
    static READING: Mutex<Option<(Instant, FxHashSet<i32>)>> = Mutex::new(None);
    /// A scan's age starts to count only after this many times its duration, so that slow scans are rare.
    const COST_TO_AGE: u32 = 30;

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
    !dead.contains(&group)
}
