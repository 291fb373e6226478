//! Programs that embed the dashboard. A test runs one by starting this binary again.

use std::time::Duration;

use fanview::CancellationToken;
use futures::FutureExt;
use tokio::time::sleep;

use crate::pty::{Pty, command};

/// `file` is a path that the program and its test both know.
pub fn start(name: &str, file: &std::path::Path) -> Pty {
    let mut command = command(
        std::env::current_exe().unwrap(),
        &["--exact", "programs::program", "--ignored", "--nocapture", "--quiet"],
    );
    command.env("PROGRAM", name);
    command.env("PROGRAM_FILE", file);
    Pty::spawn(command, 100, 30)
}

fn file() -> std::path::PathBuf {
    std::env::var_os("PROGRAM_FILE").unwrap().into()
}

/// Lets the test say when to go on, by making the file.
async fn cue() {
    while !file().exists() {
        sleep(Duration::from_millis(5)).await;
    }
}

async fn lanes(work: impl AsyncFn(u32)) -> Result<usize, fanview::NodeError> {
    let lanes = fanview::fan_out(1..=3).label(|number| format!("lane-{number}")).keep_going();
    let results = lanes.run(async |number| {
        work(number).await;
        anyhow::Ok(())
    });
    Ok(results.await.unwrap().iter().filter(|result| result.is_ok()).count())
}

#[tokio::test]
#[ignore = "other tests run it in a terminal"]
async fn program() {
    let Ok(name) = std::env::var("PROGRAM") else {
        return;
    };
    let result = match name.as_str() {
        "inline" => fanview::watch(lanes(async |_| cue().await)).inline().await,
        "flood" => {
            let flood = fanview::fan_out(0..34_000).limit(100).run(|_| async {
                sleep(Duration::from_millis(1)).await;
                anyhow::Ok(())
            });
            fanview::watch(async { flood.await.map(|done| done.len()) })
                .record(file())
                .keep_open()
                .await
        }
        "cleans up" => {
            let token = CancellationToken::new();
            let work = lanes(async |_| token.cancelled().await);
            fanview::watch(async { futures::join!(work, cue()).0 })
                .cancel_on_quit(token.clone())
                .await
        }
        "two at once" => {
            let (first, second) = futures::join!(
                fanview::watch(lanes(async |_| cue().await)),
                fanview::watch(lanes(async |_| ())).name("second")
            );
            first.and(second)
        }
        "spans" => {
            let _watching = fanview::watch_spans(fanview::WatchOptions::default()).unwrap();
            let spanned = |number| {
                tracing::Instrument::instrument(cue(), tracing::info_span!("lane", number))
            };
            Ok((1..=3).map(spanned).collect::<tokio::task::JoinSet<_>>().join_all().await.len())
        }
        "spans and a subscriber" => {
            let _watching = fanview::watch_spans(fanview::WatchOptions::default()).unwrap();
            tracing_subscriber::fmt().init();
            tracing::info_span!("lane").in_scope(|| tracing::info!("its own log"));
            Ok(0)
        }
        "records a field" => {
            let mut options = fanview::WatchOptions::default();
            options.plain = true;
            let _watching = fanview::watch_spans(options).unwrap();
            tracing::info_span!("lane", later = tracing::field::Empty).record("later", 1);
            Ok(0)
        }
        "panics outside" => {
            fanview::watch(lanes(async |_| cue().await).map(|_| panic!("the program broke"))).await
        }
        name => fanview::watch(lanes(async |number| misbehave(name, number).await)).await,
    };
    println!("returned {result:?}");
    if name == "lingers" {
        sleep(Duration::from_secs(600)).await;
    }
    std::process::exit(0);
}

async fn misbehave(name: &str, number: u32) {
    match name {
        "prints" => {
            println!("out {number}");
            eprintln!("err {number}");
            tracing::info!("traced {number}");
        }
        "panics" => assert!(number != 2, "lane two broke"),
        "blocks" => std::thread::sleep(Duration::from_secs(600)),
        "blocks later" => {
            tokio::task::yield_now().await;
            std::thread::sleep(Duration::from_secs(600));
        }
        "exits" => {
            cue().await;
            std::process::exit(7);
        }
        _ => {}
    }
    cue().await;
}
