//! The real binary, and programs that embed the dashboard, in a pseudo-terminal.

use std::io::Write;
use std::path::PathBuf;

use fanview::Snapshot;

use crate::programs::start;
use crate::pty::{Pty, command, wait_for};
use crate::support::{
    FANVIEW, Log, assert_has, fixture, line_with, open, report_json, secs, styled, text_of,
};

fn unmade_file() -> (tempfile::TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    (folder, path)
}

fn make(path: &PathBuf) {
    std::fs::write(path, "").unwrap();
}

#[test]
fn a_demo_picked_from_the_list_runs_stays_open_and_ends_as_its_replay_does() {
    let (_folder, log) = unmade_file();
    let mut demo = Pty::fanview(&["demo", "--speed", "40", "--record", &text_of(&log)]);
    demo.expect("choose a demo");
    demo.press("jk\r");
    let live = demo.expect("✓ finished");
    assert!(demo.is_silent());
    demo.press("q");
    assert_eq!(demo.finish(), 0);
    assert_has(&demo.text(), &["showcase (simulated): ", "10 branches: 10 ok"]);

    let mut replay = Pty::fanview(&["replay", &text_of(&log), "--speed", "20"]);
    assert_eq!(replay.expect("✓ finished"), live);
    assert_eq!(Snapshot::new(&open(&log)).text(), live);
}

#[test]
fn quitting_and_signals_cancel_the_run_and_give_the_terminal_back() {
    for (how, status) in [("q", 130), ("\x03", 130), ("INT", 130), ("TERM", 143), ("HUP", 129)] {
        let (_folder, log) = unmade_file();
        let mut demo =
            Pty::fanview(&["demo", "showcase", "--speed", "0.01", "--record", &text_of(&log)]);
        demo.expect("10 running");
        if how.len() == 1 {
            demo.press(how);
        } else {
            demo.signal(how);
        }
        assert_eq!(demo.finish(), status, "{how}");
        assert_has(&demo.text(), &["10 cancelled", "interrupted"]);
        assert_eq!(report_json(&log)["branches"]["cancelled"], 10);
    }
}

#[test]
fn a_signal_ends_a_replay_and_the_picker_too() {
    for (args, text) in
        [(&["replay", &text_of(fixture("showcase"))][..], "speedup"), (&["demo"], "choose")]
    {
        let mut pty = Pty::fanview(args);
        pty.expect(text);
        pty.signal("TERM");
        assert_eq!(pty.finish(), 143);
    }
}

#[test]
fn a_failed_run_leaves_its_error_last_and_records_the_rest_as_cancelled() {
    let (_folder, log) = unmade_file();
    let mut demo =
        Pty::fanview(&["demo", "fail-fast", "--speed", "10", "--record", &text_of(&log)]);
    demo.expect("✗ failed");
    demo.press("q");
    assert_eq!(demo.finish(), 1);
    assert_has(
        demo.text().trim_end().lines().last().unwrap(),
        &["payments", "expected 1 refund, found 2"],
    );
    let branches = open(&log).figures().branches;
    assert_eq!((branches.failed, branches.ok + branches.cancelled), (1, 9));
}

#[test]
fn a_paused_run_is_silent_until_space_resumes_it() {
    let mut demo = Pty::fanview(&["demo", "approval", "--speed", "20"]);
    demo.until("the pause", |screen| {
        screen.contains("Deploy to production?") && screen.contains("‖ production")
    });
    wait_for("silence", || demo.is_silent());
    assert_has(&demo.text(), &["‖ paused", "space resume"]);
    demo.press(" ");
    assert_has(&demo.expect("✓ finished"), &["4 done"]);
}

#[test]
fn a_paused_picture_is_silent_and_space_catches_up() {
    let mut demo = Pty::fanview(&["demo", "showcase", "--speed", "0.01"]);
    demo.expect("● live");
    demo.press(" ");
    demo.expect("‖ replay");
    assert!(demo.is_silent());
    demo.press("]]]] ");
    demo.expect("● live");
}

#[test]
fn after_resizing_to_nothing_and_back_the_frame_equals_a_fresh_one() {
    let (run, log) = (open(fixture("nested")), text_of(fixture("nested")));
    let mut replay = Pty::spawn(command(FANVIEW, &["replay", &log, "--at", "9"]), 120, 40);
    for (columns, rows) in [(120, 40), (50, 10), (1, 1), (120, 40)] {
        replay.resize(columns, rows);
        let fresh = Snapshot::new(&run).at(secs(9.0)).size(columns, rows).text();
        if columns == 1 {
            wait_for("silence", || replay.is_silent());
        } else {
            replay.until(&fresh, |screen| screen == fresh);
        }
    }
    replay.press("q");
    assert_eq!(replay.finish(), 0);
}

#[test]
fn keys_work_while_the_log_comes_through_a_pipe() {
    let mut log = Log::new().start(0.0, "first").file();
    let mut replay =
        Pty::shell(&format!("tail -f {} | (\"$FANVIEW\" replay -; echo left $?)", text_of(&log)));
    assert_has(&replay.expect("● first"), &["● live"]);
    log.write_all(Log::new().finish(1.0, "first").0.as_bytes()).unwrap();
    replay.expect("✓ first");
    replay.press("q");
    replay.expect("left 0");
}

#[test]
fn copy_sends_the_branchs_history_to_the_clipboard() {
    let mut replay = Pty::fanview(&["replay", &text_of(fixture("showcase")), "--at", "1"]);
    replay.expect("speedup");
    replay.press("jc");
    replay.expect("Sent 1 line");
    // "[   0.0s] started\n" in base 64.
    assert_has(&String::from_utf8_lossy(&replay.bytes), &["\x1b]52;c;WyAgIDAuMHNdIHN0YXJ0ZWQK"]);
}

#[test]
fn a_dumb_terminal_a_pipe_or_the_flag_gets_plain_lines() {
    for line in [
        "TERM=dumb $FANVIEW demo --speed 400",
        "$FANVIEW demo --speed 400 | cat",
        "$FANVIEW demo --speed 400 --plain </dev/null",
    ] {
        let mut demo = Pty::shell(line);
        assert_eq!(demo.finish(), 0);
        assert!(!demo.bytes.contains(&0x1b), "{line}");
        assert_has(&demo.text(), &["10 branches: 10 ok"]);
    }
}

#[test]
fn results_sent_to_a_file_are_clean_while_the_dashboard_shows() {
    let (_folder, out) = unmade_file();
    let mut demo = Pty::shell(&format!(
        "$FANVIEW demo mixed-payloads --speed 50 > {} </dev/null",
        text_of(&out)
    ));
    demo.expect("✓ finished");
    demo.press("q");
    assert_eq!(demo.finish(), 0);
    assert_eq!(
        std::fs::read_to_string(out).unwrap(),
        "WHY DID IT TAKE SO LONG? (a question of 6 words)\n"
    );
}

#[test]
fn no_color_is_honoured() {
    let mut replay =
        Pty::shell(&format!("NO_COLOR=1 $FANVIEW replay {} --at 5", text_of(fixture("limited"))));
    replay.expect("speedup");
    let styles: Vec<_> = styled(replay.screen())
        .split('‹')
        .skip(1)
        .map(|part| part.split('›').next().unwrap().to_owned())
        .collect();
    assert!(
        styles.iter().all(|style| ["", "bold", "dim", "reversed"].contains(&style.as_str())),
        "{styles:?}"
    );
}

#[test]
fn ctrl_z_hands_the_terminal_to_the_shell_until_fg() {
    let mut shell =
        Pty::spawn(command("bash", &["--norc", "--noprofile", "+o", "history"]), 100, 30);
    shell.press("$FANVIEW demo showcase --speed 0.01\n");
    shell.expect("10 running");
    shell.press("\x1a");
    shell.expect("Stopped");
    shell.press("echo $((6 * 7))s; fg\n");
    shell.expect("10 running");
    shell.press("q");
    assert_has(&shell.expect("interrupted"), &["42s"]);
}

#[test]
fn prints_neither_break_the_screen_nor_vanish() {
    let (_folder, cue) = unmade_file();
    let mut program = start("prints", &cue);
    let screen = program
        .until("the prints", |screen| screen.contains("err 3") && screen.contains("3 running"));
    assert_has(line_with(&screen, "out 3"), &["│ out 3"]);
    program.press("jj");
    assert_has(&program.expect("INFO traced 2"), &["● lane-1", "● lane-3"]);
    make(&cue);
    // A key has been pressed, so it stays open.
    program.expect("✓ finished");
    program.press("q");
    assert_eq!(program.finish(), 0);
    assert_has(
        &program.text(),
        &["out 1\nerr 1\nout 2\nerr 2\nout 3\nerr 3\n", "3 branches: 3 ok", "returned Ok(3)"],
    );
}

#[test]
fn a_panic_in_a_branch_fails_one_lane_and_the_screen_stays_whole() {
    let (_folder, cue) = unmade_file();
    let mut program = start("panics", &cue);
    assert_has(&program.expect("✗ lane-2"), &["● lane-1", "● lane-3", "speedup"]);
    assert!(program.screen().alternate_screen());
    make(&cue);
    assert_eq!(program.finish(), 0);
    assert_has(&program.text(), &["panicked: lane two broke", "returned Ok(2)"]);
}

#[test]
fn a_panic_or_an_exit_of_the_program_gives_the_terminal_back() {
    for (name, status, message) in [("panics outside", 101, "the program broke"), ("exits", 7, "")]
    {
        let (_folder, cue) = unmade_file();
        let mut program = start(name, &cue);
        program.expect("3 running");
        make(&cue);
        assert_eq!(program.finish(), status);
        assert_has(
            &String::from_utf8_lossy(&program.bytes)
                .split("\x1b[?1049l")
                .nth(1)
                .unwrap()
                .replace("\r\n", ""),
            &[message],
        );
    }
}

#[test]
fn while_one_branch_blocks_the_thread_the_others_add_nothing_to_the_live_speedup() {
    let mut program = start("blocks later", &PathBuf::new());
    assert_has(&program.expect("1.0x blocked"), &["3 running", "now 1"]);
    program.signal("KILL");
}

#[test]
fn the_dashboard_draws_and_quits_while_the_program_blocks_its_thread() {
    let mut program = start("blocks", &PathBuf::new());
    let first = program.expect("● lane-1");
    program.until("the clock moving", |screen| screen != first);
    program.press("q");
    program.until("the shell's screen", |screen| !screen.contains("speedup"));
    program.signal("INT");
    program.finish();
    assert!(!program.text().contains("returned"));
}

#[test]
fn a_frozen_terminal_holds_up_neither_the_run_nor_its_log() {
    let (_folder, log) = unmade_file();
    let mut program = start("flood", &log);
    program.expect("speedup");
    program.freeze(true);
    wait_for("the end of the log", || {
        std::fs::read_to_string(&log).is_ok_and(|text| text.ends_with("\"end\"}\n"))
    });
    assert_eq!(open(&log).figures().branches.ok, 34_000);
    program.freeze(false);
    let screen = program.expect("✓ finished");
    assert!(screen.contains("34,000 done") && !screen.contains('●'), "{screen}");
}

#[test]
fn inline_draws_under_the_prompt_and_leaves_its_last_frame() {
    let (_folder, cue) = unmade_file();
    let mut program = start("inline", &cue);
    assert_has(&program.expect("3 running"), &["running 1 test"]);
    assert!(!program.screen().alternate_screen());
    make(&cue);
    assert_eq!(program.finish(), 0);
    let text = program.text();
    assert_has(&text, &["running 1 test", "✓ lane-3", "3 branches: 3 ok", "returned Ok(3)"]);
    assert!(text.matches("speedup").count() == 1 && !text.contains("q quit"), "{text}");
}

#[test]
fn quitting_can_leave_time_to_clean_up_and_quitting_again_does_not() {
    for impatient in [false, true] {
        let (_folder, cue) = unmade_file();
        let mut program = start("cleans up", &cue);
        program.expect("3 running");
        program.press("q");
        program.expect("Press q again");
        if impatient {
            program.press("q");
        } else {
            make(&cue);
        }
        assert_eq!(program.finish(), 0);
        assert_has(
            &program.text(),
            &[if impatient { "returned Err(the run was interrupted)" } else { "returned Ok(3)" }],
        );
    }
}

#[test]
fn a_second_watch_at_once_prints_plain_lines_that_follow_the_dashboard() {
    let (_folder, cue) = unmade_file();
    let mut program = start("two at once", &cue);
    assert_has(&program.expect("│ second: "), &["3 running"]);
    make(&cue);
    assert_eq!(program.finish(), 0);
    assert_has(&program.text(), &["\nsecond: ", "returned Ok(3)"]);
}

#[test]
fn ctrl_c_ends_the_program_again_once_the_dashboard_has_closed() {
    let cue = crate::support::file("");
    let mut program = start("lingers", cue.path());
    program.expect("returned Ok(3)");
    program.press("\x03");
    assert_ne!(program.finish(), 0);
}

#[test]
fn random_keys_and_resizes_break_no_view() {
    const KEYS: [&str; 12] = [
        "\r", "\r", "\x1b[A", "\x1b[B", "\x1b[C", "\x1b[D", "\x1b[5~", "\x1b[6~", "\x1b[H",
        "\x1b[F", "\x7f", "\x1b\x1b",
    ];
    let letters = "jjk//anNsvw?pc ,.+-hlf[]xré";
    let rounds = std::env::var("ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let [nested, limited, every, spans] =
        ["nested", "limited", "every-event", "temporal"].map(|name| text_of(fixture(name)));
    let views: [&[&str]; 6] = [
        &["replay", &nested, "--baseline", &limited],
        &["replay", &limited, "--at", "5"],
        &["replay", &every],
        &["replay", &spans],
        &["demo", "flaky-api", "--speed", "20", "--inline"],
        &[
            "run",
            "--no-record",
            "--grace",
            "0",
            "-j2",
            "--",
            "sleep",
            ":::",
            "0",
            "x",
            "60",
            "60",
            "60",
        ],
    ];
    for (seed, args) in (0..).zip(views.iter().cycle().take(rounds * views.len())) {
        let (mut random, mut view) = (fastrand::Rng::with_seed(seed), Pty::fanview(args));
        view.expect("╷");
        // A key keeps the dashboard open when its run ends.
        view.press("j");
        for _ in 0..40 {
            view.resize(random.u16(1..130), random.u16(1..45));
            for _ in 0..5 {
                let letter =
                    random.choice(letters.chars().collect::<Vec<_>>()).unwrap().to_string();
                view.press(if random.bool() { &letter } else { KEYS[random.usize(..KEYS.len())] });
            }
            std::thread::sleep(std::time::Duration::from_millis(3));
        }
        view.resize(200, 100);
        view.signal("TERM");
        let code = view.finish();
        assert!(
            [0, 143].contains(&code) && !view.text().contains("panicked"),
            "seed {seed}: {code}\n{}",
            view.text()
        );
    }
}

#[test]
fn a_watch_error_has_the_source_of_the_error_inside_it() {
    use std::error::Error;
    let cause = anyhow::anyhow!("disk full").context("cannot save");
    let error = fanview::WatchError::Run(fanview::NodeError::other(cause));
    assert_eq!(error.source().map(ToString::to_string).as_deref(), Some("disk full"));
}
