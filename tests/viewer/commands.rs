//! The command with no terminal.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use crate::pty::wait_for;
use crate::support::{
    FANVIEW, Log, assert_has, fanview, fixture, line_with, open, report_json, shell, text_of,
};

#[test]
fn with_no_terminal_the_first_demo_runs_in_plain_lines_and_leaves_stdout_clean() {
    let demo = fanview(&["demo", "--speed", "400"]);
    assert_eq!((demo.code, demo.out.as_str()), (Some(0), ""));
    let count =
        |word| demo.err.lines().filter(|line| line.starts_with('[') && line.contains(word)).count();
    assert_eq!([" started ", " retry ", " finished ", " join "].map(count), [10, 2, 10, 1]);
    assert!(!demo.err.contains('\x1b'));
    assert_has(&demo.err, &["showcase (simulated): ", "10 branches: 10 ok"]);
}

#[test]
fn every_demo_runs_by_itself_and_records_a_log_that_opens() {
    let (folder, list) = (tempfile::tempdir().unwrap(), fanview(&["demo", "--list"]).out);
    let names: Vec<_> = list.lines().map(|line| line.split(' ').next().unwrap()).collect();
    assert_eq!(names.len(), 10);
    for name in names {
        let log = folder.path().join(name);
        let demo = fanview(&["demo", name, "--speed", "50", "--record", &text_of(&log)]);
        assert_eq!(demo.code, Some((name == "fail-fast").into()), "{name}: {}", demo.err);
        let branches = open(&log).figures().branches;
        assert!(branches.total > 0 && branches.unfinished == 0, "{name}");
        assert_eq!(branches.ok == branches.total, name != "fail-fast", "{name}");
        assert_eq!(log.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn the_workspace_demo_summarises_real_sources_and_writes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    std::fs::create_dir(folder.path().join("src")).unwrap();
    write("Cargo.toml", "[package]\nname = \"tiny\"\nversion = \"1.2.3\"\n[workspace]\n");
    write("src/lib.rs", "pub fn one() {}\nfn two() {}\npub struct Three;\n");
    let demo = fanview(&["demo", "workspace", &text_of(&folder)]);
    assert_has(
        &demo.out,
        &["## `tiny` 1.2.3", "Files: 1. Lines: 3. `pub` functions and types: 2."],
    );
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);
}

#[test]
fn a_recording_never_overwrites_a_file() {
    let existing = crate::support::file("precious");
    let demo = fanview(&["demo", "showcase", "--record", &text_of(&existing)]);
    assert_eq!(
        (demo.code, std::fs::read_to_string(&existing).unwrap().as_str()),
        (Some(1), "precious")
    );
    assert_has(&demo.err, &["the file exists"]);
    assert_eq!(
        fanview(&["snapshot", &text_of(&existing), "-o", &text_of(&existing)]).code,
        Some(2)
    );
}

#[test]
fn when_the_log_cannot_be_written_the_work_goes_on_and_the_status_is_not_0() {
    let demo = fanview(&["demo", "showcase", "--speed", "400", "--record", "/dev/full"]);
    assert_eq!(demo.code, Some(1));
    assert_has(&demo.err, &["10 ok", "cannot record to /dev/full"]);
}

#[test]
fn the_log_outlives_kill_9() {
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("run.jsonl");
    let mut demo = Command::new(FANVIEW)
        .args(["demo", "--speed", "0.01", "--record", &text_of(&log)])
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // A line is printed only once its event is in the log.
    assert_eq!(BufReader::new(demo.stderr.take().unwrap()).lines().take(10).count(), 10);
    demo.kill().unwrap();
    demo.wait().unwrap();
    assert_eq!(report_json(&log)["branches"]["unfinished"], 10);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let log = text_of(fixture("nested"));
    for command in [
        format!("replay {log}"),
        format!("report {log}"),
        format!("snapshot {log}"),
        "demo --speed 400 2>&1".into(),
    ] {
        let ran = shell(&format!("(sleep 0.05; $FANVIEW {command}; echo status $? >&2) | true"));
        assert_eq!(ran.err, "status 0\n", "{command}");
    }
}

#[test]
fn results_that_cannot_be_written_are_an_error() {
    let ran = shell(&format!("$FANVIEW report {} > /dev/full", text_of(fixture("nested"))));
    assert_eq!(ran.code, Some(1));
    assert_has(&ran.err, &["cannot write to standard output"]);
}

#[test]
fn replay_prints_a_stream_as_it_comes() {
    let mut replay = Command::new(FANVIEW)
        .args(["replay", "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut input, mut lines) =
        (replay.stdin.take().unwrap(), BufReader::new(replay.stdout.take().unwrap()).lines());
    input.write_all(Log::new().start(0.0, "a").0.as_bytes()).unwrap();
    assert_eq!(lines.next().unwrap().unwrap(), "[    0.0s] started   a");
    input.write_all(Log::new().finish(2.0, "a").0.as_bytes()).unwrap();
    drop(input);
    assert_eq!(lines.next().unwrap().unwrap(), "[    2.0s] finished  a in 2.0s");
    assert!(replay.wait().unwrap().success());
}

#[test]
fn follow_ends_with_the_run_and_tells_what_the_run_told() {
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("run.jsonl");
    let demo = Command::new(FANVIEW)
        .args(["demo", "--speed", "60", "--record", &text_of(&log)])
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    wait_for("the log", || log.exists());
    let followed = fanview(&["replay", "--follow", &text_of(&log)]);
    let told = String::from_utf8(demo.wait_with_output().unwrap().stderr).unwrap();
    assert_eq!((followed.code, followed.out), (Some(0), told));
}

#[test]
fn snapshot_takes_a_time_a_size_and_keys_and_gives_the_same_bytes_each_time() {
    let log = text_of(fixture("showcase"));
    let take = |at, format| {
        fanview(&[
            "snapshot",
            &log,
            "--at",
            at,
            "--size",
            "90x20",
            "--keys",
            "j j Enter",
            "--format",
            format,
        ])
        .out
    };
    assert_has(line_with(&take("20", "text"), "replay"), &["20.0s of 40.5s"]);
    assert_eq!(take("20", "text").lines().count(), 20);
    for format in ["text", "ansi", "svg"] {
        assert_eq!(take("1.5s", format), take("1500ms", format));
    }
    assert!(take("2m", "ansi").contains("\x1b[0;32m") && take("2m", "svg").starts_with("<svg"));
}

#[test]
fn bad_usage_exits_with_2_and_says_what_to_give() {
    let log = text_of(fixture("showcase"));
    for (args, hint) in [
        (&["snapshot", &log, "--at", "soon"][..], "250ms"),
        (&["snapshot", &log, "--size", "99999x2"], "100x30"),
        (&["snapshot", &log, "--keys", "Entr"], "Enter"),
        (&["replay", &log, "--speed", "0"], "from 0.001"),
        (&["report", &log, "--limit", "0"], "--limit"),
        (&["demo", "showcas"], "showcase"),
        (&["output", &log, "core"], "swiftide-core"),
    ] {
        let ran = fanview(args);
        assert_eq!(ran.code, Some(2), "{args:?}");
        assert_has(&ran.err, &[hint]);
    }
}

#[test]
fn output_prints_a_branchs_attempts_and_lines() {
    assert_eq!(
        fanview(&["output", &text_of(fixture("every-event")), "flaky"]).out,
        "[   1.0s] started\n\
         downloading 100%\n\
         refused\n\
         [   2.0s] retry HTTP 429 (again in 1.0s)\n\
         [   4.5s] left out 2,048 bytes of output\n\
         ok\n\
         [   5.0s] retry bad schema\n\
         [   7.0s] finished in 6.0s (120.5 tokens)\n"
    );
}

#[test]
fn an_output_file_is_never_a_recording_nor_a_picture_in_the_wrong_format() {
    let folder = tempfile::tempdir().unwrap();
    let within = |line: &str| shell(&format!("cd {}; {line}", text_of(&folder)));
    let recorded = within("$FANVIEW demo --speed 1000 --record a; cp a b; cat b").out;
    for (arguments, why) in [
        ("export a --format log -o b", "b is a recording"),
        ("snapshot a -o a.png", "ends in .svg"),
    ] {
        let ran = within(&format!("$FANVIEW {arguments}"));
        assert_eq!(ran.code, Some(2));
        assert_has(&ran.err, &[why]);
    }
    assert_eq!(within("cat b; ls").out, recorded + "a\nb\n");
    assert_eq!(
        within("for twice in 1 2; do $FANVIEW export a --format log -o c; done").code,
        Some(0)
    );
}

#[test]
fn every_subcommand_has_examples() {
    for name in
        ["demo", "run", "replay", "snapshot", "report", "output", "listen", "export", "completions"]
    {
        assert_has(&fanview(&[name, "--help"]).out, &["Examples:\n", &format!("fanview {name}")]);
    }
}

#[test]
fn bash_completes_names_and_options_and_leaves_files_to_the_shell() {
    let complete = |subcommand: &str, word: &str| {
        let script = format!(
            r#"source <($FANVIEW completions bash); COMP_WORDS=(fanview {subcommand} "{word}"); COMP_CWORD=2
            $(complete -p fanview | grep -o "_fanview[a-z_]*") fanview "{word}" {subcommand}; echo ${{COMPREPLY[*]}}"#
        );
        shell(&format!("bash -c '{script}'")).out
    };
    assert!(complete("demo", "").starts_with("showcase workspace"));
    assert_eq!(
        (complete("report", "--mark"), complete("report", "")),
        ("--markdown\n".into(), "\n".into())
    );
}

#[test]
fn an_output_file_that_cannot_be_finished_stays_as_it_was() {
    let (folder, log) = (tempfile::tempdir().unwrap(), text_of(fixture("showcase")));
    let within = |line: &str| shell(&format!("cd {}; {line}", text_of(&folder)));
    within("umask 077; echo earlier > run.svg");
    let cut = within(&format!("trap '' XFSZ; ulimit -f 1; $FANVIEW snapshot {log} -o run.svg"));
    assert_eq!(cut.code, Some(1));
    assert_has(&cut.err, &["cannot write to run.svg"]);
    assert_eq!(within("cat run.svg; ls -A").out, "earlier\nrun.svg\n");
    let whole = within(&format!("$FANVIEW snapshot {log} -o run.svg; ls -l; cat run.svg"));
    assert_has(&whole.out, &["-rw-------", "</svg>"]);
    let nowhere = within(&format!("$FANVIEW snapshot {log} -o missing/run.svg")).err;
    assert!(nowhere.contains("missing/run.svg: No such") && !nowhere.contains(".tmp"), "{nowhere}");
}
