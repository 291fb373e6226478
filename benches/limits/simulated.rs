//! The automatic limit against simulated servers, on tokio's paused clock.

use fanview::Retry;
use tokio::time::Instant;

use super::servers::{Lengths, Server, World};

/// The most at once that any contender may run.
pub const MOST: usize = 256;
/// Enough for a fixed limit near the best one to lose no item.
const FIXED_ATTEMPTS: u32 = 12;
const AUTO_ATTEMPTS: u32 = 6;

/// Each has thirty waves at its best limit, or more.
pub struct Kind {
    pub name: &'static str,
    pub items: usize,
    usual: f64,
    lengths: Lengths,
    server: Server,
}

const fn kind(
    name: &'static str,
    items: usize,
    usual: f64,
    lengths: Lengths,
    server: Server,
) -> Kind {
    Kind { name, items, usual, lengths, server }
}

pub const KINDS: &[Kind] = {
    use Lengths::{Equal, Exponential, Falling, LogNormal, Rising, TwoSizes, Uniform};
    &[
        kind("refuses beyond 10", 300, 1.0, Uniform, Server::Refusing(10)),
        kind("refuses beyond 3", 150, 1.0, Equal, Server::Refusing(3)),
        kind("refuses beyond 50, log-normal", 1500, 4.0, LogNormal, Server::Refusing(50)),
        kind("40 a second, bucket", 1200, 0.45, Uniform, Server::Bucket(40.0, 40.0)),
        kind("40 a second, window", 1200, 0.45, Uniform, Server::Window(40)),
        kind("10 a second, no burst", 600, 1.0, LogNormal, Server::Bucket(10.0, 1.0)),
        kind("2 a second, quick calls", 200, 0.1, Uniform, Server::Bucket(2.0, 2.0)),
        kind("tokens", 1200, 2.0, LogNormal, Server::Tokens(30.0, 120.0)),
        kind("600 a minute, Retry-After", 3000, 2.0, Uniform, Server::RetryAfter(600, 60.0)),
        kind("queue of 12", 400, 1.0, Uniform, Server::Queue(12, 1.0)),
        kind("queue of 2, log-normal", 100, 1.0, LogNormal, Server::Queue(2, 1.0)),
        kind("queue of 40, exponential", 1500, 1.0, Exponential, Server::Queue(40, 1.0)),
        kind("thrashing beyond 8", 300, 1.0, Uniform, Server::Slowing(8.0, 1.3)),
        kind("thrashing beyond 8, a long run", 3000, 1.0, LogNormal, Server::Slowing(8.0, 1.5)),
        kind("thrashing steeply beyond 24", 900, 1.0, LogNormal, Server::Slowing(24.0, 2.0)),
        kind("no limit", 7680, 1.0, Uniform, Server::None),
        kind("no limit, exponential", 7680, 1.0, Exponential, Server::None),
        kind("no limit, two sizes", 7680, 1.0, TwoSizes, Server::None),
        kind("no limit, rising lengths", 7680, 1.0, Rising, Server::None),
        kind("no limit, falling lengths", 7680, 1.0, Falling, Server::None),
        kind("20, halved and back", 900, 1.0, Uniform, Server::Halving(20, 15.0, 35.0)),
        kind(
            "10% resets, unrelated to load",
            7680,
            1.0,
            Uniform,
            Server::Flaky(0.1, "connection reset"),
        ),
        kind("10% 503s, unrelated to load", 7680, 1.0, Uniform, Server::Flaky(0.1, "HTTP 503")),
    ]
};

#[derive(Clone, Copy)]
pub struct Outcome {
    pub seconds: f64,
    /// The share of attempts that failed.
    pub refused: f64,
    pub lost: usize,
}

impl Kind {
    /// Times `run`, which gets the items with their lengths and returns how many it lost.
    pub fn time(
        &self,
        seed: u64,
        run: impl AsyncFnOnce(&World, Vec<(usize, f64)>) -> usize,
    ) -> Outcome {
        let items = self.lengths.of(self.items, self.usual, seed).into_iter().enumerate().collect();
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        runtime.unwrap().block_on(async {
            let (world, began) = (World::new(self.server, seed, 0), Instant::now());
            let (lost, refusals) = (run(&world, items).await, world.refusals.get());
            let refused = refusals as f64 / (refusals + self.items - lost) as f64;
            Outcome { seconds: began.elapsed().as_secs_f64(), refused, lost }
        })
    }

    pub fn auto(&self, seed: u64) -> Outcome {
        self.time(seed, async |world, items| through_fanview(world, items, None).await)
    }

    /// The quickest limit that loses no item, and its outcome.
    pub fn best_fixed(&self, seed: u64) -> (usize, Outcome) {
        let limits = std::iter::successors(Some(1), |&limit| {
            (limit < MOST).then(|| (limit + 1 + limit / 12).min(MOST))
        });
        let enough = limits.chain([20, 24, 40, 50]).filter(|limit| self.items / limit <= 500);
        let at = |limit| {
            (
                limit,
                self.time(seed, async |world, items| {
                    through_fanview(world, items, Some(limit)).await
                }),
            )
        };
        enough
            .map(at)
            .filter(|(_, it)| it.lost == 0)
            .min_by(|a, b| a.1.seconds.total_cmp(&b.1.seconds))
            .unwrap()
    }
}

pub async fn through_fanview(
    world: &World,
    items: Vec<(usize, f64)>,
    limit: Option<usize>,
) -> usize {
    let fan_out = fanview::fan_out(items).keep_going();
    let fan_out = match limit {
        Some(limit) => fan_out.limit(limit).retry(Retry::exponential(FIXED_ATTEMPTS)),
        None => fan_out.auto_limit(MOST).retry(Retry::exponential(AUTO_ATTEMPTS)),
    };
    let Ok(results) =
        fan_out.run(|(item, length)| world.call(item, length, fanview::branch::attempt())).await;
    results.iter().filter(|result| result.is_err()).count()
}
