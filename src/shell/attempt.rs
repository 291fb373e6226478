//! One attempt, on a thread of its own: start the process, drain its pipes, reap it.

use std::io::{self, PipeReader, Read};
use std::time::{Duration, Instant};

use regex::Regex;

use super::collector::{Collector, Fate};
use super::controls::Process;
use super::excerpt::Excerpt;
use super::reason::reason;
use super::sampler::Meter;
use super::shortage::patiently;
use super::spool::Output;
use super::unix::{self, Exit, ProcessGroup, Signal};
use super::{Item, Runner};
use crate::event::refusal::{asked_delay, is_refusal};
use crate::event::{Kind, Usage};

/// How often a quiet job is checked for having exited with its pipes still held open.
const CHECK_EVERY: Duration = Duration::from_millis(200);
/// After a job exits, pipes that are still open are read for at least this long. If the job was told to
/// end, reading stops then.
const LEAST_LINGER: Duration = Duration::from_millis(750);
/// The longest that output is read from a process that a job left behind, unless the grace is longer still.
const MOST_LINGER: Duration = Duration::from_secs(60);
const SMALL_READ: usize = 16 << 10;
const LARGE_READ: usize = 256 << 10;
/// Pipes are enlarged only with at most this many jobs. Linux limits the total size of a user's pipes, and
/// many large ones would use that allowance up.
const MOST_WIDENED: usize = 64;

pub(super) enum Ending {
    Succeeded,
    Failed {
        /// The job's exit status, and the line of its output that explains the failure.
        why: String,
        /// Whether a retry could succeed. False if `--retry-on` was given and does not match.
        may_pass: bool,
    },
    /// The job exited with 0, but a process that it left behind still held its stdout open, so the output
    /// may be incomplete.
    Cut,
    /// The job was told to end before its process was started.
    Unborn,
    NotStarted(io::Error),
    /// The job's output could not be stored.
    Unkept(io::Error),
}

pub(super) fn execute(
    runner: &Runner,
    process: &Process,
    item: &Item,
    arguments: &[Vec<u8>],
) -> (Ending, Output) {
    let mut collector = Collector::new(runner, process, item);
    let events = runner.delivery.spool.folder().join(format!("{}.events", collector.output.id));
    process.expect_events(&events);
    let ending =
        match patiently(runner, process, || runner.controls.spawn(process, arguments, &events)) {
            Ok(Some((group, pipes))) => {
                let meter = Meter::start(process, group.id(), runner.controls.running());
                let running = Running { runner, process, group, meter };
                let drained = running.drain(pipes, &mut collector).inspect_err(|_| {
                    group.signal(Signal::KILL);
                    group.reap().ok();
                });
                drained
                    .and_then(|(exit, held)| running.conclude(&exit, held, &mut collector))
                    .unwrap_or_else(Ending::Unkept)
            }
            Ok(None) => Ending::Unborn,
            Err(error) => Ending::NotStarted(error),
        };
    (ending, collector.output)
}

struct Running<'a> {
    runner: &'a Runner,
    process: &'a Process,
    group: ProcessGroup,
    meter: Meter<'a>,
}

impl Running<'_> {
    /// Reads stdout and stderr until they close or the wait for late output is over. Returns the job's
    /// exit, and for each pipe whether a process that the job left behind still held it open.
    fn drain(
        &self,
        pipes: [PipeReader; 2],
        collector: &mut Collector<'_>,
    ) -> io::Result<(Exit, [bool; 2])> {
        let mut streams = pipes.map(|pipe| (Some(pipe), Excerpt::new(self.process)));
        let (mut buffer, mut checked, mut heard) =
            (vec![0; SMALL_READ], Instant::now(), Instant::now());
        let mut exit = None;
        while streams.iter().any(|(pipe, _)| pipe.is_some()) {
            let pipes = [streams[0].0.as_ref(), streams[1].0.as_ref()];
            let ready = unix::readable(pipes, CHECK_EVERY);
            for (index, (open, excerpt)) in streams.iter_mut().enumerate() {
                if let Some(pipe) = open.as_mut().filter(|_| ready[index]) {
                    let read = pipe.read(&mut buffer)?;
                    if read == 0 {
                        *open = None;
                        continue;
                    }
                    collector.add(index, &buffer[..read])?;
                    excerpt.add(&buffer[..read]);
                    heard = Instant::now();
                    if read == buffer.len()
                        && read < LARGE_READ
                        && self.runner.controls.running() <= MOST_WIDENED
                        && (self.runner.rules.jobs <= MOST_WIDENED
                            || self.runner.headroom.is_some())
                    {
                        unix::widen(pipe, LARGE_READ);
                        buffer.resize(LARGE_READ, 0);
                    }
                }
                excerpt.tick(!ready[index]);
            }
            collector.pass_on_lines()?;
            if exit.is_some() && self.has_lingered_enough(checked, heard) {
                break;
            } else if exit.is_none() && checked.elapsed() >= CHECK_EVERY {
                checked = Instant::now();
                exit = self.group.has_exited().then(|| self.reap()).transpose()?;
            }
        }
        let held = streams.map(|(pipe, excerpt)| {
            excerpt.finish();
            pipe.is_some()
        });
        Ok((exit.map_or_else(|| self.reap(), Ok)?, held))
    }

    /// Whether to stop reading the pipes of a job that has exited. They are not closed at once, because
    /// output may still come from a process that the job did not wait for, as in `> >(sort)`.
    fn has_lingered_enough(&self, exited: Instant, heard: Instant) -> bool {
        let grace = self.runner.rules.grace;
        exited.elapsed() >= LEAST_LINGER
            && (self.process.was_told_to_end()
                || self.runner.cancel.is_cancelled()
                || exited.max(heard).elapsed() >= grace
                || exited.elapsed() >= MOST_LINGER.max(grace))
    }

    fn reap(&self) -> io::Result<Exit> {
        self.group.wait_for_exit()?;
        let tree = self.meter.stop();
        self.process.read_last_events();
        let exit = self.group.reap()?;
        let usage = Usage {
            exit: Some(unix::exit_code(exit.status)),
            peak_memory: Some(exit.peak_memory),
            memory_at_most: exit.memory_at_most,
            ..tree.usage(self.process.since.elapsed(), Some(exit.cpu))
        };
        if let Some(headroom) = &self.runner.headroom {
            headroom.note(&usage, self.process.since.elapsed(), self.runner.controls.running() - 1);
        }
        self.process.tell(|branch| Kind::Usage { branch: Some(branch), usage });
        Ok(exit)
    }

    fn conclude(
        &self,
        exit: &Exit,
        held: [bool; 2],
        collector: &mut Collector<'_>,
    ) -> io::Result<Ending> {
        let is_killed = self.process.was_told_to_end()
            || unix::was_killed(exit.status, self.runner.template.uses_shell());
        let ending = if !exit.status.success() {
            let printed = collector.printed()?;
            let reason = reason(&printed).map(|line| format!(": {line}"));
            let mut why = unix::describe_exit(exit.status) + &reason.unwrap_or_default();
            // A server gives the delay that it wants in a header such as `Retry-After`, which is usually
            // not the line picked as the reason. The delay is appended so that the retry can honour it.
            if is_refusal(&why) && asked_delay(&why).is_none() {
                let asked = printed.iter().find_map(|printed| asked_delay(printed));
                why.extend(asked.map(|asked| format!(" (retry after {}s)", asked.as_secs_f64())));
            }
            let matches = |pattern: &Regex| {
                pattern.is_match(&why) || printed[1].lines().any(|line| pattern.is_match(line))
            };
            Ending::Failed {
                may_pass: self.runner.rules.retry_on.as_ref().is_none_or(matches),
                why,
            }
        } else if held[0] {
            Ending::Cut
        } else {
            Ending::Succeeded
        };
        if held.contains(&true) {
            let remark =
                "the job has exited, but left a process behind whose output is no longer read";
            self.process.remark(remark);
            collector.remark(remark)?;
        }
        collector.finish(match ending {
            _ if is_killed => Fate::Killed,
            Ending::Succeeded => Fate::Succeeded,
            _ => Fate::Failed,
        })?;
        Ok(ending)
    }
}
