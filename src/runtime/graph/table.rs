//! A task's nodes, with their types erased.

use std::any::Any;
use std::ops::Index;
use std::sync::Arc;

use super::route::Route;
use super::step::{Direct, Erased, Typed};
use super::{AnyValue, NodeId, TaskNode};
use crate::event::Text;
use crate::runtime::TaskError;
use crate::runtime::error::Place;

type BranchLabel = Arc<dyn Fn(&AnyValue) -> Option<Text> + Send + Sync>;

#[derive(Clone, Default)]
pub struct Table(Vec<Entry>);

#[derive(Clone)]
pub struct Entry {
    pub label: Text,
    /// Labels a branch that starts here, from its input.
    pub branch_label: Option<BranchLabel>,
    pub node: Box<dyn Erased>,
}

impl Table {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn add<T: TaskNode>(
        &mut self,
        node: T,
        label: Text,
        direct: Option<Direct<T::Input, T::Output, T::Error>>,
    ) -> NodeId<T> {
        let id = NodeId::<T>::at(self.len());
        let node = Box::new(Typed { node: Box::new(node), id: id.as_dyn(), direct, route: None });
        self.0.push(Entry { label, branch_label: None, node });
        id
    }

    #[inline]
    pub fn get(&self, node: usize) -> Result<&Entry, TaskError> {
        self.0.get(node).ok_or_else(|| TaskError::missing_node(node))
    }

    pub fn get_mut(&mut self, node: usize) -> Result<&mut Entry, TaskError> {
        self.0.get_mut(node).ok_or_else(|| TaskError::missing_node(node))
    }

    pub fn set_route<T: TaskNode + ?Sized>(
        &mut self,
        from: NodeId<T>,
        route: Route<T::Output>,
    ) -> Result<(), TaskError> {
        let Entry { label, node, .. } = self.get_mut(from.id())?;
        let node: &mut dyn Any = &mut **node;
        let problem = match node.downcast_mut::<Typed<T::Input, T::Output, T::Error>>() {
            Some(Typed { route: vacant @ None, .. }) => {
                *vacant = Some(route);
                return Ok(());
            }
            Some(_) => "already has a transition; a node has one, so choose the way on inside it",
            None => "has other types than its id; use an id only with the task that gave it",
        };
        Err(TaskError::InvalidState(format!("`{label}` {problem}")))
    }

    pub fn check_routes(&self) -> Result<(), TaskError> {
        match self.0.iter().find(|entry| !entry.node.has_route()) {
            Some(entry) => Err(TaskError::no_transition_from(&entry.label)),
            None => Ok(()),
        }
    }
}

impl Index<usize> for Table {
    type Output = Entry;

    fn index(&self, node: usize) -> &Entry {
        &self.0[node]
    }
}

impl Entry {
    pub fn place(&self) -> Place {
        Place::node(&self.label)
    }
}

pub fn wrong_input(place: &Place, expected: &str) -> TaskError {
    TaskError::InvalidState(format!(
        "{place} takes a `{expected}` but got something else; \
         use an id only with the task that gave it"
    ))
}
