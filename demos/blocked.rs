//! Branches that block the thread they share overlap only on paper, and fanview says so. Then
//! the cure: the same calls on the blocking pool. The work is simulated.

pub(crate) mod support;

use fanview::branch;
use support::Demo;

pub(crate) const ABOUT: &str = "A blocked thread, then its cure (simulated)";

pub(crate) async fn run(demo: Demo) -> anyhow::Result<()> {
    let length = demo.scaled(0.8);
    let blocking_call = move || std::thread::sleep(length);
    let queries = |name| fanview::fan_out(1..=6).name(name).label(|query| format!("query {query}"));

    let both = async {
        let stalling = queries("on the shared thread").run(async |_| {
            tokio::task::yield_now().await;
            blocking_call();
            anyhow::Ok(())
        });
        stalling.await?;
        let cured = queries("on the blocking pool").run(async |_| {
            branch::blocking(blocking_call).await;
            anyhow::Ok(())
        });
        cured.await
    };
    fanview::watch(both).name("blocked (simulated)").options(demo.watch).await?;
    Ok(())
}

fn main() -> std::process::ExitCode {
    support::main(ABOUT, run)
}
