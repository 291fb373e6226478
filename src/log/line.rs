//! One line of a log, to and from an event.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use super::fields::{Fields, is_cut_off, unquoted};
use super::mend_surrogates;
use super::schema::{self, Decoded, Faulty, optional, required};
use super::values::{Moment, Value};
use crate::event::{Event, Id, Text, Time};

pub(crate) enum Line {
    Event(Event),
    Header {
        version: u64,
        name: Option<Text>,
        /// In Unix time.
        started: Option<Time>,
    },
    /// An event that a later release may know.
    Unknown,
    /// With the reason.
    Bad(String),
}

/// The time of a line from inside a command that gives none.
pub(crate) const UNTIMED: Time = Time::MIN;

#[inline]
pub(crate) fn parse(line: &str) -> Line {
    parse_with(line, None)
}

/// For a line from inside a command, which needs no time. Returns its `pid` and its `parent` too, whatever else it is.
pub(crate) fn parse_from_inside(line: &str) -> (Option<i32>, Option<Id>, Line) {
    let mut fields = Fields::default();
    fields.find_in(line).ok();
    let (pid, parent) =
        (fields.get("pid").and_then(i32::read), fields.get("parent").and_then(Id::read));
    (pid, parent, parse_with(line, Some(UNTIMED)))
}

#[inline]
fn parse_with(line: &str, untimed: Option<Time>) -> Line {
    let mut fields = Fields::default();
    match fields.find_in(line) {
        Ok(()) => {
            to_line(&fields, untimed).unwrap_or_else(|faulty| Line::Bad(explain(&fields, &faulty)))
        }
        Err(_) if !line.starts_with('{') => Line::Bad("it is not a JSON object".into()),
        Err(_) if let Cow::Owned(mended) = mend_surrogates(line) => parse_with(&mended, untimed),
        Err(error) if is_cut_off(&error) => Line::Bad("it is cut off".into()),
        Err(error) => Line::Bad(format!("it is not JSON ({})", error.error_type)),
    }
}

#[inline]
fn to_line(fields: &Fields<'_>, untimed: Option<Time>) -> Decoded<Line> {
    let no_event = || Faulty { field: "event", expected: "a bare name in lower case" };
    let Some(name) = fields.get("event").map(unquoted) else {
        let version = optional::read(fields, "fanview")?.ok_or_else(no_event)?;
        let started = fields.get("started").and_then(Time::read);
        return Ok(Line::Header { version, name: optional::read(fields, "name")?, started });
    };
    let Some(kind) = schema::read(name, fields)? else {
        return if is_misspelt(name) { Err(no_event()) } else { Ok(Line::Unknown) };
    };
    let t = match untimed.filter(|_| fields.get("t").is_none()) {
        Some(t) => t,
        None => required::read::<Moment>(fields, "t")?.0,
    };
    Ok(Line::Event(Event { t, kind }))
}

#[cold]
fn explain(fields: &Fields<'_>, Faulty { field, expected }: &Faulty) -> String {
    match fields.get(field) {
        None => format!("it has no `{field}`"),
        Some(json) => format!("`{field}` is {json:.40}, but must be {expected}"),
    }
}

/// Adds the event's line, without the newline.
pub(super) fn write(event: &Event, out: &mut Vec<u8>) {
    out.extend_from_slice(b"{\"t\":");
    Moment(event.t).write(out);
    schema::write(&event.kind, out);
    out.push(b'}');
}

/// The event's line in a log, without the newline.
impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut line = Vec::new();
        write(self, &mut line);
        f.write_str(&String::from_utf8_lossy(&line))
    }
}

/// Reads a line of a log. The error says why it is no event.
impl FromStr for Event {
    type Err = String;

    fn from_str(line: &str) -> Result<Self, String> {
        match parse(line.trim()) {
            Line::Event(event) => Ok(event),
            Line::Header { .. } => Err("it is a log's header".into()),
            Line::Unknown => Err("it is an event of an unknown kind".into()),
            Line::Bad(why) => Err(why),
        }
    }
}

/// No later release will have an event called `Start`, so that one is not skipped in silence.
fn is_misspelt(name: &str) -> bool {
    let name = name.trim_matches([' ', '.']);
    ["queue", "start", "retry", "finish", "join"].iter().any(|core| core.eq_ignore_ascii_case(name))
}
