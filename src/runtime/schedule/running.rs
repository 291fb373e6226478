//! The loop that starts and polls a fan-out's branches. Handling a finished branch takes constant time,
//! however many branches there are.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures::Stream;
use tokio_util::sync::CancellationToken;

use super::door::Door;
use super::pool::Pool;
use super::queue::StartedBranch;
use super::slice::Slice;
use super::{Collect, Describe, Ending, Launch, Scheduler, Settings, StepLane, StepOutcome};
use crate::runtime::budget::Demand;
use crate::runtime::emit::{FanOutEmitter, OwnedLane};
use crate::runtime::{Interruption, TaskError};

/// The most branches that start before the woken branches are polled. Alternating keeps either kind of work
/// from starving the other.
const STARTS_PER_ROUND: u32 = 128;

pub enum Halt {
    Cancelled,
    Failed(Box<TaskError>),
}

/// A fan-out while it runs.
pub struct Running<'a, Item, Collector, F, More, Describer, Launcher> {
    pool: Pool<F, StartedBranch>,
    /// Present if the fan-out has an admission.
    door: Option<Box<Door<Item>>>,
    fan_out: &'a mut Scheduler<Item, Collector>,
    more: Option<Pin<&'a mut More>>,
    describe: &'a Describer,
    launch: Launcher,
    cancel: Option<&'a CancellationToken>,
    keep_going: bool,
    most_ahead: usize,
    starts_left: u32,
    /// Set once no more branches may start, with the reason. Branches that have already started go on.
    closed: Option<Interruption>,
    /// Whether the fan-out has failed or was cancelled, and its running branches are in their grace period.
    stopping: bool,
}

impl<'a, Item, T, Collector, F, More, Describer, Launcher>
    Running<'a, Item, Collector, F, More, Describer, Launcher>
where
    Collector: Collect<Item, T>,
    F: Future<Output = StepOutcome<T, Item>>,
    More: Stream<Item = Item>,
    Describer: Describe<Item>,
    Launcher: FnMut(Launch<Item>) -> F,
{
    pub fn new<E>(
        fan_out: &'a mut Scheduler<Item, Collector>,
        settings: &'a Settings<E>,
        door: Option<Box<Door<Item>>>,
        more: Option<Pin<&'a mut More>>,
        describe: &'a Describer,
        launch: Launcher,
    ) -> Self {
        let first_round = fan_out.queue.unstarted.len().min(STARTS_PER_ROUND as usize);
        Self {
            pool: Pool::with_capacity(first_round),
            fan_out,
            more,
            describe,
            door,
            closed: None,
            launch,
            cancel: settings.cancel.as_ref(),
            keep_going: settings.keep_going,
            most_ahead: settings.read_ahead,
            starts_left: STARTS_PER_ROUND,
            stopping: false,
        }
    }

    /// Ready when no branch runs and none can start, or when the fan-out must halt.
    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Halt>> {
        if let Some(Err(why)) = self.door.as_mut().map(|it| it.obey(cx, &mut self.fan_out.queue))
            && (self.more.is_some() || self.has_next())
        {
            self.close(why);
        }
        let mut slice = Slice::begin(self.fan_out.group.as_ref());
        loop {
            let Some(slot) = self.next_slot(cx) else {
                if self.pool.is_empty() && self.is_cancelled() && self.has_work_left() {
                    return Poll::Ready(Err(Halt::Cancelled));
                }
                self.announce_if(|_| true);
                let done = self.pool.is_empty() && self.more.is_none() && !self.has_next();
                return if done { Poll::Ready(Ok(())) } else { Poll::Pending };
            };
            if let Poll::Ready(outcome) = self.pool.poll(slot) {
                let started = self.pool.remove(slot);
                self.settle(started, outcome)?;
            }
            if slice.is_spent(self.fan_out.group.as_ref()) && self.has_work_left() {
                self.announce_if(FanOutEmitter::wait_is_noticeable);
                return Slice::give_way(cx);
            }
        }
    }

    fn has_work_left(&self) -> bool {
        !self.pool.is_empty()
            || self.more.is_some()
            || !self.fan_out.queue.is_empty()
            || self.has_next()
    }

    /// Whether a branch is yet to be launched before the fan-out ends or pauses.
    fn has_next(&self) -> bool {
        let queue = &self.fan_out.queue;
        self.door.as_ref().is_some_and(|door| door.has_branch())
            || self.closed.is_none() && !queue.unstarted.is_empty() && !queue.is_pausing()
    }

    fn is_cancelled(&self) -> bool {
        self.cancel.is_some_and(CancellationToken::is_cancelled)
    }

    /// The slot of a woken branch, or of one that has just been launched.
    #[inline]
    fn next_slot(&mut self, cx: &mut Context<'_>) -> Option<usize> {
        loop {
            if let Some(slot) = self.pool.next_due() {
                return Some(slot);
            }
            if self.starts_left > 0
                && let Some((started, item)) = self.admit(cx)
            {
                self.starts_left -= 1;
                let (index, lane) =
                    (started.index, StepLane(started.lane.as_ref().map(OwnedLane::share)));
                return Some(
                    self.pool.insert(started, || (self.launch)(Launch { index, item, lane })),
                );
            }
            let round_was_full = std::mem::replace(&mut self.starts_left, STARTS_PER_ROUND) == 0;
            self.fan_out.queue.trim();
            if !self.pool.gather(cx.waker()) && !round_was_full {
                return None;
            }
        }
    }

    #[inline]
    fn admit(&mut self, cx: &mut Context<'_>) -> Option<(StartedBranch, Item)> {
        if self.stopping || self.is_cancelled() {
            return None;
        }
        self.read_ahead(cx);
        if self.door.is_some() {
            return self.start_through_door(cx).or_else(|| self.proceed());
        }
        let Scheduler { queue, results, .. } = &mut *self.fan_out;
        if self.closed.is_none() && queue.can_start() && results.has_room(cx) {
            self.start()
        } else {
            self.proceed()
        }
    }

    /// Starts the first unstarted branch, and gives it a lane if anybody watches.
    #[allow(clippy::inline_always, reason = "copying its result costs a tenth of a branch's time")]
    #[inline(always)]
    fn start(&mut self) -> Option<(StartedBranch, Item)> {
        let Scheduler { queue, group, results } = &mut *self.fan_out;
        let (mut started, item) = queue.start()?;
        results.expect(started.index, &item);
        if let Some(group) = group {
            started.lane = Some(group.start_next(|| self.describe.label(started.index, &item)));
            let full = !queue.has_room();
            self.announce_if(|_| full);
        }
        Some((started, item))
    }

    #[inline(never)]
    fn start_through_door(&mut self, cx: &mut Context<'_>) -> Option<(StartedBranch, Item)> {
        let mut door = self.door.take()?;
        let Scheduler { queue, results, .. } = &mut *self.fan_out;
        let is_wanted = !door.has_branch()
            && self.closed.is_none()
            && queue.can_start()
            && results.has_room(cx);
        let passed = door.poll_limit(cx, is_wanted).map_ok(|own| {
            if let Some((started, item)) = self.start() {
                let backlog = self.fan_out.queue.unstarted.len();
                let demand = Demand { weights: self.describe.weights(&item), backlog };
                door.await_budget(own, demand, started, item);
            }
        });
        let passed = match passed {
            Poll::Ready(Err(why)) => Poll::Ready(Err(why)),
            _ => door.poll_budget(cx),
        };
        self.door = Some(door);
        let Poll::Ready(passed) = passed else { return None };
        passed.map_err(|why| self.close(why)).ok()
    }

    /// Lets a started branch take its next step.
    fn proceed(&mut self) -> Option<(StartedBranch, Item)> {
        let (mut started, item) = self.fan_out.queue.proceed()?;
        if let (Some(group), None) = (&mut self.fan_out.group, &started.lane) {
            // The branch has no lane because the run was paused under a different watcher, or with no
            // watcher.
            started.lane = Some(group.start_unannounced(self.describe.label(started.index, &item)));
        }
        Some((started, item))
    }

    #[inline]
    fn read_ahead(&mut self, cx: &mut Context<'_>) {
        let Scheduler { queue, group, results } = &mut *self.fan_out;
        while let Some(more) = &mut self.more
            && queue.unstarted.len() < self.most_ahead
            && let Poll::Ready(next) = more.as_mut().poll_next(cx)
        {
            match (next, &mut *group) {
                (None, _) => self.more = None,
                (Some(item), _) if results.knows(queue.given, &item) => queue.skip(),
                (Some(item), group) => {
                    if let Some(group) = group {
                        group.note_arrival(queue.unstarted.len());
                    }
                    queue.push(item);
                }
            }
        }
    }

    /// Shows every unstarted branch as queued, if `condition` holds.
    fn announce_if(&mut self, condition: impl FnOnce(&FanOutEmitter) -> bool) {
        let Scheduler { queue, group, .. } = &mut *self.fan_out;
        if let Some(group) = group
            && self.closed.is_none()
            && condition(group)
        {
            for ahead in group.announced()..queue.unstarted.len() {
                group.queue(self.describe.label(queue.position(ahead), &queue.unstarted[ahead]));
            }
        }
    }

    #[inline]
    fn settle(
        &mut self,
        started: StartedBranch,
        outcome: StepOutcome<T, Item>,
    ) -> Result<(), Halt> {
        let Scheduler { queue, results, .. } = &mut *self.fan_out;
        match outcome {
            StepOutcome::Done(value) => {
                queue.release(&started);
                results.succeeded(started.index, value);
            }
            StepOutcome::Failed(error) => {
                queue.release(&started);
                match *error {
                    TaskError::NodeError(error) if self.keep_going => {
                        results.failed(started.index, error)
                    }
                    // When a budget runs out, no more branches start, but the running ones may finish.
                    // Dropping them would waste calls that are already paid for.
                    TaskError::NodeError(ref error)
                        if let Some(why @ Interruption::NotStarted(_)) = error.downcast_ref() =>
                    {
                        self.close(why.clone());
                    }
                    _ if self.stopping => {}
                    _ => return Err(Halt::Failed(error)),
                }
            }
            StepOutcome::Next { .. } | StepOutcome::Pause(_) if self.stopping => {}
            StepOutcome::Next { item, takes_turns } => queue.requeue(started, item, takes_turns),
            StepOutcome::Pause(item) => queue.pause(started, item),
        }
        Ok(())
    }

    /// Cancels the branches that have not started. Each is first shown as queued, so that the watcher sees
    /// it as cancelled and does not miss it altogether.
    fn close(&mut self, why: Interruption) {
        self.announce_if(|_| true);
        self.closed.get_or_insert(why);
        self.more = None;
        if let Some(started) = self.door.as_mut().and_then(|door| door.clear()) {
            self.fan_out.queue.release(&started);
        }
        if let Some(group) = &mut self.fan_out.group {
            group.cancel_queued();
        }
    }

    /// Begins to stop the fan-out. Like `close`, but also cancels the branches that are between steps.
    pub fn stop(&mut self) {
        self.fan_out.queue.forget_lanes();
        self.close(Interruption::Cancelled);
        (self.stopping, self.cancel) = (true, None);
    }

    pub fn conclude(&mut self) -> Ending {
        if let Some(why) = self.closed.take() {
            return Ending::Stopped(why);
        }
        if self.fan_out.queue.is_pausing() {
            self.fan_out.queue.complete_pause();
            return Ending::Paused;
        }
        if let Some(group) = self.fan_out.group.take() {
            group.join();
        }
        Ending::Joined
    }
}
