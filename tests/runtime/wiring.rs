//! Graphs that compile but cannot run, and what their errors say.

use std::convert::Infallible;
use std::num::ParseIntError;

use fanview::{NodeError, Task, TaskError, Transition};

use crate::support::{Collect, Diamond, completed, nap, parallel};

fn invalid_state<T: std::fmt::Debug>(result: Result<T, TaskError>) -> String {
    match result {
        Err(TaskError::InvalidState(message)) => message,
        other => panic!("expected an invalid state, got {other:?}"),
    }
}

#[tokio::test]
async fn a_task_with_no_start_node_is_refused() {
    let error = Task::<u8, u8>::default().run(1).await.unwrap_err();

    assert!(matches!(error, TaskError::NoSteps));
    assert!(error.to_string().contains("`starts_with`"));
}

#[tokio::test]
async fn a_node_with_no_transition_is_named_even_if_it_is_never_reached() {
    let mut graph = Diamond::new();
    let work = graph.last_node("work", nap);
    graph.task.register_node(Collect);
    let error = graph.fan_out(work, parallel).run([]).await.unwrap_err();

    assert!(matches!(error, TaskError::MissingTransition(_)));
    assert_eq!(
        error.to_string(),
        "`Collect` has no transition; give it one with `register_transition`"
    );
}

#[test]
fn a_node_takes_only_one_transition() {
    let mut graph = Diamond::new();
    let work = graph.last_node("work", nap);
    let second = graph.task.register_transition(work, |_| Transition::pause());

    assert!(invalid_state(second).starts_with("`work` already has a transition"));
}

#[tokio::test]
async fn a_branch_cannot_fan_out_even_when_its_fan_out_keeps_going() {
    let mut graph = Diamond::new();
    let (outer, inner, join) =
        (graph.node("outer", nap), graph.last_node("inner", nap), graph.join);
    graph.route(outer, move |n| Transition::fan_out(&inner, n).join_with(join.join()));
    let message =
        invalid_state(graph.fan_out(outer, |it| it.name("all").keep_going()).run([0]).await);

    assert!(message.starts_with("`outer` in branch `#0` of `all` cannot fan out"), "{message}");
    assert!(message.contains("fan out again from `join`"));
}

#[tokio::test]
async fn a_branch_cannot_join_another_node_than_its_fan_out_named() {
    let mut graph = Diamond::new();
    let (work, other) = (graph.node("work", nap), graph.task.register_node(Collect));
    graph.task.register_transition(work, other.join()).unwrap();
    graph.task.register_transition(other, |_| Transition::pause()).unwrap();

    assert_eq!(
        invalid_state(graph.fan_out(work, parallel).run([0]).await),
        "branch `#0` of `work` joins `Collect`, but its fan-out joins `join`; use the same join in both"
    );
}

#[tokio::test]
async fn a_branch_that_finishes_arrives_at_the_join_if_the_type_fits() {
    let mut graph = Diamond::new();
    let work = graph.node("work", nap);
    let (fits, does_not) =
        (Task::<u8, u64>::new().transitions_to_finish(), graph.task.transitions_to_finish());
    graph.route(work, move |n| if n == 0 { fits(7) } else { does_not(vec![n]) });
    let mut task = graph.fan_out(work, parallel);

    assert_eq!(completed(task.run([0]).await), [7]);
    let message = invalid_state(task.run([0, 1]).await);
    assert!(
        message.starts_with("branch `#1` of `work` did not deliver the `u64` that `join` joins")
    );
}

#[tokio::test]
async fn a_join_outside_any_fan_out_is_refused() {
    let mut task = Task::<u64, Vec<u64>>::new();
    let start = task.register_node_fn(|n: &u64| Ok::<_, Infallible>(*n));
    let join = task.register_node(Collect);
    task.starts_with(start);
    task.register_transition(start, join.join()).unwrap();
    task.register_transition(join, task.transitions_to_finish()).unwrap();

    assert!(invalid_state(task.run(1_u64).await).starts_with("`node 0` leads to a join"));
}

/// A task of one node that parses its input.
fn parsing(then: impl Fn(u8) -> Transition + Send + Sync + 'static) -> Task<String, u8> {
    let mut task = Task::new();
    let parse = task.register_node_fn(|text: &String| text.parse::<u8>());
    task.label_node(parse, "parse");
    task.starts_with(parse);
    task.register_transition(parse, then).unwrap();
    task
}

#[tokio::test]
async fn ids_and_finishes_from_another_task_are_errors() {
    let mut other = Task::<u8, bool>::new();
    let [taken, absent] =
        [(); 2].map(|()| other.register_node_fn(|n: &u8| Ok::<_, Infallible>(*n)));
    let finish = other.transitions_to_finish();

    let missing = parsing(move |n| absent.transitions_with(n).into()).run("1").await;
    assert!(matches!(missing, Err(TaskError::MissingNode(_))));
    let mistyped = parsing(move |n| taken.transitions_with(n).into()).run("1").await;
    assert!(invalid_state(mistyped).starts_with("`parse` takes a `alloc::string::String`"));
    let mut task = parsing(move |_| finish(true));
    assert!(matches!(task.run("1").await, Err(TaskError::TypeError(_))));
    assert!(
        invalid_state(task.register_transition(taken, |_| Transition::pause()))
            .contains("other types")
    );
}

#[tokio::test]
async fn a_nodes_own_error_comes_back_as_it_was() {
    let Err(TaskError::NodeError(error)) = parsing(|_| Transition::pause()).run("x").await else {
        panic!("the run went on");
    };

    assert_eq!(error.to_string(), "`parse` failed: invalid digit found in string");
    let NodeError { node_error, node_id, transition: _ } = error;
    assert!(node_error.is::<ParseIntError>());
    assert_eq!(node_id, 0);
}

#[tokio::test]
async fn a_transition_can_fail_or_panic_and_the_task_runs_again() {
    let mut task =
        parsing(|n| if n == 0 { Transition::error("nothing to do") } else { panic!("at {n}") });

    assert_eq!(task.run("0").await.unwrap_err().to_string(), "`parse` failed: nothing to do");
    assert_eq!(task.run("1").await.unwrap_err().to_string(), "`parse` panicked: at 1");
}

#[tokio::test]
async fn an_error_names_its_branch_by_the_input_it_started_with() {
    let mut graph = Diamond::new();
    let first = graph.node("fetch", |n| async move { Ok(n * 100) });
    let second = graph.last_node("store", |_| async { anyhow::bail!("disk full") });
    graph.link(first, second);
    graph.task.label_branches(first, |n| format!("page {n}"));
    let error = graph.fan_out(first, parallel).run([7]).await.unwrap_err();

    assert_eq!(error.to_string(), "`store` in branch `page 7` of `fetch` failed: disk full");
}
