//! The events of a log and their fields. The one table here both reads and writes them.

use super::fields::Fields;
use super::values::Value;
use crate::event::{Branch, Kind, Limit, Status, Trial, Usage};

/// A field that is missing, or is not what it must be.
pub(super) struct Faulty {
    pub field: &'static str,
    pub expected: &'static str,
}

pub(super) type Decoded<T> = Result<T, Faulty>;

fn write_field(name: &str, value: &impl Value, out: &mut Vec<u8>) {
    for part in [",\"", name, "\":"] {
        out.extend_from_slice(part.as_bytes());
    }
    value.write(out);
}

// Each module below is one way for a field to be in a line. The table names it after the field.

/// The line must have it.
pub(super) mod required {
    use super::{Decoded, Faulty, Fields, Value};

    #[inline]
    pub fn read<T: Value>(fields: &Fields<'_>, field: &'static str) -> Decoded<T> {
        fields.get(field).and_then(T::read).ok_or(Faulty { field, expected: T::EXPECTED })
    }

    #[inline]
    pub fn write(name: &str, value: &impl Value, out: &mut Vec<u8>) {
        super::write_field(name, value, out);
    }
}

/// It is `None` if the line lacks it.
pub(super) mod optional {
    use super::{Decoded, Faulty, Fields, Value};

    #[inline]
    pub fn read<T: Value>(fields: &Fields<'_>, field: &'static str) -> Decoded<Option<T>> {
        fields
            .get(field)
            .map(|json| T::read(json).ok_or(Faulty { field, expected: T::EXPECTED }))
            .transpose()
    }

    #[inline]
    #[allow(clippy::ref_option, reason = "the table passes every field by reference")]
    pub fn write(name: &str, value: &Option<impl Value>, out: &mut Vec<u8>) {
        value.as_ref().inspect(|value| super::write_field(name, *value, out));
    }
}

/// It is zero, false or empty if the line lacks it, and is then not written.
mod default {
    use super::{Decoded, Fields, Value};

    #[inline]
    pub fn read<T: Value + Default>(fields: &Fields<'_>, field: &'static str) -> Decoded<T> {
        super::optional::read(fields, field).map(Option::unwrap_or_default)
    }

    #[inline]
    pub fn write<T: Value + Default + PartialEq>(name: &str, value: &T, out: &mut Vec<u8>) {
        (*value != T::default()).then(|| super::write_field(name, value, out));
    }
}

/// A line with no status has failed if it has an error.
mod by_error {
    pub use super::default::write;
    use super::{Decoded, Fields, Status};

    #[inline]
    pub fn read(fields: &Fields<'_>, field: &'static str) -> Decoded<Status> {
        // Programs that always write the field put one of these in it when all went well.
        let has_error =
            || fields.get("error").is_some_and(|error| !["\"\"", "false", "0"].contains(&error));
        Ok(super::optional::read(fields, field)?
            .unwrap_or_else(|| if has_error() { Status::Failed } else { Status::Ok }))
    }
}

/// It is a struct whose own fields stand in the line.
mod flat {
    use super::{Decoded, Fields, Flat};

    #[inline]
    pub fn read<T: Flat>(fields: &Fields<'_>, _: &str) -> Decoded<T> {
        T::read(fields)
    }

    #[inline]
    pub fn write(_: &str, value: &impl Flat, out: &mut Vec<u8>) {
        value.write(out);
    }
}

trait Flat: Sized {
    fn read(fields: &Fields<'_>) -> Decoded<Self>;
    fn write(&self, out: &mut Vec<u8>);
}

impl<T: Flat> Flat for Box<T> {
    fn read(fields: &Fields<'_>) -> Decoded<Self> {
        T::read(fields).map(Self::new)
    }

    fn write(&self, out: &mut Vec<u8>) {
        T::write(self, out);
    }
}

/// A field's name in the log: its own, unless the table gives another.
macro_rules! name {
    ($field:tt) => {
        stringify!($field)
    };
    ($field:tt $name:literal) => {
        $name
    };
}

macro_rules! schema {
    (
        events { $($event:literal $(if $flag:literal)? => $kind:ident { $($field:tt $(as $name:literal)?: $way:ident),* })* }
        structs { $($flat:ident { $($member:ident $(as $member_name:literal)?: $member_way:ident),* })* }
    ) => {
        /// `None` for an event that only a later release may know.
        #[inline]
        pub(super) fn read(event: &str, fields: &Fields<'_>) -> Decoded<Option<Kind>> {
            Ok(Some(match event {
                $($event $(if fields.get($flag) == Some("true"))? => {
                    Kind::$kind { $($field: $way::read(fields, name!($field $($name)?))?),* }
                })*
                _ => return Ok(None),
            }))
        }

        fn write_fields(kind: &Kind, out: &mut Vec<u8>) {
            match kind {
                $(Kind::$kind { $($field: _),* } => {
                    out.extend_from_slice(concat!(",\"event\":\"", $event, "\"").as_bytes());
                    $(if let Kind::$kind { $field: value, .. } = kind {
                        $way::write(name!($field $($name)?), value, out);
                    })*
                    $(write_field($flag, &true, out);)?
                })*
            }
        }

        $(impl Flat for $flat {
            #[inline]
            fn read(fields: &Fields<'_>) -> Decoded<Self> {
                Ok(Self { $($member: $member_way::read(fields, name!($member $($member_name)?))?),* })
            }

            #[inline]
            fn write(&self, out: &mut Vec<u8>) {
                $($member_way::write(name!($member $($member_name)?), &self.$member, out);)*
            }
        })*
    };
}

schema! {
    events {
        "queue" => Queue { 0: flat }
        "start" => Start { 0: flat }
        "finish" => Finish { branch: required, status: by_error, error: optional, counters: default, abandoned: default }
        "retry" => Retry { branch: required, reason: optional, backoff: default, partial: default }
        "join" => Join { group: optional, parent: optional }
        "fan_out" => FanOut { group: optional, parent: optional, limit: optional, inferred: optional }
        "limit" => Limit { group: optional, parent: optional, limit: flat }
        "step" => Step { branch: required, node: required }
        "pause" => Pause { branch: required }
        "wait" if "shared" => Contend { branch: required }
        "wait" => Wait { branch: required }
        "resume" => Resume { branch: required }
        "stall" => Stall { branch: required, length: required }
        "label" => Label { branch: required, label: required }
        "count" => Count { branch: required, counters: default }
        "output" => Output { branch: optional, text: default, omitted: default }
        "usage" => Usage { branch: optional, usage: flat }
        "forecast" => Forecast { left as "length": required }
        "earlier" => Earlier { group: optional, trial: flat }
        "span" => Span { 0 as "span": required }
        "begin" => Begin {}
        "end" => End { status: by_error, error: optional }
    }
    structs {
        Branch { id as "branch": required, label: optional, group: optional, parent: optional, main: default }
        Limit {
            at_once as "limit": optional, per_second: optional, auto: default, held: default, backoff: default,
            budget: optional, reason: default
        }
        Usage {
            cpu: default, starved: default, slept: default, busy: default, cores: default, exit: optional,
            peak_memory: optional, memory_at_most: default, interim: default
        }
        Trial { slots: required, at_once: required, length: required, cpu: default, serves: optional, admits: optional }
    }
}

/// Writes the event's name and its fields, each after a comma.
pub(super) fn write(kind: &Kind, out: &mut Vec<u8>) {
    write_fields(kind, out);
    // `ok` goes without saying, except beside an error, which alone would read as a failure.
    if let Kind::Finish { status: Status::Ok, error: Some(_), .. }
    | Kind::End { status: Status::Ok, error: Some(_) } = kind
    {
        write_field("status", &Status::Ok, out);
    }
}
