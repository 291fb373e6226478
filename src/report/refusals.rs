//! Attempts that a server turned away. Then a branch's length depends on the load, which is what
//! every estimate assumes away.

use super::{amount, find, plural};
use crate::event::Time;
use crate::model::{FanOutFigures, Run};

/// A retry cost above this share of the work leaves little of a branch's length to estimate from.
const SWAMPED: f64 = 0.5;

pub(super) struct Refusals {
    count: usize,
    /// The most branches that were on their way to success at once.
    admitted: usize,
    slots: usize,
    /// They took most of the time, or failed a tenth of the branches.
    pub swamped: bool,
}

fn is_refusal(error: &str) -> bool {
    let phrases =
        ["too many requests", "rate limit", "rate_limit", "ratelimit", "throttl", "overloaded"];
    error.match_indices("429").any(|(at, _)| is_status(&error[..at], &error[at + 3..]))
        || phrases.iter().any(|phrase| find(error, phrase).is_some())
}

/// Whether a number between these is a word of its own, and no line of a file.
fn is_status(before: &str, after: &str) -> bool {
    let in_word = |c: char| c.is_alphanumeric() || "/-_".contains(c);
    let is_digit = |c: char| c.is_ascii_digit();
    let in_file = before.strip_suffix(':').and_then(|name| name.rsplit_once('.'));
    !(before.ends_with(in_word)
        || after.starts_with(in_word)
        || before.strip_suffix(['.', ',']).is_some_and(|before| before.ends_with(is_digit))
        || after.strip_prefix('.').is_some_and(|after| after.starts_with(is_digit))
        || before.ends_with("line ")
        || in_file.is_some_and(|(_, extension)| extension.chars().all(char::is_alphanumeric)))
}

impl Refusals {
    /// `None` if there are too few to matter, or no limit could be lower.
    pub fn of(run: &Run, fan_out: &FanOutFigures, at: Time) -> Option<Self> {
        let lanes = || run.members(fan_out.group, at).iter().map(|&lane| run.lane(lane));
        let failed = lanes().filter(|lane| lane.error(at).is_some_and(is_refusal)).count();
        let retried = lanes()
            .flat_map(|lane| lane.retries(at))
            .filter(|(_, retry)| is_refusal(&retry.reason));
        let count = failed + retried.count();
        (fan_out.slots > 1 && count >= (fan_out.branches / 50).max(3)).then(|| Self {
            count,
            admitted: run.most_succeeding(fan_out.group, at),
            slots: fan_out.slots,
            swamped: fan_out.retry_cost > fan_out.work.scaled(SWAMPED)
                || failed >= (fan_out.branches / 10).max(3),
        })
    }

    pub fn advice(&self) -> String {
        let refused = format!("A rate limit refused {}", plural(self.count, "attempt"));
        match self.admitted {
            admitted @ 1.. if admitted < self.slots && self.swamped => {
                let admitted = amount(admitted as f64);
                format!(
                    "{refused}, and at most {admitted} succeeded at once. Try a limit of {admitted} or less."
                )
            }
            _ => format!("{refused}, so try a lower limit."),
        }
    }
}
