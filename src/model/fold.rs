//! Checks each event against its lane's record, and adds it.

use compact_str::ToCompactString;
use rustc_hash::FxHashMap;

use super::lane::{Lane, LaneId, Note, Noted, Retry};
use super::state::{Hold, Shift};
use super::sweep::Act;
use super::{MAX_DEPTH, Outcome, Run};
use crate::event::{Branch, Counters, Event, Id, Kind, Status, Text, Time};

/// Why an event cannot have happened.
#[derive(Debug, thiserror::Error)]
#[error("branch {branch} {fault}")]
pub(crate) struct Impossible {
    branch: Id,
    fault: &'static str,
}

impl Impossible {
    fn new(branch: &Id, fault: &'static str) -> Self {
        let branch = branch.clone();
        Self { branch, fault }
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Ids {
    /// Most logs count their branches, and a list finds those without hashing.
    counted: Vec<Option<LaneId>>,
    others: FxHashMap<Id, LaneId>,
    pub unseen: usize,
}

impl Ids {
    fn get(&self, id: &Id) -> Option<LaneId> {
        let counted = match id {
            Id::Number(number) => self.counted.get(*number as usize).copied().flatten(),
            Id::Name(_) => None,
        };
        counted.or_else(|| self.others.get(id).copied())
    }

    fn insert(&mut self, id: &Id, lane: LaneId) {
        match *id {
            Id::Number(number) if number < 2 * lane.index() as u64 + 1024 => {
                let number = number as usize;
                if number >= self.counted.len() {
                    self.counted.resize(number + 1, None);
                }
                self.counted[number] = Some(lane);
            }
            _ => drop(self.others.insert(id.clone(), lane)),
        }
    }
}

/// The parent and the name that the branches of one fan-out share.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub parent: Option<LaneId>,
    pub name: Option<Text>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Keys {
    pub all: Vec<Key>,
    numbers: FxHashMap<Key, u32>,
}

impl Keys {
    fn number(&mut self, key: Key) -> u32 {
        *self.numbers.entry(key).or_insert_with_key(|key| {
            self.all.push(key.clone());
            self.all.len() as u32 - 1
        })
    }
}

impl Run {
    /// Adds one event. Queries see it after the next [`settle`](Self::settle).
    pub(crate) fn fold(&mut self, Event { t, kind }: Event) -> Result<(), Impossible> {
        match kind {
            Kind::Begin => self.begun = true,
            Kind::FanOut {
                group,
                parent,
                limit,
            } => {
                let key = self.key(group, parent.as_ref(), t);
                self.sweep.open(t, key, limit);
            }
            Kind::Queue(branch) => self.create(t, branch, false)?,
            Kind::Start(branch) => self.create(t, branch, true)?,
            Kind::Step { branch, node } => {
                let lane = self.running(&branch, t)?;
                self.hold(lane, t, None);
                self.note(lane, t, Noted::Step(node));
            }
            Kind::Retry {
                branch,
                reason,
                backoff,
                partial,
            } => {
                let lane = self.running(&branch, t)?;
                let reason = reason.unwrap_or_default();
                self.note(
                    lane,
                    t,
                    Noted::Retry(Box::new(Retry {
                        reason,
                        backoff,
                        partial,
                    })),
                );
                self.sweep.mark(t, Act::Retry(lane));
            }
            Kind::Pause { branch } => self.hold(self.running(&branch, t)?, t, Some(Hold::Pause)),
            Kind::Wait { branch } => self.hold(self.running(&branch, t)?, t, Some(Hold::Wait)),
            Kind::Resume { branch } => self.hold(self.running(&branch, t)?, t, None),
            Kind::Stall { branch, length } => {
                let lane = self.running(&branch, t)?;
                self.note(
                    lane,
                    t,
                    Noted::Stall(length.min(t - self.lane(lane).started)),
                );
            }
            Kind::Label { branch, label } => self.relabel(self.known(&branch)?, label),
            Kind::Count { branch, counters } => self.count(self.known(&branch)?, t, counters),
            Kind::Output {
                branch,
                text,
                omitted,
            } => {
                let lane = branch.map(|branch| self.known(&branch)).transpose()?;
                self.output.add(lane, t, &text, omitted);
            }
            Kind::Finish {
                branch,
                status,
                error,
                counters,
                abandoned,
            } => {
                let lane = match status {
                    Status::Ok => self.running(&branch, t)?,
                    Status::Failed | Status::Cancelled => self.unfinished(&branch, t)?,
                };
                self.count(lane, t, counters);
                if let Some(error) = error {
                    self.note(lane, t, Noted::Error(error));
                }
                let record = &mut self.lanes[lane.index()];
                (record.finished, record.status, record.abandoned) = (t, status, abandoned);
                if record.started != Time::MAX {
                    self.activity.finish(lane, t);
                }
                self.sweep.mark(t, Act::Shift(lane, Shift::Finish(status)));
            }
            Kind::Join { group, parent } => {
                let key = self.key(group, parent.as_ref(), t);
                self.sweep.mark(t, Act::Join(key));
            }
            Kind::End { status, error } => self.outcome = Some(Outcome { t, status, error }),
        }
        let (first, last) = self.span.unwrap_or((t, t));
        self.span = Some((first.min(t), last.max(t)));
        self.events += 1;
        Ok(())
    }

    /// Brings fan-outs and timelines up to date, at a cost that follows what was added.
    pub(crate) fn settle(&mut self) {
        self.sweep.settle(&self.lanes, &self.keys.all);
    }

    pub(crate) fn find(&self, id: &Id) -> Option<LaneId> {
        self.ids.get(id).filter(|&lane| self.lane(lane).seen())
    }

    /// The ids of a few lanes. This goes through all of them.
    pub(crate) fn ids_of(&self, lanes: &[LaneId]) -> impl Iterator<Item = Id> {
        let counted = self
            .ids
            .counted
            .iter()
            .zip(0..)
            .filter_map(|(lane, number)| Some((Id::Number(number), (*lane)?)));
        let others = self.ids.others.iter().map(|(id, &lane)| (id.clone(), lane));
        counted
            .chain(others)
            .filter(|(_, lane)| lanes.contains(lane))
            .map(|(id, _)| id)
    }

    fn create(&mut self, t: Time, branch: Branch, starts: bool) -> Result<(), Impossible> {
        let lane = match self.find(&branch.id) {
            None => self.introduce(t, branch)?,
            Some(_) if !starts => return Err(Impossible::new(&branch.id, "is queued twice")),
            Some(lane) if self.lane(lane).started != Time::MAX => {
                let fault = "starts twice, but each branch needs an id of its own";
                return Err(Impossible::new(&branch.id, fault));
            }
            Some(_) => self.unfinished(&branch.id, t)?,
        };
        self.lanes[lane.index()].latest = t;
        if starts {
            self.lanes[lane.index()].started = t;
            self.activity.start(lane, t);
            self.sweep.mark(t, Act::Shift(lane, Shift::Start));
        } else {
            self.sweep.mark(t, Act::Queue(lane));
        }
        Ok(())
    }

    fn introduce(&mut self, t: Time, branch: Branch) -> Result<LaneId, Impossible> {
        let key = self.key(branch.group, branch.parent.as_ref(), t);
        let lane = match self.ids.get(&branch.id) {
            None => self.reserve(&branch.id),
            Some(lane) if self.ancestors(key).any(|ancestor| ancestor == lane) => {
                return Err(Impossible::new(&branch.id, "runs inside itself"));
            }
            Some(lane) => {
                self.ids.unseen -= 1;
                self.sweep.parent_arrived(lane);
                lane
            }
        };
        let record = &mut self.lanes[lane.index()];
        (record.created, record.key, record.main) = (t, key, branch.main);
        self.relabel(
            lane,
            branch
                .label
                .unwrap_or_else(|| branch.id.to_compact_string()),
        );
        Ok(lane)
    }

    fn ancestors(&self, key: u32) -> impl Iterator<Item = LaneId> {
        let parent = |key: u32| self.keys.all[key as usize].parent;
        let above = move |&lane: &LaneId| {
            let lane = self.lane(lane);
            lane.seen().then(|| parent(lane.key))?
        };
        std::iter::successors(parent(key), above).take(MAX_DEPTH + 1)
    }

    fn reserve(&mut self, id: &Id) -> LaneId {
        let lane = LaneId::new(self.lanes.len());
        self.lanes.push(Lane::unseen());
        self.ids.insert(id, lane);
        lane
    }

    fn key(&mut self, name: Option<Text>, parent: Option<&Id>, t: Time) -> u32 {
        let parent = parent.map(|id| {
            let lane = self.ids.get(id).unwrap_or_else(|| {
                self.ids.unseen += 1;
                self.reserve(id)
            });
            if !self.lane(lane).seen() {
                self.sweep.parent_missing(lane, t);
            }
            lane
        });
        self.keys.number(Key { parent, name })
    }

    fn known(&self, id: &Id) -> Result<LaneId, Impossible> {
        let unknown = || Impossible::new(id, "was never queued or started");
        self.find(id).ok_or_else(unknown)
    }

    fn unfinished(&self, id: &Id, t: Time) -> Result<LaneId, Impossible> {
        let lane = self.known(id)?;
        let record = self.lane(lane);
        if record.finished != Time::MAX {
            Err(Impossible::new(id, "has already finished"))
        } else if t < record.latest {
            Err(Impossible::new(
                id,
                "has an event timed before its previous one",
            ))
        } else {
            Ok(lane)
        }
    }

    fn running(&self, id: &Id, t: Time) -> Result<LaneId, Impossible> {
        let lane = self.unfinished(id, t)?;
        let started = self.lane(lane).started(t).map(|_| lane);
        started.ok_or_else(|| Impossible::new(id, "has not started"))
    }

    fn relabel(&mut self, lane: LaneId, label: Text) {
        self.longest_label = self.longest_label.max(label.len());
        self.lanes[lane.index()].label = label;
    }

    /// Ends the lane's pause or wait, if any, and begins the `next`.
    fn hold(&mut self, lane: LaneId, t: Time, next: Option<Hold>) {
        if let Some(ended) = std::mem::replace(&mut self.lanes[lane.index()].held, next) {
            self.note(lane, t, Noted::Resume(ended));
        }
        match next {
            Some(Hold::Pause) => self.note(lane, t, Noted::Pause),
            Some(_) => self.note(lane, t, Noted::Wait),
            None => {}
        }
    }

    fn count(&mut self, lane: LaneId, t: Time, counters: Counters) {
        for (name, amount) in counters.0 {
            let counter = *self.counter_numbers.entry(name).or_insert_with_key(|name| {
                self.counters.push(name.clone());
                self.counters.len() as u32 - 1
            });
            self.note(lane, t, Noted::Count(counter, amount));
        }
    }

    fn note(&mut self, lane: LaneId, t: Time, what: Noted) {
        let note = Note { t, what };
        for (t, shift) in note.shifts() {
            self.sweep.mark(t, Act::Shift(lane, shift));
        }
        let Lane { notes, latest, .. } = &mut self.lanes[lane.index()];
        if !matches!(note.what, Noted::Count(..)) {
            *latest = t;
        }
        // Most lanes with a note have just one, and a vector would start with room for four.
        notes.reserve_exact(usize::from(notes.is_empty()));
        // Only a count, which another thread may have sent, can come out of order.
        let place = notes.iter().rposition(|earlier| earlier.t <= t);
        notes.insert(place.map_or(0, |earlier| earlier + 1), note);
    }
}
