//! Reports as a whole, comparisons and gates.

use serde_json::json;

use crate::figures::assert_like;
use crate::support::{Log, assert_has, fanview, file, fixture, open, text_of};

pub fn report(log: &Log) -> String {
    let file = log.file();
    fanview(&["report", &text_of(&file)]).out
}

fn against(log: &Log, baseline: &Log) -> String {
    let files = [log.file(), baseline.file()];
    fanview(&["report", &text_of(&files[0]), "--baseline", &text_of(&files[1])]).out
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
    let findings: Vec<_> = text.lines().filter(|line| line.starts_with(['•', '→'])).collect();
    assert!(findings.len() > 4, "{text}");
    assert_has(&page, &findings);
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
        &["37 × HTTP 429 from /… after … (job-0, job-1, job-2, …)", "3 × HTTP 503 from /…"],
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
fn against_a_baseline_a_cancelled_branch_is_named_and_is_never_a_matter_of_speed() {
    let (mut whole, mut cancelled) = (Log::new(), Log::new());
    whole.span(0.0, 10.0, "a");
    cancelled.start(0.0, "a").event(12.0, "finish", "a", json!({"status": "cancelled"}));
    let (worse, better) = (against(&cancelled, &whole), against(&whole, &cancelled));
    assert_has(&worse, &["cancelled or unfinished"]);
    assert_has(&better, &["newly completed"]);
    assert!(!worse.contains("slower") && !better.contains("faster"), "{worse}{better}");
}

#[test]
fn against_a_baseline_limits_are_compared_between_fan_outs_of_one_name() {
    let with_limits = |limits: &[(&str, u32)]| {
        let mut log = Log::new();
        for (group, limit) in limits {
            log.event(0.0, "fan_out", "", json!({"group": group, "limit": limit}));
            log.event(0.0, "start", group, json!({"group": group})).finish(1.0, group);
        }
        log
    };
    let both = with_limits(&[("A", 2), ("B", 1)]);
    assert_has(&against(&with_limits(&[("A", 8), ("B", 1)]), &both), &["limit of A: 8 against 2"]);
    assert!(!against(&both, &with_limits(&[("A", 2)])).contains("; limit"));
}
