//! Limits, retries, timeouts and keeping going, in the graph.

use std::io;

use fanview::{NodeError, Retry, Task, TaskError, Transition, branch};

use crate::support::{Diamond, completed, ms, nap, parallel, recorded};

#[tokio::test(start_paused = true)]
async fn a_branch_holds_its_slot_through_all_its_steps() {
    let mut graph = Diamond::new();
    let (first, second) = (graph.node("first", nap), graph.last_node("second", nap));
    graph.link(first, second);
    let (_, log) = recorded(graph.fan_out(first, |it| parallel(it).limit(2)).run([10, 3, 1])).await;

    assert_eq!(log.story("#1"), ["0 start", "0 step first", "3 step second", "6 ok"]);
    assert_eq!(log.story("#2")[..2], ["0 queue", "6 start"]);
    assert_eq!(log.story("main"), ["0 start", "0 step start", "0 wait", "20 step join", "20 ok"]);
}

#[tokio::test(start_paused = true)]
async fn a_retry_redoes_only_the_step_that_failed() {
    let flaky = |n| async move {
        anyhow::ensure!(branch::attempt() > 1, "busy");
        nap(n).await
    };
    let mut graph = Diamond::new();
    let (first, second) = (graph.node("first", flaky), graph.last_node("second", flaky));
    graph.link(first, second);
    let (_, log) =
        recorded(graph.fan_out(first, |it| it.retry(Retry::fixed(2, ms(5)))).run([1])).await;

    assert_eq!(
        log.story("#0")[1..],
        ["0 step first", "0 retry in 5: busy", "6 step second", "6 redo in 5: busy", "12 ok"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_retry_predicate_finds_the_nodes_own_error() {
    let mut graph = Diamond::new();
    let work = graph.task.register_node_fn(|_: &u64| {
        let kinds = [io::ErrorKind::Interrupted, io::ErrorKind::NotFound];
        Err::<u64, _>(io::Error::from(kinds[branch::attempt() as usize - 1]))
    });
    graph.task.register_transition(work, graph.join.join()).unwrap();
    let interrupted = |error: &NodeError| {
        error.downcast_ref::<io::Error>().unwrap().kind() == io::ErrorKind::Interrupted
    };
    let mut task = graph.fan_out(work, move |it| it.retry(Retry::exponential(9).when(interrupted)));

    assert!(task.run([1]).await.unwrap_err().to_string().ends_with("entity not found"));
}

#[tokio::test(start_paused = true)]
async fn a_failing_transition_is_not_retried() {
    let mut graph = Diamond::new();
    let work = graph.node("work", nap);
    graph.route(work, |_| Transition::error("rejected"));
    let (_, log) =
        recorded(graph.fan_out(work, |it| it.retry(Retry::exponential(3))).run([1])).await;

    assert_eq!(log.story("#0"), ["0 start", "0 step work", "1 failed: rejected"]);
}

#[tokio::test(start_paused = true)]
async fn a_join_that_keeps_going_gets_each_failure_in_its_place() {
    let mut graph = Diamond::new();
    let work = graph.last_node("work", |n| async move {
        assert!(n != 3, "three");
        nap(n).await
    });
    let mut task = graph.fan_out(work, |it| parallel(it).timeout(ms(10)).keep_going());
    let (outcome, log) = recorded(task.run([99, 1, 3, 2, 99])).await;

    assert_eq!(completed(outcome), [0, 1, 0, 2, 0]);
    assert_eq!(log.ending("#0"), "10 failed: timed out after 10ms");
    assert_eq!(log.ending("#2"), "0 failed: panicked: three");
    assert_eq!(log.ending("main"), "10 ok");
}

#[tokio::test(start_paused = true)]
async fn a_timeout_in_a_nested_task_can_still_be_told_apart() {
    let mut graph = Diamond::new();
    let work = graph.last_node("work", nap);
    let inner = graph.fan_out(work, |it| it.timeout(ms(1)));
    let mut outer = Task::<(), ()>::new();
    let start = outer.register_node_async_fn(move |()| {
        let mut inner = inner.clone();
        Box::pin(async move { inner.run([5]).await.map(drop) })
    });
    outer.starts_with(start);
    outer.register_transition(start, outer.transitions_to_finish()).unwrap();

    let Err(TaskError::NodeError(error)) = outer.run(()).await else {
        panic!("the run went on");
    };
    assert!(error.is_timeout());
    assert_eq!(error.to_string(), "`node 0` failed: branch `#0` of `work` timed out after 1ms");
}
