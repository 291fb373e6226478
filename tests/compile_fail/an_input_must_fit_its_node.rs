use fanview::{NodeError, Task, Transition};

#[derive(Debug, Clone)]
struct Page;

fn main() {
    let mut task = Task::<u8, u8>::new();
    let node = task.register_node_fn(|_: &Page| Ok::<_, NodeError>(1));
    let _ = node.transitions_with(true);
    let _ = Transition::fan_out(&node, 'a');
    let _ = Transition::fan_out(&node, Page).and(&node, "b");
    let _ = Transition::fan_out_each(&node, [()]);
}
