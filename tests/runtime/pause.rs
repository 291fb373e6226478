//! Pause, resume and reset.

use std::collections::HashSet;
use std::sync::Mutex;

use fanview::{
    CurrentNodes, FanOutTransition, Task, TaskError, TaskRunOutcome::Paused, Transition,
};

use crate::support::{Collect, Diamond, Work, completed, nap, parallel, recorded, sleep};

/// Branches of two steps. Those with an odd number pause once after the first.
fn odd_ones_ask(options: fn(FanOutTransition) -> FanOutTransition) -> Task<Vec<u64>, Vec<u64>> {
    let mut graph = Diamond::new();
    let (ask, act) = (graph.node("ask", nap), graph.last_node("act", nap));
    let asked = Mutex::new(HashSet::new());
    graph.route(ask, move |n| {
        if n % 2 == 1 && asked.lock().unwrap().insert(n) {
            Transition::pause()
        } else {
            act.transitions_with(n).into()
        }
    });
    graph.fan_out(ask, options)
}

async fn pause_for_100_ms(task: &mut Task<Vec<u64>, Vec<u64>>, input: &[u64]) {
    assert_eq!(task.run(input).await.unwrap(), Paused);
    sleep(100).await;
    assert_eq!(completed(task.resume().await), input);
}

#[tokio::test(start_paused = true)]
async fn steps_in_flight_end_before_the_pause_and_the_paused_node_runs_again() {
    let ((), log) = recorded(pause_for_100_ms(&mut odd_ones_ask(parallel), &[1, 10])).await;

    assert_eq!(
        log.story("#0"),
        ["0 start", "0 step ask", "1 pause", "110 step ask", "111 step act", "112 ok"]
    );
    assert_eq!(log.story("#1")[2..], ["10 wait", "10 pause", "110 step act", "120 ok"]);
    assert_eq!(
        log.story("main")[2..],
        ["0 wait", "10 pause", "110 resume", "110 wait", "120 step join", "120 ok"]
    );
    assert_eq!(log.outline(), ["0 open ask", "120 join ask"]);
}

#[tokio::test(start_paused = true)]
async fn a_sequential_branch_that_paused_goes_to_the_back_of_the_queue() {
    let ((), log) = recorded(pause_for_100_ms(&mut odd_ones_ask(|it| it), &[1, 10])).await;

    assert_eq!(log.story("#1")[..3], ["0 queue", "101 start", "101 step ask"]);
    assert_eq!(log.story("#0")[2..6], ["1 pause", "101 resume", "101 wait", "111 step ask"]);
}

#[tokio::test(start_paused = true)]
async fn no_queued_branch_starts_while_the_run_is_pausing() {
    let mut task = odd_ones_ask(|it| parallel(it).limit(2));
    let ((), log) = recorded(pause_for_100_ms(&mut task, &[3, 2, 4])).await;

    assert_eq!(log.ending("#1"), "4 ok");
    assert_eq!(log.story("#2")[..2], ["0 queue", "104 start"]);
}

#[tokio::test]
async fn every_branch_of_a_wide_parallel_fan_out_is_in_flight() {
    let mut graph = Diamond::new();
    let ask = graph.node("ask", |n| async move { Ok(n) });
    graph.route(ask, |_| Transition::pause());
    let mut task = graph.fan_out(ask, parallel);

    assert_eq!(task.run(vec![0; 1000]).await.unwrap(), Paused);
    assert!(
        matches!(task.current_nodes::<Work>(), CurrentNodes::Multiple(all) if all.len() == 1000)
    );
}

#[tokio::test(start_paused = true)]
async fn current_nodes_are_those_that_paused() {
    let mut task = odd_ones_ask(parallel);
    assert!(matches!(task.current_nodes::<Work>(), CurrentNodes::None));

    task.run([1, 2]).await.unwrap();
    assert!(matches!(task.current_nodes::<Work>(), CurrentNodes::One(_)));
    assert!(matches!(task.current_nodes::<Collect>(), CurrentNodes::None));
}

#[tokio::test(start_paused = true)]
async fn a_paused_task_refuses_a_new_run_but_its_clone_does_not() {
    let mut task = odd_ones_ask(parallel);
    assert!(matches!(task.resume().await, Err(TaskError::NotResumable)));
    task.run([1]).await.unwrap();

    assert!(matches!(task.run([2]).await, Err(TaskError::TaskActive)));
    assert_eq!(completed(task.clone().run([2]).await), [2]);
    assert_eq!(completed(task.resume().await), [1]);
    assert!(matches!(task.resume().await, Err(TaskError::NotResumable)));
}

#[tokio::test(start_paused = true)]
async fn reset_cancels_the_paused_run_and_returns_to_the_start_with_its_input() {
    let mut task = odd_ones_ask(parallel);
    let (outcome, log) = recorded(async {
        task.run([1]).await.unwrap();
        task.reset();
        task.resume().await
    })
    .await;

    assert_eq!(completed(outcome), [1]);
    assert_eq!(log.labels(), ["main", "#0", "main", "#0"]);
    assert_eq!([log.ending("#0"), log.ending("main")], ["1 cancelled"; 2]);
    assert_eq!(log.outline(), ["0 open ask", "1 open ask 2", "3 join ask 2"]);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_paused_unwatched_gets_lanes_when_it_is_resumed_under_a_watcher() {
    let mut task = odd_ones_ask(|it| parallel(it).limit(1));
    task.run([1, 2]).await.unwrap();
    let (outcome, log) = recorded(task.resume()).await;

    assert_eq!(completed(outcome), [1, 2]);
    assert_eq!(log.labels(), ["main", "#0", "#1"]);
}

#[tokio::test(start_paused = true)]
async fn a_pause_outside_a_fan_out_shows_on_the_main_lane() {
    let mut graph = Diamond::from_task(Task::new().with_name("deploy"));
    let work = graph.last_node("work", nap);
    let mut task = graph.fan_out(work, parallel);
    let gate = task.register_node_fn(|list: &Vec<u64>| Ok::<_, fanview::NodeError>(list.len()));
    task.label_node(gate, "gate");
    task.starts_with(gate);
    task.register_transition(gate, |_| Transition::pause()).unwrap();
    let ((), log) = recorded(async move {
        task.run([]).await.unwrap();
        sleep(5).await;
        task.resume().await.unwrap();
    })
    .await;

    assert_eq!(
        log.story("deploy"),
        ["0 start", "0 step gate", "0 pause", "5 resume", "5 step gate", "5 pause", "5 cancelled"]
    );
}
