//! What builds and CI leave behind: GitHub Actions, `.ninja_log` and `go test -json`.

use std::io::Write;

use serde_json::{Value, json};

use crate::figures::assert_like;
use crate::pty::Pty;
use crate::support::{
    assert_has, fanview, fanview_on, file, open, report_json, screen, shell, text_of,
};

fn at(seconds: u32) -> String {
    format!("2026-01-05T07:{:02}:{:02}Z", seconds / 60, seconds % 60)
}

/// A job of the REST listing, created at 0.
fn job(id: u32, name: &str, conclusion: &str, from: u32, to: u32) -> Value {
    let step = |name: &str, conclusion: &str, from: u32| json!({"name": name, "conclusion": conclusion, "started_at": at(from)});
    json!({
        "id": id, "run_id": 9, "run_attempt": 1, "workflow_name": "CI", "name": name, "status": "completed", "conclusion": conclusion,
        "created_at": at(0), "started_at": at(from), "completed_at": at(to),
        "steps": [step("Check out", "success", from), step("Run tests", conclusion, from + 2)],
    })
}

fn workflow() -> Vec<Value> {
    vec![
        job(1, "lint", "success", 5, 15),
        job(2, "test (linux, 3.12)", "success", 10, 70),
        job(3, "test (macos, 3.12)", "failure", 40, 100),
        job(4, "deploy", "skipped", 101, 100),
    ]
}

#[test]
fn actions_jobs_are_branches_a_matrix_a_fan_out_and_the_wait_for_a_runner_queueing() {
    let listing = file(json!({"total_count": 4, "jobs": workflow()}).to_string());
    let want = json!({
        "source": {"format": "github_actions"}, "wall": 100, "work": 130, "branches": {"total": 3},
        "fan_outs": [{"name": "jobs"}, {"name": "test", "branches": 2, "queue_wait": 50}],
        "failed": [{"label": "test (macos, 3.12)", "error": "failed at `Run tests`"}],
    });
    assert_like(&want, &report_json(&listing), "");
    let piped = shell(&format!("cat {} | $FANVIEW report -", text_of(&listing))).out;
    assert_has(&piped, &["CI: ", "left out skipped jobs (1)"]);
    assert_has(&screen(&open(&listing), "n enter"), &["Check out", "Run tests"]);
}

#[test]
fn pages_of_a_listing_join_up_and_a_missing_one_is_told() {
    let page = |jobs: &[Value]| json!({"total_count": 4, "jobs": jobs}).to_string();
    let (first, second) = (page(&workflow()[..2]), page(&workflow()[1..]));
    assert_like(&json!({"work": 130}), &report_json(file(format!("{first}{second}"))), "");
    assert_has(&fanview_on(first, &["report"]).err, &["2 of the run's 4 jobs", "--paginate"]);
}

#[test]
fn a_job_that_gh_shows_as_running_or_queued_has_not_finished() {
    let never = "0001-01-01T00:00:00Z";
    let job = |name, status, conclusion, to: &str| json!({"name": name, "status": status, "conclusion": conclusion, "startedAt": at(0), "completedAt": to, "steps": []});
    let jobs = [
        job("a", "completed", "success", &at(9)),
        job("b", "in_progress", "", never),
        job("c", "queued", "", never),
    ];
    let want = json!({"wall": 9, "work": 18, "branches": {"ok": 1, "unfinished": 2}});
    assert_like(&want, &report_json(file(json!({"jobs": jobs}).to_string())), "");
}

/// Each row is the second at which its build began, its start and end in milliseconds, its output and its hash.
fn ninja_log(rows: &[(u64, u64, u64, &str, u32)]) -> String {
    let row = |&(began, start, end, output, hash): &(u64, u64, u64, &str, u32)| {
        let time = ((1_790_000_000 + began) * 1000 + start + 1) * 1_000_000;
        format!("{start}\t{end}\t{time}\t{output}\t{hash:x}\n")
    };
    format!("# ninja log v6\n{}", rows.iter().map(row).collect::<String>())
}

#[test]
fn a_ninja_log_gives_its_last_build_with_one_branch_for_each_edge() {
    // The earlier build ends sooner than the last one's first row, so only the file times part them.
    let rows = [
        (0, 0, 500, "old.o", 1),
        (60, 0, 1000, "x/a.o", 2),
        (60, 0, 2000, "y/a.o", 3),
        (60, 2000, 3000, "app", 4),
        (60, 2000, 3000, "app.map", 4),
    ];
    let want = json!({"source": {"format": "ninja"}, "wall": 3, "work": 4, "critical_path": [{"label": "a.o in y"}, {"label": "app"}]});
    assert_like(&want, &report_json(file(ninja_log(&rows))), "");
    let compacted = [2, 4, 0, 3, 1].map(|row| rows[row]);
    assert_like(
        &json!({"wall": 3, "work": 4}),
        &report_json(file(ninja_log(&compacted).replace('\n', "\r\n"))),
        "",
    );
    assert_has(
        &fanview_on(ninja_log(&rows).replace("v6", "v9"), &["report"]).err,
        &["version 4 to 7"],
    );
}

fn go_events(events: &[(u32, &str, &str, &str)]) -> String {
    let line = |&(t, action, test, output): &(u32, &str, &str, &str)| {
        format!(
            "{}\n",
            json!({"Time": at(t), "Action": action, "Package": "example.test/shop/cart", "Test": test, "Output": output})
        )
    };
    events.iter().map(line).collect()
}

const GO_RUN: [(u32, &str, &str, &str); 9] = [
    (0, "start", "", ""),
    (0, "run", "TestAdd", ""),
    (0, "pause", "TestAdd", ""),
    (0, "run", "TestEmpty", ""),
    (2, "cont", "TestAdd", ""),
    (3, "output", "TestAdd", "    cart_test.go:12: want 3, got 4\n"),
    (3, "pass", "TestEmpty", ""),
    (5, "fail", "TestAdd", ""),
    (5, "fail", "", ""),
];

#[test]
fn a_paused_go_test_waits_and_output_goes_to_its_test() {
    let log = file(go_events(&GO_RUN));
    let want = json!({
        "wall": 5, "work": 6, "fan_outs": [{"name": "shop/cart", "branches": 2}],
        "failed": [{"label": "TestAdd", "error": "cart_test.go:12: want 3, got 4"}],
    });
    assert_like(&want, &report_json(&log), "");
    assert_has(&fanview(&["output", &text_of(&log), "TestAdd"]).out, &["want 3, got 4"]);
}

#[test]
fn a_go_package_that_times_out_or_does_not_build_has_failed() {
    let timed_out = [
        (0, "run", "TestHang", ""),
        (9, "output", "TestHang", "panic: test timed out after 9s\n"),
        (9, "fail", "", ""),
    ];
    let want =
        json!({"failed": [{"label": "TestHang", "error": "panic: test timed out after 9s"}]});
    assert_like(&want, &report_json(file(go_events(&timed_out))), "");
    let complaint = json!({"ImportPath": "example.test/shop/cart [example.test/shop/cart.test]", "Action": "build-output", "Output": "cart.go:3:1: undefined: x\n"});
    let unbuilt =
        format!("{complaint}\n{}", go_events(&[(0, "start", "", ""), (1, "fail", "", "")]));
    assert_like(
        &json!({"failed": [{"error": "cart.go:3:1: undefined: x"}]}),
        &report_json(file(unbuilt)),
        "",
    );
}

#[test]
fn go_tests_show_while_they_run() {
    let folder = tempfile::tempdir().unwrap();
    let pipe = text_of(folder.path().join("pipe"));
    shell(&format!("mkfifo {pipe}"));
    let mut replay = Pty::fanview(&["replay", &pipe]);
    let mut writer = std::fs::OpenOptions::new().write(true).open(&pipe).unwrap();
    writer.write_all(go_events(&GO_RUN[..5]).as_bytes()).unwrap();
    assert_has(&replay.expect("2 running"), &["TestAdd", "TestEmpty"]);
    writer.write_all(go_events(&GO_RUN[5..]).as_bytes()).unwrap();
    drop(writer);
    replay.expect("1 failed");
    replay.press("q");
    replay.finish();
}

#[test]
fn a_build_is_explained_without_promises_that_its_dependencies_could_forbid() {
    let outputs: Vec<_> = (0..8).map(|number| format!("{number}.o")).collect();
    let compile = |(number, output): (u64, _)| {
        (0, number / 2 * 1000, number / 2 * 1000 + 1000, String::as_str(output), number as u32)
    };
    let rows: Vec<_> =
        (0..).zip(&outputs).map(compile).chain([(0, 4000, 6000, "app", 9)]).collect();
    let exported = fanview_on(ninja_log(&rows), &["export", "--format", "log"]).out;
    let text = fanview_on(exported, &["report"]).out;
    assert_has(
        &text,
        &["Only one thing ran for 2.0s of 6.0s, mostly app (2.0s)", "2 ran at once for 4.0s"],
    );
    assert!(!text.contains("would") && !text.contains("by limit"), "{text}");
}

#[test]
fn nextests_error_object_gives_the_reason() {
    let error = json!({"short_message": "panicked at a.rs:2", "description": "panicked at a.rs:2:\nno\nstack backtrace:"});
    let trace = json!([{"ph": "X", "name": "t", "ts": 0, "dur": 9, "args": {"error": error}}]);
    assert_like(
        &json!({"failed": [{"error": "panicked at a.rs:2: no"}]}),
        &report_json(file(trace.to_string())),
        "",
    );
}
