//! A job's processes as a tree, with what each is doing at this moment. It is for telling why a job hangs.

use rustc_hash::FxHashMap;

use super::procfs::{self, Doing, Stat};

const MOST_SHOWN: usize = 64;

/// A line for `root` and each of its descendants. Arguments are left out, since they may be secrets.
pub(crate) fn inspect(root: i32) -> Vec<String> {
    let all: FxHashMap<i32, Stat> = procfs::ids_in("/proc")
        .filter_map(|pid| Some((pid, procfs::stat(&pid.to_string())?)))
        .collect();
    let mut children = FxHashMap::<i32, Vec<i32>>::default();
    for (&pid, stat) in &all {
        // An orphan has lost its parent, but is still in the job's process group.
        let is_orphan = stat.group == root
            && pid != root
            && all.get(&stat.parent).is_none_or(|parent| parent.group != root);
        children.entry(if is_orphan { root } else { stat.parent }).or_default().push(pid);
    }
    let (mut lines, mut pending) = (Vec::new(), vec![(root, 0)]);
    while let Some((pid, depth)) = pending.pop().filter(|_| lines.len() < MOST_SHOWN) {
        let Some(stat) = all.get(&pid) else { continue };
        let name = format!("{}{}", "  ".repeat(depth), stat.name);
        lines.push(format!("{pid:>7}  {name:<20}  {}", in_words(pid, stat)));
        let mut inside = children.remove(&pid).unwrap_or_default();
        inside.sort_unstable();
        pending.extend(inside.into_iter().rev().map(|child| (child, depth + 1)));
    }
    lines
}

/// What a process is doing, in words. If its threads do different things, the most informative is shown, in
/// the order of [`Doing`].
fn in_words(pid: i32, stat: &Stat) -> &'static str {
    let of_thread = |id: i32| {
        let folder = format!("{pid}/task/{id}");
        Some(procfs::doing(&folder, procfs::stat(&folder)?.state))
    };
    let doing = procfs::ids_in(&format!("/proc/{pid}/task")).take(256).filter_map(of_thread).min();
    match doing.unwrap_or_default() {
        _ if stat.state == 'T' => "stopped",
        _ if stat.state == 'D' => "waiting for a disk",
        Doing::Running => "computing",
        Doing::WaitingForLock => "waiting for a file lock",
        Doing::WaitingForChild => "waiting for a child",
        Doing::Sleeping => "sleeping",
        Doing::WaitingForInput if procfs::has_connection(pid) => "waiting for the network",
        Doing::WaitingForInput => "waiting for input or a timer",
        Doing::WaitingForPipe => "waiting on a pipe",
        Doing::WaitingForThread => "waiting for a lock or another thread",
        Doing::Exited => "exited",
        Doing::Unknown => "waiting",
    }
}
