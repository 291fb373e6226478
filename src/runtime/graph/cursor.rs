use super::table::Entry;
use super::{AnyValue, ConcurrencyModel, NodeId, TaskNode, Value};

/// The node that a branch runs next, with that node's input. This is all that a waiting branch stores.
#[derive(Debug)]
pub struct Cursor {
    pub node: usize,
    pub input: Value,
    /// Allocated only when the branch moves on to a second node, which most branches never do.
    past: Option<Box<Past>>,
}

#[derive(Debug)]
struct Past {
    first_node: usize,
    /// The branch's first input, kept only if the branch's label is made from it.
    first_input: Option<Value>,
    model: Option<ConcurrencyModel>,
}

impl Cursor {
    pub fn new<T: TaskNode + ?Sized>(node: NodeId<T>, input: T::Input) -> Self {
        Self { node: node.id(), input: Box::new(input), past: None }
    }

    pub fn has_moved(&self) -> bool {
        self.past.is_some()
    }

    /// The concurrency model that one of the branch's own transitions has set, if any.
    pub fn model(&self) -> Option<ConcurrencyModel> {
        self.past.as_ref()?.model
    }

    /// The node and the input that the branch started with.
    pub fn origin(&self) -> (usize, Option<&AnyValue>) {
        match &self.past {
            Some(past) => (past.first_node, past.first_input.as_deref()),
            None => (self.node, Some(&*self.input)),
        }
    }

    pub fn move_on(
        &mut self,
        from: &Entry,
        node: usize,
        input: Value,
        model: Option<ConcurrencyModel>,
    ) {
        let left = std::mem::replace(&mut self.node, node);
        let used = std::mem::replace(&mut self.input, input);
        let past = self.past.get_or_insert_with(|| {
            Box::new(Past {
                first_node: left,
                first_input: from.branch_label.is_some().then_some(used),
                model: None,
            })
        });
        past.model = model.or(past.model);
    }
}
