//! The command's living processes, and which lane each belongs to.
//!
//! A process gets its own lane under its parent's lane. If the parent is only a wrapper, the process
//! becomes a step of the parent's lane instead.
//!
//! A process is "spoken for" while one of its ancestors reports lanes through `FANVIEW_EVENTS`. It then
//! gets no lane, because the reported lanes already describe its work, which must not count twice.

use std::process::ExitStatus;

use rustc_hash::{FxHashMap, FxHashSet};

use super::lane::{Activity, Children, GROUP, Origin, ProcessLane};
use super::naming::{Name, Role};
use super::system::{Handle, System};
use crate::event::{Branch, Event, Kind, Sink, Text, Time, Usage, WATCHED_COMMAND};
use crate::process::inside::{Home, Surroundings, Writer};
use crate::process::procfs::{self, Stat};

/// No chain of processes is followed further than this.
const DEEPEST: usize = 256;

struct Process {
    parent: i32,
    children: Vec<i32>,
    /// The kernel's name for the process, which changes at `exec`. It is empty while `name` is only
    /// provisional.
    known_as: Text,
    name: Name,
    lane: Option<u64>,
    /// When the process started, or when it was last seen to be spoken for.
    since: Time,
    handle: Option<Handle>,
}

pub(super) struct Family {
    pub system: Option<System>,
    sink: Sink,
    root: i32,
    /// The root process's lane. It is a main lane, so its children's lanes stand beside it and not inside
    /// it.
    main: u64,
    processes: FxHashMap<i32, Process>,
    lanes: FxHashMap<u64, ProcessLane>,
    /// The processes that have reported lanes through `FANVIEW_EVENTS` that are still open.
    reporting: FxHashSet<i32>,
    /// The CPU time of the lanes that have finished.
    counted: Time,
    events: Vec<Event>,
}

impl Family {
    pub fn new(
        system: Option<System>,
        sink: Sink,
        root: i32,
        program: &str,
        started: Time,
    ) -> Self {
        let (main, name) = (
            sink.reserve_ids(1),
            Name::of(root, program).unwrap_or_else(|| Name::provisional(program)),
        );
        let branch = Branch {
            label: Some(name.label.clone()),
            group: Some(WATCHED_COMMAND.into()),
            main: true,
            ..Branch::new(main)
        };
        let mut events = vec![Event { t: started, kind: Kind::Start(branch) }];
        let mut lane = ProcessLane::new(main, None, name.clone(), started);
        lane.members.push(root);
        lane.step(started, &name.program, &mut events);
        let process = Process {
            parent: 0,
            children: Vec::new(),
            known_as: Text::default(),
            name,
            lane: Some(main),
            since: started,
            handle: None,
        };
        let (processes, lanes) =
            (FxHashMap::from_iter([(root, process)]), FxHashMap::from_iter([(main, lane)]));
        let mut family = Self {
            system,
            sink,
            root,
            main,
            processes,
            lanes,
            reporting: FxHashSet::default(),
            counted: Time::ZERO,
            events,
        };
        family.send();
        family
    }

    pub fn send(&mut self) {
        if !self.events.is_empty() {
            self.sink.emit_all(self.events.drain(..));
        }
    }

    pub fn pids(&self) -> impl Iterator<Item = i32> {
        self.processes.keys().copied()
    }

    /// The first process of the lane with this number.
    pub fn head_of(&self, lane: u64) -> Option<i32> {
        self.lanes.get(&lane)?.members.first().copied()
    }

    /// Starts to follow each of these ids that belongs to the command. Each id comes with its start time.
    pub fn adopt(&mut self, ids: impl IntoIterator<Item = (i32, Time)>) {
        // Every process is registered before any gets a lane. Otherwise the first process of a pipeline
        // would look like the shell's only child, and become a step of the shell's lane.
        let met: Vec<_> =
            ids.into_iter().filter(|&(pid, started)| self.meet(pid, started)).collect();
        for (pid, started) in met {
            if !self.is_spoken_for(pid) && !self.processes[&pid].known_as.is_empty() {
                self.place(pid, started);
            }
        }
    }

    fn meet(&mut self, pid: i32, since: Time) -> bool {
        let is_new = |stat: &Stat| {
            !stat.is_thread && stat.state != 'Z' && !self.processes.contains_key(&pid)
        };
        let Some(stat) = procfs::stat(&pid.to_string()).filter(is_new) else { return false };
        let is_orphan = stat.parent == std::process::id() as i32;
        match self.processes.get_mut(&stat.parent) {
            Some(parent) => parent.children.push(pid),
            None if is_orphan => {}
            None => return false,
        }
        let (handle, name) =
            (self.system.as_ref().and_then(|system| system.watch(pid)), Name::of(pid, &stat.name));
        let known_as = if name.is_some() { stat.name.clone() } else { Text::default() };
        let mut name = name.unwrap_or_else(|| Name::provisional(&stat.name));
        // A process with the same label as its parent is a subshell, or a worker of a pool.
        if self.processes.get(&stat.parent).is_some_and(|parent| parent.name.label == name.label) {
            name.is_vague = true;
            name.label += if name.role == Role::Other { " worker" } else { "" };
        }
        self.processes.insert(
            pid,
            Process {
                parent: stat.parent,
                children: Vec::new(),
                known_as,
                since,
                name,
                lane: None,
                handle,
            },
        );
        true
    }

    /// The process and its ancestors, nearest first.
    fn lineage(&self, pid: i32) -> impl Iterator<Item = (i32, &Process)> {
        let entry = |pid| Some((pid, self.processes.get(&pid)?));
        std::iter::successors(entry(pid), move |(_, process)| entry(process.parent)).take(DEEPEST)
    }

    /// Whether an ancestor has reported lanes that are still open, while this process has none.
    fn is_spoken_for(&self, pid: i32) -> bool {
        !self.reporting.is_empty()
            && !self.reporting.contains(&pid)
            && (self.reporting.contains(&self.root)
                || self.lineage(pid).any(|(pid, _)| self.reporting.contains(&pid)))
    }

    /// A parent that was last seen in the middle of `exec` has no lane yet, or the name of its earlier program.
    /// Its child could then not tell that it is a wrapper.
    fn catch_up_with_parent(&mut self, pid: i32, t: Time) {
        let is_behind = |(_, it): &(i32, &Process)| it.lane.is_none() || it.name.is_vague;
        let Some((parent, since)) =
            self.lineage(pid).nth(1).filter(is_behind).map(|(id, it)| (id, it.since))
        else {
            return;
        };
        self.check(parent, t);
        let is_ready = self
            .processes
            .get(&parent)
            .is_some_and(|it| it.lane.is_none() && !it.known_as.is_empty());
        if is_ready && !self.is_spoken_for(parent) {
            self.place(parent, since);
        }
    }

    fn place(&mut self, pid: i32, t: Time) {
        self.catch_up_with_parent(pid, t);
        let Some(process) = self.processes.get(&pid).filter(|it| it.lane.is_none()) else { return };
        let (name, parent) = (process.name.clone(), self.processes.get(&process.parent));
        let around = self.lineage(pid).find_map(|(_, it)| it.lane).unwrap_or(self.main);
        let is_of_compiler = self
            .lineage(pid)
            .skip(1)
            .take_while(|(_, it)| it.lane == Some(around))
            .any(|(_, it)| it.name.role == Role::Compiler);
        let wrapper = parent.filter(|it| {
            it.lane.is_some()
                && (it.name.role == Role::Wrapper
                    || it.name.role == Role::Shell && around != self.main)
        });
        match wrapper.map(|it| it.children.clone()) {
            _ if is_of_compiler => self.join(pid, around, t, None),
            Some(children) if children.len() == 1 => self.join(pid, around, t, Some(name)),
            Some(children) => {
                // The wrapper turns out to run several children at once. An earlier child that was made a
                // step of the wrapper's lane now gets its own lane too.
                for sibling in children.into_iter().filter(|&it| it != pid) {
                    self.separate(sibling, around, t);
                }
                self.open(pid, around, t);
                self.name_after_children(pid, around);
            }
            None => self.open(pid, around, t),
        }
    }

    /// If the parent of `pid` is a shell with a vague name, renames the lane `id` after the programs that
    /// the shell runs at once.
    fn name_after_children(&mut self, pid: i32, id: u64) {
        let shell =
            self.lineage(pid).nth(1).map(|(_, shell)| shell).filter(|shell| shell.name.is_vague);
        let Some(shell) = shell else { return };
        let mut programs: Vec<_> = shell
            .children
            .iter()
            .take(4)
            .map(|child| self.processes[child].name.program.as_str())
            .collect();
        programs.dedup();
        let name = Name { label: programs.join(", ").into(), ..shell.name.clone() };
        if let Some(lane) = self.lanes.get_mut(&id).filter(|lane| lane.is_vague) {
            lane.rename(Name { is_vague: false, ..name }, &mut self.events);
        }
    }

    /// Makes a process a step of the lane `id`. If the lane's name is vague, `name` replaces it.
    fn join(&mut self, pid: i32, id: u64, t: Time, name: Option<Name>) {
        let (Some(process), Some(lane)) = (self.processes.get_mut(&pid), self.lanes.get_mut(&id))
        else {
            return;
        };
        process.lane = Some(id);
        lane.members.push(pid);
        lane.step(t, &process.name.program, &mut self.events);
        if let Some(name) = name.filter(|_| lane.name.is_vague) {
            lane.rename(name, &mut self.events);
        }
    }

    fn open(&mut self, pid: i32, around: u64, t: Time) {
        let is_orphan = self.lineage(pid).last().is_some_and(|(top, _)| top != self.root);
        let (Some(process), Some(outer)) = (self.processes.get(&pid), self.lanes.get_mut(&around))
        else {
            return;
        };
        let (id, t, parent) = (
            self.sink.reserve_ids(1),
            t.max(outer.started),
            (around != self.main).then(|| around.into()),
        );
        if !std::mem::replace(&mut outer.has_group, true) {
            // The group is opened a little early, since a child that is found later may have started before
            // this one.
            self.events.push(Event {
                t: (t - super::TICK * 4).max(outer.started),
                kind: Kind::dependent(Some(GROUP), parent.clone()),
            });
        }
        // The model does not count a lane as working while lanes inside it work. The main lane's children
        // are beside it and not inside it, so the main lane must be marked as waiting.
        if around == self.main {
            outer.set(t, Activity::Waiting, &mut self.events);
        }
        let branch = Branch {
            label: Some(process.name.label.clone()),
            group: Some(GROUP),
            parent,
            ..Branch::new(id)
        };
        self.events.push(Event { t, kind: Kind::Start(branch) });
        let mut lane = ProcessLane::new(id, Some(around), process.name.clone(), t);
        if is_orphan {
            lane.origin = Origin::Gone;
        } else if around != self.main && outer.name.role == Role::Other {
            lane.origin = Origin::Program;
        }
        lane.status_from = Some(pid);
        self.lanes.insert(id, lane);
        self.join(pid, id, t, None);
    }

    /// Moves a process and its descendants out of the lane `around`.
    fn separate(&mut self, pid: i32, around: u64, t: Time) {
        let Some(lane) = self.lanes.get(&around).filter(|lane| lane.members.contains(&pid)) else {
            return;
        };
        let (moved, stay): (Vec<_>, _) =
            lane.members.iter().partition(|&&member| self.lineage(member).any(|(it, _)| it == pid));
        if let Some(lane) = self.lanes.get_mut(&around) {
            lane.members = stay;
        }
        self.open(pid, around, t);
        let id = self.processes[&pid].lane.unwrap_or(around);
        for member in moved.into_iter().filter(|&it| it != pid) {
            self.join(member, id, t, Some(self.processes[&member].name.clone()));
        }
    }

    /// Notes that a process exited at `t`. A lane finishes with the last of its processes.
    pub fn exited(&mut self, pid: i32, t: Time) {
        let Some(process) = self.processes.remove(&pid) else { return };
        if let Some(parent) = self.processes.get_mut(&process.parent) {
            parent.children.retain(|&child| child != pid);
        }
        let Some(lane) = process.lane.and_then(|id| self.lanes.get_mut(&id)) else { return };
        if lane.status_from.take_if(|first| *first == pid).is_some() {
            lane.exit = process.handle.as_ref().and_then(|handle| handle.status(pid));
        }
        lane.members.retain(|&member| member != pid);
        lane.offer_name(&process.name, t - process.since, &mut self.events);
        let (id, is_over) = (lane.id, lane.members.is_empty());
        if let Some(lane) = is_over.then(|| self.lanes.remove(&id)).flatten() {
            let usage = lane.usage(t);
            self.counted += usage.cpu;
            if let Some(parent) = lane.parent.and_then(|parent| self.lanes.get_mut(&parent)) {
                parent.settle_until(t);
            }
            lane.finish(t, usage, &mut self.events);
        }
    }

    /// Gives a lane to each process that can now have one. Then samples the lanes that are due, and notes
    /// whether each is working or waiting.
    pub fn sample(&mut self, now: Time) {
        let mut unplaced: Vec<_> = self
            .processes
            .iter()
            .filter(|(_, it)| it.lane.is_none())
            .map(|(&pid, _)| pid)
            .collect();
        unplaced.sort_unstable();
        for pid in unplaced {
            let is_spoken_for = self.is_spoken_for(pid);
            if !is_spoken_for {
                self.check(pid, now);
            }
            match self.processes.get_mut(&pid) {
                Some(process) if is_spoken_for => process.since = now,
                Some(&mut Process { since, ref known_as, .. }) if !known_as.is_empty() => {
                    self.place(pid, since)
                }
                _ => {}
            }
        }
        let mut children = FxHashMap::<u64, Children>::default();
        for lane in self.lanes.values() {
            let around = children.entry(lane.parent.unwrap_or(0)).or_default();
            around.open += 1;
            around.working += usize::from(lane.activity != Activity::Waiting);
        }
        let due: Vec<_> = self
            .lanes
            .values()
            .filter(|lane| lane.is_due(now))
            .map(|lane| (lane.id, lane.members.clone()))
            .collect();
        for (id, members) in due {
            for &pid in &members {
                self.check(pid, now);
            }
            let reports = members.iter().any(|pid| self.reporting.contains(pid));
            let is_spoken_for = if reports {
                id == self.main
            } else {
                members.first().is_some_and(|&pid| self.is_spoken_for(pid))
            };
            let (inside, is_main) =
                (children.get(&id).copied().unwrap_or_default(), id == self.main);
            let Some(lane) = self.lanes.get_mut(&id) else { continue };
            let (since, activity) = match lane.sample(now, inside) {
                (since, _) if is_spoken_for => (since, Activity::Waiting),
                // This lane need not be marked as waiting. The lanes inside it already keep its time from
                // counting as work, and they show what it waits for.
                (since, _) if !is_main && (inside.working > 0 || reports) => {
                    (since, Activity::Working)
                }
                sampled => sampled,
            };
            lane.set(since, activity, &mut self.events);
        }
    }

    /// Checks whether a process has called `exec`, or has exited without a handle to report that.
    fn check(&mut self, pid: i32, now: Time) {
        let stat =
            procfs::stat(&pid.to_string()).filter(|stat| stat.state != 'Z' || stat.threads > 1);
        let Some(process) = self.processes.get_mut(&pid) else { return };
        match stat {
            None if process.handle.is_none() && pid != self.root => self.exited(pid, now),
            Some(stat)
                if stat.name != process.known_as
                    && let Some(name) = Name::of(pid, &stat.name) =>
            {
                (process.known_as, process.name) = (stat.name, name.clone());
                if let Some(lane) = process.lane.and_then(|id| self.lanes.get_mut(&id)) {
                    lane.step(now, &name.program, &mut self.events);
                    if lane.name.is_vague || lane.members[0] == pid && lane.name.role != Role::Shell
                    {
                        lane.rename(name, &mut self.events);
                    }
                }
            }
            _ => {}
        }
    }

    /// Finishes every lane, now that the command has exited with this status and `cpu` time in all.
    pub fn end(&mut self, t: Time, status: Option<ExitStatus>, cpu: Time) {
        let mut lanes: Vec<_> = self.lanes.drain().map(|(_, lane)| lane).collect();
        lanes.sort_by_key(|lane| std::cmp::Reverse(lane.id));
        for mut lane in lanes {
            let mut usage = lane.usage(t);
            if lane.id == self.main {
                // CPU time that no finished lane accounts for, such as that of very brief processes, goes
                // to the command's own lane.
                (lane.exit, usage) =
                    (status, Usage { cpu: (cpu - self.counted).max(Time::ZERO), ..usage });
            } else {
                let text = "fanview: it was still running when the command exited\n".into();
                self.events.push(Event {
                    t,
                    kind: Kind::Output { branch: Some(lane.id.into()), text, omitted: 0 },
                });
            }
            lane.finish(t, usage, &mut self.events);
        }
        self.send();
    }
}

impl Surroundings for Family {
    fn home_of(&mut self, writer: Writer) -> Home {
        let pid = writer.unwrap_or(self.root);
        if self.processes.get(&pid).is_none_or(|process| process.lane.is_none())
            && self.system.is_some()
        {
            // The writer and its ancestors may be too young to have been registered, so they are adopted
            // now.
            let above = std::iter::successors(Some(pid), |pid| {
                Some(procfs::stat(&pid.to_string())?.parent)
            });
            let unmet: Vec<_> =
                above.take_while(|pid| !self.processes.contains_key(pid)).take(8).collect();
            let started = self.sink.now() - super::TICK * 2;
            self.adopt(unmet.into_iter().rev().map(|pid| (pid, started)));
            self.place(pid, started);
        }
        // Send pending events now, so that a lane has started before any of the writer's events names it as
        // parent.
        self.send();
        let lane = self.processes.get(&pid).and_then(|process| process.lane).unwrap_or(self.main);
        Home {
            lane: lane.into(),
            is_main: lane == self.main,
            since: self.lanes.get(&lane).map_or(Time::ZERO, |lane| lane.started),
        }
    }

    fn reports(&mut self, writer: Writer, t: Time, has_open: bool) {
        // The lanes of an unknown writer count as the root process's.
        let pid = writer.filter(|pid| self.processes.contains_key(pid)).unwrap_or(self.root);
        if has_open {
            self.reporting.insert(pid)
        } else {
            self.reporting.remove(&pid)
        };
        let id = self.processes.get(&pid).and_then(|process| process.lane).unwrap_or(self.main);
        match self.lanes.get_mut(&id) {
            Some(lane) if has_open && id == self.main => {
                lane.set(t, Activity::Waiting, &mut self.events)
            }
            Some(lane) => lane.settle_until(t),
            None => {}
        }
    }
}
