//! What can be learned about running processes, from the system and from the events that they write. Both
//! `fanview run` and `fanview watch` use this module.

pub(crate) mod inside;
mod inspect;
pub(crate) mod procfs;
mod tree;

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

pub(crate) use inspect::inspect;
pub(crate) use procfs::Doing;
pub(crate) use tree::Tree;

/// A sampler rests this many times as long as it worked, so it takes 2% of a core at most.
pub(crate) const REST: u32 = 50;

/// How long the calling thread has computed.
pub(crate) fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
