//! The state directory, and resuming.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::support::{assert_has, open};
use crate::{Desk, signal};

fn kept(desk: &Desk) -> Vec<PathBuf> {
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

const PICKY: &str = "--shell -- 'echo {} >> ran; [ ! -e refuse-{} ] && echo {}' ::: a b a c";

#[test]
fn resume_runs_only_what_has_not_succeeded_over_any_number_of_runs() {
    let desk = Desk::new();
    let first = desk.shell(&format!("touch refuse-b refuse-c; $F run -j1 --record first {PICKY}"));
    let second = desk.shell(&format!("rm refuse-b; $F run -j1 --resume first {PICKY}"));
    let third = desk.shell(&format!("rm refuse-c first; $F run --resume {PICKY}"));
    let fourth = desk.shell(&format!("$F run --resume {PICKY}"));
    assert_eq!(
        [&first, &second, &third, &fourth].map(|ran| (ran.code.unwrap(), ran.out.as_str())),
        [(1, "a\na\n"), (1, "b\n"), (0, "c\n"), (0, "")]
    );
    assert_eq!(desk.read("ran").replace('\n', ""), "abacbcc");
    assert_has(&std::fs::read_to_string(&kept(&desk)[0]).unwrap(), &[r#""resumes":"first""#]);
}

#[test]
fn resume_takes_the_latest_run_wherever_it_was_recorded_and_a_dry_run_shows_what_is_left() {
    let desk = Desk::new();
    desk.shell(&format!(
        "$F run {PICKY}; rm ran; touch refuse-b; $F run --record today {PICKY}; rm ran refuse-b"
    ));
    let preview = desk.shell(&format!("$F run --resume --dry-run {PICKY}")).out;
    assert!(preview.ends_with(" sh b\n") && preview.lines().count() == 1, "{preview}");
    assert_eq!(desk.shell(&format!("$F run --resume {PICKY}")).out, "b\n");
    assert_eq!(desk.read("ran"), "b\n");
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
fn resume_refuses_another_command_a_foreign_file_and_a_run_in_progress() {
    let desk = Desk::new();
    desk.shell("$F run --record log -- echo ::: a; $F demo --speed 1000 --record demo");
    let mut busy = desk.start("$F run --record busy --shell -- 'echo > started; sleep' ::: 300");
    desk.lines("started", 1);
    for (arguments, why) in [
        ("--resume log -- echo -n ::: a", "different command"),
        ("--resume demo -- echo ::: a", "not a recording of `fanview run`"),
        ("--resume -- echo -n ::: a", "no recent run"),
        ("--resume busy --shell -- 'echo > started; sleep' ::: 300", "still being written"),
    ] {
        let ran = desk.shell(&format!("$F run {arguments}"));
        assert_eq!((ran.code, ran.out.as_str()), (Some(2), ""));
        assert_has(&ran.err, &[why]);
    }
    signal(&busy, "TERM");
    busy.wait().unwrap();
}

#[test]
fn output_that_stdout_never_got_is_delivered_from_the_spool_or_made_again() {
    const JOBS: &str = "-j2 --shell -- 'echo {} >> ran; [ {} != a ] || until [ -e go ]; do sleep 0.01; done; echo {}' ::: a b c";
    for lose_the_spool in [false, true] {
        let desk = Desk::new();
        let mut run = desk.start(&format!("$F run --record log {JOBS} > out"));
        crate::pty::wait_for("two successes", || {
            desk.read("log").matches("\"succeeded\"").count() == 2
        });
        run.kill().unwrap();
        run.wait().unwrap();
        if lose_the_spool {
            std::fs::remove_dir_all(desk.path("state")).unwrap();
        }
        assert_eq!(
            desk.shell(&format!("touch go; $F run --resume log {JOBS} >> out")).code,
            Some(0)
        );
        assert_eq!(
            (desk.read("out").as_str(), desk.read("ran").lines().count()),
            ("a\nb\nc\n", if lose_the_spool { 6 } else { 4 })
        );
        assert!(!kept(&desk).iter().any(|path| path.is_dir()), "a spool was left");
    }
}

#[test]
fn a_run_that_finds_no_room_for_output_stops_and_can_be_resumed() {
    const JOBS: &str = "-j1 --shell -- 'echo {} >> ran; seq {}' ::: 1 900000 2";
    let desk = Desk::new();
    let full = desk.shell(&format!("trap '' XFSZ; ulimit -f 2000; $F run {JOBS}"));
    assert_eq!(
        (full.code, full.out.as_str(), desk.read("ran").as_str()),
        (Some(1), "1\n", "1\n900000\n")
    );
    assert_has(&full.err, &["cannot keep its output"]);
    assert_eq!(desk.shell(&format!("$F run --resume {JOBS} | wc -l")).out.trim(), "900002");
}

#[test]
fn a_success_that_follows_half_a_line_in_the_recording_counts() {
    let desk = Desk::new();
    desk.shell("$F run --record log -- true ::: a");
    desk.write(
        "log",
        desk.read("log")
            .replace("\n{\"event\":\"succeeded", "\n{\"t\":0.0,\"eve{\"event\":\"succeeded"),
    );
    assert_eq!(desk.shell("$F run --resume log --dry-run -- true ::: a b").out, "true b\n");
}

#[test]
fn after_kill_9_at_any_moment_resume_loses_nothing_and_repeats_no_output() {
    const JOBS: &str = "-j3 --shell -- 'echo {} >> ran; seq -f {}-%g 3000' < items >> out";
    let mut random = fastrand::Rng::with_seed(9);
    let rounds = std::env::var("KILLS").map_or(12, |rounds| rounds.parse().unwrap());
    for round in 0..rounds {
        let desk = Desk::new();
        let expected = desk
            .shell("seq 20 > items; for item in $(cat items); do seq -f $item-%g 3000; done")
            .out;
        let mut run = desk.start(&format!("$F run --record log {JOBS}"));
        crate::pty::wait_for("the log", || desk.path("log").exists());
        std::thread::sleep(std::time::Duration::from_micros(random.u64(..60_000)));
        run.kill().unwrap();
        run.wait().unwrap();
        assert!(fanview::Run::open(desk.path("log")).is_ok());
        let delivered = desk.read("out").lines().filter(|line| line.ends_with("-3000")).count();
        assert_eq!(desk.shell(&format!("$F run --resume log {JOBS}")).code, Some(0));
        assert!(desk.read("out") == expected, "round {round}");
        let times_run =
            |item: usize| desk.read("ran").lines().filter(|ran| *ran == item.to_string()).count();
        assert!((1..=delivered).all(|item| times_run(item) == 1), "round {round}");
    }
}

#[test]
fn report_and_output_read_the_latest_run_and_a_resume_needs_its_items() {
    let desk = Desk::new();
    assert_has(&desk.shell("$F report").err, &["has recorded nothing yet"]);
    let failed = desk.shell("$F run --shell -- 'echo said {}; test {} = a' ::: a b");
    assert_has(&failed.err, &["`fanview output ITEM` shows one job; `--resume` runs"]);
    assert_has(&desk.shell("$F output b").out, &["said b", "exit status 1"]);
    assert_has(&desk.shell("$F report").out, &["1 ok, 1 failed"]);
    let empty = desk.shell("$F run --resume --shell -- 'echo said {}; test {} = a' < /dev/null");
    assert_eq!(empty.code, Some(2));
    assert_has(&empty.err, &["no items were given"]);
}

#[test]
fn after_a_resume_output_finds_the_items_of_the_earlier_run_too() {
    const JOBS: &str = "--shell -- 'echo said {}; [ {} != 3 ] || [ -e mended ]' ::: 1 2 3";
    let desk = Desk::new();
    desk.shell(&format!("$F run {JOBS}; touch mended; $F run --resume {JOBS}"));
    assert_has(&desk.shell("$F output 1").out, &["said 1"]);
    assert_has(&desk.shell(&format!("$F run --resume {JOBS}")).err, &["there was nothing to run"]);
    assert_has(&desk.shell("$F output 3").out, &["said 3", "with status 0"]);
}
