//! Tracks the current lane, in a thread-local that is set during every poll of a watched future.

use std::cell::Cell;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::task::waker_ref;

use super::{LaneEmitter, Outcome, stall};

thread_local! {
    // This is a `Cell` because a `RefCell` would panic if code asked for the lane while it was borrowed.
    static CURRENT: Cell<Option<Arc<LaneEmitter>>> = const { Cell::new(None) };
}

#[inline]
fn replace(lane: Option<Arc<LaneEmitter>>) -> Option<Arc<LaneEmitter>> {
    CURRENT.try_with(|cell| cell.replace(lane)).ok().flatten()
}

fn peek<R>(look: impl FnOnce(&Arc<LaneEmitter>) -> R) -> Option<R> {
    let lane = replace(None)?;
    let seen = look(&lane);
    replace(Some(lane));
    Some(seen)
}

/// The lane of the code that is running, if anybody watches it.
#[inline]
pub fn current() -> Option<Arc<LaneEmitter>> {
    peek(Arc::clone)
}

/// Whether the running code is in `lane`, or `None` if it is in no lane at all.
pub(super) fn is_current(lane: &Arc<LaneEmitter>) -> Option<bool> {
    peek(|current| Arc::ptr_eq(current, lane))
}

/// Puts the outer lane back, also on a panic.
struct Entered(Option<Arc<LaneEmitter>>);

impl Drop for Entered {
    fn drop(&mut self) {
        replace(self.0.take());
    }
}

/// Runs `work` in `lane`.
pub fn within<R>(lane: Option<Arc<LaneEmitter>>, work: impl FnOnce() -> R) -> R {
    let _entered = Entered(replace(lane));
    work()
}

pin_project_lite::pin_project! {
    /// A future that is polled and dropped in a lane.
    pub struct Scoped<F: Future> {
        #[pin]
        future: Option<F>,
        lane: Option<Arc<LaneEmitter>>,
        // Set if the future is the lane's own work, and not a helper that borrows the lane.
        outcome: Option<OutcomeOf<F>>,
    }

    impl<F: Future> PinnedDrop for Scoped<F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            if this.lane.is_some() && this.future.is_some() {
                within(this.lane.take(), || this.future.set(None));
            }
        }
    }
}

type OutcomeOf<F> = fn(&<F as Future>::Output) -> Option<Outcome>;

impl<F: Future> Scoped<F> {
    pub fn new(lane: Option<Arc<LaneEmitter>>, future: F) -> Self {
        Self { future: Some(future), lane, outcome: None }
    }

    /// Like `new`, for the future that is the lane's own work. Its stalls are reported, and the lane
    /// finishes when the future completes, unless `outcome` returns `None` for the output.
    pub fn owning(lane: Option<Arc<LaneEmitter>>, future: F, outcome: OutcomeOf<F>) -> Self {
        Self { future: Some(future), lane, outcome: Some(outcome) }
    }

    /// Counts the time until the first poll as a stall.
    pub fn mark_ready(&self) {
        if let Some(lane) = &self.lane {
            lane.readiness.woken_at(lane.sink.now());
        }
    }
}

impl<F: Future> Future for Scoped<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        match this.lane {
            None => poll_some(this.future, cx),
            Some(lane) => poll_watched(this.future, lane, *this.outcome, cx),
        }
    }
}

#[inline]
fn poll_some<F: Future>(future: Pin<&mut Option<F>>, cx: &mut Context<'_>) -> Poll<F::Output> {
    let future = future.as_pin_mut().expect("polled after it completed");
    future.poll(cx)
}

fn poll_watched<F: Future>(
    mut future: Pin<&mut Option<F>>,
    lane: &Arc<LaneEmitter>,
    outcome: Option<OutcomeOf<F>>,
    cx: &mut Context<'_>,
) -> Poll<F::Output> {
    let outer = Entered(replace(Some(lane.clone())));
    let came_from_tokio_at = outer.0.is_none().then(|| lane.sink.now());
    let poll = if outcome.is_some() {
        lane.begin_poll(cx.waker());
        poll_some(future.as_mut(), &mut Context::from_waker(&waker_ref(lane)))
    } else {
        poll_some(future.as_mut(), cx)
    };
    if poll.is_ready() {
        // The future is dropped now because it may still own child lanes, which must finish before this
        // lane.
        future.set(None);
    }
    let ended = lane.sink.now();
    stall::note_poll_ended(lane.run, ended);
    if let Some(began) = came_from_tokio_at {
        stall::note_blocking(lane.run, began, ended, lane.id().is_some());
    }
    if let Some(outcome) = outcome {
        lane.readiness.ran_until(ended);
        if let Poll::Ready(output) = &poll
            && let Some(outcome) = outcome(output)
        {
            lane.finish(outcome, ended);
        }
    }
    poll
}
