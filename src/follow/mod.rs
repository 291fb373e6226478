//! Follows one command from outside, for `fanview watch`: its processes, its own events and its spans.
//!
//! Nothing is traced or preloaded, so the command runs as it would without fanview. Every few milliseconds
//! a thread reads which process ids the system has given out, and a little later it looks at those
//! processes that are still alive.

mod command;
mod family;
mod lane;
mod naming;
mod system;
mod terminal;

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;

pub(crate) use command::{Command, Ended};
use family::Family;
use rustc_hash::FxHashMap;
use system::System;

use crate::event::{Kind, Sink, Span, Time, Usage};
use crate::process::inside::{Inbox, Surroundings};
use crate::process::{REST, procfs, thread_cpu_time};

pub(crate) const TICK: Time = Time::from_millis(4);
/// A process is first looked at when it is this old. By then it has usually called `exec`, so it has its
/// real name, and the shortest-lived processes are gone and cost nothing.
const FIRST_LOOK: Time = Time::from_millis(8);

/// Ready to follow a command that has not started yet.
pub(crate) struct Prepared(io::Result<System>);

pub(crate) struct Follower {
    sink: Sink,
    family: Family,
    inbox: Inbox,
    /// Process ids that are younger than `FIRST_LOOK`, each with the estimated time at which it was given
    /// out.
    young: VecDeque<(i32, Time)>,
    ticked: Time,
    next_sample: Time,
    /// The process that sends spans over each connection to the span receiver, keyed by the sender's port.
    senders: FxHashMap<u16, Option<i32>>,
    busy_before: Option<std::time::Duration>,
}

impl Prepared {
    pub fn new() -> Self {
        Self(System::open())
    }

    /// Why processes cannot be followed here, if they cannot.
    pub fn obstacle(&self) -> Option<&io::Error> {
        self.0.as_ref().err()
    }

    /// `events` is the file that the command's `FANVIEW_EVENTS` names.
    pub fn follow(
        self,
        sink: Sink,
        root: i32,
        program: &str,
        started: Time,
        events: PathBuf,
    ) -> Follower {
        Follower {
            family: Family::new(self.0.ok(), sink.clone(), root, program, started),
            inbox: Inbox::new(events, sink.clone()),
            young: VecDeque::new(),
            ticked: started,
            next_sample: started + FIRST_LOOK,
            senders: FxHashMap::default(),
            busy_before: procfs::busy_time(),
            sink,
        }
    }
}

impl Follower {
    /// To be called every [`TICK`].
    pub fn tick(&mut self) {
        let now = self.sink.now();
        let between = now - (now - std::mem::replace(&mut self.ticked, now)).scaled(0.5);
        // New ids are read before exits. In the other order, a job could seem to start before the end of
        // the job that made room for it.
        let new_ids = self.family.system.as_mut().map(System::new_ids).unwrap_or_default();
        // Exits are read before events, so that a process's last events are read before its lanes are
        // closed.
        let exited = self.family.system.as_ref().map(System::exited).unwrap_or_default();
        let has_more = self.inbox.read(&mut self.family);
        for pid in exited.into_iter().filter(|_| !has_more) {
            self.inbox.writer_has_gone(pid, &mut self.family);
            self.family.exited(pid, between);
        }
        if self.family.system.is_some() {
            self.young.extend(new_ids.into_iter().map(|pid| (pid, between)));
            let old_enough =
                self.young.partition_point(|&(_, started)| now - started >= FIRST_LOOK);
            self.family.adopt(self.young.drain(..old_enough));
            if now >= self.next_sample {
                let began = thread_cpu_time();
                self.family.sample(now);
                self.next_sample =
                    now + Time::from(thread_cpu_time().saturating_sub(began) * REST).max(TICK * 2);
            }
        }
        self.family.send();
    }

    /// Takes spans that came over a connection from this `port`. The connection must still be open, since
    /// it is how the sending process is found.
    pub fn take_spans(&mut self, port: u16, spans: Vec<Span>) {
        let sender = *self
            .senders
            .entry(port)
            .or_insert_with(|| procfs::owner_of_port(port, self.family.pids()));
        self.inbox.take_spans(spans, &self.family.home_of(sender));
    }

    /// The first process of the lane with this number.
    pub fn process_of(&self, lane: u64) -> Option<i32> {
        self.family.head_of(lane)
    }

    /// Finishes every lane. Returns a warning if some of the command's events could not be read.
    pub fn end(mut self, status: Option<ExitStatus>, cpu: Time) -> Option<String> {
        self.tick();
        let warning = self.inbox.close(&mut self.family);
        self.family.end(self.sink.now(), status, cpu);
        if let Some((before, now)) = self.busy_before.zip(procfs::busy_time()) {
            let usage = Usage {
                busy: now.saturating_sub(before).into(),
                cores: crate::system::cores::count(),
                ..Usage::default()
            };
            self.sink.emit(Kind::Usage { branch: None, usage });
        }
        warning
    }
}
