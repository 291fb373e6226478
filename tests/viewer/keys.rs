//! What the keys do.

use fanview::Snapshot;

use crate::support::{Log, assert_has, fixture, line_with, open, screen, secs};

fn selected(screen: &str) -> &str {
    line_with(screen, "▌").split_whitespace().nth(1).unwrap()
}

#[test]
fn selection_moves_by_row_and_page_and_stops_at_the_ends() {
    let run = open(fixture("limited"));
    for (keys, label) in [
        ("j", "stage1-1"),
        ("j Down j k", "stage1-2"),
        ("End j j", "stage1-24"),
        ("End Home k", "stage1"),
        ("j PgDn PgUp", "stage1-1"),
    ] {
        assert_eq!(selected(&screen(&run, &format!("v {keys}"))), label, "{keys}");
    }
}

#[test]
fn walking_up_through_nested_rows_retraces_the_way_down() {
    let run = open(fixture("nested"));
    let after =
        |keys: String| selected(&Snapshot::new(&run).size(100, 60).keys(&keys).text()).to_owned();
    let down: Vec<_> = (0..31).map(|steps| after(format!("Home{}", " j".repeat(steps)))).collect();
    let up: Vec<_> =
        (0..31).rev().map(|steps| after(format!("End{}", " k".repeat(steps)))).collect();
    assert_eq!(down, up);
    assert_eq!(down[8..11], ["stage2-7", "▾", "✓"].map(String::from));
}

#[test]
fn enter_opens_a_branch_or_folds_a_fan_out_and_escape_goes_back() {
    let run = open(fixture("showcase"));
    assert_has(
        &screen(&run, "j j Enter"),
        &["─ swiftide-langfuse", "finished  in 14.0s (6 tool calls)"],
    );
    assert_eq!(screen(&run, "j j Enter Esc"), screen(&run, "j j"));
    let folded = screen(&run, "Home Enter");
    assert!(folded.contains("▸ analyse ×10") && !folded.contains("swiftide-macros"), "{folded}");
    assert_eq!(screen(&run, "Home Enter Enter"), screen(&run, "Home"));
}

#[test]
fn seeking_there_and_back_gives_the_same_frame_output_included() {
    let run = open(fixture("every-event"));
    let at = |seconds, keys: &str| {
        Snapshot::new(&run).at(secs(seconds)).keys(&format!("j j j {keys}")).text()
    };
    let direct = at(4.0, "");
    assert_eq!(at(4.0, &("Right ".repeat(7) + &"Left ".repeat(7))), direct);
    assert!(direct.contains("refused") && !direct.contains("bad schema"), "{direct}");
}

#[test]
fn comma_and_full_stop_step_from_event_to_event() {
    let run = open(fixture("showcase"));
    assert_has(&screen(&run, ","), &["33.9s of 40.5s"]);
    assert_has(&screen(&run, ", , , ."), &["31.4s of 40.5s"]);
    assert_eq!(screen(&run, ", ."), screen(&run, ""));
}

#[test]
fn space_plays_and_brackets_change_the_speed() {
    let run = open(fixture("showcase"));
    assert_has(&screen(&run, "Space ] ] ["), &["▶ replay 2x  0.0s"]);
    assert_has(&screen(&run, "Space Space"), &["‖ replay"]);
}

#[test]
fn zoom_and_pan_move_the_axis_and_fit_puts_it_back() {
    let run = open(fixture("showcase"));
    let axis = |keys| line_with(&screen(&run, keys), "╷").replace(' ', "");
    assert!(axis("+ +").starts_with("╷35s"), "{}", axis("+ +"));
    assert!(axis(&format!("+ +{}", " h".repeat(20))).starts_with("╷0s╷5s"));
    assert_eq!(screen(&run, "+ + h f"), screen(&run, ""));
    assert_eq!(screen(&run, "+ - -"), screen(&run, ""));
}

#[test]
fn the_filter_takes_text_or_a_state() {
    let run = open(fixture("limited"));
    assert_has(&screen(&run, "/ f a i l e d"), &["2 matches", "✗ stage1-3", "✗ stage1-4"]);
    assert_has(&screen(&run, "/ - 2"), &["6 matches"]);
    assert_has(&screen(&run, "/ f a i l e d Space 4 2 9"), &["1 match", "✗ stage1-3"]);
    assert_has(&screen(&run, "/ q q"), &["No lane matches"]);
    assert_eq!(screen(&run, "/ q q Esc"), screen(&run, ""));
}

#[test]
fn a_match_inside_a_nested_fan_out_is_shown_with_its_parent_and_selected() {
    let found = screen(&open(fixture("nested")), "/ s - 1 7 Enter");
    assert_has(&found, &["stage2-15", "1 match"]);
    assert_has(line_with(&found, "▌"), &["tools-17"]);
}

#[test]
fn sorting_goes_round_and_keeps_the_selection_on_its_branch() {
    let run = open(fixture("showcase"));
    let second = |keys| screen(&run, keys).lines().nth(6).unwrap().to_owned();
    assert_has(&second("s"), &["swiftide-integrations"]);
    assert_has(&second("s s s"), &["swiftide-agents "]);
    assert_has(&second("s s s s"), &["swiftide-langfuse"]);
    assert_eq!(selected(&screen(&run, "j j s")), "swiftide-langfuse");
}

#[test]
fn the_selection_stays_on_its_branch_while_others_finish() {
    let run = open(fixture("limited"));
    let later = Snapshot::new(&run)
        .size(80, 24)
        .at(secs(1.0))
        .keys(&format!("v Home j j j j j {}", "Right ".repeat(15)))
        .text();
    assert_eq!(selected(&later), "stage1-5");
}

#[test]
fn n_goes_round_the_problems() {
    let run = open(fixture("limited"));
    for (keys, label) in [
        ("n", "stage1-3"),
        ("n n", "stage1-4"),
        ("n n n", "stage1-3"),
        ("N", "stage1-4"),
        ("n N", "stage1-4"),
    ] {
        assert_eq!(selected(&screen(&run, keys)), label, "{keys}");
    }
    assert_has(&screen(&Log::new().span(0.0, 1.0, "a").run(), "n"), &["No branch is failed"]);
}

#[test]
#[should_panic(expected = "\"Entr\" is not a key")]
fn a_misspelt_key_is_named() {
    screen(&open(fixture("showcase")), "j Entr");
}

#[test]
fn a_folded_fan_out_has_the_counters_of_all_that_it_hides() {
    let mut log = crate::support::Log::new();
    let used = |tokens: u32| serde_json::json!({"counters": {"tokens": tokens}});
    log.start(0.0, "agent").event(0.0, "start", "tool", serde_json::json!({"parent": "agent"}));
    log.event(1.0, "finish", "tool", used(700)).event(2.0, "finish", "agent", used(21));
    let folded = screen(&log.run(), "Home Enter");
    assert!(line_with(&folded, "▸ fan-out").ends_with(" 721"), "{folded}");
}
