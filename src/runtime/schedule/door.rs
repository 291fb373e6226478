//! Waits for the admission of a fan-out's next branch, and applies the watcher's commands to the fan-out.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures::FutureExt;
use futures::future::{BoxFuture, Fuse};
use tokio::sync::mpsc::UnboundedReceiver;

use super::admission::{Admission, Admitted};
use super::queue::{Queue, StartedBranch};
use crate::runtime::Interruption;
use crate::runtime::budget::{Demand, Permit};
use crate::runtime::emit::{FanOutEmitter, OwnedLane, Scoped, Steer};

type Passing<T> = BoxFuture<'static, Result<T, Interruption>>;

pub struct Door<Item> {
    admission: Arc<Admission>,
    orders: Option<UnboundedReceiver<Steer>>,
    /// Completes when the fan-out is drained or its budget is closed.
    closing: Fuse<BoxFuture<'static, Interruption>>,
    /// The wait for the fan-out's own limit, during which the next branch is still queued.
    awaiting_limit: Option<Passing<Permit>>,
    /// The wait for the shared budget, during which the branch counts as started and is drawn as waiting.
    awaiting_budget: Option<(Passing<Admitted>, StartedBranch, Item)>,
}

impl<Item> Door<Item> {
    pub fn new(admission: Arc<Admission>, group: Option<&FanOutEmitter>) -> Self {
        // A graph that was paused during a hold would otherwise stay held when it resumes. If the watcher
        // still wants the hold, `subscribe` below sends that command again.
        admission.own.release();
        group.inspect(|group| admission.report_to(group));
        let orders = group.and_then(|group| Some(group.parent().remote.as_ref()?.subscribe()));
        let watched = admission.clone();
        let closing = async move { watched.closed().await }.boxed().fuse();
        Self { admission, orders, closing, awaiting_limit: None, awaiting_budget: None }
    }

    pub fn has_branch(&self) -> bool {
        self.awaiting_budget.is_some()
    }

    /// Polls the wait for the fan-out's own limit. If no start `is_wanted`, the wait is dropped. Left
    /// unpolled, it would stay first in the limit's queue and block the retries behind it.
    pub fn poll_limit(
        &mut self,
        cx: &mut Context<'_>,
        is_wanted: bool,
    ) -> Poll<Result<Permit, Interruption>> {
        if !is_wanted {
            self.awaiting_limit = None;
            return Poll::Pending;
        }
        let admission = &self.admission;
        let passing = self.awaiting_limit.get_or_insert_with(|| {
            let admission = admission.clone();
            async move { admission.pass_own_limit().await }.boxed()
        });
        let passed = ready!(passing.poll_unpin(cx));
        self.awaiting_limit = None;
        Poll::Ready(passed)
    }

    pub fn await_budget(
        &mut self,
        own: Permit,
        demand: Demand,
        started: StartedBranch,
        item: Item,
    ) {
        let (admission, lane) =
            (self.admission.clone(), started.lane.as_ref().map(OwnedLane::share));
        let passing = async move { admission.pass_budget(Some(own), demand).await };
        self.awaiting_budget = Some((Scoped::new(lane, passing).boxed(), started, item));
    }

    pub fn poll_budget(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(StartedBranch, Item), Interruption>> {
        let Some((passing, started, _)) = &mut self.awaiting_budget else { return Poll::Pending };
        self.admission.prepare(started.index, ready!(passing.poll_unpin(cx))?);
        self.awaiting_budget
            .take()
            .map_or(Poll::Pending, |(_, started, item)| Poll::Ready(Ok((started, item))))
    }

    /// Ends both waits, and returns the branch that was waiting for the budget, if any.
    pub fn clear(&mut self) -> Option<StartedBranch> {
        self.awaiting_limit = None;
        self.awaiting_budget.take().map(|(_, started, _)| started)
    }

    /// Applies the watcher's pending commands. Returns an error, one time only, when the fan-out has been
    /// drained or its budget closed, so that no more branches may start.
    pub fn obey(
        &mut self,
        cx: &mut Context<'_>,
        queue: &mut Queue<Item>,
    ) -> Result<(), Interruption> {
        let own = &self.admission.own;
        while let Some(Poll::Ready(Some(steer))) = self.orders.as_mut().map(|it| it.poll_recv(cx)) {
            let limit = own.current_limit().unwrap_or(queue.open_branches);
            // A step is a fifth of the higher limit, so that a raise and a lowering undo each other.
            let (limit, factor) = match steer {
                Steer::Raise => (limit + (limit / 4).max(1), 1.25),
                Steer::Lower => (limit.saturating_sub((limit / 5).max(1)).max(1), 0.8),
                Steer::Hold(held) => {
                    if held {
                        own.hold()
                    } else {
                        own.release()
                    }
                    continue;
                }
                Steer::Drain => {
                    own.close_because("the run was told to stop");
                    continue;
                }
            };
            own.step_to(limit, factor);
            queue.limit = limit;
        }
        if let Poll::Ready(why) = self.closing.poll_unpin(cx) { Err(why) } else { Ok(()) }
    }
}
