//! Attempts, backoff and timeouts.

use std::time::Duration;

use fanview::event::Kind;
use fanview::{Retry, branch, fan_out};

use crate::support::{ms, nap, recorded, sleep};

/// The backoffs of branches that always fail, in milliseconds.
async fn backoffs(branches: usize, retry: Retry<&'static str>) -> Vec<i64> {
    let failing =
        fan_out(0..branches).retry(retry).keep_going().run(|_| async { Err::<(), _>("no") });
    let events = recorded(failing).await.1.events.into_iter();
    events
        .filter_map(|event| match event.kind {
            Kind::Retry { backoff, .. } => Some(backoff.micros() / 1000),
            _ => None,
        })
        .collect()
}

#[tokio::test(start_paused = true)]
async fn a_failed_attempt_is_reported_and_keeps_its_slot_during_the_backoff() {
    let run = fan_out([2000, 1]).limit(1).retry(Retry::fixed(3, ms(1000))).run(|n| async move {
        let attempt = branch::attempt();
        sleep(n / u64::from(attempt)).await;
        anyhow::ensure!(attempt > 1 || n == 1, "429");
        Ok(attempt)
    });
    let (attempts, log) = recorded(run).await;

    assert_eq!(attempts.unwrap(), [2, 1]);
    assert_eq!(log.story("#0"), ["0 start", "2000 retry in 1000: 429", "4000 ok"]);
    assert_eq!(log.story("#1")[1], "4000 start");
}

#[tokio::test(start_paused = true)]
async fn the_backoff_doubles_up_to_its_cap_until_the_attempts_are_used() {
    let retry = Retry::exponential(6).backoff(ms(100)).max_backoff(ms(500)).jitter(0.0);

    assert_eq!(backoffs(1, retry).await, [100, 200, 400, 500, 500]);
    assert_eq!(backoffs(1, Retry::exponential(100)).await.len(), 99);
    assert_eq!(backoffs(1, Retry::fixed(3, Duration::ZERO)).await, [0, 0]);
    assert!(backoffs(1, Retry::exponential(0)).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn jitter_differs_between_branches_and_repeats_with_its_seed() {
    let retry = || Retry::exponential(2).backoff(ms(10_000));
    let mut first = backoffs(20, retry()).await;

    assert_eq!(first, backoffs(20, retry()).await);
    assert_ne!(first, backoffs(20, retry().seed(1)).await);
    assert!(first.iter().all(|backoff| (7500..=10_000).contains(backoff)));
    first.sort_unstable();
    first.dedup();
    assert!(first.len() > 15);
}

#[tokio::test(start_paused = true)]
async fn the_error_decides_whether_and_when_to_retry() {
    #[derive(Debug, thiserror::Error)]
    #[error("status {0}")]
    struct Status(u16);
    let retry = Retry::fixed(9, ms(10))
        .when(|status: &Status| status.0 != 404)
        .delay_from(|status| (status.0 == 429).then_some(ms(700)));
    let answers = [429, 503, 404];
    let run = fan_out([()])
        .retry(retry)
        .run(|()| async { Err::<(), _>(Status(answers[branch::attempt() as usize - 1])) });
    let (result, log) = recorded(run).await;

    assert_eq!(result.unwrap_err().downcast_ref::<Status>().unwrap().0, 404);
    assert_eq!(
        log.story("#0")[1..],
        ["0 retry in 700: status 429", "700 retry in 10: status 503", "710 failed: status 404"]
    );
}

#[tokio::test(start_paused = true)]
async fn each_attempt_has_the_whole_timeout_and_queueing_takes_none_of_it() {
    let slow = |retry| fan_out([9, 50]).limit(1).timeout(ms(10)).retry(retry).run(nap);

    let (result, log) = recorded(slow(Retry::fixed(2, ms(1)))).await;
    assert!(result.unwrap_err().is_timeout());
    assert_eq!(
        log.story("#1")[1..],
        ["9 start", "19 retry in 1: timed out after 10ms", "30 failed: timed out after 10ms"]
    );

    let (_, log) = recorded(slow(Retry::fixed(2, ms(1)).after_timeout(false))).await;
    assert_eq!(log.ending("#1"), "19 failed: timed out after 10ms");
}

#[tokio::test(start_paused = true)]
async fn a_panic_is_not_retried() {
    let run = fan_out([1]).retry(Retry::exponential(3)).run(|n| async move {
        assert!(n > 1, "a bug");
        nap(n).await
    });

    assert_eq!(recorded(run).await.1.story("#0"), ["0 start", "0 failed: panicked: a bug"]);
}

#[tokio::test(start_paused = true)]
async fn a_nested_fan_out_counts_its_own_attempts() {
    let run = fan_out([()]).retry(Retry::fixed(2, ms(1))).run(|()| async {
        anyhow::ensure!(branch::attempt() == 2);
        Ok(fan_out([()]).run(|()| async { anyhow::Ok(branch::attempt()) }).await?)
    });

    assert_eq!(run.await.unwrap(), [[1]]);
}

#[tokio::test(start_paused = true)]
async fn an_error_that_only_sounds_like_a_closed_budget_is_retried() {
    let starting = fan_out([1]).retry(Retry::exponential(2)).run(async |n| {
        anyhow::ensure!(fanview::branch::attempt() > 1, "container was not started: no room");
        Ok(n)
    });
    assert_eq!(starting.await.unwrap(), [1]);
}
