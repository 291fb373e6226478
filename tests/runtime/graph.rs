//! Chains, fan-outs and joins.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fanview::{AnyJoinInput, ConcurrencyModel, JoinInput, NodeError, Task, Transition};
use tokio::time::Instant;

use crate::support::{Diamond, Gauge, Notes, completed, ms, nap, parallel, recorded, sleep};

#[tokio::test]
async fn a_chain_changes_type_at_each_kind_of_node() {
    let mut task = Task::<String, String>::new();
    let parse = task.register_node_fn(|text: &String| text.parse::<u32>());
    let halve = task.register_node_async_fn(|n: &u32| {
        Box::pin(async move { Ok::<_, Infallible>(f64::from(*n) / 2.0) })
    });
    let print = task.register_node_blocking_fn(|x: &f64| Ok::<_, Infallible>(format!("{x:.2}")));
    task.starts_with(parse);
    task.register_transition(parse, move |n| halve.transitions_with(n)).unwrap();
    task.register_transition_async(halve, move |x| async move { print.transitions_with(x) })
        .unwrap();
    task.register_transition(print, task.transitions_to_finish()).unwrap();

    assert_eq!(completed(task.run("7").await), "3.50");
    assert_eq!(completed(task.clone().run("1").await), "0.50");
}

#[tokio::test(start_paused = true)]
async fn payloads_keep_creation_order_whichever_finishes_first() {
    let mut graph = Diamond::new();
    let work = graph.last_node("work", nap);
    let mut task = graph.fan_out(work, parallel);
    let began = Instant::now();

    assert_eq!(completed(task.run([30, 10, 20]).await), [30, 10, 20]);
    assert_eq!(began.elapsed(), ms(30));
}

#[tokio::test]
async fn payloads_are_mapped_or_converted_on_their_way_in() {
    let mut task = Task::<u8, Vec<u64>>::new();
    let same = |n: &u8| Ok::<_, Infallible>(*n);
    let [start, mapped, awaited, converted] = [(); 4].map(|()| task.register_node_fn(same));
    let join = task.register_node_fn(|all: &JoinInput<u64>| {
        assert_eq!((all.len(), all.is_empty()), (3, false));
        Ok::<Vec<u64>, Infallible>(all.iter().copied().collect())
    });
    task.starts_with(start);
    task.register_transition(start, move |n| {
        Transition::fan_out(&mapped, n).and(&awaited, n).and(&converted, n).join_with(join.join())
    })
    .unwrap();
    task.register_transition(mapped, join.join().map(|n: u8| u64::from(n) * 10)).unwrap();
    let later = join.join().map_async(|n: u8| async move { u64::from(n) * 100 });
    task.register_transition_async(awaited, later).unwrap();
    task.register_transition(converted, join.join()).unwrap();
    task.register_transition(join, task.transitions_to_finish()).unwrap();

    assert_eq!(completed(task.run(2).await), [20, 200, 2]);
}

#[tokio::test]
async fn a_join_of_any_type_picks_payloads_by_type() {
    let mut task = Task::<String, String>::new();
    let start = task.register_node_fn(|text: &String| Ok::<_, NodeError>(text.clone()));
    let length = task.register_node_fn(|text: &String| Ok::<_, NodeError>(text.len()));
    let upper = task.register_node_fn(|text: &String| Ok::<_, NodeError>(text.to_uppercase()));
    let join = task.register_node_fn(|all: &AnyJoinInput| {
        assert_eq!((all.len(), all.iter_any().count(), all.results().count()), (3, 3, 3));
        let lengths: Vec<&usize> = all.iter().collect();
        let texts: Vec<&String> = all.iter().collect();
        Ok::<_, NodeError>(format!("{lengths:?} {texts:?}"))
    });
    task.starts_with(start);
    task.register_transition(start, move |text: String| {
        Transition::fan_out(&length, "a")
            .and(&upper, text)
            .and(&length, "abc")
            .join_with(join.join_any())
    })
    .unwrap();
    task.register_transition(length, join.join_any()).unwrap();
    task.register_transition(upper, join.join_any()).unwrap();
    task.register_transition(join, task.transitions_to_finish()).unwrap();

    let (outcome, log) = recorded(task.run("hi")).await;
    assert_eq!(completed(outcome), r#"[1, 3] ["HI"]"#);
    assert_eq!(log.labels(), ["main", "node 1", "node 2", "node 1"]);
}

/// Branches of two steps, `a` and `b`, that note each step's beginning.
fn two_steps(
    notes: &Notes,
    between: Option<ConcurrencyModel>,
) -> (Diamond, fanview::NodeId<crate::support::Work>) {
    let noting = |name: &'static str| {
        let notes = notes.clone();
        move |n| {
            notes.add(format!("{name}{n}"));
            nap(n)
        }
    };
    let mut graph = Diamond::new();
    let (a, b) = (graph.node("a", noting("a")), graph.last_node("b", noting("b")));
    graph.route(a, move |n| match between {
        Some(model) => b.transitions_with(n).concurrency_model(model).into(),
        None => b.transitions_with(n).into(),
    });
    (graph, a)
}

#[tokio::test(start_paused = true)]
async fn sequential_branches_take_turns_and_read_as_no_speedup() {
    let notes = Notes::default();
    let (graph, first) = two_steps(&notes, None);
    let (_, log) = recorded(graph.fan_out(first, |it| it).run([1, 2, 3])).await;

    assert_eq!(notes.all(), ["a1", "a2", "a3", "b1", "b2", "b3"]);
    assert_eq!(log.story("#1"), ["0 queue", "1 start", "1 step a", "3 wait", "7 step b", "9 ok"]);
    assert!((log.speedup() - 1.0).abs() < 1e-9);
}

#[tokio::test(start_paused = true)]
async fn a_limit_keeps_sequential_branches_from_starting() {
    let notes = Notes::default();
    let (graph, first) = two_steps(&notes, None);
    completed(graph.fan_out(first, |it| it.limit(2)).run([1, 2, 3]).await);

    assert_eq!(notes.all(), ["a1", "a2", "b1", "a3", "b2", "b3"]);
}

#[tokio::test(start_paused = true)]
async fn a_branch_can_leave_its_fan_outs_model() {
    let (graph, first) = two_steps(&Notes::default(), Some(ConcurrencyModel::Sequential));
    let (_, log) = recorded(graph.fan_out(first, parallel).run([10, 11])).await;
    assert_eq!(log.story("#1"), ["0 start", "0 step a", "11 wait", "20 step b", "31 ok"]);

    let (graph, first) = two_steps(&Notes::default(), Some(ConcurrencyModel::Parallel));
    let (_, log) = recorded(graph.fan_out(first, |it| it).run([10, 3])).await;
    assert_eq!((log.ending("#0"), log.ending("#1")), ("20 ok".into(), "16 ok".into()));
}

#[tokio::test(start_paused = true)]
async fn an_override_reaches_the_next_fan_out_and_ends_at_its_join() {
    let mut task = Task::<u64, u64>::new();
    let same = |n: &u64| Ok::<_, Infallible>(*n);
    let [start, between, open] = [(); 3].map(|()| task.register_node_fn(same));
    let work = task.register_node_async_fn(|n: &u64| {
        Box::pin(async move { nap(*n).await.map_err(NodeError::other) })
    });
    let join =
        task.register_node_fn(|all: &JoinInput<u64>| Ok::<u64, Infallible>(all.iter().sum()));
    task.starts_with(start);
    let overriding =
        move |n| between.transitions_with(n).concurrency_model(ConcurrencyModel::Parallel);
    task.register_transition(start, overriding).unwrap();
    task.register_transition(between, move |n| open.transitions_with(n)).unwrap();
    task.register_transition(open, move |n| {
        Transition::fan_out_each(&work, [n, n]).join_with(join.join())
    })
    .unwrap();
    task.register_transition(work, join.join()).unwrap();
    let finish = task.transitions_to_finish();
    let twice = move |n| {
        if n < 40 { open.transitions_with(n).into() } else { finish(n) }
    };
    task.register_transition(join, twice).unwrap();

    let (_, log) = recorded(task.run(10_u64)).await;
    assert_eq!(
        log.outline(),
        ["0 open node 3", "10 join node 3", "10 open node 3", "50 join node 3"]
    );
}

#[tokio::test(start_paused = true)]
async fn the_default_model_applies_to_every_fan_out() {
    let mut graph =
        Diamond::from_task(Task::new().with_default_concurrency_model(ConcurrencyModel::Parallel));
    let work = graph.last_node("work", nap);
    let (_, log) = recorded(graph.fan_out(work, |it| it).run([5, 5, 5])).await;

    assert_eq!(log.ending("main"), "5 ok");
}

#[tokio::test]
async fn an_empty_fan_out_goes_straight_to_its_join() {
    let mut graph = Diamond::new();
    let work = graph.last_node("work", nap);
    let (outcome, log) = recorded(graph.fan_out(work, parallel).run([])).await;

    assert!(completed(outcome).is_empty());
    assert_eq!((log.labels(), log.outline().len()), (vec!["main"], 2));
}

#[tokio::test(start_paused = true)]
async fn the_first_failure_drops_the_other_branches() {
    let gauge = Gauge::default();
    let mut graph = Diamond::new();
    let inside = gauge.clone();
    let work = graph.last_node("work", move |n| {
        let inside = inside.enter();
        async move {
            let _inside = inside;
            sleep(n).await;
            anyhow::bail!("broke at {n}")
        }
    });
    let (outcome, log) =
        recorded(graph.fan_out(work, |it| parallel(it).limit(2)).run([50, 5, 1])).await;

    let message = "branch `#1` of `work` failed: broke at 5";
    assert_eq!(outcome.unwrap_err().to_string(), message);
    assert_eq!((gauge.peak(), gauge.now()), (2, 0));
    assert_eq!(log.ending("#0"), "5 cancelled");
    assert_eq!(log.ending("#1"), "5 failed: broke at 5");
    assert_eq!(log.story("#2"), ["0 queue", "5 cancelled"]);
    assert_eq!(log.ending("main"), format!("5 failed: {message}"));
    assert_eq!(log.outline(), ["0 open work at 2"]);
}

#[tokio::test]
async fn a_branch_that_loops_without_waiting_lets_its_sibling_run() {
    let released = Arc::new(AtomicBool::new(false));
    let mut graph = Diamond::new();
    let (spin, done) = (
        graph.node("spin", |n| async move { Ok(n) }),
        graph.last_node("done", |n| async move { Ok(n) }),
    );
    graph.route(spin, move |n| {
        let free = released.fetch_or(n == 2, Ordering::SeqCst);
        if free { done } else { spin }.transitions_with(n).into()
    });

    assert_eq!(completed(graph.fan_out(spin, parallel).run([1, 2]).await), [1, 2]);
}

#[tokio::test]
async fn a_task_can_be_shared_and_run_on_another_thread() {
    let mut graph = Diamond::new();
    let work = graph.last_node("work", nap);
    let shared = Arc::new(graph.fan_out(work, parallel));
    let run = async move { Task::clone(&shared).run([0]).await };
    let (outcome, _) = tokio::spawn(recorded(run)).await.unwrap();

    assert_eq!(completed(outcome), [0]);
}
