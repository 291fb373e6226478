use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};

const FEWEST_ROUNDS: u32 = 3;
const TIME_FOR_A_ROW: Duration = Duration::from_secs(2);

/// One side of a row.
pub struct Contender {
    pub name: &'static str,
    /// Does a batch of work, and gives the nanoseconds for one step or branch.
    pub sample: Box<dyn FnMut() -> f64>,
}

impl Contender {
    /// Each call of `work` does `units` steps or branches, on a runtime with one thread.
    pub fn new(name: &'static str, units: u64, mut work: impl AsyncFnMut() + 'static) -> Self {
        let runtime = runtime();
        let calls = 10_000_u64.div_ceil(units);
        let sample = Box::new(move || {
            let began = Instant::now();
            runtime.block_on(async {
                for _ in 0..calls {
                    work().await;
                }
            });
            began.elapsed().as_nanos() as f64 / (calls * units) as f64
        });
        Self { name, sample }
    }
}

/// With no I/O driver, whose system call at every yield would drown the schedulers' own costs.
pub fn runtime() -> Runtime {
    Builder::new_current_thread().enable_time().build().unwrap()
}

/// The two take turns, so that both meet the same noise. Noise only adds time, so the best counts.
pub fn best_of_rounds(pair: &mut [Contender; 2]) -> [f64; 2] {
    let began = Instant::now();
    let mut best = [f64::INFINITY; 2];
    let mut rounds = 0;
    while rounds < FEWEST_ROUNDS || began.elapsed() < TIME_FOR_A_ROW {
        for (best, contender) in best.iter_mut().zip(&mut *pair) {
            *best = best.min((contender.sample)());
        }
        rounds += 1;
    }
    best
}
