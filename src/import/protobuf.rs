//! The fields of OTLP's protobuf messages that fanview reads. Decoding skips all others.

use compact_str::ToCompactString;
use prost::Message;

use super::otlp::{Worker, timed};
use crate::event::{Span, Text};
use crate::trace::{Attributes, Verdict};

#[derive(Message)]
struct Request {
    #[prost(message, repeated, tag = "1")]
    resources: Vec<ResourceSpans>,
}

#[derive(Message)]
struct ResourceSpans {
    #[prost(message, tag = "1")]
    resource: Option<Resource>,
    #[prost(message, repeated, tag = "2")]
    scopes: Vec<ScopeSpans>,
}

#[derive(Message)]
struct Resource {
    #[prost(message, repeated, tag = "1")]
    attributes: Vec<Attribute>,
}

#[derive(Message)]
struct ScopeSpans {
    #[prost(message, repeated, tag = "2")]
    spans: Vec<SentSpan>,
}

#[derive(Message)]
struct SentSpan {
    #[prost(bytes, tag = "1")]
    trace: Vec<u8>,
    #[prost(bytes, tag = "2")]
    id: Vec<u8>,
    #[prost(bytes, tag = "4")]
    parent: Vec<u8>,
    #[prost(bytes, tag = "5")]
    name: Vec<u8>,
    #[prost(sfixed64, tag = "7")]
    start: i64,
    #[prost(sfixed64, tag = "8")]
    end: i64,
    #[prost(message, repeated, tag = "9")]
    attributes: Vec<Attribute>,
    #[prost(message, repeated, tag = "11")]
    events: Vec<SpanEvent>,
    #[prost(message, tag = "15")]
    status: Option<Status>,
}

#[derive(Message)]
struct SpanEvent {
    #[prost(message, repeated, tag = "3")]
    attributes: Vec<Attribute>,
}

/// A span's status. It also serves as the body of an error reply, whose `message` has the same tag.
#[derive(Message)]
struct Status {
    #[prost(bytes, tag = "2")]
    message: Vec<u8>,
    #[prost(int32, tag = "3")]
    code: i32,
}

#[derive(Message)]
struct Attribute {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(message, tag = "2")]
    value: Option<Value>,
}

#[derive(Message)]
struct Value {
    #[prost(bytes, optional, tag = "1")]
    text: Option<Vec<u8>>,
    #[prost(bool, optional, tag = "2")]
    flag: Option<bool>,
    #[prost(int64, optional, tag = "3")]
    integer: Option<i64>,
    #[prost(double, optional, tag = "4")]
    float: Option<f64>,
}

impl Attribute {
    fn text(&self) -> Text {
        match &self.value {
            Some(Value { text: Some(text), .. }) => Text::from_utf8_lossy(text),
            Some(Value { integer: Some(number), .. }) => number.to_compact_string(),
            Some(Value { float: Some(number), .. }) => number.to_compact_string(),
            Some(Value { flag: Some(flag), .. }) => flag.to_compact_string(),
            _ => Text::default(),
        }
    }
}

/// Writes an id in hex, as OTLP's JSON does, so that ids match when one trace arrives in both encodings.
fn hex(id: &[u8]) -> Text {
    id.iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}

pub(super) fn read(bytes: &[u8], each: &mut impl FnMut(Span)) -> Result<(), prost::DecodeError> {
    let mut known = Attributes::default();
    for ResourceSpans { resource, scopes } in Request::decode(bytes)?.resources {
        let mut worker = Worker::default();
        for attribute in resource.iter().flat_map(|resource| &resource.attributes) {
            worker.note(attribute.key.as_bytes(), || attribute.text());
        }
        for sent in scopes.into_iter().flat_map(|scope| scope.spans) {
            let (trace, id, parent) = (hex(&sent.trace), hex(&sent.id), hex(&sent.parent));
            let mut span = Span {
                trace,
                id,
                parent,
                name: Text::from_utf8_lossy(&sent.name),
                ..Span::default()
            };
            let status = sent.status.unwrap_or_default();
            let mut verdict = Verdict::default();
            (verdict.failed, verdict.message) =
                (status.code == 2, Text::from_utf8_lossy(&status.message));
            for attribute in &sent.attributes {
                let (key, value) = (attribute.key.as_bytes(), attribute.text());
                known.note(&mut span, &mut verdict, key, value.as_bytes(), Text::from_utf8_lossy);
            }
            for attribute in sent
                .events
                .iter()
                .flat_map(|event| &event.attributes)
                .filter(|attribute| attribute.key.starts_with("exception."))
            {
                verdict.note_event(attribute.key.as_bytes(), attribute.text());
            }
            timed(worker.sign(span), [sent.start, sent.end], verdict).map(&mut *each);
        }
    }
    Ok(())
}

pub(super) fn error_reply(message: &str) -> Vec<u8> {
    Status { message: message.into(), code: 0 }.encode_to_vec()
}
