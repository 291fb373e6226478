use std::collections::{HashMap, HashSet};

use fanview::event::{Branch, Event, Id, Kind, Status, Text, Time};
use futures::StreamExt;

/// Runs `future` under an observer, and checks what must hold for every run.
pub async fn recorded<F: Future>(future: F) -> (F::Output, Log) {
    let (run, events) = fanview::observe(future);
    let output = Box::pin(run).await;
    (output, Log::checked(events.collect().await))
}

pub struct Log {
    pub events: Vec<Event>,
    /// Each branch as its first event gave it, in creation order.
    pub branches: Vec<Branch>,
}

impl Log {
    pub fn checked(events: Vec<Event>) -> Self {
        let mut contract = Contract::default();
        for event in &events {
            contract.check(event);
        }
        let unfinished: Vec<_> = contract.open.keys().collect();
        assert!(unfinished.is_empty(), "{unfinished:?} never finished");
        let branches = contract.branches;
        Self { events, branches }
    }

    pub fn branch(&self, label: &str) -> &Branch {
        let mut all = self.branches.iter();
        all.find(|branch| branch.label.as_deref() == Some(label)).expect("a branch with that label")
    }

    pub fn labels(&self) -> Vec<&str> {
        self.branches.iter().filter_map(|branch| branch.label.as_deref()).collect()
    }

    /// One branch's events, each as its millisecond and a few words.
    pub fn story(&self, label: &str) -> Vec<String> {
        let id = &self.branch(label).id;
        let own = self.events.iter().filter(|event| branch_of(&event.kind) == Some(id));
        own.map(in_words).collect()
    }

    pub fn ending(&self, label: &str) -> String {
        self.story(label).pop().unwrap()
    }

    /// The events that belong to no branch, in the same words.
    pub fn outline(&self) -> Vec<String> {
        let unowned = self.events.iter().filter(|event| branch_of(&event.kind).is_none());
        unowned.map(in_words).collect()
    }

    /// The changes of limits, each with its millisecond.
    pub fn limits(&self) -> Vec<(i64, fanview::event::Limit)> {
        let change = |event: &Event| match &event.kind {
            Kind::Limit { limit, .. } => Some((event.t.micros() / 1000, **limit)),
            _ => None,
        };
        self.events.iter().filter_map(change).collect()
    }

    pub fn count(&self, which: impl Fn(&Kind) -> bool) -> usize {
        self.events.iter().filter(|event| which(&event.kind)).count()
    }

    /// Work over wall time, where work is that of the branches with no children.
    pub fn speedup(&self) -> f64 {
        let parents: HashSet<_> =
            self.branches.iter().filter_map(|it| it.parent.as_ref()).collect();
        let mut working_since = HashMap::new();
        let mut work = Time::ZERO;
        for Event { t, kind } in &self.events {
            let Some(id) = branch_of(kind).filter(|id| !parents.contains(id)) else {
                continue;
            };
            match kind {
                Kind::Start(_) | Kind::Step { .. } => drop(working_since.entry(id).or_insert(*t)),
                Kind::Wait { .. } | Kind::Pause { .. } | Kind::Finish { .. } => {
                    work += *t - working_since.remove(id).unwrap_or(*t);
                }
                Kind::Stall { length, .. } => work = work - *length,
                _ => {}
            }
        }
        let wall = self.events.last().unwrap().t - self.events[0].t;
        work.ratio(wall).unwrap()
    }
}

fn branch_of(kind: &Kind) -> Option<&Id> {
    match kind {
        Kind::Queue(branch) | Kind::Start(branch) => Some(&branch.id),
        Kind::Output { branch, .. } => branch.as_ref(),
        Kind::Step { branch, .. }
        | Kind::Retry { branch, .. }
        | Kind::Pause { branch, .. }
        | Kind::Wait { branch, .. }
        | Kind::Contend { branch, .. }
        | Kind::Resume { branch, .. }
        | Kind::Stall { branch, .. }
        | Kind::Label { branch, .. }
        | Kind::Count { branch, .. }
        | Kind::Finish { branch, .. } => Some(branch),
        _ => None,
    }
}

fn in_words(event: &Event) -> String {
    let millis = |time: &Time| time.micros() / 1000;
    let text = |text: &Option<Text>| text.clone().unwrap_or_default();
    let words = match &event.kind {
        Kind::FanOut { group, limit: Some(limit), .. } => {
            format!("open {} at {limit}", text(group))
        }
        Kind::FanOut { group, .. } => format!("open {}", text(group)),
        Kind::Join { group, .. } => format!("join {}", text(group)),
        Kind::Queue(_) => "queue".into(),
        Kind::Start(_) => "start".into(),
        Kind::Step { node, .. } => format!("step {node}"),
        Kind::Retry { reason, backoff, partial, .. } => {
            let verb = if *partial { "redo" } else { "retry" };
            format!("{verb} in {}: {}", millis(backoff), text(reason))
        }
        Kind::Pause { .. } => "pause".into(),
        Kind::Wait { .. } => "wait".into(),
        Kind::Contend { .. } => "contend".into(),
        Kind::Resume { .. } => "resume".into(),
        Kind::Stall { length, .. } => format!("stall {}", millis(length)),
        Kind::Label { label, .. } => format!("label {label}"),
        Kind::Count { counters, .. } => format!("count {} {}", counters[0].0, counters[0].1),
        Kind::Output { text, .. } => format!("say {text}"),
        Kind::Finish { abandoned: true, .. } => "abandoned".into(),
        Kind::Finish { status: Status::Ok, .. } => "ok".into(),
        Kind::Finish { status: Status::Cancelled, .. } => "cancelled".into(),
        Kind::Finish { error, .. } => format!("failed: {}", text(error)),
        other => panic!("the runtime never sends {other:?}"),
    };
    format!("{} {words}", millis(&event.t))
}

type FanOutKey = (Option<Id>, Option<Text>);

#[derive(Default)]
struct Contract {
    branches: Vec<Branch>,
    seen: HashSet<Id>,
    open: HashMap<Id, OpenBranch>,
    open_children: HashMap<Id, usize>,
    fan_outs: HashMap<FanOutKey, OpenFanOut>,
}

struct OpenBranch {
    key: FanOutKey,
    started: bool,
    latest: Time,
}

#[derive(Default)]
struct OpenFanOut {
    limit: Option<u32>,
    open: u32,
    started: u32,
}

impl Contract {
    fn check(&mut self, event: &Event) {
        match &event.kind {
            Kind::FanOut { group, parent, limit, .. } => {
                let fan_out = OpenFanOut { limit: *limit, ..OpenFanOut::default() };
                let earlier = self.fan_outs.insert((parent.clone(), group.clone()), fan_out);
                assert!(earlier.is_none(), "{event:?} reuses a name before its join");
            }
            Kind::Join { group, parent, .. } => {
                let fan_out = self.fan_outs.remove(&(parent.clone(), group.clone()));
                assert_eq!(fan_out.map(|it| it.open), Some(0), "{event:?} is early");
            }
            Kind::Queue(branch) | Kind::Start(branch) if self.seen.insert(branch.id.clone()) => {
                self.open_branch(branch, event.t);
            }
            Kind::Start(again) => assert_eq!(*again, Branch::new(again.id.clone())),
            Kind::Queue(_) => panic!("{event:?} is not the branch's first"),
            _ => {}
        }
        if let Some(id) = branch_of(&event.kind) {
            self.check_branch(id, event);
        }
    }

    fn open_branch(&mut self, branch: &Branch, t: Time) {
        let key = (branch.parent.clone(), branch.group.clone());
        if !branch.main {
            self.fan_outs.get_mut(&key).expect("an open fan-out").open += 1;
        }
        if let Some(parent) = &branch.parent {
            *self.open_children.entry(parent.clone()).or_default() += 1;
        }
        let open = OpenBranch { key, started: false, latest: t };
        self.open.insert(branch.id.clone(), open);
        self.branches.push(branch.clone());
    }

    fn check_branch(&mut self, id: &Id, event: &Event) {
        let Some(branch) = self.open.get_mut(id) else {
            panic!("{event:?} is outside its branch's life");
        };
        assert!(event.t >= branch.latest, "{event:?} goes back in time");
        branch.latest = event.t;
        let mut of_a_main_lane = OpenFanOut::default();
        let fan_out = self.fan_outs.get_mut(&branch.key).unwrap_or(&mut of_a_main_lane);
        match &event.kind {
            Kind::Queue(_) => {}
            Kind::Start(_) => {
                assert!(!branch.started, "{event:?} is a second start");
                branch.started = true;
                fan_out.started += 1;
                assert!(
                    fan_out.started <= fan_out.limit.unwrap_or(u32::MAX),
                    "{event:?} passes the limit"
                );
            }
            Kind::Finish { status, error, .. } => {
                assert_eq!(*status == Status::Failed, error.is_some(), "{event:?}");
                assert!(branch.started || *status == Status::Cancelled, "{event:?}");
                let children = self.open_children.get(id).unwrap_or(&0);
                assert_eq!(*children, 0, "{event:?} comes before its children's");
                fan_out.open = fan_out.open.saturating_sub(1);
                fan_out.started = fan_out.started.saturating_sub(branch.started.into());
                if let Some(parent) = &branch.key.0 {
                    *self.open_children.get_mut(parent).unwrap() -= 1;
                }
                self.open.remove(id);
            }
            _ => assert!(branch.started, "{event:?} comes before the start"),
        }
    }
}
