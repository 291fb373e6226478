//! Keeps track of the running jobs, so that the user can stop one, restart one, or suspend all with Ctrl-Z.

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

/// While waiting for jobs to end, a scan of the system's processes is reused for this long.
const FRESH: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    Stop,
    Restart,
}

pub(crate) struct Controls {
    pub guardian: Option<Guardian>,
    state: Mutex<State>,
    /// Starting a job takes this lock for reading, and suspending or resuming takes it for writing.
    /// Otherwise a job could start in the middle of a suspension and miss its signal.
    starting: RwLock<()>,
    /// A job holds one of these locks while it starts, which limits how many start at once. Until it calls
    /// `exec`, a new process has a copy of every pipe, so many at once would keep the pipes of finished
    /// jobs open.
    gates: Vec<Mutex<()>>,
    ordered: Notify,
}

#[derive(Default)]
struct State {
    /// The job in each slot, indexed from 0.
    running: Vec<Option<Arc<Process>>>,
    free: BTreeSet<usize>,
    orders: HashMap<Id, Order>,
    /// Process groups that were still alive when their job ended.
    left_behind: Vec<ProcessGroup>,
    suspended: Duration,
    suspended_since: Option<Instant>,
}

/// The processes of one attempt. This value exists before the first of them is started.
pub(super) struct Process {
    pub lane: Option<Handle>,
    /// When the attempt got its slot.
    pub since: Instant,
    pub born: Notify,
    /// The measurements of the attempt's processes. Present while they are being sampled.
    pub tree: Mutex<Option<Tree>>,
    /// Present while the job's `FANVIEW_EVENTS` is read.
    inbox: Mutex<Option<(Inbox, JobLane)>>,
    /// The slot's index, from 0.
    slot: usize,
    group: Mutex<Life>,
    told_to_end: AtomicBool,
}

#[derive(Clone, Copy, PartialEq)]
enum Life {
    Unborn,
    Born(ProcessGroup),
    /// The attempt has ended, or was told to end before its process was started.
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
    /// Prepares to read the events that the job appends to the file at `path`. The job creates the file
    /// itself, so a job that writes no events costs no file.
    pub fn expect_events(&self, path: &Path) {
        if let Some((lane, id)) = self.lane.as_ref().and_then(|lane| Some((lane, lane.id()?))) {
            *self.inbox.lock() = Some((
                Inbox::new(path.into(), lane.sink().clone()),
                JobLane(id, lane.sink().now()),
            ));
        }
    }

    /// Reads the job's new events. Returns whether the job has created its events file.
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

    /// Asks the job to end. Its work then counts as not done, whatever status it exits with.
    pub fn terminate(&self) {
        self.told_to_end.store(true, Ordering::Release);
        self.signal(Signal::TERM);
        self.signal(Signal::CONT);
    }

    pub fn was_told_to_end(&self) -> bool {
        self.told_to_end.load(Ordering::Acquire)
    }

    /// Whether the job has exited and left no process that could still add to its output.
    pub fn is_wholly_over(&self) -> bool {
        matches!(*self.group.lock(), Life::Born(group) if group.has_exited() && !group.is_running(Duration::ZERO))
    }

    fn is_alive(&self) -> bool {
        matches!(*self.group.lock(), Life::Born(group) if group.is_alive())
    }

    /// Whether the job has any process left that is not a zombie.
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

/// A running job's slot. Dropping it kills the job's processes, unless `let_go` was called first.
pub(super) struct Slot<'a> {
    controls: &'a Controls,
    pub process: Arc<Process>,
}

impl Slot<'_> {
    /// The slot's number, from 1, as `{%}` gives it.
    pub fn number(&self) -> usize {
        self.process.slot + 1
    }

    /// To be called when the job has ended by itself. Processes that it left running are not killed, since
    /// the user may want them. They are remembered, so that an interrupted run can end them.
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

    /// Suspends or resumes every job, and shows the pause in their lanes.
    pub fn suspend(&self, suspended: bool) {
        let _no_starts = self.starting.write();
        let mut state = self.state.lock();
        let since = std::mem::replace(&mut state.suspended_since, suspended.then(Instant::now));
        state.suspended += since.map_or(Duration::ZERO, |since| since.elapsed());
        for process in state.running.iter().flatten() {
            // SIGSTOP is used because a process group with no terminal ignores SIGTSTP.
            process.signal(if suspended { Signal::STOP } else { Signal::CONT });
            process.tell(
                |branch| if suspended { Kind::Pause { branch } } else { Kind::Resume { branch } },
            );
        }
    }

    /// Ends the processes that finished jobs left running. To be called when the run was interrupted.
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

    /// The jobs whose process has started, each with its process group's id. Empty while the run is
    /// suspended.
    pub(super) fn born(&self) -> Vec<(i32, Arc<Process>)> {
        let state = self.state.lock();
        let running = state.running.iter().flatten().filter(|_| state.suspended_since.is_none());
        // A job holds this lock while it is being started. Such a job is skipped instead of waited for.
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

    /// Starts the job's process, first waiting while the run is suspended. Returns `None` if the job has
    /// already been told to end.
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
