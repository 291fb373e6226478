//! Peak resident memory for a million items at limit 64, each form in a process of its own.

use std::hint::black_box;
use std::process::Command;

use fanview::{ConcurrencyModel, JoinInput, NodeError, Task, TaskRunOutcome, Transition};

use crate::short_form::work;
use crate::timing::runtime;
use crate::waiting::Yield;

pub const FORMS: [&str; 2] = ["short form", "graph"];
pub const FLOOR: &str = "inputs and results";

const ITEMS: u64 = 1_000_000;
const LIMIT: usize = 64;
const FORM_VARIABLE: &str = "FANVIEW_PEERS_MEMORY";

pub fn bytes_a_branch(form: &str) -> f64 {
    let mut child = Command::new(std::env::current_exe().unwrap());
    let output = child.env(FORM_VARIABLE, form).output().unwrap();
    let bytes: f64 = String::from_utf8(output.stdout).unwrap().parse().unwrap();
    bytes / ITEMS as f64
}

/// Measures one form, if this process was started for that.
pub fn serve_as_child() -> bool {
    let Ok(form) = std::env::var(FORM_VARIABLE) else {
        return false;
    };
    let runtime = runtime();
    let before = peak_bytes();
    let inputs: Vec<u64> = black_box((0..ITEMS).collect());
    let results = match form.as_str() {
        FLOOR => black_box(inputs.iter().map(|n| n + 1).collect::<Vec<_>>()).len(),
        "graph" => runtime.block_on(graph(inputs)),
        _ => runtime
            .block_on(fanview::fan_out(inputs).limit(LIMIT).run(|n| work(n, Yield::Tokio)))
            .unwrap()
            .len(),
    };
    assert_eq!(results as u64, ITEMS);
    print!("{}", peak_bytes() - before);
    true
}

async fn graph(inputs: Vec<u64>) -> usize {
    let mut task =
        Task::<(), usize>::new().with_default_concurrency_model(ConcurrencyModel::Parallel);
    let start = task.register_node_fn(|()| Ok::<_, NodeError>(()));
    let branch = task.register_node_async_fn(|n: &u64| Box::pin(work(*n, Yield::Tokio)));
    let join = task.register_node_fn(|all: &JoinInput<u64>| Ok::<_, NodeError>(all.len()));
    let open = move |()| {
        Transition::fan_out_each(&branch, inputs.iter().copied())
            .limit(LIMIT)
            .join_with(join.join())
    };
    task.starts_with(start);
    task.register_transition(start, open).unwrap();
    task.register_transition(branch, join.join()).unwrap();
    task.register_transition(join, task.transitions_to_finish()).unwrap();
    match task.run(()).await.unwrap() {
        TaskRunOutcome::Completed(results) => results,
        TaskRunOutcome::Paused => unreachable!("no node pauses"),
    }
}

fn peak_bytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("this row needs Linux");
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kibibytes = line.unwrap().trim_end_matches("kB").trim();
    kibibytes.parse::<u64>().unwrap() * 1024
}
