//! Jaeger's JSON: an API response, or a bare trace.

use jiter::Jiter;
use rustc_hash::FxHashMap;

use super::json::{
    Walked, documents, elements, first_key_of_json, members, scalar, scaled, unescaped, written,
};
use super::{Importer, read_spans};
use crate::event::{Format, Span, Text, Time};
use crate::trace::{Attributes, Forest, Verdict};

pub(super) const IMPORTER: Importer = Importer {
    format: Some(Format::Jaeger),
    name: "Jaeger JSON",
    sign: |start| first_key_of_json(start, &["operationName"]),
    read: |reader, take| read_spans(reader, take, read),
};

fn read(text: &str, forest: &mut Forest) -> Option<String> {
    let known = &mut Attributes::default();
    documents(text, |json| elements(json, |json| trace(json, true, known, forest)))
}

fn trace(
    json: &mut Jiter<'_>,
    may_be_envelope: bool,
    known: &mut Attributes,
    forest: &mut Forest,
) -> Walked {
    let (mut spans, mut services, mut id) = (Vec::new(), FxHashMap::default(), Text::default());
    let walked = members(json, |key, json| match key {
        b"data" if may_be_envelope => elements(json, |json| trace(json, false, known, forest)),
        b"traceID" => scalar(json).map(|text| id = text),
        b"spans" => elements(json, |json| span(json, known).map(|span| spans.push(span))),
        b"processes" => members(json, |process, json| {
            service(json).map(|name| drop(services.insert(Text::from_utf8_lossy(process), name)))
        }),
        _ => json.next_skip(),
    });
    for span in spans {
        forest.add_if_timed(span.map(|span| Span {
            service: services.get(&span.worker).unwrap_or(&span.worker).clone(),
            worker: services.get(&span.worker).cloned().unwrap_or(span.worker),
            trace: if span.trace.is_empty() { id.clone() } else { span.trace },
            ..span
        }));
    }
    walked
}

fn service(json: &mut Jiter<'_>) -> Walked<Text> {
    fields(json, [b"serviceName"]).map(|[name]| unescaped(name))
}

/// The raw values of these keys in an object. A key that is missing has an empty value.
fn fields<'j, const N: usize>(json: &mut Jiter<'j>, keys: [&[u8]; N]) -> Walked<[&'j [u8]; N]> {
    let mut values = [&[][..]; N];
    members(json, |key, json| match keys.iter().position(|known| *known == key) {
        Some(index) => written(json).map(|value| values[index] = value),
        None => json.next_skip(),
    })?;
    Ok(values)
}

/// Looks in one of a span's logs for the reason that the span failed: the log's `error` or exception fields,
/// or else its message if its `event` or `level` is `error`.
fn log(json: &mut Jiter<'_>, verdict: &mut Verdict) -> Walked {
    let (mut is_error, mut said) = (false, &[][..]);
    elements(json, |json| {
        match fields(json, [b"key", b"value"])? {
            [b"event" | b"level", b"error"] => is_error = true,
            [b"message", value] => said = value,
            [b"event", value] if said.is_empty() => said = value,
            [b"error", value] => verdict.note_event(b"error.object", unescaped(value)),
            [key, value] if verdict.field(key).is_some() => {
                verdict.note_event(key, unescaped(value))
            }
            _ => {}
        }
        Ok(())
    })?;
    if let Some(reason) =
        verdict.field(b"error.object").filter(|reason| is_error && reason.is_empty())
    {
        *reason = unescaped(said);
    }
    Ok(())
}

fn span(json: &mut Jiter<'_>, known: &mut Attributes) -> Walked<Option<Span>> {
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
                if kind == b"CHILD_OF" || span.parent.is_empty() {
                    span.parent = unescaped(id);
                }
                Ok(())
            })?,
            b"tags" => elements(json, |json| {
                let [key, value] = fields(json, [b"key", b"value"])?;
                known.note(&mut span, &mut verdict, key, value, unescaped);
                Ok(())
            })?,
            b"logs" => elements(json, |json| {
                members(json, |key, json| match key {
                    b"fields" => log(json, &mut verdict),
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
        ..verdict.apply(span)
    }))
}
