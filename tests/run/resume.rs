//! Going on from earlier runs.

use crate::recordings::kept;
use crate::support::{assert_has, fixture, text_of};
use crate::{Desk, signal};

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
        // A resume of one item keeps what the others are owed.
        desk.shell(&format!("touch go; $F run --resume log {} >> out", JOBS.replace(" b c", "")));
        assert_eq!(desk.shell(&format!("$F run --resume log {JOBS} >> out")).code, Some(0));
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

/// Each way to give the items 1 to 20, with how the script reads them. All deliver in item order.
const FORMS: [(&str, &str, &str); 9] = [
    ("", "{}", "< items"),
    ("-a items -I @", "@", ""),
    ("", "$(( {1} + {2} ))", "::: 0 5 10 15 ::: 1 2 3 4 5"),
    ("", "{2}", ":::: items ::::+ items"),
    ("--colsep , --header :", "{n}", "< table"),
    ("-n 2", "{2}", "< doubled"),
    ("--tag", "{}", "< items"),
    ("--results kept", "{}", "< items"),
    ("--line-buffer", "{}", "< items"),
];

#[test]
fn after_kill_9_at_any_moment_resume_loses_nothing_and_repeats_no_output() {
    const JOB: &str = "echo $n >> ran; seq -f $n-%g 3000";
    let mut random = fastrand::Rng::with_seed(9);
    let rounds = std::env::var("KILLS").map_or(20, |rounds| rounds.parse().unwrap());
    for round in 0..rounds {
        let desk = Desk::new();
        desk.shell(&format!(
            "seq 20 > items; sed p items > doubled; (echo x,n; sed s/^/x,/ items) > table; sed 's/.*/n=&; {JOB}/' items > commands"
        ));
        let form = FORMS.get(round % (FORMS.len() + 1));
        let options = form.map_or("", |form| form.0);
        let jobs = form.map_or("-j3 < commands >> out".into(), |(options, item, lists)| {
            format!("-j3 {options} --shell -- 'n={item}; {JOB}' {lists} >> out")
        });
        let mut run = desk.start(&format!("$F run --record log {jobs}"));
        crate::pty::wait_for("the ledger", || {
            desk.path("state/fanview/ledgers").read_dir().is_ok_and(|mut files| {
                files.any(|file| !file.unwrap().file_name().to_string_lossy().starts_with('.'))
            })
        });
        std::thread::sleep(std::time::Duration::from_micros(random.u64(..60_000)));
        run.kill().unwrap();
        run.wait().unwrap();
        assert!(fanview::Run::open(desk.path("log")).is_ok());
        let delivered = desk.read("out").lines().filter(|line| line.ends_with("-3000")).count();
        let file = if random.bool() { "log" } else { "" };
        let resumed = desk.shell(&format!("$F run --resume {file} {jobs}"));
        assert_eq!(resumed.code, Some(0), "{}", resumed.err);

        let tag = |item| if options == "--tag" { format!("{item}\t") } else { String::new() };
        let lines = (1..=20).flat_map(|item| (1..=3000).map(move |line| (item, line)));
        let expected: String =
            lines.map(|(item, line)| tag(item) + &format!("{item}-{line}\n")).collect();
        let out = match options {
            "--results kept" => {
                (1..=20).map(|item| desk.read(&format!("kept/1/{item}/stdout"))).collect()
            }
            _ => desk.read("out"),
        };
        if options == "--line-buffer" {
            // The lines of jobs that were under way are out already, and come again.
            let out: std::collections::HashSet<_> = out.lines().collect();
            assert!(expected.lines().all(|line| out.contains(line)), "round {round}");
            continue;
        }
        assert!(out == expected, "round {round}");
        let times_run =
            |item: usize| desk.read("ran").lines().filter(|ran| *ran == item.to_string()).count();
        assert!((1..=delivered).all(|item| times_run(item) == 1), "round {round}");
    }
}

#[test]
fn report_and_output_read_the_latest_run_and_a_resume_needs_its_items() {
    let desk = Desk::new();
    assert_has(&desk.shell("$F report").err, &["have recorded nothing yet"]);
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

const NOTING: &str = "--shell -- 'printf {} >> ran; [ ! -e refuse-{} ]'";

/// The items that one more run does.
fn ran_by(desk: &Desk, options: &str, items: &str) -> String {
    desk.shell(&format!("rm -f ran; $F run -j1 {options} {NOTING} {items}"));
    desk.read("ran")
}

#[test]
fn a_smaller_or_empty_run_in_between_does_not_make_a_resume_forget() {
    let desk = Desk::new();
    desk.shell("touch refuse-b refuse-d");
    assert_eq!(ran_by(&desk, "", "::: a b c d"), "abcd");
    desk.shell("rm refuse-b");
    assert_eq!([ran_by(&desk, "", "::: b"), ran_by(&desk, "", "< /dev/null")], ["b", ""]);
    assert_eq!(ran_by(&desk, "--resume", "::: a b c d"), "d");
}

#[test]
fn a_new_run_that_was_stopped_is_not_resumed_with_the_successes_of_an_old_one() {
    let desk = Desk::new();
    ran_by(&desk, "", "::: a b c");
    desk.shell("touch refuse-b");
    assert_eq!(ran_by(&desk, "--fail-fast", "::: a b c"), "ab");
    assert_eq!(ran_by(&desk, "--resume", "::: a b c"), "bc");

    // This one never learns what the rest of its list was.
    desk.write("broken", "a\n\0");
    assert_eq!(ran_by(&desk, "", "< broken"), "a");
    assert_eq!(ran_by(&desk, "--resume", "::: a b c"), "bc");
}

#[test]
fn what_a_resume_needs_outlives_the_recording_and_many_later_runs() {
    let desk = Desk::new();
    desk.shell("touch refuse-b");
    ran_by(&desk, "", "::: a b c");
    for item in 0..12 {
        ran_by(&desk, "", &format!("::: x{item}"));
    }
    desk.shell("for n in $(seq 51); do $F run -- true $n ::: a; done; rm -r state/fanview/runs");
    assert!(desk.path("state/fanview/ledgers").read_dir().unwrap().count() <= 51 + 8);
    assert_eq!(ran_by(&desk, "--resume", "::: a b c x0 x11"), "b");
}

#[test]
fn resuming_one_recording_again_does_not_repeat_the_first_resume() {
    let desk = Desk::new();
    desk.shell("touch refuse-b refuse-c");
    ran_by(&desk, "--record log", "::: a b c");
    desk.shell("rm refuse-b");
    assert_eq!(ran_by(&desk, "--resume log", "::: a b c"), "bc");
    assert_eq!(ran_by(&desk, "--resume log", "::: a b c"), "c");
}

#[test]
fn a_second_resume_at_the_same_time_is_refused() {
    const JOBS: &str = "--shell -- '[ -e mended ] && echo >> ran && sleep {}' ::: 300";
    for (first, second) in [("log", "log"), ("", ""), ("log", ""), ("", "log")] {
        let desk = Desk::new();
        desk.shell(&format!("$F run --record log {JOBS}; touch mended"));
        let mut busy = desk.start(&format!("$F run --resume {first} {JOBS}"));
        desk.lines("ran", 1);
        let refused = desk.shell(&format!("$F run --resume {second} {JOBS}"));
        assert_eq!((refused.code, desk.read("ran").as_str()), (Some(2), "\n"));
        assert_has(&refused.err, &["already being resumed"]);
        signal(&busy, "TERM");
        busy.wait().unwrap();
    }
}

#[test]
fn another_folder_or_a_mended_command_is_named_and_can_be_forced() {
    for (change, command, difference) in [
        ("mkdir -p sub; cd sub;", "test a =", "another folder (/"),
        ("", "test b =", "from word 2 on, which is now `b`"),
    ] {
        for file in [true, false] {
            let desk = Desk::new();
            desk.shell("$F run --record log -- test a = ::: a b");
            let file = if file { text_of(desk.path("log")) } else { String::new() };
            let resume = |flag| {
                desk.shell(&format!(
                    "{change} $F run --dry-run --resume {file} {flag} -- {command} ::: a b"
                ))
            };
            let refused = resume("");
            assert_eq!((refused.code, refused.out.as_str()), (Some(2), ""));
            assert_has(&refused.err, &[difference, "--force"]);
            assert!(
                resume("--force").out.ends_with(" b\n")
                    && resume("--force").out.lines().count() == 1
            );
        }
    }
}

#[test]
fn a_recording_of_the_first_release_is_resumed_by_name_and_among_the_recent_runs() {
    let (desk, old) = (Desk::new(), text_of(fixture("released-run")));
    let resume = |file: &str| {
        let ran =
            desk.shell(&format!("cd /; $F run --dry-run --resume {file} -- test b != ::: a b c d"));
        ran.out.replace("test b '!=' ", "")
    };
    assert_eq!(resume(&old), "b\nd\n");
    desk.shell(&format!(
        "mkdir -p state/fanview/runs; cp {old} state/fanview/runs/2001-01-01T00-00-00-000000-1.jsonl"
    ));
    assert_eq!(resume(""), "b\nd\n");
    desk.shell("cd /; $F run -- test b != ::: d");
    assert_eq!(resume(""), "b\n");
}

#[test]
fn a_forced_resume_goes_on_from_the_real_run_and_not_from_a_try_by_hand() {
    let desk = Desk::new();
    desk.shell("for run in 'b != ::: a b c d' 'x = ::: b' 'z != ::: b' '-n ::: e'; do $F run -- test $run; done");
    assert_eq!(
        desk.shell("$F run --resume --force --dry-run -- test z != ::: a b c d e").out,
        "test z '!=' e\n"
    );
}

#[test]
fn a_resume_with_other_column_names_is_refused() {
    let ran = Desk::new().shell("for names in 'x,y' 'y,x'; do $F run $resume --colsep , --header : -- echo {x} ::: $names 1,2 || exit; resume=--resume; done");
    assert_eq!((ran.code, ran.out.as_str()), (Some(2), "1\n"));
    assert_has(&ran.err, &["its header"]);
}
