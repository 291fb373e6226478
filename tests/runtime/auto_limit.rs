//! The limit that finds itself. The simulated kinds are those of the benchmark `limits`.

#[path = "../../benches/limits/simulated.rs"]
mod simulated;

use std::cell::Cell;
use std::sync::Arc;

use fanview::event::Reason;
use fanview::{Budget, Retry, branch, fan_out};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::servers::{self, Server, World};
use crate::support::{Diamond, Gauge, Log, completed, ms, nap, parallel, recorded, sleep};

async fn run_against(server: Server, items: usize) -> Log {
    let (world, lengths) = (World::new(server, 1, 0), servers::Lengths::Uniform.of(items, 1.0, 1));
    let run = simulated::through_fanview(&world, lengths.into_iter().enumerate().collect(), None);
    let (lost, log) = recorded(run).await;
    assert_eq!(lost, 0);
    log
}

#[test]
fn it_comes_close_to_the_best_fixed_limit_on_every_kind_of_server() {
    for kind in simulated::KINDS.iter().filter(|kind| kind.items <= 1500) {
        let (auto, (_, best)) = (kind.auto(1), kind.best_fixed(1));
        let ratio = auto.seconds / best.seconds;
        assert!(
            ratio < 1.25 && auto.refused < 0.065 && auto.lost == 0,
            "{}: {ratio}, {}",
            kind.name,
            auto.refused
        );
    }
}

#[tokio::test(start_paused = true)]
async fn each_change_is_an_event_that_gives_its_reason() {
    let latest = async |server, items| run_against(server, items).await.limits().last().unwrap().1;
    let refusing = latest(Server::Refusing(10), 330).await;
    assert_eq!((refusing.at_once, refusing.reason), (Some(10), Reason::Refused));
    let rate = run_against(Server::Bucket(20.0, 20.0), 900).await.limits();
    let mut paces: Vec<_> = rate.iter().filter_map(|it| it.1.per_second).collect();
    paces.sort_by(f64::total_cmp);
    assert!((18.0..25.0).contains(&paces[paces.len() / 2]), "{paces:?}");
    let queue = latest(Server::Queue(12, 1.0), 500).await;
    assert!(
        (10..=20).contains(&queue.at_once.unwrap()) && queue.reason == Reason::Slower,
        "{queue:?}"
    );
    let free = run_against(Server::None, 5000).await.limits();
    assert_eq!([0, 1, 2, 4].map(|step| free[step].1.at_once.unwrap()), [4, 16, 64, 256]);
    assert_eq!(free[4].1.reason, Reason::Most);
}

#[tokio::test(start_paused = true)]
async fn failures_that_load_does_not_cause_do_not_hold_it_down() {
    for error in ["connection reset", "HTTP 503"] {
        let (began, log) = (Instant::now(), run_against(Server::Flaky(0.1, error), 4000).await);
        assert!(
            log.limits().last().unwrap().1.at_once > Some(200) && began.elapsed() < ms(25_000),
            "{error}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn refusals_of_its_own_making_use_up_no_attempt_but_other_failures_do() {
    let (world, failures) = (World::new(Server::Refusing(2), 1, 0), Cell::new(0));
    let run = fan_out(0..200).auto_limit(64).retry(Retry::exponential(2)).keep_going().run(
        async |item| {
            world.call(item, 1.0, 1).await?;
            failures.update(|failures| failures + u32::from(item == 3));
            if item == 3 { Err(String::from("not found")) } else { Ok(branch::attempt()) }
        },
    );
    let Ok(results) = run.await;
    assert_eq!((results.iter().flatten().count(), failures.get()), (199, 2));
    assert!(world.refusals.get() > 0);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_refuses_everything_or_one_item_is_given_up_on() {
    let (calls, began) = (Cell::new(0), Instant::now());
    let run =
        fan_out(0..100).auto_limit(64).retry(Retry::exponential(2)).keep_going().run(async |_| {
            calls.update(|calls| calls + 1);
            sleep(10).await;
            Err::<(), _>("HTTP 429")
        });
    assert_eq!(run.await.unwrap().iter().flatten().count(), 0);
    assert!(
        calls.get() < 230 && began.elapsed() < ms(15_000),
        "{} in {:?}",
        calls.get(),
        began.elapsed()
    );

    let began = Instant::now();
    let run = fan_out(0..500).auto_limit(64).retry(Retry::exponential(3)).keep_going().run(
        async |item| {
            anyhow::ensure!(item != 20, "HTTP 503");
            nap(1000).await
        },
    );
    assert_eq!(run.await.unwrap().iter().flatten().count(), 499);
    assert!(began.elapsed() < ms(30_000), "{:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn an_outage_loses_no_item_and_the_limit_comes_back() {
    let (began, refusals) = (Instant::now(), Cell::new(0));
    let run = fan_out(0..2000).auto_limit(32).retry(Retry::exponential(2)).run(async |_| {
        if (ms(10_000)..ms(70_000)).contains(&began.elapsed()) {
            refusals.update(|refusals| refusals + 1);
            sleep(10).await;
            anyhow::bail!("HTTP 503");
        }
        nap(1000).await
    });
    run.await.unwrap();
    // The work takes 63 s at that limit.
    assert!(
        refusals.get() < 80 && began.elapsed() < ms(145_000),
        "{} in {:?}",
        refusals.get(),
        began.elapsed()
    );
}

#[tokio::test(start_paused = true)]
async fn without_retries_it_stops_probing_once_it_has_lost_an_item() {
    let world = World::new(Server::Refusing(10), 1, 0);
    let Ok(results) =
        fan_out(0..600).auto_limit(64).keep_going().run(|item| world.call(item, 1.0, 1)).await;
    assert!(results.iter().flatten().count() >= 597, "{}", world.refusals.get());
}

#[tokio::test(start_paused = true)]
async fn without_retries_a_limit_from_an_earlier_run_loses_no_item() {
    let (world, first) = (World::new(Server::Refusing(10), 1, 0), Budget::new().auto_limit(64));
    let lost = async |budget: &Budget| {
        let calls = fan_out(0..300).budget(budget).keep_going();
        let Ok(results) = calls.run(|item| world.call(item, 1.0, 1)).await;
        results.iter().filter(|result| result.is_err()).count()
    };
    assert!(lost(&first).await > 0);
    assert_eq!(
        lost(&Budget::new().auto_limit(64).starting_from(first.learned().unwrap())).await,
        0
    );
}

#[tokio::test(start_paused = true)]
async fn a_retry_after_that_the_caller_reads_holds_every_branch() {
    let (began, starts) = (Instant::now(), std::cell::RefCell::new(Vec::new()));
    let retry = Retry::exponential(2).delay_from(|_| Some(ms(5000)));
    let run = fan_out(0..12).auto_limit(4).retry(retry).run(async |item| {
        starts.borrow_mut().push(began.elapsed());
        anyhow::ensure!(item != 1 || branch::attempt() > 1, "busy");
        nap(100).await
    });
    run.await.unwrap();
    assert!(starts.borrow().iter().all(|&start| start == ms(0) || start >= ms(5000)), "{starts:?}");
}

#[tokio::test(start_paused = true)]
async fn a_budget_tunes_plain_calls_and_a_later_run_starts_from_what_it_learned() {
    let world = World::new(Server::Refusing(20), 1, 0);
    let time = async |budget: &Budget| {
        let (began, refusals) = (Instant::now(), world.refusals.get());
        let call = async |item| while budget.run(world.call(item, 1.0, 1)).await.is_err() {};
        futures::future::join_all((0..200).map(call)).await;
        (began.elapsed(), world.refusals.get() - refusals)
    };
    let budget = Budget::new().auto_limit(256);
    assert_eq!(budget.learned(), None);
    let (first, learned) = (time(&budget).await, budget.learned().unwrap());
    assert_eq!((learned.limit, learned.refused), (20, true));
    let second = time(&Budget::new().auto_limit(256).starting_from(learned)).await;
    assert!(
        second.0 < ms(10_600) && second.0 < first.0 && second.1 < first.1,
        "{first:?}, {second:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn an_endless_retry_after_is_no_panic() {
    let run = fan_out([1])
        .auto_limit(4)
        .run(async |_| Err::<(), _>("HTTP 429, Retry-After: 10000000000000000000"));
    assert!(!run.await.unwrap_err().is_panic());
}

#[tokio::test(start_paused = true)]
async fn a_graph_finds_its_limit_too() {
    let (mut diamond, places, gauge) =
        (Diamond::new(), Arc::new(Semaphore::new(6)), Gauge::default());
    let inside = gauge.clone();
    let node = diamond.last_node("call", move |millis| {
        let (place, inside) = (places.clone().try_acquire_owned(), inside.enter());
        async move {
            let _held = (place.map_err(|_| anyhow::anyhow!("HTTP 429"))?, inside);
            nap(millis).await
        }
    });
    let mut task =
        diamond.fan_out(node, |it| parallel(it).auto_limit(100).retry(Retry::exponential(2)));
    let began = Instant::now();
    assert_eq!(completed(task.run(vec![100; 300]).await).len(), 300);
    assert!(began.elapsed() < ms(5500) && gauge.peak() <= 7, "{:?}", began.elapsed());
}
