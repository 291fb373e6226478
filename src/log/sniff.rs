//! Tells a trace from a log by its first bytes.

use crate::event::Format;

/// A trace names its kind within this many bytes.
const ENOUGH: usize = 1 << 20;

/// Whichever comes first decides, since any of them can also stand inside a label.
const SIGNS: [(&str, Option<Format>); 10] = [
    ("\"event\"", None),
    ("\"fanview\"", None),
    ("\"resourceSpans\"", Some(Format::Otlp)),
    ("\"resource_spans\"", Some(Format::Otlp)),
    ("\"resourceLogs\"", Some(Format::Otlp)),
    ("\"resourceMetrics\"", Some(Format::Otlp)),
    ("\"batches\"", Some(Format::Otlp)),
    ("\"operationName\"", Some(Format::Jaeger)),
    ("\"traceEvents\"", Some(Format::Chrome)),
    ("\"ph\"", Some(Format::Chrome)),
];

pub(super) enum Sniffed {
    Log,
    Trace(Format),
    NeedsMore,
}

pub(super) fn sniff(start: &[u8]) -> Sniffed {
    let is_key = |sign: &str| {
        let mut found = memchr::memmem::find_iter(start, sign);
        found.find(|at| start[at + sign.len()..].trim_ascii_start().starts_with(b":"))
    };
    // No log is an array of objects, so there an `event` is only some span's argument.
    let is_array = start
        .trim_ascii_start()
        .strip_prefix(b"[")
        .is_some_and(|rest| rest.trim_ascii_start().starts_with(b"{"));
    let first = SIGNS
        .iter()
        .filter(|(_, format)| format.is_some() || !is_array)
        .filter_map(|&(sign, format)| Some((is_key(sign)?, format)))
        .min_by_key(|&(at, _)| at);
    // Another field of an event may come before its `event`.
    let is_event = |at: usize| {
        let line = start[..at].rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
        line.trim_ascii_start().starts_with(b"{\"t\"")
    };
    match (start.trim_ascii_start().first(), first) {
        (Some(b'{' | b'['), Some((at, Some(format)))) if !is_event(at) => Sniffed::Trace(format),
        (Some(b'{' | b'[') | None, None) if start.len() < ENOUGH => Sniffed::NeedsMore,
        // Its first line is what tells a reader what else it is.
        _ if start.len() < 1024 && !start.contains(&b'\n') => Sniffed::NeedsMore,
        _ => Sniffed::Log,
    }
}
