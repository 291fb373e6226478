//! When each lane's work really ends: a child can outlive its parent.

use super::Run;
use super::lane::LaneId;
use crate::event::Time;

pub(super) struct LastFinishes {
    /// Per lane, its own or its last descendant's finish; `Time::MAX` while any is open.
    finishes: Vec<Time>,
    at: Time,
}

impl LastFinishes {
    pub fn new(run: &Run, at: Time) -> Self {
        let mut finishes: Vec<_> = run.lanes.iter().map(|lane| lane.end(at)).collect();
        for (id, group) in run.groups(at).rev() {
            if let Some(parent) = group.parent {
                let last = run.members(id, at).iter().map(|lane| finishes[lane.index()]).max();
                let finish = &mut finishes[parent.index()];
                *finish = last.map_or(*finish, |last| last.max(*finish));
            }
        }
        Self { finishes, at }
    }

    /// The lane's finish, or the moment asked about if it has none yet.
    pub fn of(&self, lane: LaneId) -> Time {
        self.finishes[lane.index()].min(self.at)
    }
}
