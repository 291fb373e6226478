//! Trace files, and exports.

use fanview::{Run, Snapshot};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::figures::assert_like;
use crate::support::{
    assert_has, fanview, file, fixture, line_with, open, report_json, screen, shell, text_of,
};

const EPOCH: u64 = 1_798_761_600;

/// An id, its parent's or 0, a name, and a start and an end in seconds.
pub type Span<'a> = (u64, u64, &'a str, u64, u64);

/// A request that calls three routes at once, between two things that it does in turn.
pub const REQUEST: [Span<'_>; 6] = [
    (1, 0, "request", 0, 10),
    (2, 1, "auth", 0, 2),
    (3, 1, "route", 2, 6),
    (4, 1, "route", 2, 5),
    (5, 1, "route", 5, 8),
    (6, 1, "render", 8, 10),
];

pub fn otlp_span(&(id, parent, name, start, end): &Span<'_>) -> Value {
    let nanos = |seconds: u64| ((EPOCH + seconds) * 1_000_000_000 + 1).to_string();
    let parent = if parent == 0 { String::new() } else { format!("{parent:016x}") };
    json!({"traceId": "ab12", "spanId": format!("{id:016x}"), "parentSpanId": parent, "name": name, "startTimeUnixNano": nanos(start), "endTimeUnixNano": nanos(end)})
}

pub fn otlp(spans: impl IntoIterator<Item = Value>) -> Value {
    json!({"resourceSpans": [{"scopeSpans": [{"spans": Vec::from_iter(spans)}]}]})
}

fn jaeger(spans: &[Span<'_>]) -> Value {
    let span = |&(id, parent, name, start, end): &Span<'_>| {
        let references = Vec::from_iter(
            (parent > 0).then(|| json!({"refType": "CHILD_OF", "spanID": parent.to_string()})),
        );
        json!({"spanID": id.to_string(), "operationName": name, "references": references, "startTime": start * 1_000_000, "duration": (end as i64 - start as i64) * 1_000_000})
    };
    json!({"traceID": "t", "spans": spans.iter().map(span).collect::<Vec<_>>()})
}

fn figures(text: impl std::fmt::Display) -> Value {
    json!(Run::open(file(text.to_string())).unwrap().0.figures())
}

pub fn request_figures() -> Value {
    json!({
        "wall": 10, "work": 14, "branches": {"total": 6, "ok": 6},
        "fan_outs": [{"name": "route", "inferred": true, "branches": 3, "wall": 6, "work": 10}],
    })
}

#[test]
fn otlp_and_jaeger_give_the_same_run_in_all_the_shapes_that_real_files_have() {
    let plain = otlp(REQUEST.iter().map(otlp_span));
    let in_lines: String = REQUEST
        .iter()
        .rev()
        .map(|span| otlp([otlp_span(span)]).to_string() + "\n{\"resourceLogs\":[]}\n")
        .collect();
    let old_names = plain
        .to_string()
        .replace("resourceSpans", "batches")
        .replace("scopeSpans", "instrumentationLibrarySpans");
    let bare_numbers = plain
        .to_string()
        .replace("Nano\":\"", "Nano\":")
        .replace("000000001\"}", "000000001}")
        .replace("000000001\",\"n", "000000001,\"n")
        .replace("000000001\",\"t", "000000001,\"t");
    let shapes =
        [format!("{plain:#}"), format!("\u{feff}[{plain}]"), in_lines, old_names, bare_numbers];
    let envelopes =
        [jaeger(&REQUEST), json!({"data": jaeger(&REQUEST)}), json!({"data": [jaeger(&REQUEST)]})];
    for (text, format) in shapes
        .map(|text| (text, "otlp"))
        .into_iter()
        .chain(envelopes.map(|value| (value.to_string(), "jaeger")))
    {
        assert_like(&request_figures(), &figures(&text), &text);
        assert_eq!(figures(&text)["source"], json!({"format": format, "spans": 6}));
    }
}

#[test]
fn chrome_spans_nest_by_thread_pair_up_and_need_no_closing_bracket() {
    let trace = r#"[
        {"ph":"E","ts":4e6,"pid":"a","tid":"main"},
        {"ph":"B","name":"outer","ts":-1000000,"pid":"a","tid":"main"},
        {"ph":"X","name":"inner","ts":0.5,"dur":1999999.5,"pid":"a","tid":"main"},
        {"ph":"M","name":"thread_name","pid":"a","tid":2,"args":{"name":"helper"}},
        {"ph":"X","name":"beside","ts":0,"dur":2000000,"pid":"a","tid":2},
        {"ph":"b","name":"download","cat":"net","id":"0x1","ts":1000000,"pid":"a","tid":2},
        {"ph":"e","name":"download","cat":"net","id":"0x1","ts":2000000,"pid":"a","tid":"main"},
        {"ph":"X","name":"Total Frontend","ts":0,"dur":4000000,"pid":"a","tid":9},
    "#;
    assert_like(
        &json!({"source": {"format": "chrome", "spans": 5}, "wall": 5, "work": 8, "fan_outs": [{"branches": 3}]}),
        &figures(trace),
        "",
    );
    let trace = file(trace);
    let report = |flags: &[&str]| fanview(&[&["snapshot", &text_of(&trace)], flags].concat());
    assert_has(&fanview(&["report", &text_of(&trace)]).out, &["not work: clang's totals (1)"]);
    assert_has(line_with(&report(&[]).out, "✓ beside"), &["on helper"]);
    assert_has(&report(&["--only", "*"]).out, &["Total Frontend"]);
    assert_has(&report(&["--skip", "outer", "--skip", "net"]).out, &["2 of 2", "inner"]);
}

#[test]
fn a_span_after_a_failed_one_of_its_name_is_a_retry_unless_that_is_in_doubt() {
    let mut spans = [(1, 0, "call", 0, 2), (2, 0, "call", 3, 4), (3, 0, "save", 4, 5)]
        .map(|span| otlp_span(&span));
    spans[0]["status"] = json!({"code": "STATUS_CODE_ERROR", "message": "timeout"});
    let run = open(file(otlp(spans.clone()).to_string()));
    // A like span after the success shows that these are different items.
    spans[2]["name"] = json!("call");
    assert_like(&json!({"retries": 0, "branches": {"failed": 1}}), &figures(otlp(spans)), "");
    assert_like(
        &json!({"work": 4, "retries": 1, "branches": {"total": 2, "failed": 0}, "fan_outs": []}),
        &json!(run.figures()),
        "",
    );
    assert_has(&screen(&run, "j"), &["timeout (inferred) (again in 1.0s)"]);
}

#[test]
fn a_child_on_an_early_clock_does_not_split_its_parents_fan_out() {
    let spans =
        [(1, 0, "call", 1, 5), (2, 0, "call", 1, 5), (3, 0, "call", 1, 5), (4, 2, "serve", 0, 4)];
    assert_like(
        &json!({"fan_outs": [{"branches": 3}]}),
        &figures(otlp(spans.iter().map(otlp_span))),
        "",
    );
}

#[test]
fn a_log_and_a_trace_are_not_taken_for_each_other() {
    let log = format!(
        "{}\n{}",
        json!({"level": "info", "traceID": "x"}),
        crate::support::Log::new().span(0.0, 2.0, "a").0
    );
    assert_like(&json!({"wall": 2}), &figures(log), "");
    assert_like(
        &json!({"wall": 3}),
        &figures(r#"[{"args":{"event":1},"ph":"X","ts":0,"dur":3e6}]"#),
        "",
    );
}

#[test]
fn tokens_that_nested_spans_repeat_count_once() {
    let mut spans = REQUEST.map(|span| otlp_span(&span));
    for (index, tokens) in [(0, 130), (2, 100), (3, 20)] {
        let attribute = |key| json!({"key": key, "value": {"intValue": tokens.to_string()}});
        spans[index]["attributes"] = [
            "gen_ai.usage.input_tokens",
            "llm.token_count.prompt",
            "llm.token_count.prompt_details.cache_read",
        ]
        .map(attribute)
        .into();
    }
    assert_eq!(figures(otlp(spans))["counters"], json!({"input tokens": 130.0}));
}

#[test]
fn one_trace_of_many_can_be_picked() {
    let mut other = otlp_span(&(1, 0, "other", 0, 50));
    other["traceId"] = "CD34".into();
    let both = file(otlp(REQUEST.iter().map(otlp_span).chain([other])).to_string());
    let report = |id| fanview(&["report", "--json", &text_of(&both), "--trace", id]);
    assert_like(&request_figures(), &report("ab").out.parse().unwrap(), "");
    assert_like(&json!({"wall": 50}), &report("cd34").out.parse().unwrap(), "");
    assert_has(&report("ef").err, &["none of its spans is left to show"]);
}

#[test]
fn a_trace_with_no_spans_is_refused_and_a_cut_one_opens_as_far_as_it_goes() {
    for empty in [
        r#"{"resourceSpans":[]}"#,
        r#"{"resourceMetrics":[{}]}"#,
        r#"{"traceEvents":[{"ph":"C","ts":1}]}"#,
    ] {
        assert_has(
            &Run::open(file(empty)).unwrap_err().to_string(),
            &["it is a trace, but it holds no spans"],
        );
    }
    let whole = otlp(REQUEST.iter().map(otlp_span)).to_string();
    let (run, warnings) = Run::open(file(&whole[..whole.len() - 40])).unwrap();
    assert_eq!(run.figures().branches.total, 5);
    assert_has(&warnings[0], &["line 1 is damaged or cut off"]);
}

#[test]
fn the_first_screen_shows_the_fan_out_that_matters_with_the_rest_folded() {
    let mut spans = vec![(1, 0, "request", 0, 100), (2, 1, "setup", 0, 60)];
    spans.extend((0..60).map(|step| (100 + step, 2, "step", step, step + 1)));
    spans.extend((0..4).map(|route| (10 + route, 1, "route", 60, 90 + route)));
    let run = open(file(otlp(spans.iter().map(otlp_span)).to_string()));
    let first = screen(&run, "");
    assert_has(&first, &["3.8x speedup", "▸ setup", "▾ route  4 branches, inferred"]);
    assert!(!first.contains(" step ") && screen(&run, "j j Enter").contains("✓ step"));
}

#[test]
fn the_temporal_recording_shows_the_fan_out_each_worker_and_the_retry() {
    let run = open(fixture("temporal"));
    assert_like(&json!({"retries": 1, "fan_outs": [{"branches": 6}]}), &json!(run.figures()), "");
    let screen = Snapshot::new(&run).size(120, 40).text();
    let activities: Vec<_> = screen.lines().filter(|line| line.contains("✓ RunActivity")).collect();
    assert_eq!(activities.len(), 6);
    assert_has(&activities.concat(), &["on worker-1", "on worker-2", "▒↻╌"]);
}

#[test]
fn an_export_opens_with_the_same_work_and_wall_time() {
    for name in
        ["showcase", "limited", "nested", "cut-short", "every-event", "every-span", "temporal"]
    {
        let original = report_json(fixture(name));
        for format in ["chrome", "log"] {
            let exported = fanview(&["export", &text_of(fixture(name)), "--format", format]).out;
            let reopened = figures(&exported);
            assert_eq!(
                (&reopened["work"], &reopened["wall"]),
                (&original["work"], &original["wall"]),
                "{name} as {format}"
            );
            assert!(format == "chrome" || reopened["fan_outs"] == original["fan_outs"], "{name}");
        }
    }
}

#[test]
fn a_chrome_export_has_queueing_attempts_and_backoff_as_slices_that_do_not_overlap_on_a_track() {
    let exported: Value = fanview(&["export", &text_of(fixture("limited")), "--format", "chrome"])
        .out
        .parse()
        .unwrap();
    assert_has(
        &exported.to_string(),
        &["\"queued\"", "\"failed attempt\"", "\"stage1-3: backoff\"", "429 too many requests"],
    );
    let mut ends = std::collections::HashMap::new();
    for slice in
        exported["traceEvents"].as_array().unwrap().iter().filter(|slice| slice["ph"] == "X")
    {
        let [track, start, length] = ["tid", "ts", "dur"].map(|key| slice[key].as_i64().unwrap());
        assert!(ends.insert(track, start + length).unwrap_or(0) <= start);
    }
    assert_eq!(ends.len(), 1 + 4);
}

#[test]
fn the_python_and_shell_demos_pipe_into_replay() {
    let demos = format!("{}/demos", env!("CARGO_MANIFEST_DIR"));
    let python = shell(&format!("python3 {demos}/events.py 100 | $FANVIEW replay -"));
    assert_eq!(python.err, "");
    assert_has(&python.out, &["12 branches: 12 ok", "retry     page"]);
    assert_has(
        &shell(&format!("{demos}/events.sh | $FANVIEW replay -")).out,
        &["3 branches: 3 ok"],
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn shuffled_and_repeated_spans_give_the_same_figures(order in Just([REQUEST, REQUEST].concat()).prop_shuffle()) {
        assert_like(&request_figures(), &figures(otlp(order.iter().map(otlp_span))), "");
        assert_like(&request_figures(), &figures(jaeger(&order)), "");
    }

    #[test]
    fn orphaned_circular_and_backward_spans_are_all_kept(
        spans in prop::collection::vec((1..12u64, 0..16u64, prop::sample::select(&["a", "b"][..]), 0..9u64, 0..9u64), 1..30),
        keys in prop::collection::vec(prop::sample::select("j j k Enter Enter Esc v s n / a End Left".split(' ').collect::<Vec<_>>()), 0..14),
    ) {
        let chrome = spans.iter().map(|&(id, kind, name, start, end)| {
            json!({"ph": (["X", "B", "E", "b", "e"][kind as usize % 5]), "name": name, "ts": start, "dur": end as i64 - 2, "tid": id % 3, "id": id % 2})
        });
        let chrome = json!({"traceEvents": chrome.chain([json!({"ph": "X", "ts": 0, "dur": 1})]).collect::<Vec<_>>()});
        for (trace, has_ids) in [(otlp(spans.iter().map(otlp_span)), true), (jaeger(&spans), true), (chrome, false)] {
            let (run, _) = Run::open(file(trace.to_string())).unwrap();
            let total = run.figures().branches.total as usize;
            let ids: std::collections::BTreeSet<_> = spans.iter().map(|span| span.0).collect();
            prop_assert!(!has_ids || (ids.len()..=spans.len()).contains(&total));
            prop_assert!(Snapshot::new(&run).size(80, 16).keys(&keys.join(" ")).text().contains("speedup"));
        }
    }
}

#[test]
fn a_span_with_no_start_is_skipped_with_a_warning() {
    for trace in [
        r#"{"traceEvents":[{"ph":"X","name":"a","ts":1,"dur":5},{"ph":"X","name":"b","dur":5}]}"#,
        r#"{"data":[{"traceID":"t","spans":[{"spanID":"a","operationName":"a","startTime":1,"duration":5},{"spanID":"b","startTime":null}]}]}"#,
        r#"{"resourceSpans":[{"scopeSpans":[{"spans":[{"spanId":"a","startTimeUnixNano":1000,"endTimeUnixNano":6000},{"spanId":"b"}]}]}]}"#,
    ] {
        let (run, warnings) = Run::open(file(trace)).unwrap();
        assert_eq!(run.figures().branches.total, 1);
        assert_has(&warnings.concat(), &["no start time were skipped (1)"]);
    }
}

#[test]
fn a_chrome_export_keeps_how_each_branch_ended() {
    let mut log = crate::support::Log::new();
    log.start(0.0, "failed").event(1.0, "finish", "failed", json!({"status": "failed"}));
    log.start(0.0, "cancelled").event(2.0, "finish", "cancelled", json!({"status": "cancelled"}));
    log.start(0.0, "ok").event(1.0, "retry", "ok", json!({"backoff": 0.5})).finish(3.0, "ok");
    log.start(0.0, "unfinished").event(0.0, "queue", "never started", json!({}));
    log.event(2.0, "finish", "never started", json!({"status": "cancelled"}));
    let exported = fanview(&["export", &text_of(log.file().path()), "--format", "chrome"]).out;
    let [before, after] = [&log.0, &exported].map(figures);
    for key in ["branches", "retries", "work", "wall"] {
        assert_eq!(after[key], before[key], "{key}");
    }
    assert_eq!((&after["branches"]["cancelled"], &after["retries"]), (&2.into(), &1.into()));
}
