//! Runs a command for each item, with each job as one branch of a fan-out. The system calls that start,
//! signal and reap processes are in `unix`.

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
pub(crate) use items::{Item, Items, Layout, List, Origin, without_secrets};
pub(crate) use results::{Repeats, Results};
pub(crate) use resume::{
    Account, Busy, Claim, Earlier, Heading, Identity, Ledger, Ledgers, checksum, folder_checksum,
};
pub(crate) use spool::Spool;
pub(crate) use template::{Syntax, Template};
pub(crate) use unix::{describe_exit, keep_exit_statuses, most_jobs};

use crate::{Budget, CancellationToken, Retry};
use job::JobError;
use sampler::Sampler;

/// The name of the single fan-out that holds all of a run's jobs.
pub(crate) const FAN_OUT: &str = "jobs";
/// How many items are read before their jobs can start. This is enough to show most lists as queued in
/// full, and keeps an endless list from filling the memory.
const READ_AHEAD: usize = 100_000;
/// How many labels of successful jobs are kept for comparing this run with earlier ones. The model reads no
/// more than this many from each run.
const COMPARED: usize = 1024;

pub(crate) struct Rules {
    /// How many jobs may run at once. With `-j auto`, this is the ceiling of the automatic limit.
    pub jobs: usize,
    /// The most starts in a second.
    pub rate: Option<f64>,
    pub retries: u32,
    /// If given, only the failures that match it are retried.
    pub retry_on: Option<regex::Regex>,
    pub backoff: Duration,
    pub timeout: Option<Duration>,
    /// How long a job has between SIGTERM and SIGKILL. It is also how long late output is waited for.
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
    /// Cancelling this token stops the run.
    pub cancel: CancellationToken,
}

impl Runner {
    /// Runs a job for each item that `earlier` runs have not done. Returns how many of the items that were
    /// read did not succeed.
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
            // Each job kills its own processes once the user's grace has passed. The fan-out's grace must
            // be longer, or it would drop the job before that.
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
