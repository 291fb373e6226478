//! Waiting for descriptors or processes to come free.

use std::io;
use std::time::{Duration, Instant};

use super::controls::Process;
use super::{Runner, unix};
use crate::event::Kind;

const LONGEST_DELAY: Duration = Duration::from_millis(200);
/// How long a shortage is waited out when no other job could end it.
const LONE_PATIENCE: Duration = Duration::from_secs(60);

/// Waits out a shortage of descriptors or processes. The lane shows that as a wait, not as work.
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
