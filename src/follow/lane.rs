//! The lane of one process, or of a chain of wrappers and what they run.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use super::naming::{Name, Role};
use crate::event::{Event, Id, Kind, Status, Text, Time, Usage};
use crate::process::{Doing, Tree};
use crate::shell::describe_exit;

/// The name of the group that holds the lanes of a process's children.
pub(super) const GROUP: Text = Text::const_new("processes");
/// A lane counts as computing if it ran on a core for the first share of the time since the last sample, or
/// ran or waited for a core for the second share.
const BUSY: (f64, f64) = (0.25, 0.8);
/// The gap between a lane's samples is its age divided by this, kept within the bounds in `GAPS`.
const GAPS_PER_AGE: f64 = 25.0;
const GAPS: (Time, Time) = (Time::from_millis(10), Time::from_millis(100));

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Activity {
    Working,
    /// The lane waits for other processes, which does not count as work.
    Waiting,
    WaitingForLock,
}

/// How many of a lane's child lanes are open, and how many of those are not just waiting.
#[derive(Clone, Copy, Default)]
pub(super) struct Children {
    pub open: usize,
    pub working: usize,
}

/// What started a lane's first process.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    /// The command itself, or a shell or a launcher below it.
    Launcher,
    /// Another program, as when a build script starts a compiler to test for a feature. Such a program
    /// often uses the exit status as an answer, so a status other than 0 need not be a failure.
    Program,
    /// A parent that has since exited, as a daemon's parent does.
    Gone,
}

pub(super) struct ProcessLane {
    pub id: u64,
    pub parent: Option<u64>,
    /// The lane's living processes. The lane takes its exit status from the first of them.
    pub members: Vec<i32>,
    pub name: Name,
    /// Whether the first process had a vague name such as `sh`. The lane is then named after its longest
    /// step.
    pub is_vague: bool,
    longest_step: Time,
    pub started: Time,
    pub activity: Activity,
    /// Whether a group for its children's lanes has been opened.
    pub has_group: bool,
    pub origin: Origin,
    /// The process whose exit status is the lane's, until it exits. No other member's may stand in for it.
    pub status_from: Option<i32>,
    /// The exit status of the lane's first process, once it has exited and if the status could be read.
    pub exit: Option<ExitStatus>,
    /// The time of the lane's latest event. Later events are never dated before it, so that they stay in
    /// order.
    latest: Time,
    step: Text,
    tree: Tree,
    sampled: Time,
}

impl ProcessLane {
    pub fn new(id: u64, parent: Option<u64>, name: Name, started: Time) -> Self {
        let (members, step, tree) = Default::default();
        let (activity, has_group, exit) = (Activity::Working, false, None);
        Self {
            id,
            parent,
            members,
            is_vague: name.is_vague,
            longest_step: Time::ZERO,
            name,
            started,
            activity,
            has_group,
            origin: Origin::Launcher,
            status_from: None,
            exit,
            latest: started,
            step,
            tree,
            sampled: started,
        }
    }

    fn tell(&mut self, t: Time, kind: impl FnOnce(Id) -> Kind, events: &mut Vec<Event>) {
        self.latest = self.latest.max(t);
        events.push(Event { t: self.latest, kind: kind(self.id.into()) });
    }

    pub fn rename(&mut self, name: Name, events: &mut Vec<Event>) {
        if name.label != self.name.label {
            self.tell(
                Time::MIN,
                |branch| Kind::Label { branch, label: name.label.clone() },
                events,
            );
        }
        self.name = name;
    }

    /// To be called when a step has ended after this `length`. A vaguely named lane takes the step's `name`
    /// if the step is its longest so far.
    pub fn offer_name(&mut self, name: &Name, length: Time, events: &mut Vec<Event>) {
        if self.is_vague
            && !self.has_group
            && !name.is_vague
            && length > self.longest_step
            && self.name.role != Role::Compiler
        {
            self.longest_step = length;
            self.rename(name.clone(), events);
        }
    }

    /// Starts a step, so that from `t` on the lane's time is attributed to `program`.
    pub fn step(&mut self, t: Time, program: &Text, events: &mut Vec<Event>) {
        if self.step != *program {
            (self.step, self.activity) = (program.clone(), Activity::Working);
            self.tell(t, |branch| Kind::Step { branch, node: program.clone() }, events);
        }
    }

    pub fn set(&mut self, t: Time, activity: Activity, events: &mut Vec<Event>) {
        if std::mem::replace(&mut self.activity, activity) == activity {
            return;
        }
        let kind = |branch| match activity {
            Activity::Working => Kind::Resume { branch },
            Activity::Waiting => Kind::Wait { branch },
            Activity::WaitingForLock => Kind::Contend { branch },
        };
        self.tell(t, kind, events);
    }

    /// Keeps later events from being dated before `t`. A sample dates a change back to the sample before
    /// it, which would otherwise overwrite what is already known about the time up to `t`.
    pub fn settle_until(&mut self, t: Time) {
        self.latest = self.latest.max(t);
    }

    pub fn is_due(&self, now: Time) -> bool {
        now - self.sampled >= (now - self.started).scaled(1.0 / GAPS_PER_AGE).clamp(GAPS.0, GAPS.1)
            || self.sampled == self.started
    }

    /// Samples the lane's processes. Returns the time of the previous sample, and what the lane has done
    /// since.
    pub fn sample(&mut self, now: Time, children: Children) -> (Time, Activity) {
        let (since, before, reaped) =
            (std::mem::replace(&mut self.sampled, now), self.tree.times(), self.tree.reaped);
        let waits_for_lock = self.tree.sample(&self.members, (now - since).into());
        let [cpu, waited] =
            [0, 1].map(|kind| Time::from(self.tree.times()[kind].saturating_sub(before[kind])));
        let is_busy =
            cpu >= (now - since).scaled(BUSY.0) || cpu + waited >= (now - since).scaled(BUSY.1);
        // A waiting lane that is found running may have woken only for a moment, so it stays waiting unless
        // it is busy.
        let has_woken = self.activity == Activity::Waiting && self.tree.is_running();
        let only_waits = self.name.role == Role::Scheduler
            || self.origin == Origin::Gone
            || has_woken
            || self.tree.only(&[
                Doing::WaitingForChild,
                Doing::WaitingForPipe,
                Doing::WaitingForThread,
                Doing::Exited,
            ]);
        // Children that are too brief to get their own lanes count as this lane's work.
        let has_brief_children = children.open == 0
            && (self.tree.reaped != reaped || self.tree.only(&[Doing::WaitingForChild]));
        let activity = match () {
            () if is_busy || has_brief_children => Activity::Working,
            () if waits_for_lock => Activity::WaitingForLock,
            () if only_waits || children.working > 0 => Activity::Waiting,
            () => Activity::Working,
        };
        (since, activity)
    }

    /// What the lane has used by `t`. For the time since its last sample, it is assumed to have gone on as
    /// before.
    pub fn usage(&self, t: Time) -> Usage {
        let (age, unseen) = (t - self.started, (t - self.sampled).max(Time::ZERO));
        let mut usage = self.tree.as_sampled((self.sampled - self.started).into());
        if self.tree.is_running() {
            // If every sample found the lane running, all its time was spent on a core or waiting for one,
            // so the sum of the two is the time that the samples cover.
            let seen = if self.tree.was_always_running() {
                (usage.cpu + usage.starved).min(age - unseen)
            } else {
                age - unseen
            };
            let more = age.ratio(seen).unwrap_or(1.0).clamp(1.0, 3.0);
            (usage.cpu, usage.starved) = (usage.cpu.scaled(more), usage.starved.scaled(more));
        } else if usage.slept > Time::ZERO
            && self.tree.only(&[Doing::Sleeping, Doing::WaitingForChild])
        {
            usage.slept += unseen;
        }
        usage
    }

    pub fn finish(mut self, t: Time, usage: Usage, events: &mut Vec<Event>) {
        let (status, error) = match self.exit {
            None => (Status::Unknown, None),
            // SIGPIPE is no failure: it is how a pipe's writer normally ends once the reader, such as
            // `head`, has had enough.
            Some(exit) if exit.success() || exit.signal() == Some(libc::SIGPIPE) => {
                (Status::Ok, None)
            }
            Some(exit)
                if matches!(exit.signal(), Some(libc::SIGINT | libc::SIGTERM | libc::SIGHUP)) =>
            {
                (Status::Cancelled, None)
            }
            Some(exit) if self.origin == Origin::Program && exit.signal().is_none() => {
                (Status::Unknown, Some(describe_exit(exit).into()))
            }
            Some(exit) => (Status::Failed, Some(describe_exit(exit).into())),
        };
        if self.has_group {
            let is_main = self.parent.is_none();
            self.tell(
                t,
                |lane| Kind::Join { group: Some(GROUP), parent: (!is_main).then_some(lane) },
                events,
            );
        }
        self.tell(t, |branch| Kind::Usage { branch: Some(branch), usage }, events);
        self.tell(t, |branch| Kind::finish(branch, status, error), events);
    }
}
