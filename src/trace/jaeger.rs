//! Jaeger's JSON: an API response, or a bare trace.

use jiter::Jiter;
use rustc_hash::FxHashMap;

use super::json::{Walked, documents, elements, members, scalar, scaled};
use super::otlp::{Verdict, count};
use crate::event::{Span, Text, Time};

/// `each` gets `None` for a span with no start.
pub(super) fn read(text: &str, each: &mut impl FnMut(Option<Span>)) -> Option<String> {
    documents(text, |json| elements(json, |json| trace(json, true, each)))
}

fn trace(
    json: &mut Jiter<'_>,
    may_be_envelope: bool,
    each: &mut impl FnMut(Option<Span>),
) -> Walked {
    let (mut spans, mut services, mut id) = (Vec::new(), FxHashMap::default(), Text::default());
    let walked = members(json, |key, json| match key {
        b"data" if may_be_envelope => elements(json, |json| trace(json, false, each)),
        b"traceID" => scalar(json).map(|text| id = text),
        b"spans" => elements(json, |json| span(json).map(|span| spans.push(span))),
        b"processes" => members(json, |process, json| {
            service(json).map(|name| drop(services.insert(Text::from_utf8_lossy(process), name)))
        }),
        _ => json.next_skip(),
    });
    for span in spans {
        each(span.map(|span| Span {
            worker: services.get(&span.worker).cloned().unwrap_or(span.worker),
            trace: if span.trace.is_empty() { id.clone() } else { span.trace },
            ..span
        }));
    }
    walked
}

fn service(json: &mut Jiter<'_>) -> Walked<Text> {
    fields(json, [b"serviceName"]).map(|[name]| name)
}

/// The values of some keys of an object.
fn fields<const N: usize>(json: &mut Jiter<'_>, keys: [&[u8]; N]) -> Walked<[Text; N]> {
    let mut values = [const { Text::const_new("") }; N];
    members(json, |key, json| match keys.iter().position(|known| *known == key) {
        Some(index) => scalar(json).map(|value| values[index] = value),
        None => json.next_skip(),
    })?;
    Ok(values)
}

fn span(json: &mut Jiter<'_>) -> Walked<Option<Span>> {
    let (mut span, mut verdict, mut start, mut length) =
        (Span::default(), Verdict::default(), None, None);
    members(json, |key, json| {
        match key {
            b"traceID" => span.trace = scalar(json)?,
            b"spanID" => span.id = scalar(json)?,
            b"operationName" => span.name = scalar(json)?,
            b"startTime" => start = scaled(json, 0)?,
            b"duration" => length = scaled(json, 0)?,
            b"processID" => span.worker = scalar(json)?,
            b"process" => span.worker = service(json)?,
            b"references" => elements(json, |json| {
                let [kind, id] = fields(json, [b"refType", b"spanID"])?;
                if kind == "CHILD_OF" || span.parent.is_empty() {
                    span.parent = id;
                }
                Ok(())
            })?,
            b"tags" => elements(json, |json| {
                let [key, value] = fields(json, [b"key", b"value"])?;
                match key.as_str() {
                    "error" => verdict.failed = value == "true",
                    "otel.status_description" => verdict.note(b"message", value),
                    key => count(&mut span, key, &value),
                }
                Ok(())
            })?,
            b"logs" => elements(json, |json| {
                members(json, |key, json| match key {
                    b"fields" => elements(json, |json| {
                        let [key, value] = fields(json, [b"key", b"value"])?;
                        if ["error", "error.object", "exception.message"].contains(&key.as_str()) {
                            verdict.note(b"exception.message", value);
                        }
                        Ok(())
                    }),
                    _ => json.next_skip(),
                })
            })?,
            _ => json.next_skip()?,
        }
        Ok(())
    })?;
    let (start, length) = (start.map(Time::from_micros), length.map(Time::from_micros));
    Ok(start.map(|start| Span {
        start,
        end: length.map(|length| start + length),
        error: verdict.error(),
        ..span
    }))
}
