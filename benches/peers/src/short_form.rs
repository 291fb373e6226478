//! Branches that yield once, with and without a recording.

use std::convert::Infallible;
use std::hint::black_box;

use futures::TryStreamExt;
use futures::stream::FuturesUnordered;
use tracing::Instrument;
use tracing_chrome::{ChromeLayerBuilder, TraceStyle};
use tracing_subscriber::layer::SubscriberExt;

use crate::timing::Contender;
use crate::waiting::Yield;

pub async fn work(n: u64, how: Yield) -> Result<u64, Infallible> {
    how.once().await;
    Ok(black_box(n + 1))
}

fn check(results: Vec<u64>, width: u64) {
    assert_eq!(results.iter().sum::<u64>(), width * (width + 1) / 2);
}

async fn unordered(
    branches: impl Iterator<Item: Future<Output = Result<u64, Infallible>>>,
) -> Vec<u64> {
    let Ok(results) = branches.collect::<FuturesUnordered<_>>().try_collect().await;
    results
}

pub fn unwatched(width: u64, how: Yield) -> Contender {
    Contender::new("fanview", width, async move || {
        check(fanview::fan_out(0..width).run(|n| work(n, how)).await.unwrap(), width);
    })
}

pub fn futures_unordered(width: u64, how: Yield) -> Contender {
    Contender::new("`FuturesUnordered`", width, async move || {
        check(unordered((0..width).map(|n| work(n, how))).await, width);
    })
}

/// Each call of `record` writes a new file, and has flushed it when it returns.
fn to_a_file(
    name: &'static str,
    width: u64,
    record: impl AsyncFn(&std::path::Path) -> Vec<u64> + 'static,
) -> Contender {
    let folder = tempfile::tempdir().unwrap();
    Contender::new(name, width, async move || {
        let path = folder.path().join("run");
        check(record(&path).await, width);
        assert!(path.metadata().unwrap().len() > 50 * width);
        std::fs::remove_file(path).unwrap();
    })
}

pub fn recorded(width: u64, how: Yield) -> Contender {
    to_a_file("fanview", width, async move |path| {
        let run = fanview::fan_out(0..width).run(|n| work(n, how));
        fanview::watch(run).record(path).quiet().await.unwrap()
    })
}

pub fn spans(width: u64, how: Yield) -> Contender {
    to_a_file("fanview", width, async move |path| {
        let subscribed = tracing::subscriber::set_default(
            tracing_subscriber::registry().with(fanview::span_layer()),
        );
        let run = async {
            let branches =
                (0..width).map(|n| work(n, how).instrument(tracing::info_span!("branch", n)));
            Ok::<_, Infallible>(unordered(branches).await)
        };
        let results = fanview::watch(run).record(path).quiet().await.unwrap();
        drop(subscribed);
        tracing::callsite::rebuild_interest_cache();
        results
    })
}

pub fn tracing_chrome(width: u64, how: Yield) -> Contender {
    to_a_file("tracing-chrome", width, async move |path| {
        let builder = ChromeLayerBuilder::new().trace_style(TraceStyle::Async);
        let (layer, _flush_on_drop) = builder.include_args(true).file(path).build();
        let subscribed =
            tracing::subscriber::set_default(tracing_subscriber::registry().with(layer));
        let results = unordered(
            (0..width).map(|n| work(n, how).instrument(tracing::info_span!("branch", n))),
        )
        .await;
        drop(subscribed);
        // Otherwise fanview's spans stay switched on for a subscriber that is gone.
        tracing::callsite::rebuild_interest_cache();
        results
    })
}
