//! Branches on different nodes return different types, and one join reads them all.
//! The results are real, and the time that they take is simulated.

pub(crate) mod support;

use std::io::Write;

use fanview::{
    AnyJoinInput, ConcurrencyModel, NodeError, NodeId, Task, TaskNode, TaskRunOutcome, Transition,
};
use support::Demo;

pub(crate) const ABOUT: &str = "Three types meet in one join (simulated delays)";

/// Registers a node that takes `seconds` to apply `analyse` to the text.
fn slow<T: fanview::NodeArg + Clone>(
    task: &mut Task<String, String>,
    (label, seconds): (&'static str, std::time::Duration),
    analyse: fn(&str) -> T,
) -> NodeId<impl TaskNode<Input = String, Output = T> + use<T>> {
    let node = task.register_node_async(move |text: String| async move {
        tokio::time::sleep(seconds).await;
        anyhow::Ok(analyse(&text))
    });
    task.label_node(node, label);
    task.label_branches(node, move |_| label);
    node
}

pub(crate) async fn run(demo: Demo) -> anyhow::Result<()> {
    let mut task = Task::new().with_default_concurrency_model(ConcurrencyModel::Parallel);
    let trim = task.register_node_fn(|text: &String| Ok::<_, NodeError>(text.trim().to_owned()));
    let words = slow(&mut task, ("count words", demo.scaled(1.2)), |text| text.split(' ').count());
    let title = slow(&mut task, ("make a title", demo.scaled(2.6)), str::to_uppercase);
    let asks = slow(&mut task, ("spot a question", demo.scaled(1.9)), |text| text.ends_with('?'));
    let describe = task.register_node_fn(|parts: &AnyJoinInput| {
        let title: String = parts.iter::<String>().map(String::as_str).collect();
        let words: usize = parts.iter::<usize>().sum();
        let kind = if parts.iter::<bool>().any(|&asks| asks) { "question" } else { "statement" };
        Ok::<_, NodeError>(format!("{title} (a {kind} of {words} words)"))
    });
    task.label_node(trim, "trim");
    task.label_node(describe, "describe");

    task.starts_with(trim);
    task.register_transition(trim, move |text: String| {
        Transition::fan_out(&words, text.clone())
            .and(&title, text.clone())
            .and(&asks, text)
            .name("inspect")
            .join_with(describe.join_any())
    })?;
    task.register_transition(words, describe.join_any())?;
    task.register_transition(title, describe.join_any())?;
    task.register_transition(asks, describe.join_any())?;
    task.register_transition(describe, task.transitions_to_finish())?;

    let watched =
        fanview::watch(task.run(" why did it take so long? ")).name("mixed payloads (simulated)");
    if let TaskRunOutcome::Completed(description) = watched.options(demo.watch).await? {
        writeln!(std::io::stdout(), "{description}")?;
    }
    Ok(())
}

fn main() -> std::process::ExitCode {
    support::main(ABOUT, run)
}
