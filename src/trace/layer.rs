//! Reports `tracing` spans as they open and close.

use std::fmt::{Debug, Write};
use std::sync::atomic::{AtomicU64, Ordering};

use compact_str::{ToCompactString, format_compact};
use parking_lot::RwLock;
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use super::attributes::{counter, is_secret};
use super::install::HAS_LAYER;
use crate::event::{self, Format, Kind, Sink, Span, SpanRetry, Text, Time};

/// When a span has no label, at most this many bytes of its first field are added to its name.
const LONGEST_DETAIL: usize = 80;

/// Spawned tasks belong to no branch, so their spans go to the watch that began first.
static WATCHING: RwLock<Option<Sink>> = RwLock::new(None);

/// While this guard lives, spans outside any branch go to the sink that was claimed. Only one can exist.
pub(crate) struct SpanSink(());

impl SpanSink {
    pub fn claim(sink: &Sink) -> Option<Self> {
        let mut watching = WATCHING.write();
        watching.is_none().then(|| {
            *watching = Some(sink.clone());
            Self(())
        })
    }
}

impl Drop for SpanSink {
    fn drop(&mut self) {
        *WATCHING.write() = None;
    }
}

/// A layer that shows spans from `INFO` up as lanes, while [`watch`](crate::watch) or
/// [`watch_spans`](crate::watch_spans) is on. Its filter affects no other layer.
///
/// | Field | Becomes |
/// |---|---|
/// | `label` or `otel.name` on a span | its label; otherwise its name, and its first field that is no struct and not named like a secret |
/// | `error` on a span, or an `ERROR` event in it | its failure |
/// | `retry` on an event, with `backoff_ms` | a retry, with that value as the reason |
/// | `counter.NAME`, `gen_ai.usage.input_tokens` and the like | a counter |
///
/// ```
/// use tracing_subscriber::prelude::*;
///
/// tracing_subscriber::registry().with(fanview::span_layer()).init();
/// ```
pub fn span_layer<S: Subscriber + for<'a> LookupSpan<'a>>() -> impl Layer<S> {
    HAS_LAYER.store(true, Ordering::Relaxed);
    lanes_layer()
}

pub(super) fn lanes_layer<S: Subscriber + for<'a> LookupSpan<'a>>() -> impl Layer<S> {
    let is_news = |field: Field| field.name() == "retry" || counter(field.name()).is_some();
    SpanLanes.with_filter(filter_fn(move |metadata: &Metadata<'_>| {
        if metadata.is_span() {
            // The runtime's own steps have lanes already.
            *metadata.level() <= Level::INFO && !metadata.target().starts_with("fanview::")
        } else {
            *metadata.level() == Level::ERROR || metadata.fields().iter().any(is_news)
        }
    }))
}

struct SpanLanes;

/// Kept with the span while it is open.
struct Open {
    span: Box<Span>,
    sink: Sink,
}

impl Open {
    fn send(&self, t: Time) {
        self.sink.emit_all([event::Event { t, kind: Kind::Span(self.span.clone()) }]);
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for SpanLanes {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        // Spans get ids from this counter, because `tracing` reuses its own ids.
        static NEXT: AtomicU64 = AtomicU64::new(1);

        let branch = crate::branch::current();
        let sink =
            branch.as_ref().map(|branch| branch.sink().clone()).or_else(|| WATCHING.read().clone());
        let (Some(sink), Some(current)) = (sink, context.span(id)) else { return };
        let inside = branch.and_then(|branch| branch.id());
        // If a branch began between the parent span and this span, the branch is the parent instead.
        let parent = current.parent().and_then(|parent| {
            let extensions = parent.extensions();
            extensions
                .get::<Open>()
                .filter(|open| inside.is_none() || open.span.inside == inside)
                .map(|open| open.span.id.clone())
        });
        let (id, name) = (
            NEXT.fetch_add(1, Ordering::Relaxed).to_compact_string(),
            attributes.metadata().name(),
        );
        let mut span = Box::new(Span {
            from: Some(Format::Tracing),
            id,
            parent: parent.unwrap_or_default(),
            name: name.into(),
            start: sink.now(),
            inside,
            ..Span::default()
        });
        let mut fields =
            Fields { wants_detail: true, is_step: name == "task.step", ..Fields::new(&mut span) };
        attributes.record(&mut fields);
        sink.emit_all([event::Event { t: span.start, kind: Kind::Span(span.clone()) }]);
        current.extensions_mut().replace(Open { span, sink });
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        if let Some(span) = context.span(id)
            && let Some(open) = span.extensions_mut().get_mut::<Open>()
        {
            values.record(&mut Fields::new(&mut open.span));
            // An event at exactly the span's start marks its opening, so an update must be at least 1 µs
            // later.
            open.send(open.sink.now().max(open.span.start + Time::from_micros(1)));
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let Some(span) = context.event_span(event) else { return };
        // Formatting a field may run code that uses this span, so the span is locked only afterwards, to
        // avoid a deadlock.
        let mut said = Span::default();
        let mut fields = Fields::new(&mut said);
        event.record(&mut fields);
        let Fields { message, retry, backoff, .. } = fields;
        let mut extensions = span.extensions_mut();
        let Some(open) = extensions.get_mut::<Open>() else { return };
        if let Some(reason) = retry {
            let reason = if reason == "true" || reason.parse::<u32>().is_ok() {
                said.error.unwrap_or(message)
            } else {
                reason
            };
            let t = open.sink.now();
            open.span.retries.push(SpanRetry { t, backoff, reason });
            open.span.error = None;
            open.send(t);
        } else if *event.metadata().level() == Level::ERROR {
            open.span.error = Some(said.error.unwrap_or(message));
        }
        for (name, amount) in said.counters {
            *open.span.counters.entry(name).or_default() += amount;
        }
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        if let Some(Open { mut span, sink }) =
            context.span(&id).and_then(|span| span.extensions_mut().remove())
        {
            let t = sink.now();
            span.end = Some(t);
            sink.emit_all([event::Event { t, kind: Kind::Span(span) }]);
        }
    }
}

struct Fields<'a> {
    span: &'a mut Span,
    wants_detail: bool,
    /// Whether the span is a step of swiftide-tasks, whose `branch` field says which lane it belongs to.
    is_step: bool,
    message: Text,
    retry: Option<Text>,
    backoff: Time,
}

impl<'a> Fields<'a> {
    fn new(span: &'a mut Span) -> Self {
        Self {
            span,
            wants_detail: false,
            is_step: false,
            message: Text::default(),
            retry: None,
            backoff: Time::ZERO,
        }
    }
}

/// Stops formatting at the limit, since an argument can be a whole document.
struct Short<'a>(&'a mut Text, usize);

impl Write for Short<'_> {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        let room = self.1.saturating_sub(self.0.len());
        self.0.push_str(&text[..text.floor_char_boundary(room)]);
        if text.len() > room { Err(std::fmt::Error) } else { Ok(()) }
    }
}

impl Visit for Fields<'_> {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        let text = || format_compact!("{value:?}");
        let number = || text().parse().ok().filter(|number: &f64| number.is_finite());
        match field.name() {
            "branch" if self.is_step => self.span.part_of = format_compact!("branch {value:?}"),
            "node" if self.is_step => self.span.name = format_compact!("node {value:?}"),
            "label" | "otel.name" => (self.span.name, self.wants_detail) = (text(), false),
            "error" | "exception.message" => {
                self.span.error = Some(text()).filter(|error| error != "false")
            }
            "message" => self.message = text(),
            "retry" => self.retry = Some(text()).filter(|retry| retry != "false"),
            "backoff_ms" => self.backoff = Time::from_secs(number().unwrap_or(0.0).max(0.0) / 1e3),
            name if let Some(name) = counter(name) => {
                self.span.counters.extend(number().map(|amount| (name.into(), amount)))
            }
            name if self.wants_detail && name != "self" && !is_secret(name) => {
                let bare = self.span.name.len();
                write!(Short(&mut self.span.name, bare + LONGEST_DETAIL), " {value:?}").ok();
                // A struct makes a poor label, and may hold anything.
                self.wants_detail = self.span.name.as_bytes()[bare..].contains(&b'{');
                if self.wants_detail {
                    self.span.name.truncate(bare);
                }
            }
            _ => {}
        }
    }
}
