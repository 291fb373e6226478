//! Limits and their reasons, in words.

use super::Tone;
use super::{amount, duration, plural};
use crate::event::{Limit, Reason};
use crate::model::{Run, Tuned};

/// Such as `25/s`, or `30/min` for a rate below one a second.
pub(crate) fn rate(per_second: f64) -> String {
    let (count, unit) =
        if per_second < 1.0 { (per_second * 60.0, "min") } else { (per_second, "s") };
    format!(
        "{}/{unit}",
        amount(if count >= 10.0 { count.round() } else { (count * 10.0).round() / 10.0 })
    )
}

/// The number or the rate that matters most, such as `16` or `25/s`.
pub(crate) fn limit_size(limit: &Limit) -> String {
    match (limit.at_once, limit.per_second) {
        (Some(at_once), Some(per_second)) if limit.reason != Reason::Refused => {
            format!("{} and {}", amount(at_once), rate(per_second))
        }
        (_, Some(per_second)) => rate(per_second),
        (at_once, None) => at_once.map_or("none".into(), amount),
    }
}

/// Why the limit is what it is, in a word or two. It is empty for one that the program has set.
pub(crate) fn limit_reason(limit: &Limit) -> (String, Tone) {
    let (words, tone) = match limit.reason {
        Reason::Closed => ("starting no more", Tone::Accent),
        _ if limit.held => ("held", Tone::Accent),
        Reason::RetryAfter => {
            return (format!("asked to wait {}", duration(limit.backoff)), Tone::Warning);
        }
        Reason::ByHand => ("by hand", Tone::Accent),
        Reason::Climbing => ("climbing", Tone::Good),
        Reason::Most => ("at its most", Tone::Good),
        Reason::Refused => ("more is refused", Tone::Warning),
        Reason::Slower => ("more is slower", Tone::Active),
        Reason::Cores => ("cores are full", Tone::Active),
        Reason::Memory => ("memory is short", Tone::Warning),
        Reason::Set => ("", Tone::Faint),
    };
    (words.into(), tone)
}

/// Such as `auto limit 16 (more is refused)`.
pub(crate) fn limit_in_words(limit: &Limit) -> String {
    let name = match (limit.budget, limit.auto) {
        (Some(_), true) => "auto budget",
        (Some(_), false) => "budget",
        (None, true) => "auto limit",
        (None, false) => "limit",
    };
    let (reason, _) = limit_reason(limit);
    match limit.at_once.is_some() || limit.per_second.is_some() {
        true if reason.is_empty() => format!("{name} {}", limit_size(limit)),
        true => format!("{name} {} ({reason})", limit_size(limit)),
        false if limit.held || limit.reason == Reason::RetryAfter => reason,
        false => format!("no {name}"),
    }
}

pub(super) fn what_tuning_found(run: &Run, tuned: Tuned, refused: usize) -> String {
    let limit = amount(tuned.limit);
    let cost = match refused {
        0 => " in an earlier run".into(),
        _ => format!(
            ". Finding that out and checking it cost {}",
            plural(refused, "refused attempt")
        ),
    };
    match (tuned.reason, tuned.per_second) {
        (Reason::Refused, Some(per_second)) => {
            format!(
                "The automatic limit paced starts to about {}, since a server refused more{cost}.",
                rate(per_second)
            )
        }
        (Reason::Refused, None) => {
            format!("The automatic limit settled at {limit}, since a server refused more{cost}.")
        }
        (Reason::Slower, _) => format!(
            "The automatic limit settled near {limit}, since more at once only made each slower."
        ),
        (Reason::Cores, _) => {
            format!("The automatic limit stopped at {limit}, which keeps the cores full.")
        }
        (Reason::Memory, _) => {
            format!("The automatic limit stopped at {limit}, since memory would not hold more.")
        }
        (Reason::Most, _) => {
            let bound = if run.is_of_commands() { "--max-jobs allows" } else { "it may be" };
            format!("The automatic limit climbed to {limit}, which is the most that {bound}.")
        }
        _ if refused > 0 => {
            format!("The automatic limit had reached {limit}, and had not settled yet.")
        }
        _ => format!("The automatic limit had reached {limit} and met nothing that held it back."),
    }
}
