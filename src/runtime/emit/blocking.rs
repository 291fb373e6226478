use std::sync::Arc;

use super::thread_meter::ThreadMeter;
use super::{LaneEmitter, within};
use crate::event::Time;

/// A closure on its way through the blocking pool. A lane that ends meanwhile has abandoned it.
pub struct BlockingWork {
    lane: Arc<LaneEmitter>,
    /// When it was handed to the pool, if the branch had nothing else there.
    sole_since: Option<Time>,
}

impl BlockingWork {
    pub fn new(lane: Arc<LaneEmitter>) -> Self {
        let sole_since = (lane.count_blocking(1) == 1).then(|| lane.sink.now());
        Self { lane, sole_since }
    }

    /// The wait for one of the pool's threads is a stall. The pool has many more threads than
    /// there are cores, so the wait for one of those is reported too.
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
