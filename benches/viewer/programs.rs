//! Programs that embed the dashboard.

use std::time::Duration;

use fanview::{Run, branch};

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(future)
}

async fn print(bytes: usize, text: &str) {
    for _ in 0..bytes / text.len() {
        branch::write(text);
        tokio::task::yield_now().await;
    }
}

pub fn run(program: &str) {
    if let Some(shaped) = program.strip_prefix("shape ") {
        return block_on(crate::shapes::run(shaped));
    }
    let lines =
        "\x1b[32m   Compiling\x1b[0m a crate with a name of the usual length v1.2.3\n".repeat(64);
    let branches = match program {
        "sleep" => 500,
        "flood" => 4,
        _ => program.rsplit(' ').next().unwrap().parse().unwrap_or(1),
    };
    let work = fanview::fan_out(0..branches).limit(500).run(async |_| {
        match program {
            "sleep" => tokio::time::sleep(Duration::from_secs(600)).await,
            "flood" => print(usize::MAX, &lines).await,
            "one line of 50 MB" => print(50_000_000, &"x".repeat(50_000)).await,
            _ => print((256 << 20) / branches, &lines).await,
        }
        anyhow::Ok(())
    });
    let watched = fanview::watch(work).keep_open();
    block_on(if program.starts_with("recorded") { watched.record("/dev/null") } else { watched })
        .ok();
}

/// The same 64 sleeps, on the real clock.
pub fn naps(limit: usize) -> Run {
    let naps = fanview::fan_out(0..64).limit(limit).run(async |seed| {
        tokio::time::sleep(Duration::from_millis(fastrand::Rng::with_seed(seed).u64(20..200)))
            .await;
        anyhow::Ok(())
    });
    block_on(fanview::capture(naps)).1
}
