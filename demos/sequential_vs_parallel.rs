//! The same two-step branches, first taking turns and then all at once. The work is simulated.

pub(crate) mod support;

use fanview::{ConcurrencyModel, JoinInput, NodeError, Task, TaskError, Transition};
use support::Demo;

pub(crate) const ABOUT: &str = "The same branches in turn, then at once (simulated)";

type Page = (&'static str, f64);

const PAGES: [Page; 4] = [("home", 0.7), ("pricing", 0.5), ("blog", 1.0), ("docs", 0.8)];

fn crawler(
    demo: &Demo,
    name: &'static str,
    model: ConcurrencyModel,
) -> Result<Task<(), usize>, TaskError> {
    let mut task = Task::new().with_name("crawl").with_default_concurrency_model(model);
    let mut step = |label: &str, share: f64| {
        let demo = demo.clone();
        let node = task.register_node_async(move |page: Page| {
            let work = demo.simulate(page.1 * share);
            async move {
                work.await;
                anyhow::Ok(page)
            }
        });
        task.label_node(node, label);
        node
    };
    let (download, parse) = (step("download", 1.0), step("parse", 0.5));
    let start = task.register_node_fn(|(): &()| Ok::<_, NodeError>(PAGES));
    let count = task.register_node_fn(|pages: &JoinInput<Page>| Ok::<_, NodeError>(pages.len()));
    task.label_node(start, "list");
    task.label_node(count, "count");
    task.label_branches(download, |page| page.0);

    task.starts_with(start);
    task.register_transition(start, move |pages| {
        Transition::fan_out_each(&download, pages).name(name).join_with(count.join())
    })?;
    task.register_transition(download, move |page| parse.transitions_with(page))?;
    task.register_transition(parse, count.join())?;
    task.register_transition(count, task.transitions_to_finish())?;
    Ok(task)
}

pub(crate) async fn run(demo: Demo) -> anyhow::Result<()> {
    let mut in_turn = crawler(&demo, "sequential", ConcurrencyModel::Sequential)?;
    let mut at_once = crawler(&demo, "parallel", ConcurrencyModel::Parallel)?;
    let both = async {
        in_turn.run(()).await?;
        at_once.run(()).await
    };
    fanview::watch(both).name("sequential vs parallel (simulated)").options(demo.watch).await?;
    Ok(())
}

fn main() -> std::process::ExitCode {
    support::main(ABOUT, run)
}
