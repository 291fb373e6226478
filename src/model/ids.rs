//! From a branch's id to its lane, and from a parent and a name to a fan-out's key.

use std::hash::BuildHasher;
use std::ops::Range;

use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::lane::{Lane, LaneId};
use crate::event::{Id, Text};

#[derive(Debug, Clone, Default)]
pub(super) struct Ids {
    /// Most logs count their branches, and a list finds those without hashing.
    counted: Vec<Option<LaneId>>,
    /// The first number, the first lane and the length of a row of ids that were added at once.
    row: (u64, usize, u64),
    numbered: FxHashMap<u64, LaneId>,
    /// Each with its name's hash. The name itself is the lane's label, unless it is in `hidden`.
    named: HashTable<(u32, LaneId)>,
    /// By lane, the names of those that go by another label.
    hidden: Vec<Option<Text>>,
}

/// The tables follow from the lanes and their names.
impl PartialEq for Ids {
    fn eq(&self, other: &Self) -> bool {
        (&self.counted, &self.numbered, &self.hidden)
            == (&other.counted, &other.numbered, &other.hidden)
    }
}

fn hash(name: &str) -> u32 {
    FxBuildHasher.hash_one(name.as_bytes()) as u32
}

/// The table takes its bucket from the low bits and its tag from the high ones.
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Ids {
    #[inline]
    pub fn get(&self, id: &Id, lanes: &[Lane]) -> Option<LaneId> {
        match id {
            Id::Number(number) => {
                let counted = self.counted.get(*number as usize).copied().flatten();
                let (first, lane, length) = self.row;
                let in_row = || Some(number.wrapping_sub(first)).filter(|&offset| offset < length);
                counted
                    .or_else(|| Some(LaneId::new(lane + in_row()? as usize)))
                    .or_else(|| self.numbered.get(number).copied())
            }
            Id::Name(name) => {
                let wanted = hash(name);
                let is_it = |&(hash, lane): &(u32, LaneId)| {
                    hash == wanted && self.name(lane, lanes) == name
                };
                self.named.find(spread(wanted), is_it).map(|&(_, lane)| lane)
            }
        }
    }

    fn name<'a>(&'a self, lane: LaneId, lanes: &'a [Lane]) -> &'a Text {
        let hidden = self.hidden.get(lane.index()).and_then(Option::as_ref);
        hidden.unwrap_or(&lanes[lane.index()].label)
    }

    /// Adds a lane that has had no event. Its label is its name, or empty if it has a number.
    #[inline]
    pub fn add(&mut self, id: Id, lanes: &mut Vec<Lane>) -> LaneId {
        let (lane, mut record) = (LaneId::new(lanes.len()), Lane::unseen());
        match id {
            Id::Number(number) if number < 2 * lane.index() as u64 + 1024 => {
                if number as usize >= self.counted.len() {
                    self.counted.resize(number as usize + 1024, None);
                }
                self.counted[number as usize] = Some(lane);
            }
            Id::Number(number) => drop(self.numbered.insert(number, lane)),
            Id::Name(name) => {
                let hash = hash(&name);
                self.named.insert_unique(spread(hash), (hash, lane), |&(hash, _)| spread(hash));
                (record.label, record.label_is_name) = (name, true);
            }
        }
        lanes.push(record);
        lane
    }

    /// Adds a lane for each of some consecutive numbers.
    pub fn add_row(&mut self, numbers: Range<u64>, lanes: &mut Vec<Lane>) {
        self.row = (numbers.start, lanes.len(), numbers.end - numbers.start);
        lanes.extend(numbers.map(|_| Lane::unseen()));
    }

    #[inline]
    pub fn relabel(&mut self, lane: LaneId, record: &mut Lane, label: Text) {
        let before = std::mem::replace(&mut record.label, label);
        if std::mem::take(&mut record.label_is_name) {
            self.hidden.resize(self.hidden.len().max(lane.index() + 1), None);
            self.hidden[lane.index()] = Some(before);
        }
    }

    /// Goes through every id, unless the lane is a span's.
    pub fn of(&self, wanted: LaneId, lanes: &[Lane]) -> Id {
        let (first, lane, length) = self.row;
        let in_row =
            Some(wanted.index().wrapping_sub(lane) as u64).filter(|&offset| offset < length);
        let number = in_row
            .map(|offset| first + offset)
            .or_else(|| Some(self.counted.iter().position(|&lane| lane == Some(wanted))? as u64))
            .or_else(|| Some(*self.numbered.iter().find(|&(_, &lane)| lane == wanted)?.0));
        number.map_or_else(|| Id::Name(self.name(wanted, lanes).clone()), Id::Number)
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
