//! Reads OTLP's JSON, including the variants that real files have. The protobuf reader shares some helpers.

use jiter::Jiter;

use super::json::{
    Walked, documents, elements, first_key_of_json, members, scalar, scaled, unescaped, written,
};
use super::{Importer, read_spans};
use crate::event::{Format, Span, Text, Time};
use crate::trace::{Attributes, Verdict};

pub(super) const IMPORTER: Importer = Importer {
    format: Some(Format::Otlp),
    name: "OTLP JSON",
    sign: |start| {
        first_key_of_json(
            start,
            &["resourceSpans", "resource_spans", "resourceLogs", "resourceMetrics", "batches"],
        )
    },
    read: |reader, take| {
        read_spans(reader, take, |text, forest| read(text, &mut |span| forest.add_if_timed(span)))
    },
};

/// Calls `each` for every span, with `None` for one that has no start. Returns the first damage, if any.
pub(super) fn read(text: &str, each: &mut impl FnMut(Option<Span>)) -> Option<String> {
    let known = &mut Attributes::default();
    documents(text, |json| elements(json, |json| request(json, 0, known, each)))
}

fn request(
    json: &mut Jiter<'_>,
    depth: u8,
    known: &mut Attributes,
    each: &mut impl FnMut(Option<Span>),
) -> Walked {
    members(json, |key, json| match key {
        b"resourceSpans" | b"resource_spans" | b"batches" => {
            elements(json, |json| resource(json, known, each))
        }
        b"trace" | b"result" if depth < 2 => request(json, depth + 1, known, each),
        _ => json.next_skip(),
    })
}

fn resource(
    json: &mut Jiter<'_>,
    known: &mut Attributes,
    each: &mut impl FnMut(Option<Span>),
) -> Walked {
    // The resource may come after its spans in the file. Such spans are kept in `early` until it is known.
    let (mut worker, mut early) = (None::<Worker>, Vec::new());
    let walked = members(json, |key, json| match key {
        b"resource" => members(json, |key, json| match key {
            b"attributes" => attributes(json, |key, value| {
                worker.get_or_insert_default().note(key, || unescaped(value))
            }),
            _ => json.next_skip(),
        }),
        b"scopeSpans" | b"scope_spans" | b"instrumentationLibrarySpans" => elements(json, |json| {
            members(json, |key, json| match key {
                b"spans" => elements(json, |json| {
                    span(json, known).map(|span| match &worker {
                        Some(worker) => each(span.map(|span| worker.sign(span))),
                        None => early.push(span),
                    })
                }),
                _ => json.next_skip(),
            })
        }),
        _ => json.next_skip(),
    });
    let worker = worker.unwrap_or_default();
    for span in early {
        each(span.map(|span| worker.sign(span)));
    }
    walked
}

fn span(json: &mut Jiter<'_>, known: &mut Attributes) -> Walked<Option<Span>> {
    let (mut span, mut verdict, mut times) = (Span::default(), Verdict::default(), [None; 2]);
    members(json, |key, json| {
        match key {
            b"traceId" | b"trace_id" => span.trace = id(json)?,
            b"spanId" | b"span_id" => span.id = id(json)?,
            b"parentSpanId" | b"parent_span_id" => span.parent = id(json)?,
            b"name" => span.name = scalar(json)?,
            b"startTimeUnixNano" | b"start_time_unix_nano" => times[0] = scaled(json, 0)?,
            b"endTimeUnixNano" | b"end_time_unix_nano" => times[1] = scaled(json, 0)?,
            b"attributes" => attributes(json, |key, value| {
                known.note(&mut span, &mut verdict, key, value, unescaped)
            })?,
            b"status" => members(json, |key, json| match key {
                b"code" => written(json)
                    .map(|code| verdict.failed |= code == b"2" || code.ends_with(b"ERROR")),
                b"message" => scalar(json).map(|message| verdict.message = message),
                _ => json.next_skip(),
            })?,
            b"events" => elements(json, |json| {
                members(json, |key, json| match key {
                    b"attributes" => attributes(json, |key, value| {
                        if key.starts_with(b"exception.") {
                            verdict.note_event(key, unescaped(value));
                        }
                    }),
                    _ => json.next_skip(),
                })
            })?,
            _ => json.next_skip()?,
        }
        Ok(())
    })?;
    Ok(timed(span, times.map(Option::unwrap_or_default), verdict))
}

/// Reads an id. Hex is lowercased so that equal ids match. Base64 is case-sensitive, so it is left alone.
fn id(json: &mut Jiter<'_>) -> Walked<Text> {
    let mut id = scalar(json)?;
    if id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        id.make_ascii_lowercase();
    }
    Ok(id)
}

/// Calls `each` with the raw bytes of every key and value, so that a large value such as a prompt is not
/// copied.
fn attributes(json: &mut Jiter<'_>, mut each: impl FnMut(&[u8], &[u8])) -> Walked {
    elements(json, |json| {
        let [mut name, mut value] = [&[][..]; 2];
        members(json, |key, json| match key {
            b"key" => written(json).map(|key| name = key),
            b"value" => members(json, |_, json| written(json).map(|text| value = text)),
            _ => json.next_skip(),
        })?;
        each(name, value);
        Ok(())
    })
}

/// Completes a span with its times and its verdict. A time of zero means a missing one, as in protobuf. A
/// span with no start cannot be drawn, and gives `None`.
pub(super) fn timed(span: Span, [start, end]: [i64; 2], verdict: Verdict) -> Option<Span> {
    let time = |nanos: i64| (nanos != 0).then(|| Time::from_nanos(nanos));
    Some(Span {
        from: Some(Format::Otlp),
        start: time(start)?,
        end: time(end),
        ..verdict.apply(span)
    })
}

/// The process that a span ran in.
#[derive(Default)]
pub(super) struct Worker {
    /// The value of each of [`Worker::KEYS`], in that order.
    values: [Text; 4],
    name: Text,
}

impl Worker {
    /// The key for the service's name, then the keys that can tell its processes apart, the best first.
    const KEYS: [&[u8]; 4] =
        [b"service.name", b"service.instance.id", b"k8s.pod.name", b"host.name"];

    pub fn note(&mut self, key: &[u8], value: impl FnOnce() -> Text) {
        let Some(index) = Self::KEYS.iter().position(|known| *known == key) else { return };
        // An SDK that was given no service name reports `unknown_service`, which is not worth showing.
        self.values[index] =
            Some(value()).filter(|it| !it.starts_with("unknown_service")).unwrap_or_default();
        let [service, others @ ..] = &self.values;
        let instance = others.iter().find(|it| !it.is_empty()).map_or("", Text::as_str);
        // A UUID is shortened to its end, because its start may be a timestamp that other instances share.
        let is_uuid = instance.len() >= 32
            && instance.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
        self.name =
            [service.as_str(), if is_uuid { &instance[instance.len() - 8..] } else { instance }]
                .join(" ")
                .trim()
                .into();
    }

    pub fn sign(&self, span: Span) -> Span {
        Span { worker: self.name.clone(), service: self.values[0].clone(), ..span }
    }
}
