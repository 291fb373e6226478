//! Many runs at once: the trend, the gate on it, and a run as CSV.

use serde_json::{Value, json};

use crate::support::{Log, Ran, assert_has, fanview, fanview_on, line_with, text_of};

/// Forty jobs of about a second in four slots. Each length, and the run as a whole, varies by the share `noise`.
fn nightly(seed: u64, noise: f64, job: impl Fn(usize) -> (f64, bool)) -> Log {
    let (mut log, mut free_at, mut random) =
        (Log::new(), [0.0f64; 4], fastrand::Rng::with_seed(seed));
    let mut vary = || 1.0 + noise * (2.0 * random.f64() - 1.0);
    let machine = vary();
    for number in 0..40 {
        let (slot, label) =
            (free_at.iter_mut().min_by(|a, b| a.total_cmp(b)).unwrap(), format!("job-{number}"));
        let (length, fails) = job(number);
        log.start(*slot, &label);
        *slot += length * machine * vary();
        if fails {
            log.fail(*slot, &label, "broke")
        } else {
            log.finish(*slot, &label)
        };
    }
    log
}

fn report_on(logs: impl Iterator<Item = Log>, options: &[&str]) -> Ran {
    let files: Vec<_> = logs.map(|log| log.file()).collect();
    let paths: Vec<_> = files.iter().map(text_of).collect();
    let args = ["report"].into_iter().chain(paths.iter().map(String::as_str));
    fanview(&args.chain(options.iter().copied()).collect::<Vec<_>>())
}

#[test]
fn several_runs_tell_what_got_slower_since_when_and_what_is_flaky() {
    let runs = || {
        (0..10).map(|night| {
            nightly(night, 0.05, move |job| {
                let fails = job == 5 && night % 4 == 1 || job == 6 && night >= 8;
                (if job == 33 && night >= 7 { 6.0 } else { 1.0 }, fails)
            })
        })
    };
    let text = report_on(runs(), &[]).out;
    assert_has(&text, &["The last 10 runs", "% slower for 3 runs", "Got slower", "Flaky"]);
    let trend =
        &serde_json::from_str::<Value>(&report_on(runs(), &["--json"]).out).unwrap()["trend"];
    let slower = trend["slower"].as_array().unwrap();
    assert!(
        slower.len() == 1 && slower[0]["label"] == "job-33" && slower[0]["since"] == 7,
        "{trend}"
    );
    assert_eq!(trend["flaky"], json!([{"label": "job-5", "runs": 10, "failed": 3, "retried": 0}]));
}

#[test]
fn noise_alone_trips_no_gate_and_makes_no_trend() {
    for first in (0..200).step_by(10) {
        let runs = (first..first + 8).map(|seed| nightly(seed, 0.25, |_| (1.0, false)));
        let ran = report_on(runs, &["--max-slowdown", "20%"]);
        assert!(ran.code == Some(0) && !ran.out.contains("slower"), "{}{}", ran.out, ran.err);
    }
}

#[test]
fn a_real_slowdown_trips_the_gate_against_a_history_or_one_baseline() {
    let run = |seed, length| nightly(seed, 0.03, move |_| (length, false));
    let gated = |last| {
        report_on(
            (0..6).map(|seed| run(seed, 1.0)).chain([run(9, last)]),
            &["--max-slowdown", "20%"],
        )
    };
    assert_eq!([gated(1.1).code, gated(1.35).code], [Some(0), Some(1)]);
    assert_has(&gated(1.35).err, &["above 6 earlier runs' usual", "the maximum is 20%"]);

    let twice = (0..7).map(|seed| run(seed, if seed < 5 { 1.0 } else { 1.5 }));
    assert_eq!(report_on(twice, &["--max-slowdown", "20%"]).code, Some(1));

    let baseline = run(0, 1.0).file();
    let options = ["--baseline", &text_of(&baseline), "--max-slowdown", "20%"];
    assert_eq!(report_on([run(1, 1.35)].into_iter(), &options).code, Some(1));
    let alone = report_on([run(1, 1.0)].into_iter(), &options[2..]);
    assert!(alone.code == Some(2) && alone.err.contains("no earlier run"));
}

#[test]
fn csv_has_a_row_for_each_branch_in_which_text_stays_text() {
    let mut log = Log::new();
    for label in ["=SUM(A1)", "007", "42", "a, \"b\"", "1-2", " @x"] {
        log.span(1.0, 2.5, label);
    }
    log.start(0.0, "bad").event(0.5, "count", "bad", json!({"counters": {"+cost": 0.25}}));
    log.fail(1.0, "bad", "-2+3\n\x1b[31mnext").start(2.0, "open");
    let csv = fanview_on(&log.0, &["export", "--format", "csv"]).out;
    let labels: Vec<_> =
        csv.lines().skip(1).map(|line| line.split(",,,").next().unwrap()).collect();
    assert_eq!(
        labels,
        ["'=SUM(A1)", "'007", "42", "\"a, \"\"b\"\"\"", "'1-2", "' @x", "bad", "open"]
    );
    assert!(csv.starts_with(
        "label,parent,fan_out,status,queued,started,finished,seconds,retries,error,'+cost\n"
    ));
    assert_eq!(line_with(&csv, "bad"), "bad,,,failed,0,0,1,1,0,'-2+3 next,0.25");
    assert_eq!(line_with(&csv, "open"), "open,,,unfinished,2,2,,0.5,0,,");
}
