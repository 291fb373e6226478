//! Random graphs and short forms with failures, panics, timeouts, pauses and cancellations.
//!
//! `recorded` checks that every start has one finish and that the events never pass a limit.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use fanview::{
    CancellationToken, ConcurrencyModel, Retry, Task, TaskError, TaskRunOutcome, Transition,
    branch, fan_out,
};
use futures::FutureExt;
use futures::future::BoxFuture;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::{Diamond, Gauge, Log, ms, recorded, sleep};

const TIMEOUT: u64 = 1000;

#[derive(Debug, Clone)]
enum Step {
    Sleep(u64),
    Yield,
    /// Fails this many attempts.
    Fail(u32),
    Panic,
    Hang,
    /// Only a graph pauses.
    Pause,
    Nested(Box<Spec>),
}

#[derive(Debug, Clone)]
struct Spec {
    branches: Vec<Vec<Step>>,
    /// `None` is the short form.
    graph: Option<ConcurrencyModel>,
    limit: usize,
    attempts: u32,
    keep_going: bool,
    spawned: bool,
    cancel_at: Option<u64>,
    grace: Option<u64>,
}

fn specs(step: impl Strategy<Value = Step>) -> impl Strategy<Value = Spec> {
    let model = prop_oneof![Just(ConcurrencyModel::Sequential), Just(ConcurrencyModel::Parallel)];
    let shape = (vec(vec(step, 1..4), 0..6), option::weighted(0.6, model), 0..4_usize, 1..4_u32);
    let stopping = (option::weighted(0.2, 0..30_u64), option::of(0..10_u64));
    (shape, any::<[bool; 2]>(), stopping).prop_map(
        |((branches, graph, limit, attempts), [keep_going, spawned], (cancel_at, grace))| Spec {
            branches,
            graph,
            limit,
            attempts,
            keep_going,
            spawned,
            cancel_at,
            grace,
        },
    )
}

fn steps() -> impl Strategy<Value = Step> {
    prop_oneof![
        12 => (0..10_u64).prop_map(Step::Sleep),
        4 => Just(Step::Yield),
        3 => (1..4_u32).prop_map(Step::Fail),
        2 => Just(Step::Pause),
        1 => Just(Step::Panic),
        1 => Just(Step::Hang),
    ]
}

fn nested_specs() -> impl Strategy<Value = Spec> {
    let nested = specs(steps()).prop_map(|spec| Step::Nested(Box::new(spec)));
    specs(prop_oneof![6 => steps(), 1 => nested])
}

impl Spec {
    /// Whether a branch succeeds if it is left alone, unless that depends on a nested run's time.
    fn succeeds(&self, steps: &[Step]) -> Option<bool> {
        steps.iter().try_fold(true, |so_far, step| match step {
            Step::Nested(_) => None,
            Step::Fail(times) => Some(so_far && *times < self.attempts),
            Step::Panic | Step::Hang => Some(false),
            _ => Some(so_far),
        })
    }
}

/// One run of a spec. Branch `n`, from 1, gives `n`; a failed one counts as 0.
struct Trial {
    spec: Spec,
    running: Gauge,
    token: CancellationToken,
}

impl Trial {
    fn run(spec: Spec) -> BoxFuture<'static, (Option<Vec<u64>>, Arc<Self>)> {
        let trial =
            Arc::new(Self { spec, running: Gauge::default(), token: CancellationToken::new() });
        let canceller = trial.clone();
        let cancelling = async move {
            if let Some(millis) = canceller.spec.cancel_at {
                sleep(millis).await;
                canceller.token.cancel();
            }
            std::future::pending().await
        };
        let results = match trial.spec.graph {
            Some(model) => trial.clone().as_graph(model).boxed(),
            None => trial.clone().as_short_form().boxed(),
        };
        async move {
            let results = tokio::select! { biased; never = cancelling => never, results = results => results };
            (results, trial)
        }
        .boxed()
    }

    async fn perform(&self, step: &Step) -> anyhow::Result<()> {
        let _running = self.running.enter();
        match step {
            Step::Sleep(millis) => sleep(*millis).await,
            Step::Yield | Step::Pause => tokio::task::yield_now().await,
            Step::Fail(times) => anyhow::ensure!(branch::attempt() > *times),
            // Unlike `panic!`, this prints nothing.
            Step::Panic => std::panic::resume_unwind(Box::new("planned")),
            Step::Hang => sleep(10 * TIMEOUT).await,
            Step::Nested(spec) => drop(Self::run(Spec::clone(spec)).await),
        }
        Ok(())
    }

    async fn as_short_form(self: Arc<Self>) -> Option<Vec<u64>> {
        let spec = &self.spec;
        let mut plan = fan_out(1..=spec.branches.len() as u64)
            .limit(spec.limit)
            .retry(Retry::fixed(spec.attempts, ms(2)))
            .timeout(ms(TIMEOUT))
            .cancel_on(self.token.clone());
        if let Some(grace) = spec.grace {
            plan = plan.grace(ms(grace));
        }
        let trial = self.clone();
        let work = move |n: u64| {
            let trial = trial.clone();
            async move {
                for step in &trial.spec.branches[n as usize - 1] {
                    trial.perform(step).await?;
                }
                anyhow::Ok(n)
            }
        };
        let Ok(results) = match (spec.keep_going, spec.spawned) {
            (false, false) => return plan.run(work).await.ok(),
            (false, true) => return plan.spawned().run(work).await.ok(),
            (true, false) => plan.keep_going().run(work).await,
            (true, true) => plan.keep_going().spawned().run(work).await,
        };
        Some(results.into_iter().map(Result::unwrap_or_default).collect())
    }

    /// A node for each depth, through which a branch goes as far as it has steps.
    fn build_graph(self: &Arc<Self>, model: ConcurrencyModel) -> Task<Vec<u64>, Vec<u64>> {
        let task = Task::new().with_grace(ms(self.spec.grace.unwrap_or(0)));
        let mut graph = Diamond::from_task(task);
        let mut next = graph.last_node("arrive", |n| async move { Ok(n) });
        for depth in (0..3).rev() {
            let trial = self.clone();
            let node = graph.node("step", move |n| {
                let trial = trial.clone();
                async move {
                    if let Some(step) = trial.spec.branches[n as usize - 1].get(depth) {
                        trial.perform(step).await?;
                    }
                    Ok(n)
                }
            });
            let (trial, have_paused) = (self.clone(), Mutex::new(HashSet::new()));
            graph.route(node, move |n| match trial.spec.branches[n as usize - 1].get(depth) {
                Some(Step::Pause) if have_paused.lock().unwrap().insert(n) => Transition::pause(),
                _ => next.transitions_with(n).into(),
            });
            next = node;
        }
        let Spec { limit, attempts, keep_going, spawned, .. } = self.spec;
        graph.fan_out(next, move |plan| {
            let plan = plan.concurrency_model(model).limit(limit).timeout(ms(TIMEOUT));
            let plan = plan.retry(Retry::fixed(attempts, ms(2)));
            let plan = if keep_going { plan.keep_going() } else { plan };
            if spawned { plan.spawned() } else { plan }
        })
    }

    async fn as_graph(self: Arc<Self>, model: ConcurrencyModel) -> Option<Vec<u64>> {
        let mut task = self.build_graph(model);
        task.cancel_on(self.token.clone());
        let mut outcome = task.run((1..=self.spec.branches.len() as u64).collect::<Vec<_>>()).await;
        loop {
            outcome = match outcome {
                Ok(TaskRunOutcome::Paused) => task.resume().await,
                Ok(TaskRunOutcome::Completed(results)) => return Some(results),
                Err(TaskError::NodeError(_)) => return None,
                Err(other) => panic!("{other}"),
            };
        }
    }

    fn check(&self, results: Option<&[u64]>) {
        let spec = &self.spec;
        let most_at_once = match (spec.graph, spec.limit) {
            (Some(ConcurrencyModel::Sequential), _) => 1,
            (_, 0) => usize::MAX,
            (_, limit) => limit,
        };
        assert!(self.running.peak() <= most_at_once);

        let undisturbed = !self.token.is_cancelled();
        let expected: Vec<_> = spec.branches.iter().map(|steps| spec.succeeds(steps)).collect();
        let Some(results) = results else {
            let could_fail = !spec.keep_going && expected.iter().any(|it| *it != Some(true));
            return assert!(could_fail || !undisturbed);
        };
        assert_eq!(results.len(), expected.len());
        for ((n, result), succeeds) in (1..).zip(results).zip(expected) {
            assert!(*result == n || (*result == 0 && spec.keep_going));
            if undisturbed && let Some(succeeds) = succeeds {
                assert_eq!(*result == n, succeeds);
            }
        }
    }
}

pub fn on_a_paused_clock<T>(future: impl Future<Output = T>) -> T {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_time().start_paused(true).build().unwrap().block_on(future)
}

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

async fn dropped_after(millis: u64, spec: Spec) -> Log {
    recorded(async { tokio::time::timeout(ms(millis), Trial::run(spec)).await }).await.1
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn results_keep_their_order_within_the_limit_watched_or_not(spec in nested_specs()) {
        let ((results, trial), _) = on_a_paused_clock(recorded(Trial::run(spec.clone())));
        trial.check(results.as_deref());

        let (results, trial) = on_a_paused_clock(Trial::run(spec));
        trial.check(results.as_deref());
    }

    #[test]
    fn a_run_dropped_at_any_moment_leaves_no_lane_open(spec in nested_specs(), moment in 0..25_u64) {
        let log = on_a_paused_clock(dropped_after(moment, spec));
        prop_assert!(!log.events.is_empty());
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn a_run_dropped_while_other_threads_poll_it_leaves_no_lane_open(spec in nested_specs(), moment in 0..5_u64) {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(2).enable_time().build().unwrap();
        let log = runtime.block_on(dropped_after(moment, Spec { spawned: true, ..spec }));
        prop_assert!(!log.events.is_empty());
    }
}
