//! Other programs' files of 100 MB, beside Python merely parsing them, and their spans as a live stream.

use std::fmt::Write;
use std::path::Path;

use crate::process::{Process, best_of};
use crate::{FANVIEW, first_frame};

const SIZE: usize = 100_000_000;
/// Each format, with how Python parses the open file `f`.
const FORMATS: [(&str, &str); 6] = [
    ("OTLP", "json.load(f)"),
    ("Jaeger", "json.load(f)"),
    ("Chrome", "json.load(f)"),
    ("Actions", "json.load(f)"),
    (
        "ninja",
        "[(int(a), int(b), int(c), d, e) for a, b, c, d, e in (row.split('\\t') for row in f if row[0] != '#')]",
    ),
    ("go test", "[json.loads(line) for line in f]"),
];

/// Calls `piece` with rising numbers until the text is large enough.
fn repeat(mut piece: impl FnMut(&mut String, u64) -> std::fmt::Result) -> String {
    let (mut text, mut numbers) = (String::new(), 1..);
    while text.len() < SIZE {
        piece(&mut text, numbers.next().unwrap()).unwrap();
    }
    text
}

fn date(millis: u64) -> jiff::Timestamp {
    jiff::Timestamp::from_millisecond(1_798_761_600_000 + millis as i64).unwrap()
}

/// Jobs of eight steps, in matrices of twenty.
fn actions() -> String {
    let jobs = repeat(|text, id| {
        let (start, matrix) = (id * 2000, id / 20);
        let times = |from, to| {
            format!(
                r#""status":"completed","conclusion":"success","started_at":"{}","completed_at":"{}""#,
                date(from),
                date(to)
            )
        };
        let step = |step: u64| {
            format!(
                r#"{{"name":"Run step {step}","number":{step},{}}}"#,
                times(start + step * 5000, start + step * 5000 + 5000)
            )
        };
        let steps = (0..8).map(step).collect::<Vec<_>>().join(",");
        write!(
            text,
            r#"{{"id":{id},"run_id":1,"html_url":"https://example.com/actions/runs/1/job/{id}","name":"test {matrix} (linux, {id})","created_at":"{}",{},"steps":[{steps}],"labels":["linux"]}},"#,
            date(start - 1000),
            times(start, start + 40_000)
        )
    });
    format!(r#"{{"jobs":[{}]}}"#, jobs.trim_end_matches(','))
}

fn ninja() -> String {
    let mut random = fastrand::Rng::with_seed(1);
    let rows = repeat(|text, id| {
        let end = 1000 + id * 10;
        let start = end - random.u64(50..900);
        let time = (1_798_761_600_000 + start) * 1_000_000 + 17;
        writeln!(
            text,
            "{start}\t{end}\t{time}\tobj/third_party/library{}/source/file{id}.o\t{:x}",
            id / 200,
            random.u64(..)
        )
    });
    format!("# ninja log v7\n{rows}")
}

/// Packages of fifty tests, which overlap.
fn go_test() -> String {
    repeat(|text, package| {
        let mut line = |millis, action: &str, rest: String| {
            writeln!(
                text,
                r#"{{"Time":"{}","Action":"{action}","Package":"example.com/shop/part{package}"{rest}}}"#,
                date(package * 300 + millis)
            )
        };
        for test in 0..50 {
            let name = format!(r#","Test":"TestCase{test}""#);
            line(test * 20, "run", name.clone())?;
            line(test * 20, "output", format!(r#"{name},"Output":"=== RUN   TestCase{test}\n""#))?;
            line(
                test * 20 + 20,
                "output",
                format!(r#"{name},"Output":"--- PASS: TestCase{test} (0.02s)\n""#),
            )?;
            line(test * 20 + 20, "pass", format!(r#"{name},"Elapsed":0.02"#))?;
        }
        line(1000, "pass", String::new())
    })
}

/// Requests of ten spans each: a root, and children of which some overlap.
fn spans(format: &str) -> String {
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
        if spans.len() > SIZE {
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
    for (format, parse) in FORMATS {
        let path = folder.join("trace.json");
        let text = match format {
            "Actions" => actions(),
            "ninja" => ninja(),
            "go test" => go_test(),
            _ => spans(format),
        };
        std::fs::write(&path, text).unwrap();
        let script = format!(
            "import json, sys\nf = open(sys.argv[1])\nall = {parse}\nprint('parsed', flush=True)\ninput()"
        );
        let python = || {
            let mut python =
                Process::in_terminal("python3", &["-c", &script, path.to_str().unwrap()], "");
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

/// The dashboard's CPU time for each span, where 100 of them come every 5 ms.
pub fn stream(folder: &Path) {
    use std::io::Write;

    let pipe = folder.join("pipe");
    assert!(crate::process::succeeds("mkfifo", &[pipe.to_str().unwrap()]));
    for count in [1000, 10_000, 100_000] {
        let mut replay = Process::in_terminal(FANVIEW, &["replay", pipe.to_str().unwrap()], "");
        let mut writer = std::fs::OpenOptions::new().write(true).open(&pipe).unwrap();
        let before = replay.cpu();
        for first in (0..count).step_by(100) {
            let span = |id: u64| {
                let (root, start) = (id / 10 * 10, id as f64 / 100.0);
                let (parent, end) = if id == root {
                    (String::new(), start + 0.2)
                } else {
                    (root.to_string(), start + 0.05)
                };
                let span = format!(
                    r#""from":"otlp","trace":"{root}","id":"{id}","parent":"{parent}","name":"call {}""#,
                    id % 7
                );
                format!(
                    "{{\"t\":0,\"event\":\"span\",\"span\":{{{span},\"start\":{start},\"end\":{end}}}}}\n"
                )
            };
            writer
                .write_all((first..first + 100).map(span).collect::<String>().as_bytes())
                .unwrap();
            replay.drain(std::time::Duration::from_millis(5));
        }
        replay.drain(std::time::Duration::from_millis(100));
        println!(
            "  {count} spans: {:.1?} each",
            replay.cpu().checked_sub(before).unwrap() / count as u32
        );
    }
}
