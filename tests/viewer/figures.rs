//! The figures, against logs whose answers are known.

use fanview::event::Time;
use serde_json::{Value, json};

use crate::support::{Log, assert_has, fanview, fixture, line_with, open, screen, secs, text_of};

#[track_caller]
pub fn assert_like(want: &Value, got: &Value, path: &str) {
    match (want, got) {
        (Value::Object(want), Value::Object(got)) => {
            for (key, want) in want {
                assert_like(
                    want,
                    got.get(key).unwrap_or_else(|| panic!("no {path}.{key}")),
                    &format!("{path}.{key}"),
                );
            }
        }
        (Value::Array(want), Value::Array(got)) => {
            assert_eq!(want.len(), got.len(), "{path}: {got:?}");
            for (index, (want, got)) in want.iter().zip(got).enumerate() {
                assert_like(want, got, &format!("{path}[{index}]"));
            }
        }
        (Value::Number(want), Value::Number(got)) => {
            assert!(
                (want.as_f64().unwrap() - got.as_f64().unwrap()).abs() < 1e-3,
                "{path}: want {want}, got {got}"
            );
        }
        _ => assert_eq!(want, got, "{path}"),
    }
}

#[track_caller]
fn assert_figures(log: &Log, want: &Value) {
    assert_like(want, &serde_json::to_value(log.run().figures()).unwrap(), "");
}

#[test]
fn the_fixtures_have_their_expected_figures() {
    for name in ["showcase", "limited", "nested", "cut-short", "every-event", "every-span"] {
        let report =
            fanview(&["report", &text_of(fixture(name)), "--json", "--limit", "2", "--limit", "4"]);
        let expected =
            std::fs::read_to_string(fixture(name).with_extension("expected.json")).unwrap();
        assert_eq!((report.code, report.err.as_str()), (Some(0), ""));
        assert_like(&expected.parse().unwrap(), &report.out.parse().unwrap(), name);
    }
}

#[test]
fn an_open_branch_counts_up_to_the_moment_asked_about() {
    let figures = open(fixture("showcase")).figures_at(secs(26.0));
    assert_eq!((figures.wall, figures.work), (Time::from_secs(26.0), Time::from_secs(209.7)));
    assert_eq!((figures.branches.ok, figures.branches.unfinished, figures.retries), (7, 3, 1));
    assert_eq!((&figures.critical_path, &figures.fan_outs[0].what_if), (&None, &None));
}

#[test]
fn a_retry_is_three_segments_of_which_backoff_is_not_work() {
    let mut log = Log::new();
    log.start(0.0, "a")
        .event(2.0, "retry", "a", json!({"reason": "first error", "backoff": 1}))
        .finish(4.0, "a");
    assert_figures(
        &log,
        &json!({"work": 3, "wall": 4, "fan_outs": [{"retry_cost": 3, "retry_delay": 3}]}),
    );
    let screen = screen(&log.run(), "j");
    let mut shapes: Vec<char> =
        line_with(&screen, "✓ a").chars().filter(|c| "▒╌▆".contains(*c)).collect();
    shapes.dedup();
    assert_eq!(shapes, ['▒', '╌', '▆']);
    assert_has(&screen, &["first error"]);
}

#[test]
fn one_thing_at_a_time_reads_1x_at_the_deepest_nesting_allowed() {
    let mut log = Log::new();
    log.start(0.0, "b0");
    for depth in 1..10_000 {
        log.event(
            depth.into(),
            "start",
            &format!("b{depth}"),
            json!({"parent": format!("b{}", depth - 1)}),
        );
    }
    for depth in (0..10_000).rev() {
        log.finish(f64::from(20_000 - depth), &format!("b{depth}"));
    }
    let run = log.run();
    let figures = run.figures();
    assert_eq!((figures.speedup, figures.peak_concurrency), (Some(1.0), 1));
    assert!(figures.fan_outs.iter().all(|fan_out| fan_out.speedup == Some(1.0)));
    assert_eq!(figures.critical_path.unwrap().len(), 10_000);
    assert_has(&screen(&run, "End k"), &["1.0x speedup"]);
}

#[test]
fn a_child_that_outlives_its_parent_extends_it_for_all_but_own_time() {
    let mut log = Log::new();
    log.start(0.0, "parent").event(1.0, "start", "child", json!({"parent": "parent"}));
    log.finish(2.0, "parent").span(0.0, 3.0, "other").finish(5.0, "child");
    assert_figures(
        &log,
        &json!({
            "work": 8,
            "fan_outs": [{"wall": 5, "ceiling": 1.6, "straggler": {"label": "parent", "alone": 2}}, {"wall": 4}],
            "critical_path": [{"label": "parent", "time": 1}, {"label": "child", "time": 4}],
        }),
    );
}

#[test]
fn of_branches_that_finish_together_the_first_created_is_last() {
    let mut log = Log::new();
    log.start(0.0, "first").start(0.0, "second").finish(2.0, "second").finish(2.0, "first");
    assert_figures(
        &log,
        &json!({"fan_outs": [{"straggler": {"label": "first", "alone": 0}}], "critical_path": [{"label": "first"}]}),
    );
}

#[test]
fn a_ratio_over_no_time_is_null() {
    assert_figures(
        Log::new().span(7.0, 7.0, "a"),
        &json!({"wall": 0, "speedup": null, "fan_outs": [{"speedup": null, "ceiling": null}]}),
    );
}

#[test]
fn a_hand_over_within_one_instant_does_not_raise_the_peak() {
    let mut log = Log::new();
    log.start(0.0, "a").start(1.0, "b").finish(1.0, "a").finish(2.0, "b");
    assert_figures(&log, &json!({"peak_concurrency": 1, "fan_outs": [{"slots": 1}]}));
}

#[test]
fn a_cancelled_branch_withholds_the_estimates() {
    let mut log = Log::new();
    log.span(0.0, 2.0, "a").event(0.0, "queue", "b", json!({})).event(
        2.0,
        "finish",
        "b",
        json!({"status": "cancelled"}),
    );
    let withheld = json!({"ceiling": null, "straggler": null, "retry_delay": null, "what_if": null, "queue_wait": 2});
    assert_figures(&log, &json!({"fan_outs": [withheld], "critical_path": [{"label": "a"}]}));
}

#[test]
fn branches_that_block_each_other_read_1x_and_the_cause_is_named() {
    let mut log = Log::new();
    for turn in 0..10 {
        let (name, runs_at) = (format!("b{turn}"), f64::from(turn) / 10.0);
        log.start(0.0, &name)
            .event(runs_at, "stall", &name, json!({"length": runs_at}))
            .finish(runs_at + 0.1, &name);
    }
    assert_figures(
        &log,
        &json!({"speedup": 1, "stalled": 4.5, "fan_outs": [{"ceiling": null, "what_if": null}]}),
    );
    assert_has(&screen(&log.run(), "w"), &["but another was blocking"]);
}

#[test]
fn a_fan_out_is_charged_with_its_own_cpu_time_only_in_any_order_of_lines() {
    let mut log = Log::new();
    for (branch, group, end, cpu) in
        [("late", "busy", 4.0, 4.0), ("early", "busy", 3.0, 3.0), ("asleep", "idle", 4.0, 0.01)]
    {
        log.event(0.0, "start", branch, json!({"group": group}))
            .event(end, "usage", branch, json!({"cpu": cpu, "cores": 2}))
            .finish(end, branch);
    }
    assert_figures(
        &log,
        &json!({"cpu": {"time": 7.01}, "fan_outs": [{"cpu": {"time": 7, "bound": true}}, {"cpu": {"time": 0.01, "bound": false}}]}),
    );
    assert_eq!(log.run().figures_at(secs(3.5)).cpu.unwrap().time, Time::from_secs(3.0));
}

#[test]
fn the_same_pair_opens_a_new_fan_out_after_its_join() {
    let mut log = Log::new();
    log.span(0.0, 1.0, "a")
        .event(1.0, "join", "", json!({}))
        .span(1.0, 3.0, "b")
        .span(1.0, 3.0, "c");
    assert_figures(
        &log,
        &json!({"fan_outs": [{"branches": 1, "wall": 1}, {"branches": 2, "speedup": 2}]}),
    );
}

#[test]
fn time_that_the_critical_path_leaves_out_is_shown_as_such() {
    let mut log = Log::new();
    log.span(0.0, 1.0, "a").span(4.0, 5.0, "b");
    assert_figures(&log, &json!({"unexplained": 3}));
    assert_has(&screen(&log.run(), "w"), &["No branch worked for 3.0s"]);
}

#[test]
fn a_fan_out_is_charged_with_the_cpu_time_of_those_inside_it() {
    let mut log = Log::new();
    for outer in ["a", "b", "c", "d"] {
        log.start(0.0, outer);
        for inner in [format!("{outer}1"), format!("{outer}2")] {
            log.event(0.0, "start", &inner, json!({"parent": outer}));
            log.event(4.0, "usage", &inner, json!({"cpu": 1, "starved": 3, "cores": 2}))
                .finish(4.0, &inner);
        }
        log.finish(4.0, outer);
    }
    let outermost = log.run().figures().fan_outs.remove(0);
    assert_eq!(
        (outermost.speedup, outermost.overlap, outermost.best_limit),
        (Some(2.0), Some(8.0), Some(1))
    );
}
