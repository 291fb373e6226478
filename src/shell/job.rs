//! One item's branch: it watches over an attempt, and ends it when that is called for.

use std::error::Error;
use std::io::ErrorKind;
use std::panic::resume_unwind;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::FutureExt;
use futures::future::OptionFuture;

use super::Runner;
use super::attempt::{Ending, execute};
use super::controls::Order;
use super::items::Item;
use super::spool::Output;
use super::unix::{Signal, describe};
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
    let (result, output) = loop {
        match attempt(runner, &item).await {
            (Some(result), output) => break (result, output),
            (None, output) => {
                runner.delivery.discard(output);
                branch::retry("restarted from the dashboard");
            }
        }
    };
    match &result {
        Ok(()) => runner.delivery.succeeded(&item, output),
        Err(error) if error.is_worth_retrying() && branch::attempt() <= runner.rules.retries => {
            runner.delivery.discard(output);
        }
        // Half of a job's output would only get in the way of the whole when it runs again.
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

/// No result if the user asked for a restart.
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
    let thread = tokio::task::spawn_blocking(move || execute(runner, &process, &arguments));
    let mut running =
        thread.map(|ended| ended.unwrap_or_else(|error| resume_unwind(error.into_panic())));
    let timeout = OptionFuture::from(runner.rules.timeout.map(async |timeout| {
        slot.process.born.notified().await;
        controls.sleep(timeout).await;
        // One that has exited in time is only waiting for what it left behind.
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

    // One that exits with 0 on the signal may have left its work undone, but this one has not.
    let was_done = matches!(result, Some(Err(JobError::Cancelled))) && slot.process.has_exited();
    slot.process.signal(Signal::TERM);
    slot.process.signal(Signal::CONT);
    let emptied = async {
        while slot.process.is_running() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::select! {
        () = emptied => {}
        () = controls.sleep(runner.rules.grace) => slot.process.signal(Signal::KILL),
    }
    match running.await {
        (Ending::Exited { exit, .. }, output) if was_done && exit.status.success() => {
            (Some(Ok(())), Some(output))
        }
        (_, output) => (result, Some(output)),
    }
}

fn judge(
    runner: &Runner,
    ending: Ending,
    output: Output,
    program: &str,
) -> (Option<Result<(), JobError>>, Option<Output>) {
    let result = match ending {
        Ending::Exited { exit, .. } if exit.status.success() => Ok(()),
        Ending::Exited { exit, last_words } if last_words.trim().is_empty() => {
            Err(JobError::Failed(describe(exit.status)))
        }
        Ending::Exited { exit, last_words } => {
            Err(JobError::Failed(format!("{}: {}", describe(exit.status), last_words.trim())))
        }
        Ending::Unborn => Err(JobError::Cancelled),
        Ending::NotStarted(error) => {
            Err(JobError::Hopeless(match (error.kind(), error.raw_os_error()) {
                (ErrorKind::NotFound, _) => format!(
                    "cannot run {program}: it, or the interpreter on its #! line, was not found"
                ),
                (_, Some(libc::ENOEXEC)) => {
                    format!("cannot run {program}: a script needs a #! line")
                }
                _ => format!("cannot run {program}: {error}"),
            }))
        }
        Ending::Unspooled(error) => {
            // The next jobs would be started only to be killed in the same way.
            runner.cancel.cancel();
            runner.delivery.discard(Some(output));
            let folder = runner.delivery.spool.folder().display();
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
