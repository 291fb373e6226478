//! Nesting, names and observers. `support::Log` checks the rest of the contract on every run.

use fanview::event::{self, Kind};
use fanview::{branch, fan_out, observe, report_to};
use futures::StreamExt;

use crate::support::{Diamond, Log, ms, nap, parallel, recorded};

#[tokio::test(start_paused = true)]
async fn a_task_inside_a_branch_puts_its_main_lane_and_its_branches_under_that_branch() {
    let mut graph = Diamond::new();
    let work = graph.last_node("work", nap);
    let task = graph.fan_out(work, parallel);
    let outer = fan_out([5]).label(|_| "outer").run(async |n| task.clone().run([n]).await);
    let (_, log) = recorded(outer).await;

    let outer = log.branch("outer");
    assert_eq!((&outer.parent, outer.main), (&None, false));
    assert!(log.branch("main").main);
    assert_eq!(log.branch("main").parent.as_ref(), Some(&outer.id));
    assert_eq!(log.branch("#0").parent.as_ref(), Some(&outer.id));
}

#[tokio::test(start_paused = true)]
async fn only_a_branch_that_has_to_wait_is_queued() {
    let (_, log) = recorded(fan_out([5, 9, 1]).limit(2).run(nap)).await;
    assert_eq!(log.labels(), ["#0", "#1", "#2"]);
    assert_eq!(log.story("#1"), ["0 start", "9 ok"]);
    assert_eq!(log.story("#2"), ["0 queue", "5 start", "6 ok"]);

    let (_, log) = recorded(fan_out(vec![1; 2000]).run(nap)).await;
    assert_eq!(log.events.len(), 2 * 2000 + 2);
}

fn opened(log: &Log) -> Vec<&str> {
    let names = log.events.iter().filter_map(|event| match &event.kind {
        Kind::FanOut { group, .. } => group.as_deref(),
        _ => None,
    });
    names.collect()
}

#[tokio::test(start_paused = true)]
async fn fan_outs_that_are_open_together_get_different_names() {
    let named = |name| fan_out([1]).name(name).run(nap);
    let ((), log) = recorded(async {
        for names in [["get", "get", "get 2"], ["get 2", "get", "get"], ["get"; 3]] {
            futures::future::try_join_all(names.map(named)).await.unwrap();
        }
    })
    .await;

    assert_eq!(
        opened(&log),
        ["get", "get 2", "get 2 2", "get 2", "get", "get 3", "get", "get 2", "get 3"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_fan_out_that_never_joined_keeps_its_name() {
    let ((), log) = recorded(async {
        for millis in [1, 9, 1, 9, 9] {
            let _ = fan_out([millis]).name("get").timeout(ms(5)).run(nap).await;
        }
    })
    .await;

    assert_eq!(opened(&log), ["get", "get", "get 2", "get 3", "get 4"]);
}

#[tokio::test(start_paused = true)]
async fn dropping_a_watched_run_cancels_every_lane_and_keeps_what_drops_say() {
    struct Farewell;
    impl Drop for Farewell {
        fn drop(&mut self) {
            branch::log("bye");
        }
    }
    let (sink, events) = event::channel();
    let nested = fan_out(["a", "b"]).label(|name| *name).limit(1).run(|_| async {
        let _farewell = Farewell;
        fan_out([50]).run(nap).await
    });
    tokio::time::timeout(ms(10), report_to(sink.clone(), nested)).await.unwrap_err();
    sink.close();
    let log = Log::checked(events.collect().await);

    assert_eq!(log.story("a"), ["0 start", "10 say bye\n", "10 cancelled"]);
    assert_eq!([log.ending("b"), log.ending("#0")], ["10 cancelled"; 2]);
}

#[tokio::test]
async fn an_observers_stream_ends_if_its_future_is_dropped_unpolled() {
    let (run, events) = observe(nap(1));
    drop(run);

    assert_eq!(events.count().await, 0);
}

#[tokio::test(start_paused = true)]
async fn an_inner_observer_takes_the_events_from_an_outer_one() {
    let outer = fan_out([5]).label(|_| "outer").run(async |n| {
        let (_, inner) = recorded(fan_out([n]).run(nap)).await;
        branch::log("back");
        anyhow::Ok(inner.story("#0"))
    });
    let (inner, log) = recorded(outer).await;

    assert_eq!(inner.unwrap(), [["0 start", "5 ok"]]);
    assert_eq!(log.labels(), ["outer"]);
    assert_eq!(log.story("outer"), ["0 start", "5 say back\n", "5 ok"]);
}
