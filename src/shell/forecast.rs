//! The time that a run has left, from how long its items took in earlier runs.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::hash::BuildHasher;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Item, Runner};
use crate::event::{Kind, Sink, Time};

/// The delay before the history is read, so that very short runs do not pay for reading it.
const FIRST: Duration = Duration::from_millis(250);
const EVERY: Duration = Duration::from_millis(500);
/// After a forecast, the next waits at least this many times as long as the forecast took. That keeps
/// forecasting from slowing the run's thread.
const SHARE: u32 = 200;
/// A new forecast is sent only if the predicted end has moved by more than this share of the time left.
const NOTICEABLE: f64 = 0.05;

/// How long each item took when it last succeeded, keyed by the item's bytes.
pub(crate) type Lengths = HashMap<Vec<u8>, Time>;

#[derive(Default)]
pub(crate) struct Forecast(Mutex<State>);

#[derive(Default)]
struct State {
    /// The jobs that are queued or running, keyed by their item's number.
    unfinished: FxHashMap<u64, Job>,
    given: u64,
    is_listed: bool,
    /// The jobs that have succeeded since the last forecast, each as its item's hash and the seconds that
    /// it took.
    ended: Vec<(u64, f64)>,
    /// Set once the command turns out to have no history. Jobs are then no longer tracked.
    is_off: bool,
}

struct Job {
    /// The job's place in the order of starts.
    place: u64,
    hash: u64,
    began: Option<Instant>,
}

impl Forecast {
    pub(super) fn given(&self, item: &Item) {
        let state = &mut *self.0.lock();
        state.given += 1;
        let job =
            Job { place: state.given, hash: FxBuildHasher.hash_one(&item.bytes), began: None };
        state.unfinished.extend((!state.is_off).then_some((item.number, job)));
    }

    /// Notes that the list has been read to its end.
    pub fn listed(&self) {
        self.0.lock().is_listed = true;
    }

    pub fn is_listed(&self) -> bool {
        self.0.lock().is_listed
    }

    pub(super) fn began(&self, item: &Item) {
        self.0
            .lock()
            .unfinished
            .entry(item.number)
            .and_modify(|job| job.began = Some(Instant::now()));
    }

    pub(super) fn ended(&self, item: &Item, succeeded: bool) {
        let state = &mut *self.0.lock();
        let job = state.unfinished.remove(&item.number).filter(|_| succeeded);
        state
            .ended
            .extend(job.and_then(|job| Some((job.hash, job.began?.elapsed().as_secs_f64()))));
    }
}

impl Runner {
    /// Keeps sending forecasts of the time left until the future is dropped. `history` is called on another
    /// thread, since it reads files.
    pub async fn keep_forecasting(
        &self,
        sink: &Sink,
        history: impl FnOnce() -> Lengths + Send + 'static,
    ) {
        tokio::time::sleep(FIRST).await;
        let by_hash = || {
            history()
                .iter()
                .map(|(item, took)| (FxBuildHasher.hash_one(item), took.secs()))
                .collect()
        };
        let lengths: FxHashMap<u64, f64> =
            tokio::task::spawn_blocking(by_hash).await.unwrap_or_default();
        if lengths.is_empty() {
            let state = &mut *self.forecast.0.lock();
            (state.is_off, state.unfinished, state.ended) =
                (true, FxHashMap::default(), Vec::new());
            return;
        }
        let usual = lengths.values().sum::<f64>() / lengths.len() as f64;
        let earlier = |hash: u64| lengths.get(&hash).copied().unwrap_or(usual);
        // `now` is the seconds that the finished jobs took in this run, and `then` what they took in
        // earlier runs. Their ratio scales the forecast. Both start at three average jobs, so that one odd
        // first job cannot swing the ratio.
        let (mut now, mut then, mut told) = (3.0 * usual, 3.0 * usual, Time::ZERO);
        loop {
            let began = Instant::now();
            let left = {
                let state = &mut *self.forecast.0.lock();
                for (hash, seconds) in state.ended.drain(..) {
                    (now, then) = (now + seconds, then + earlier(hash));
                }
                let length = |job: &Job| earlier(job.hash) * now / then.max(1e-9);
                state
                    .is_listed
                    .then(|| time_left(state, length, self.controls.running(), self.rules.rate))
            };
            if let Some(left) = left.map(Time::from_secs)
                && (sink.now() + left - told).secs().abs()
                    > (left.secs() * NOTICEABLE).max(EVERY.as_secs_f64())
            {
                told = sink.now() + left;
                sink.emit(Kind::Forecast { left });
            }
            tokio::time::sleep(EVERY.max(began.elapsed() * SHARE)).await;
        }
    }
}

/// Simulates the unfinished jobs and returns the seconds until the last one ends. `slots` jobs run at once,
/// and at most `rate` jobs start in a second.
fn time_left(state: &State, length: impl Fn(&Job) -> f64, slots: usize, rate: Option<f64>) -> f64 {
    let mut jobs: Vec<_> = state.unfinished.values().collect();
    jobs.sort_unstable_by_key(|job| (job.began.is_none(), job.place));
    let mut free_at: BinaryHeap<_> =
        std::iter::repeat_n(Reverse(Time::ZERO), slots.max(1)).collect();
    let (mut end, mut allowed) = (0.0_f64, 0.0);
    for job in jobs {
        let Reverse(free) = free_at.pop().unwrap_or_default();
        let ends = if let Some(began) = job.began {
            (length(job) - began.elapsed().as_secs_f64()).max(0.0)
        } else {
            allowed += rate.map_or(0.0, f64::recip);
            // `slots` is how many jobs run now, which under a rate can be far below the limit. If the rate
            // alone explains that number, the job is taken to start as soon as the rate allows.
            let is_paced = rate.is_some_and(|rate| rate * length(job) < slots as f64 + 2.0);
            (if is_paced { allowed } else { free.secs().max(allowed) }) + length(job)
        };
        free_at.push(Reverse(Time::from_secs(ends)));
        end = end.max(ends);
    }
    end
}
