//! What reaches stdout, stderr and the recording.

use crate::Desk;
use crate::support::assert_has;

#[test]
fn stdout_is_whole_in_item_order_and_apart_from_stderr() {
    // The first job ends only after the last has.
    let ran = Desk::new().shell(
        "$F run -j3 --shell -- 'printf {}; [ {} = a ] && until [ -e c ]; do sleep 0.01; done; echo err {} > /dev/stderr; echo . > /dev/stdout; touch {}' ::: a b c",
    );
    assert_eq!((ran.code, ran.out.as_str()), (Some(0), "a.\nb.\nc.\n"));
    assert_eq!(
        ran.err.lines().filter(|line| line.starts_with("err")).collect::<Vec<_>>(),
        ["err a", "err b", "err c"]
    );
}

#[test]
fn large_binary_output_arrives_byte_for_byte_and_stays_out_of_the_recording() {
    let (desk, mut random) = (Desk::new(), fastrand::Rng::with_seed(1));
    let files = ["a", "b", "c"].map(|name| {
        let bytes: Vec<u8> = std::iter::once(0)
            .chain(std::iter::repeat_with(|| random.u8(..)))
            .take(1_500_000)
            .collect();
        desk.write(name, &bytes);
        bytes
    });
    desk.shell("$F run -j3 --record log -- cat ::: a b c | cat > out");
    assert!(std::fs::read(desk.path("out")).unwrap() == files.concat());
    assert_has(&desk.shell("$F output log b").out, &["left out 1,500,000 bytes"]);
}

#[test]
fn long_output_is_shortened_in_the_recording_and_marked_so() {
    let desk = Desk::new();
    assert_eq!(desk.shell("$F run --record log -- seq ::: 1000000").out.lines().count(), 1_000_000);
    assert_has(
        &desk.shell("$F output log 1000000").out,
        &["\n1\n2\n", "left out", "\n999999\n1000000\n"],
    );
    assert!(desk.read("log").len() < 1_000_000);
}

#[test]
fn a_character_split_across_reads_and_a_stray_byte_are_both_shown() {
    let desk = Desk::new();
    desk.shell(r#"$F run --record log --shell -- 'printf "caf\303"; sleep 0.1; printf "\251 \377 {}\n"' ::: end > out"#);
    assert_has(&desk.shell("$F output log end").out, &["café \u{fffd} end"]);
}

#[test]
fn only_the_last_attempt_reaches_stdout_and_every_attempt_is_kept() {
    let desk = Desk::new();
    let ran = desk.shell("$F run --retries 2 --backoff 1ms --record log --shell -- 'echo . >> {}; n=$(wc -l < {}); echo attempt $n; echo no luck >&2; [ $n -ge {} ] || exit 3' ::: 2 9");
    assert_eq!((ran.code, ran.out.as_str()), (Some(1), "attempt 2\nattempt 3\n"));
    assert_has(ran.err.lines().last().unwrap(), &["9: exit status 3: no luck"]);
    let history = desk.shell("$F output log 2").out;
    assert_has(
        &history,
        &[
            "attempt 1",
            "exited with status 3;",
            "retry exit status 3: no luck",
            "attempt 2",
            "exited with status 0;",
            "of CPU, peak memory",
        ],
    );
}

#[test]
fn it_keeps_going_after_a_failure_unless_told_to_fail_fast() {
    let desk = Desk::new();
    let going = desk.shell("$F run -j1 --shell -- 'echo {}; [ {} != b ]' ::: a b c");
    assert_eq!((going.code, going.out.as_str()), (Some(1), "a\nb\nc\n"));
    let fast = desk.shell("$F run -j2 --fail-fast --record log --shell -- '[ {} = a ] && sleep 300; echo {}; false' ::: a b c");
    assert_eq!((fast.code, fast.out.as_str()), (Some(1), "b\n"));
    let branches = &desk.report("log")["branches"];
    assert_eq!((&branches["failed"], &branches["cancelled"]), (&1.into(), &2.into()));
}

#[test]
fn output_that_cannot_be_written_is_an_error_and_a_closed_pipe_is_not() {
    let desk = Desk::new();
    let full = desk.shell("$F run -- echo ::: a b > /dev/full");
    assert_eq!(full.code, Some(1));
    assert_has(&full.err, &["cannot write to standard output"]);
    let closed = desk.shell("yes | ($F run -- echo 2> err; echo $? > status) | head -1");
    assert_eq!((closed.out.as_str(), desk.read("status").as_str()), ("y\n", "0\n"));
    assert!(!desk.read("err").contains("error"));
    desk.shell("yes | ($F run --shell -- 'echo {}; false'; echo $? > status) | head -1");
    assert_eq!(desk.read("status"), "1\n");
}

#[test]
fn on_the_dashboards_terminal_output_follows_once_it_closes() {
    let desk = Desk::new();
    let mut run = desk.dashboard("$F run -j2 --shell -- 'echo out {}; echo err {} >&2; [ {} = a ] || until [ -e go ]; do sleep 0.01; done' ::: a b");
    assert!(!run.expect("✓ a").contains("out a"));
    desk.write("go", "");
    assert_eq!(run.finish(), 0);
    assert_has(&run.text(), &["out a\nerr a\nout b\nerr b\nRecorded to", "2 branches: 2 ok"]);
}

#[test]
fn a_file_gets_its_output_while_the_dashboard_shows_and_keys_work_with_items_from_a_pipe() {
    let desk = Desk::new();
    let mut run = desk.terminal(
        "sh",
        &["-c", "printf '0\\n300\\n' | $F run --shell -- 'echo slept {}; sleep {}' > out"],
    );
    assert_eq!(desk.lines("out", 1), ["slept 0"]);
    run.expect("● 300");
    run.press("jj");
    run.expect("│ slept 300");
    run.press("q");
    assert_eq!((run.finish(), desk.read("out").as_str()), (130, "slept 0\n"));
}

#[test]
fn half_a_record_never_spoils_the_next() {
    let desk = Desk::new();
    desk.write("job", r#"printf "<$1"; case $1 in slow) sleep 300;; killed) kill -9 $$;; failed) exit 1;; esac; echo '>'"#);
    for command in ["-- sh job", "--shell -- 'sh job {}; exit'"] {
        let ran =
            desk.shell(&format!("$F run -j5 --timeout 1s {command} ::: slow a killed failed b"));
        assert_eq!((ran.code, ran.out.as_str()), (Some(1), "<a>\n<failed\n<b>\n"));
        assert_has(&desk.shell("$F output slow").out, &["<slow"]);
    }
}

#[test]
fn output_that_comes_after_the_job_has_exited_is_delivered() {
    let ran = Desk::new().shell("$F run -- bash -c 'echo $1 > >(sleep 1.5; cat)' _ ::: late");
    assert_eq!((ran.code, ran.out.as_str()), (Some(0), "late\n"));
}

#[test]
fn a_line_buffer_passes_whole_lines_on_while_the_jobs_run() {
    const JOBS: &str = "-j2 --tag --line-buffer --shell -- 'printf \"one\\nt\"; touch {}; until [ -e go ]; do sleep 0.01; done; echo wo' ::: a b > out";
    for (flag, early) in [("", "a\tone b\tone"), ("-k", "a\tone")] {
        let desk = Desk::new();
        let mut run = desk.start(&format!("$F run {flag} {JOBS}"));
        crate::pty::wait_for("both jobs", || desk.path("a").exists() && desk.path("b").exists());
        let mut lines = desk.lines("out", early.split(' ').count());
        lines.sort();
        assert_eq!(lines.join(" "), early);
        desk.write("go", "");
        assert!(run.wait().unwrap().success());
        let mut lines = desk.lines("out", 4);
        lines.sort_by_key(|line| flag.is_empty().then(|| line.clone()));
        assert_eq!(lines, ["a\tone", "a\ttwo", "b\tone", "b\ttwo"]);
    }
    let full = Desk::new().shell("$F run --line-buffer -- echo ::: a > /dev/full; echo $?; $F run --resume --line-buffer -- echo ::: a");
    assert_eq!(full.out, "1\na\n");
}

#[test]
fn results_are_kept_whole_in_a_folder_for_each_item_and_a_resume_replaces_them() {
    const JOBS: &str = "-j1 --results out --shell -- 'printf {#}; seq 100000 >&2; [ {#} != 3 ] || cat mended' ::: a/b .. .. $(printf %0300d 1) $(printf %0300d 2)";
    let desk = Desk::new();
    let first = desk.shell(&format!("$F run {JOBS}"));
    assert_eq!(
        (first.code, first.out.as_str(), desk.read(r"out/1/\..\#2/stdout").as_str()),
        (Some(1), "", "3")
    );
    assert_eq!(desk.shell(&format!("echo ! > mended; $F run --resume {JOBS}")).code, Some(0));
    assert_eq!(
        [r"a\_b", r"\..", r"\..\#2"].map(|name| desk.read(&format!("out/1/{name}/stdout"))),
        ["1", "2", "3!\n"]
    );
    assert_eq!(desk.read(r"out/1/a\_b/stderr").lines().count(), 100_000);
    assert_eq!(desk.path("out/1").read_dir().unwrap().count(), 5);
}

#[test]
fn only_failures_that_match_the_pattern_are_retried() {
    let desk = Desk::new();
    let ran = desk.shell("$F run -j1 --retries 2 --backoff 0 --retry-on '429|status 75' --shell -- 'printf {}. >> ran; echo HTTP {} >&2; exit $(({} % 256))' ::: 404 429 75");
    assert_eq!((ran.code, desk.read("ran").as_str()), (Some(1), "404.429.429.429.75.75.75."));
}

#[test]
fn the_longest_items_of_an_earlier_run_start_first_and_output_keeps_its_order() {
    const JOBS: &str = "-j1 --shell -- 'printf {}, >> ran; sleep {}; echo {}'";
    let desk = Desk::new();
    desk.shell(&format!("$F run {JOBS} ::: 0 0.7; rm -r ran state/fanview/runs"));
    let ran = desk.shell(&format!("$F run --order longest {JOBS} ::: 0 0.7 0.01"));
    assert_eq!((desk.read("ran").as_str(), ran.out.as_str()), ("0.01,0.7,0,", "0\n0.7\n0.01\n"));
}
