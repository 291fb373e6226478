//! Simulated servers on tokio's paused clock, and the lengths of the calls that go to them.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::time::Duration;

use fanview::branch;
use tokio::sync::Semaphore;
use tokio::time::Instant;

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
    /// So many seconds of calls in a second, as tokens are, with a burst.
    Tokens(f64, f64),
    /// So many in each turn of this many seconds. A refusal says when the next turn begins.
    RetryAfter(usize, f64),
    /// It refuses beyond so many at once, and beyond half of that between these two times.
    Halving(usize, f64, f64),
    /// This share of the attempts fail with this error, whatever the load.
    Flaky(f64, &'static str),
}

impl Lengths {
    /// In seconds.
    pub fn of(self, items: usize, usual: f64, seed: u64) -> Vec<f64> {
        let mut random = fastrand::Rng::with_seed(seed);
        let length = |item: usize| {
            let (along, noise) = ((item + 1) as f64 / items as f64, random.f64());
            let normal = (0..12).map(|_| random.f64()).sum::<f64>() - 6.0;
            usual
                * match self {
                    Self::Equal => 0.99 + 0.02 * noise,
                    Self::OneLong if item == items * 3 / 4 => 20.0,
                    Self::Uniform | Self::OneLong => 0.5 + noise,
                    Self::LogNormal => (0.5 * normal - 0.125).exp(),
                    Self::Exponential => 0.02 - (1.0 - noise).ln(),
                    Self::TwoSizes => {
                        if noise < 0.7 {
                            0.4
                        } else {
                            2.4
                        }
                    }
                    Self::Periodic => (0.99 + 0.02 * noise) * if item % 3 == 2 { 2.0 } else { 1.0 },
                    Self::Rising => 2.0 * along,
                    Self::Falling => 2.05 - 2.0 * along,
                }
        };
        (0..items).map(length).collect()
    }
}

pub struct World {
    server: Server,
    seed: u64,
    /// At limit 1, nested calls go one at a time too.
    inner_limit: usize,
    began: Instant,
    permits: Semaphore,
    active: Cell<usize>,
    /// How many attempts it has failed.
    pub refusals: Cell<usize>,
    /// How full the bucket was, and when.
    bucket: Cell<(f64, f64)>,
    admitted: RefCell<VecDeque<f64>>,
}

async fn sleep(seconds: f64) {
    tokio::time::sleep(Duration::from_secs_f64(seconds)).await;
}

impl World {
    pub fn new(server: Server, seed: u64, limit: usize) -> Self {
        let permits = match server {
            Server::Queue(count, _)
            | Server::Semaphore(count, _)
            | Server::ColdQueue(count)
            | Server::NestedSemaphore(count)
            | Server::Refusing(count) => count,
            _ => 0,
        };
        let (active, refusals, bucket, admitted) = Default::default();
        Self {
            server,
            seed,
            inner_limit: usize::from(limit == 1),
            began: Instant::now(),
            permits: Semaphore::new(permits),
            active,
            refusals,
            bucket,
            admitted,
        }
    }

    pub async fn call(&self, item: usize, length: f64, attempt: u32) -> Result<(), String> {
        let now = self.began.elapsed().as_secs_f64();
        let refuse = async |error: &str| {
            self.refusals.update(|refusals| refusals + 1);
            sleep(0.01).await;
            Err(error.into())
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
            Server::Halving(most, from, to) => {
                if self.active.get() >= if (from..to).contains(&now) { most / 2 } else { most } {
                    return refuse("HTTP 503").await;
                }
                self.active.update(|active| active + 1);
                sleep(length).await;
                self.active.update(|active| active - 1);
            }
            Server::Bucket(..)
            | Server::Window(_)
            | Server::Tokens(..)
            | Server::RetryAfter(..)
                if self.admits(now, length) =>
            {
                sleep(length).await
            }
            Server::Bucket(..) | Server::Window(_) | Server::Tokens(..) => {
                return refuse("HTTP 429").await;
            }
            Server::RetryAfter(_, turn) => {
                return refuse(&format!("HTTP 429, Retry-After: {}", (turn - now % turn).ceil()))
                    .await;
            }
            Server::Flaky(share, error) => {
                let attempt = (self.seed << 32) + ((item as u64) << 8) + u64::from(attempt);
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

    fn admits(&self, now: f64, length: f64) -> bool {
        let (most, since) = match self.server {
            Server::Bucket(rate, burst) => return self.pour(now, 1.0, rate, burst),
            Server::Tokens(rate, burst) => return self.pour(now, length, rate, burst),
            Server::Window(most) => (most, now - 1.0),
            Server::RetryAfter(most, turn) => (most, now - now % turn - 1e-9),
            _ => return true,
        };
        let mut admitted = self.admitted.borrow_mut();
        admitted.retain(|&then| then > since);
        let admits = admitted.len() < most;
        admitted.extend(admits.then_some(now));
        admits
    }

    /// Whether this `amount` fits into a bucket that leaks at a `rate`.
    fn pour(&self, now: f64, amount: f64, rate: f64, size: f64) -> bool {
        let (level, then) = self.bucket.get();
        let level = (level - (now - then) * rate).max(0.0);
        let fits = level + amount <= size + 1e-9;
        self.bucket.set((level + if fits { amount } else { 0.0 }, now));
        fits
    }
}
