//! Waiting for descriptors or processes to come free.

use std::io;
use std::time::{Duration, Instant};

use super::controls::Process;
use super::{Runner, unix};
use crate::event::Kind;

const LONGEST_DELAY: Duration = Duration::from_millis(200);
/// How long a shortage is waited out while no other job is alive to free something by ending.
const LONE_PATIENCE: Duration = Duration::from_secs(60);

/// Repeats `attempt` while it fails for lack of descriptors, processes or memory. The lane shows this time
/// as a wait, not as work.
pub(super) fn patiently<T>(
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
                    process.remark(&format!("waiting for the system: {error}"));
                    process.tell(|branch| Kind::Wait { branch });
                }
                if runner.controls.any_alive_but(process) {
                    hopeful = Instant::now();
                }
                std::thread::sleep(delay);
                delay = (delay * 2).min(LONGEST_DELAY);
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
