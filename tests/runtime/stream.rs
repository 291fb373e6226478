//! Results as they come.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use fanview::{Budget, CancellationToken, fan_out, fan_out_stream};
use futures::StreamExt;
use tokio::time::Instant;

use crate::support::{Gauge, ms, nap, recorded, sleep};

#[tokio::test(start_paused = true)]
async fn each_item_comes_with_its_result_as_it_finishes_or_in_order() {
    let work = |millis| async move {
        anyhow::ensure!(millis != 20, "no");
        nap(millis).await
    };
    let began = Instant::now();
    let seen =
        |(item, result): (u64, Result<u64, _>)| (item, result.ok(), began.elapsed().as_millis());
    let (as_they_come, log) =
        recorded(fan_out([30, 10, 20]).stream(work).map(seen).collect::<Vec<_>>()).await;
    assert_eq!(as_they_come, [(20, None, 0), (10, Some(10), 10), (30, Some(30), 30)]);
    assert_eq!(log.ending("#0"), "30 ok");
    let in_order =
        fan_out([10, 30, 20, 5]).spawned().stream_in_order(work).map(seen).collect::<Vec<_>>();
    assert_eq!(
        in_order.await,
        [(10, Some(10), 40), (30, Some(30), 60), (20, None, 60), (5, Some(5), 60)]
    );
}

#[tokio::test(start_paused = true)]
async fn an_endless_source_is_read_only_as_fast_as_the_results_are() {
    for in_order in [false, true] {
        let read = Arc::new(AtomicUsize::new(0));
        let counter = read.clone();
        let items = futures::stream::repeat_with(move || counter.fetch_add(1, Ordering::Relaxed));
        let run = fan_out_stream(items).limit(4).read_ahead(10);
        // In order, the results pile up behind the slow one. Otherwise they do while the reader sleeps.
        let work = |item| nap(if item == 1 { 50_000 } else { 1 });
        let mut results = if in_order { run.stream_in_order(work) } else { run.stream(work) };
        assert_eq!(results.next().await.unwrap().0, 0);
        sleep(10_000).await;
        assert!(read.load(Ordering::Relaxed) <= 1 + 10 + 4 + 10, "{read:?}");
        assert_eq!(results.take(1000).count().await, 1000);
    }
}

#[tokio::test(start_paused = true)]
async fn longest_first_still_gives_the_items_order() {
    let run = fan_out(1..=30).limit(2).read_ahead(3).longest_first(|&millis| millis);
    let items: Vec<_> = run.stream_in_order(nap).map(|(item, _)| item).collect().await;
    assert_eq!(items, (1..=30).collect::<Vec<_>>());
}

#[tokio::test(start_paused = true)]
async fn calls_go_on_while_the_reader_is_busy_even_with_the_same_budget() {
    let budget = Budget::new().limit(2);
    let mut results = fan_out([100; 6]).budget(&budget).timeout(ms(150)).stream(nap);
    while let Some((_, result)) = results.next().await {
        assert_eq!(budget.run(nap(10 * result.unwrap())).await.unwrap(), 1000);
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_stream_still_ends_every_item_once() {
    let token = CancellationToken::new();
    let mut results = fan_out([10, 500, 600, 700]).limit(2).cancel_on(token.clone()).stream(nap);
    assert_eq!(results.next().await.unwrap().1.unwrap(), 10);
    token.cancel();
    let rest: Vec<_> =
        results.map(|(item, result)| (item, result.unwrap_err().is_cancelled())).collect().await;
    assert_eq!(rest, [(500, true), (600, true), (700, true)]);
}

#[tokio::test(start_paused = true)]
async fn dropping_the_stream_stops_its_branches() {
    let gauge = Gauge::default();
    let inside = gauge.clone();
    let mut results = fan_out([1, 500, 500]).stream(move |millis| {
        let inside = inside.enter();
        async move { (nap(millis).await, inside).0 }
    });
    results.next().await;
    assert_eq!(gauge.now(), 2);
    drop(results);
    sleep(1).await;
    assert_eq!(gauge.now(), 0);
}
