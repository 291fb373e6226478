//! What jobs share: cores and locks, and what earlier runs show of the rest.

use serde_json::{Value, json};

use crate::Desk;
use crate::support::{Log, assert_has, report_json, screen};

/// Eight jobs at once on two cores, each of which reports this usage at its end.
fn eight_jobs(wall: f64, usage: &Value) -> Log {
    let mut log = Log::new();
    for job in ["a", "b", "c", "d", "e", "f", "g", "h"] {
        log.start(0.0, job).event(wall, "usage", job, usage.clone()).finish(wall, job);
    }
    log
}

#[test]
fn eight_jobs_on_two_cores_are_not_passed_off_as_an_eightfold_gain() {
    let log = eight_jobs(4.0, &json!({"cpu": 1, "starved": 3, "cores": 2, "exit": 0}));
    assert_has(&screen(&log.run(), ""), &["2.0x speedup", "measured"]);
    let desk = Desk::new();
    desk.write("log", log.0);
    let report = desk.shell("$F report log --min-speedup 3");
    assert_has(&report.out, &["competed for 2 cores", "2 (enough)"]);
    assert_eq!(report.code, Some(1));
}

#[test]
fn other_programs_on_the_cores_would_slow_a_lone_job_too() {
    let mut log = eight_jobs(6.0, &json!({"cpu": 1, "starved": 5, "cores": 2, "exit": 0}));
    let figures = report_json(log.event(6.0, "usage", "", json!({"busy": 12, "cores": 2})).file());
    // Four other threads leave a lone job four ninths of a core.
    assert!((figures["serial"].as_f64().unwrap() - 18.0).abs() < 0.1, "{figures}");
    assert_eq!(figures["basis"], "estimated");
}

#[test]
fn an_interim_report_counts_until_the_next_replaces_it() {
    let mut log = Log::new();
    for job in ["a", "b", "c", "d", "e", "f", "g", "h"] {
        let so_far = json!({"cpu": 0.5, "starved": 1.5, "cores": 2, "interim": true});
        let in_all = json!({"cpu": 1, "starved": 3, "cores": 2, "exit": 0});
        log.start(0.0, job).event(2.0, "usage", job, so_far).event(4.0, "usage", job, in_all);
        log.finish(4.0, job);
    }
    let at = |seconds| {
        let figures = log.run().figures_at(std::time::Duration::from_secs(seconds));
        (figures.cpu.unwrap().time.secs(), figures.speedup)
    };
    assert_eq!([at(2), at(4)], [(4.0, Some(2.0)), (8.0, Some(2.0))]);
}

#[test]
fn the_cpu_time_of_a_jobs_children_is_counted() {
    let desk = Desk::new();
    desk.shell("$F run --record log --shell -- '(ulimit -t {}; while :; do :; done); true' ::: 1");
    assert!(desk.report("log")["cpu"]["time"].as_f64().unwrap() > 0.9);
}

#[test]
#[cfg(target_os = "linux")]
fn many_brief_jobs_at_once_gain_about_what_the_cores_can_give_and_get_no_advice_on_threads() {
    let (desk, cores) = (Desk::new(), std::thread::available_parallelism().unwrap().get());
    desk.shell(&format!("seq 600 | $F run -j{} --record log -- echo", 64 * cores));
    let figures = desk.report("log");
    assert!(figures["speedup"].as_f64().unwrap() < 8.0 * cores as f64, "{figures}");
    assert!(!desk.shell("$F report log").out.contains("blocking pool"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_wait_for_a_core_behind_a_wrapper_shows_before_any_job_has_ended() {
    let (desk, cores) = (Desk::new(), std::thread::available_parallelism().unwrap().get());
    desk.write("items", "spin\n".repeat(4 * cores));
    // At the lowest priority, the jobs take only what the other tests leave of the cores.
    let job = r#"'nice -n 19 sh -c "while :; do :; done"; : {}'"#;
    let mut run = desk.start(&format!("$F run -j0 --record log --shell -- {job} < items"));
    crate::pty::wait_for("a finding about cores", || {
        desk.shell("$F report log").out.contains("competed for")
    });
    crate::signal(&run, "TERM");
    run.wait().unwrap();
}

#[test]
#[cfg(target_os = "linux")]
fn a_wait_for_a_file_lock_is_measured_and_is_no_gain() {
    let desk = Desk::new();
    desk.shell("seq 8 | $F run -j8 --record log --shell -- ': {}; flock L sleep 0.3; true'");
    let figures = desk.report("log");
    assert!(
        figures["speedup"].as_f64().unwrap() < 2.0 && figures["basis"] == "measured",
        "{figures}"
    );
    assert_has(&desk.shell("$F report log").out, &["A file lock let only"]);
}

#[test]
fn a_recording_holds_what_earlier_runs_of_its_items_at_other_limits_showed() {
    let desk = Desk::new();
    for (log, limit, items) in [
        ("first", 1, "a b c d"),
        ("same", 1, "a b c d"),
        ("wider", 4, "a b c d"),
        ("other", 2, "e f"),
    ] {
        desk.shell(&format!("$F run -j{limit} --record {log} -- true ::: {items}"));
    }
    let earlier =
        |log| desk.read(log).matches(r#""event":"earlier","group":"jobs","slots":1,"#).count();
    assert_eq!(["first", "same", "wider", "other"].map(earlier), [0, 0, 1, 0]);
}
