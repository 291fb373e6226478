//! Checks each event against its lane's record, and adds it.

use compact_str::ToCompactString;

use super::ids::Key;
use super::lane::{LaneId, Note, Noted, Retry};
use super::limits::insert_in_order;
use super::state::{Blocker, ConditionChange};
use super::sweep::Action;
use super::{MAX_DEPTH, Outcome, Run, Source};
use crate::event::{Branch, Counters, Event, Grouping, Id, Kind, Status, Text, Time};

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

impl Run {
    /// Adds one event. Queries see it after the next [`settle`](Self::settle).
    pub(crate) fn fold(&mut self, Event { t, kind }: Event) -> Result<(), Impossible> {
        match kind {
            Kind::Begin => self.begun = true,
            Kind::FanOut { group, parent, limit, inferred } => {
                let key = self.key(group, parent, t);
                self.is_dependent |= inferred == Some(Grouping::Dependent);
                self.sweep.open(t, key, limit, inferred);
            }
            Kind::Limit { group, parent, limit } => {
                let is_of_fan_out = limit.budget.is_none() || group.is_some();
                let key = is_of_fan_out.then(|| self.key(group, parent, t));
                self.limits.add(key, t, *limit);
            }
            Kind::Queue(branch) => self.create(t, branch, false)?,
            Kind::Start(branch) => self.create(t, branch, true)?,
            Kind::Step { branch, node } => {
                let lane = self.running(&branch, t)?;
                self.hold(lane, t, None);
                self.note(lane, t, Noted::Step(node));
            }
            Kind::Retry { branch, reason, backoff, partial } => {
                let lane = self.running(&branch, t)?;
                let reason = reason.unwrap_or_default();
                self.note(lane, t, Noted::Retry(Box::new(Retry { reason, backoff, partial })));
                self.activity.retry(lane.index(), t);
                self.sweep.add(t, Action::Retry(lane));
            }
            Kind::Pause { branch } => self.hold(self.running(&branch, t)?, t, Some(Blocker::Pause)),
            Kind::Wait { branch } => self.hold(self.running(&branch, t)?, t, Some(Blocker::Wait)),
            Kind::Contend { branch } => {
                self.hold(self.running(&branch, t)?, t, Some(Blocker::Contend))
            }
            Kind::Earlier { group, trial } => self.learn(group, *trial),
            Kind::Forecast { left } => insert_in_order(&mut self.forecasts, t, t + left),
            Kind::Resume { branch } => self.hold(self.running(&branch, t)?, t, None),
            Kind::Stall { branch, length } => {
                let lane = self.running(&branch, t)?;
                self.note(lane, t, Noted::Stall(length.min(t - self.lane(lane).started)));
            }
            Kind::Label { branch, label } => self.relabel(self.known(&branch)?, label),
            Kind::Count { branch, counters } => self.count(self.known(&branch)?, t, &counters),
            Kind::Output { branch, text, omitted } => {
                let lane = branch.map(|branch| self.known(&branch)).transpose()?;
                self.output.add(lane, t, &text, omitted);
            }
            Kind::Usage { branch, usage } => {
                let lane = branch.map(|branch| self.running(&branch, t)).transpose()?;
                if let Some(lane) = lane.filter(|_| !usage.interim) {
                    self.note(lane, t, Noted::Usage(Box::new(usage)));
                }
                let keys = lane.map(|lane| self.keys_around(lane)).unwrap_or_default();
                self.cpu.add(t, lane, &keys, &usage);
            }
            Kind::Finish { branch, status, error, counters, abandoned } => {
                let lane = match status {
                    Status::Ok | Status::Unknown => self.running(&branch, t)?,
                    Status::Failed | Status::Cancelled => self.unfinished(&branch, t)?,
                };
                self.count(lane, t, &counters);
                if let Some(error) = error {
                    self.note(lane, t, Noted::Error(error));
                }
                if abandoned {
                    self.note(lane, t, Noted::Abandoned);
                }
                let record = &mut self.lanes[lane.index()];
                (record.finished, record.status) = (t, status);
                self.activity.finish(lane.index(), record.started(t), t, status);
                self.sweep.add(t, Action::Change(lane, ConditionChange::Finish(status)));
            }
            // Spans are skipped here: lanes are inferred from the whole tree, in `trace::infer`.
            Kind::Span(_) => return Ok(()),
            Kind::Join { group, parent } => {
                let key = self.key(group, parent, t);
                self.sweep.add(t, Action::Join(key));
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
        self.sweep.settle(&self.lanes, &self.keys);
        self.cpu.settle();
    }

    /// Settles while the new events are still in the cache, unless that would redo much.
    pub(crate) fn settle_if_cheap(&mut self) {
        if self.sweep.is_nearly_in_order() {
            self.settle();
        }
    }

    #[inline]
    pub(crate) fn find(&self, id: &Id) -> Option<LaneId> {
        self.ids.get(id).filter(|&lane| self.lane(lane).seen())
    }

    pub(crate) fn id_of(&self, lane: LaneId) -> Id {
        self.ids.of(lane)
    }

    /// Says that the run is inferred from spans. Their lanes are made at once, for the `ids`.
    pub(crate) fn set_source(&mut self, source: Source, ids: std::ops::Range<u64>) {
        self.source = Some(source);
        self.ids.add_row(ids, &mut self.lanes);
        // Views tell by this that what they have worked out is stale.
        self.revision = self.lanes.len() as u64 + source.spans as u64;
    }

    /// Makes room for this many events, which costs nothing until it is used.
    pub(crate) fn reserve(&mut self, events: usize) {
        self.lanes.reserve(events / 2);
        self.sweep.reserve(events);
    }

    #[inline]
    fn create(&mut self, t: Time, branch: Branch, starts: bool) -> Result<(), Impossible> {
        let lane = match self.ids.get(&branch.id) {
            Some(lane) if self.lane(lane).seen() => {
                let fault = match (starts, self.lane(lane).started(Time::MAX)) {
                    (true, None) => None,
                    (true, Some(_)) => Some("starts twice, but each branch needs an id of its own"),
                    (false, _) => Some("is queued twice"),
                };
                fault.map_or_else(
                    || self.unfinished(&branch.id, t),
                    |fault| Err(Impossible::new(&branch.id, fault)),
                )?
            }
            named_as_parent => self.introduce(t, branch, named_as_parent)?,
        };
        if starts {
            self.lanes[lane.index()].started = t;
            self.activity.start(lane.index(), t);
            self.sweep.add(t, Action::Change(lane, ConditionChange::Start));
        } else {
            self.sweep.add(t, Action::Queue(lane));
        }
        Ok(())
    }

    #[inline]
    fn introduce(
        &mut self,
        t: Time,
        branch: Branch,
        named_as_parent: Option<LaneId>,
    ) -> Result<LaneId, Impossible> {
        let Branch { id, label, group, parent, main } = branch;
        let is_own_parent = parent.as_ref() == Some(&id);
        let key = self.key(group, parent.filter(|_| !is_own_parent), t);
        // Only a lane that others run inside can close a circle. A chain too long to follow may be one.
        let closes_circle = |lane| {
            self.sweep.missing.contains_key(&lane)
                && self
                    .ancestors(key)
                    .enumerate()
                    .any(|(depth, ancestor)| ancestor == lane || depth == MAX_DEPTH)
        };
        if is_own_parent || named_as_parent.is_some_and(closes_circle) {
            return Err(Impossible::new(&id, "runs inside itself"));
        }
        let label = label.unwrap_or_else(|| match &id {
            Id::Number(number) => number.to_compact_string(),
            Id::Name(name) => name.clone(),
        });
        if let Some(lane) = named_as_parent {
            self.sweep.parent_arrived(lane);
        }
        let lane = named_as_parent.unwrap_or_else(|| self.ids.add(id, &mut self.lanes));
        let record = &mut self.lanes[lane.index()];
        (record.created, record.key, record.main) = (t, key, main);
        self.relabel(lane, label);
        Ok(lane)
    }

    /// The keys of a lane's fan-out and of the nearest ones around that.
    fn keys_around(&self, lane: LaneId) -> Vec<u32> {
        let lanes = [lane]
            .into_iter()
            .chain(self.ancestors(self.lane(lane).key))
            .map(|lane| self.lane(lane));
        lanes.filter(|lane| lane.seen()).take(16).map(|lane| lane.key).collect()
    }

    fn ancestors(&self, key: u32) -> impl Iterator<Item = LaneId> {
        let parent = |key: u32| self.keys[key as usize].parent;
        let above = move |&lane: &LaneId| {
            let lane = self.lane(lane);
            lane.seen().then(|| parent(lane.key))?
        };
        std::iter::successors(parent(key), above).take(MAX_DEPTH + 1)
    }

    #[inline]
    fn key(&mut self, name: Option<Text>, parent: Option<Id>, t: Time) -> u32 {
        let parent = parent.map(|id| {
            let lane = self.ids.get(&id).unwrap_or_else(|| self.ids.add(id, &mut self.lanes));
            if !self.lane(lane).seen() {
                self.sweep.parent_missing(lane, t);
            }
            lane
        });
        self.keys.insert_full(Key { parent, name }).0 as u32
    }

    #[inline]
    fn known(&self, id: &Id) -> Result<LaneId, Impossible> {
        let unknown = || Impossible::new(id, "was never queued or started");
        self.find(id).ok_or_else(unknown)
    }

    #[inline]
    fn unfinished(&self, id: &Id, t: Time) -> Result<LaneId, Impossible> {
        let lane = self.known(id)?;
        let record = self.lane(lane);
        if record.finished != Time::MAX {
            Err(Impossible::new(id, "has already finished"))
        } else if t < record.latest() {
            Err(Impossible::new(id, "has an event timed before its previous one"))
        } else {
            Ok(lane)
        }
    }

    fn running(&self, id: &Id, t: Time) -> Result<LaneId, Impossible> {
        let lane = self.unfinished(id, t)?;
        let started = self.lane(lane).started(t).map(|_| lane);
        started.ok_or_else(|| Impossible::new(id, "has not started"))
    }

    #[inline]
    fn relabel(&mut self, lane: LaneId, label: Text) {
        self.longest_label = self.longest_label.max(label.len());
        self.lanes[lane.index()].label = label;
    }

    /// Ends the lane's pause or wait, if any, and begins the `next`.
    fn hold(&mut self, lane: LaneId, t: Time, next: Option<Blocker>) {
        if let Some(ended) = std::mem::replace(&mut self.lanes[lane.index()].held, next) {
            self.note(lane, t, Noted::Resume(ended));
        }
        match next {
            Some(Blocker::Pause) => self.note(lane, t, Noted::Pause),
            Some(Blocker::Contend) => self.note(lane, t, Noted::Contend),
            Some(_) => self.note(lane, t, Noted::Wait),
            None => {}
        }
    }

    #[inline]
    fn count(&mut self, lane: LaneId, t: Time, counters: &Counters) {
        for (name, amount) in counters.iter() {
            let counter = self.counter_numbers.get(name).copied().unwrap_or_else(|| {
                self.counter_numbers.insert(name.clone(), self.counters.len() as u32);
                self.counters.push(name.clone());
                self.counters.len() as u32 - 1
            });
            self.note(lane, t, Noted::Count(counter, *amount));
        }
    }

    fn note(&mut self, lane: LaneId, t: Time, what: Noted) {
        let note = Note { t, what };
        for (t, change) in note.condition_changes() {
            self.sweep.add(t, Action::Change(lane, change));
        }
        let notes = &mut self.lanes[lane.index()].notes;
        // Most lanes with a note have just one, and a vector would start with room for four.
        notes.reserve_exact(usize::from(notes.is_empty()));
        // Only a count, which another thread may have sent, can come out of order.
        let place = notes.iter().rposition(|earlier| earlier.t <= t);
        notes.insert(place.map_or(0, |earlier| earlier + 1), note);
    }
}
