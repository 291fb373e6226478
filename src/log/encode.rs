//! An event as one line of a log. Written field by field, since a recorded run waits for this.

use std::collections::BTreeMap;
use std::fmt;

use crate::event::{
    Branch, Counters, Event, Format, Grouping, Id, Kind, Limit, Reason, Span, SpanRetry, Status,
    Text, Time, Trial, Usage,
};

pub(super) trait Json {
    fn write(&self, out: &mut Vec<u8>);

    /// Whether the field says no more than leaving it out does.
    fn is_default(&self) -> bool {
        false
    }
}

/// Writes those of the fields that are not at their default, each after a comma.
macro_rules! fields {
    ($out:ident $($field:ident)*) => {
        $(if !$field.is_default() {
            $out.extend_from_slice(concat!(",\"", stringify!($field), "\":").as_bytes());
            $field.write($out);
        })*
    };
}

macro_rules! line {
    ($out:ident $event:literal $($field:ident)*) => {{
        $out.extend_from_slice(concat!(",\"event\":\"", $event, "\"").as_bytes());
        fields!($out $($field)*);
    }};
}

impl Json for Event {
    fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(b"{\"t\":");
        self.t.write(out);
        match &self.kind {
            Kind::Begin => line!(out "begin"),
            Kind::FanOut { group, parent, limit, inferred } => {
                line!(out "fan_out" group parent limit inferred);
            }
            Kind::Limit { group, parent, limit } => {
                let Limit { at_once: limit, per_second, auto, held, backoff, budget, reason } =
                    **limit;
                let backoff = Some(backoff).filter(|&backoff| backoff != Time::ZERO);
                line!(out "limit" group parent limit per_second auto held backoff budget reason);
            }
            Kind::Span(span) => line!(out "span" span),
            Kind::Queue(Branch { id: branch, label, group, parent, main }) => {
                line!(out "queue" branch label group parent main);
            }
            Kind::Start(Branch { id: branch, label, group, parent, main }) => {
                line!(out "start" branch label group parent main);
            }
            Kind::Step { branch, node } => line!(out "step" branch node),
            Kind::Retry { branch, reason, backoff, partial } => {
                let backoff = Some(*backoff).filter(|&backoff| backoff != Time::ZERO);
                line!(out "retry" branch reason backoff partial);
            }
            Kind::Pause { branch } => line!(out "pause" branch),
            Kind::Wait { branch } => line!(out "wait" branch),
            Kind::Contend { branch } => {
                let shared = true;
                line!(out "wait" branch shared);
            }
            Kind::Earlier { group, trial } => {
                let Trial { slots, at_once, length, cpu, serves, admits } = &**trial;
                line!(out "earlier" group slots at_once length cpu serves admits);
            }
            Kind::Forecast { left: length } => line!(out "forecast" length),
            Kind::Resume { branch } => line!(out "resume" branch),
            Kind::Stall { branch, length } => line!(out "stall" branch length),
            Kind::Label { branch, label } => line!(out "label" branch label),
            Kind::Count { branch, counters } => line!(out "count" branch counters),
            Kind::Output { branch, text, omitted } => {
                let (text, omitted) =
                    (text.as_str(), Some(*omitted).filter(|&omitted| omitted > 0));
                line!(out "output" branch text omitted);
            }
            Kind::Usage {
                branch,
                usage:
                    Usage {
                        cpu,
                        starved,
                        slept,
                        busy,
                        cores,
                        exit,
                        peak_memory,
                        memory_at_most,
                        interim,
                    },
            } => {
                let [slept, busy] =
                    [*slept, *busy].map(|time| Some(time).filter(|&it| it != Time::ZERO));
                line!(out "usage" branch cpu starved slept busy cores exit peak_memory memory_at_most interim);
            }
            Kind::Finish { branch, status, error, counters, abandoned } => {
                let status = stated(*status, error.as_ref());
                line!(out "finish" branch status error counters abandoned);
            }
            Kind::Join { group, parent } => line!(out "join" group parent),
            Kind::End { status, error } => {
                let status = stated(*status, error.as_ref());
                line!(out "end" status error);
            }
        }
        out.push(b'}');
    }
}

/// `ok` goes without saying, except beside an error, which alone would read as a failure.
fn stated(status: Status, error: Option<&Text>) -> Option<Status> {
    (status != Status::Ok || error.is_some()).then_some(status)
}

/// The event's line in a log, without the newline.
impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut line = Vec::new();
        self.write(&mut line);
        f.write_str(&String::from_utf8_lossy(&line))
    }
}

impl<T: Json> Json for Option<T> {
    fn write(&self, out: &mut Vec<u8>) {
        self.as_ref().inspect(|value| value.write(out));
    }

    fn is_default(&self) -> bool {
        self.is_none()
    }
}

impl Json for bool {
    fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(if *self { b"true" } else { b"false" });
    }

    fn is_default(&self) -> bool {
        !self
    }
}

macro_rules! as_serde_writes {
    ($($kind:ty),*) => {$(
        impl Json for $kind {
            fn write(&self, out: &mut Vec<u8>) {
                serde_json::to_writer(out, self).expect("writing to memory cannot fail");
            }
        }
    )*};
}

as_serde_writes!(str, u32, u64, i32, f64, Reason, Format, &BTreeMap<Text, Text>);

impl Json for Text {
    fn write(&self, out: &mut Vec<u8>) {
        self.as_str().write(out);
    }
}

impl Json for Id {
    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Number(number) => number.write(out),
            Self::Name(name) => name.write(out),
        }
    }
}

/// Seconds, with exactly the microseconds that it holds.
impl Json for Time {
    fn write(&self, out: &mut Vec<u8>) {
        let micros = self.micros().unsigned_abs();
        if *self < Self::ZERO {
            out.push(b'-');
        }
        (micros / 1_000_000).write(out);
        let point = out.len();
        // The leading 1 keeps the zeroes after it, and then gives way to the point.
        (1_000_000 + micros % 1_000_000).write(out);
        out[point] = b'.';
    }
}

impl Json for Status {
    fn write(&self, out: &mut Vec<u8>) {
        self.word().write(out);
    }
}

impl Json for Counters {
    fn write(&self, out: &mut Vec<u8>) {
        for (index, (name, amount)) in self.iter().enumerate() {
            out.push(if index == 0 { b'{' } else { b',' });
            name.write(out);
            out.push(b':');
            amount.write(out);
        }
        out.push(b'}');
    }

    fn is_default(&self) -> bool {
        self.is_empty()
    }
}

impl Json for Grouping {
    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Overlap => "overlap",
            Self::InTurn => "in_turn",
            Self::Dependent => "dependent",
        }
        .write(out);
    }
}

impl Json for Span {
    fn write(&self, out: &mut Vec<u8>) {
        let Self {
            from,
            trace,
            id,
            parent,
            name,
            worker,
            service,
            attributes,
            start,
            end,
            error,
            cancelled,
            details,
            counters,
            retries,
            part_of,
            inside,
        } = self;
        let [trace, parent, worker, service, details, part_of] =
            [trace, parent, worker, service, details, part_of]
                .map(|text| Some(text).filter(|text| !text.is_empty()).cloned());
        let attributes = Some(attributes).filter(|attributes| !attributes.is_empty());
        let counters: Counters =
            counters.iter().map(|(name, &amount)| (name.clone(), amount)).collect();
        out.extend_from_slice(b"{\"id\":");
        id.write(out);
        fields!(out from trace parent name worker service attributes start end error cancelled details counters retries part_of inside);
        out.push(b'}');
    }
}

impl Json for Vec<SpanRetry> {
    fn write(&self, out: &mut Vec<u8>) {
        for (index, SpanRetry { t, backoff, reason }) in self.iter().enumerate() {
            out.extend_from_slice(if index == 0 { b"[{\"t\":" } else { b",{\"t\":" });
            t.write(out);
            fields!(out backoff reason);
            out.push(b'}');
        }
        out.push(b']');
    }

    fn is_default(&self) -> bool {
        self.is_empty()
    }
}
