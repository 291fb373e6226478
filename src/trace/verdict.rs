//! How a span ended and why, from whatever its status, attributes and events say.

use compact_str::format_compact;

use crate::event::{Span, Text};

const LONGEST_REASON: usize = 1 << 10;
const LONGEST_DETAILS: usize = 16 << 10;

/// Collects what a span's status, attributes and events say. They can come in any order, so `apply` is called
/// only once the whole span has been read.
#[derive(Default)]
pub(crate) struct Verdict {
    pub failed: bool,
    /// The message of the span's status, which is preferred to an exception's message.
    pub message: Text,
    /// The label that an attribute gives the span in place of its name.
    pub label: Text,
    exception: Text,
    /// The type of the error.
    kind: Text,
    http_status: Text,
    traceback: Text,
}

impl Verdict {
    pub(super) fn wants(key: &str) -> bool {
        let mut probe = Self::default();
        ["error", "otel.status_code"].contains(&key) || probe.field(key.as_bytes()).is_some()
    }

    /// Takes an attribute of the span itself.
    pub(super) fn note(&mut self, key: &[u8], value: Text) {
        match key {
            b"error" => self.failed |= value == "true",
            b"otel.status_code" => self.failed |= value == "ERROR",
            _ => {
                // OpenTelemetry's conventions allow `error.type` only on a span that failed.
                self.failed |= key == b"error.type" && !value.is_empty();
                self.note_event(key, value);
            }
        }
    }

    /// Takes an attribute of one of the span's events. An exception alone does not fail the span, since it
    /// may have been handled.
    pub fn note_event(&mut self, key: &[u8], value: Text) {
        if let Some(field) = self.field(key).filter(|_| !value.is_empty()) {
            *field = value;
        }
    }

    pub fn field(&mut self, key: &[u8]) -> Option<&mut Text> {
        Some(match key {
            b"otel.status_description" => &mut self.message,
            b"exception.message" | b"error.message" | b"error.object" => &mut self.exception,
            b"exception.type" | b"error.type" | b"error.kind" => &mut self.kind,
            b"http.response.status_code" | b"http.status_code" => &mut self.http_status,
            b"exception.stacktrace" | b"error.stack" | b"stack" => &mut self.traceback,
            _ => return None,
        })
    }

    /// Gives the span its label and its ending.
    pub fn apply(self, mut span: Span) -> Span {
        if !self.label.is_empty() {
            span.name.clone_from(&self.label);
        }
        if !self.failed {
            return span;
        }
        let message = if self.message.is_empty() { &self.exception } else { &self.message };
        let (line, kind) = (point_of(message), self.kind.rsplit('.').next().unwrap_or_default());
        let named = line.split([':', '(']).next().unwrap_or_default();
        span.cancelled = [kind, named].iter().any(|name| name.ends_with("CancelledError"));
        let status = Some(&self.http_status).filter(|status| status.starts_with(['4', '5']));
        let is_told =
            |word: &str| line.contains(word) || status.is_some_and(|status| status == word);
        let lead = match status.filter(|status| !line.contains(status.as_str())) {
            Some(status) => format_compact!("HTTP {status}"),
            None if is_told(kind) || kind == "_OTHER" => Text::default(),
            None => kind.into(),
        };
        let between = if lead.is_empty() || line.is_empty() { "" } else { ": " };
        span.error =
            (!span.cancelled).then(|| cut(&format!("{lead}{between}{line}"), LONGEST_REASON));
        let details = if self.traceback.is_empty() && line != message.trim() {
            message
        } else {
            &self.traceback
        };
        span.details = cut(details, LONGEST_DETAILS);
        span
    }
}

/// The one line of a message that says what went wrong, without the traceback that often comes with it.
fn point_of(message: &str) -> &str {
    let (before, traceback) =
        message.split_once("Traceback (most recent call last)").unwrap_or((message, ""));
    let is_said = |line: &&str| !line.trim().is_empty();
    before
        .lines()
        .find(is_said)
        .or_else(|| traceback.lines().rfind(is_said))
        .unwrap_or_default()
        .trim()
}

fn cut(text: &str, most: usize) -> Text {
    text[..text.floor_char_boundary(most)].into()
}
