//! The pictures in `screenshots/`, drawn from the recordings beside them.
//!
//! `UPDATE_SCREENSHOTS=1 cargo test --test viewer screenshots` makes them again.

use std::path::Path;

use fanview::Snapshot;

use crate::support::{open, secs};

#[test]
fn the_screenshots_are_current() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("screenshots");
    let [showcase, agents, flaky, flaky_again, blocked, build] =
        ["showcase", "agents", "flaky-api", "flaky-api-earlier", "blocked", "build"]
            .map(|name| open(folder.join(format!("logs/{name}.jsonl"))));
    let temporal = open(crate::support::fixture("temporal"));
    let pictures = [
        ("temporal", Snapshot::new(&temporal).size(120, 31)),
        ("build", Snapshot::new(&build).size(110, 34)),
        ("showcase", Snapshot::new(&showcase).size(100, 24)),
        ("agents", Snapshot::new(&agents).size(110, 34).at(secs(9.5)).keys("j")),
        ("problems", Snapshot::new(&flaky).size(110, 28).at(secs(8.2))),
        ("limit", Snapshot::new(&flaky).size(110, 24).at(secs(9.0))),
        ("slots", Snapshot::new(&flaky).size(110, 24).keys("v v")),
        ("why", Snapshot::new(&flaky).size(110, 40).keys("w")),
        ("branch", Snapshot::new(&agents).size(110, 14).keys("j Enter / a n s w e r Enter")),
        ("filter", Snapshot::new(&flaky).size(110, 24).keys("s / 4 2 9 Enter")),
        ("baseline", Snapshot::new(&flaky).size(110, 28).baseline(&flaky_again)),
        ("blocked", Snapshot::new(&blocked).size(110, 31)),
    ];
    let animation = ("story", Snapshot::new(&flaky).size(110, 32).animated_svg(secs(8.0)));
    for (name, picture) in
        pictures.map(|(name, snapshot)| (name, snapshot.svg())).into_iter().chain([animation])
    {
        let path = folder.join(name).with_extension("svg");
        if std::env::var_os("UPDATE_SCREENSHOTS").is_some() {
            std::fs::write(&path, &picture).unwrap();
        }
        let stale = "is stale. Run UPDATE_SCREENSHOTS=1 cargo test --test viewer screenshots";
        assert!(std::fs::read_to_string(&path).ok() == Some(picture), "{} {stale}", path.display());
    }
}
