//! The dashboard for a program that has spans but no one future to wrap.

use std::io::Write;
use std::sync::Arc;

use futures::executor::block_on;
use parking_lot::Mutex;

use super::lifecycle::{Session, Settings};
use super::options::WatchOptions;
use super::watch::{WatchError, start};
use crate::event::Status;

/// Shows the program's `tracing` spans as lanes until the guard is dropped.
///
/// A program with no subscriber gets one at its first span. A program with its own adds
/// [`span_layer`](crate::span_layer) to it. Quitting the dashboard early ends the process, as
/// Ctrl-C would have.
///
/// ```no_run
/// # fn main() -> anyhow::Result<()> {
/// let _watching = fanview::watch_spans(fanview::WatchOptions::default().record("run.jsonl"))?;
/// # Ok(()) }
/// ```
///
/// # Errors
///
/// If the recording cannot be created, or the system refuses a thread.
pub fn watch_spans(
    options: WatchOptions,
) -> Result<WatchingSpans, WatchError<std::convert::Infallible>> {
    let session = start(&Settings { options, ..Settings::default() })?;
    crate::trace::install_at_first_span();
    let (stop, session) = (session.stop.clone(), Arc::new(Mutex::new(Some(session))));
    let quit = Arc::downgrade(&session);
    let exit_on_quit = move || {
        block_on(stop.now.cancelled());
        if let Some(signal) = stop.signal() {
            // Hold the lock until the exit, so that the program cannot drop its guard and exit first with
            // another status.
            let session = quit.upgrade();
            let mut locked = session.as_ref().map(|session| session.lock());
            drop(locked.as_mut().and_then(|session| session.take()));
            std::process::exit(128 + signal);
        }
    };
    std::thread::Builder::new()
        .name("fanview-quit".into())
        .spawn(exit_on_quit)
        .map_err(WatchError::Start)?;
    Ok(WatchingSpans(session))
}

/// Dropping it ends the run, closes the dashboard and prints the summary.
#[must_use = "the dashboard closes when this is dropped"]
pub struct WatchingSpans(Arc<Mutex<Option<Session>>>);

impl Drop for WatchingSpans {
    fn drop(&mut self) {
        let Some(mut session) = self.0.lock().take().filter(|_| !std::thread::panicking()) else {
            return;
        };
        if let Err(unrecorded) = block_on(session.finish(Status::Ok, None)) {
            writeln!(std::io::stderr(), "error: {unrecorded}").ok();
        }
        // Wake the `fanview-quit` thread, so that it ends.
        session.stop.now.cancel();
    }
}
