//! How times, ratios and counts are written, everywhere.

use crate::event::Time;
use crate::model::Basis;

/// About three significant digits, in the unit that a person would pick.
pub(crate) fn duration(time: Time) -> String {
    let seconds = time.secs().round() as i64;
    match time.micros() {
        ..=0 => "0.0s".into(),
        micros @ 1..1_000 => format!("{micros}µs"),
        1_000..9_950 => format!("{:.1}ms", time.secs() * 1e3),
        9_950..999_500 => format!("{:.0}ms", time.secs() * 1e3),
        999_500..99_950_000 => format!("{:.1}s", time.secs()),
        _ if seconds < 600 => format!("{seconds}s"),
        _ if seconds < 3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        _ => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

pub(crate) fn signed(change: Time) -> String {
    if change < Time::ZERO {
        format!("-{}", duration(Time::ZERO - change))
    } else {
        format!("+{}", duration(change))
    }
}

pub(crate) fn speedup(ratio: Option<f64>) -> String {
    match ratio {
        None => "-".into(),
        Some(ratio) if ratio < 99.95 => format!("{ratio:.1}x"),
        Some(ratio) => format!("{ratio:.0}x"),
    }
}

/// Whether a second ratio is worth showing beside the first.
pub(crate) fn speedups_differ(one: Option<f64>, other: Option<f64>) -> bool {
    let is_near =
        one.zip(other).is_some_and(|(one, other)| (one - other).abs() < 0.05 * one.max(other));
    !is_near && speedup(one) != speedup(other)
}

pub(crate) fn basis(basis: Basis) -> &'static str {
    match basis {
        Basis::Measured => "measured",
        Basis::Estimated => "estimated",
        Basis::Assumed => "assumed",
    }
}

/// A count or a counter's value, with its thousands separated.
pub(crate) fn amount(value: impl Into<f64>) -> String {
    let value: f64 = value.into();
    if value.abs() >= 1e15 || (value != 0.0 && value.abs() < 1e-12) {
        return format!("{value:.1e}");
    }
    let decimals = match value.abs() {
        0.0 => 0,
        // A cost of a few millionths still gets three digits.
        small @ ..0.01 => 2 - small.log10().floor() as isize,
        ..1.0 => 4,
        ..1000.0 => 2,
        _ => 0,
    };
    let mut text = format!("{value:.*}", decimals as usize);
    if decimals > 0 {
        return text.trim_end_matches('0').trim_end_matches('.').into();
    }
    for comma in (usize::from(value < 0.0) + 1..text.len().saturating_sub(2)).rev().step_by(3) {
        text.insert(comma, ',');
    }
    text
}

pub(crate) fn plural(count: usize, noun: &str) -> String {
    let number = amount(count as f64);
    match noun.strip_suffix('y') {
        _ if count == 1 => format!("1 {noun}"),
        Some(stem) => format!("{number} {stem}ies"),
        None if noun.ends_with("ch") => format!("{number} {noun}es"),
        None => format!("{number} {noun}s"),
    }
}
