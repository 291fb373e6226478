//! Why a run took so long, comparisons and gates.

use serde_json::json;

use crate::figures::assert_like;
use crate::support::{Log, assert_has, fanview, file, fixture, open, text_of};

fn report(log: &Log) -> String {
    let file = log.file();
    fanview(&["report", &text_of(&file)]).out
}

#[test]
fn the_reports_read_as_they_did() {
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        for name in ["showcase", "nested", "cut-short"] {
            insta::assert_snapshot!(format!("report-{name}"), fanview(&["report", &text_of(fixture(name))]).out);
        }
        insta::assert_snapshot!("report-markdown", fanview(&["report", "--markdown", &text_of(fixture("limited"))]).out);
        insta::assert_snapshot!("plain-lines", fanview(&["replay", &text_of(fixture("every-event"))]).out);
    });
}

#[test]
fn the_dashboard_gives_the_same_answer_as_the_report() {
    let text = fanview(&["report", &text_of(fixture("limited"))]).out;
    let page = fanview::Snapshot::new(&open(fixture("limited"))).size(200, 80).keys("w").text();
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has(&words(&page), &[&words(text.split_once('\n').unwrap().1)]);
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
fn like_errors_are_counted_together_but_status_codes_are_kept_apart() {
    let mut log = Log::new();
    for number in 0..40 {
        let (name, status) = (format!("job-{number}"), if number < 37 { 429 } else { 503 });
        log.start(0.0, &name).fail(
            1.0,
            &name,
            &format!("HTTP {status} from /users/{number} after {number}ms"),
        );
    }
    assert_has(
        &report(&log),
        &["37 × HTTP 429 from … after … (job-0, job-1, job-2, …)", "3 × HTTP 503 from …"],
    );
}

#[test]
fn against_a_baseline_the_slowest_change_leads_and_new_branches_are_listed() {
    let text = std::fs::read_to_string(fixture("showcase")).unwrap();
    let now = file(
        text.replace("{\"t\":14.0", "{\"t\":33.5")
            .replace("{\"t\":24.4", "{\"t\":28.4")
            .replace("{\"t\":24.9", "{\"t\":20.9")
            .replace("swiftide-query", "fresh"),
    );
    let args = ["report", &text_of(&now), "--baseline", &text_of(fixture("showcase")), "--json"];
    let want = json!({"baseline": {
        "slower": [{"label": "swiftide-langfuse", "change": 19.5}, {"label": "swiftide-indexing", "change": 4}],
        "faster": [{"label": "swiftide-tasks", "change": -4}],
        "added": [{"label": "fresh"}],
        "removed": [{"label": "swiftide-query"}],
    }});
    assert_like(&want, &fanview(&args).out.parse().unwrap(), "");
    assert_has(
        &fanview(&args[..4]).out,
        &["swiftide-langfuse   14.0s  33.5s  +19.5s", "added", "fresh"],
    );
}

#[test]
fn a_branch_that_failed_early_is_not_faster() {
    let (before, now) = (
        Log::new().span(0.0, 9.0, "a").file(),
        Log::new().start(0.0, "a").fail(1.0, "a", "no").file(),
    );
    let json = fanview(&["report", &text_of(&now), "--baseline", &text_of(&before), "--json"]).out;
    assert_like(&json!({"baseline": {"faster": []}}), &json.parse().unwrap(), "");
}

#[test]
fn gates_exit_with_1_and_say_why() {
    let gate =
        |name, args: &[&str]| fanview(&[&["report", &text_of(fixture(name))], args].concat());
    assert_eq!(gate("showcase", &["--min-speedup", "5.6", "--max-wall", "40.5s"]).code, Some(0));
    for (name, args, why) in [
        ("showcase", ["--min-speedup", "5.7"], "the speedup is 5.696x, below the minimum of 5.7x"),
        ("showcase", ["--max-wall", "40"], "the wall time is 40.5s, above the maximum of 40s"),
        ("limited", ["--max-wall", "2m"], "the run failed (24 branches: 22 ok, 2 failed)"),
        ("cut-short", ["--min-speedup", "1"], "the run was cut short"),
    ] {
        let gated = gate(name, &args);
        assert_eq!((gated.code, gate(name, &[]).code), (Some(1), Some(0)));
        assert_has(&gated.err, &[why]);
    }
}

#[test]
fn a_recording_that_stops_between_fan_outs_passes_no_gate() {
    let log = Log::new().event(0.0, "begin", "", json!({})).span(0.0, 1.0, "a").file();
    assert_has(&fanview(&["report", &text_of(&log), "--max-wall", "9"]).err, &["cut short"]);
}

#[test]
fn against_a_baseline_new_failures_come_first() {
    let (mut before, mut now) = (Log::new(), Log::new());
    before.span(0.0, 2.0, "db").start(0.0, "web").fail(2.0, "web", "no");
    now.start(0.0, "db").fail(1.0, "db", "no").span(0.0, 2.0, "web");
    let (before, now) = (before.file(), now.file());
    let text = fanview(&["report", &text_of(&now), "--baseline", &text_of(&before)]).out;
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has(
        &words,
        &[
            "1 branch failed that had succeeded. newly failing before now change db 2.0s 1.0s",
            "fixed before now change web",
        ],
    );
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
