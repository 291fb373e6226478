//! Admission: before an attempt starts, it waits for its fan-out's own limit and then for the shared
//! budget.
//!
//! The scheduler does this waiting for a branch's first attempt, so that the branches queued behind it need
//! no future yet. Retries and a graph's later steps wait by themselves, in `Admission::enter`. A fan-out
//! with no budget, checkpoint or automatic limit, and nobody to steer it, has no admission. Its queue alone
//! enforces its limit.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures::future::OptionFuture;

use super::{Attempt, Settings};
use crate::event::Kind;
use crate::runtime::budget::{Demand, Pass, Permit, Verdict};
use crate::runtime::emit::{FanOutEmitter, LaneEmitter};
use crate::runtime::{Budget, Interruption, branch, lock};

pub struct Admission {
    /// The limit that belongs to this fan-out alone. Holding or closing this budget holds or drains the
    /// fan-out.
    pub own: Budget,
    shared: Option<Budget>,
    /// The pass of the call that the fan-out runs inside, if any.
    around: Option<Arc<Pass>>,
    /// The permits that the scheduler has acquired for first attempts that are about to begin, by branch
    /// position.
    prepared: Mutex<HashMap<usize, Admitted>>,
}

/// An attempt that has passed the admission.
pub struct Admitted {
    own: Option<Permit>,
    pub shared: Option<Arc<Pass>>,
    pub demand: Demand,
    /// Whether a refusal of this attempt would be blamed on an automatic limit and not on the attempt.
    pub is_probing: bool,
}

impl Admission {
    /// `parent` is the lane under which the fan-out is shown.
    #[inline]
    pub fn of<E>(settings: &Settings<E>, parent: Option<&LaneEmitter>) -> Option<Arc<Self>> {
        let is_steered = parent.is_some_and(|parent| parent.remote.is_some());
        (is_steered || settings.own_limit.is_some() || settings.budget.is_some()).then(|| {
            Arc::new(Self {
                own: settings
                    .own_limit
                    .clone()
                    .unwrap_or_else(|| Budget::new().limit(settings.limit)),
                shared: settings.budget.clone(),
                around: Attempt::current_pass(),
                prepared: Mutex::default(),
            })
        })
    }

    pub fn report_to(&self, group: &FanOutEmitter) {
        self.own.report_as_limit_of(group);
        self.shared.as_ref().inspect(|shared| shared.report_as_budget_of(group));
    }

    /// Waits for the fan-out's own limit, which is the first half of admission.
    pub async fn pass_own_limit(&self) -> Result<Permit, Interruption> {
        self.own.acquire(&Demand::default(), None).await
    }

    /// Waits for the shared budget, which is the second half of admission. The current lane shows as
    /// waiting.
    pub async fn pass_budget(
        &self,
        own: Option<Permit>,
        demand: Demand,
    ) -> Result<Admitted, Interruption> {
        let shared = match &self.shared {
            Some(budget) => {
                let permit = tokio::select! {
                    biased;
                    permit = branch::waiting(self.acquire_unless_held(budget, &demand)) => permit?,
                    why = self.own.closed(), if own.is_some() => return Err(why),
                };
                Some(Arc::new(Pass { permit, around: self.around.clone() }))
            }
            None => None,
        };
        let permits = own.iter().chain(shared.as_ref().map(|pass| &pass.permit));
        let is_probing = permits.fold(false, |any, permit| permit.begin(&demand) | any);
        Ok(Admitted { own, shared, demand, is_probing })
    }

    /// Acquires a permit from `budget`. While the fan-out is held, the attempt leaves the budget's queue,
    /// so that it neither starts nor blocks the other users of the budget.
    async fn acquire_unless_held(
        &self,
        budget: &Budget,
        demand: &Demand,
    ) -> Result<Permit, Interruption> {
        loop {
            tokio::select! {
                biased;
                () = self.own.until_held(true) => self.own.until_held(false).await,
                permit = budget.acquire(demand, self.around.as_deref()) => return permit,
            }
        }
    }

    pub fn prepare(&self, branch: usize, admitted: Admitted) {
        lock(&self.prepared).insert(branch, admitted);
    }

    pub fn take_prepared(&self, branch: usize) -> Option<Admitted> {
        lock(&self.prepared).remove(&branch)
    }

    /// Waits for both the limit and the budget, for an attempt that the scheduler has not prepared.
    /// `demand` is the previous attempt's demand for a retry, and `None` for a branch's next step.
    pub async fn enter(&self, demand: Option<Demand>) -> Result<Admitted, Interruption> {
        let own =
            match branch::waiting_as(|branch| Kind::Wait { branch }, self.pass_own_limit()).await {
                // A branch that is under way takes its remaining steps, even in a fan-out that is drained.
                Err(_) if demand.is_none() => None,
                own => Some(own?),
            };
        self.pass_budget(own, demand.unwrap_or_default()).await
    }

    /// Completes when the fan-out is drained or its budget is closed, after which no retry can start.
    pub async fn closed(&self) -> Interruption {
        tokio::select! {
            biased;
            why = self.own.closed() => why,
            Some(why) = OptionFuture::from(self.shared.as_ref().map(Budget::closed)) => why,
        }
    }
}

impl Admitted {
    /// Records how the attempt ended, and returns its demand for a retry to use. `is_retried` tells whether
    /// work that was refused gets another attempt.
    pub fn end(self, verdict: Verdict, is_retried: bool) -> Demand {
        // A fixed limit is not told the verdict. A `Retry-After` should hold back the other branches only
        // if the caller asked for an automatic limit or a budget.
        let own = self.own.as_ref().filter(|own| own.is_tuned());
        for permit in own.into_iter().chain(self.shared.as_ref().map(|pass| &pass.permit)) {
            permit.end(verdict, is_retried);
        }
        self.demand
    }
}
