//! fanview's own event log.

use super::json::first_key;
use super::{Imported, Importer};
use crate::log::parse;

pub(super) const IMPORTER: Importer = Importer {
    format: None,
    name: r#"event logs with lines such as {"t":0.0,"event":"start","branch":"a"}"#,
    sign,
    read: |reader, take| reader.each_batch(parse, |lines| take(Imported::Lines(lines))),
};

fn sign(start: &[u8]) -> Option<usize> {
    // No log is an array of objects, so there an `event` is only some span's argument.
    let inside_array = start.trim_ascii_start().strip_prefix(b"[").map(<[u8]>::trim_ascii_start);
    if inside_array.is_some_and(|rest| rest.starts_with(b"{")) {
        return None;
    }
    // Another field of an event, which could be taken for another format's, may come before its `event`.
    let timed =
        memchr::memmem::find(start, b"{\"t\":").filter(|&at| at == 0 || start[at - 1] == b'\n');
    first_key(start, &["event", "fanview"]).into_iter().chain(timed).min()
}
