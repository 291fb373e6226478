//! Branches on other threads.

use std::convert::Infallible;
use std::sync::{Arc, Barrier, mpsc};

use fanview::{CancellationToken, Retry, branch, fan_out};

use crate::support::{Diamond, Gauge, completed, ms, nap, parallel, recorded, sleep};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn spawned_branches_hold_two_threads_at_once() {
    let meeting = || {
        let both = Arc::new(Barrier::new(2));
        move |n: u64| {
            both.wait();
            async move { anyhow::Ok(n) }
        }
    };
    assert_eq!(fan_out([1, 2]).spawned().run(meeting()).await.unwrap(), [1, 2]);

    let mut graph = Diamond::new();
    let work = graph.last_node("work", meeting());
    let mut task = graph.fan_out(work, fanview::FanOutTransition::spawned);
    assert_eq!(completed(task.run([1, 2]).await), [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn spawned_branches_are_limited_retried_and_reported_like_others() {
    let run =
        fan_out([4, 2]).limit(1).retry(Retry::fixed(2, ms(1))).spawned().run(|n| async move {
            branch::count("attempt", branch::attempt());
            anyhow::ensure!(branch::attempt() == 2, "busy");
            assert!(n > 2, "small");
            nap(n).await
        });
    let (result, log) = recorded(run).await;

    assert!(result.unwrap_err().is_panic());
    assert_eq!(
        log.story("#0")[1..],
        ["0 count attempt 1", "0 retry in 1: busy", "1 count attempt 2", "5 ok"]
    );
    assert_eq!(log.ending("#1"), "6 failed: panicked: small");
}

#[tokio::test(start_paused = true)]
async fn dropping_the_run_ends_spawned_branches_and_their_children_first() {
    let gauge = Gauge::default();
    let inside = gauge.clone();
    let run = fan_out([50]).label(|_| "outer").spawned().run(move |n| {
        let inside = inside.enter();
        async move { (fan_out([n, n]).limit(1).run(nap).await, inside).0 }
    });
    let (_, log) = recorded(tokio::time::timeout(ms(10), run)).await;
    sleep(1).await;

    assert_eq!(["outer", "#0", "#1"].map(|label| log.ending(label)), ["10 cancelled"; 3]);
    assert_eq!((gauge.peak(), gauge.now()), (1, 0));
}

#[tokio::test]
async fn blocking_nodes_overlap_on_a_runtime_with_one_thread() {
    let both = Arc::new(Barrier::new(2));
    let mut graph = Diamond::new();
    let work = graph.task.register_node_blocking_fn(move |n: &u64| {
        both.wait();
        assert!(*n > 0, "zero");
        Ok::<_, Infallible>(*n)
    });
    graph.task.register_transition(work, graph.join.join()).unwrap();
    let mut task = graph.fan_out(work, parallel);

    assert_eq!(completed(task.run([1, 2]).await), [1, 2]);
    assert!(task.run([0, 1]).await.unwrap_err().to_string().ends_with("panicked: zero"));
}

#[tokio::test]
async fn blocking_work_that_outlives_its_branch_is_abandoned_and_told_so() {
    let token = CancellationToken::new();
    let (checked, is_checked) = (Arc::new(Barrier::new(2)), mpsc::channel());
    let run = fan_out([(token.clone(), checked.clone(), is_checked.0)]).cancel_on(token).run(
        |(token, run_is_over, tell)| async {
            let work = move || {
                token.cancel();
                run_is_over.wait();
                tell.send(branch::is_cancelled())
            };
            branch::blocking(work).await
        },
    );
    let (_, log) = recorded(run).await;
    checked.wait();

    assert!(log.ending("#0").ends_with("abandoned"));
    assert!(is_checked.1.recv().unwrap());
}
