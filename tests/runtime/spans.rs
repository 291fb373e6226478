//! Steps as `tracing` spans.

use std::fmt::{Debug, Write};

use fanview::fan_out;
use tracing::field::Field;
use tracing::span::{Attributes, Id};
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

use crate::support::{Diamond, Notes, completed, parallel};

/// Notes, for each event, the spans around it.
struct Surroundings(Notes);

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Surroundings {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut text = attributes.metadata().target().to_owned();
        attributes.record(&mut |field: &Field, value: &dyn Debug| {
            write!(text, " {field}={value:?}").unwrap();
        });
        context.span(id).unwrap().extensions_mut().insert(text);
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        for span in context.event_scope(event).into_iter().flatten() {
            self.0.add(span.extensions().get::<String>().unwrap());
        }
    }
}

#[tokio::test]
async fn an_event_in_a_step_lies_in_that_steps_span_and_its_parents() {
    let notes = Notes::default();
    // With a single subscriber, `tracing` would cache the lack of one on other tests' threads.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let subscriber = tracing_subscriber::registry().with(Surroundings(notes.clone()));
    let _guard = tracing::subscriber::set_default(subscriber);
    let mut graph = Diamond::new();
    let work = graph.last_node("work", |n| async move {
        let inner = fan_out([n]).name("inner").spawned().run(|n| async move {
            tracing::info!("here");
            anyhow::Ok(n)
        });
        Ok(inner.await?[0])
    });

    assert_eq!(completed(graph.fan_out(work, parallel).run([1]).await), [1]);
    assert_eq!(
        notes.all(),
        [r#"fanview::step node="inner" branch=0"#, r#"fanview::step node="work" branch=0"#]
    );
}
