use std::sync::Arc;

use super::thread_meter::ThreadMeter;
use super::{LaneEmitter, within};
use crate::event::Time;

/// Tracks a closure that is queued or running on tokio's blocking pool. If its lane fails or is cancelled
/// meanwhile, the lane is reported as having abandoned work.
pub struct BlockingWork {
    lane: Arc<LaneEmitter>,
    /// When the closure was handed to the pool. `None` if the branch already had a closure there, in which
    /// case this one is not measured.
    sole_since: Option<Time>,
}

impl BlockingWork {
    pub fn new(lane: Arc<LaneEmitter>) -> Self {
        let sole_since = (lane.count_blocking(1) == 1).then(|| lane.sink.now());
        Self { lane, sole_since }
    }

    /// Runs `work` on the pool's thread, and reports the wait for that thread as a stall. The pool has many
    /// more threads than the machine has cores, so the time spent waiting for a core is reported too.
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        let Some(since) = self.sole_since else { return within(Some(self.lane.clone()), work) };
        self.lane.report_wait(Time::ZERO, since);
        let meter = ThreadMeter::start(&self.lane);
        let result = within(Some(self.lane.clone()), work);
        meter.inspect(|meter| meter.finish());
        result
    }
}

impl Drop for BlockingWork {
    fn drop(&mut self) {
        self.lane.count_blocking(-1);
    }
}
