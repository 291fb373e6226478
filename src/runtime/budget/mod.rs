//! Budgets: limits on concurrency, rate and cost that several fan-outs and plain calls can share.
//!
//! `ledger` decides whether a call may start now. `permit` waits until it may, and holds the call's part of
//! the budget while it runs. `quota` keeps rates and caps, and `tuner` adjusts an automatic limit.

mod ledger;
mod permit;
mod quota;
mod tuner;

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use ledger::{Ledger, Places};
pub(super) use permit::{Demand, Pass, Permit};
use quota::Quota;
pub use tuner::Learned;
use tuner::Tuner;
pub(super) use tuner::Verdict;

use super::branch::{self, Amount};
use super::emit::FanOutEmitter;
use super::error::BoxError;
use super::schedule::Attempt;
use super::{Interruption, NodeError, lock};
use crate::event::{Counters, Kind, Reason};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

/// Limits that many fan-outs and plain calls keep to together. Clones are the same budget.
///
/// Each attempt of a [fan-out that draws on the budget](crate::FanOut::budget) is one call, and so is each
/// [`run`](Self::run). Time spent waiting for the budget is drawn as a wait, and does not count towards a
/// timeout.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> anyhow::Result<()> {
/// let api = fanview::Budget::new().limit(16).per_second(50).units_per_minute("tokens", 90_000);
/// fanview::fan_out(["Why is the sky blue?", "Is it always?"])
///     .budget(&api)
///     .weight("tokens", |prompt| prompt.len() / 4 + 500)
///     .run(|_prompt| async {
///         fanview::branch::count("tokens", 130);
///         anyhow::Ok(())
///     })
///     .await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
pub struct Budget(Arc<Shared>);

#[derive(Default)]
struct Shared {
    ledger: Mutex<Ledger>,
    /// Tells the calls that wait first in line to look at the ledger again.
    changed: Notify,
    /// The queue of waiting calls. Tokio's mutex is fair, and the call that holds it is the next to start.
    line: tokio::sync::Mutex<()>,
    /// A separate queue for nested calls that borrow their enclosing call's place. In `line` they could
    /// deadlock behind a call that is waiting for that very place.
    borrowers_line: tokio::sync::Mutex<()>,
    closed: CancellationToken,
}

#[allow(clippy::return_self_not_must_use, reason = "each also changes the budget in place")]
impl Budget {
    /// A budget that allows anything.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets at most this many calls run at once. Zero is no limit.
    pub fn limit(self, limit: usize) -> Self {
        self.fix_limit(limit, Reason::Set);
        self
    }

    /// Finds how many calls to run at once, up to `most`. See
    /// [`FanOut::auto_limit`](crate::FanOut::auto_limit).
    pub fn auto_limit(self, most: usize) -> Self {
        self.change(|ledger| ledger.places = Places::Tuned(Tuner::new(most).into()));
        self
    }

    /// Starts at most this many calls in any second, evenly spaced.
    ///
    /// # Panics
    ///
    /// If `calls` is not above zero. The same holds for the other rates.
    pub fn per_second(self, calls: impl Amount) -> Self {
        self.with(Quota::of_calls(calls.to_f64(), SECOND))
    }

    /// Starts at most this many calls in any minute, evenly spaced.
    pub fn per_minute(self, calls: impl Amount) -> Self {
        self.with(Quota::of_calls(calls.to_f64(), MINUTE))
    }

    /// Lets calls use at most this much of the counter `unit` in any second.
    pub fn units_per_second(self, unit: &str, most: impl Amount) -> Self {
        self.with(Quota::of_units(unit, most.to_f64(), Some(SECOND)))
    }

    /// Lets calls use at most this much of the counter `unit`, such as tokens, in any minute.
    ///
    /// When a call starts, it reserves its [weight](crate::FanOut::weight), or the mean use of earlier
    /// calls if it has no weight. The amount that it reports to [`branch::count`] then replaces the
    /// reservation.
    pub fn units_per_minute(self, unit: &str, most: impl Amount) -> Self {
        self.with(Quota::of_units(unit, most.to_f64(), Some(MINUTE)))
    }

    /// [Closes](Self::close) the budget when the next call would take the counter `unit`, such as cost,
    /// past `most`.
    pub fn cap(self, unit: &str, most: impl Amount) -> Self {
        self.with(Quota::of_units(unit, most.to_f64(), None))
    }

    /// Makes an automatic limit begin at what an earlier run had [learned](Self::learned).
    pub fn starting_from(self, learned: Learned) -> Self {
        self.change(|ledger| ledger.tuner().map(|tuner| tuner.start_from(learned)));
        self
    }

    /// What an automatic limit has found so far. `None` if the limit is not automatic, or no call has
    /// succeeded.
    pub fn learned(&self) -> Option<Learned> {
        lock(&self.0.ledger).tuner()?.learned()
    }

    /// Changes the limit while calls run. An automatic limit becomes fixed. Calls that are running go on.
    pub fn set_limit(&self, limit: usize) {
        self.fix_limit(limit, Reason::ByHand);
    }

    /// Starts no call until [`release`](Self::release).
    pub fn hold(&self) {
        self.change(|ledger| ledger.set_held(true));
    }

    /// Ends a [`hold`](Self::hold).
    pub fn release(&self) {
        self.change(|ledger| ledger.set_held(false));
    }

    /// Lets the running calls finish, and starts no more. The others end with [`Interruption::NotStarted`].
    pub fn close(&self) {
        self.close_because("the budget was closed");
    }

    /// Awaits one call, once the budget allows it.
    ///
    /// # Errors
    ///
    /// The call's own error, or [`Interruption::NotStarted`] if the budget is closed.
    pub fn run<T, E: Into<BoxError>, F: Future<Output = Result<T, E>>>(
        &self,
        call: F,
    ) -> impl Future<Output = Result<T, NodeError>> + use<T, E, F> {
        self.run_for(Counters::default(), call)
    }

    /// Like [`run`](Self::run), for a call that is expected to use this much of the counter `unit`.
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run).
    pub fn run_weighing<T, E: Into<BoxError>, F: Future<Output = Result<T, E>>>(
        &self,
        unit: &str,
        weight: f64,
        call: F,
    ) -> impl Future<Output = Result<T, NodeError>> + use<T, E, F> {
        self.run_for(Counters::from_iter([(unit.into(), weight)]), call)
    }

    fn run_for<T, E: Into<BoxError>, F: Future<Output = Result<T, E>>>(
        &self,
        weights: Counters,
        call: F,
    ) -> impl Future<Output = Result<T, NodeError>> + use<T, E, F> {
        // The current attempt is read before the future is first polled. If the future is spawned, it runs
        // in another task, where it could no longer find the call that encloses it.
        let (budget, around) = (self.clone(), Attempt::current());
        async move {
            let mut attempt = Attempt::current().or(around).unwrap_or_default();
            let demand = Demand { weights, ..Demand::default() };
            if let Some(lane) = branch::current() {
                lock(&budget.0.ledger).report_as_budget(lane.sink());
            }
            let permit = branch::waiting(budget.acquire(&demand, attempt.pass.as_deref())).await;
            let permit = permit.map_err(NodeError::of_call)?;
            permit.begin(&demand);
            let pass = Arc::new(Pass { permit, around: attempt.pass.take() });
            attempt.pass = Some(pass.clone());
            let result = attempt.scope(call).await.map_err(E::into);
            let verdict = result.as_ref().err().map(|error| Verdict::of_error(&**error, None));
            // Only the caller knows whether it will retry. Most callers that meet refusals do, so that is
            // assumed.
            pass.permit.end(verdict.unwrap_or(Verdict::Succeeded), true);
            result.map_err(NodeError::of_call)
        }
    }

    fn with(self, quota: Quota) -> Self {
        self.change(|ledger| ledger.quotas.push(quota));
        self
    }

    fn fix_limit(&self, limit: usize, reason: Reason) {
        self.change(|ledger| ledger.fix_limit(limit, reason));
    }

    /// Changes the limit in answer to a key press. If an automatic limit had found a pace for starts, that
    /// pace is multiplied by `factor`.
    pub(super) fn step_to(&self, limit: usize, factor: f64) {
        self.change(|ledger| ledger.step_to(limit, factor));
    }

    pub(super) fn close_because(&self, why: &str) {
        self.change(|ledger| ledger.close(why));
        self.0.closed.cancel();
    }

    /// Completes when the budget is closed.
    pub(super) async fn closed(&self) -> Interruption {
        self.0.closed.cancelled().await;
        lock(&self.0.ledger).closure().unwrap_or(Interruption::Cancelled)
    }

    /// Completes once the budget is held, if `held` is true, or once it is not held, if `held` is false.
    pub(super) async fn until_held(&self, held: bool) {
        loop {
            let changed = self.0.changed.notified();
            if lock(&self.0.ledger).held == held {
                return;
            }
            changed.await;
        }
    }

    /// How many calls may run at once, or `None` if there is no limit.
    pub(super) fn current_limit(&self) -> Option<usize> {
        lock(&self.0.ledger).limit()
    }

    pub(super) fn is_tuned(&self) -> bool {
        lock(&self.0.ledger).tuner().is_some()
    }

    /// Keeps an automatic limit at or below `most`, for a reason that the tuner cannot see in the calls
    /// themselves, such as a lack of memory.
    pub(crate) fn bound(&self, most: usize, reason: Reason) {
        self.change(|ledger| ledger.tuner().map(|tuner| tuner.bound(most, reason)));
    }

    /// Reports all later changes of this budget as changes to the fan-out's own limit.
    pub(super) fn report_as_limit_of(&self, group: &FanOutEmitter) {
        let parent = group.parent();
        lock(&self.0.ledger).report_as_limit_of(parent.sink(), group.name().clone(), parent.id());
    }

    /// Tells the watcher that the fan-out draws on this budget, and reports the budget's later changes
    /// there too.
    pub(super) fn report_as_budget_of(&self, group: &FanOutEmitter) {
        let (parent, ledger) = (group.parent(), &mut *lock(&self.0.ledger));
        let limit = ledger.report_as_budget(parent.sink()).into();
        parent.sink().emit(Kind::Limit {
            group: Some(group.name().clone()),
            parent: parent.id(),
            limit,
        });
    }

    fn change<T>(&self, change: impl FnOnce(&mut Ledger) -> T) -> T {
        let mut ledger = lock(&self.0.ledger);
        let changed = change(&mut ledger);
        ledger.report(Instant::now());
        drop(ledger);
        self.0.changed.notify_waiters();
        changed
    }
}

impl fmt::Debug for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Budget").field("limit", &self.current_limit()).finish_non_exhaustive()
    }
}
