//! The first branch to fail fails the run, and the rest are cancelled. The work is simulated.

pub(crate) mod support;

use fanview::branch;
use support::Demo;

pub(crate) const ABOUT: &str = "One failure cancels the rest (simulated)";

const SUITES: [(&str, f64); 10] = [
    ("lint", 1.1),
    ("unit", 2.3),
    ("database", 6.0),
    ("browser", 7.5),
    ("payments", 3.4),
    ("search", 5.2),
    ("email", 1.6),
    ("upgrade", 6.4),
    ("load", 8.0),
    ("docs", 2.0),
];

pub(crate) async fn run(demo: Demo) -> anyhow::Result<()> {
    let suites = fanview::fan_out(SUITES).name("test").label(|(name, _)| *name).limit(6).run(
        async |(name, seconds)| {
            branch::log(format_args!("running the {name} tests"));
            demo.simulate(seconds).await;
            if name == "payments" {
                branch::log("refund_is_idempotent ... \x1b[31mFAILED\x1b[0m");
                anyhow::bail!("expected 1 refund, found 2");
            }
            Ok(())
        },
    );
    fanview::watch(suites).name("fail fast (simulated)").options(demo.watch.clone()).await?;
    Ok(())
}

fn main() -> std::process::ExitCode {
    support::main(ABOUT, run)
}
