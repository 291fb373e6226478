//! `fanview watch`: the command must not notice, and its processes become lanes.

use std::os::unix::process::ExitStatusExt;

use serde_json::Value;

use crate::support::assert_has;
use crate::{Desk, signal, state_of};

impl Desk {
    /// Watches a script, and returns the figures.
    pub fn watch(&self, script: &str) -> Value {
        self.write("script.sh", script);
        std::fs::remove_file(self.path("log")).ok();
        self.shell("$F watch --record log -- sh script.sh");
        self.report("log")
    }

    /// The screen of the recording, with room for every lane.
    pub fn lanes(&self) -> String {
        self.shell("$F snapshot log --size 140x70").out
    }
}

#[test]
fn stdin_stdout_and_the_exit_status_are_the_commands_own() {
    let desk = Desk::new();
    let ran =
        desk.shell(r"printf 'a\377\0b' | $F watch -- sh -c 'cat; echo oops >&2; exit 7' > out");
    assert_eq!((ran.code, std::fs::read(desk.path("out")).unwrap()), (Some(7), b"a\xff\0b".into()));
    assert_has(&ran.err, &["oops", "Recorded to"]);
    assert_has(&desk.shell("$F report").out, &["sh: "]);
    let missing = desk.shell("$F watch -- no-such-program");
    assert!(missing.code == Some(127) && missing.err.contains("cannot start no-such-program"));
}

#[test]
fn a_signal_reaches_the_command_and_its_death_by_one_is_passed_on() {
    let desk = Desk::new();
    let mut trapping = desk.start(
        r#"$F watch -- sh -c 'trap "exit 9" TERM; echo > up; while :; do sleep 0.02; done'"#,
    );
    desk.lines("up", 1);
    signal(&trapping, "TERM");
    assert_eq!(trapping.wait().unwrap().code(), Some(9));
    let mut dying = desk.start("$F watch -- sh -c 'kill -s HUP $$'");
    assert_eq!(dying.wait().unwrap().signal(), Some(1));
}

#[cfg(target_os = "linux")]
#[test]
fn a_chain_of_wrappers_is_one_lane_and_a_parent_that_waits_is_no_work() {
    let desk = Desk::new();
    desk.write("items", "1\n2\n3\n4\n");
    let report = desk.watch("xargs -P4 -I{} sh -c 'nice timeout 9 sleep 0.6{}; true' < items; :");
    assert_has(&desk.lanes(), &["sleep 0.61", "sleep 0.64", "xargs"]);
    assert_eq!(report["branches"]["total"], 5, "{}", desk.lanes());
    let (work, wall) = (report["work"].as_f64().unwrap(), report["wall"].as_f64().unwrap());
    assert!(work > 2.3 && work < 4.2 * wall, "{work} in {wall}");
    assert_eq!(report["steps"][0]["name"], "sleep");
    assert!(!desk.shell("$F report log").out.contains("would"));
}

#[cfg(target_os = "linux")]
#[test]
fn the_waiting_end_of_a_pipe_is_no_work_and_a_status_is_never_guessed() {
    let desk = Desk::new();
    let report = desk.watch("sleep 1 | cat | cat; sh -c 'sleep 0.3; exit 3'; true");
    assert!(report["overlap"].as_f64() < Some(1.4), "{}", desk.lanes());
    // An older kernel tells the status only to the parent.
    let branches = &report["branches"];
    assert!(
        branches["ok"] == 3 && branches["failed"] == 1 || branches["ended"].as_u64() > Some(0),
        "{branches}"
    );
}

#[cfg(target_os = "linux")]
#[test]
fn no_argument_or_variable_that_may_be_a_secret_is_recorded() {
    let desk = Desk::new();
    desk.write("call", "sleep 0.3");
    desk.write("input.csv", "");
    desk.watch("sh call --password hunter2 hunter3 -p 123 input.csv 424242 & KEY=hunter4 sh call 'https://me:hunter5@api.test/v1/hunter6hunter6hunter6/items?key=hunter7' & sh call 'https://hooks.test/send/HUNTERTWO?to=me@x.test&key=hunter8' & wait");
    assert_has(
        &desk.lanes(),
        &["call input.csv", "call api.test/v1/…/items", "call hooks.test/send/… "],
    );
    assert!(
        !desk.read("log").contains("hunter") && !desk.read("log").contains(" 424242"),
        "{}",
        desk.read("log")
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_daemon_does_not_hold_the_run_open_and_lives_on() {
    let desk = Desk::new();
    let report = desk.watch("(sleep 600 > /dev/null 2>&1 & echo $! > pid); sleep 0.3");
    let pid = &desk.lines("pid", 1)[0];
    assert!(state_of(pid).is_some() && report["branches"]["ended"] == 1, "{report}");
    desk.shell(&format!("kill {pid}"));
}

#[test]
fn a_prompt_gets_the_terminal_and_its_answer() {
    let desk = Desk::new();
    desk.write(
        "ask",
        "test -t 1 && saved=$(stty -g); stty -echo; sleep 0.2; printf 'Password: '; read -r word; stty $saved; echo \"got $word\"",
    );
    let mut pty = desk.dashboard("$F watch -- sh ask");
    pty.until("the prompt, with no dashboard", |screen| {
        screen.contains("Password:") && !screen.contains("speedup")
    });
    pty.press("sesame\r");
    assert_eq!(pty.expect("got sesame").matches("sesame").count(), 1);
    assert_eq!(pty.finish(), 0);
}

#[test]
fn quitting_interrupts_the_command_and_what_it_printed_comes_back() {
    let desk = Desk::new();
    desk.write(
        "job",
        "trap 'echo cleaned up; exit 5' INT; echo at work; while :; do sleep 0.05; done",
    );
    let mut pty = desk.dashboard("$F watch -- sh job");
    assert_has(&pty.expect("at work"), &["live"]);
    pty.press("q");
    assert_eq!(pty.finish(), 5);
    assert_has(&pty.text(), &["at work\ncleaned up"]);
}

#[cfg(target_os = "linux")]
#[test]
fn the_page_of_a_running_job_shows_what_each_of_its_processes_is_doing() {
    let desk = Desk::new();
    desk.write("hang", "sleep 600 | cat");
    for (line, keys) in
        [("$F run -- sh hang ::: a", "/a\r\r"), ("$F watch -- sh hang", "/hang\r\r")]
    {
        let mut pty = desk.dashboard(line);
        pty.expect("running");
        pty.press(keys);
        let page = pty.until("the processes", |page| {
            page.contains("waiting on a pipe") && page.contains("sleeping")
        });
        assert_has(&page, &["silent for", "waiting for a child", "  cat"]);
        pty.press("q");
        pty.finish();
    }
}

#[test]
fn a_hang_up_ends_it_even_if_a_key_had_kept_the_dashboard_open() {
    let desk = Desk::new();
    let mut pty = desk.dashboard("$F watch --no-record -- sleep 600");
    pty.expect("live");
    pty.press("?");
    pty.expect("help");
    pty.signal("HUP");
    assert_ne!(pty.finish(), 0);
}

#[cfg(target_os = "linux")]
#[test]
fn a_status_that_a_program_asked_for_as_an_answer_is_no_failure_and_passes_a_gate() {
    let desk = Desk::new();
    desk.write("configure.awk", r#"BEGIN { system("sh -c 'sleep 0.3; exit 1'") }"#);
    let report = desk.watch("awk -f configure.awk; true");
    assert!(report["branches"]["failed"] == 0 && report["branches"]["ended"] != 0, "{report}");
    assert_eq!(desk.shell("$F report log --max-wall 10m").code, Some(0));
}
