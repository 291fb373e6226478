//! Random fan-outs, nested ones and plain calls on one budget, while its limit changes at random.

use std::sync::{Arc, Mutex};

use fanview::{Budget, Retry, branch, fan_out};
use futures::future::{BoxFuture, join_all};
use futures::{FutureExt, StreamExt};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use tokio::time::Instant;

use crate::properties::{on_a_paused_clock, seeded};
use crate::support::{ms, recorded, sleep};

#[derive(Debug, Clone)]
enum Call {
    /// It fails so many times. It reserves its `weight`, and uses half of that.
    Leaf {
        millis: u64,
        failures: u32,
        weight: u32,
    },
    Inside(Vec<Call>, Form),
}

#[derive(Debug, Clone, Copy)]
enum Form {
    Plain,
    Limited(usize),
    Automatic,
    Spawned,
    Stream,
}

#[derive(Debug, Clone, Copy)]
enum Change {
    Limit(usize),
    HoldFor(u64),
    Close,
}

fn calls() -> impl Strategy<Value = Call> {
    let leaf = (0..300_u64, 0..4_u32, 0..20_u32);
    let leaf =
        leaf.prop_map(|(millis, failures, half)| Call::Leaf { millis, failures, weight: 2 * half });
    leaf.prop_recursive(3, 60, 7, |inner| {
        let form = prop_oneof![
            Just(Form::Plain),
            (0..4_usize).prop_map(Form::Limited),
            Just(Form::Automatic),
            Just(Form::Spawned),
            Just(Form::Stream)
        ];
        (vec(inner, 0..7), form).prop_map(|(calls, form)| Call::Inside(calls, form))
    })
}

/// What the server has seen.
#[derive(Default)]
struct Seen {
    limit: usize,
    highest_limit: usize,
    is_held: bool,
    running: usize,
    /// Each start with the tokens that it used.
    starts: Vec<(Instant, u32)>,
    /// The paths of the leaves that have succeeded.
    succeeded: Vec<Vec<usize>>,
    faults: Vec<&'static str>,
}

#[derive(Clone)]
struct World {
    budget: Budget,
    seen: Arc<Mutex<Seen>>,
}

impl World {
    fn call(&self, path: Vec<usize>, call: Call) -> BoxFuture<'static, anyhow::Result<()>> {
        let world = self.clone();
        match call {
            Call::Leaf { millis, failures, weight } => {
                async move { world.leaf(path, millis, failures, weight).await }.boxed()
            }
            Call::Inside(calls, form) => async move { world.all(path, calls, form).await }.boxed(),
        }
    }

    async fn leaf(
        &self,
        path: Vec<usize>,
        millis: u64,
        failures: u32,
        weight: u32,
    ) -> anyhow::Result<()> {
        {
            let seen = &mut *self.seen.lock().unwrap();
            seen.running += 1;
            // A nested call may use the place that its outermost call took under an earlier limit.
            let limit = if path.len() == 2 { seen.limit } else { seen.highest_limit };
            seen.faults.extend((seen.running > limit).then_some("too many at once"));
            seen.faults.extend(seen.is_held.then_some("a start during a hold"));
            seen.starts.push((Instant::now(), weight / 2));
        }
        sleep(millis).await;
        branch::count("tokens", weight / 2);
        let seen = &mut *self.seen.lock().unwrap();
        seen.running -= 1;
        anyhow::ensure!(branch::attempt() > failures, "HTTP 429");
        seen.succeeded.push(path);
        Ok(())
    }

    async fn all(&self, path: Vec<usize>, calls: Vec<Call>, form: Form) -> anyhow::Result<()> {
        let weight = |(_, call): &(usize, Call)| {
            if let Call::Leaf { weight, .. } = call { *weight } else { 0 }
        };
        let (world, count, around) = (self.clone(), calls.len(), path.clone());
        let work = move |(index, call)| world.call([&around[..], &[index]].concat(), call);
        let items = calls.into_iter().enumerate();
        let run = fan_out(items.clone()).budget(&self.budget).weight("tokens", weight).keep_going();
        let run = run.retry(Retry::fixed(3, ms(20)));
        let plain = |item| self.budget.run_weighing("tokens", weight(&item).into(), work(item));
        let results = match form {
            Form::Plain => join_all(items.map(plain)).await,
            Form::Limited(limit) => run.limit(limit).run(work).await?,
            Form::Automatic => run.auto_limit(6).run(work).await?,
            Form::Spawned => run.spawned().run(work).await?,
            Form::Stream => run.stream_in_order(work).map(|(_, result)| result).collect().await,
        };
        assert_eq!(results.len(), count);
        let seen = self.seen.lock().unwrap();
        for (index, result) in results.iter().enumerate() {
            let own = [&path[..], &[index]].concat();
            let times = seen.succeeded.iter().filter(|it| **it == own).count();
            assert!(
                times <= usize::from(result.is_ok()),
                "{own:?} succeeded {times} times, and gave {result:?}"
            );
        }
        Ok(())
    }

    async fn steer(&self, changes: Vec<(u64, Change)>) {
        for (after, change) in changes {
            sleep(after).await;
            match change {
                Change::Limit(limit) => {
                    settle().await;
                    let seen = &mut *self.seen.lock().unwrap();
                    (seen.limit, seen.highest_limit) = (limit, seen.highest_limit.max(limit));
                    self.budget.set_limit(limit);
                }
                Change::HoldFor(millis) => {
                    self.budget.hold();
                    settle().await;
                    self.seen.lock().unwrap().is_held = true;
                    sleep(millis).await;
                    self.seen.lock().unwrap().is_held = false;
                    self.budget.release();
                }
                Change::Close => self.budget.close(),
            }
        }
    }
}

/// Lets the calls that have just been admitted begin.
async fn settle() {
    for _ in 0..100 {
        tokio::task::yield_now().await;
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn no_budget_is_exceeded_and_every_item_ends_once(
        fan_outs in vec((vec(calls(), 0..8), 0..4_usize), 1..4),
        limit in 1..6_usize,
        (rate, tokens) in (option::of(2..40_usize), option::of(40..200_u32)),
        changes in vec((0..500_u64, prop_oneof![
            8 => (1..8_usize).prop_map(Change::Limit),
            3 => (0..700_u64).prop_map(Change::HoldFor),
            1 => Just(Change::Close),
        ]), 0..8),
    ) {
        let budget = rate.into_iter().fold(Budget::new().limit(limit), Budget::per_second);
        let budget = tokens.into_iter().fold(budget, |budget, most| budget.units_per_second("tokens", most));
        let seen = Arc::new(Mutex::new(Seen { limit, highest_limit: limit, ..Seen::default() }));
        let world = World { budget, seen: seen.clone() };
        let all = fan_outs.into_iter().enumerate().map(|(number, (calls, own))| {
            let world = &world;
            async move { world.all(vec![number], calls, Form::Limited(own)).await }
        });
        let run = async { tokio::join!(join_all(all), world.steer(changes)) };
        // `recorded` checks that each lane ends once. A deadlock would run into the timeout.
        let (ended, _) = on_a_paused_clock(async { recorded(tokio::time::timeout(ms(86_400_000), run)).await });
        prop_assert!(ended.is_ok());

        let seen = seen.lock().unwrap();
        prop_assert_eq!(&seen.faults, &[""; 0]);
        for (first, &(from, _)) in seen.starts.iter().enumerate() {
            let second = || seen.starts[first..].iter().take_while(|(at, _)| *at < from + ms(1000));
            prop_assert!(second().count() <= rate.unwrap_or(usize::MAX));
            prop_assert!(second().map(|it| it.1).sum::<u32>() <= tokens.unwrap_or(u32::MAX));
        }
    }
}
