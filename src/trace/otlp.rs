//! OTLP as JSON, as real files have it, and what its attributes mean in any encoding.

use jiter::Jiter;

use super::json::{Walked, documents, elements, members, scalar, scaled};
use crate::event::{Span, Text, Time};

/// `each` gets `None` for a span with no start.
pub(super) fn read(text: &str, each: &mut impl FnMut(Option<Span>)) -> Option<String> {
    documents(text, |json| elements(json, |json| request(json, 0, each)))
}

fn request(json: &mut Jiter<'_>, depth: u8, each: &mut impl FnMut(Option<Span>)) -> Walked {
    members(json, |key, json| match key {
        b"resourceSpans" | b"resource_spans" | b"batches" => {
            elements(json, |json| resource(json, each))
        }
        b"trace" | b"result" if depth < 2 => request(json, depth + 1, each),
        _ => json.next_skip(),
    })
}

fn resource(json: &mut Jiter<'_>, each: &mut impl FnMut(Option<Span>)) -> Walked {
    let (mut worker, mut spans) = (Worker::default(), Vec::new());
    let walked = members(json, |key, json| match key {
        b"resource" => members(json, |key, json| match key {
            b"attributes" => attributes(json, Worker::wants, |key, value| worker.note(key, value)),
            _ => json.next_skip(),
        }),
        b"scopeSpans" | b"scope_spans" | b"instrumentationLibrarySpans" => elements(json, |json| {
            members(json, |key, json| match key {
                b"spans" => elements(json, |json| span(json).map(|span| spans.push(span))),
                _ => json.next_skip(),
            })
        }),
        _ => json.next_skip(),
    });
    let worker = worker.name();
    for span in spans {
        each(span.map(|span| Span { worker: worker.clone(), ..span }));
    }
    walked
}

fn span(json: &mut Jiter<'_>) -> Walked<Option<Span>> {
    let (mut span, mut verdict, mut times) = (Span::default(), Verdict::default(), [None; 2]);
    members(json, |key, json| {
        match key {
            b"traceId" | b"trace_id" => span.trace = scalar(json)?,
            b"spanId" | b"span_id" => span.id = scalar(json)?,
            b"parentSpanId" | b"parent_span_id" => span.parent = scalar(json)?,
            b"name" => span.name = scalar(json)?,
            b"startTimeUnixNano" | b"start_time_unix_nano" => times[0] = scaled(json, 0)?,
            b"endTimeUnixNano" | b"end_time_unix_nano" => times[1] = scaled(json, 0)?,
            b"attributes" => attributes(
                json,
                |key| token_counter(key).is_some(),
                |key, value| count(&mut span, key, &value),
            )?,
            b"status" => {
                members(json, |key, json| scalar(json).map(|value| verdict.note(key, value)))?
            }
            b"events" => elements(json, |json| {
                members(json, |key, json| match key {
                    b"attributes" => attributes(
                        json,
                        |key| key == "exception.message",
                        |key, value| verdict.note(key.as_bytes(), value),
                    ),
                    _ => json.next_skip(),
                })
            })?,
            _ => json.next_skip()?,
        }
        Ok(())
    })?;
    Ok(timed(span, times.map(Option::unwrap_or_default), verdict))
}

/// Values that are not `wanted`, such as whole prompts, are passed over without being copied.
fn attributes(
    json: &mut Jiter<'_>,
    wanted: impl Fn(&str) -> bool,
    mut each: impl FnMut(&str, Text),
) -> Walked {
    elements(json, |json| {
        let (mut name, mut value, mut is_wanted) = (Text::default(), Text::default(), true);
        members(json, |key, json| match key {
            b"key" if json.peek()? == jiter::Peek::String => json.known_str().map(|key| {
                is_wanted = wanted(key);
                name.push_str(if is_wanted { key } else { "" });
            }),
            b"value" if is_wanted => members(json, |_, json| scalar(json).map(|text| value = text)),
            _ => json.next_skip(),
        })?;
        if !name.is_empty() {
            each(&name, value);
        }
        Ok(())
    })
}

/// Zero is how protobuf leaves a time out. A span with no start is nothing to draw.
pub(super) fn timed(span: Span, [start, end]: [i64; 2], verdict: Verdict) -> Option<Span> {
    let time = |nanos: i64| (nanos != 0).then(|| Time::from_nanos(nanos));
    Some(Span { start: time(start)?, end: time(end), error: verdict.error(), ..span })
}

/// Cached and reasoning tokens are inside these already.
pub(super) fn token_counter(key: &str) -> Option<&'static str> {
    match key {
        "gen_ai.usage.input_tokens" | "gen_ai.usage.prompt_tokens" | "llm.token_count.prompt" => {
            Some(TOKENS[0])
        }
        "gen_ai.usage.output_tokens"
        | "gen_ai.usage.completion_tokens"
        | "llm.token_count.completion" => Some(TOKENS[1]),
        _ => None,
    }
}

pub(super) const TOKENS: [&str; 2] = ["input tokens", "output tokens"];

/// A span that gives a count under two conventions has it once.
pub(super) fn count(span: &mut Span, key: &str, value: &str) {
    if let (Some(name), Some(amount)) =
        (token_counter(key), value.parse().ok().filter(|amount: &f64| amount.is_finite()))
    {
        span.counters.insert(name.into(), amount);
    }
}

/// Whether a span failed, and why.
#[derive(Default)]
pub(super) struct Verdict {
    pub failed: bool,
    pub message: Text,
}

impl Verdict {
    pub fn note(&mut self, key: &[u8], value: Text) {
        match key {
            b"code" => self.failed = ["2", "STATUS_CODE_ERROR", "ERROR"].contains(&value.as_str()),
            b"message" if !value.is_empty() => self.message = value,
            b"exception.message" if self.message.is_empty() => self.message = value,
            _ => {}
        }
    }

    pub fn error(self) -> Option<Text> {
        self.failed.then_some(self.message)
    }
}

/// The process that a span ran in.
#[derive(Default)]
pub(super) struct Worker([Text; 3]);

impl Worker {
    const KEYS: [&str; 3] = ["service.name", "service.instance.id", "host.name"];

    fn wants(key: &str) -> bool {
        Self::KEYS.contains(&key)
    }

    pub fn note(&mut self, key: &str, value: Text) {
        if let Some(index) = Self::KEYS.iter().position(|known| *known == key) {
            self.0[index] = value;
        }
    }

    /// Of an instance's id, which is often a UUID, the start is enough to tell it apart.
    pub fn name(&self) -> Text {
        let [service, instance, host] = &self.0;
        // What an SDK reports when it was given no name.
        let service = if service.starts_with("unknown_service") { "" } else { service };
        let instance = if instance.len() > 24 {
            &instance[..instance.floor_char_boundary(8)]
        } else {
            instance
        };
        let parts = [service, if instance.is_empty() { host } else { instance }];
        parts.join(" ").trim().into()
    }
}
