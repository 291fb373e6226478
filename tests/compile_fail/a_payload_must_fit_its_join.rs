use fanview::{JoinInput, NodeId, Task, TaskNode};

#[derive(Debug, Clone)]
struct Summary;

fn wire<Work, Join>(task: &mut Task<u8, u8>, work: NodeId<Work>, join: NodeId<Join>)
where
    Work: TaskNode<Output = u8>,
    Join: TaskNode<Input = JoinInput<Summary>>,
{
    let _ = task.register_transition(work, join.join());
    let _ = task.register_transition(work, join.join().map(|_: bool| Summary));
}

fn main() {}
