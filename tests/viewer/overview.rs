//! What the screen says before any key is pressed, and where a finding leads.

use fanview::{Run, Snapshot};
use serde_json::json;

use crate::many_lanes::five_hundred;
use crate::pty::Pty;
use crate::reports::report;
use crate::support::{Log, assert_has, fanview, fixture, line_with, open, screen, secs, text_of};

/// So many branches at limit 8, each with the label and the length that `branch` gives.
fn in_slots(count: usize, branch: impl Fn(usize) -> (String, f64, Option<String>)) -> Log {
    let (mut log, mut free_at) = (Log::new(), [0.0f64; 8]);
    for (label, length, error) in (0..count).map(branch) {
        let slot = free_at.iter_mut().min_by(|a, b| a.total_cmp(b)).unwrap();
        log.start(*slot, &label);
        *slot += length;
        match error {
            Some(error) => log.fail(*slot, &label, &error),
            None => log.finish(*slot, &label),
        };
    }
    log
}

/// Three bursts of a few seconds, an hour apart.
pub fn bursts() -> Run {
    let mut log = Log::new();
    for (burst, job) in (0..3).flat_map(|burst| (0..3).map(move |job| (burst, job))) {
        let start = f64::from(burst * 3600 + job);
        log.span(start, start + 4.0, &format!("job-{burst}{job}"));
    }
    log.run()
}

#[test]
fn the_overview_is_the_default_only_where_the_lanes_do_not_fit() {
    let run = open(fixture("limited"));
    assert_has(&screen(&run, ""), &["all 24 branches", "v lanes"]);
    assert_has(&Snapshot::new(&run).size(100, 60).text(), &["stage1-24", "v slots"]);
}

#[test]
fn enter_opens_a_band_at_its_longest_lane_and_escape_goes_back() {
    let run = five_hundred();
    assert_has(line_with(&screen(&run, "End k"), "▌"), &["job-417 +"]);
    let opened = screen(&run, "End k Enter");
    assert_has(line_with(&opened, "▌"), &["job-417 "]);
    assert_has(&opened, &["job-416", "job-418"]);
    assert_eq!(screen(&run, "End k Enter Esc"), screen(&run, "End k"));
}

#[test]
fn one_failure_and_one_retry_in_twenty_thousand_show_in_their_bands() {
    let mut log =
        in_slots(20_000, |n| (format!("job-{n}"), 1.0, (n == 15_000).then(|| "broke".into())));
    log.start(2000.0, "again").event(2000.5, "retry", "again", json!({})).finish(2001.0, "again");
    let screen = Snapshot::new(&log.run()).size(80, 24).color(false).text();
    let bands = screen.split_once("all 20,001").unwrap().1.split_once("concurrency").unwrap().0;
    assert_eq!([bands.matches('✗').count(), bands.matches('↻').count()], [1, 1], "{screen}");
}

#[test]
fn the_first_screen_names_the_failures_and_every_far_longer_branch() {
    let long = [5, 13, 21, 29, 33, 37, 41, 47, 53];
    let log = in_slots(60, |n| {
        let error =
            [20, 40, 50].contains(&n).then(|| format!("HTTP 400: {n}000 tokens are too many"));
        let error = error.or((n == 44).then(|| "timed out".into()));
        (format!("job-{n}"), if long.contains(&n) { 9.0 } else { 1.0 }, error)
    });
    let screen = screen(&log.run(), "");
    let pinned = screen.split_once("all 60").unwrap().0;
    assert_has(line_with(pinned, "3 × HTTP 400"), &["job-20 +2"]);
    assert_has(line_with(pinned, "timed out"), &["job-44"]);
    for n in long {
        assert_has(pinned, &[&format!("job-{n} ")]);
    }
}

#[test]
fn a_reason_keeps_its_code_wherever_its_bar_is() {
    let error = "error sending request for url (https://api.example.test/v1/chat/completions): server said 429 Too Many Requests";
    for (from, to) in [(0.0, 10.0), (0.0, 1.0), (4.0, 6.0), (9.0, 10.0)] {
        let mut log = Log::new();
        log.span(0.0, 10.0, "other").start(from, "call").fail(to, "call", error);
        let screen = screen(&log.run(), "End");
        assert_has(line_with(&screen, "✗ call"), &["429"]);
    }
}

#[test]
fn a_branch_in_backoff_or_just_into_a_new_attempt_is_not_stuck() {
    let mut log = in_slots(20, |n| (format!("job-{n}"), 1.0, None));
    log.start(0.0, "slow").event(0.5, "retry", "slow", json!({"reason": "429", "backoff": 30}));
    let run = log.finish(60.0, "slow").run();
    let is_stuck = |at| Snapshot::new(&run).size(80, 24).at(secs(at)).text().contains("stuck");
    assert_eq!([20.0, 31.0, 40.0].map(is_stuck), [false, false, true]);
}

#[test]
fn a_running_branch_shows_its_latest_line_and_the_header_the_totals() {
    let mut log = Log::new();
    log.start(0.0, "a").print(1.0, "a", "one\n10%\r60%").event(
        1.0,
        "count",
        "a",
        json!({"counters": {"cost": 0.000_012}}),
    );
    log.start(0.0, "b").print(1.0, "b", "old\n").event(2.0, "step", "b", json!({"node": "upload"}));
    log.event(9.0, "count", "b", json!({"counters": {"cost": 1}}))
        .finish(10.0, "a")
        .finish(10.0, "b");
    let screen = Snapshot::new(&log.run()).size(80, 24).at(secs(3.0)).text();
    assert_has(line_with(&screen, "● a"), &["60%"]);
    assert_has(line_with(&screen, "● b"), &["upload"]);
    assert_has(screen.lines().next().unwrap(), &["0.000012 cost"]);
}

#[test]
fn the_spread_gives_the_median_the_95th_percentile_and_the_longest() {
    let log = in_slots(100, |n| (format!("job-{n}"), (n + 1) as f64 / 2.0, None));
    assert_has(&report(&log), &["median 25.0s   95% 47.5s   longest 50.0s"]);
}

#[test]
fn idle_hours_fold_so_that_the_work_can_be_read_and_f_unfolds_them() {
    let run = bursts();
    let bar = |keys| line_with(&screen(&run, keys), "job-10").matches('▆').count();
    assert!(bar("") >= 8 && bar("f") <= 1);
    assert_eq!(screen(&run, "").matches("≈59m54s idle").count(), 2);
}

#[test]
fn enter_on_a_finding_goes_to_its_lanes() {
    let run = five_hundred();
    assert_has(line_with(&screen(&run, "w"), "▌"), &["1 of 500 branches failed"]);
    assert_has(&screen(&run, "w Enter"), &["▌✗ job-3 ", "/failed  1 match"]);
    assert_has(&screen(&run, "w j Enter"), &["▌▲ job-417", "longest first"]);
}

#[test]
fn long_labels_keep_the_part_that_differs_in_every_kind_of_report() {
    let url = |n| format!("https://files.example.test/{}/item-{n}.tif", "archive/".repeat(12));
    let log = in_slots(40, |n| {
        (url(n), if n % 13 == 1 { 9.0 } else { 1.0 }, (n % 13 == 2).then(|| "gone".into()))
    });
    let file = log.file();
    for text in [report(&log), fanview(&["report", "--markdown", &text_of(&file)]).out] {
        assert_has(line_with(&text, "far longer"), &["item-1.tif", "item-14.tif", "item-27.tif"]);
        assert_has(line_with(&text, "× gone"), &["item-2.tif", "item-15.tif", "item-28.tif"]);
        assert_eq!(text.matches("item-14.tif").count(), 2, "{text}");
    }
}

#[test]
fn the_report_of_a_simple_run_fits_one_screen() {
    let file = in_slots(60, |n| (format!("job-{n}"), 1.0 + (n % 7) as f64 / 10.0, None)).file();
    let mut terminal = Pty::spawn(
        crate::pty::command(crate::support::FANVIEW, &["report", &text_of(&file)]),
        80,
        24,
    );
    terminal.expect("ceiling");
    assert_has(
        &terminal.text(),
        &["test: ", "Why it took", "What to change", "Wall time by limit", "Lengths"],
    );
}

#[test]
fn a_picture_has_no_key_hints() {
    let svg = Snapshot::new(&five_hundred()).svg();
    assert!(svg.contains("job-417") && !svg.contains(">quit<") && !svg.contains(">tells<"));
}

#[test]
fn a_large_run_is_explained_filtered_and_sorted_without_being_waited_for() {
    let log = in_slots(25_000, |n| (format!("job-{n}"), if n == 777 { 5000.0 } else { 1.0 }, None));
    let file = log.file();
    let mut replay = Pty::fanview(&["replay", &text_of(&file), "--at", "9h"]);
    replay.expect("job-777 (1h23m) was far longer");
    replay.press("/job-2499");
    replay.expect("11 matches");
    replay.press("\x7f\x7f\x7f\x7f\rs");
    replay.until("the longest at the top", |screen| {
        screen.lines().take(8).any(|line| line.contains("▲ job-777"))
    });
}

#[test]
fn plain_lines_of_thousands_of_branches_give_progress_and_problems() {
    let log = in_slots(3000, |n| (format!("job-{n}"), 0.01, (n == 1500).then(|| "broke".into())));
    let lines = crate::support::fanview_on(&log.0, &["replay"]).out;
    assert!(lines.lines().count() < 40 && !lines.contains("started"), "{lines}");
    assert!(lines.matches("progress").count() > 10, "{lines}");
    assert_has(line_with(&lines, "job-1500"), &["failed", "broke"]);
}
