//! Shows that a program on the real swiftide-tasks gets one lane for each branch.

use std::time::Duration;

use swiftide_tasks::{ConcurrencyModel, JoinInput, NodeError, Task, Transition};
use tracing::instrument::WithSubscriber;
use tracing_subscriber::layer::SubscriberExt;

/// Three branches of two steps each. Returns how many lanes their fan-out has.
pub fn lanes_of_a_swiftide_task() -> usize {
    let mut task =
        Task::<u64, usize>::new().with_default_concurrency_model(ConcurrencyModel::Parallel);
    let mut nap = || {
        task.register_node_async_fn(|&millis: &u64| {
            Box::pin(async move {
                tokio::time::sleep(Duration::from_millis(millis)).await;
                Ok::<_, NodeError>(millis)
            })
        })
    };
    let (start, first, second) = (nap(), nap(), nap());
    let join = task.register_node_fn(|all: &JoinInput<u64>| Ok::<_, NodeError>(all.len()));
    task.starts_with(start);
    task.register_transition(start, move |_| {
        Transition::fan_out(&first, 20_u64)
            .and(&first, 30_u64)
            .and(&first, 40_u64)
            .join_with(join.join())
    })
    .unwrap();
    task.register_transition(first, move |millis| second.transitions_with(millis)).unwrap();
    task.register_transition(second, join.join()).unwrap();
    task.register_transition(join, task.transitions_to_finish()).unwrap();

    let subscriber = tracing_subscriber::registry().with(fanview::span_layer());
    let (outcome, run) = crate::timing::runtime()
        .block_on(fanview::capture(task.run(5_u64)).with_subscriber(subscriber));
    outcome.unwrap();
    let figures = run.figures();
    let [fan_out] = &figures.fan_outs[..] else { panic!("not one fan-out: {figures:?}") };
    assert_eq!(fan_out.straggler.as_ref().unwrap().label, "branch 4");
    fan_out.branches
}
