//! Runs of the real runtime, as the model sees them.

use std::time::Duration;

use fanview::event::{Event, Kind, Time};
use fanview::{
    ConcurrencyModel, JoinInput, NodeError, Retry, Run, Snapshot, Task, Transition, WatchError,
    branch,
};
use futures::future::LocalBoxFuture;
use futures::{FutureExt, StreamExt};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::widgets::Widget;
use tokio::time::sleep;

use crate::figures::assert_like;
use crate::support::{assert_has, file, open, screen, secs};

#[derive(Debug, Clone)]
struct Job {
    millis: u64,
    failures: u32,
    says: String,
    limit: usize,
    keep_going: bool,
    inside: Vec<Job>,
}

fn jobs() -> impl Strategy<Value = Job> {
    let job = |inside: BoxedStrategy<Vec<Job>>| {
        (
            0..40u64,
            prop_oneof![4 => Just(0), 1 => 1..4u32],
            "(?s).{0,6}",
            1..5usize,
            any::<bool>(),
            inside,
        )
            .prop_map(|(millis, failures, says, limit, keep_going, inside)| Job {
                millis,
                failures,
                says,
                limit,
                keep_going,
                inside,
            })
    };
    job(Just(Vec::new()).boxed())
        .prop_recursive(3, 30, 6, move |inner| job(prop::collection::vec(inner, 0..6).boxed()))
}

fn perform(job: &Job) -> LocalBoxFuture<'_, anyhow::Result<()>> {
    let work = async move {
        branch::log(&job.says);
        branch::count(&job.says, job.millis as f64 / 7.0);
        sleep(Duration::from_millis(job.millis)).await;
        let inside = fanview::fan_out(&job.inside)
            .label(|job| job.says.clone())
            .limit(job.limit)
            .retry(Retry::exponential(3).backoff(Duration::from_millis(9)))
            .timeout(Duration::from_millis(150));
        match (job.inside.is_empty(), job.keep_going) {
            (true, _) => {}
            (false, true) => drop(inside.keep_going().run(perform).await),
            (false, false) => drop(inside.run(perform).await?),
        }
        anyhow::ensure!(branch::attempt() > job.failures, "{}", job.says);
        Ok(())
    };
    work.boxed_local()
}

fn paused<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(future)
}

fn events_of(job: &Job) -> Vec<Event> {
    paused(async {
        let (work, events) =
            fanview::observe(async { fanview::fan_out([job]).run(perform).await.is_ok() });
        futures::join!(work, events.collect()).1
    })
}

fn batched(name: &str, events: Vec<Event>, size: usize) -> Run {
    let (mut run, mut events) = (Run::new(name), events.into_iter().peekable());
    while events.peek().is_some() {
        run.extend(events.by_ref().take(size));
    }
    run
}

fn owner(event: &Event) -> u64 {
    event.to_string().parse::<serde_json::Value>().unwrap()["branch"].as_u64().unwrap_or(0)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_live_run_and_its_replayed_log_give_the_same_model(job in jobs(), batch in 1..9usize) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("run.jsonl");
        let work = || async { anyhow::Ok(fanview::fan_out([&job]).run(perform).await.is_ok()) };
        paused(fanview::watch(work()).name("run").record(&path).quiet()).unwrap();
        let replayed = open(&path);
        prop_assert!(paused(fanview::capture(work())).1 == replayed);

        // The dashboard gets the events a few at a time, and that changes nothing.
        let events = events_of(&job);
        let lines: Vec<_> = events.iter().map(Event::to_string).collect();
        let whole = open(file(lines.join("\n")));
        prop_assert!(batched(whole.name(), events, batch) == whole);
    }

    #[test]
    fn events_that_arrive_late_give_the_same_model(job in jobs(), seed: u64, batch in 1..9usize) {
        let mut events = events_of(&job);
        let work = batched("", events.clone(), usize::MAX).figures().work;
        events.sort_by_cached_key(|event| event.t + Time::from_millis(fastrand::Rng::with_seed(seed ^ owner(event)).i64(0..80)));
        let at_once = batched("", events.clone(), usize::MAX);
        prop_assert_eq!(at_once.figures().work, work);
        prop_assert!(batched("", events, batch) == at_once);
    }

    #[test]
    fn seeking_to_a_moment_gives_the_figures_that_the_run_had_then(job in jobs(), share in 0.0..1.0) {
        let mut events = events_of(&job);
        let whole = batched("", events.clone(), usize::MAX);
        let at = events[(events.len() as f64 * share) as usize].t;
        events.retain(|event| event.t <= at);
        prop_assert_eq!(whole.figures_at(at), batched("", events, 1).figures());
    }

    #[test]
    fn no_keys_at_any_size_and_moment_make_a_frame_panic(
        job in jobs(),
        keys in prop::collection::vec(prop::sample::select("j k j j Enter Enter Esc / a n N s v w ? p c Space Left Right , . + - h l f [ ] PgUp PgDn Home End Backspace".split(' ').collect::<Vec<_>>()), 0..25),
        (columns, rows, millis) in (0..130u16, 0..45u16, 0..300u64),
    ) {
        let run = batched("", events_of(&job), usize::MAX);
        for pressed in 0..=keys.len() {
            let snapshot = Snapshot::new(&run).baseline(&run).size(columns, rows).at(Duration::from_millis(millis));
            prop_assert_eq!(snapshot.keys(&keys[..pressed].join(" ")).text().lines().count(), usize::from(rows));
        }
    }
}

async fn naps(lengths: &[u64], limit: usize) -> Run {
    let naps = fanview::fan_out(lengths).limit(limit).run(async |&millis| {
        sleep(Duration::from_millis(millis)).await;
        anyhow::Ok(())
    });
    fanview::capture(naps).await.1
}

#[tokio::test(start_paused = true)]
async fn what_if_predicts_real_runs_at_other_limits() {
    let mut random = fastrand::Rng::with_seed(5);
    let lengths: Vec<_> = (0..64).map(|_| random.u64(20..400)).collect();
    let predicted = naps(&lengths, 16)
        .await
        .figures_with_limits(&[2, 4, 8])
        .fan_outs
        .remove(0)
        .what_if
        .unwrap();
    assert_eq!(predicted.len(), 3);
    for what_if in predicted {
        assert_eq!(naps(&lengths, what_if.limit).await.figures().wall, what_if.wall);
    }
}

fn two_step_task(model: ConcurrencyModel) -> Task<u64, u64> {
    let mut task = Task::new().with_default_concurrency_model(model);
    let mut nap = |label| {
        let node = task.register_node_async_fn(|&seconds: &u64| {
            Box::pin(sleep(Duration::from_secs(seconds)).map(move |()| Ok::<_, NodeError>(seconds)))
        });
        task.label_node(node, label);
        node
    };
    let (plan, first, second, publish) = (nap("plan"), nap("first"), nap("second"), nap("publish"));
    let join = task.register_node_fn(|_: &JoinInput<u64>| Ok::<_, NodeError>(2_u64));
    task.label_branches(first, |seconds| format!("{seconds} each"));
    task.starts_with(plan);
    task.register_transition(plan, move |_| {
        Transition::fan_out_each(&first, [1_u64, 2, 3]).join_with(join.join())
    })
    .unwrap();
    task.register_transition(first, move |seconds| second.transitions_with(seconds)).unwrap();
    task.register_transition(second, join.join()).unwrap();
    task.register_transition(join, move |seconds| publish.transitions_with(seconds)).unwrap();
    task.register_transition(publish, task.transitions_to_finish()).unwrap();
    task
}

#[tokio::test(start_paused = true)]
async fn steps_outside_a_fan_out_are_work_and_on_the_critical_path_but_not_branches() {
    let (_, run) = fanview::capture(two_step_task(ConcurrencyModel::Parallel).run(1_u64)).await;
    let want = serde_json::json!({
        "wall": 9, "work": 15, "branches": {"total": 3}, "fan_outs": [{"speedup": 2}], "unexplained": 0,
        "critical_path": [{"label": "plan", "time": 1}, {"label": "3 each", "time": 6}, {"label": "publish", "time": 2}],
    });
    assert_like(&want, &serde_json::to_value(run.figures()).unwrap(), "");
    assert_has(&screen(&run, ""), &["2.0x speedup", "run 1.7x"]);
}

#[tokio::test(start_paused = true)]
async fn branches_that_take_turns_read_1x_and_learn_what_parallel_would_gain() {
    let (_, run) = fanview::capture(two_step_task(ConcurrencyModel::Sequential).run(1_u64)).await;
    assert_eq!((run.figures().speedup, run.figures().peak_concurrency), (Some(1.0), 1));
    assert_has(
        &Snapshot::new(&run).size(200, 24).text(),
        &["ConcurrencyModel::Parallel: 15.0s would become 9.0s at best"],
    );
}

#[tokio::test(start_paused = true)]
async fn tracing_events_land_in_their_branch_through_a_layer_of_the_programs_own() {
    use tracing::instrument::WithSubscriber;
    use tracing_subscriber::layer::SubscriberExt;

    let talking = fanview::fan_out(["a", "b"]).run(async |name| {
        tracing::debug!(name, "hello");
        anyhow::Ok(())
    });
    let (_, run) = fanview::capture(talking)
        .with_subscriber(tracing_subscriber::registry().with(fanview::log_layer()))
        .await;
    let second = screen(&run, "j j Enter");
    assert!(second.contains("DEBUG hello name=\"b\"") && !second.contains("\"a\""), "{second}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn with_no_subscriber_tracing_events_of_spawned_and_blocking_work_are_kept() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.jsonl");
    let talking = fanview::fan_out([()]).spawned().run(|()| async {
        tracing::info!("spawned");
        branch::blocking(|| tracing::warn!("blocking")).await;
        anyhow::Ok(())
    });
    fanview::watch(talking).record(&path).quiet().await.unwrap();
    assert_has(&screen(&open(&path), "j Enter"), &["INFO spawned", "WARN blocking"]);
}

#[tokio::test]
async fn output_that_outruns_its_reader_keeps_its_end_and_counts_the_rest() {
    let (work, events) = fanview::observe(fanview::fan_out([()]).run(async |()| {
        branch::write(&"é".repeat(6 << 20));
        branch::log("the error comes last");
        anyhow::Ok(())
    }));
    work.await.unwrap();
    let (mut kept, mut left_out) = (String::new(), 0);
    for event in events.collect::<Vec<_>>().await {
        if let Kind::Output { text, omitted, .. } = event.kind {
            kept += &text;
            left_out += omitted as usize;
        }
    }
    assert!(left_out > 0 && kept.ends_with("éthe error comes last\n"));
    assert_eq!(kept.len() + left_out, (12 << 20) + "the error comes last\n".len());
}

#[tokio::test]
async fn a_log_that_cannot_be_written_does_not_cost_the_results() {
    let doubled = fanview::fan_out([1, 2]).run(async |number| anyhow::Ok(number * 2));
    let Err(WatchError::Record { error, output }) =
        fanview::watch(doubled).record("/dev/full").quiet().await
    else {
        panic!("the failure went untold");
    };
    assert_has(&error.to_string(), &["/dev/full", "No space left"]);
    assert_eq!(*output.unwrap().downcast::<Vec<i32>>().unwrap(), [2, 4]);
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_is_dropped_leaves_a_whole_log() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.jsonl");
    let endless =
        fanview::fan_out(0..5).limit(2).run(|_| std::future::pending::<anyhow::Result<()>>());
    let watched = tokio::spawn(tokio::time::timeout(
        secs(3.0),
        fanview::watch(endless).record(&path).quiet(),
    ));
    assert!(watched.await.unwrap().is_err());
    let figures = open(&path).figures();
    assert_eq!(
        (figures.branches.cancelled, figures.wall.secs(), figures.work.secs()),
        (5, 3.0, 6.0)
    );
}

#[tokio::test(start_paused = true)]
async fn the_lanes_widget_draws_a_growing_run_inside_its_area_only() {
    let mut run = Run::new("embedded");
    run.extend([Event { t: Time::ZERO, kind: Kind::Start(fanview::event::Branch::new("upload")) }]);
    let (mut buffer, area) = (Buffer::empty(Rect::new(0, 0, 70, 14)), Rect::new(5, 2, 60, 10));
    fanview::Lanes::new(&run).at(secs(2.5)).render(area, &mut buffer);
    let drawn: String = area.positions().map(|position| buffer[position].symbol()).collect();
    assert_has(&drawn, &["● upload", "▆▆▆▆", "2.5s", "concurrency"]);
    assert!(
        buffer
            .area
            .positions()
            .all(|position| area.contains(position) || buffer[position].symbol() == " ")
    );
}

/// Spins until this thread has had the core for `length`, however long that takes.
#[cfg(target_os = "linux")]
fn compute(length: Duration) {
    let used = || {
        Duration::try_from(rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime))
            .unwrap()
    };
    let until = used() + length;
    while used() < until {}
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn blocking_closures_that_outnumber_the_cores_gain_no_more_than_the_cores_can_give() {
    let cores = std::thread::available_parallelism().unwrap().get();
    let work = fanview::fan_out(0..(6 * cores).min(500)).run(async |_| {
        fanview::branch::blocking(|| compute(Duration::from_millis(60))).await;
        anyhow::Ok(())
    });
    let figures = fanview::capture(work).await.1.figures();
    let gain = figures.speedup.unwrap();
    assert!(gain < 1.5 * cores as f64, "{figures:?}");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn blocking_closures_that_crowd_the_cores_read_as_cpu_bound_before_any_has_ended() {
    let cores = std::thread::available_parallelism().unwrap().get();
    let work = fanview::fan_out(0..(4 * cores).min(500)).run(async |_| {
        branch::blocking(|| while !branch::is_cancelled() {}).await;
        anyhow::Ok(())
    });
    let ((work, mut events), mut run) = (fanview::observe(work), Run::new("spinning"));
    let watching = async {
        while run.figures().cpu.is_none_or(|cpu| cpu.waited <= cpu.time) {
            run.extend(events.next().await);
        }
    };
    tokio::select! {
        _ = work => panic!("the closures never end"),
        () = tokio::time::sleep(crate::pty::HANG) => panic!("they never read as CPU-bound"),
        () = watching => assert_eq!(run.figures().branches.ok, 0),
    }
}

#[tokio::test]
async fn options_do_not_drop_the_recording_that_was_chosen_before_them() {
    let folder = tempfile::tempdir().unwrap();
    let (path, work) =
        (folder.path().join("log"), fanview::fan_out([1]).run(async |n| anyhow::Ok(n)));
    fanview::watch(work)
        .quiet()
        .record(&path)
        .options(fanview::WatchOptions::default())
        .await
        .unwrap();
    assert_eq!(crate::support::open(path).figures().branches.ok, 1);
}
