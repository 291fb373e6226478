//! Stopping from outside, and time to clean up.

use fanview::{CancellationToken, Retry, Task, TaskError, branch, fan_out, fan_out_stream};
use futures::stream;

use crate::support::{Diamond, completed, ms, nap, parallel, recorded, sleep};

fn cancelled_at(millis: u64) -> CancellationToken {
    let token = CancellationToken::new();
    let cancel = token.clone();
    tokio::spawn(async move {
        sleep(millis).await;
        cancel.cancel();
    });
    token
}

/// Waits to be asked to stop, then takes this long to clean up.
async fn tidy(millis: u64) -> anyhow::Result<u64> {
    branch::cancelled().await;
    sleep(millis).await;
    branch::log("tidied");
    anyhow::bail!("stopped")
}

#[tokio::test(start_paused = true)]
async fn cancelling_drops_running_branches_and_starts_no_more() {
    let run = fan_out([1, 50, 50]).limit(1).name("all").cancel_on(cancelled_at(10)).run(nap);
    let (result, log) = recorded(run).await;

    let error = result.unwrap_err();
    assert!(error.is_cancelled());
    assert_eq!(error.to_string(), "the fan-out `all` was cancelled");
    assert_eq!(log.ending("#1"), "10 cancelled");
    assert_eq!(log.story("#2"), ["0 queue", "10 cancelled"]);
    assert_eq!(log.outline(), ["0 open all at 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_branch_can_cancel_its_own_fan_out() {
    let token = CancellationToken::new();
    let run = fan_out(0..3).cancel_on(token.clone()).run(|_| async {
        token.cancel();
        anyhow::Ok(())
    });
    let (result, log) = recorded(run).await;

    assert!(result.unwrap_err().is_cancelled());
    assert_eq!(log.story("#1"), ["0 queue", "0 cancelled"]);
}

#[tokio::test(start_paused = true)]
async fn cancelling_keeps_the_finished_results_of_a_fan_out_that_keeps_going() {
    let run = fan_out([1, 50, 2]).limit(1).cancel_on(cancelled_at(10)).keep_going().run(nap);
    let Ok(results) = run.await;

    let results: Vec<_> =
        results.into_iter().map(|it| it.map_err(|error| error.is_cancelled())).collect();
    assert_eq!(results, [Ok(1), Err(true), Err(true)]);
}

#[tokio::test(start_paused = true)]
async fn branches_have_their_grace_to_clean_up_and_no_longer() {
    let run = fan_out([3, 500])
        .cancel_on(cancelled_at(10))
        .grace(ms(20))
        .retry(Retry::exponential(5))
        .run(tidy);
    let (result, log) = recorded(run).await;

    assert!(result.unwrap_err().is_cancelled());
    assert_eq!(log.story("#0"), ["0 start", "13 say tidied\n", "13 cancelled"]);
    assert_eq!(log.story("#1"), ["0 start", "30 cancelled"]);
}

#[tokio::test(start_paused = true)]
async fn a_cancellation_cuts_a_backoff_short() {
    let run = fan_out([()]).cancel_on(cancelled_at(10)).grace(ms(900)).retry(Retry::exponential(5));
    let (_, log) = recorded(run.run(|()| async { Err::<(), _>("busy") })).await;

    assert_eq!(log.ending("#0"), "10 cancelled");
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_times_out_has_its_grace_and_the_next_starts_afresh() {
    let run = fan_out([3]).timeout(ms(10)).grace(ms(20)).retry(Retry::fixed(2, ms(1))).run(tidy);
    let (result, log) = recorded(run).await;

    assert!(result.unwrap_err().is_timeout());
    assert_eq!(
        log.story("#0")[1..4],
        ["13 say tidied\n", "13 retry in 1: timed out after 10ms", "27 say tidied\n"]
    );
}

#[tokio::test(start_paused = true)]
async fn the_siblings_of_a_failed_branch_have_their_grace() {
    let run = fan_out([3, 0]).grace(ms(20)).run(|n| async move {
        anyhow::ensure!(n > 0, "broke");
        tidy(n).await
    });
    let (result, log) = recorded(run).await;

    assert!(result.unwrap_err().to_string().ends_with("broke"));
    assert_eq!(log.story("#0"), ["0 start", "3 say tidied\n", "3 cancelled"]);
}

#[tokio::test(start_paused = true)]
async fn nested_branches_see_the_outer_cancellation() {
    let outer = fan_out([3]).cancel_on(cancelled_at(10)).grace(ms(20));
    let (_, log) = recorded(outer.run(|n| fan_out([n]).label(|_| "inner").run(tidy))).await;

    assert_eq!(log.story("inner")[1], "13 say tidied\n");
}

#[tokio::test(start_paused = true)]
async fn a_fan_out_that_waits_for_items_can_be_cancelled() {
    let run = fan_out_stream(stream::pending()).cancel_on(cancelled_at(10)).run(nap);

    assert!(run.await.unwrap_err().is_cancelled());
}

#[tokio::test(start_paused = true)]
async fn a_task_is_cancelled_in_its_fan_out() {
    let mut graph = Diamond::from_task(Task::new().with_grace(ms(20)));
    let work = graph.last_node("work", tidy);
    let mut task = graph.fan_out(work, |it| parallel(it).keep_going());
    task.cancel_on(cancelled_at(10));
    let (outcome, log) = recorded(task.run([3])).await;

    assert!(matches!(outcome, Err(TaskError::NodeError(error)) if error.is_cancelled()));
    assert_eq!(log.story("#0")[2..], ["13 say tidied\n", "13 cancelled"]);
    assert_eq!(log.ending("main"), "13 cancelled");
}

#[tokio::test(start_paused = true)]
async fn a_task_is_cancelled_on_its_main_lane_and_runs_again_with_a_new_token() {
    let mut task = Task::<u64, u64>::new();
    let wait = task.register_node_async_fn(|n: &u64| {
        Box::pin(async move { nap(*n).await.map_err(fanview::NodeError::other) })
    });
    task.starts_with(wait);
    task.register_transition(wait, task.transitions_to_finish()).unwrap();
    task.cancel_on(cancelled_at(10));

    let (outcome, log) = recorded(task.run(50_u64)).await;
    assert_eq!(outcome.unwrap_err().to_string(), "`node 0` was cancelled");
    assert_eq!(log.ending("main"), "10 cancelled");
    let (_, log) = recorded(task.run(50_u64)).await;
    assert_eq!(log.story("main"), ["0 start", "0 cancelled"]);

    task.cancel_on(CancellationToken::new());
    assert_eq!(completed(task.run(50_u64).await), 50);
}

#[tokio::test(start_paused = true)]
async fn a_grace_does_not_stretch_the_timeout_of_work_that_does_not_listen() {
    let run = fan_out([40]).timeout(ms(30)).grace(ms(60)).retry(Retry::fixed(2, ms(1))).run(nap);
    let (result, log) = recorded(run).await;

    assert!(result.unwrap_err().is_timeout());
    assert_eq!(
        log.story("#0")[1..],
        ["30 retry in 1: timed out after 30ms", "61 failed: timed out after 30ms"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_success_within_the_grace_after_a_timeout_is_kept_and_not_retried() {
    let call = async |millis| {
        anyhow::ensure!(!branch::is_cancelled());
        sleep(millis).await;
        anyhow::Ok(branch::attempt())
    };
    let plan = fan_out([40]).timeout(ms(30)).grace(ms(60));
    assert_eq!(plan.retry(Retry::exponential(3)).run(call).await.unwrap(), [1]);
    let nested =
        fan_out([40]).timeout(ms(30)).grace(ms(60)).run(|millis| fan_out([millis]).run(call));
    assert_eq!(nested.await.unwrap(), [[1]]);
}
