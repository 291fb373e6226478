//! Sends the events of one fan-out, and opens the lanes of its branches.

use std::collections::VecDeque;
use std::sync::Arc;

use compact_str::ToCompactString;

use super::{LaneEmitter, OwnedLane, stall};
use crate::event::{Branch, Kind, Text, Time};

/// A branch that the limit allows to start is still shown as queued if the scheduler has not reached it
/// after this long.
const NOTICEABLE: Time = Time::from_millis(20);
/// Each branch that starts extends `NOTICEABLE` by this much. Otherwise a long list of very quick branches
/// would be shown as queued only because it is long.
const QUICK_START: Time = Time::from_micros(10);

/// The label of a branch that was given none.
pub fn numbered(index: usize) -> Text {
    let mut label = Text::const_new("#");
    label.push_str(&index.to_compact_string());
    label
}

#[derive(Debug)]
pub struct FanOutEmitter {
    parent: Arc<LaneEmitter>,
    wanted_name: Text,
    name: Text,
    /// The lanes of the waiting branches that have been announced, which means shown as queued. These are
    /// the first in the queue; the branches behind them have no lane yet.
    queued: VecDeque<OwnedLane>,
    /// When the wait of the unannounced branches becomes noticeable.
    patience_ends: Time,
    /// The time given to the first event of the next branch. It never goes back, so sorting branches by
    /// time keeps the order in which they were created.
    latest_opening: Time,
}

impl FanOutEmitter {
    pub fn open(parent: Arc<LaneEmitter>, wanted_name: &Text, limit: Option<usize>) -> Self {
        let mut name = Text::default();
        parent.send_for_fan_out(|names| {
            name = names.claim(wanted_name);
            Kind::FanOut {
                group: Some(name.clone()),
                parent: parent.id(),
                limit: limit.map(|limit| limit.try_into().unwrap_or(u32::MAX)),
                inferred: None,
            }
        });
        let now = parent.sink.now();
        Self {
            parent,
            wanted_name: wanted_name.clone(),
            name,
            queued: VecDeque::new(),
            patience_ends: now + NOTICEABLE,
            latest_opening: now,
        }
    }

    pub fn parent(&self) -> &LaneEmitter {
        &self.parent
    }

    /// The fan-out's name, made unique among the fan-outs of its parent.
    pub fn name(&self) -> &Text {
        &self.name
    }

    pub fn now(&self) -> Time {
        self.parent.sink.now()
    }

    /// When this thread's latest poll of a branch ended. This is a stored time, so it is cheaper than
    /// `now`.
    pub fn last_poll_ended(&self) -> Time {
        stall::last_poll_ended(self.parent.run)
    }

    /// How many of the waiting branches show as queued.
    pub fn announced(&self) -> usize {
        self.queued.len()
    }

    /// Notes that a stream has delivered a new item, which has `waiting` unstarted items ahead of it.
    pub fn note_arrival(&mut self, waiting: usize) {
        self.latest_opening = self.now();
        if waiting == self.announced() {
            self.patience_ends = self.latest_opening + NOTICEABLE;
        }
    }

    pub fn wait_is_noticeable(&self) -> bool {
        self.now() >= self.patience_ends
    }

    pub fn queue(&mut self, label: Text) {
        let lane = self.open_lane(label, Kind::Queue);
        self.queued.push_back(lane);
    }

    /// Starts the first waiting branch.
    pub fn start_next(&mut self, label: impl FnOnce() -> Text) -> OwnedLane {
        let Some(lane) = self.queued.pop_front() else {
            return self.start_unannounced(label());
        };
        lane.send(|id| Kind::Start(Branch::new(id)));
        lane
    }

    pub fn start_unannounced(&mut self, label: Text) -> OwnedLane {
        self.latest_opening = self.now();
        self.patience_ends += QUICK_START;
        self.open_lane(label, Kind::Start)
    }

    fn open_lane(&self, label: Text, first: fn(Branch) -> Kind) -> OwnedLane {
        let group = Some(self.name.clone());
        self.parent.open_child(label, group, self.latest_opening, first)
    }

    pub fn cancel_queued(&mut self) {
        self.queued.clear();
    }

    pub fn join(self) {
        self.parent.send_for_fan_out(|names| {
            names.release(&self.wanted_name, &self.name);
            Kind::Join { group: Some(self.name), parent: self.parent.id() }
        });
    }
}
