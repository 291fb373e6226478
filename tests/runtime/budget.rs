//! One budget for many fan-outs and plain calls.

use std::cell::RefCell;

use fanview::{Budget, Interruption, Retry, branch, fan_out};
use futures::FutureExt;
use tokio::time::Instant;

use crate::support::{Diamond, Gauge, completed, ms, nap, parallel, recorded, sleep};

/// The milliseconds at which calls started.
struct Starts(Instant, RefCell<Vec<u128>>);

impl Starts {
    fn new() -> Self {
        Self(Instant::now(), RefCell::default())
    }

    fn note(&self) {
        self.1.borrow_mut().push(self.0.elapsed().as_millis());
    }

    fn all(&self) -> Vec<u128> {
        self.1.borrow().clone()
    }
}

#[tokio::test(start_paused = true)]
async fn fan_outs_graphs_and_plain_calls_keep_to_one_limit_together() {
    let (budget, gauge, began) = (Budget::new().limit(3), Gauge::default(), Instant::now());
    let call = {
        let gauge = gauge.clone();
        move |millis| {
            let gauge = gauge.clone();
            async move {
                let _inside = gauge.enter();
                nap(millis).await
            }
        }
    };
    let (mut diamond, shared) = (Diamond::new(), budget.clone());
    let node = diamond.last_node("call", call.clone());
    let mut task = diamond.fan_out(node, move |it| parallel(it).budget(&shared));
    let (inline, spawned, graph, plain) = tokio::join!(
        fan_out([100; 6]).budget(&budget).run(&call),
        fan_out([100; 6]).budget(&budget).spawned().run(call.clone()),
        task.run(vec![100; 5]),
        budget.run(call(100)),
    );
    assert_eq!([inline.unwrap().len(), spawned.unwrap().len(), completed(graph).len()], [6, 6, 5]);
    assert_eq!((plain.unwrap(), gauge.peak(), began.elapsed()), (100, 3, ms(600)));
}

#[tokio::test(start_paused = true)]
async fn a_rate_spaces_first_attempts_and_retries_alike() {
    let (budget, starts) = (Budget::new().per_second(10), Starts::new());
    let run = fan_out(0..3).budget(&budget).retry(Retry::fixed(2, ms(0))).run(async |item| {
        starts.note();
        if item == 0 && branch::attempt() == 1 { Err("again") } else { Ok(()) }
    });
    run.await.unwrap();
    assert_eq!(starts.all(), [0, 103, 205, 308]);
}

#[tokio::test(start_paused = true)]
async fn rates_that_are_not_whole_or_finer_than_the_clock_are_reached() {
    for (budget, calls, millis) in [
        (Budget::new().per_second(2.5), 26, 10_250),
        (Budget::new().per_minute(6), 4, 30_125),
        (Budget::new().per_second(5000), 10_001, 2050),
    ] {
        let began = Instant::now();
        fan_out(vec![0; calls]).budget(&budget).run(async |_| anyhow::Ok(())).await.unwrap();
        assert!((ms(millis)..=ms(millis + 5)).contains(&began.elapsed()), "{:?}", began.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_the_budget_is_drawn_as_one_and_uses_up_no_timeout() {
    let budget = Budget::new().limit(1);
    let inner = async |_| {
        fan_out([80, 80]).label(|_| "call").budget(&budget).timeout(ms(100)).run(nap).await
    };
    let other = budget.run(nap(1000));
    let outer = fan_out([0]).timeout(ms(100)).run(inner);
    let ((_, result), log) = recorded(async { tokio::join!(biased; other, outer) }).await;
    assert_eq!(result.unwrap(), [[80, 80]]);
    assert_eq!(log.story("call"), ["0 start", "0 contend", "1000 resume", "1080 ok"]);
}

#[tokio::test(start_paused = true)]
async fn calls_inside_calls_never_deadlock_and_still_fill_the_limit() {
    for limit in [1, 4] {
        let (budget, gauge, began) = (Budget::new().limit(limit), Gauge::default(), Instant::now());
        let call = async |millis| {
            let _inside = gauge.enter();
            nap(millis).await
        };
        let middle = async |millis| budget.run(budget.run(call(millis))).await;
        let agent = async |_| fan_out([100; 3]).budget(&budget).run(middle).await;
        let results = fan_out(0..8).budget(&budget).run(agent).await.unwrap();
        assert_eq!((results.concat().len(), gauge.peak()), (24, limit));
        assert_eq!(began.elapsed(), ms(2400 / limit as u64));
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_spawned_or_blocks_still_belongs_to_the_call_around_it() {
    let budget = Budget::new().limit(1).cap("cost", 2);
    let results = fan_out(0..3).budget(&budget).keep_going().run(async |_| {
        tokio::spawn(budget.run(nap(10))).await??;
        branch::blocking(|| branch::count("cost", 1)).await;
        anyhow::Ok(())
    });
    let Ok(results) = results.await;
    assert_eq!(results.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, true, false]);
}

#[tokio::test(start_paused = true)]
async fn a_weight_is_reserved_and_then_corrected_by_what_the_call_counted() {
    let starts_when_each_uses = async |used: u32| {
        let (budget, starts) = (Budget::new().units_per_minute("tokens", 1000), Starts::new());
        let run = fan_out(0..4).budget(&budget).weight("tokens", |_| 500).run(async |_| {
            starts.note();
            sleep(1000).await;
            branch::count("tokens", used);
            anyhow::Ok(())
        });
        run.await.unwrap();
        starts.all()
    };
    assert_eq!(starts_when_each_uses(500).await, [0, 0, 60_000, 60_000]);
    assert_eq!(starts_when_each_uses(100).await, [0, 0, 1000, 2000]);
    assert_eq!(starts_when_each_uses(900).await, [0, 0, 61_000, 61_000]);
}

#[tokio::test(start_paused = true)]
async fn with_no_weight_the_first_call_goes_alone_and_shows_it() {
    let (budget, starts) = (Budget::new().units_per_second("tokens", 300), Starts::new());
    let run = fan_out(0..5).budget(&budget).run(async |_| {
        starts.note();
        branch::count("tokens", 100);
        nap(10).await
    });
    run.await.unwrap();
    assert_eq!(starts.all(), [0, 10, 10, 1000, 1010]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_larger_than_the_quota_gets_a_period_to_itself() {
    let (budget, began) = (Budget::new().units_per_second("tokens", 100), Instant::now());
    for weight in [10.0, 500.0, 10.0] {
        budget.run_weighing("tokens", weight, nap(0)).await.unwrap();
    }
    assert_eq!(began.elapsed(), ms(2000));
}

#[tokio::test(start_paused = true)]
async fn a_cap_lets_running_calls_finish_and_starts_no_more() {
    let (budget, paid) = (Budget::new().cap("cost", 1), Gauge::default());
    let call = async |millis| {
        std::mem::forget(paid.enter());
        sleep(millis).await;
        branch::count("cost", 0.1);
        anyhow::Ok(millis)
    };
    let (Ok(results), log) = recorded(fan_out(1..=50).budget(&budget).keep_going().run(call)).await;
    assert_eq!((paid.now(), results.iter().flatten().count()), (10, 10));
    let error = results[49].as_ref().unwrap_err();
    assert_eq!(
        error.to_string(),
        "branch `#49` of `fan-out` was not started: the cap of 1 on cost was reached"
    );
    assert!(error.is_cancelled() && log.ending("#49").ends_with("cancelled"));
    let error = budget.run(nap(1)).await.unwrap_err();
    assert!(matches!(error.downcast_ref(), Some(Interruption::NotStarted(_))), "{error}");
}

#[tokio::test(start_paused = true)]
async fn closing_drops_no_running_call_even_where_a_retry_is_turned_away() {
    let (budget, began) = (Budget::new().limit(2), Instant::now());
    let run =
        fan_out([0, 500, 900, 900]).limit(2).budget(&budget).retry(Retry::fixed(2, ms(60_000)));
    let run =
        run.run(async |millis| if millis == 0 { anyhow::bail!("no") } else { nap(millis).await });
    let close = async {
        sleep(100).await;
        budget.close();
    };
    let ((result, ()), log) = recorded(async { tokio::join!(run, close) }).await;
    assert_eq!(
        result.unwrap_err().to_string(),
        "the fan-out `fan-out` was not started: the budget was closed"
    );
    assert_eq!(
        ["#0", "#1", "#3"].map(|label| log.ending(label)),
        ["100 cancelled", "500 ok", "100 cancelled"]
    );
    assert_eq!(began.elapsed(), ms(500));
}

#[tokio::test(start_paused = true)]
async fn the_limit_can_be_changed_and_held_while_calls_run() {
    let (budget, starts) = (Budget::new().limit(1), Starts::new());
    let run = fan_out([100; 6]).budget(&budget).run(async |millis| {
        starts.note();
        nap(millis).await
    });
    let steer = async {
        sleep(50).await;
        budget.set_limit(3);
        sleep(10).await;
        budget.hold();
        sleep(440).await;
        budget.set_limit(2);
        budget.release();
    };
    let (_, log) = recorded(async { tokio::join!(run, steer) }).await;
    assert_eq!(starts.all(), [0, 50, 50, 500, 500, 600]);
    let changes: Vec<_> =
        log.limits().iter().skip(2).map(|(t, it)| (*t, it.at_once.unwrap(), it.held)).collect();
    assert_eq!(changes, [(50, 3, false), (60, 3, true), (500, 2, true), (500, 2, false)]);
}

#[tokio::test(start_paused = true)]
async fn a_retry_after_holds_every_call_on_the_budget() {
    for (error, millis) in [
        ("HTTP 429, Retry-After: 2", 2000),
        ("Rate limit reached. Please try again in 1m1.5s.", 61_500),
        (r#"HTTP 429: {"retry_after": 0.25}"#, 250),
        ("Too Many Requests, retry after 300 ms", 300),
        ("HTTP 503, Retry-After: Wed, 21 Oct 2026 07:28:00 GMT", 0),
        ("HTTP 429, retry after 2026-10-21T07:28:00Z", 0),
        ("no such user; try again in 5s", 0),
    ] {
        let (budget, began) = (Budget::new(), Instant::now());
        budget.run(async { Err::<(), _>(error) }).await.unwrap_err();
        budget.run(async { anyhow::Ok(()) }).await.unwrap();
        assert_eq!(began.elapsed(), ms(millis), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_dropped_or_panics_gives_its_place_back() {
    let budget = Budget::new().limit(1);
    let waiting = async { tokio::join!(budget.run(nap(1000)), budget.run(nap(1000))) };
    tokio::time::timeout(ms(10), waiting).await.unwrap_err();
    let panics =
        fan_out([0]).budget(&budget).run(async |_| -> anyhow::Result<()> { panic!("broken") });
    assert!(panics.await.unwrap_err().is_panic());
    assert_eq!(tokio::time::timeout(ms(10), budget.run(nap(5))).await.unwrap().unwrap(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_cap_holds_for_calls_inside_branches_with_or_without_weights() {
    for weight in [Some(1), None] {
        let (budget, paid) = (Budget::new().cap("cost", 5), Gauge::default());
        let call = async || {
            std::mem::forget(paid.enter());
            sleep(10).await;
            branch::count("cost", 1);
            anyhow::Ok(())
        };
        let run = fan_out(0..100).budget(&budget).retry(Retry::fixed(3, ms(60_000))).keep_going();
        let run = weight.into_iter().fold(run, |run, weight| run.weight("cost", move |_| weight));
        let Ok(results) = run.run(async |_| anyhow::Ok(budget.run(call()).await?)).await;
        assert_eq!((paid.now(), results.iter().flatten().count()), (5, 5));
    }
}

#[tokio::test(start_paused = true)]
async fn a_closed_budget_is_not_retried_and_ends_a_fan_out_that_waits_for_items() {
    let (budget, began) = (Budget::new(), Instant::now());
    let waiting = fanview::fan_out_stream(futures::stream::pending()).budget(&budget).run(nap);
    let (waited, ()) = tokio::join!(waiting, async { budget.close() });
    let retried = fan_out([1])
        .retry(Retry::fixed(3, ms(1000)))
        .run(async |it| anyhow::Ok(budget.run(nap(it)).await?));
    assert!(waited.unwrap_err().is_cancelled() && retried.await.is_err());
    assert_eq!(began.elapsed(), ms(0));
}

#[tokio::test(start_paused = true)]
async fn a_pause_starts_none_of_the_branches_that_wait_for_the_budget() {
    let (mut diamond, started) = (Diamond::new(), Gauge::default());
    let (counter, budget) = (started.clone(), Budget::new().limit(2));
    let node = diamond.node("call", move |millis| {
        std::mem::forget(counter.enter());
        nap(millis)
    });
    diamond.route(node, |_| fanview::Transition::pause());
    let mut task = diamond.fan_out(node, move |it| parallel(it).budget(&budget));
    assert!(matches!(task.run(vec![100; 50]).await, Ok(fanview::TaskRunOutcome::Paused)));
    assert_eq!(started.now(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_nested_fan_out_keeps_its_results_when_the_run_around_it_is_cancelled() {
    let (budget, token) = (Budget::new().limit(2), fanview::CancellationToken::new());
    let inner = async |_| {
        let work = async |millis| {
            branch::cancelled()
                .now_or_never()
                .map_or(Ok(()), |()| Err(anyhow::anyhow!("stopped")))?;
            token.cancel();
            nap(millis).await
        };
        fan_out([10; 20]).budget(&budget).keep_going().run(work).await
    };
    let began = Instant::now();
    let Ok(outer) =
        fan_out([0]).cancel_on(token.clone()).grace(ms(5000)).keep_going().run(inner).await;
    assert!(outer[0].as_ref().unwrap()[0].is_ok() && began.elapsed() < ms(100));
}
