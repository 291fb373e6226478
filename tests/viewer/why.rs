//! What a report gives as the reasons for a run's time.

use serde_json::json;

use crate::reports::report;
use crate::support::{Log, assert_has};

/// `count` branches of one second each, in turn from `from`.
fn in_turn(log: &mut Log, group: &str, from: f64, count: u32) {
    for number in 0..count {
        let (name, start) = (format!("{group}-{number}"), from + f64::from(number));
        log.event(start, "start", &name, json!({"group": group})).finish(start + 1.0, &name);
    }
}

#[test]
fn there_is_no_advice_where_there_is_nothing_to_gain() {
    let mut log = Log::new();
    log.span(0.0, 10.0, "a").span(0.0, 10.0, "b").span(0.0, 9.9, "c");
    let text = report(&log);
    let findings: Vec<_> = text.lines().filter(|line| line.starts_with('•')).collect();
    assert_eq!(findings, ["• More concurrency gains nothing: all of the fan-out ran at once."]);
}

#[test]
fn a_wait_in_a_fan_out_that_overlapped_is_not_taken_for_running_one_at_a_time() {
    let with_wait_until = |resumed: f64| {
        let mut log = Log::new();
        log.span(0.0, 10.0, "a").span(0.0, 10.0, "b").start(0.0, "c");
        log.event(5.0, "wait", "c", json!({})).event(resumed, "resume", "c", json!({}));
        report(log.finish(resumed + 5.0, "c"))
    };
    let (brief, long) = (with_wait_until(5.001), with_wait_until(9.0));
    assert_has(&brief, &["all of the fan-out ran at once", "3 (this run)"]);
    assert_has(&long, &["waited for 4.0s in all, which cost up to 4.0s of wall time"]);
    assert!(!format!("{brief}{long}").contains("one at a time") && !long.contains("gains nothing"));
}

#[test]
fn a_run_full_of_retries_is_warned_off_a_higher_limit() {
    let mut log = Log::new();
    for number in 0..8 {
        let (name, start) = (format!("call-{number}"), f64::from(number / 2) * 2.0);
        log.start(start, &name).event(start + 1.0, "retry", &name, json!({"reason": "HTTP 429"}));
        log.finish(start + 2.0, &name);
    }
    let text = report(&log).split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has(&text, &["A rate limit refused 8 attempts, so try a lower limit. If load is not"]);
    let text = report(&Log(log.0.replace("HTTP 429", "GET /users/429 broke")))
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    assert_has(&text, &["unless the many retries come from overload"]);
}

#[test]
fn a_run_that_a_rate_limit_swamped_learns_what_the_server_admitted_and_gets_no_estimates() {
    let mut log = Log::new();
    for number in 0..12 {
        let (name, admitted) = (format!("call-{number}"), f64::from(number / 3));
        log.start(0.0, &name);
        if admitted > 0.0 {
            log.event(
                0.0,
                "retry",
                &name,
                json!({"reason": "Rate limit reached", "backoff": admitted}),
            );
        }
        log.finish(admitted + 1.0, &name);
    }
    let text = report(&log);
    assert_has(
        &text,
        &["refused 9 attempts, and at most 3 succeeded at once. Try a limit of 3 or less"],
    );
    assert!(!text.contains("longest first") && !text.contains("More concurrency"), "{text}");
}

#[test]
fn items_that_arrive_slowly_are_not_blamed_on_the_limit() {
    let mut log = Log::new();
    log.event(0.0, "fan_out", "", json!({"limit": 8}));
    log.span(0.0, 1.0, "a").span(4.0, 5.0, "b").span(8.0, 9.0, "c");
    let text = report(&log);
    assert_has(&text, &["limit of 8 was never reached", "start, 9.0s would become about 1.0s"]);
    assert!(!text.contains("(this run)"), "{text}");
}

#[test]
fn an_overlap_at_each_hand_over_neither_halves_the_estimate_nor_reads_as_idle_time() {
    let mut log = Log::new();
    for start in 0..8 {
        log.span(start.into(), f64::from(start) + 1.000_05, &start.to_string());
    }
    let text = report(&log);
    assert_has(&text, &["8.0s would become about 1.0s"]);
    assert!(!text.contains("No branch worked"), "{text}");
}

#[test]
fn a_pause_is_named_and_is_not_a_straggler() {
    let mut log = Log::new();
    log.span(0.0, 5.0, "b").start(0.0, "a").event(1.0, "pause", "a", json!({}));
    let text = report(log.event(61.0, "resume", "a", json!({})).finish(62.0, "a"));
    assert_has(&text, &["paused for 60.0s in all, which cost up to 57.0s"]);
    assert!(!text.contains("ran alone"), "{text}");
}

#[test]
fn short_fan_outs_with_much_to_gain_come_before_long_ones_with_nothing() {
    let mut log = Log::new();
    for number in 0..3 {
        let (group, start) = (format!("wide{number}"), f64::from(number) * 10.0);
        for name in [format!("{group}-a"), format!("{group}-b")] {
            log.event(start, "start", &name, json!({"group": group})).finish(start + 10.0, &name);
        }
    }
    for number in 0..7 {
        in_turn(&mut log, &format!("narrow{number}"), 30.0 + f64::from(number) * 9.0, 9);
    }
    let rest = "4 other fan-outs such as narrow3 would take an estimated 32.0s less";
    let text = report(&log);
    assert_has(text.split_once("narrow0: Branches ran one at a time").unwrap().1, &[rest]);
}

#[test]
fn advice_says_when_other_work_would_keep_the_run_as_long() {
    let (mut log, caveat) = (Log::new(), "the run would still wait for that");
    in_turn(&mut log, "serial", 0.0, 10);
    assert!(!report(&log).contains(caveat));
    assert_has(&report(log.span(0.0, 9.9, "beside")), &["10.0s would become about 1.0s", caveat]);
}

#[test]
fn a_429_is_a_refusal_only_where_it_could_be_a_status() {
    let is_refusal = |error: &str| {
        let mut log = Log::new();
        for name in ["a", "b", "c"] {
            log.start(0.0, name).fail(1.0, name, error);
        }
        report(&log).contains("A rate limit refused")
    };
    let statuses = ["429", "HTTP/1.1 429.", "api.example.com: 429", r#"{"at":"a.b","status":429}"#];
    let others =
        ["config.py line 429", "src/main.rs:429:5", "took 0.429 s", "429.5 ms", "/users/429"];
    assert_eq!((statuses.map(is_refusal), others.map(is_refusal)), ([true; 4], [false; 5]));
}
