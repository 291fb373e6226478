//! The `tracing` layer.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use fanview::Run;
use serde_json::json;
use tokio::time::sleep;
use tracing::instrument;
use tracing::instrument::WithSubscriber;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::figures::assert_like;
use crate::support::{assert_has, screen};

async fn traced(work: impl Future) -> Run {
    fanview::capture(work)
        .with_subscriber(tracing_subscriber::registry().with(fanview::span_layer()))
        .await
        .1
}

#[instrument(err)]
async fn fetch(seconds: u64) -> Result<(), &'static str> {
    sleep(Duration::from_secs(seconds)).await;
    if seconds == 2 {
        tracing::debug!(retry = "HTTP 429", backoff_ms = 1000);
        sleep(Duration::from_secs(2)).await;
    }
    tracing::trace!(counter.bytes = 10);
    if seconds == 3 { Err("not found") } else { Ok(()) }
}

#[tokio::test(start_paused = true)]
async fn join_all_over_instrumented_functions_is_a_fan_out_with_errors_retries_and_counters() {
    let run = traced(futures::future::join_all([1, 2, 3].map(fetch))).await;
    let want = json!({"wall": 4, "work": 7, "retries": 1, "counters": {"bytes": 30}, "branches": {"ok": 2, "failed": 1}, "fan_outs": [{"branches": 3}]});
    assert_like(&want, &json!(run.figures()), "");
    assert_has(&screen(&run, "j j"), &["✓ fetch 1", "✗ fetch 3", "not found", "HTTP 429"]);
}

#[tokio::test(start_paused = true)]
async fn the_runtimes_branches_do_not_show_twice_and_spans_nest_under_them() {
    let run = traced(fanview::fan_out([1, 4]).run(fetch)).await;
    let want = json!({"work": 5, "branches": {"total": 4}, "fan_outs": [{"branches": 2, "inferred": false}], "critical_path": [{"label": "#1"}, {"label": "fetch 4"}]});
    assert_like(&want, &json!(run.figures()), "");
}

#[tokio::test(start_paused = true)]
async fn a_secret_or_a_struct_does_not_become_a_label() {
    let run = traced(async {
        let client = std::panic::Location::caller();
        let _span = tracing::info_span!(
            "call",
            ?client,
            apiKey = "hunter2",
            tokens = "hunter2",
            city = "Oslo"
        );
        sleep(Duration::from_secs(1)).await;
    });
    assert_has(&screen(&run.await, ""), &["✓ call Oslo "]);
}

#[tokio::test(start_paused = true)]
async fn a_label_can_be_given_or_recorded_later() {
    let run = traced(async {
        let span = tracing::info_span!("job", secret = "hidden", label = tracing::field::Empty);
        span.record("label", "nightly export");
        sleep(Duration::from_secs(1)).await;
    });
    assert_has(&screen(&run.await, ""), &["✓ nightly export"]);
}

#[test]
fn it_filters_for_itself_only() {
    struct Counting(&'static AtomicUsize);

    impl<S: tracing::Subscriber> Layer<S> for Counting {
        fn on_event(&self, _: &tracing::Event<'_>, _: Context<'_, S>) {
            self.0.fetch_add(1, Ordering::Relaxed);
        }
    }

    static SEEN: AtomicUsize = AtomicUsize::new(0);
    let subscriber =
        tracing_subscriber::registry().with(fanview::span_layer()).with(Counting(&SEEN));
    tracing::subscriber::with_default(subscriber, || tracing::trace!("of no interest to fanview"));
    assert_eq!(SEEN.load(Ordering::Relaxed), 1);
}

#[test]
fn one_line_shows_the_spans_of_a_join_set_while_they_run() {
    for quits in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let mut program = crate::programs::start("spans", &folder.path().join("cue"));
        assert_has(&program.expect("3 running"), &["● lane 1", "● lane 3", "3 branches, inferred"]);
        if quits {
            program.press("q");
        } else {
            std::fs::write(folder.path().join("cue"), "").unwrap();
        }
        assert_eq!(program.finish(), if quits { 130 } else { 0 });
        assert_eq!(program.text().contains("3 branches: 3 ok"), !quits);
    }
}

#[test]
fn a_subscriber_that_is_set_up_later_does_not_panic_and_is_told_what_to_add() {
    let mut program = crate::programs::start("spans and a subscriber", "".as_ref());
    assert_eq!(program.finish(), 0);
    assert_has(&program.text(), &["its own log", "sees no spans"]);
}

#[test]
fn recording_a_field_does_not_start_a_span_again() {
    let mut program = crate::programs::start("records a field", "".as_ref());
    assert_eq!(program.finish(), 0);
    assert_eq!(program.text().matches("started").count(), 1, "{}", program.text());
}
