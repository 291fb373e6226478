use std::panic::resume_unwind;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::task::JoinHandle;

/// A tokio task that acts like a future of the caller's own: dropping it aborts the task, and
/// its panic is the caller's. It gives `None` if the runtime shut down first.
pub struct Spawned<T>(pub JoinHandle<T>);

impl<T> Future for Spawned<T> {
    type Output = Option<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        Poll::Ready(match ready!(Pin::new(&mut self.0).poll(cx)) {
            Err(error) if error.is_panic() => resume_unwind(error.into_panic()),
            joined => joined.ok(),
        })
    }
}

impl<T> Drop for Spawned<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}
