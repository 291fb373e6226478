//! Who goes next: the limit, turns under `Sequential`, and pauses.

use std::collections::VecDeque;

use crate::event::{Id, Kind};
use crate::runtime::emit::OwnedLane;

const LONG_LIST: usize = 1 << 16;

/// A started branch's place in its fan-out. It counts against the limit until the branch ends.
pub struct StartedBranch {
    /// Its item's position in the caller's list.
    pub index: usize,
    pub lane: Option<OwnedLane>,
}

impl StartedBranch {
    fn send(&self, kind: fn(Id) -> Kind) {
        if let Some(lane) = &self.lane {
            lane.send(kind);
        }
    }
}

struct Paused<Item> {
    started: StartedBranch,
    item: Item,
    takes_turns: bool,
}

/// The branches that are not running. Each is plain data until its turn comes.
pub struct Queue<Item> {
    pub unstarted: VecDeque<Item>,
    /// The position of each unstarted item in the caller's list. It is empty while they are the last ones, in order.
    positions: VecDeque<usize>,
    /// How many items the caller has given, with those that need no branch.
    pub given: usize,
    /// The most branches that may have a seat.
    pub limit: usize,
    pub open_branches: usize,
    sequential: bool,
    /// Whether a free seat is all that a branch needs to start.
    pub needs_no_permit: bool,
    /// The branch that runs, of those that take turns.
    turn: Option<usize>,
    awaiting_turn: VecDeque<(StartedBranch, Item)>,
    /// Between steps, and free to go on.
    unhindered: VecDeque<(StartedBranch, Item)>,
    /// Those that asked for the pause. While there are any, no new step begins.
    paused: Vec<Paused<Item>>,
    /// Branches that had a seat before the pause was asked for are in flight, polled or not.
    in_flight_unpolled: usize,
}

impl<Item> Queue<Item> {
    pub fn new(items: Vec<Item>, limit: Option<usize>, sequential: bool) -> Self {
        Self {
            given: items.len(),
            unstarted: items.into(),
            positions: VecDeque::new(),
            limit: limit.unwrap_or(usize::MAX),
            open_branches: 0,
            sequential,
            needs_no_permit: true,
            turn: None,
            awaiting_turn: VecDeque::new(),
            unhindered: VecDeque::new(),
            paused: Vec::new(),
            in_flight_unpolled: 0,
        }
    }

    /// Says where each item stood in the caller's list, which had this many.
    pub fn number(&mut self, positions: Vec<usize>, given: usize) {
        (self.positions, self.given) = (positions.into(), given);
    }

    /// The position in the caller's list of the unstarted item that has so many `ahead` of it.
    #[inline]
    pub fn position(&self, ahead: usize) -> usize {
        self.positions
            .get(ahead)
            .copied()
            .unwrap_or_else(|| self.given - self.unstarted.len() + ahead)
    }

    /// Adds the caller's next item.
    #[inline]
    pub fn push(&mut self, item: Item) {
        if !self.positions.is_empty() {
            self.positions.push_back(self.given);
        }
        self.unstarted.push_back(item);
        self.given += 1;
    }

    /// Counts the caller's next item, which needs no branch.
    pub fn skip(&mut self) {
        if self.positions.is_empty() {
            self.positions = (self.given - self.unstarted.len()..self.given).collect();
        }
        self.given += 1;
    }

    #[inline]
    pub fn pop(&mut self) -> Option<(usize, Item)> {
        let index = self.positions.pop_front().unwrap_or(self.given - self.unstarted.len());
        Some((index, self.unstarted.pop_front()?))
    }

    pub fn is_empty(&self) -> bool {
        self.unstarted.is_empty()
            && self.awaiting_turn.is_empty()
            && self.unhindered.is_empty()
            && self.paused.is_empty()
    }

    pub fn is_pausing(&self) -> bool {
        !self.paused.is_empty()
    }

    /// Whether one more branch could start now.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.open_branches < self.limit
            && !(self.sequential && self.turn.is_some())
            && (!self.is_pausing() || self.in_flight_unpolled > 0)
    }

    #[inline]
    pub fn can_start(&self) -> bool {
        self.has_room() && !self.unstarted.is_empty()
    }

    /// Starts a branch, where one can start. These go before a started branch's next turn, since they queued first.
    #[inline]
    pub fn start(&mut self) -> Option<(StartedBranch, Item)> {
        let (index, item) = self.pop()?;
        let started = StartedBranch { index, lane: None };
        self.open_branches += 1;
        self.in_flight_unpolled = self.in_flight_unpolled.saturating_sub(1);
        if self.sequential {
            self.turn = Some(started.index);
        }
        Some((started, item))
    }

    /// Gives back the memory of a long list as its branches start, since their results need some.
    pub fn trim(&mut self) {
        if self.unstarted.capacity() > (self.unstarted.len() * 4 / 3).max(LONG_LIST) {
            self.unstarted.shrink_to_fit();
        }
    }

    /// Lets a started branch go on.
    pub fn proceed(&mut self) -> Option<(StartedBranch, Item)> {
        if self.is_pausing() {
            return None;
        }
        if !self.unhindered.is_empty() || self.turn.is_some() {
            return self.unhindered.pop_front();
        }
        let next = self.awaiting_turn.pop_front();
        self.turn = next.as_ref().map(|(started, _)| started.index);
        next
    }

    #[inline]
    fn end_turn(&mut self, started: &StartedBranch) -> bool {
        self.turn.take_if(|index| *index == started.index).is_some()
    }

    #[inline]
    pub fn release(&mut self, started: &StartedBranch) {
        self.end_turn(started);
        self.open_branches -= 1;
    }

    /// Takes a branch back between two steps.
    pub fn requeue(&mut self, started: StartedBranch, item: Item, takes_turns: bool) {
        self.end_turn(&started);
        let others_go_first =
            self.turn.is_some() || !self.awaiting_turn.is_empty() || self.can_start();
        if (takes_turns && others_go_first) || self.is_pausing() {
            started.send(|branch| Kind::Wait { branch });
        }
        self.line_up(started, item, takes_turns);
    }

    fn line_up(&mut self, started: StartedBranch, item: Item, takes_turns: bool) {
        if takes_turns {
            self.awaiting_turn.push_back((started, item));
        } else {
            self.unhindered.push_back((started, item));
        }
    }

    pub fn pause(&mut self, started: StartedBranch, item: Item) {
        let takes_turns = self.end_turn(&started);
        if !self.is_pausing() {
            self.in_flight_unpolled = if self.sequential || !self.needs_no_permit {
                0
            } else {
                self.limit.saturating_sub(self.open_branches)
            };
        }
        started.send(|branch| Kind::Pause { branch });
        self.paused.push(Paused { started, item, takes_turns });
    }

    /// For when the last step in flight has ended.
    pub fn complete_pause(&mut self) {
        self.paused.sort_by_key(|paused| paused.started.index);
        for (started, _) in self.awaiting_turn.iter().chain(&self.unhindered) {
            started.send(|branch| Kind::Pause { branch });
        }
    }

    /// The items of the branches that asked for the pause.
    pub fn paused(&self) -> impl Iterator<Item = &Item> {
        self.paused.iter().map(|paused| &paused.item)
    }

    /// Ends a pause. Those that asked for it go to the back.
    pub fn resume(&mut self) {
        for Paused { started, item, takes_turns } in std::mem::take(&mut self.paused) {
            self.line_up(started, item, takes_turns);
        }
        for (started, _) in &self.awaiting_turn {
            started.send(|branch| Kind::Resume { branch });
            started.send(|branch| Kind::Wait { branch });
        }
    }

    /// Cancels the lanes of the started branches here, but keeps the branches.
    pub fn forget_lanes(&mut self) {
        let between_steps = self.awaiting_turn.iter_mut().chain(&mut self.unhindered);
        let paused = self.paused.iter_mut().map(|paused| &mut paused.started);
        for started in between_steps.map(|(started, _)| started).chain(paused) {
            started.lane = None;
        }
    }
}
