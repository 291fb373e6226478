//! From a branch's id to its lane, and from a parent and a name to a fan-out's key.

use std::ops::Range;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;

use super::lane::{Lane, LaneId};
use crate::event::{Id, Text};

/// A number may be this far beyond those seen so far, and still go into the list.
const LARGEST_GAP: usize = 1024;

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Ids {
    /// Most logs count their branches, and a list finds those without hashing. It begins at the number `first`.
    counted: Vec<Option<LaneId>>,
    first: u64,
    others: IndexMap<Id, LaneId, FxBuildHasher>,
}

impl Ids {
    fn position(&self, id: &Id) -> Option<usize> {
        usize::try_from(id.number()?.checked_sub(self.first)?).ok()
    }

    #[inline]
    pub fn get(&self, id: &Id) -> Option<LaneId> {
        let counted = self.position(id).and_then(|position| *self.counted.get(position)?);
        counted.or_else(|| self.others.get(id).copied())
    }

    /// Adds a lane that has had no event.
    #[inline]
    pub fn add(&mut self, id: Id, lanes: &mut Vec<Lane>) -> LaneId {
        let lane = LaneId::new(lanes.len());
        match self.position(&id).filter(|&position| position < 2 * lanes.len() + LARGEST_GAP) {
            Some(position) => {
                self.counted.resize(self.counted.len().max(position + 1), None);
                self.counted[position] = Some(lane);
            }
            None => drop(self.others.insert(id, lane)),
        }
        lanes.push(Lane::unseen());
        lane
    }

    /// Adds a lane for each of some consecutive numbers, which take over the list.
    pub fn add_row(&mut self, numbers: Range<u64>, lanes: &mut Vec<Lane>) {
        let earlier = (self.first..).zip(self.counted.drain(..));
        self.others.extend(earlier.filter_map(|(number, lane)| Some((Id::Number(number), lane?))));
        self.first = numbers.start;
        for number in numbers {
            self.add(Id::Number(number), lanes);
        }
    }

    /// This goes through every id.
    pub fn of(&self, wanted: LaneId) -> Id {
        let counted = self.counted.iter().position(|&lane| lane == Some(wanted));
        let other =
            || self.others.iter().find(|&(_, &lane)| lane == wanted).map(|(id, _)| id.clone());
        let counted = counted.map(|position| Id::Number(self.first + position as u64));
        counted.or_else(other).expect("every lane was added with an id")
    }
}

/// The parent and the name that the branches of one fan-out share.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub parent: Option<LaneId>,
    pub name: Option<Text>,
}

/// Lanes and groups refer to a key by its position here.
pub(super) type Keys = IndexSet<Key, FxBuildHasher>;
