//! Decides which branch runs next, given the limit, turn-taking under `Sequential`, and pauses.

use std::collections::VecDeque;

use crate::event::{Id, Kind};
use crate::runtime::emit::OwnedLane;

const LONG_LIST: usize = 1 << 16;

/// A branch that has started. It counts against the fan-out's limit until it ends.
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

/// The branches that are not running. Each is stored as its item, and has no future until it runs.
pub struct Queue<Item> {
    pub unstarted: VecDeque<Item>,
    /// The position of each unstarted item in the caller's list. This stays empty in the usual case, where
    /// the unstarted items are the end of that list in order and their positions can be computed.
    positions: VecDeque<usize>,
    /// How many items the caller has given, including those that need no branch because their result was
    /// saved.
    pub given: usize,
    /// The most branches that may be started and unfinished at once.
    pub limit: usize,
    pub open_branches: usize,
    sequential: bool,
    /// Whether a branch can start as soon as `limit` has room, with no permit from a budget to wait for.
    pub needs_no_permit: bool,
    /// The position of the sequential branch whose turn it is, if one is running.
    turn: Option<usize>,
    awaiting_turn: VecDeque<(StartedBranch, Item)>,
    /// Parallel branches that are between steps. They need no turn to go on.
    unhindered: VecDeque<(StartedBranch, Item)>,
    /// The branches that asked for the pause. While there are any, no new step begins.
    paused: Vec<Paused<Item>>,
    /// How many more branches may start during a pause. Branches that fitted under the limit when the pause
    /// was asked for count as in flight, even if the scheduler had not polled them yet.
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

    /// Sets each unstarted item's position in the caller's list. `given` is the length of that list.
    pub fn number(&mut self, positions: Vec<usize>, given: usize) {
        (self.positions, self.given) = (positions.into(), given);
    }

    /// The position in the caller's list of the unstarted item at index `ahead` of the queue.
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

    /// Starts the first unstarted branch. The caller must have checked `can_start`. New branches go before
    /// a started branch's next turn, since they were queued first.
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

    /// Shrinks a long list of items as its branches start, to free memory for their results.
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

    /// Reports the branches that are between steps as paused. Call this once the last step in flight has
    /// ended.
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

    /// Ends a pause. The branches that asked for it go to the back of the queue.
    pub fn resume(&mut self) {
        for Paused { started, item, takes_turns } in std::mem::take(&mut self.paused) {
            self.line_up(started, item, takes_turns);
        }
        for (started, _) in &self.awaiting_turn {
            started.send(|branch| Kind::Resume { branch });
            started.send(|branch| Kind::Wait { branch });
        }
    }

    /// Cancels the lanes of the branches that are paused or between steps. The branches stay in the queue.
    pub fn forget_lanes(&mut self) {
        let between_steps = self.awaiting_turn.iter_mut().chain(&mut self.unhindered);
        let paused = self.paused.iter_mut().map(|paused| &mut paused.started);
        for started in between_steps.map(|(started, _)| started).chain(paused) {
            started.lane = None;
        }
    }
}
