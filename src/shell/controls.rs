//! The running jobs, as the user can reach them: stop, restart and Ctrl-Z.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, PipeReader};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;

use super::guardian::Guardian;
use super::unix::{ProcessGroup, Signal, most_starting};
use crate::branch::Handle;
use crate::event::{Id, Kind, Time};
use crate::process::Tree;
use crate::process::inside::{Home, Inbox, Surroundings, Writer};

/// How old a reading of the system's processes may be, while jobs are waited for to end.
const FRESH: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    Stop,
    Restart,
}

pub(crate) struct Controls {
    pub guardian: Option<Guardian>,
    state: Mutex<State>,
    /// Held for writing while the jobs are told to stop or go on, so that none starts unseen.
    starting: RwLock<()>,
    /// One is held to start a job. A starting process has a copy of every pipe, so
    /// a crowd of them would keep those of finished jobs open.
    gates: Vec<Mutex<()>>,
    ordered: Notify,
}

#[derive(Default)]
struct State {
    /// By slot, from 0.
    running: Vec<Option<Arc<Process>>>,
    free: BTreeSet<usize>,
    orders: HashMap<Id, Order>,
    /// Groups that outlived their job.
    left_behind: Vec<ProcessGroup>,
    suspended: Duration,
    suspended_since: Option<Instant>,
}

/// One attempt's processes, from before they start.
pub(super) struct Process {
    pub lane: Option<Handle>,
    /// When it got its slot.
    pub since: Instant,
    pub born: Notify,
    /// Present while it is being sampled.
    pub tree: Mutex<Option<Tree>>,
    /// Present while the job's `FANVIEW_EVENTS` is read.
    inbox: Mutex<Option<(Inbox, JobLane)>>,
    /// From 0.
    slot: usize,
    group: Mutex<Life>,
    told_to_end: AtomicBool,
}

#[derive(Clone, Copy, PartialEq)]
enum Life {
    Unborn,
    Born(ProcessGroup),
    /// Told to end before it began, or over.
    Over,
}

/// The lane under which a job's own events nest, and when its attempt began.
struct JobLane(Id, Time);

impl Surroundings for JobLane {
    fn home_of(&mut self, _: Writer) -> Home {
        Home { lane: self.0.clone(), is_main: false, since: self.1 }
    }
}

impl Process {
    /// From now on, reads what the job appends to this file. The job creates that, so one that does not costs nothing.
    pub fn expect_events(&self, path: &Path) {
        if let Some((lane, id)) = self.lane.as_ref().and_then(|lane| Some((lane, lane.id()?))) {
            *self.inbox.lock() = Some((
                Inbox::new(path.into(), lane.sink().clone()),
                JobLane(id, lane.sink().now()),
            ));
        }
    }

    /// Returns whether the job has written any.
    pub fn read_events(&self) -> bool {
        self.inbox.lock().as_mut().is_some_and(|(inbox, lane)| {
            inbox.read(lane);
            inbox.is_used()
        })
    }

    pub fn read_last_events(&self) {
        let inbox = self.inbox.lock().take();
        inbox
            .and_then(|(inbox, mut lane)| inbox.close(&mut lane))
            .inspect(|warning| self.remark(warning));
    }

    pub fn signal(&self, signal: Signal) {
        let mut life = self.group.lock();
        match *life {
            Life::Born(group) => group.signal(signal),
            _ if signal == Signal::TERM || signal == Signal::KILL => *life = Life::Over,
            _ => {}
        }
    }

    /// Asks it to end. Whatever it then exits with, its work counts as undone.
    pub fn terminate(&self) {
        self.told_to_end.store(true, Ordering::Release);
        self.signal(Signal::TERM);
        self.signal(Signal::CONT);
    }

    pub fn was_told_to_end(&self) -> bool {
        self.told_to_end.load(Ordering::Acquire)
    }

    /// Whether it has exited and left no process that could still add to its output.
    pub fn is_wholly_over(&self) -> bool {
        matches!(*self.group.lock(), Life::Born(group) if group.has_exited() && !group.is_running(Duration::ZERO))
    }

    fn is_alive(&self) -> bool {
        matches!(*self.group.lock(), Life::Born(group) if group.is_alive())
    }

    /// Whether any of its processes can still do something.
    pub fn is_running(&self) -> bool {
        matches!(*self.group.lock(), Life::Born(group) if group.is_running(FRESH))
    }

    pub fn has_exited(&self) -> bool {
        matches!(*self.group.lock(), Life::Born(group) if group.has_exited())
    }

    /// Adds a line of fanview's own to the lane's output.
    pub fn remark(&self, text: &str) {
        let text = format!("fanview: {text}\n");
        self.tell(|branch| Kind::Output { branch: Some(branch), text, omitted: 0 });
    }

    pub fn tell(&self, kind: impl FnOnce(Id) -> Kind) {
        if let Some(lane) = &self.lane {
            lane.send(kind);
        }
    }
}

/// A job's place among those that run. Dropping it kills whatever has not been let go.
pub(super) struct Slot<'a> {
    controls: &'a Controls,
    pub process: Arc<Process>,
}

impl Slot<'_> {
    /// From 1.
    pub fn number(&self) -> usize {
        self.process.slot + 1
    }

    /// The job has ended by itself. What it left running is the user's, unless the run is stopped.
    pub fn let_go(&self) {
        let life = std::mem::replace(&mut *self.process.group.lock(), Life::Over);
        if let Life::Born(group) = life
            && group.is_alive()
        {
            let left_behind = &mut self.controls.state.lock().left_behind;
            left_behind.retain(|group| group.is_alive());
            left_behind.push(group);
        }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.process.signal(Signal::KILL);
        let slot = self.process.slot;
        self.controls.guardian.as_ref().inspect(|guardian| guardian.note(slot, None));
        let mut state = self.controls.state.lock();
        state.running[slot] = None;
        state.free.insert(slot);
    }
}

impl Controls {
    pub fn new(guardian: Option<Guardian>) -> Self {
        Self {
            guardian,
            state: Mutex::default(),
            starting: RwLock::default(),
            gates: (0..most_starting()).map(|_| Mutex::default()).collect(),
            ordered: Notify::new(),
        }
    }

    pub fn stop(&self, branch: Id) {
        self.order(branch, Order::Stop);
    }

    pub fn restart(&self, branch: Id) {
        self.order(branch, Order::Restart);
    }

    fn order(&self, branch: Id, order: Order) {
        self.state.lock().orders.insert(branch, order);
        self.ordered.notify_waiters();
    }

    /// Stops every job, or lets them go on. Their lanes show the pause.
    pub fn suspend(&self, suspended: bool) {
        let _no_starts = self.starting.write();
        let mut state = self.state.lock();
        let since = std::mem::replace(&mut state.suspended_since, suspended.then(Instant::now));
        state.suspended += since.map_or(Duration::ZERO, |since| since.elapsed());
        for process in state.running.iter().flatten() {
            // Not SIGTSTP, which a group with no terminal ignores.
            process.signal(if suspended { Signal::STOP } else { Signal::CONT });
            process.tell(
                |branch| if suspended { Kind::Pause { branch } } else { Kind::Resume { branch } },
            );
        }
    }

    /// For a run that was interrupted: ends what finished jobs left running.
    pub fn end_left_behind(&self, grace: Duration) {
        let (mut groups, began) =
            (std::mem::take(&mut self.state.lock().left_behind), Instant::now());
        for group in &groups {
            group.signal(Signal::TERM);
        }
        while !groups.is_empty() && began.elapsed() < grace {
            std::thread::sleep(Duration::from_millis(10));
            groups.retain(|&group| group.is_running(FRESH));
        }
        for group in groups {
            group.signal(Signal::KILL);
        }
    }

    pub(super) fn take_slot(&self, lane: Option<Handle>) -> Slot<'_> {
        let mut state = self.state.lock();
        let slot = state.free.pop_first().unwrap_or_else(|| {
            state.running.push(None);
            state.running.len() - 1
        });
        let process = Arc::new(Process {
            lane,
            since: Instant::now(),
            born: Notify::new(),
            tree: Mutex::default(),
            inbox: Mutex::default(),
            slot,
            group: Mutex::new(Life::Unborn),
            told_to_end: false.into(),
        });
        state.running[slot] = Some(process.clone());
        Slot { controls: self, process }
    }

    pub(super) fn running(&self) -> usize {
        let state = self.state.lock();
        state.running.len() - state.free.len()
    }

    /// The jobs that have a process, each with its group. None while the run is suspended.
    pub(super) fn born(&self) -> Vec<(i32, Arc<Process>)> {
        let state = self.state.lock();
        let running = state.running.iter().flatten().filter(|_| state.suspended_since.is_none());
        // One whose lock is taken is just being started.
        let with_group = |process: &Arc<Process>| match *process.group.try_lock()? {
            Life::Born(group) => Some((group.id(), process.clone())),
            _ => None,
        };
        running.filter_map(with_group).collect()
    }

    /// The first process of a running job.
    pub fn process_of(&self, branch: &Id) -> Option<i32> {
        let is_its =
            |process: &Process| process.lane.as_ref().and_then(Handle::id).as_ref() == Some(branch);
        self.born().into_iter().find(|(_, process)| is_its(process)).map(|(pid, _)| pid)
    }

    pub(super) fn any_alive_but(&self, own: &Process) -> bool {
        let others: Vec<_> = self.state.lock().running.iter().flatten().cloned().collect();
        others.iter().any(|other| !std::ptr::eq(&raw const **other, own) && other.is_alive())
    }

    /// `None` if the process has been told to end already.
    pub(super) fn spawn(
        &self,
        process: &Process,
        arguments: &[Vec<u8>],
        events: &Path,
    ) -> io::Result<Option<(ProcessGroup, [PipeReader; 2])>> {
        let _gate = self.gates[process.slot % self.gates.len()].lock();
        let mut starting = self.starting.read();
        while self.state.lock().suspended_since.is_some() {
            parking_lot::RwLockReadGuard::unlocked(&mut starting, || {
                std::thread::sleep(Duration::from_millis(10));
            });
        }
        let mut life = process.group.lock();
        let announce = |pipe: &PipeReader| {
            self.guardian.as_ref().inspect(|guardian| guardian.expect(process.slot, pipe));
        };
        let spawned = (*life == Life::Unborn)
            .then(|| ProcessGroup::spawn(arguments, events, announce))
            .transpose()?;
        if let Some((group, _)) = spawned {
            *life = Life::Born(group);
            process.born.notify_one();
            self.guardian.as_ref().inspect(|guardian| guardian.note(process.slot, Some(group)));
        }
        Ok(spawned)
    }

    pub(super) fn take_order(&self, branch: Option<&Id>) -> Option<Order> {
        self.state.lock().orders.remove(branch?)
    }

    pub(super) async fn next_order(&self, branch: Option<&Id>) -> Order {
        loop {
            let ordered = self.ordered.notified();
            match self.take_order(branch) {
                Some(order) => return order,
                None => ordered.await,
            }
        }
    }

    /// Sleeps for `length`, not counting time in which the run is suspended.
    pub(super) async fn sleep(&self, length: Duration) {
        let clock = |since: Instant| {
            let state = self.state.lock();
            let until = state.suspended_since.unwrap_or_else(Instant::now);
            (until.saturating_duration_since(since), state.suspended)
        };
        let began = Instant::now();
        let (_, suspended_before) = clock(began);
        loop {
            let (elapsed, suspended) = clock(began);
            match length
                .saturating_add(suspended.saturating_sub(suspended_before))
                .checked_sub(elapsed)
            {
                Some(left) if !left.is_zero() => tokio::time::sleep(left).await,
                _ => return,
            }
        }
    }
}
