//! Agents that call tools: fan-outs nested inside branches, with token counters.
//! The work is simulated.

pub(crate) mod support;

use fanview::branch;
use support::Demo;

pub(crate) const ABOUT: &str = "Nested tool calls and token counters (simulated)";

type Tool = (&'static str, f64);

const AGENTS: [(&str, &[Tool]); 4] = [
    ("researcher", &[("search the web", 2.8), ("fetch a paper", 5.6), ("read notes", 1.2)]),
    ("coder", &[("grep sources", 0.9), ("run the tests", 7.4), ("read the docs", 2.1)]),
    ("reviewer", &[("git diff", 0.7), ("run the linter", 3.3)]),
    ("planner", &[]),
];

/// Stands in for a call to a model, whose answer streams in.
async fn think(demo: &Demo, about: &str, seconds: f64) {
    tracing::info!(about, "asking the model");
    for _ in 0..10 {
        demo.simulate(seconds / 10.0).await;
        branch::count("tokens", (seconds * 9.0).round());
    }
}

async fn agent(demo: &Demo, name: &str, tools: &[Tool]) -> anyhow::Result<()> {
    think(demo, "what to do", 0.3 * name.len() as f64).await;
    if !tools.is_empty() {
        let calls = fanview::fan_out(tools).name("tools").label(|(tool, _)| *tool);
        calls
            .run(async |&(_, seconds)| {
                demo.simulate(seconds).await;
                anyhow::Ok(())
            })
            .await?;
        branch::count("tool calls", tools.len());
    }
    think(demo, "the answer", 3.5 - 0.4 * tools.len() as f64).await;
    Ok(())
}

pub(crate) async fn run(demo: Demo) -> anyhow::Result<()> {
    let team = fanview::fan_out(AGENTS)
        .name("agents")
        .label(|(name, _)| *name)
        .run(|(name, tools)| agent(&demo, name, tools));
    fanview::watch(team).name("agents (simulated)").options(demo.watch.clone()).await?;
    Ok(())
}

fn main() -> std::process::ExitCode {
    support::main(ABOUT, run)
}
