//! When each block of neighbouring lanes was at work.
//!
//! A frame asks about all lanes at once: which are running, which is longest, what a band of them looks like.
//! A block's summary shows whether its lanes could change the answer, so most blocks are never opened.

use std::ops::Range;

use super::Run;
use super::lane::LaneId;
use crate::event::{Status, Time};

pub(super) const LANES_PER_BLOCK: usize = 64;

/// From the earliest to the latest of some times.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Stretch {
    pub from: Time,
    pub to: Time,
}

impl Stretch {
    const EMPTY: Self = Self { from: Time::MAX, to: Time::MIN };

    fn include(&mut self, from: Time, to: Time) {
        (self.from, self.to) = (self.from.min(from), self.to.max(to));
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Block {
    work: Stretch,
    retries: Stretch,
    failures: Stretch,
    /// The longest time from start to finish among the lanes that have finished.
    longest: Time,
    running: u32,
    has_uncancelled: bool,
}

impl Block {
    fn may_be_running(&self, at: Time) -> bool {
        self.work.from <= at && (self.running > 0 || self.work.to > at)
    }

    /// An upper bound on how long any lane in the block has worked by `at`.
    pub fn longest_possible(&self, at: Time) -> Time {
        let so_far = at - self.work.from.min(at);
        if self.running > 0 { so_far } else { so_far.min(self.longest) }
    }

    /// For work, retries and failures: the stretch in which the block's lanes may have had any, and the
    /// strongest shade that it could give them.
    pub fn shades(&self, at: Time) -> [(Stretch, Shade); 3] {
        let work = match self.has_uncancelled {
            _ if self.may_be_running(at) => (Stretch { to: at, ..self.work }, Shade::Running),
            true => (self.work, Shade::Done),
            false => (self.work, Shade::Cancelled),
        };
        [work, (self.retries, Shade::Retried), (self.failures, Shade::Failed)]
    }
}

/// The summaries of all blocks. A lane is identified by its position: its index in the run, or its place in a
/// `Chronology`.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Activity(Vec<Block>);

impl Activity {
    fn block_of(&mut self, lane: usize) -> &mut Block {
        let index = lane / LANES_PER_BLOCK;
        if index >= self.0.len() {
            let [work, retries, failures] = [Stretch::EMPTY; 3];
            let (longest, running, has_uncancelled) = Default::default();
            let empty = Block { work, retries, failures, longest, running, has_uncancelled };
            self.0.resize(index + 1, empty);
        }
        &mut self.0[index]
    }

    pub fn start(&mut self, lane: usize, t: Time) {
        let block = self.block_of(lane);
        block.work.include(t, t);
        block.running += 1;
    }

    pub fn retry(&mut self, lane: usize, t: Time) {
        self.block_of(lane).retries.include(t, t);
    }

    pub fn finish(&mut self, lane: usize, started: Option<Time>, t: Time, status: Status) {
        let (block, from) = (self.block_of(lane), started.unwrap_or(t));
        if started.is_some() {
            block.work.include(from, t);
            block.longest = block.longest.max(t - from);
            block.running -= 1;
            block.has_uncancelled |= status != Status::Cancelled;
        }
        if status == Status::Failed {
            block.failures.include(from, t);
        }
    }

    /// Each block that overlaps `lanes`, with the part of `lanes` that lies in it.
    pub fn blocks(&self, lanes: Range<usize>) -> impl Iterator<Item = (&Block, Range<usize>)> {
        let last = lanes.end.div_ceil(LANES_PER_BLOCK).min(self.0.len());
        (lanes.start / LANES_PER_BLOCK..last).map(move |index| {
            let first = index * LANES_PER_BLOCK;
            (&self.0[index], first.max(lanes.start)..(first + LANES_PER_BLOCK).min(lanes.end))
        })
    }
}

impl Run {
    /// The branches that are running at `at`, in the order they were created.
    pub(crate) fn running_branches(&self, at: Time) -> impl Iterator<Item = LaneId> {
        let blocks = self.activity.blocks(0..self.lanes.len());
        let lanes = blocks.filter(move |(block, _)| block.may_be_running(at)).flat_map(|it| it.1);
        lanes.map(LaneId::new).filter(move |&id| {
            let lane = self.lane(id);
            (lane.started..lane.finished).contains(&at) && !lane.main
        })
    }
}

/// What a band of lanes shows at one time. Where several apply, the last one here wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Shade {
    Empty,
    Cancelled,
    Done,
    Running,
    Retried,
    Failed,
}
