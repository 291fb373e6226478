//! Items in, results in order.

use std::cell::Cell;
use std::rc::Rc;
use std::task::Poll;

use anyhow::Context;
use fanview::{NodeError, fan_out, fan_out_stream};
use futures::{StreamExt, stream};
use tokio::sync::Barrier;
use tokio::time::Instant;

use crate::support::{Gauge, ms, nap, recorded, sleep};

#[tokio::test(start_paused = true)]
async fn results_keep_the_items_order_and_branches_overlap() {
    let began = Instant::now();

    assert_eq!(fan_out([30, 10, 20]).run(nap).await.unwrap(), [30, 10, 20]);
    assert_eq!(began.elapsed(), ms(30));
}

#[tokio::test(start_paused = true)]
async fn an_empty_list_opens_and_joins() {
    let (results, log) = recorded(fan_out([]).name("none").run(nap)).await;

    assert!(results.unwrap().is_empty());
    assert_eq!(log.outline(), ["0 open none", "0 join none"]);
}

#[tokio::test]
async fn work_may_borrow_and_need_not_be_send_or_clone() {
    struct Unique(Rc<usize>);
    let total = Cell::new(0);
    let items = [1, 2].map(|n| Unique(Rc::new(n)));
    let adding = async |item: Unique| {
        tokio::task::yield_now().await;
        total.set(total.get() + *item.0);
        Ok::<_, String>(item)
    };

    assert_eq!(fan_out(items).run(adding).await.unwrap().len(), 2);
    assert_eq!(total.get(), 3);
}

#[tokio::test]
async fn a_run_over_borrowed_items_can_be_spawned() {
    let run = tokio::spawn(async {
        let words = ["one".to_owned(), "three".to_owned()];
        let extra = &words.len();
        let lengths = fan_out(words.iter().map(String::as_str))
            .label(|word| word.to_uppercase())
            .retry(fanview::Retry::exponential(2))
            .run(|word| async move { anyhow::Ok(word.len() + extra) });
        recorded(lengths).await
    });
    let (lengths, log) = run.await.unwrap();

    assert_eq!(lengths.unwrap(), [5, 7]);
    assert_eq!(log.labels(), ["ONE", "THREE"]);
}

#[tokio::test(start_paused = true)]
async fn waiting_branches_have_no_future_and_zero_is_no_limit() {
    for (limit, peak) in [(3, 3), (0, 500)] {
        let futures = Gauge::default();
        let run = fan_out(1..=500).limit(limit).run(|n| {
            let alive = futures.enter();
            async move { (nap(n).await, alive).0 }
        });

        assert_eq!(run.await.unwrap().len(), 500);
        assert_eq!(futures.peak(), peak);
    }
}

#[tokio::test]
async fn thousands_of_branches_all_run_at_once() {
    let barrier = &Barrier::new(5000);
    let run = fan_out(0..5000).run(|n| async move {
        barrier.wait().await;
        anyhow::Ok(n)
    });

    assert!(run.await.unwrap().into_iter().eq(0..5000));
}

#[tokio::test]
async fn branches_that_spin_do_not_keep_later_ones_from_starting() {
    let last_has_run = &Cell::new(false);
    let run = fan_out(0..1000).run(|n| {
        std::future::poll_fn(move |cx| {
            last_has_run.set(last_has_run.get() || n == 999);
            cx.waker().wake_by_ref();
            if last_has_run.get() { Poll::Ready(anyhow::Ok(())) } else { Poll::Pending }
        })
    });

    assert_eq!(run.await.unwrap().len(), 1000);
}

#[tokio::test(start_paused = true)]
async fn a_failure_names_its_branch_and_keeps_its_sources() {
    let parse = |text: &'static str| async move { text.parse::<u8>().context("not a count") };
    let (result, log) =
        recorded(fan_out(["1", "x", "3"]).name("parse").label(|text| *text).run(parse)).await;

    let error = result.unwrap_err();
    assert_eq!(error.node_id, 1);
    assert_eq!(
        format!("{:#}", anyhow::Error::from(error)),
        "branch `x` of `parse` failed: not a count: invalid digit found in string"
    );
    assert_eq!(log.ending("x"), "0 failed: not a count: invalid digit found in string");
    assert_eq!(log.story("3"), ["0 queue", "0 cancelled"]);
}

#[tokio::test(start_paused = true)]
async fn keeping_going_gives_every_result_and_tells_the_failures_apart() {
    let run = fan_out([1, 2, 3, 99, 4]).timeout(ms(10)).keep_going().run(|n| async move {
        assert!(n != 2, "two");
        anyhow::ensure!(n != 3, "three");
        nap(n).await
    });
    let Ok(results) = run.await;

    let kind = |error: NodeError| (error.is_panic(), error.is_timeout(), error.is_cancelled());
    let kinds: Vec<_> = results.into_iter().map(|result| result.map_err(kind)).collect();
    assert_eq!(
        kinds,
        [
            Ok(1),
            Err((true, false, false)),
            Err((false, false, false)),
            Err((false, true, false)),
            Ok(4)
        ]
    );
}

#[tokio::test]
async fn a_panic_before_the_future_exists_fails_only_its_branch() {
    let run = fan_out([0, 1]).keep_going().run(|n| {
        assert!(n > 0, "eager");
        async move { anyhow::Ok(n) }
    });
    let Ok(results) = run.await;

    let message = results[0].as_ref().unwrap_err().to_string();
    assert_eq!(message, "branch `#0` of `fan-out` panicked: eager");
    assert!(results[1].is_ok());
}

#[tokio::test(start_paused = true)]
async fn items_from_a_stream_start_as_they_arrive_and_join_when_it_ends() {
    let arriving = stream::iter([25, 1, 1]).then(|n| async move {
        sleep(10).await;
        n
    });
    let lingering = arriving.chain(stream::once(sleep(20)).filter_map(|()| async { None }));
    let (results, log) = recorded(fan_out_stream(lingering).limit(1).run(nap)).await;

    assert_eq!(results.unwrap(), [25, 1, 1]);
    assert_eq!(log.story("#0"), ["10 start", "35 ok"]);
    assert_eq!(log.story("#1"), ["20 queue", "35 start", "36 ok"]);
    assert_eq!(log.outline(), ["0 open fan-out at 1", "50 join fan-out"]);
}

#[tokio::test(start_paused = true)]
async fn an_endless_stream_is_read_only_a_little_ahead() {
    let read = Cell::new(0);
    let endless = stream::repeat(10).inspect(|_| read.set(read.get() + 1));
    let run = fan_out_stream(endless).limit(2).run(nap);

    assert!(tokio::time::timeout(ms(15), run).await.is_err());
    assert_eq!(read.get(), 4 + 1024);
}

#[tokio::test(start_paused = true)]
async fn wakers_left_over_from_an_earlier_fan_out_do_no_harm() {
    let keeping = |_| async {
        tokio::task::yield_now().await;
        anyhow::Ok(std::future::poll_fn(|cx| Poll::Ready(cx.waker().clone())).await)
    };
    let leftovers = fan_out(0..400).run(keeping).await.unwrap();

    for width in [1, 127, 128, 400] {
        let waking = |n| {
            leftovers.iter().for_each(std::task::Waker::wake_by_ref);
            nap(n)
        };
        assert_eq!(fan_out(vec![1; width]).run(waking).await.unwrap().len(), width);
    }
}

#[tokio::test(start_paused = true)]
async fn the_longest_start_first_and_each_keeps_its_position() {
    let plan = fan_out([10, 0, 10, 30, 10]).limit(2).longest_first(|millis| *millis).keep_going();
    let (results, log) = recorded(plan.run(async |millis| {
        anyhow::ensure!(millis > 0, "too short");
        nap(millis).await
    }))
    .await;

    let results: Vec<_> =
        results.unwrap().into_iter().map(|it| it.map_err(|error| error.node_id)).collect();
    assert_eq!(results, [Ok(10), Err(1), Ok(10), Ok(30), Ok(10)]);
    assert_eq!(log.story("#3"), ["0 start", "30 ok"]);
    assert_eq!(log.story("#4").last().unwrap(), "30 ok");
}
