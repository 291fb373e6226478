//! Ending, stopping and starting processes.

use crate::pty::wait_for;
use crate::support::assert_has;
use crate::{Desk, signal, state_of};

/// A trap, a child in the background, and a child that ignores SIGTERM. Each notes its id.
const FAMILY: &str = r#"trap 'echo {} >> trapped; exit' TERM; sleep 300 & echo $! >> pids
    sh -c 'trap "" TERM; echo $$ >> pids; exec sleep 300' & wait"#;

fn with_family() -> Desk {
    let desk = Desk::new();
    desk.write("family", FAMILY);
    desk
}

fn assert_all_end(pids: &[String]) {
    wait_for("the end of every descendant", || pids.iter().all(|pid| state_of(pid).is_none()));
}

#[test]
fn a_signal_lets_traps_run_and_leaves_no_descendant() {
    for (name, status) in [("INT", 130), ("TERM", 143), ("HUP", 129), ("QUIT", 131)] {
        let desk = with_family();
        let mut run = desk
            .start(r#"$F run -j2 --grace 1s --record log --shell -- "$(cat family)" ::: a b c"#);
        let pids = desk.lines("pids", 4);
        signal(&run, name);
        assert_eq!(run.wait().unwrap().code(), Some(status));
        assert_all_end(&pids);
        assert_eq!(
            (desk.read("trapped").lines().count(), &desk.report("log")["branches"]["cancelled"]),
            (2, &3.into())
        );
    }
}

#[test]
fn kill_9_of_fanview_ends_the_jobs_in_the_same_way() {
    let desk = with_family();
    let mut run = desk.start(r#"$F run -j2 --grace 0.5s --shell -- "$(cat family)" ::: a b c"#);
    let pids = desk.lines("pids", 4);
    run.kill().unwrap();
    run.wait().unwrap();
    assert_all_end(&pids);
    assert_eq!(desk.lines("trapped", 2).len(), 2);
}

#[test]
fn a_timeout_ends_the_whole_group_and_is_retried() {
    let desk = with_family();
    let ran = desk.shell(r#"$F run --timeout 0.5s --grace 0.2s --retries 1 --backoff 0 --shell -- "$(cat family)" ::: a"#);
    assert_eq!(ran.code, Some(1));
    assert_has(&ran.err, &["1 retry", "a: timed out after"]);
    assert_all_end(&desk.lines("pids", 4));
}

#[test]
fn q_with_three_of_ten_running_exits_130_and_records_them_as_cancelled() {
    let desk = Desk::new();
    let mut run = desk.dashboard("$F run -j3 --record log --shell -- ': {}; echo $$ >> pids; exec sleep 300' ::: 0 1 2 3 4 5 6 7 8 9");
    run.expect("3 running");
    let pids = desk.lines("pids", 3);
    run.press("q");
    assert_eq!(run.finish(), 130);
    assert_all_end(&pids);
    assert_eq!(desk.report("log")["branches"]["cancelled"], 10);
}

#[test]
fn a_second_ctrl_c_kills_at_once() {
    for flag in ["", "--plain"] {
        let desk = with_family();
        let mut run = desk
            .dashboard(&format!(r#"$F run {flag} --grace 10m --shell -- "$(cat family)" ::: a"#));
        let pids = desk.lines("pids", 2);
        run.press("\x03");
        desk.lines("trapped", 1);
        run.press("\x03");
        assert_eq!(run.finish(), 130);
        assert_all_end(&pids);
    }
}

#[test]
fn closing_the_terminal_ends_the_jobs_and_the_recording() {
    let desk = with_family();
    let line = r#"exec $F run --grace 0.2s --record log --shell -- "$(cat family)" ::: a"#;
    let terminal =
        portable_pty::native_pty_system().openpty(portable_pty::PtySize::default()).unwrap();
    let mut run = terminal.slave.spawn_command(desk.in_terminal("sh", &["-c", line])).unwrap();
    let pids = desk.lines("pids", 2);
    drop(terminal);
    wait_for("the exit", || run.try_wait().unwrap().is_some());
    assert_eq!(run.wait().unwrap().exit_code(), 129);
    assert_all_end(&pids);
    wait_for("the end of the log", || {
        desk.read("log").contains(r#""event":"end","status":"cancelled""#)
    });
}

#[test]
fn a_job_that_reads_stdin_or_asks_the_terminal_does_not_hang_the_run() {
    let desk = Desk::new();
    assert_eq!(
        desk.shell("printf 'a\\nb\\n' | $F run -j1 --shell -- 'cat; echo {}'").out,
        "a\nb\n"
    );
    let mut run = desk.dashboard("$F run --shell -- 'read password < {}' ::: /dev/tty");
    assert_eq!(run.finish(), 1);
    assert_has(&run.text(), &["Failed", "/dev/tty"]);
}

#[test]
fn a_child_left_behind_does_not_hold_up_the_run_and_fails_its_job_if_it_holds_stdout() {
    let desk = Desk::new();
    for (redirection, status, said) in
        [("", 1, "its output was cut"), ("> /dev/null", 0, "no longer read")]
    {
        let ran = desk.shell(&format!("rm -f log; $F run --timeout 0.7s --grace 0.1s --record log --shell -- 'sleep 300 {redirection} & echo $! > pids; (sleep 0.05; echo late) & echo {{}}' ::: early"));
        let pid = &desk.lines("pids", 1)[0];
        assert!(state_of(pid).is_some());
        desk.shell(&format!("kill {pid}"));
        assert_eq!((ran.code, ran.out.as_str()), (Some(status), "early\nlate\n"));
        assert_has(&ran.err, &[said]);
    }
    assert_has(&desk.shell("$F output log early").out, &["left a process behind"]);
    // It held its slot meanwhile, so estimates must count that time.
    assert_eq!(desk.report("log")["fan_outs"][0]["turn_wait"], 0.0);
}

#[test]
#[cfg(target_os = "linux")]
fn a_zombie_that_nobody_reaps_does_not_make_a_timed_out_job_sit_out_its_grace() {
    let desk = Desk::new();
    // The zombie is in the job's group, and its parent has left that and never waits.
    let job =
        "(true & exec setsid sh -c 'echo $$ > pids; exec sleep 300' > /dev/null 2>&1) & sleep 300";
    desk.write("job", job);
    let mut run = desk.dashboard("$F run --timeout 1s --grace 300s -- sh ::: job");
    let pid = &desk.lines("pids", 1)[0];
    run.expect("timed out");
    desk.shell(&format!("kill {pid}"));
}

#[test]
fn running_short_of_descriptors_makes_jobs_wait_and_skips_none() {
    let desk = Desk::new();
    let all = desk.shell("seq 60").out;
    let low = desk.shell("ulimit -n 42; seq 60 | $F run -j50 --shell -- 'echo {}; echo . >&2'");
    assert_eq!((low.code, &low.out), (Some(0), &all));
    assert_has(&low.err, &["allow 3 jobs at once"]);

    // Descriptors that it inherits are a shortage that it cannot foresee.
    desk.write("crowd", "ulimit -n 100; for fd in $(seq 10 78); do eval \"exec $fd</dev/null\"; done; seq 60 | $F run -j18 --record log --shell -- 'sleep 0.05; echo {}'");
    let crowded = desk.shell("bash crowd");
    assert_eq!((crowded.code, &crowded.out), (Some(0), &all));
    assert_has(&desk.read("log"), &["waiting for the system"]);

    // The last descriptors go to jobs that will each want one more.
    let both = "sleep 0.05; echo {}; sleep 0.05; echo . >&2; sleep 0.01; echo again";
    desk.write(
        "crowd",
        desk.read("crowd").replace("--record log ", "").replace("sleep 0.05; echo {}", both),
    );
    let mut run = desk.start("bash crowd > out");
    wait_for("the end of the run", || run.try_wait().unwrap().is_some());
    assert_eq!(desk.read("out"), all.replace('\n', "\nagain\n"));
}

#[test]
fn the_limit_is_never_passed_and_slots_are_reused() {
    let desk = Desk::new();
    let ran = desk.shell("seq 30 | $F run -j3 --record log --shell -- 'mkdir slot{%} && sleep 0.02 && rmdir slot{%} && echo {%}'");
    let slots: std::collections::BTreeSet<_> = ran.out.lines().collect();
    assert_eq!(
        (ran.code, slots, &desk.report("log")["fan_outs"][0]["slots"]),
        (Some(0), ["1", "2", "3"].into(), &3.into())
    );
}

#[test]
fn a_job_can_be_restarted_and_stopped_from_the_dashboard() {
    let desk = Desk::new();
    let mut run = desk.dashboard("$F run -j2 --record log --shell -- 'echo $$ >> {}; echo attempt $(wc -l < {}); until [ -e go ]; do sleep 0.01; done' ::: a b > out");
    run.expect("2 running");
    let firsts = [desk.lines("a", 1), desk.lines("b", 1)].concat();
    run.press("jrjx");
    run.expect("⊘ b");
    desk.lines("a", 2);
    assert_all_end(&firsts);
    desk.write("go", "");
    run.expect("✓ a");
    run.expect("space replay");
    run.press("q");
    assert_eq!((run.finish(), desk.read("out").replace("  ", "").as_str()), (1, "attempt 2\n"));
    assert_has(&desk.shell("$F output log a").out, &["retry restarted from the dashboard"]);
}

#[test]
fn ctrl_z_stops_the_jobs_until_fg_and_no_timeout_fires_for_it() {
    for flag in ["", "--plain"] {
        let desk = Desk::new();
        let mut shell = desk.terminal("bash", &["--norc", "--noprofile", "+o", "history"]);
        shell.press(&format!("$F run {flag} --timeout 3s --record log --shell -- 'echo $$ > pids; until [ -e {{}} ]; do sleep 0.01; done' ::: go\n"));
        let pid = &desk.lines("pids", 1)[0];
        shell.press("\x1a");
        shell.expect("Stopped");
        // One that is stopped while it starts a child shows as waiting on the disk.
        wait_for("the job stopping", || matches!(state_of(pid), Some('T' | 'D')));
        shell.press("sleep 3.2; touch go; fg; echo status $?\n");
        shell.expect("status 0");
        let report = desk.report("log");
        assert!(
            report["wall"].as_f64().unwrap() - report["work"].as_f64().unwrap() > 3.0,
            "{report}"
        );
    }
}

#[test]
fn a_parent_that_ignores_sigchld_changes_nothing() {
    let ran = Desk::new().shell(r#"bash -c "trap '' CHLD; exec $F run -- echo ::: a b""#);
    assert_eq!((ran.code, ran.out.as_str()), (Some(0), "a\nb\n"));
}
