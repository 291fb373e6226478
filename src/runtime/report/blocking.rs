use std::sync::Arc;

use super::{Lane, within};
use crate::event::Time;

/// A closure on its way through the blocking pool. A lane that ends meanwhile has abandoned it.
pub struct BlockingWork {
    lane: Arc<Lane>,
    /// When it was handed to the pool, if the branch had nothing else there.
    sole_since: Option<Time>,
}

impl BlockingWork {
    pub fn new(lane: Arc<Lane>) -> Self {
        let sole_since = (lane.count_blocking(1) == 1).then(|| lane.sink.now());
        Self { lane, sole_since }
    }

    /// The wait for one of the pool's threads is a stall.
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        if let Some(since) = self.sole_since {
            self.lane.report_wait(Time::ZERO, since);
        }
        within(Some(self.lane.clone()), work)
    }
}

impl Drop for BlockingWork {
    fn drop(&mut self) {
        self.lane.count_blocking(-1);
    }
}
