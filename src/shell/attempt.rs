//! One attempt, on a thread of its own: start the process, drain its pipes, reap it.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use super::Runner;
use super::controls::Process;
use super::excerpt::Excerpt;
use super::spool::{Files, Output};
use super::unix::{self, Exit, Group, Signal};
use super::usage::Meter;
use crate::event::Kind;

/// How often a quiet job is checked for having exited with its pipes still held open.
const CHECK_EVERY: Duration = Duration::from_millis(200);
/// With that delay, the pipes of a job that has exited get at most one more second.
const LINGER: Duration = Duration::from_millis(750);
/// How long a shortage is waited out when no other job could end it.
const LONE_PATIENCE: Duration = Duration::from_secs(60);
const SMALL_READ: usize = 16 << 10;
const LARGE_READ: usize = 256 << 10;
/// Large pipes come out of an allowance for the user, which many jobs would use up.
const MOST_WIDENED: usize = 64;

pub(super) enum Ending {
    Exited {
        exit: Exit,
        last_words: String,
    },
    /// It was told to end before it began.
    Unborn,
    NotStarted(io::Error),
    Unspooled(io::Error),
}

pub(super) fn execute(
    runner: &Runner,
    process: &Process,
    arguments: &[Vec<u8>],
) -> (Ending, Output) {
    let mut output = runner.delivery.spool.new_output();
    let ending = match patiently(runner, process, || runner.controls.spawn(process, arguments)) {
        Ok(Some((group, pipes))) => {
            let mut meter = Meter::start(process.since, group, runner.controls.running());
            match drain(runner, process, group, pipes, &mut output, &mut meter) {
                Ok((exit, last_words)) => Ending::Exited { exit, last_words },
                Err(error) => {
                    group.signal(Signal::KILL);
                    group.reap(true).ok();
                    Ending::Unspooled(error)
                }
            }
        }
        Ok(None) => Ending::Unborn,
        Err(error) => Ending::NotStarted(error),
    };
    (ending, output)
}

/// Waits out a shortage of descriptors or processes. The lane shows that as a wait, not as work.
fn patiently<T>(
    runner: &Runner,
    process: &Process,
    mut attempt: impl FnMut() -> io::Result<T>,
) -> io::Result<T> {
    let (mut delay, mut waiting, mut hopeful) = (Duration::from_millis(5), false, Instant::now());
    loop {
        match attempt() {
            Err(error)
                if unix::is_shortage(&error)
                    && hopeful.elapsed() < LONE_PATIENCE
                    && !runner.cancel.is_cancelled() =>
            {
                if !std::mem::replace(&mut waiting, true) {
                    note(process, &format!("waiting for the system: {error}"));
                    process.tell(|branch| Kind::Wait { branch });
                }
                if runner.controls.any_alive_but(process) {
                    hopeful = Instant::now();
                }
                std::thread::sleep(delay);
                delay = (delay * 2).min(CHECK_EVERY);
            }
            result => {
                if waiting {
                    process.tell(|branch| Kind::Resume { branch });
                }
                return result;
            }
        }
    }
}

fn note(process: &Process, text: &str) {
    process.tell(|branch| Kind::Output {
        branch: Some(branch),
        text: format!("fanview: {text}\n"),
        omitted: 0,
    });
}

fn drain(
    runner: &Runner,
    process: &Process,
    group: Group,
    pipes: [io::PipeReader; 2],
    output: &mut Output,
    meter: &mut Meter,
) -> io::Result<(Exit, String)> {
    let mut streams = pipes.map(|pipe| (Some(pipe), Excerpt::new(process)));
    let mut files = Files::default();
    let (mut buffer, mut checked) = (vec![0; SMALL_READ], Instant::now());
    let mut exited = None::<(Exit, Instant)>;
    let tell = |usage| process.tell(|branch| Kind::Usage { branch: Some(branch), usage });
    let reap = |meter: &mut Meter, blocking| {
        meter.read_first_thread(group);
        let exit = meter.block_on(|| group.reap(blocking))?;
        io::Result::Ok(exit.inspect(|exit| tell(meter.finish(exit, runner.controls.running()))))
    };
    while streams.iter().any(|(pipe, _)| pipe.is_some()) {
        let patience =
            exited.as_ref().map_or(CHECK_EVERY, |(_, when)| LINGER.saturating_sub(when.elapsed()));
        let pipes = [streams[0].0.as_ref(), streams[1].0.as_ref()];
        let ready = meter.block_on(|| unix::readable(pipes, patience));
        for (index, (open, excerpt)) in streams.iter_mut().enumerate() {
            if let Some(pipe) = open.as_mut().filter(|_| ready[index]) {
                let read = pipe.read(&mut buffer)?;
                if read == 0 {
                    *open = None;
                    continue;
                }
                output.printed[index] = true;
                let path = || runner.delivery.spool.path(output.id, index);
                let file = patiently(runner, process, || files.open(index, path))?;
                files.write(index, file, &buffer[..read])?;
                excerpt.add(&buffer[..read]);
                if read == buffer.len() && read < LARGE_READ && runner.rules.jobs <= MOST_WIDENED {
                    unix::widen(pipe, LARGE_READ);
                    buffer.resize(LARGE_READ, 0);
                }
            }
            excerpt.tick(!ready[index]);
        }
        if exited.is_some() && patience.is_zero() {
            note(
                process,
                "the job has exited, but left a process behind whose output is no longer read",
            );
            break;
        } else if exited.is_none() && checked.elapsed() >= CHECK_EVERY {
            checked = Instant::now();
            if group.has_exited() {
                exited = reap(meter, false)?.map(|exit| (exit, checked));
            } else if let Some(usage) = meter.sample(group, runner.controls.running()) {
                tell(usage);
            }
        }
    }
    let [_, last_words] = streams.map(|(_, excerpt)| excerpt.finish());
    let mut exit = exited.map(|(exit, _)| exit);
    loop {
        match exit {
            Some(exit) => return Ok((exit, last_words)),
            None => exit = reap(meter, true)?,
        }
    }
}
