//! The branch that runs one item. It supervises each attempt, and ends it on a timeout, a cancellation or
//! an order from the dashboard.

use std::error::Error;
use std::io::ErrorKind;
use std::panic::resume_unwind;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::OptionFuture;

use super::attempt::{Ending, execute};
use super::controls::Order;
use super::spool::Output;
use super::unix::Signal;
use super::{Item, Runner};
use crate::event::refusal::{asked_delay, is_refusal};
use crate::runtime::Attempt;
use crate::{Interruption, branch};

pub(super) enum JobError {
    Failed(String),
    /// Another attempt would fail in the same way.
    Hopeless(String),
    TimedOut(Duration),
    Cancelled,
}

impl JobError {
    pub fn is_worth_retrying(&self) -> bool {
        matches!(self, Self::Failed(_) | Self::TimedOut(_))
    }

    /// How long a server that refused the job has asked it to wait.
    pub fn asked_delay(&self) -> Option<Duration> {
        let Self::Failed(why) = self else { return None };
        asked_delay(why).filter(|asked| is_refusal(why) && !asked.is_zero())
    }

    /// Whether the scheduler is about to give the current job another attempt.
    fn is_retried(&self) -> bool {
        let attempt = Attempt::current().unwrap_or_default();
        let is_excused = attempt.is_probing && matches!(self, Self::Failed(why) if is_refusal(why));
        self.is_worth_retrying() && (attempt.has_retry_left || is_excused)
    }
}

impl From<JobError> for Box<dyn Error + Send + Sync> {
    fn from(error: JobError) -> Self {
        match error {
            JobError::Failed(message) | JobError::Hopeless(message) => message.into(),
            JobError::TimedOut(after) => Interruption::TimedOut(after).into(),
            JobError::Cancelled => Interruption::Cancelled.into(),
        }
    }
}

pub(super) async fn run(runner: &'static Runner, item: Item) -> Result<(), JobError> {
    let (result, output, began) = loop {
        let began = Instant::now();
        runner.forecast.began(&item);
        match attempt(runner, &item).await {
            (Some(result), output) => break (result, output, began),
            (None, output) => {
                runner.delivery.discard(output);
                branch::retry("restarted from the dashboard");
            }
        }
    };
    if !result.as_ref().is_err_and(JobError::is_retried) {
        runner.forecast.ended(&item, result.is_ok());
    }
    match &result {
        Ok(()) => runner.delivery.succeeded(&item, began.elapsed(), output),
        Err(error) if error.is_retried() => {
            runner.delivery.discard(output);
        }
        // A cancelled job's partial output is dropped. Otherwise a resume, which runs the job again, would
        // print that part a second time.
        Err(JobError::Cancelled) => {
            runner.delivery.discard(output);
            runner.delivery.finished(item.number, None);
        }
        Err(_) => {
            runner.any_failed.store(true, Ordering::Relaxed);
            runner.delivery.finished(item.number, output);
        }
    }
    result
}

/// Runs one attempt, and returns its result and its output. The result is `None` if the user asked for a
/// restart.
async fn attempt(
    runner: &'static Runner,
    item: &Item,
) -> (Option<Result<(), JobError>>, Option<Output>) {
    let (controls, lane) = (&runner.controls, branch::current());
    let id = lane.as_ref().and_then(branch::Handle::id);
    if controls.take_order(id.as_ref()) == Some(Order::Stop) {
        return (Some(Err(JobError::Cancelled)), None);
    }
    let slot = controls.take_slot(lane);
    let arguments = match runner.template.arguments(item, slot.number()) {
        Ok(arguments) => arguments,
        Err(why) => return (Some(Err(JobError::Hopeless(why))), None),
    };
    let (process, program) =
        (slot.process.clone(), String::from_utf8_lossy(&arguments[0]).into_owned());
    let item = item.clone();
    let thread = tokio::task::spawn_blocking(move || execute(runner, &process, &item, &arguments));
    let mut running =
        thread.map(|ended| ended.unwrap_or_else(|error| resume_unwind(error.into_panic())));
    let timeout = OptionFuture::from(runner.rules.timeout.map(async |timeout| {
        slot.process.born.notified().await;
        controls.sleep(timeout).await;
        // A job that exited in time has not timed out, even if output from a process that it left behind is
        // still being read.
        if slot.process.has_exited() {
            std::future::pending::<()>().await;
        }
        timeout
    }));
    let result = tokio::select! {
        biased;
        (ending, output) = &mut running => {
            slot.let_go();
            return judge(runner, ending, output, &program);
        }
        () = branch::cancelled() => Some(Err(JobError::Cancelled)),
        Some(timeout) = timeout => Some(Err(JobError::TimedOut(timeout))),
        order = controls.next_order(id.as_ref()) => (order == Order::Stop).then_some(Err(JobError::Cancelled)),
    };

    // A job that has just ended by itself has done its work, and need not run again.
    if matches!(result, Some(Err(JobError::Cancelled))) && slot.process.is_wholly_over() {
        let (ending, output) = running.await;
        return judge(runner, ending, output, &program);
    }
    slot.process.terminate();
    let emptied = async {
        while slot.process.is_running() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::select! {
        () = emptied => {}
        () = controls.sleep(runner.rules.grace) => slot.process.signal(Signal::KILL),
    }
    // The job may have exited just before the signal, in which case the collector kept its stdout. The
    // attempt counts as not done, so that stdout is dropped here.
    let (_, output) = running.await;
    runner.delivery.discard(Some(output.only(0)));
    (result, Some(output.only(1)))
}

fn judge(
    runner: &Runner,
    ending: Ending,
    output: Output,
    program: &str,
) -> (Option<Result<(), JobError>>, Option<Output>) {
    let result = match ending {
        Ending::Succeeded => Ok(()),
        Ending::Failed { why, may_pass: true } => Err(JobError::Failed(why)),
        Ending::Failed { why, .. } => Err(JobError::Hopeless(why)),
        Ending::Cut => Err(JobError::Hopeless(
            "its output was cut: it left a process behind that still held its stdout. Wait for that process, redirect its output, or raise --grace".into(),
        )),
        Ending::Unborn => Err(JobError::Cancelled),
        Ending::NotStarted(error) => {
            Err(JobError::Hopeless(match (error.kind(), error.raw_os_error()) {
                (ErrorKind::NotFound, _) if program.contains(' ') => format!(
                    "cannot run {program}: it is not a program. To run each item as a script, give no command"
                ),
                (ErrorKind::NotFound, _) => format!(
                    "cannot run {program}: it, or the interpreter on its #! line, was not found"
                ),
                (_, Some(libc::ENOEXEC)) => {
                    format!("cannot run {program}: a script needs a #! line")
                }
                _ => format!("cannot run {program}: {error}"),
            }))
        }
        Ending::Unkept(error) => {
            // Stop the whole run, since the output of the next jobs could not be stored either.
            runner.cancel.cancel();
            runner.delivery.discard(Some(output));
            let results = runner.results.as_ref().map(|it| format!(" or {}", it.folder.display()));
            let folder =
                runner.delivery.spool.folder().display().to_string() + &results.unwrap_or_default();
            return (
                Some(Err(JobError::Hopeless(format!(
                    "cannot keep its output in {folder}: {error}"
                )))),
                None,
            );
        }
    };
    (Some(result), Some(output))
}
