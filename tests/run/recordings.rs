//! The state directory, and recordings that are still being written.

use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::PathBuf;

use crate::support::{assert_has, open};
use crate::{Desk, signal};

pub fn kept(desk: &Desk) -> Vec<PathBuf> {
    let mut paths: Vec<_> = desk
        .path("state/fanview/runs")
        .read_dir()
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.sort();
    paths
}

#[test]
fn every_run_is_recorded_for_its_owner_only_and_without_its_arguments() {
    let desk = Desk::new();
    desk.shell("$F run --no-record -- echo ::: a");
    assert_eq!(kept(&desk), Vec::<PathBuf>::new());
    desk.shell("$F run -- true --token=hunter2 ::: a");
    let [recording] = &kept(&desk)[..] else { panic!("{:?}", kept(&desk)) };
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(
        (mode(recording), mode(recording.parent().unwrap()), open(recording).figures().branches.ok),
        (0o600, 0o700, 1)
    );
    desk.shell("$F run --record script --shell -- 'AUTH=\"Bearer hunter2\" true' ::: a");
    assert!(
        !(std::fs::read_to_string(recording).unwrap() + &desk.read("script")).contains("hunter2")
    );
}

#[test]
fn with_no_state_directory_the_work_goes_on_and_the_status_is_not_0() {
    let ran = Desk::new().shell("XDG_STATE_HOME=/dev/null/state $F run -- echo ::: a");
    assert_eq!((ran.code, ran.out.as_str()), (Some(1), "a\n"));
    assert_has(&ran.err, &["cannot record to /dev/null/state", "--no-record"]);
}

#[test]
fn old_recordings_are_pruned_by_count_and_size() {
    let desk = Desk::new();
    std::fs::create_dir_all(desk.path("state/fanview/runs")).unwrap();
    let old =
        |number: u32| format!("state/fanview/runs/2001-01-01T00-00-{number:02}-000000-1.jsonl");
    (0..60).for_each(|number| desk.write(&old(number), ""));
    desk.write("state/fanview/runs/mine.jsonl", "");
    std::fs::File::create(desk.path(&old(50))).unwrap().set_len(600 << 20).unwrap();
    desk.shell("$F run -- true ::: a");
    assert_eq!(
        [10, 11, 49, 50, 51].map(|number| desk.path(&old(number)).exists()),
        [false, true, true, false, true]
    );
    assert!(desk.path("state/fanview/runs/mine.jsonl").exists());
}

#[test]
fn replay_with_no_file_offers_the_recent_runs() {
    let desk = Desk::new();
    assert_has(&desk.shell("$F replay").err, &["no recent runs"]);
    desk.shell("$F run -- true ::: older; $F run -- false ::: x y");
    assert_has(
        desk.shell("$F replay").out.lines().next().unwrap(),
        &[".jsonl  false", "2 branches: 2 failed"],
    );
    let mut replay = desk.dashboard("$F replay");
    assert_has(&replay.expect("recent runs"), &["▌ false", "just now"]);
    replay.press("j\r");
    replay.expect("✓ older");
}

#[test]
fn named_recordings_displace_no_others_and_each_is_listed_once() {
    let desk = Desk::new();
    desk.shell("$F run -- true ::: a; for n in $(seq 51); do rm -f mine; $F run --record mine -- false ::: a; done");
    let listed = desk.shell("$F replay").out;
    assert_eq!(listed.lines().count(), 2, "{listed}");
    assert_has(&listed, &["mine  false", ".jsonl  true"]);
}

#[test]
fn a_run_that_hangs_is_shown_at_the_true_time_until_its_writer_dies() {
    let desk = Desk::new();
    let mut run =
        desk.start("$F run --record log --shell -- 'echo >> started; sleep {}' ::: 0 300");
    desk.lines("started", 2);
    crate::pty::wait_for("the first finish", || desk.read("log").contains("\"finish\""));
    // Moving its start back is as good as waiting for 50 s.
    let header: serde_json::Value = desk.read("log").lines().next().unwrap().parse().unwrap();
    let began = header["started"].as_f64().unwrap() as u64;
    let at = desk.read("log").find(&began.to_string()).unwrap();
    let log = std::fs::File::options().write(true).open(desk.path("log")).unwrap();
    log.write_all_at((began - 50).to_string().as_bytes(), at as u64).unwrap();

    let report = desk.shell("$F report log --max-wall 1h");
    assert_has(&report.out, &["still running: 300 for 5"]);
    assert!(report.code == Some(1) && !report.out.contains("cut short"), "{}", report.out);
    assert!(desk.report("log")["wall"].as_f64().unwrap() > 50.0);
    for line in ["$F replay", "$F replay log"] {
        assert_has(&desk.shell(line).out, &["still running: 300 for 5"]);
    }
    let mut replay = desk.dashboard("$F replay");
    replay.expect("still running: 300");
    replay.press("\r");
    assert_has(&replay.expect("● live  5"), &["● 300"]);

    signal(&run, "KILL");
    run.wait().unwrap();
    replay.expect("space replay");
    assert_has(&desk.shell("$F report log").out, &["cut short"]);
}

#[test]
fn a_run_with_no_job_or_whose_list_broke_off_passes_no_gate() {
    let desk = Desk::new();
    assert_eq!(desk.shell("$F run --record empty -- true < /dev/null").code, Some(0));
    assert_eq!(desk.shell(r"printf 'a\nb\0c\n' | $F run --record broken -- true").code, Some(2));
    for (log, why) in [("empty", "no branch"), ("broken", "line 2 holds a NUL")] {
        let gate = desk.shell(&format!("$F report {log} --max-wall 1h"));
        assert_eq!(gate.code, Some(1));
        assert_has(&gate.err, &[why]);
    }
    assert_has(&desk.shell("$F report broken").out, &["Failed", "cannot read the items"]);
}

#[test]
fn a_command_has_a_history_of_its_own_for_the_trend_and_the_gate() {
    let desk = Desk::new();
    for command in
        ["run --shell -- 'sleep $(cat time); : {}' ::: a b", "watch -- sh -c 'sleep $(cat time)'"]
    {
        desk.write("time", "0.05");
        desk.shell(&format!("$F {command}"));
        let first = desk.shell("$F report --baseline previous");
        assert!(first.code == Some(2) && first.err.contains("no earlier run"), "{}", first.err);
        desk.shell(&format!("$F run -- true ::: other; echo 2 > time; $F {command}"));
        assert_has(&desk.shell("$F report").out, &["The last 2 runs", "slower in the latest run"]);
        let gated = desk.shell("$F report --baseline previous --max-slowdown 20%");
        assert_has(&gated.out, &["against the baseline"]);
        assert!(gated.code == Some(1) && gated.err.contains("the maximum is 20%"), "{}", gated.err);
    }
}

#[test]
fn a_script_is_named_after_its_first_program_and_never_after_an_argument() {
    let desk = Desk::new();
    for (script, name) in [
        ("for n in 1 2; do sleep 0; done", "sleep"),
        ("test -f x || /bin/true", "true"),
        (r#"echo "a; secret""#, "script"),
        ("KEY=secret true", "script"),
    ] {
        desk.write("script", script);
        desk.shell(r#"rm -f log; $F run --record log --shell -- "$(cat script)" ::: a"#);
        assert_eq!(desk.report("log")["name"], name, "{script}");
    }
}

#[test]
fn plain_lines_speak_up_about_a_job_that_hangs() {
    let desk = Desk::new();
    let script = "'echo waiting for {}; sleep {}'";
    let mut with_siblings =
        desk.start(&format!("$F run --shell -- {script} ::: 0 0.0 0.00 00 600 > /dev/null 2> a"));
    let mut alone = desk.start(&format!("$F run --shell -- {script} ::: 600 2> b"));
    for (file, words) in [
        ("a", ["stuck?", "600 has run for", "waiting for 600"]),
        ("b", ["waiting", "still running", "600 for"]),
    ] {
        crate::pty::wait_for("a reminder", || desk.read(file).contains(words[1]));
        assert_has(&desk.read(file), &words);
    }
    for child in [&mut with_siblings, &mut alone] {
        crate::signal(child, "TERM");
        child.wait().unwrap();
    }
}

#[test]
fn a_label_leaves_out_the_password_and_the_key_of_a_url() {
    let desk = Desk::new();
    let item = "'https://me:hunter2@api.test/a?page=3&api_key=hunter3'";
    let ran = desk.shell(&format!("$F run -- true ::: {item} && $F output {item} >&2"));
    assert!(ran.code == Some(0) && !ran.err.contains("hunter"), "{}", ran.err);
    assert_has(&ran.err, &["https://me:…@api.test/a?page=3&api_key=…"]);
}

#[test]
fn a_gate_passes_over_other_folders_resumed_runs_and_single_items() {
    let desk = Desk::new();
    let job = "--shell -- 'sleep $(cat time); : {}' :::";
    desk.shell(&format!(
        "echo 0 > time; $F run -j4 {job} a b c d; $F run --resume {job} a b c d e f g"
    ));
    desk.shell(&format!("echo 2 > time; $F run {job} a; $F run -j4 {job} a b c d"));
    desk.shell("mkdir other; cd other; $F run -- true ::: a");
    let gated = desk.shell("$F report --max-slowdown 20%");
    assert!(
        gated.code == Some(1) && gated.err.contains("above the earlier run's"),
        "{}",
        gated.err
    );
    assert_has(&gated.out, &["The last 2 runs"]);
}
