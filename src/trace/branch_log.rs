//! Puts `tracing` events into the output of the branch that they happen in.

use std::fmt::{self, Write};

use futures::future::Either;
use tracing::field::Field;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

/// A layer that shows `tracing` events in their branch's pane. It filters nothing itself.
///
/// A program with no subscriber does not need it: [`watch`](crate::watch) then shows events
/// from `INFO` up.
///
/// ```
/// use tracing_subscriber::{filter::LevelFilter, prelude::*};
///
/// tracing_subscriber::registry()
///     .with(fanview::log_layer().with_filter(LevelFilter::DEBUG))
///     .init();
/// ```
pub fn log_layer() -> BranchLog {
    BranchLog(())
}

/// The layer that [`log_layer`] returns.
#[derive(Debug, Clone)]
pub struct BranchLog(());

impl<S: Subscriber> Layer<S> for BranchLog {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let Some(branch) = crate::branch::current() else {
            return;
        };
        let level = *event.metadata().level();
        let colour = match level {
            Level::ERROR => 31,
            Level::WARN => 33,
            Level::INFO => 32,
            _ => 90,
        };
        let mut line = format!("\x1b[{colour}m{level}\x1b[0m");
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            match field.name() {
                "message" => write!(line, " {value:?}"),
                name => write!(line, " {name}={value:?}"),
            }
            .ok();
        });
        line.push('\n');
        branch.write(&line);
    }
}

/// Gives `future` a subscriber if it has none. The global one is left for the program to set.
pub(crate) fn with_branch_logs<F: Future>(future: F) -> impl Future<Output = F::Output> {
    if tracing::dispatcher::get_default(tracing::Dispatch::is::<NoSubscriber>) {
        let shown =
            |metadata: &Metadata<'_>| metadata.is_event() && *metadata.level() <= Level::INFO;
        Either::Left(future.with_subscriber(
            tracing_subscriber::registry().with(log_layer()).with(filter_fn(shown)),
        ))
    } else {
        Either::Right(future)
    }
}
