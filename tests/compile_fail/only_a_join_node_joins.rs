use fanview::{NodeId, TaskNode};

fn join<T: TaskNode<Input = u8>>(node: NodeId<T>) {
    let _ = node.join();
    let _ = node.join_any();
}

fn main() {}
