//! Turns what a run does into events. With nobody watching, none of this runs.

mod blocking;
mod group;
mod lane;
mod names;
mod outcome;
mod remote;
mod scope;
mod stall;
mod thread_meter;

pub(super) use blocking::BlockingWork;
pub(super) use group::{FanOutEmitter, numbered};
pub(super) use lane::{Contention, LaneEmitter, OwnedLane};
pub(super) use outcome::Outcome;
pub use remote::{Remote, Steer};
pub(super) use scope::{Scoped, current, within};

use std::sync::Arc;

use crate::event::{Events, Sink, channel};

/// Runs `future` so that the tasks and fan-outs inside it report to `sink`.
///
/// This function sends no events of its own and does not close the sink. If the returned future is dropped
/// early, the open branches are reported as cancelled.
pub fn report_to<F: Future>(sink: Sink, future: F) -> impl Future<Output = F::Output> {
    report_steered(sink, None, future)
}

/// Like [`report_to`], for a watcher that can also steer the run through `remote`.
pub fn report_steered<F: Future>(
    sink: Sink,
    remote: Option<Arc<Remote>>,
    future: F,
) -> impl Future<Output = F::Output> {
    Scoped::new(Some(LaneEmitter::root(sink, remote)), future)
}

/// Gives `future` with a stream of its events, which ends when the future ends or is dropped.
///
/// If calls of `observe` are nested, events go only to the innermost. An outer observer sees the whole of
/// `future` as ordinary work of the branch that awaits it.
///
/// ```
/// use futures::StreamExt;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let doubling = fanview::fan_out([1, 2]).run(|n| async move { anyhow::Ok(n * 2) });
/// let (run, events) = fanview::observe(doubling);
/// let printer = events.for_each(|event| async move { println!("{event:?}") });
/// let (doubled, ()) = tokio::join!(run, printer);
/// assert_eq!(doubled.unwrap(), [2, 4]);
/// # }
/// ```
pub fn observe<F: Future>(future: F) -> (impl Future<Output = F::Output>, Events) {
    let (sink, events) = channel();
    let closing = CloseOnDrop(sink.clone());
    let observed = async move {
        let _closing = closing;
        report_to(sink, future).await
    };
    (observed, events)
}

struct CloseOnDrop(Sink);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close();
    }
}
