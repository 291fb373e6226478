//! The same work without fanview. Each call gets four attempts, and items that are still lost are run again.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use congestion_limiter::aggregation::Percentile;
use congestion_limiter::limiter::{DefaultLimiter, Limiter, Outcome as Load};
use congestion_limiter::limits::{Aimd, LimitAlgorithm, Vegas, Windowed};
use futures::StreamExt;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::servers::World;
use super::simulated::{Kind, MOST, Outcome};

type Item = (usize, f64);

const ATTEMPTS: u32 = 4;

/// Runs `call` for each item and attempt, with at most `limit` items under way.
async fn until_done(
    mut items: Vec<Item>,
    limit: usize,
    call: impl AsyncFn(Item, u32) -> Result<(), String>,
) -> usize {
    let mut pass = 0;
    while !items.is_empty() {
        let lost = async |item: Item| {
            let mut random = fastrand::Rng::with_seed(item.0 as u64);
            for attempt in 0..ATTEMPTS {
                if attempt > 0 {
                    let backoff = 0.25 * f64::from(1 << attempt) * (1.0 - 0.25 * random.f64());
                    tokio::time::sleep(Duration::from_secs_f64(backoff)).await;
                }
                call(item, pass * ATTEMPTS + attempt + 1).await.err()?;
            }
            Some(item)
        };
        let ended: Vec<_> =
            futures::stream::iter(items).map(lost).buffer_unordered(limit).collect().await;
        items = ended.into_iter().flatten().collect();
        pass += 1;
    }
    0
}

fn is_refusal(result: &Result<(), String>) -> bool {
    result.as_ref().is_err_and(|error| error.starts_with("HTTP"))
}

pub fn buffer_unordered(kind: &Kind, seed: u64, limit: usize) -> Outcome {
    kind.time(seed, async |world, items| {
        until_done(items, limit, async |(item, length), attempt| {
            world.call(item, length, attempt).await
        })
        .await
    })
}

/// Two of the crate's algorithms, starting at four. The third, Gradient, panics when a call is quicker than the mean.
pub fn congestion_limiter(kind: &Kind, seed: u64) -> [Outcome; 2] {
    fn with(
        kind: &Kind,
        seed: u64,
        algorithm: impl LimitAlgorithm + std::fmt::Debug + Sync,
    ) -> Outcome {
        kind.time(seed, async |world, items| {
            let limiter = DefaultLimiter::new(algorithm);
            let call = async |(item, length), attempt| {
                let token = limiter.acquire_timeout(Duration::from_secs(1 << 20)).await.unwrap();
                let result = world.call(item, length, attempt).await;
                let load = if is_refusal(&result) {
                    Some(Load::Overload)
                } else {
                    result.is_ok().then_some(Load::Success)
                };
                limiter.release(token, load).await;
                result
            };
            until_done(items, MOST, call).await
        })
    }
    [
        with(kind, seed, Aimd::new(4, 1..=MOST)),
        with(kind, seed, Windowed::new(Vegas::new(4, 1..=MOST), Percentile::default())),
    ]
}

/// The rule that Inspect AI documents. It starts at 20 and doubles after each clean round. A refusal
/// cuts it to 0.8, at most once in 15 s, and from then on a clean round adds 5%. Here it may fall to 1.
struct Inspect {
    permits: Semaphore,
    limit: Cell<usize>,
    /// Permits that are to be dropped as they come back.
    owed: Cell<usize>,
    successes: Cell<usize>,
    last_cut: RefCell<Option<Instant>>,
}

impl Inspect {
    async fn call(&self, world: &World, (item, length): Item, attempt: u32) -> Result<(), String> {
        self.permits.acquire().await.unwrap().forget();
        let result = world.call(item, length, attempt).await;
        let (limit, mut last_cut) = (self.limit.get(), self.last_cut.borrow_mut());
        let is_cooling = last_cut.is_some_and(|cut| cut.elapsed() < Duration::from_secs(15));
        self.successes.set(if is_refusal(&result) {
            0
        } else {
            self.successes.get() + usize::from(result.is_ok() && !is_cooling)
        });
        if is_refusal(&result) && !is_cooling {
            *last_cut = Some(Instant::now());
            self.limit.set((limit * 4 / 5).max(1));
        } else if self.successes.get() >= limit.max(4) {
            self.successes.set(0);
            self.limit.set(MOST.min(if last_cut.is_none() {
                2 * limit
            } else {
                limit + limit.div_ceil(20)
            }));
        }
        let (freed, owed) = (1 + self.limit.get(), self.owed.get() + limit);
        self.permits.add_permits(freed.saturating_sub(owed));
        self.owed.set(owed.saturating_sub(freed));
        self.owed.update(|owed| owed - self.permits.forget_permits(owed));
        result
    }
}

pub fn inspect_rule(kind: &Kind, seed: u64) -> Outcome {
    kind.time(seed, async |world, items| {
        let (owed, successes, last_cut) = Default::default();
        let rule = Inspect {
            permits: Semaphore::new(20),
            limit: Cell::new(20),
            owed,
            successes,
            last_cut,
        };
        until_done(items, MOST, async |item, attempt| rule.call(world, item, attempt).await).await
    })
}
