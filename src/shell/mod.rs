//! Commands as branches. Everything particular to Unix processes is in `unix`.

mod attempt;
mod collector;
mod controls;
mod delivery;
mod excerpt;
mod forecast;
mod guardian;
mod headroom;
mod items;
mod job;
mod reason;
mod results;
mod resume;
mod sampler;
mod shortage;
mod spool;
mod template;
mod unix;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use futures::{Stream, StreamExt};
use parking_lot::Mutex;

pub(crate) use controls::Controls;
pub(crate) use delivery::{Buffering, Delivery};
pub(crate) use forecast::{Forecast, Lengths};
pub(crate) use guardian::Guardian;
pub(crate) use headroom::Headroom;
pub(crate) use items::{Item, Items, Layout, List, Origin};
pub(crate) use results::{Repeats, Results};
pub(crate) use resume::{
    Account, Busy, Claim, Earlier, Heading, Identity, Ledger, Ledgers, checksum,
};
pub(crate) use spool::Spool;
pub(crate) use template::{Syntax, Template};
pub(crate) use unix::{describe_exit, keep_exit_statuses, most_jobs};

use crate::{Budget, CancellationToken, Retry};
use job::JobError;
use sampler::Sampler;

/// What a run's one fan-out is called.
pub(crate) const FAN_OUT: &str = "jobs";
/// Enough to show the whole of most lists as queued, and still a bound for an endless one.
const READ_AHEAD: usize = 100_000;
/// Runs are compared by their first items, as many as the model reads of each.
const COMPARED: usize = 1024;

pub(crate) struct Rules {
    /// With an automatic limit, the most that it may be.
    pub jobs: usize,
    /// The most starts in a second.
    pub rate: Option<f64>,
    pub retries: u32,
    /// If given, only the failures that match it are retried.
    pub retry_on: Option<regex::Regex>,
    pub backoff: Duration,
    pub timeout: Option<Duration>,
    /// Between SIGTERM and SIGKILL.
    pub grace: Duration,
    pub fail_fast: bool,
    /// Whether each line of output starts with its item.
    pub tag: bool,
}

/// One command, to be run for each item.
pub(crate) struct Runner {
    pub template: Template,
    pub rules: Rules,
    /// Present if the limit is automatic.
    pub headroom: Option<Headroom>,
    pub forecast: Forecast,
    pub controls: Controls,
    pub delivery: Delivery,
    /// Where output goes instead of stdout and stderr.
    pub results: Option<Results>,
    pub any_failed: AtomicBool,
    /// The labels of the first jobs to succeed, by which earlier runs of the same work are found.
    pub succeeded: Mutex<Vec<String>>,
    /// Stops the run.
    pub cancel: CancellationToken,
}

impl Runner {
    /// Returns how many of the items did not succeed, of those that were read.
    pub async fn run(
        &'static self,
        items: impl Stream<Item = Item>,
        mut earlier: Earlier,
    ) -> usize {
        let (rules, outstanding) = (&self.rules, AtomicUsize::new(0));
        let _sampler =
            crate::branch::current().map(|it| Sampler::start(&self.controls, it.sink().clone()));
        let wanted = items.filter(|item| {
            self.delivery.journal.given(item);
            let done = earlier.take(item);
            let is_wanted =
                done.map(|output| self.delivery.finished(item.number, output)).is_none();
            outstanding.fetch_add(is_wanted.into(), Ordering::Relaxed);
            is_wanted.then(|| self.forecast.given(item));
            std::future::ready(is_wanted)
        });
        let retry = Retry::exponential(rules.retries.saturating_add(1))
            .backoff(rules.backoff)
            .delay_from(JobError::asked_delay);
        let mut fan_out = crate::fan_out_stream(wanted)
            .read_ahead(READ_AHEAD)
            .name(FAN_OUT)
            .label(Item::label)
            .limit(rules.jobs)
            .auto_limit_of(self.headroom.as_ref().map(|it| it.limit.clone()))
            .retry(retry.when(|error: &JobError| error.is_worth_retrying()))
            .cancel_on(self.cancel.clone())
            // A job ends itself within the user's grace. This only has to be longer.
            .grace(rules.grace.saturating_add(Duration::from_secs(5)));
        if let Some(rate) = rules.rate {
            fan_out = fan_out.budget(&Budget::new().per_second(rate));
        }
        let work = async |item: Item| {
            let label = (self.succeeded.lock().len() < COMPARED).then(|| item.label());
            job::run(self, item).await?;
            self.succeeded.lock().extend(label);
            outstanding.fetch_sub(1, Ordering::Relaxed);
            Ok(())
        };
        if rules.fail_fast {
            fan_out.run(work).await.ok();
        } else {
            fan_out.keep_going().run(work).await.ok();
        }
        outstanding.into_inner()
    }
}
