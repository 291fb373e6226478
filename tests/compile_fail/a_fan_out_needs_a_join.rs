use fanview::{NodeError, Task, Transition};

fn main() {
    let mut task = Task::<u8, u8>::new();
    let node = task.register_node_fn(|n: &u8| Ok::<_, NodeError>(*n));
    let _ = task.register_transition(node, move |n: u8| Transition::fan_out(&node, n));
}
