//! One branch pauses the run until the user approves it. The work is simulated.

pub(crate) mod support;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fanview::{
    ConcurrencyModel, JoinInput, NodeError, Task, TaskError, TaskRunOutcome, Transition,
};
use support::Demo;

pub(crate) const ABOUT: &str = "A run pauses until you resume it (simulated)";

type Site = (&'static str, f64);

const SITES: [Site; 4] = [("preview", 0.8), ("staging", 1.1), ("canary", 1.4), ("production", 2.4)];

pub(crate) async fn run(demo: Demo) -> anyhow::Result<()> {
    let approved = Arc::new(AtomicBool::new(false));
    let mut task =
        Task::<(), usize>::new().with_default_concurrency_model(ConcurrencyModel::Parallel);
    let mut step = |label: &str, share: f64| {
        let demo = demo.clone();
        let node = task.register_node_async(move |site: Site| {
            let work = demo.simulate(site.1 * share);
            async move {
                work.await;
                anyhow::Ok(site)
            }
        });
        task.label_node(node, label);
        node
    };
    // Resuming evaluates the paused node again, so the gate is a node that does no work.
    let (build, gate, deploy) = (step("build", 1.0), step("approve", 0.0), step("deploy", 1.0));
    let plan = task.register_node_fn(|(): &()| Ok::<_, NodeError>(SITES));
    let count = task.register_node_fn(|sites: &JoinInput<Site>| Ok::<_, NodeError>(sites.len()));
    task.label_node(plan, "plan");
    task.label_node(count, "count");
    task.label_branches(build, |site| site.0);

    task.starts_with(plan);
    task.register_transition(plan, move |sites| {
        Transition::fan_out_each(&build, sites).name("release").join_with(count.join())
    })?;
    task.register_transition(build, move |site| gate.transitions_with(site))?;
    let is_approved = approved.clone();
    task.register_transition(gate, move |site: Site| match site.0 {
        "production" if !is_approved.load(Ordering::Relaxed) => Transition::pause(),
        _ => deploy.transitions_with(site).into(),
    })?;
    task.register_transition(deploy, count.join())?;
    task.register_transition(count, task.transitions_to_finish())?;

    let release = async move {
        let mut outcome = task.run(()).await?;
        while outcome == TaskRunOutcome::Paused {
            // This demo goes on even with nobody to ask. A real one would check the answer.
            fanview::ask_to_resume("Deploy to production?").await;
            approved.store(true, Ordering::Relaxed);
            outcome = task.resume().await?;
        }
        Ok::<_, TaskError>(())
    };
    fanview::watch(release).name("approval (simulated)").options(demo.watch).await?;
    Ok(())
}

fn main() -> std::process::ExitCode {
    support::main(ABOUT, run)
}
