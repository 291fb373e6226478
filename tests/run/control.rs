//! Limits that act: `-j auto`, `--rate`, the keys, draining, and the time left.

use serde_json::Value;

use crate::support::assert_has;
use crate::{Desk, signal};

/// A job that notes its start, and ends when the file `go` or `goITEM` exists.
const GATED: &str =
    "--shell -- 'echo {} >> started; until [ -e go ] || [ -e go{} ]; do sleep 0.02; done; echo {}'";

/// A server with three places, which refuses a job that finds none of them free.
const REFUSING: &str = r#"
for place in 1 2 3; do
    if mkdir place$place 2> /dev/null; then sleep 0.1; rmdir place$place; echo "$1"; exit; fi
done
echo "half of $1"; echo 'HTTP 429 Too Many Requests' >&2; exit 22"#;

impl Desk {
    fn events(&self, log: &str, kind: &str) -> Vec<Value> {
        let text = self.read(log);
        text.lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .filter(|it: &Value| it["event"] == kind)
            .collect()
    }
}

#[test]
fn an_automatic_limit_loses_no_item_and_the_next_run_starts_from_it() {
    let desk = Desk::new();
    desk.write("server", REFUSING);
    let run = |log: &str| {
        desk.shell(&format!("seq 60 | $F run -j auto --retries 1 --record {log} -- sh server"))
    };
    let first = run("first");
    assert_eq!((first.code, first.out), (Some(0), desk.shell("seq 60").out), "{}", first.err);
    assert_has(&first.err, &["jobs  auto limit", "(more is refused)"]);
    assert_has(
        &desk.shell("$F report first").out,
        &["The automatic limit", "a server refused more"],
    );
    assert_eq!(desk.events("first", "limit")[0]["reason"], "climbing");
    run("second");
    assert_eq!(desk.events("second", "limit")[0]["reason"], "refused");
}

#[test]
fn a_retry_after_header_holds_every_job() {
    let desk = Desk::new();
    let job = r#"mkdir once 2> /dev/null || exit 0; printf "HTTP/1.1 429\nRetry-After: 1\n"; echo "error: HTTP 429" >&2; exit 22"#;
    let ran = desk.shell(&format!(
        "$F run --max-jobs 1 --retries 1 --record log --shell -- ': {{}}; {job}' ::: a b"
    ));
    assert_has(&ran.err, &["(retry after 1s)", "asked to wait"]);
    let finishes = desk.events("log", "finish");
    assert!(finishes.iter().all(|finish| finish["t"].as_f64() >= Some(1.0)) && ran.code == Some(0));
}

#[test]
fn an_automatic_limit_keeps_within_its_bound_and_warns_of_lost_items() {
    let desk = Desk::new();
    let ran = desk.shell("seq 40 | $F run --max-jobs 5 --record log --shell -- ': {}; sleep 0.1'");
    assert_has(&ran.err, &["Without --retries"]);
    assert!(desk.report("log")["peak_concurrency"].as_u64() <= Some(5));
    assert_has(
        &desk.shell("$F run -j 4 --max-jobs 5 -- echo ::: a").err,
        &["--max-jobs bounds -j auto"],
    );
    for most in ["0", "-1"] {
        assert_has(
            &desk.shell(&format!("$F run --max-jobs {most} -- echo ::: a")).err,
            &["above zero"],
        );
    }
}

#[test]
fn a_rate_spaces_the_starts_and_the_report_names_it() {
    let desk = Desk::new();
    assert_eq!(desk.shell("seq 6 | $F run -j 6 --rate 600/min --record log -- true").code, Some(0));
    let report = desk.report("log");
    assert!(
        report["wall"].as_f64() >= Some(0.5) && report["speedup"].as_f64() < Some(1.5),
        "{report}"
    );
    let text = desk.shell("$F report log").out;
    assert!(text.contains("--rate kept starts to 10/s") && !text.contains("Use -j"), "{text}");
    for rate in ["25", "0/s", "fast/s", "5/0s", "5/parsec", "inf/s"] {
        assert_has(
            &desk.shell(&format!("$F run --rate {rate} -- echo ::: a")).err,
            &["such as 25/s"],
        );
    }
}

#[test]
fn keys_change_the_limit_and_hold_new_starts() {
    let desk = Desk::new();
    let mut pty = desk.dashboard(&format!("$F run -j 1 --record log {GATED} ::: 1 2 3 4 5"));
    pty.expect("<> limit");
    pty.press(">>");
    pty.expect("limit 3 (by hand)");
    desk.lines("started", 3);
    pty.press("<H");
    pty.expect("limit 2 (held)");
    desk.write("go", "");
    pty.expect("3 done");
    assert_eq!(desk.read("started").lines().count(), 3);
    pty.press("H");
    pty.expect("5 done");
    pty.press("q");
    assert_eq!(pty.finish(), 0);
    let changes = desk.events("log", "limit");
    let changes: Vec<_> =
        changes.iter().map(|it| (it["limit"].as_u64().unwrap(), it["held"] == true)).collect();
    assert_eq!(changes, [(2, false), (3, false), (2, false), (2, true), (2, false)]);
}

#[test]
fn with_drain_the_first_interrupt_lets_jobs_finish_and_the_second_stops_them() {
    let desk = Desk::new();
    let line = format!("-j 2 --drain {GATED} ::: 1 2 3 4 >> out");
    let mut run = desk.start(&format!("$F run --record log {line}"));
    desk.lines("started", 2);
    signal(&run, "INT");
    crate::wait_for("the drain", || !desk.events("log", "limit").is_empty());
    desk.write("go1", "");
    desk.lines("out", 1);
    assert!(run.try_wait().unwrap().is_none());
    signal(&run, "INT");
    assert_eq!((run.wait().unwrap().code(), desk.lines("started", 2).len()), (Some(130), 2));
    desk.write("go", "");
    assert_eq!(desk.shell(&format!("$F run --resume log {line}")).code, Some(0));
    assert_eq!((desk.read("out").as_str(), desk.lines("started", 5).len()), ("1\n2\n3\n4\n", 5));
}

#[test]
fn a_drained_run_ends_by_itself_even_if_its_list_has_not() {
    let desk = Desk::new();
    desk.shell("mkfifo list");
    let mut pty = desk.dashboard(&format!("$F run --drain {GATED} 0<> list > out"));
    desk.write("list", "first\n");
    desk.lines("started", 1);
    pty.press("q");
    pty.expect("draining");
    desk.write("go", "");
    assert_eq!((pty.finish(), desk.read("out").as_str()), (130, "first\n"));
}

#[test]
fn earlier_runs_give_the_time_left_before_any_job_has_ended() {
    let desk = Desk::new();
    let run =
        |log: &str| desk.shell(&format!("$F run -j 2 --record {log} -- sleep ::: 0.8 0.8 0.7 0.7"));
    run("first");
    assert!(desk.events("first", "forecast").is_empty());
    run("second");
    let forecast = &desk.events("second", "forecast")[0];
    let (t, left) = (forecast["t"].as_f64().unwrap(), forecast["length"].as_f64().unwrap());
    assert!(t + left >= 1.4, "{forecast}");
    assert_has(&desk.shell(&format!("$F snapshot second --at {}", t + 0.001)).out, &["s left"]);
}

#[test]
fn under_a_fixed_limit_the_refused_job_waits_as_long_as_it_is_asked() {
    let desk = Desk::new();
    desk.write(
        "job",
        "mkdir once 2> /dev/null || exit 0; echo 'HTTP 429, Retry-After: 1' >&2; exit 22",
    );
    desk.shell("$F run -j 2 --retries 1 --backoff 1ms --record log -- sh job ::: a");
    assert!(desk.events("log", "finish")[0]["t"].as_f64() >= Some(1.0));
}

#[test]
fn lowering_a_paced_automatic_limit_lowers_its_pace() {
    let desk = Desk::new();
    // It admits one job in each tenth of a second.
    desk.write(
        "server",
        "mkdir $(date +%s%N | cut -c1-11) 2> /dev/null || { echo 'HTTP 429' >&2; exit 22; }",
    );
    let mut pty = desk.dashboard(
        "$F run -j auto --retries 9 --backoff 1ms --record log -- sh server ::: $(seq 900)",
    );
    pty.expect("/s (more is refused)");
    pty.press("<");
    pty.expect("/s (by hand)");
    pty.press("q");
    pty.finish();
    let paces: Vec<_> =
        desk.events("log", "limit").iter().map(|it| it["per_second"].as_f64()).collect();
    let [.., Some(found), Some(lowered)] = paces[..] else { panic!("{paces:?}") };
    assert!(lowered < found, "{paces:?}");
}
