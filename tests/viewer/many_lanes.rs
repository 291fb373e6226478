//! Runs with more lanes than rows.

use fanview::{Run, Snapshot};
use serde_json::json;

use crate::support::{Log, assert_has, line_with, screen, secs};

/// 500 branches of about a second at limit 8. Number 3 fails, 317 retries, and 417 hangs.
pub fn five_hundred() -> Run {
    let (mut log, mut free_at) = (Log::new(), [0.0f64; 8]);
    for number in 1..=500 {
        log.event(0.0, "queue", &format!("job-{number}"), json!({}));
    }
    for number in 1..=500 {
        let (name, slot) =
            (format!("job-{number}"), free_at.iter_mut().min_by(|a, b| a.total_cmp(b)).unwrap());
        log.start(*slot, &name).print(*slot, &name, "connecting\n");
        if number == 317 {
            log.print(*slot + 0.1, &name, "got 4\x1b[1m29\x1b[0m back\n").event(
                *slot + 0.2,
                "retry",
                &name,
                json!({"reason": "refused"}),
            );
            log.print(*slot + 0.3, &name, &"reading\n".repeat(100));
        }
        *slot += if number == 417 { 100.0 } else { 1.0 + f64::from(number % 5) / 16.0 };
        match number {
            3 => log.fail(*slot, &name, "disk on fire"),
            _ => log.finish(*slot, &name),
        };
    }
    log.run()
}

#[test]
fn the_failed_and_the_stuck_show_without_a_key_and_the_counts_add_up() {
    let screen = Snapshot::new(&five_hundred()).size(80, 24).at(secs(66.0)).text();
    assert_has(line_with(&screen, "✗ job-3 "), &["disk on fire"]);
    assert_has(line_with(&screen, "▲ job-417"), &["stuck?"]);
    let words: Vec<_> = screen.lines().nth(2).unwrap().split_whitespace().collect();
    let counted =
        words.windows(2).filter(|pair| ["done", "failed", "running", "queued"].contains(&pair[1]));
    assert_eq!(counted.map(|pair| pair[0].parse::<u32>().unwrap()).sum::<u32>(), 500, "{screen}");
}

#[test]
fn with_no_selection_the_view_follows_the_branches_that_are_running() {
    let screen = Snapshot::new(&five_hundred()).size(80, 24).at(secs(30.0)).keys("v").text();
    assert!(screen.matches("● job-2").count() >= 5, "{screen}");
}

#[test]
fn the_time_left_is_estimated_once_there_is_a_basis() {
    let run = five_hundred();
    let at = |seconds| Snapshot::new(&run).at(secs(seconds)).text();
    assert!(!at(0.5).contains("left"));
    let screen = at(30.0);
    let estimate =
        screen.split_once("about ").and_then(|(_, rest)| rest.split_once("s left")).unwrap().0;
    // But for the one that hangs, which nothing foretells, the run is over by then and not before.
    let unfinished_after = |share: f64| {
        run.figures_at(secs(30.0 + estimate.parse::<f64>().unwrap() * share)).branches.unfinished
    };
    assert!(unfinished_after(1.1) == 1 && unfinished_after(0.9) > 1, "{estimate}");
}

#[test]
fn the_slot_view_has_one_row_for_each_slot() {
    let screen = screen(&five_hundred(), "v v");
    assert_eq!(screen.matches("  slot ").count(), 8, "{screen}");
}

#[test]
fn one_search_lands_on_a_line_in_an_early_attempt() {
    let run = five_hundred();
    let from_a_branch = screen(&run, "v j Enter / 4 2 9 Enter");
    assert_has(&from_a_branch, &["─ job-317"]);
    assert_has(line_with(&from_a_branch, "▌"), &["got 429 back"]);

    let from_the_lanes = screen(&run, "/ 4 2 9 Enter");
    assert_has(line_with(&from_the_lanes, "▌"), &["job-317"]);
    assert_has(&from_the_lanes, &["got 429 back"]);
    assert_has(line_with(&screen(&run, "/ 4 2 9 Enter Enter"), "▌"), &["got 429 back"]);
}

#[test]
fn the_search_goes_on_into_the_next_and_previous_branch() {
    let run = five_hundred();
    assert_has(&screen(&run, "v j Enter / c o n Enter n n"), &["─ job-3 "]);
    assert_has(&screen(&run, "v j Enter / c o n Enter N"), &["─ job-500 "]);
    assert_has(&screen(&run, "v j Enter / z z Enter"), &["No branch mentions zz"]);
}

#[test]
fn the_selected_row_is_on_screen_after_every_step() {
    let run = five_hundred();
    for steps in 1..40 {
        assert_has(
            line_with(&screen(&run, &format!("v{}", " j".repeat(steps))), "▌"),
            &[&format!("job-{steps} ")],
        );
        assert_has(
            line_with(&screen(&run, &format!("v End{}", " k".repeat(steps))), "▌"),
            &[&format!("job-{} ", 500 - steps)],
        );
    }
}
