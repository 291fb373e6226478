//! A speedup that does not lie. These runs hold their thread on tokio's paused clock.

use std::time::Duration;

use fanview::event::Kind;
use fanview::{branch, fan_out};
use futures::FutureExt;
use tokio::task::yield_now;

use crate::support::{Diamond, Log, ms, nap, parallel, recorded, sleep};

/// Lets time pass without letting anything else run, as blocking code does.
fn block(length: Duration) {
    // `advance` moves the clock in its first poll, and then yields.
    assert!(tokio::time::advance(length).now_or_never().is_none());
}

async fn yield_then_block(length: Duration) -> anyhow::Result<()> {
    yield_now().await;
    block(length);
    Ok(())
}

#[track_caller]
fn assert_speedup(log: &Log, expected: std::ops::RangeInclusive<f64>) {
    let speedup = log.speedup();
    assert!(expected.contains(&speedup), "{speedup} is not in {expected:?}");
}

fn stalls(log: &Log) -> usize {
    log.count(|kind| matches!(kind, Kind::Stall { .. }))
}

#[tokio::test(start_paused = true)]
async fn branches_that_yield_once_and_then_block_gain_nothing() {
    let (_, log) = recorded(fan_out([ms(100); 10]).run(yield_then_block)).await;

    assert_speedup(&log, 1.0..=1.0);
    assert_eq!(stalls(&log), 9);
}

#[tokio::test(start_paused = true)]
async fn spawned_branches_that_share_one_thread_gain_nothing() {
    let (_, log) = recorded(fan_out([ms(100); 10]).spawned().run(yield_then_block)).await;

    assert_speedup(&log, 1.0..=1.0);
}

#[tokio::test(start_paused = true)]
async fn branches_that_block_without_yielding_leave_the_others_queued() {
    let run = fan_out([ms(100); 10]).run(|length| async move {
        block(length);
        anyhow::Ok(())
    });
    let (_, log) = recorded(run).await;

    assert_speedup(&log, 1.0..=1.0);
    assert_eq!(log.story("#3"), ["0 queue", "300 start", "400 ok"]);
}

#[tokio::test(start_paused = true)]
async fn a_timer_that_fires_late_because_the_thread_was_held_is_a_stall() {
    let work = |n| async move {
        for _ in 0..5 {
            sleep(n).await;
            block(ms(50));
        }
        anyhow::Ok(())
    };

    assert_speedup(&recorded(fan_out(1..=10).run(work)).await.1, 0.95..=1.15);
    assert_speedup(&recorded(fan_out(1..=10).spawned().run(work)).await.1, 0.95..=1.15);
}

#[tokio::test(start_paused = true)]
async fn nested_branches_carry_their_own_stalls_and_their_parents_none() {
    let inner = |_| fan_out([ms(100); 3]).run(yield_then_block);
    let (_, log) = recorded(fan_out(["a", "b", "c"]).label(|name| *name).run(inner)).await;

    assert_speedup(&log, 1.0..=1.0);
    assert_eq!(["a", "b", "c"].map(|label| log.story(label).len()), [2; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_main_lane_does_not_stall_while_it_waits_for_its_fan_out() {
    let mut graph = Diamond::new();
    let work = graph.last_node("work", |n| yield_then_block(ms(n)).map(move |_| Ok(n)));
    let (_, log) = recorded(graph.fan_out(work, parallel).run([100; 5])).await;

    assert_speedup(&log, 1.0..=1.0);
    assert_eq!(log.story("main")[2..], ["0 wait", "500 step join", "500 ok"]);
}

#[tokio::test(start_paused = true)]
async fn thousands_of_tiny_busy_branches_gain_nothing() {
    for limit in [0, 8, 64] {
        let tiny = || fan_out(vec![Duration::from_micros(3); 2000]).limit(limit);
        assert_speedup(&recorded(tiny().run(yield_then_block)).await.1, 0.99..=1.05);
        assert_speedup(&recorded(tiny().spawned().run(yield_then_block)).await.1, 0.99..=1.05);
    }
}

#[tokio::test(start_paused = true)]
async fn a_branch_with_many_short_stalls_reports_them_in_few_events() {
    let run = fan_out(0..4).run(|_| async {
        for _ in 0..1000 {
            yield_then_block(Duration::from_micros(10)).await?;
        }
        anyhow::Ok(())
    });
    let (_, log) = recorded(run).await;

    assert_speedup(&log, 0.99..=1.05);
    assert!(stalls(&log) < 60, "{} events", stalls(&log));
}

#[tokio::test(start_paused = true)]
async fn sleeping_branches_keep_their_speedup_beside_a_little_blocking() {
    let run = fan_out(0..100).run(|_| async {
        block(Duration::from_micros(20));
        nap(1000).await?;
        block(Duration::from_micros(20));
        anyhow::Ok(())
    });
    let (_, log) = recorded(run).await;

    assert_speedup(&log, 99.0..=100.0);
    assert_eq!(stalls(&log), 0);
}

#[tokio::test(start_paused = true)]
async fn a_branch_that_sleeps_through_anothers_blocking_is_not_stalled() {
    let run = fan_out([1000, 0]).run(|n| async move {
        if n == 0 {
            block(ms(500));
        }
        nap(n).await
    });

    assert_eq!(recorded(run).await.1.story("#0"), ["0 start", "1000 ok"]);
}

/// The clock cannot be paused here. A slow machine lengthens work and wall time alike.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn blocking_reads_as_at_most_the_threads_it_had() {
    let work = |_| async {
        yield_now().await;
        std::thread::sleep(ms(20));
        anyhow::Ok(())
    };

    assert_speedup(&recorded(fan_out(0..10).run(work)).await.1, 0.0..=1.5);
    assert_speedup(&recorded(fan_out(0..10).spawned().run(work)).await.1, 0.0..=2.8);
}

#[test]
fn waiting_for_a_thread_of_the_blocking_pool_is_a_stall() {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.max_blocking_threads(1).build().unwrap();
    let run =
        fan_out(0..10).run(|_| branch::blocking(|| std::thread::sleep(ms(20))).map(anyhow::Ok));

    assert_speedup(&runtime.block_on(recorded(run)).1, 0.0..=1.5);
}

#[tokio::test(start_paused = true)]
async fn a_short_wait_for_a_first_poll_is_no_event_for_a_branch_that_then_sleeps() {
    let run = fan_out([1000; 50]).spawned().run(|n| {
        block(Duration::from_micros(20));
        nap(n)
    });

    assert_eq!(stalls(&recorded(run).await.1), 0);
}
