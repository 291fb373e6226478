//! Runs under a budget or an automatic limit: their figures against a real rerun, and how they are shown.

use std::time::Duration;

use fanview::{Basis, Budget, FindingKind, Retry, Run, Snapshot, branch, fan_out};
use serde_json::json;

use crate::servers::{Lengths, Server, World};
use crate::support::{Log, assert_has, line_with, secs};

#[derive(Clone, Copy)]
enum Control {
    Fixed(usize),
    Auto(usize),
}

async fn run(server: Server, items: usize, control: Control, budget: Option<Budget>) -> Run {
    let (world, lengths) = (World::new(server, 1, 0), Lengths::Uniform.of(items, 1.0, 1));
    let calls =
        fan_out(lengths.into_iter().enumerate()).name("calls").retry(Retry::exponential(12));
    let calls = match control {
        Control::Fixed(limit) => calls.limit(limit),
        Control::Auto(most) => calls.auto_limit(most),
    };
    let calls = budget.iter().fold(calls, fanview::FanOut::budget);
    fanview::capture(calls.run(|(item, length)| world.call(item, length, branch::attempt())))
        .await
        .1
}

fn why(run: &Run) -> String {
    let page = Snapshot::new(run).size(200, 40).keys("w").text();
    page.lines().filter(|line| line.contains(['•', '→'])).collect::<Vec<_>>().join("\n")
}

#[tokio::test(start_paused = true)]
async fn the_speedup_comes_true_and_the_finding_names_what_set_the_pace() {
    use Control::{Auto, Fixed};
    type Case = (Server, usize, Control, Option<fn() -> Budget>, &'static str);
    let cases: [Case; 10] = [
        (
            Server::Refusing(10),
            300,
            Auto(256),
            None,
            "The automatic limit settled at 10, since a server refused more",
        ),
        (Server::Bucket(20.0, 20.0), 900, Auto(256), None, "paced starts to about"),
        (Server::Bucket(0.5, 2.0), 200, Auto(256), None, "/min, since a server refused more"),
        (Server::Queue(12, 1.0), 400, Auto(256), None, "since more at once only made each slower"),
        (
            Server::Slowing(8.0, 1.3),
            300,
            Auto(256),
            None,
            "since more at once only made each slower",
        ),
        (
            Server::Refusing(10),
            300,
            Fixed(0),
            Some(|| Budget::new().auto_limit(64)),
            "settled at 10",
        ),
        (
            Server::None,
            200,
            Fixed(0),
            Some(|| Budget::new().limit(4)),
            "The budget let 4 work at once",
        ),
        (
            Server::None,
            900,
            Fixed(64),
            Some(|| Budget::new().limit(40)),
            "The budget let 40 work at once",
        ),
        (
            Server::None,
            300,
            Fixed(64),
            Some(|| Budget::new().per_second(10)),
            "The budget kept starts to 10/s",
        ),
        (
            Server::None,
            50,
            Fixed(8),
            Some(|| Budget::new().per_minute(20)),
            "The budget kept starts to 20/min",
        ),
    ];
    for (server, items, control, budget, finding) in cases {
        let steered = run(server, items, control, budget.map(|it| it())).await;
        let serial = run(server, items, Fixed(1), budget.map(|it| it())).await.wall();
        let (figures, why) = (steered.figures(), why(&steered));
        let truth = serial.secs() / steered.wall().secs();
        assert!(
            (figures.speedup.unwrap() / truth - 1.0).abs() < 0.15,
            "{:?} for {truth}: {why}",
            figures.speedup
        );
        assert!(why.contains(finding) && !why.contains("limit(") && !why.contains("late"), "{why}");
        assert_ne!(figures.basis, Basis::Assumed, "{why}");
        assert!(figures.time_went.late_starts < figures.wall.scaled(0.02), "{why}");
    }
}

#[tokio::test(start_paused = true)]
async fn advice_keeps_within_the_budget_and_raises_the_bound_of_an_automatic_limit() {
    let advised = |run: &Run| {
        let wall = |kind: &FindingKind| {
            if let FindingKind::Advice { wall, .. } = kind { Some(wall.secs()) } else { None }
        };
        run.figures().findings.iter().find_map(|it| wall(&it.kind)).unwrap()
    };
    let paced = run(Server::None, 200, Control::Fixed(2), Some(Budget::new().per_second(5))).await;
    assert!((40.0..42.0).contains(&advised(&paced)), "{}", why(&paced));
    let shared = run(Server::None, 200, Control::Fixed(2), Some(Budget::new().limit(5))).await;
    assert_has(&why(&shared), &["Use .limit(5)"]);
    let bounded = run(Server::None, 1000, Control::Auto(32), None).await;
    assert_has(
        &why(&bounded),
        &["climbed to 32, which is the most", "Use .auto_limit(25", "at best"],
    );
}

#[tokio::test(start_paused = true)]
async fn a_hold_is_told_as_one_and_not_as_late_starts() {
    let budget = Budget::new().limit(4);
    let hold = async {
        tokio::time::sleep(Duration::from_secs(5)).await;
        budget.hold();
        tokio::time::sleep(Duration::from_secs(10)).await;
        budget.release();
    };
    let held = tokio::join!(run(Server::None, 40, Control::Fixed(0), Some(budget.clone())), hold).0;
    assert_has(&why(&held), &["New starts were held by hand for 10.0s"]);
    assert!((held.figures().speedup.unwrap() - 2.0).abs() < 0.2, "{}", why(&held));
}

#[test]
fn changes_of_the_limit_are_drawn_over_the_chart_up_to_the_moment_shown() {
    let mut log = Log::new();
    for (t, fields) in [
        (0.0, json!({"limit": 4, "reason": "climbing"})),
        (4.5, json!({"limit": 10, "reason": "refused"})),
        (11.5, json!({"limit": 10, "per_second": 2.5, "reason": "refused"})),
        (14.5, json!({"limit": 10, "held": true, "reason": "by_hand"})),
        (17.0, json!({"limit": 3, "reason": "a reason from a later release"})),
    ] {
        if t == 0.0 {
            log.start(0.0, "a");
        }
        log.event(t, "limit", "", fields);
    }
    let run = log.finish(20.0, "a").run();
    let row =
        line_with(&Snapshot::new(&run).size(140, 30).text(), " limit  ").replace(['─', '╌'], " ");
    assert_eq!(
        row.split_whitespace().collect::<Vec<_>>().join(" "),
        "limit 4: climbing 10: more is refused 2.5/s held 3"
    );
    let earlier = Snapshot::new(&run).size(100, 30).at(secs(8.0)).text();
    assert!(
        earlier.contains("limit 10 (more is refused)") && !earlier.contains("2.5/s"),
        "{earlier}"
    );
}

#[tokio::test(start_paused = true)]
async fn what_ifs_keep_the_pace_that_an_automatic_limit_found() {
    let paced = run(Server::Window(10), 400, Control::Auto(256), None).await;
    let enough = paced.figures().fan_outs[0].best_limit.unwrap();
    assert!((9..=13).contains(&enough), "{enough}");
}

#[tokio::test(start_paused = true)]
async fn refusals_under_a_set_rate_point_to_that_rate() {
    let budget = Budget::new().per_second(10);
    let refused = run(Server::Flaky(0.1, "HTTP 429"), 100, Control::Fixed(64), Some(budget)).await;
    assert_has(&why(&refused), &["even at 10/s. Try a lower rate"]);
}
