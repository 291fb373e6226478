//! Workloads on tokio's paused clock, through the library.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Duration;

use fanview::{Retry, branch};
use futures::StreamExt;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::verdict::{Settings, Verdict, Workload, report};

#[derive(Clone, Copy)]
pub enum Lengths {
    Equal,
    Uniform,
    LogNormal,
    Exponential,
    TwoSizes,
    /// Two short and one long, over and over.
    Periodic,
    Rising,
    Falling,
    /// One late item is twenty times the others.
    OneLong,
}

#[derive(Clone, Copy)]
pub enum Server {
    None,
    /// Whatever starts in the first second takes two more.
    Cold,
    /// So many are served, for this share of their length. The others wait unseen.
    Queue(usize, f64),
    /// The same, with the first call five seconds longer.
    ColdQueue(usize),
    /// A semaphore under `branch::waiting`, held for this share of the length.
    Semaphore(usize, f64),
    /// Each branch makes three calls at once, under such a semaphore.
    NestedSemaphore(usize),
    /// Beyond so many, all are slowed by the excess to this power.
    Slowing(f64, f64),
    Refusing(usize),
    /// So many a second, with a burst.
    Bucket(f64, f64),
    /// So many in any one second.
    Window(usize),
    /// This share of the attempts fail with this error, whatever the load.
    Flaky(f64, &'static str),
}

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

    fn lengths(&self, seed: u64) -> Vec<f64> {
        let mut random = fastrand::Rng::with_seed(seed);
        let length = |item: usize| {
            let (along, noise) = ((item + 1) as f64 / self.items as f64, random.f64());
            let normal = (0..12).map(|_| random.f64()).sum::<f64>() - 6.0;
            self.usual
                * match self.lengths {
                    Lengths::Equal => 0.99 + 0.02 * noise,
                    Lengths::OneLong if item == self.items * 3 / 4 => 20.0,
                    Lengths::Uniform | Lengths::OneLong => 0.5 + noise,
                    Lengths::LogNormal => (0.5 * normal - 0.125).exp(),
                    Lengths::Exponential => 0.02 - (1.0 - noise).ln(),
                    Lengths::TwoSizes => {
                        if noise < 0.7 {
                            0.4
                        } else {
                            2.4
                        }
                    }
                    Lengths::Periodic => {
                        (0.99 + 0.02 * noise) * if item % 3 == 2 { 2.0 } else { 1.0 }
                    }
                    Lengths::Rising => 2.0 * along,
                    Lengths::Falling => 2.05 - 2.0 * along,
                }
        };
        (0..self.items).map(length).collect()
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
        let mut items: Vec<_> = self.kind.lengths(self.seed).into_iter().enumerate().collect();
        items.sort_by(|a, b| if longest_first { b.1.total_cmp(&a.1) } else { a.0.cmp(&b.0) });
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        let lines: Vec<String> = runtime.unwrap().block_on(async {
            let world = World::new(self.kind.server, self.seed, limit);
            let fan_out = fanview::fan_out(items).label(|item| item.0).limit(limit).keep_going();
            let fan_out = fan_out.retry(Retry::exponential(self.kind.attempts));
            let (run, events) =
                fanview::observe(fan_out.run(|(item, length)| world.call(item, length)));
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

struct World {
    server: Server,
    seed: u64,
    /// At limit 1, nested calls go one at a time too.
    inner_limit: usize,
    began: Instant,
    permits: Semaphore,
    active: Cell<usize>,
    /// How full the bucket was, and when.
    bucket: Cell<(f64, f64)>,
    admitted: RefCell<VecDeque<f64>>,
}

async fn sleep(seconds: f64) {
    tokio::time::sleep(Duration::from_secs_f64(seconds)).await;
}

impl World {
    fn new(server: Server, seed: u64, limit: usize) -> Self {
        let permits = match server {
            Server::Queue(count, _)
            | Server::Semaphore(count, _)
            | Server::ColdQueue(count)
            | Server::NestedSemaphore(count)
            | Server::Refusing(count) => count,
            _ => 0,
        };
        let (active, bucket, admitted) = Default::default();
        Self {
            server,
            seed,
            inner_limit: usize::from(limit == 1),
            began: Instant::now(),
            permits: Semaphore::new(permits),
            active,
            bucket,
            admitted,
        }
    }

    async fn call(&self, item: usize, length: f64) -> Result<(), &'static str> {
        let now = self.began.elapsed().as_secs_f64();
        let refuse = async |error| {
            sleep(0.01).await;
            Err(error)
        };
        match self.server {
            Server::None => sleep(length).await,
            Server::Cold => sleep(length + if now < 1.0 { 2.0 } else { 0.0 }).await,
            Server::Queue(_, share) => self.hold(length, share, self.permits.acquire()).await,
            Server::ColdQueue(_) => {
                sleep((5.0 - now).max(0.0)).await;
                self.hold(length, 1.0, self.permits.acquire()).await;
            }
            Server::Semaphore(_, share) => {
                self.hold(length, share, branch::waiting(self.permits.acquire())).await
            }
            Server::NestedSemaphore(_) => {
                let call = async |part: f64| {
                    self.hold(length * part, 1.0, branch::waiting(self.permits.acquire())).await;
                    anyhow::Ok(())
                };
                fanview::fan_out([0.5, 1.0, 1.5])
                    .name("calls")
                    .limit(self.inner_limit)
                    .run(call)
                    .await
                    .unwrap();
            }
            Server::Slowing(knee, power) => {
                self.active.update(|active| active + 1);
                for _ in 0..10 {
                    sleep(length / 10.0 * (self.active.get() as f64 / knee).max(1.0).powf(power))
                        .await;
                }
                self.active.update(|active| active - 1);
            }
            Server::Refusing(_) => match self.permits.try_acquire() {
                Ok(_permit) => sleep(length).await,
                Err(_) => return refuse("HTTP 503").await,
            },
            Server::Bucket(..) | Server::Window(_) if self.admits(now) => sleep(length).await,
            Server::Bucket(..) | Server::Window(_) => return refuse("HTTP 429").await,
            Server::Flaky(share, error) => {
                let attempt =
                    (self.seed << 32) + ((item as u64) << 8) + u64::from(branch::attempt());
                if fastrand::Rng::with_seed(fastrand::Rng::with_seed(attempt).u64(..)).f64() < share
                {
                    return refuse(error).await;
                }
                sleep(length).await;
            }
        }
        Ok(())
    }

    async fn hold(&self, length: f64, share: f64, acquire: impl Future) {
        sleep(length * (1.0 - share)).await;
        let _permit = acquire.await;
        sleep(length * share).await;
    }

    fn admits(&self, now: f64) -> bool {
        if let Server::Bucket(rate, burst) = self.server {
            let (level, then) = self.bucket.get();
            let level = (level - (now - then) * rate).max(0.0);
            let admits = level + 1.0 <= burst;
            self.bucket.set((level + f64::from(admits), now));
            return admits;
        }
        let mut admitted = self.admitted.borrow_mut();
        admitted.retain(|&then| then > now - 1.0);
        let admits = matches!(self.server, Server::Window(most) if admitted.len() < most);
        admitted.extend(admits.then_some(now));
        admits
    }
}
