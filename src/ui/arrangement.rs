//! The lanes that a filter leaves, in the order asked for.

use std::cmp::Reverse;

use crate::event::Time;
use crate::model::{GroupId, LaneId, Problem, Problems, Run, State};
use crate::report::{find, mentions};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Sort {
    #[default]
    Created,
    Longest,
    State,
    Label,
}

impl Sort {
    pub fn next(self) -> Self {
        match self {
            Self::Created => Self::Longest,
            Self::Longest => Self::State,
            Self::State => Self::Label,
            Self::Label => Self::Created,
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Created => "in creation order",
            Self::Longest => "longest first",
            Self::State => "problems first",
            Self::Label => "by label",
        }
    }
}

/// What a filter may ask of a lane.
pub(super) struct Standing {
    state: State,
    problem: Option<Problem>,
    has_retried: bool,
}

type Test = fn(&Standing) -> bool;

/// The words that a filter takes for a state rather than for text.
pub(super) const STATE_WORDS: [(&str, Test); 9] = [
    ("queued", |it| it.state == State::Queued),
    ("running", |it| it.state.is_open() && it.state != State::Queued),
    ("paused", |it| it.state == State::Paused),
    ("done", |it| it.state == State::Ok),
    ("failed", |it| it.state == State::Failed),
    ("cancelled", |it| it.state == State::Cancelled),
    ("stuck", |it| matches!(it.problem, Some(Problem::Stuck { .. }))),
    ("retrying", |it| it.problem == Some(Problem::Retrying)),
    ("retried", |it| it.has_retried),
];

/// The filter's words that name states, and the rest of it as one phrase in lower case.
pub(super) fn parse_filter(filter: &str) -> (Vec<Test>, String) {
    let (filter, mut states, mut phrase) = (filter.to_ascii_lowercase(), Vec::new(), Vec::new());
    for word in filter.split_whitespace() {
        match STATE_WORDS.iter().find(|(known, _)| *known == word) {
            Some(&(_, test)) if phrase.is_empty() => states.push(test),
            _ => phrase.push(word),
        }
    }
    (states, phrase.join(" "))
}

pub(super) struct Arrangement {
    /// The lanes that are shown, in order, indexed by group.
    lanes: Vec<Vec<LaneId>>,
    /// Each lane's position in its group's list, indexed by lane. It is `None` for a lane that is filtered
    /// out.
    positions: Vec<Option<u32>>,
    /// How many lanes match, not counting those kept for a match inside them.
    pub matches: usize,
}

impl Arrangement {
    pub fn new(run: &Run, at: Time, filter: &str, sort: Sort) -> Self {
        let (problems, (states, phrase)) = (Problems::new(run, at), parse_filter(filter));
        let matches = |lane: LaneId| {
            let in_state = |test: &Test| {
                let has_retried = run.lane(lane).retries(at).next().is_some();
                test(&Standing {
                    state: run.state(lane, at),
                    problem: problems.of(lane),
                    has_retried,
                })
            };
            (states.is_empty() || !run.lane(lane).main && states.iter().any(in_state))
                && (phrase.is_empty()
                    || find(&run.lane(lane).label, &phrase).is_some()
                    || mentions(run, lane, at, &phrase))
        };
        let mut all =
            Self { lanes: Vec::new(), positions: vec![None; run.lane_count()], matches: 0 };
        // Visit inner groups first, so that a match can mark its parent lane to be kept as well.
        for (id, group) in run.groups(at).rev() {
            let keep = |&lane: &LaneId| {
                let matched = matches(lane);
                all.matches += usize::from(matched);
                matched || all.positions[lane.index()].is_some()
            };
            let mut lanes: Vec<_> = run.members(id, at).iter().copied().filter(keep).collect();
            match sort {
                Sort::Created => {}
                Sort::Longest => lanes.sort_by_cached_key(|&lane| {
                    Reverse(run.lane(lane).elapsed(at).unwrap_or(Time::MIN))
                }),
                Sort::State => lanes
                    .sort_by_cached_key(|&lane| urgency(run.state(lane, at), problems.of(lane))),
                Sort::Label => lanes.sort_by_key(|&lane| natural(&run.lane(lane).label)),
            }
            for (position, lane) in lanes.iter().enumerate() {
                all.positions[lane.index()] = Some(position as u32);
            }
            if let Some(parent) = group.parent.filter(|_| !lanes.is_empty()) {
                all.positions[parent.index()] = Some(0);
            }
            all.lanes.push(lanes);
        }
        all.lanes.reverse();
        all
    }

    pub fn lanes(&self, group: GroupId) -> &[LaneId] {
        self.lanes.get(group.index()).map_or(&[], Vec::as_slice)
    }

    pub fn position(&self, lane: LaneId) -> Option<usize> {
        self.positions.get(lane.index())?.map(|position| position as usize)
    }
}

fn urgency(state: State, problem: Option<Problem>) -> u8 {
    match (problem, state) {
        (Some(Problem::Failed), _) => 0,
        (Some(Problem::Stuck { .. }), _) => 1,
        (Some(Problem::Retrying), _) => 2,
        (None, State::Queued) => 4,
        (None, State::Cancelled) => 5,
        (None, State::Ok | State::Ended) => 6,
        (None, _) => 3,
    }
}

/// Puts `job-9` before `job-10`.
fn natural(label: &str) -> (&str, usize, &str) {
    (label.trim_end_matches(|c: char| c.is_ascii_digit()), label.len(), label)
}
