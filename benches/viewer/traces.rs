//! Trace files of 100 MB, beside Python merely parsing them.

use std::fmt::Write;
use std::path::Path;

use crate::first_frame;
use crate::process::{Process, best_of};

const PYTHON: &str =
    "import json, sys\ntrace = json.load(open(sys.argv[1]))\nprint('parsed', flush=True)\ninput()";

/// Requests of ten spans each: a root, and children of which some overlap.
fn write(format: &str) -> String {
    let (mut random, mut spans) = (fastrand::Rng::with_seed(1), String::new());
    for id in (1_u64..).take_while(|id| *id < 2_000_000) {
        let (root, is_root) = (id - (id - 1) % 10, id % 10 == 1);
        let (offset, length) =
            if is_root { (0, 9000) } else { (random.u64(..8000), random.u64(50..900)) };
        let (start, name) =
            (1_798_761_600_000_000 + root * 300 + offset, format!("GET /api/items/{}", id % 40));
        let (end, parent) =
            (start + length, if is_root { String::new() } else { format!("{root:016x}") });
        let pairs = [
            ("http.request.method", "GET"),
            ("server.address", "inventory.example.com"),
            ("url.scheme", "https"),
        ];
        let tags =
            |shape: fn(&str, &str) -> String| pairs.map(|(key, value)| shape(key, value)).join(",");
        match format {
            "OTLP" => write!(spans, r#"{{"traceId":"{root:032x}","spanId":"{id:016x}","parentSpanId":"{parent}","name":"{name}","kind":3,"startTimeUnixNano":"{start}000","endTimeUnixNano":"{end}000","attributes":[{}],"status":{{}}}},"#, tags(|key, value| format!(r#"{{"key":"{key}","value":{{"stringValue":"{value}"}}}}"#))),
            "Jaeger" => write!(spans, r#"{{"traceID":"{root:032x}","spanID":"{id:016x}","operationName":"{name}","references":[{{"refType":"CHILD_OF","spanID":"{parent}"}}],"startTime":{start},"duration":{length},"tags":[{}],"processID":"p1"}},"#, tags(|key, value| format!(r#"{{"key":"{key}","type":"string","value":"{value}"}}"#))),
            _ => write!(spans, r#"{{"ph":"X","name":"{name}","cat":"http","ts":{},"dur":{},"pid":1,"tid":{},"args":{{"url":"/items/{id}"}}}},"#, root * 300 + (id - root) * 900, if is_root { 9000 } else { length }, root / 10 % 4),
        }
        .unwrap();
        if spans.len() > 100_000_000 {
            break;
        }
    }
    let spans = spans.trim_end_matches(',');
    match format {
        "OTLP" => format!(r#"{{"resourceSpans":[{{"scopeSpans":[{{"spans":[{spans}]}}]}}]}}"#),
        "Jaeger" => format!(r#"{{"data":[{{"spans":[{spans}]}}]}}"#),
        _ => format!(r#"{{"traceEvents":[{spans}]}}"#),
    }
}

pub fn load(folder: &Path) {
    for format in ["OTLP", "Jaeger", "Chrome"] {
        let path = folder.join("trace.json");
        std::fs::write(&path, write(format)).unwrap();
        let python = || {
            let mut python =
                Process::in_terminal("python3", &["-c", PYTHON, path.to_str().unwrap()], "");
            (python.wait_for("parsed"), python.peak_mib())
        };
        let rounds = [(); 3].map(|()| (first_frame(&path), python()));
        let ((ours, our_memory), (theirs, memory)) = (
            best_of(rounds.iter().map(|round| round.0)),
            best_of(rounds.iter().map(|round| round.1)),
        );
        println!(
            "  {format}: {ours:.2?} and {our_memory:.0} MiB; Python {theirs:.2?} and {memory:.0} MiB; {:.1}x",
            theirs.div_duration_f64(ours)
        );
    }
}
