//! Ten thousand branches, 500 at a time. A few retry and one drags on, and the dashboard brings
//! those to the top. The work is simulated.

pub(crate) mod support;

use fanview::{Retry, branch};
use support::Demo;

pub(crate) const ABOUT: &str = "10,000 branches, and one is stuck (simulated)";

pub(crate) async fn run(demo: Demo) -> anyhow::Result<()> {
    let shards = fanview::fan_out(1..=10_000)
        .name("index")
        .label(|shard| format!("shard-{shard}"))
        .limit(500)
        .retry(Retry::exponential(3).backoff(demo.scaled(0.8)))
        .run(async |shard| {
            let mut random = fastrand::Rng::with_seed(shard);
            demo.simulate(if shard == 2417 { 14.0 } else { 0.3 + 0.7 * random.f64() }).await;
            anyhow::ensure!(shard % 1250 != 700 || branch::attempt() > 1, "connection reset");
            branch::count("rows", random.u32(800..1200));
            Ok(())
        });
    fanview::watch(shards).name("swarm (simulated)").options(demo.watch.clone()).await?;
    Ok(())
}

fn main() -> std::process::ExitCode {
    support::main(ABOUT, run)
}
