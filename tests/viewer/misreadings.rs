//! Small inputs, each of which stands for one way to misread another program's run.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::figures::assert_like;
use crate::support::{
    assert_has, fanview, fanview_on, file, line_with, open, report_json, screen, text_of,
};
use crate::traces::{otlp, otlp_span};

fn case(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/faults").join(name)
}

fn report(name: &str) -> String {
    fanview(&["report", &text_of(case(name))]).out
}

fn attributes(pairs: &[(&str, &str)]) -> Value {
    pairs.iter().map(|(key, value)| json!({"key": key, "value": {"stringValue": value}})).collect()
}

#[test]
fn each_has_its_expected_figures() {
    let mut checked = 0;
    for entry in std::fs::read_dir(case("")).unwrap() {
        let path = entry.unwrap().path();
        if let Ok(expected) = std::fs::read_to_string(path.with_extension("expected.json")) {
            assert_like(&expected.parse().unwrap(), &report_json(&path), &text_of(&path));
            checked += 1;
        }
    }
    assert_eq!(checked, 12);
}

#[test]
fn every_outcome_survives_an_export_to_chrome() {
    let exported =
        fanview(&["export", &text_of(case("four-outcomes.jsonl")), "--format", "chrome"]).out;
    let want =
        json!({"retries": 1, "branches": {"ok": 1, "failed": 1, "cancelled": 1, "unfinished": 1}});
    assert_like(&want, &report_json(file(&exported)), "");
    // Perfetto takes thread 0 for the process's first, and would merge the two.
    let trace: Value = exported.parse().unwrap();
    let slices = trace["traceEvents"].as_array().unwrap().iter().filter(|it| it["ph"] == "X");
    assert!(slices.into_iter().all(|slice| slice["tid"] != 0), "{exported}");
}

#[test]
fn a_compilers_overloaded_function_is_no_overloaded_server() {
    let text = report("overloaded-function.jsonl");
    assert!(
        text.contains("3 of 8 branches failed")
            && !text.contains("refus")
            && !text.contains("rate"),
        "{text}"
    );
}

#[test]
fn an_hour_in_a_queue_is_a_wait_and_the_jobs_fill_the_first_screen() {
    assert_has(&report("queue-hour.json"), &["waited 1h00m to start", "(in a queue)"]);
    let screen = screen(&open(case("queue-hour.json")), "");
    assert!(line_with(&screen, "job 0").matches('▆').count() > 10, "{screen}");
}

#[test]
fn like_names_are_told_apart_by_what_differs() {
    assert_has(&report("same-name.json"), &["checkSourceFile huge.ts took 8.0s"]);
    let log = fanview(&["export", &text_of(case("pods.json")), "--format", "log"]).out;
    let mut workers: Vec<_> =
        log.lines().filter_map(|line| line.split_once("prod.worker")).map(|it| it.1).collect();
    workers.dedup();
    assert_eq!(workers.len(), 2, "{log}");
}

#[test]
fn tokens_count_under_their_old_names_and_once_where_two_libraries_record_a_call() {
    let tokens =
        |input, output| json!({"counters": {"input tokens": input, "output tokens": output}});
    assert_like(&tokens(300, 30), &report_json(case("tokens-old-names.json")), "");
    assert_like(&tokens(100, 10), &report_json(case("recorded-twice.json")), "");
}

#[test]
fn each_correction_is_named_in_the_report() {
    assert_has(&report("recorded-twice.json"), &["two libraries both recorded"]);
    assert_has(&report("lost-context.json"), &["taken to be inside `main`"]);
    assert_has(&report("whole-run-track.json"), &["a span for the whole run"]);
}

#[test]
fn a_secret_or_a_prompt_never_becomes_a_label_or_reaches_a_log() {
    let mut spans = [1, 2].map(|id| otlp_span(&(id, 0, "call", 0, 2)));
    for (span, word) in spans.iter_mut().zip(["hunter2", "hunter3"]) {
        let url = format!("https://me:{word}@api.test/v1?key={word}");
        let (bare, jdbc) =
            (format!("me:{word}@db/{word:.1}"), format!("jdbc:x://db;password={word}"));
        let urls = [("url.full", url.as_str()), ("db.url", &bare), ("jdbc.url", &jdbc)];
        span["attributes"] =
            attributes(&[&[("api_key", word), ("gen_ai.prompt", word)], &urls[..]].concat());
    }
    let log = fanview_on(otlp(spans).to_string(), &["export", "--format", "log"]);
    assert!(log.out.contains("call") && !log.out.contains("hunter"), "{}{}", log.out, log.err);
}

#[test]
fn labels_counters_cancellations_and_tracebacks_come_over_otlp() {
    let mut spans = [1, 2, 3].map(|id| otlp_span(&(id + 9, 0, "call", 0, 2)));
    spans[0]["attributes"] = attributes(&[("label", "first"), ("counter.rows", "7")]);
    for (span, kind) in spans[1..].iter_mut().zip(["asyncio.CancelledError", "KeyError"]) {
        let traceback = ("exception.stacktrace", "Traceback:\n  deep.py, line 9");
        span["status"] = json!({"code": 2});
        span["events"] = json!([{"name": "exception", "attributes": attributes(&[("exception.type", kind), traceback])}]);
    }
    let trace = file(otlp(spans).to_string());
    let want = json!({"counters": {"rows": 7}, "branches": {"ok": 1, "cancelled": 1}, "failed": [{"error": "KeyError"}]});
    assert_like(&want, &report_json(&trace), "");
    assert!(!fanview(&["report", &text_of(&trace)]).out.contains("deep.py"));
    assert_has(&screen(&open(&trace), ""), &["✓ first"]);
    assert_has(&screen(&open(&trace), "n enter"), &["deep.py, line 9"]);
}

#[test]
fn hex_ids_ignore_case() {
    let mut spans = [(0xab, 0, "outer", 0, 4), (2, 0xab, "inner", 1, 2)].map(|it| otlp_span(&it));
    (spans[1]["parentSpanId"], spans[1]["traceId"]) = (json!("00000000000000AB"), json!("AB12"));
    let want = json!({"work": 4, "critical_path": [{"label": "outer"}, {"label": "inner"}]});
    assert_like(&want, &report_json(file(otlp(spans).to_string())), "");
}

#[test]
fn chromes_categories_are_a_list_and_its_async_ids_global_or_scoped() {
    let trace = file(
        r#"[
        {"ph":"b","name":"across","cat":"net,slow","id2":{"global":"1"},"ts":0,"pid":1,"tid":1},
        {"ph":"e","name":"across","cat":"net,slow","id2":{"global":"1"},"ts":3000000,"pid":2,"tid":1},
        {"ph":"b","name":"read","cat":"io","id":"1","scope":"a","ts":0,"pid":1,"tid":1},
        {"ph":"b","name":"read","cat":"io","id":"1","scope":"b","ts":500000,"pid":1,"tid":1},
        {"ph":"e","name":"read","cat":"io","id":"1","scope":"a","ts":1000000,"pid":1,"tid":1},
        {"ph":"e","name":"read","cat":"io","id":"1","scope":"b","ts":4000000,"pid":1,"tid":1}]"#,
    );
    assert_like(&json!({"work": 7.5, "branches": {"ok": 3}}), &report_json(&trace), "");
    let skipped = fanview(&["report", "--json", "--skip", "slow", &text_of(&trace)]).out;
    assert_like(&json!({"work": 4.5}), &skipped.parse().unwrap(), "");
}
