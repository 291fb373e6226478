//! From a branch's id to its lane, and from a parent and a name to a fan-out's key.

use std::hash::BuildHasher;
use std::ops::Range;

use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::lane::{Lane, LaneId};
use crate::event::{Id, Text};

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Ids {
    /// Most logs count their branches. These numbers belong to the lanes from `first_counted` on, and need no table.
    counted: Range<u64>,
    first_counted: usize,
    others: FxHashMap<Id, LaneId>,
}

impl Ids {
    #[inline]
    pub fn get(&self, id: &Id) -> Option<LaneId> {
        match id.number().filter(|number| self.counted.contains(number)) {
            Some(number) => Some(self.counted_lane(number)),
            None => self.others.get(id).copied(),
        }
    }

    fn counted_lane(&self, number: u64) -> LaneId {
        LaneId::new(self.first_counted + (number - self.counted.start) as usize)
    }

    /// Adds a lane that has had no event.
    #[inline]
    pub fn add(&mut self, id: Id, lanes: &mut Vec<Lane>) -> LaneId {
        let lane = LaneId::new(lanes.len());
        match id.number().filter(|&number| number < u64::MAX) {
            Some(number) if self.counted.is_empty() => {
                (self.counted, self.first_counted) = (number..number + 1, lanes.len())
            }
            Some(number) if number == self.counted.end && self.counted_lane(number) == lane => {
                self.counted.end += 1
            }
            _ => drop(self.others.insert(id, lane)),
        }
        lanes.push(Lane::unseen());
        lane
    }

    /// Adds a lane for each of some consecutive numbers.
    pub fn add_row(&mut self, numbers: Range<u64>, lanes: &mut Vec<Lane>) {
        for number in self.counted.clone() {
            self.others.insert(Id::Number(number), self.counted_lane(number));
        }
        (self.counted, self.first_counted) = (numbers.clone(), lanes.len());
        lanes.extend(numbers.map(|_| Lane::unseen()));
    }

    /// It goes through the whole table, unless the lane is a counted one.
    pub fn of(&self, wanted: LaneId) -> Id {
        let number = wanted
            .index()
            .checked_sub(self.first_counted)
            .map(|offset| self.counted.start.saturating_add(offset as u64));
        let counted = number.filter(|number| self.counted.contains(number)).map(Id::Number);
        let other =
            || self.others.iter().find(|&(_, &lane)| lane == wanted).map(|(id, _)| id.clone());
        counted.or_else(other).expect("every lane was added with an id")
    }
}

/// The parent and the name that the branches of one fan-out share.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub parent: Option<LaneId>,
    pub name: Option<Text>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Keys {
    pub all: Vec<Key>,
    numbers: HashTable<u32>,
    /// The next branch most often has the same key as the one before.
    latest: u32,
}

impl PartialEq for Keys {
    fn eq(&self, other: &Self) -> bool {
        self.all == other.all
    }
}

impl Keys {
    #[inline]
    pub fn number(&mut self, key: Key) -> u32 {
        let Self { all, numbers, latest } = self;
        if all.get(*latest as usize) != Some(&key) {
            let hash_of = |&number: &u32| FxBuildHasher.hash_one(&all[number as usize]);
            let entry = numbers.entry(
                FxBuildHasher.hash_one(&key),
                |&number| all[number as usize] == key,
                hash_of,
            );
            *latest = *entry.or_insert(all.len() as u32).get();
            if *latest as usize == all.len() {
                all.push(key);
            }
        }
        *latest
    }
}
