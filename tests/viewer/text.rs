//! Users' labels and output stay text, and stay where they belong.

use fanview::Snapshot;
use serde_json::json;

use crate::support::{
    Log, assert_has, emulate, fanview, file, line_with, open, screen, styled, text_of,
};

const HOSTILE: &str =
    "a\x1b[2J\x1b]0;title\x07\u{9b}31m\u{202e}\r\n<script>&|*b*[x](y)`@someone #1 http://c";

#[test]
fn all_bars_start_in_one_column_whatever_the_labels() {
    let mut log = Log::new();
    for label in [
        "plain",
        "日本語のラベルがとても長いのです、本当に",
        "👩‍👩‍👧‍👦 family 👍🏽 👩‍👩‍👧‍👦👩‍👩‍👧‍👦",
        "e\u{301}e\u{301}e\u{301}-accents",
        HOSTILE,
    ] {
        log.span(0.0, 1.0, label);
    }
    let run = log.run();
    for columns in 1..=140 {
        let text = Snapshot::new(&run).size(columns, 16).text();
        let starts =
            text.lines().skip(5).take(5).filter_map(|line| {
                Some(ratatui::text::Span::raw(&line[..line.find('▆')?]).width())
            });
        let starts: Vec<_> = starts.collect();
        assert!(
            starts.windows(2).all(|pair| pair[0] == pair[1]) && (columns < 12 || starts.len() == 5),
            "{text}"
        );
    }
}

#[test]
fn of_labels_with_a_long_shared_prefix_the_part_that_differs_shows() {
    let mut log = Log::new();
    for name in ["alpha", "beta", "gamma"] {
        log.span(
            0.0,
            1.0,
            &format!(
                "https://example.com/a/very/long/shared/path/{name}/and/a/long/shared/ending.json"
            ),
        );
    }
    let screen = screen(&log.run(), "");
    let lanes: String = screen.lines().filter(|line| line.contains('▆')).collect();
    assert_has(&lanes, &["/alpha", "/beta", "/gamma"]);
}

#[test]
fn progress_lines_collapse_and_codes_stay_inside_the_pane() {
    let mut log = Log::new();
    log.start(0.0, "a")
        .print(0.1, "a", "10%\r5")
        .print(0.2, "a", "0%\r100%\n\x1b[2")
        .print(0.3, "a", "J\x1b]0;title\x07\x1b[H")
        .finish(1.0, "a");
    let expected = Log::new().start(0.0, "a").print(0.2, "a", "100%\n").finish(1.0, "a").run();
    for keys in ["j", "j Enter"] {
        assert_eq!(
            Snapshot::new(&log.run()).keys(keys).ansi(),
            Snapshot::new(&expected).keys(keys).ansi()
        );
    }
}

#[test]
fn one_branchs_colours_and_cursor_moves_do_not_reach_another() {
    let with = |text| {
        Log::new()
            .start(0.0, "a")
            .start(0.0, "b")
            .print(0.1, "a", text)
            .print(0.2, "b", "calm\n")
            .finish(1.0, "a")
            .finish(1.0, "b")
            .run()
    };
    let (noisy, quiet) = (with("\x1b[5A\x1b[31mred for ever\nand ever"), with(""));
    assert_eq!(Snapshot::new(&noisy).keys("j j").ansi(), Snapshot::new(&quiet).keys("j j").ansi());
    assert_has(
        &styled(&emulate(Snapshot::new(&noisy).keys("j Enter"), 80, 24)),
        &["‹red›red for ever", "‹red›and ever"],
    );
}

#[test]
fn bytes_that_are_not_utf8_cost_only_themselves() {
    let bytes = Log::new()
        .start(0.0, "a")
        .print(0.5, "a", "caf? au lait\n")
        .finish(1.0, "a")
        .0
        .clone()
        .into_bytes();
    let run = open(file(
        bytes.into_iter().map(|byte| if byte == b'?' { 0xff } else { byte }).collect::<Vec<_>>(),
    ));
    assert_has(&screen(&run, "j"), &["caf\u{fffd} au lait"]);
}

#[test]
fn long_output_is_shortened_on_screen_says_so_and_is_whole_in_the_output_command() {
    let mut log = Log::new();
    let lines: String =
        (0..30_000).map(|number| "line ".to_owned() + &format!("{number:<60}\n")).collect();
    log.start(0.0, "a")
        .print(0.5, "a", &lines)
        .print(0.6, "a", &"x".repeat(100_000))
        .finish(1.0, "a");
    let run = log.run();
    assert_has(&screen(&run, "j Enter Home"), &["line 0"]);
    assert_has(&screen(&run, "j Enter / b y t e s Enter"), &["left out", "bytes of output"]);
    let file = log.file();
    let printed = fanview(&["output", &text_of(&file), "a"]).out;
    assert!(printed.contains(&lines) && printed.contains(&"x".repeat(100_000)));
}

#[test]
fn hostile_text_stays_text_in_every_format() {
    let mut log = Log(format!("{}\n", json!({"fanview": 1, "name": HOSTILE})));
    log.event(0.0, "start", HOSTILE, json!({"group": HOSTILE})).print(0.1, HOSTILE, HOSTILE);
    log.event(0.2, "retry", HOSTILE, json!({"reason": HOSTILE})).event(
        0.3,
        "count",
        HOSTILE,
        json!({"counters": {HOSTILE: 1}}),
    );
    log.fail(1.0, HOSTILE, HOSTILE).event(
        1.0,
        "finish",
        "",
        json!({"branch": format!("{HOSTILE}2")}),
    );
    let file = log.file();
    let all = |args: &[&str]| {
        let ran = fanview(&[&args[..1], &[&text_of(&file)], &args[1..]].concat());
        let text = ran.out + &ran.err;
        assert!(
            !text.contains(|c: char| c.is_control() && c != '\n' || c == '\u{202e}'),
            "{args:?}: {text:?}"
        );
        text
    };
    for args in [
        &["replay"][..],
        &["report"],
        &["output", HOSTILE],
        &["snapshot", "--size", "300x30", "--keys", "j"],
    ] {
        assert_has(&all(args), &["<script>&|"]);
    }
    let svg = all(&["snapshot", "--format", "svg", "--size", "300x30", "--keys", "j"]);
    assert_has(line_with(&svg, "<title>"), &["&lt;script&gt;&amp;|"]);
    assert!(!svg.split_once("</svg>").unwrap().0.contains("<script"));
    let markdown = all(&["report", "--markdown"]);
    assert_has(
        &markdown,
        &[r"\<script\>\&\|\*b\*\[x\](y)\`@&#8288;someone \#&#8288;1 http:&#8288;//c"],
    );
}
