use std::sync::Arc;

use super::{Lane, within};
use crate::cores;
use crate::event::{Kind, Time, Usage};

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

    /// The wait for one of the pool's threads is a stall. The pool has many more threads than
    /// there are cores, so the wait for one of those is reported too.
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        let Some(since) = self.sole_since else { return within(Some(self.lane.clone()), work) };
        self.lane.report_wait(Time::ZERO, since);
        let (began, before) = (self.lane.sink.now(), cores::times_of("thread-self"));
        let result = within(Some(self.lane.clone()), work);
        // On a paused clock no time has passed, so a test gets the same events on every run.
        if self.lane.sink.now() - began >= cores::LEAST_COMPUTED.into()
            && let Some((before, after)) = before.zip(cores::times_of("thread-self"))
            && let [cpu, starved] = [0, 1].map(|kind| after[kind].saturating_sub(before[kind]))
            && cpu >= cores::LEAST_COMPUTED
        {
            let usage = Usage {
                cpu: cpu.into(),
                starved: starved.into(),
                cores: cores::count(),
                ..Usage::default()
            };
            self.lane.send(|branch| Kind::Usage { branch: Some(branch), usage });
        }
        result
    }
}

impl Drop for BlockingWork {
    fn drop(&mut self) {
        self.lane.count_blocking(-1);
    }
}
