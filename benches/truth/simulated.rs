//! Workloads on tokio's paused clock, through the library.

use std::path::PathBuf;

use fanview::Retry;
use futures::StreamExt;
use serde_json::Value;

use super::servers::{Lengths, Server, World};
use super::verdict::{Settings, Verdict, Workload, report};

pub struct Kind {
    pub name: &'static str,
    items: usize,
    /// The usual length in seconds.
    usual: f64,
    lengths: Lengths,
    pub server: Server,
    limit: usize,
    attempts: u32,
}

const fn kind(
    name: &'static str,
    (items, usual): (usize, f64),
    lengths: Lengths,
    server: Server,
    limit: usize,
) -> Kind {
    Kind { name, items, usual, lengths, server, limit, attempts: 12 }
}

pub const KINDS: &[Kind] = {
    use Lengths::{
        Equal, Exponential, Falling, LogNormal, OneLong, Periodic, Rising, TwoSizes, Uniform,
    };
    &[
        kind("independent, equal", (100, 1.0), Equal, Server::None, 8),
        kind("independent, uniform", (100, 1.0), Uniform, Server::None, 4),
        kind("independent, log-normal", (200, 1.0), LogNormal, Server::None, 16),
        kind("independent, exponential", (60, 1.0), Exponential, Server::None, 2),
        kind("independent, two sizes", (100, 1.0), TwoSizes, Server::None, 8),
        kind("independent, periodic", (100, 1.0), Periodic, Server::None, 8),
        kind("independent, rising", (80, 1.0), Rising, Server::None, 8),
        kind("independent, falling", (80, 1.0), Falling, Server::None, 8),
        kind("independent, one rising wave", (16, 1.0), Rising, Server::None, 16),
        kind("independent, one long item", (60, 1.0), OneLong, Server::None, 8),
        kind("independent, cold start", (100, 1.0), Uniform, Server::Cold, 8),
        kind("flaky with backoff", (100, 1.0), Equal, Server::Flaky(0.3, "connection reset"), 4),
        kind("flaky, one at a time", (40, 1.0), Uniform, Server::Flaky(0.3, "connection reset"), 1),
        kind("503s unrelated to load", (200, 1.0), Uniform, Server::Flaky(0.15, "HTTP 503"), 8),
        kind("queue of 1, equal", (40, 0.1), Equal, Server::Queue(1, 1.0), 8),
        kind("queue of 1, exponential", (200, 0.1), Exponential, Server::Queue(1, 1.0), 8),
        kind("queue of 2, equal", (96, 0.1), Equal, Server::Queue(2, 1.0), 32),
        kind("queue of 2, log-normal", (200, 0.1), LogNormal, Server::Queue(2, 1.0), 32),
        kind("queue of 4, uniform", (160, 1.0), Uniform, Server::Queue(4, 1.0), 16),
        kind("queue of 4, with overhead", (160, 1.0), Equal, Server::Queue(4, 0.7), 24),
        kind("queue of 12, uniform", (400, 1.0), Uniform, Server::Queue(12, 1.0), 64),
        kind("queue of 2, cold start", (120, 0.5), Uniform, Server::ColdQueue(2), 16),
        kind("queue of 3, not yet full", (150, 1.0), Uniform, Server::Queue(3, 1.0), 2),
        kind("agents behind Semaphore(4)", (40, 5.0), Uniform, Server::Semaphore(4, 1.0), 12),
        kind("semaphore held half the time", (120, 2.0), LogNormal, Server::Semaphore(4, 0.5), 32),
        kind("mutex for a quarter, one wave", (16, 0.4), Equal, Server::Semaphore(1, 0.25), 16),
        kind("mutex, one wave", (10, 1.0), Uniform, Server::Semaphore(1, 1.0), 10),
        kind("nested calls, one semaphore", (60, 1.0), Uniform, Server::NestedSemaphore(6), 12),
        kind("all slowed beyond 4", (120, 1.0), Uniform, Server::Slowing(4.0, 1.0), 16),
        kind("thrashing beyond 8", (240, 1.0), Uniform, Server::Slowing(8.0, 1.3), 32),
        kind("refuses beyond 10", (300, 1.0), Uniform, Server::Refusing(10), 40),
        Kind {
            attempts: 1,
            ..kind("refuses beyond 10, no retries", (300, 1.0), Uniform, Server::Refusing(10), 40)
        },
        kind("40 a second, bucket", (1200, 0.45), Uniform, Server::Bucket(40.0, 40.0), 64),
        kind("40 a second, at 32", (1200, 0.45), Uniform, Server::Window(40), 32),
        kind("40 a second, at 31", (1200, 0.45), LogNormal, Server::Window(40), 31),
        kind("40 a second, at 64", (1200, 0.45), Uniform, Server::Window(40), 64),
    ]
};

impl Kind {
    pub fn verdict(&'static self, seed: u64) -> Verdict {
        let folder = tempfile::tempdir().unwrap();
        let mut simulated =
            Simulated { kind: self, seed, folder: folder.path().into(), runs: 0, latest: None };
        let others = [2, 3, 4, 6, 8, 10, 12, 14, 16, 18, 24, 32, 64, self.items];
        let is_independent = matches!(self.server, Server::None | Server::Cold | Server::Flaky(..));
        Verdict::of(self.name, &mut simulated, self.limit, &others, is_independent)
    }
}

struct Simulated {
    kind: &'static Kind,
    seed: u64,
    folder: PathBuf,
    runs: usize,
    /// The recording of the latest run that is remembered.
    latest: Option<PathBuf>,
}

impl Workload for Simulated {
    fn run(&mut self, Settings { limit, longest_first }: Settings, remembers: bool) -> Value {
        let mut items: Vec<_> = self
            .kind
            .lengths
            .of(self.kind.items, self.kind.usual, self.seed)
            .into_iter()
            .enumerate()
            .collect();
        items.sort_by(|a, b| if longest_first { b.1.total_cmp(&a.1) } else { a.0.cmp(&b.0) });
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        let lines: Vec<String> = runtime.unwrap().block_on(async {
            let world = World::new(self.kind.server, self.seed, limit);
            let fan_out = fanview::fan_out(items).label(|item| item.0).limit(limit).keep_going();
            let fan_out = fan_out.retry(Retry::exponential(self.kind.attempts));
            let (run, events) = fanview::observe(
                fan_out.run(|(item, length)| world.call(item, length, fanview::branch::attempt())),
            );
            tokio::join!(run, events.map(|event| event.to_string()).collect()).1
        });
        self.runs += 1;
        let log = self.folder.join(self.runs.to_string());
        std::fs::write(&log, lines.join("\n")).unwrap();
        let baseline = if remembers { self.latest.replace(log.clone()) } else { None };
        report(&log, baseline.as_deref())
    }

    fn can_reorder(&self) -> bool {
        true
    }
}
