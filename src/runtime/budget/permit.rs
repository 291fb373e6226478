//! Waiting for a budget, and what a call holds while it runs.
//!
//! A call nested inside another call of the same budget may borrow the outer call's place. Otherwise outer
//! calls could take every place and wait for ever for their inner calls. A place is lent to one inner call
//! at a time, so the limit counts only the innermost calls.

use std::pin::pin;
use std::sync::{Arc, Mutex};

use futures::future::{OptionFuture, select};
use smallvec::SmallVec;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use super::Budget;
use super::quota::{Delay, Share};
use super::tuner::{Ticket, Verdict};
use crate::event::Counters;
use crate::runtime::{Interruption, lock};

/// What a call asks of a budget.
#[derive(Debug, Clone, Default)]
pub struct Demand {
    /// How much of each counter it is expected to use.
    pub weights: Counters,
    /// How many more calls are known to follow it.
    pub backlog: usize,
}

/// One call's place and quota shares in one budget. Dropping the permit ends the call and frees its place.
pub struct Permit {
    budget: Budget,
    /// The place borrowed from the enclosing call. `None` if this call has a place of its own.
    loan: Option<OwnedSemaphorePermit>,
    /// To avoid deadlock, code that needs both locks must take this one before the ledger's.
    account: Mutex<Account>,
}

#[derive(Default)]
struct Account {
    /// One for each of the budget's quotas.
    shares: SmallVec<[Share; 2]>,
    /// Present while the tuner counts the call as running.
    ticket: Option<Ticket>,
    /// Lends this call's place to one nested call at a time, through its single permit. It is created when
    /// a nested call first asks for the place.
    to_lend: Option<Arc<Semaphore>>,
    verdict: Verdict,
}

impl Budget {
    /// Waits until a call may start. `around` is the pass of the enclosing call, if any. A nested call
    /// takes whichever comes first: the enclosing call's place, or a place of its own.
    pub(in crate::runtime) async fn acquire(
        &self,
        demand: &Demand,
        around: Option<&Pass>,
    ) -> Result<Permit, Interruption> {
        let lender = around.and_then(|pass| pass.permits().find(|it| it.is_of(self)));
        let own_place = self.wait_in(&self.0.line, demand, lender, None);
        let Some(lender) = lender else { return own_place.await };
        let borrowed = async {
            let loan = lender.lend().acquire_owned().await.ok();
            self.wait_in(&self.0.borrowers_line, demand, Some(lender), loan).await
        };
        select(pin!(borrowed), pin!(own_place)).await.factor_first().0
    }

    async fn wait_in(
        &self,
        line: &tokio::sync::Mutex<()>,
        demand: &Demand,
        lender: Option<&Permit>,
        loan: Option<OwnedSemaphorePermit>,
    ) -> Result<Permit, Interruption> {
        // Awaiting a free lock can yield to other tasks, which would be drawn as a wait.
        let _first_in_line = match line.try_lock() {
            Ok(turn) => turn,
            Err(_) => line.lock().await,
        };
        loop {
            let changed = self.0.changed.notified();
            let started = {
                let mut around = lender.map(|lender| lock(&lender.account));
                let around = around.as_mut().map_or(&mut [][..], |account| &mut account.shares);
                lock(&self.0.ledger).try_start(Instant::now(), demand, loan.is_some(), around)
            };
            let until = match started {
                Ok(shares) => {
                    let account = Account { shares, ..Account::default() }.into();
                    return Ok(Permit { budget: self.clone(), loan, account });
                }
                Err(Delay::ForGood(why)) => {
                    self.close_because(&why);
                    return Err(Interruption::NotStarted(why));
                }
                Err(Delay::Until(until)) => Some(until),
                Err(Delay::UntilChange) => None,
            };
            tokio::select! {
                biased;
                () = changed => {}
                Some(()) = OptionFuture::from(until.map(tokio::time::sleep_until)) => {}
            }
        }
    }
}

impl Permit {
    /// Notes that the call starts now. Returns whether the call is probing, which means that a refusal
    /// would be blamed on the automatic limit and not on the call.
    pub fn begin(&self, demand: &Demand) -> bool {
        let (mut account, mut ledger) = (lock(&self.account), lock(&self.budget.0.ledger));
        account.ticket = ledger.tuner().map(|tuner| tuner.begin(Instant::now(), demand.backlog));
        ledger.report(Instant::now());
        account.ticket.is_some_and(|ticket| ticket.is_probing)
    }

    /// Records how the call ended. `is_retried` tells whether work that was refused gets another attempt.
    pub fn end(&self, verdict: Verdict, is_retried: bool) {
        let account = &mut *lock(&self.account);
        account.verdict = verdict;
        self.budget.change(|ledger| ledger.end(account.ticket.take(), verdict, is_retried));
    }

    pub fn is_tuned(&self) -> bool {
        lock(&self.account).ticket.is_some()
    }

    fn is_of(&self, budget: &Budget) -> bool {
        Arc::ptr_eq(&self.budget.0, &budget.0)
    }

    /// Returns the semaphore through which nested calls borrow this call's place. The tuner stops tracking
    /// this call, because the nested calls are the ones that reach the server.
    fn lend(&self) -> Arc<Semaphore> {
        let Account { ticket, to_lend, .. } = &mut *lock(&self.account);
        let begin_lending = || {
            self.budget.change(|ledger| {
                ledger.lenders += 1;
                ledger.end(ticket.take(), Verdict::Unknown, false);
            });
            Arc::new(Semaphore::new(1))
        };
        to_lend.get_or_insert_with(begin_lending).clone()
    }

    fn count(&self, unit: &str, amount: f64) {
        let (shares, mut ledger) = (&mut lock(&self.account).shares, lock(&self.budget.0.ledger));
        for (quota, share) in ledger.quotas.iter_mut().zip(shares) {
            if quota.unit.as_deref() == Some(unit) {
                quota.count(Instant::now(), share, amount);
            }
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let Account { shares, ticket, to_lend, verdict } =
            std::mem::take(&mut *lock(&self.account));
        self.budget.change(|ledger| {
            let succeeded = verdict == Verdict::Succeeded && to_lend.is_none();
            let used_none = to_lend.is_some() || matches!(verdict, Verdict::Refused { .. });
            for (quota, share) in ledger.quotas.iter_mut().zip(shares) {
                quota.settle(share, succeeded, used_none);
            }
            ledger.end(ticket, Verdict::Unknown, false);
            ledger.running -= 1;
            ledger.lenders -= usize::from(to_lend.is_some());
            ledger.taken -= usize::from(self.loan.is_none());
        });
    }
}

/// The permits of shared budgets that the running code holds: its own call's, then those of the enclosing
/// calls. An inner pass keeps the outer ones alive, so a place is freed only when its call and all calls
/// nested in it are over.
pub struct Pass {
    pub permit: Permit,
    pub around: Option<Arc<Pass>>,
}

impl Pass {
    /// Charges each budget once, to the innermost call that draws on it.
    pub fn count(&self, unit: &str, amount: f64) {
        for (position, permit) in self.permits().enumerate() {
            if !self.permits().take(position).any(|inner| inner.is_of(&permit.budget)) {
                permit.count(unit, amount);
            }
        }
    }

    fn permits(&self) -> impl Iterator<Item = &Permit> {
        std::iter::successors(Some(self), |pass| pass.around.as_deref()).map(|pass| &pass.permit)
    }
}
