//! Ten agents each analyse one crate of a workspace, and a join collects their summaries.
//!
//! The work is simulated. The crates, times, retries and tool calls are those of a run of the
//! `workspace-architect` example that the Swiftide project published.

pub(crate) mod support;

use fanview::{
    ConcurrencyModel, DynNodeId, JoinInput, NodeError, Task, TaskNode, Transition, branch,
};
use support::Demo;

pub(crate) const ABOUT: &str = "Ten agents, two retries (simulated Swiftide run)";

#[derive(Debug, Clone, Copy)]
struct Crate {
    name: &'static str,
    seconds: f64,
    retry_at: Option<f64>,
    tool_calls: u32,
}

const fn analysed(
    name: &'static str,
    seconds: f64,
    retry_at: Option<f64>,
    tool_calls: u32,
) -> Crate {
    Crate { name, seconds, retry_at, tool_calls }
}

const CRATES: [Crate; 10] = [
    analysed("swiftide-core", 40.5, Some(33.9), 15),
    analysed("swiftide-langfuse", 14.0, None, 6),
    analysed("swiftide-macros", 14.3, None, 6),
    analysed("swiftide-indexing", 24.4, None, 10),
    analysed("swiftide-integrations", 31.4, None, 13),
    analysed("swiftide-query", 19.2, None, 10),
    analysed("swiftide-tasks", 24.9, None, 10),
    analysed("swiftide-agents", 20.2, None, 10),
    analysed("swiftide-agents-contrib", 27.1, Some(19.7), 11),
    analysed("swiftide", 14.7, None, 5),
];

#[derive(Clone)]
struct Analyst(Demo);

#[async_trait::async_trait]
impl TaskNode for Analyst {
    type Input = Crate;
    type Output = String;
    type Error = NodeError;

    async fn evaluate(&self, _: &DynNodeId<Self>, krate: &Crate) -> Result<String, NodeError> {
        let done = self.0.simulate(krate.seconds);
        if let Some(retry_at) = krate.retry_at {
            self.0.simulate(retry_at).await;
            branch::retry_partial("final tool call rejected by its schema");
        }
        done.await;
        branch::count("tool calls", krate.tool_calls);
        Ok(format!("a summary of {}", krate.name))
    }
}

pub(crate) async fn run(demo: Demo) -> anyhow::Result<()> {
    let mut task = Task::<(), usize>::new();
    let discover = task.register_node_fn(|(): &()| Ok::<_, NodeError>(CRATES));
    let analyse = task.register_node(Analyst(demo.clone()));
    let collect =
        task.register_node_fn(|summaries: &JoinInput<String>| Ok::<_, NodeError>(summaries.len()));
    task.label_node(discover, "discover");
    task.label_node(analyse, "analyse");
    task.label_node(collect, "collect");
    task.label_branches(analyse, |krate| krate.name);

    task.starts_with(discover);
    task.register_transition(discover, move |crates| {
        Transition::fan_out_each(&analyse, crates)
            .concurrency_model(ConcurrencyModel::Parallel)
            .join_with(collect.join())
    })?;
    task.register_transition(analyse, collect.join())?;
    task.register_transition(collect, task.transitions_to_finish())?;

    fanview::watch(task.run(())).name("showcase (simulated)").options(demo.watch).await?;
    Ok(())
}

fn main() -> std::process::ExitCode {
    support::main(ABOUT, run)
}
