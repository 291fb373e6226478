//! Logs as people really write and save them, and files that are no logs at all.

use std::io::Write;

use fanview::Run;
use serde_json::json;

use crate::support::{Log, assert_has, fanview, file, fixture, open, shell, text_of};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn clean() -> String {
    std::fs::read_to_string(fixture("every-event")).unwrap().replace("gated", "门 é")
}

#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, why: &str) {
    let file = file(bytes);
    let report = fanview(&["report", &text_of(&file)]);
    assert_eq!((report.code, report.out.as_str()), (Some(2), ""));
    assert_has(&report.err, &[&text_of(&file), why]);
}

#[test]
fn three_print_statements_make_a_log() {
    let run = open(file(
        r#"{"t":0.0,"event":"start","branch":"fetch-a"}
        {"t":1.2,"event":"retry","branch":"fetch-a","reason":"429","backoff":0.5}
        {"t":3.1,"event":"finish","branch":"fetch-a"}"#,
    ));
    assert_eq!((run.figures().work.secs(), run.figures().retries), (2.6, 1));
}

#[test]
fn however_a_log_is_saved_it_is_the_same_run() {
    let text = clean();
    let utf16 = |to_bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{text}").replace('\n', "\r\n").encode_utf16().flat_map(to_bytes).collect()
    };
    let (first, second) = text.split_at(text.find("{\"t\":4.0").unwrap());
    let variants: [Vec<u8>; 10] = [
        text.replace('\n', "\r").into(),
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\n\n  \n").into(),
        text.trim_end().into(),
        format!("\u{feff}{first}\u{feff}{second}").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        gzip(text.as_bytes()),
        gzip(&utf16(u16::to_le_bytes)),
        [gzip(first.as_bytes()), gzip(second.as_bytes())].concat(),
    ];
    let expected = open(file(&text));
    for (index, variant) in variants.iter().enumerate() {
        assert!(open(file(variant)) == expected, "variant {index}");
    }
}

#[test]
fn unknown_events_and_fields_are_skipped_in_silence() {
    let mut log = Log::new();
    log.event(
        0.0,
        "start",
        "a",
        json!({"text": {"a": 1}, "limit": "none", "status": 7, "colour": []}),
    );
    log.event(99.0, "heartbeat", "", json!({"branch": {"odd": true}})).finish(1.0, "a");
    assert!(log.run() == Log::new().span(0.0, 1.0, "a").run());
}

#[test]
fn a_script_may_quote_its_numbers_and_use_unix_time() {
    let run = open(file(
        "{\"t\":\"1798761600.000001\",\"event\":\"start\",\"branch\":7}\n\
         {\"t\":1798761600.000003999,\"event\":\"finish\",\"branch\":\"7\",\"counters\":{\"n\":\"2\",\"model\":\"x\"}}",
    ));
    assert_eq!((run.figures().wall.micros(), run.figures().counters["n"]), (3, 2.0));
}

#[test]
fn processes_may_append_in_any_order() {
    let text = std::fs::read_to_string(fixture("nested")).unwrap();
    let mut lines: Vec<_> = text.lines().collect();
    // Joins come first and children before their parents, while each branch keeps its own order.
    let branch = |line: &&str| line.parse::<serde_json::Value>().unwrap()["branch"].as_i64();
    lines
        .sort_by_key(|line| branch(line).map(|id| (!matches!(id, 8..=13 | 16..=19 | 21..=24), id)));
    assert_eq!(
        json!(open(file(lines.join("\n"))).figures()),
        json!(open(fixture("nested")).figures())
    );
}

#[test]
fn bad_lines_are_skipped_with_their_count_and_the_first_line_number() {
    let mut log = Log::new();
    log.start(0.0, "a").0 += "Traceback (most recent call last):\n";
    log.finish(1.0, "ghost").finish(2.0, "a").finish(3.0, "a").0 += "{\"t\":4,\"eve";
    let (run, warnings) = Run::open(log.file()).unwrap();
    assert!(run == Log::new().span(0.0, 2.0, "a").run());
    assert_has(&warnings[0], &["skipped 2 lines, the first on line 3"]);
    assert_has(
        &warnings[1],
        &["skipped 2 impossible events, the first on line 4: branch ghost was never"],
    );
}

#[test]
fn a_finish_before_its_start_gets_a_warning_and_no_negative_time() {
    let (run, warnings) = Run::open(Log::new().span(5.0, 3.0, "a").file()).unwrap();
    assert_has(&warnings[0], &["line 3: branch a has an event timed before"]);
    assert_eq!((run.figures().work.secs(), run.figures().branches.unfinished), (0.0, 1));
}

#[test]
fn missing_and_circular_parents_lose_no_other_branch() {
    let mut log = Log::new();
    log.event(0.0, "start", "a", json!({"parent": "b"}))
        .event(0.0, "start", "b", json!({"parent": "a"}))
        .finish(1.0, "a");
    let (run, warnings) = Run::open(log.file()).unwrap();
    assert_has(&warnings.join("\n"), &["branch b runs inside itself", "1 parent had no event"]);
    assert_eq!(run.figures().branches.ok, 1);
}

#[test]
fn a_circle_of_parents_longer_than_the_nesting_limit_is_refused() {
    let mut log = Log::new();
    for branch in 0..10_003 {
        log.event(0.0, "start", &branch.to_string(), json!({"parent": (branch + 1) % 10_003}));
    }
    assert_refused(log.0, "10,000 levels");
}

#[test]
fn a_log_cut_at_any_byte_opens_or_is_refused() {
    let text = clean();
    let first_event_ends = text.match_indices('}').nth(1).unwrap().0;
    for length in 0..text.len() {
        match Run::open(file(&text.as_bytes()[..length])) {
            Ok((run, _)) => assert!(run.figures().work.secs() <= 18.0),
            Err(error) => assert!(length <= first_event_ends, "{length}: {error}"),
        }
    }
}

#[test]
fn a_cut_off_gzip_opens_as_far_as_it_goes() {
    let packed = gzip(&std::fs::read(fixture("limited")).unwrap());
    let (run, warnings) = Run::open(file(&packed[..packed.len() * 3 / 4])).unwrap();
    assert_eq!(run.figures().branches.total, 24);
    assert_has(&warnings[0], &["gzip data is damaged or cut off"]);
}

#[test]
fn a_file_with_no_events_is_refused_with_what_it_looks_like() {
    assert_refused("", "it is empty");
    assert_refused("name,seconds\na,1\n", "plain text");
    assert_refused([0x7f, b'E', b'L', b'F', 0, 0, 0xff], "binary data");
    assert_refused("[1, 2]", "fanview opens event logs");
    assert_refused("{\n  \"t\": 0\n}\n", "JSON of a kind that fanview does not know");
    assert_refused("{\"level\":\"info\"}\n", "line 1: it has no `event`");
    assert_refused("{\"fanview\":1}\n", "only a header");
    assert_refused(
        r#"{"t":0,"event":"Start","branch":1}"#,
        "`event` is \"Start\", but must be a bare name in lower case",
    );
    assert_refused(
        "{\"t\":1798761600000,\"event\":\"start\",\"branch\":1}",
        "`t` is 1798761600000, but must be a time in seconds",
    );
}

#[test]
fn a_missing_file_or_a_folder_is_refused() {
    for (path, why) in [("no-such.jsonl", "no such file"), ("/", "it is a folder")] {
        for command in ["replay", "snapshot", "report"] {
            let ran = fanview(&[command, path]);
            assert_eq!(ran.code, Some(2));
            assert_has(&ran.err, &[path, why]);
        }
    }
}

#[test]
fn a_newer_version_is_refused() {
    assert_refused(clean().replace("\"fanview\":1", "\"fanview\":2"), "version 2 log");
}

#[test]
fn a_gzip_bomb_is_refused_within_a_cap_on_memory() {
    let blanks = gzip(&format!("{:65535}\n", "").repeat(16).into_bytes()).repeat(5000);
    for start in [Log::new().start(0.0, "a").0.as_str(), "{\"traceEvents\":["] {
        let bomb = file([gzip(start.as_bytes()), blanks.clone()].concat());
        let ran = shell(&format!("ulimit -d 400000; $FANVIEW report {}", text_of(&bomb)));
        assert_eq!(ran.code, Some(2));
        assert_has(&ran.err, &["over 100 times its size"]);
    }
}

#[test]
fn a_large_log_keeps_its_order_and_its_line_numbers_whatever_ends_its_lines() {
    let mut log = Log::new();
    for branch in 0..10_000 {
        log.span(f64::from(branch), f64::from(branch) + 1.0, &branch.to_string());
    }
    for ending in ["\n", "\r\n", "\r\r\n", "\r"] {
        let (run, warnings) =
            Run::open(file((log.0.clone() + "oops\n").replace('\n', ending))).unwrap();
        assert_eq!((run.figures().branches.ok, warnings.len()), (10_000, 1));
        assert_has(&warnings[0], &["1 line, on line 20002"]);
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    assert_refused(
        gzip(&[Log::new().0.into_bytes(), vec![b'x'; 17 << 20]].concat()),
        "line 2 is longer than the limit of 16 MiB",
    );

    let mut deep = Log::new();
    deep.start(0.0, "0");
    for depth in 1..=10_000 {
        deep.event(0.0, "start", &depth.to_string(), json!({"parent": depth - 1}));
    }
    assert_refused(deep.0, "10,000 levels");

    let sparse = file("");
    sparse.as_file().set_len((4 << 30) + 1).unwrap();
    assert_has(&fanview(&["report", &text_of(&sparse)]).err, &["limit of 4 GiB"]);
}

#[test]
fn the_fixtures_of_version_1_use_exactly_the_events_and_fields_of_the_schema() {
    let schema: serde_json::Value =
        include_str!("../../docs/event-log.schema.json").parse().unwrap();
    let keys = |object: &serde_json::Value| {
        object.as_object().unwrap().keys().cloned().collect::<Vec<_>>()
    };
    let mut used = std::collections::BTreeSet::new();
    let lines = clean()
        + include_str!("../fixtures/every-span.jsonl")
        + include_str!("../fixtures/added-fields.jsonl");
    for line in lines.lines().map(|line| line.parse::<serde_json::Value>().unwrap()) {
        let kind = line["event"].as_str().unwrap_or("header");
        // A branch's first event has the same fields, whichever of the two it is.
        let kinds =
            if ["queue", "start"].contains(&kind) { vec!["queue", "start"] } else { vec![kind] };
        for kind in kinds {
            used.extend(keys(&line).into_iter().map(|key| (kind.to_owned(), key)));
        }
    }
    let kinds = schema["oneOf"].as_array().unwrap().iter();
    let allowed: std::collections::BTreeSet<_> = kinds
        .flat_map(|kind| {
            keys(&kind["properties"])
                .into_iter()
                .map(|key| (kind["title"].as_str().unwrap().to_owned(), key))
        })
        .collect();
    assert_eq!(used, allowed);
}

#[test]
fn a_finish_with_an_error_and_no_status_failed() {
    for (fields, failed) in [
        (serde_json::json!({"error": "boom"}), 1),
        (serde_json::json!({"error": {"code": 5}}), 1),
        (serde_json::json!({"error": "handled", "status": "ok"}), 0),
        (serde_json::json!({"error": ""}), 0),
        (serde_json::json!({"error": false}), 0),
        (serde_json::json!({"error": null}), 0),
    ] {
        let mut log = crate::support::Log::new();
        log.start(0.0, "a").event(1.0, "finish", "a", fields);
        let saved = log.file();
        let exported =
            crate::support::fanview(&["export", saved.path().to_str().unwrap(), "--format", "log"])
                .out;
        for text in [&log.0, &exported] {
            assert_eq!(open(file(text)).figures().branches.failed, failed, "{text}");
        }
    }
}
