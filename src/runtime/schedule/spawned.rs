use std::panic::resume_unwind;

use futures::FutureExt;
use tokio::task::JoinHandle;
use tokio_util::task::AbortOnDropHandle;

/// Makes a tokio task act like a future of the caller's own: dropping the future aborts the task, and the
/// task's panic becomes the caller's. The output is `None` if the runtime shut down first.
pub fn owned<T>(task: JoinHandle<T>) -> impl Future<Output = Option<T>> {
    AbortOnDropHandle::new(task).map(|joined| match joined {
        Err(error) if error.is_panic() => resume_unwind(error.into_panic()),
        joined => joined.ok(),
    })
}
