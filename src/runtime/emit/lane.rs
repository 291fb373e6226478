//! Sends the events of one branch. They are sent under the lane's lock, which keeps them in order and
//! ensures that the lane finishes once and sends nothing afterwards.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Waker;

use futures::task::{ArcWake, AtomicWaker};

use super::names::Names;
use super::stall::{self, Readiness, Stall, Unreported};
use super::{Outcome, Remote, scope};
use crate::event::{Branch, Counters, Event, Id, Kind, Sink, Status, Text, Time};
use crate::runtime::lock;

/// A branch, a task's main lane, or the root that stands for the watched program itself.
#[derive(Debug)]
pub struct LaneEmitter {
    pub sink: Sink,
    /// Identifies the watched run. Each run has its own clock, so times from two runs must not be compared.
    pub(super) run: u64,
    /// The lane's id in events. The root has no id.
    number: Option<u64>,
    /// `None` for the root and for its direct children, because the root keeps no list of children.
    parent: Option<Arc<LaneEmitter>>,
    /// Carries the watcher's commands. Only the root has a remote, so only the outermost fan-outs obey
    /// them.
    pub remote: Option<Arc<Remote>>,
    pub(super) readiness: Readiness,
    pub(super) waker: AtomicWaker,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    phase: Phase,
    label: Text,
    latest: Time,
    stalls: Unreported,
    blocking_closures: i32,
    /// How many waits for something shared are open.
    contentions: u32,
    open_children: BTreeMap<u64, Arc<LaneEmitter>>,
    fan_out_names: Names,
}

#[derive(Debug, Default, Clone, Copy, PartialEq)]
enum Phase {
    Working,
    /// Queued, waiting or paused.
    #[default]
    Resting,
    Over(Status),
}

impl LaneEmitter {
    pub(super) fn root(sink: Sink, remote: Option<Arc<Remote>>) -> Arc<Self> {
        static RUNS: AtomicU64 = AtomicU64::new(0);
        let run = RUNS.fetch_add(1, Ordering::Relaxed);
        Arc::new(Self { remote, ..Self::new(sink, run, None, None, Text::default()) })
    }

    fn new(
        sink: Sink,
        run: u64,
        number: Option<u64>,
        parent: Option<Arc<Self>>,
        label: Text,
    ) -> Self {
        Self {
            remote: None,
            sink,
            run,
            number,
            parent,
            readiness: Readiness::new(),
            waker: AtomicWaker::new(),
            state: Mutex::new(State { label, ..State::default() }),
        }
    }

    /// Opens a lane under this one. `first` makes its first event, which is dated `t`. A lane with no
    /// `group` is a task's main lane.
    pub fn open_child(
        self: &Arc<Self>,
        label: Text,
        group: Option<Text>,
        t: Time,
        first: fn(Branch) -> Kind,
    ) -> OwnedLane {
        let number = self.sink.reserve_ids(1);
        let mut branch = Branch::new(number);
        branch.label = Some(label.clone());
        branch.main = group.is_none();
        branch.group = group;
        branch.parent = self.id();

        let parent = self.number.map(|_| self.clone());
        let child = Arc::new(Self::new(self.sink.clone(), self.run, Some(number), parent, label));
        let mut family = child.parent.as_ref().map(|parent| lock(&parent.state));
        let mut state = lock(&child.state);
        match &mut family {
            // A spawned branch can run on for a moment after it was reported as cancelled. A child that it
            // opens then starts out cancelled, and so sends no events.
            Some(family) if family.was_cancelled() => state.phase = family.phase,
            Some(family) => drop(family.open_children.insert(number, child.clone())),
            None => {}
        }
        child.send_locked(&mut state, t, first(branch));
        drop((state, family));
        OwnedLane(child)
    }

    pub fn sink(&self) -> &Sink {
        &self.sink
    }

    pub fn id(&self) -> Option<Id> {
        self.number.map(Id::Number)
    }

    pub fn label(&self) -> Text {
        lock(&self.state).label.clone()
    }

    pub fn is_child_of(&self, other: &Self) -> bool {
        self.run == other.run && self.parent.as_ref().and_then(|lane| lane.number) == other.number
    }

    /// Sends an event about this branch, now.
    pub fn send(&self, kind: impl FnOnce(Id) -> Kind) {
        if let Some(id) = self.id() {
            self.send_at(self.sink.now(), kind(id));
        }
    }

    pub(super) fn send_at(&self, t: Time, kind: Kind) {
        self.send_locked(&mut lock(&self.state), t, kind);
    }

    fn send_locked(&self, state: &mut State, t: Time, kind: Kind) {
        if matches!(state.phase, Phase::Over(_)) {
            return;
        }
        // Another thread may have read the clock later and still got the lock first.
        let t = t.max(state.latest);
        let stops_working = match &kind {
            Kind::Wait { .. } | Kind::Contend { .. } | Kind::Pause { .. } | Kind::Finish { .. } => {
                true
            }
            Kind::Retry { backoff, .. } => *backoff > Time::ZERO,
            _ => false,
        };
        if stops_working {
            let stall = state.stalls.take(t);
            self.send_stall(state, stall);
            state.stalls.restart(t);
        }
        match &kind {
            Kind::Start(_) | Kind::Step { .. } | Kind::Resume { .. }
                if state.phase == Phase::Resting =>
            {
                state.phase = Phase::Working;
                state.stalls.restart(t);
            }
            Kind::Wait { .. } | Kind::Contend { .. } | Kind::Pause { .. } => {
                state.phase = Phase::Resting
            }
            Kind::Finish { status, .. } => state.phase = Phase::Over(*status),
            Kind::Label { label, .. } => state.label.clone_from(label),
            _ => {}
        }
        state.latest = t;
        self.sink.emit_all([Event { t, kind }]);
    }

    fn send_stall(&self, state: &mut State, stall: Option<Stall>) {
        if let (Some(Stall { until, length }), Some(branch)) = (stall, self.id()) {
            self.send_locked(state, until, Kind::Stall { branch, length });
        }
    }

    /// Call this before each poll. It reports how long the branch waited between its wake and this poll.
    pub(super) fn begin_poll(&self, waker: &Waker) {
        self.waker.register(waker);
        if let Some((slept, ready)) = self.readiness.take() {
            self.report_wait(slept, ready);
        }
    }

    pub(super) fn report_wait(&self, slept: Time, since: Time) {
        let now = self.sink.now();
        let mut state = lock(&self.state);
        // While a lane has open children, the children report the stalls, so the lane does not count them
        // again.
        if state.phase == Phase::Working && state.open_children.is_empty() {
            for stall in state.stalls.add(slept, since, now) {
                self.send_stall(&mut state, stall);
            }
        }
    }

    /// Sends output of this branch. If the branch has finished, the text is sent as the program's own
    /// output, so that it is not lost.
    pub fn write(&self, text: &str) {
        let mut state = lock(&self.state);
        if matches!(state.phase, Phase::Over(_)) {
            self.sink.output(None, text);
        } else {
            self.sink.output(self.id().as_ref(), text);
            state.latest = self.sink.now();
        }
    }

    /// Ends the lane at `t`, unless it has ended.
    pub(super) fn finish(&self, Outcome(status, error): Outcome, mut t: Time) {
        let Some(number) = self.number else { return };
        let mut state = lock(&self.state);
        if matches!(state.phase, Phase::Over(_)) {
            return;
        }
        // A cancelled lane finishes its children first. Tokio drops an aborted task later, on another
        // thread, so the children would otherwise finish after their parent.
        while status == Status::Cancelled
            && let Some((_, child)) = state.open_children.pop_last()
        {
            drop(state);
            t = t.max(self.sink.now());
            child.finish(Outcome::CANCELLED, t);
            state = lock(&self.state);
        }
        let finish = Kind::Finish {
            branch: number.into(),
            status,
            error,
            counters: Counters::default(),
            abandoned: status != Status::Ok && state.blocking_closures > 0,
        };
        self.send_locked(&mut state, t, finish);
        drop(state);
        if let Some(parent) = &self.parent {
            lock(&parent.state).open_children.remove(&number);
        }
    }

    /// Adds `change` to the number of the branch's closures on the blocking pool, and returns the new
    /// number.
    pub(super) fn count_blocking(&self, change: i32) -> i32 {
        let mut state = lock(&self.state);
        state.blocking_closures += change;
        state.blocking_closures
    }

    /// Sends the event that opens or joins a fan-out under this lane. `kind` claims or releases the
    /// fan-out's name under the same lock, so a name cannot be reused before its join has been sent.
    pub(super) fn send_for_fan_out(&self, kind: impl FnOnce(&mut Names) -> Kind) {
        let mut state = lock(&self.state);
        let kind = kind(&mut state.fan_out_names);
        if !state.was_cancelled() {
            self.sink.emit(kind);
        }
    }
}

impl State {
    fn was_cancelled(&self) -> bool {
        self.phase == Phase::Over(Status::Cancelled)
    }
}

/// The lane acts as its branch's waker: it records when the branch became ready, then wakes the real waker.
impl ArcWake for LaneEmitter {
    fn wake_by_ref(lane: &Arc<Self>) {
        lane.readiness.woken_at(match scope::is_current(lane) {
            // The branch woke itself during its own poll, so it is ready as soon as that poll ends.
            Some(true) => Time::MIN,
            Some(false) => lane.sink.now(),
            None => stall::backdate(lane.run, lane.sink.now()),
        });
        lane.waker.wake();
    }
}

/// A guard that shows a branch as waiting, for something shared or for its fan-out's limit. Overlapping
/// waits of one branch are reported as a single wait.
pub struct Contention(Arc<LaneEmitter>);

impl Contention {
    pub fn begin(lane: Arc<LaneEmitter>, kind: fn(Id) -> Kind) -> Self {
        let contention = Self(lane);
        contention.count(1, kind);
        contention
    }

    fn count(&self, change: i32, kind: fn(Id) -> Kind) {
        let (lane, mut state) = (&self.0, lock(&self.0.state));
        let before = state.contentions;
        state.contentions = before.saturating_add_signed(change);
        if let Some(id) = lane.id().filter(|_| before.min(state.contentions) == 0) {
            lane.send_locked(&mut state, lane.sink.now(), kind(id));
        }
    }
}

impl Drop for Contention {
    fn drop(&mut self) {
        self.count(-1, |branch| Kind::Resume { branch });
    }
}

/// The one owner of a lane. Dropping it cancels a lane that has not finished.
#[derive(Debug)]
pub struct OwnedLane(Arc<LaneEmitter>);

impl OwnedLane {
    pub fn share(&self) -> Arc<LaneEmitter> {
        self.0.clone()
    }
}

impl Deref for OwnedLane {
    type Target = LaneEmitter;

    fn deref(&self) -> &LaneEmitter {
        &self.0
    }
}

impl Drop for OwnedLane {
    fn drop(&mut self) {
        if !matches!(lock(&self.0.state).phase, Phase::Over(_)) {
            self.0.finish(Outcome::CANCELLED, self.0.sink.now());
        }
    }
}
