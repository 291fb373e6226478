//! What a report gives as the reasons for a run's time, and what it advises.

use serde_json::{Value, json};

use crate::figures::assert_like;
use crate::reports::report;
use crate::support::{Log, assert_has, fanview, report_json, text_of};

/// `count` branches of one second each, in turn from `from`.
fn in_turn(log: &mut Log, group: &str, from: f64, count: u32) {
    for number in 0..count {
        let (name, start) = (format!("{group}-{number}"), from + f64::from(number));
        log.event(start, "start", &name, json!({"group": group})).finish(start + 1.0, &name);
    }
}

/// 24 branches in waves of `limit`, each wave this long.
fn in_waves(limit: u32, length: f64) -> Log {
    let mut log = Log::new();
    for number in 0..24 {
        let start = f64::from(number / limit) * length;
        log.span(start, start + length, &number.to_string());
    }
    log
}

/// 24 branches at limit 8, before a server that serves two at once for a second each.
fn queueing() -> Log {
    let mut log = Log::new();
    for number in 0..24_u32 {
        let finish = f64::from(number / 2 + 1);
        log.span((finish - 4.0).max(0.0), finish, &number.to_string());
    }
    log
}

fn figures(log: &Log) -> Value {
    report_json(log.file())
}

fn findings(log: &Log, kind: &str) -> Vec<Value> {
    let all = figures(log)["findings"].as_array().unwrap().clone();
    all.into_iter().filter(|finding| finding["kind"] == kind).collect()
}

#[test]
fn there_is_no_advice_where_there_is_nothing_to_gain() {
    let mut log = Log::new();
    log.span(0.0, 10.0, "a").span(0.0, 10.0, "b").span(0.0, 9.9, "c");
    let text = report(&log);
    let findings: Vec<_> = text.lines().filter(|line| line.starts_with('•')).collect();
    assert_eq!(findings, ["• More concurrency gains nothing: all of the fan-out ran at once."]);
}

#[test]
fn with_no_evidence_a_higher_limit_is_at_best_and_that_is_said_once() {
    let text = report(&in_waves(2, 1.0));
    assert_has(
        &text,
        &[
            "2.0x (assumed)",
            "Run 12 at once: 12.0s would become 2.0s at best, if the branches share no lock",
        ],
    );
    assert_eq!(text.matches("at best").count(), 1);
}

#[test]
fn a_queue_that_shows_only_in_the_timing_is_no_gain_on_any_screen_or_gate() {
    let log = queueing();
    let fan_out = json!({"speedup": 2, "best_limit": 2, "time_went": {"work": 3, "shared": 7.5, "tail": 1.5}});
    assert_like(
        &json!({"speedup": 2, "serial": 24, "overlap": 7, "basis": "estimated", "fan_outs": [fan_out]}),
        &figures(&log),
        "",
    );
    assert_has(&report(&log), &["serves 2 at once", "Run 2 at once: it would be no slower"]);
    assert_has(&crate::support::screen(&log.run(), ""), &["2.0x speedup", "estimated"]);
    let file = log.file();
    assert_eq!(fanview(&["report", &text_of(&file), "--min-speedup", "3"]).code, Some(1));
}

#[test]
fn a_single_wave_of_rising_lengths_proves_nothing() {
    let mut log = Log::new();
    (1..=24).for_each(|number| _ = log.span(0.0, number.into(), &number.to_string()));
    assert_like(&json!({"speedup": 12.5, "basis": "assumed"}), &figures(&log), "");
}

#[test]
fn a_baseline_at_another_concurrency_shows_whether_load_slows_the_branches() {
    for (length, before, want) in [
        (4.0, 1, json!({"speedup": 2, "basis": "measured", "fan_outs": [{"best_limit": 8}]})),
        (2.0, 2, json!({"speedup": 4, "basis": "estimated"})),
        (1.0, 2, json!({"speedup": 8, "basis": "estimated"})),
        (1.0, 8, json!({"speedup": 8, "basis": "assumed"})),
    ] {
        let files = [in_waves(8, length).file(), in_waves(before, 1.0).file()];
        let ran =
            fanview(&["report", "--json", &text_of(&files[0]), "--baseline", &text_of(&files[1])]);
        assert_like(&want, &ran.out.parse().unwrap(), "");
    }
}

#[test]
fn the_parts_add_up_to_the_wall_time_at_any_moment() {
    let names =
        ["showcase", "limited", "nested", "cut-short", "every-event", "every-span", "temporal"];
    let runs = names.map(|name| crate::support::open(crate::support::fixture(name)));
    for (run, tenths) in
        runs.iter().chain([&queueing().run()]).flat_map(|run| (1..=10).map(move |it| (run, it)))
    {
        let figures =
            serde_json::to_value(run.figures_at(run.wall().scaled(f64::from(tenths) / 10.0)))
                .unwrap();
        for part in figures["fan_outs"].as_array().unwrap().iter().chain([&figures]) {
            let times: Vec<_> = part["time_went"]
                .as_object()
                .unwrap()
                .values()
                .map(|it| it.as_f64().unwrap())
                .collect();
            assert!(times.iter().all(|&time| time >= 0.0), "{part}");
            assert_like(&part["wall"], &times.iter().sum::<f64>().into(), run.name());
        }
    }
}

#[test]
fn every_branch_that_is_far_longer_than_its_siblings_is_named() {
    let mut log = in_waves(24, 1.0);
    log.span(0.0, 9.0, "slow").span(0.0, 30.0, "slowest").span(0.0, 2.5, "a bit slow");
    assert_has(
        &report(&log),
        &["slowest (30.0s) and slow (9.0s) were far longer than the median of 1.0s", "become 2.5s"],
    );
}

#[test]
fn a_run_in_which_everything_failed_gets_no_advice() {
    let log =
        Log(in_waves(2, 1.0).0.replace(r#""event":"finish""#, r#""event":"finish","error":"no""#));
    assert_eq!(
        (findings(&log, "advice"), &figures(&log)["fan_outs"][0]["best_limit"]),
        (vec![], &Value::Null)
    );
    assert_eq!(figures(&log)["failed"][23], json!({"label": "23", "error": "no"}));
}

#[test]
fn a_wait_in_a_fan_out_that_overlapped_is_not_taken_for_taking_turns() {
    let with_wait_until = |resumed: f64| {
        let mut log = Log::new();
        log.span(0.0, 10.0, "a").span(0.0, 10.0, "b").start(0.0, "c");
        log.event(5.0, "wait", "c", json!({})).event(resumed, "resume", "c", json!({}));
        report(log.finish(resumed + 5.0, "c"))
    };
    let (brief, long) = (with_wait_until(5.001), with_wait_until(9.0));
    assert_has(&brief, &["all of the fan-out ran at once", "3 (this run)"]);
    assert_has(&long, &["waited for 4.0s in all, which cost up to 4.0s of wall time"]);
    assert!(!format!("{brief}{long}").contains("took turns") && !long.contains("gains nothing"));
}

/// Twelve branches at once, before a server that takes three and gives the others this error.
fn refused_with(error: &str) -> Log {
    let mut log = Log::new();
    for number in 0..12 {
        let (name, admitted) = (format!("call-{number}"), f64::from(number / 3));
        log.start(0.0, &name);
        if admitted > 0.0 {
            log.event(0.0, "retry", &name, json!({"reason": error, "backoff": admitted}));
        }
        log.finish(admitted + 1.0, &name);
    }
    log
}

#[test]
fn refusals_that_load_caused_are_no_work_and_other_failures_would_happen_alone_too() {
    let (refused, flaky) = (refused_with("HTTP 429"), refused_with("connection reset"));
    assert_has(
        &report(&refused),
        &["3.0x (estimated)", "refused 9 attempts beyond 3 at once", "Run 3 at once"],
    );
    assert_like(&json!({"serial": 30, "overlap": 3}), &figures(&flaky), "");
}

#[test]
fn a_number_or_a_word_is_a_refusal_only_where_it_could_be_a_status() {
    let is_refusal = |error: &str| !findings(&refused_with(error), "shared").is_empty();
    for error in [
        "429",
        "HTTP/1.1 429.",
        "api.example.com: 429",
        r#"{"at":"a.b","status":429}"#,
        "503 Service Unavailable",
        "exit status 22: curl: (22) The requested URL returned error: 503",
        "openai.RateLimitError: slow down",
        "google.api_core.exceptions.ResourceExhausted",
        "Rate limit reached",
        "overloaded_error",
        "Error: Overloaded",
        "ThrottlingException",
    ] {
        assert!(is_refusal(error), "{error}");
    }
    for error in [
        "config.py line 429",
        "src/main.rs:429:5",
        "took 0.429 s",
        "429.5 ms",
        "/users/429",
        "exit status 1: 429 passed",
        "1 failed, 429 passed in 3s",
        "FAILED test_throttle.py::test_rate_limit",
        "assert 429 == 200",
        "call of overloaded 'abs(unsigned)' is ambiguous",
        "address of overloaded function",
    ] {
        assert!(!is_refusal(error), "{error}");
    }
}

#[test]
fn items_that_arrive_slowly_are_not_blamed_on_the_limit() {
    let mut log = Log::new();
    log.event(0.0, "fan_out", "", json!({"limit": 8}));
    log.span(0.0, 1.0, "a").span(4.0, 5.0, "b").span(8.0, 9.0, "c");
    assert_has(
        &report(&log),
        &["arrived late, the last after 8.0s", "9.0s would become 1.0s at best"],
    );
    assert_eq!(findings(&log, "advice"), [Value::Null; 0]);
}

#[test]
fn an_overlap_at_each_hand_over_neither_halves_the_estimate_nor_reads_as_idle_time() {
    let mut log = Log::new();
    for start in 0..8 {
        log.span(start.into(), f64::from(start) + 1.000_05, &start.to_string());
    }
    let text = report(&log);
    assert_has(&text, &["8.0s would become 1.0s"]);
    assert!(!text.contains("No branch worked"), "{text}");
}

#[test]
fn a_pause_is_named_and_is_not_a_straggler() {
    let mut log = Log::new();
    log.span(0.0, 5.0, "b").start(0.0, "a").event(1.0, "pause", "a", json!({}));
    let text = report(log.event(61.0, "resume", "a", json!({})).finish(62.0, "a"));
    assert_has(&text, &["paused for 60.0s in all, which cost up to 57.0s"]);
    assert!(!text.contains("ran alone"), "{text}");
}

#[test]
fn short_fan_outs_with_much_to_gain_come_before_long_ones_with_nothing() {
    let mut log = Log::new();
    for number in 0..3 {
        let (group, start) = (format!("wide{number}"), f64::from(number) * 10.0);
        for name in [format!("{group}-a"), format!("{group}-b")] {
            log.event(start, "start", &name, json!({"group": group})).finish(start + 10.0, &name);
        }
    }
    in_turn(&mut log, "narrow", 30.0, 8);
    assert_eq!(
        figures(&log)["findings"][0]["text"].as_str().unwrap()[..43],
        *"narrow: Run 8 at once: 38.0s would become 3"
    );
}

#[test]
fn advice_gives_the_wall_time_of_the_whole_run() {
    let mut log = Log::new();
    in_turn(&mut log, "serial", 0.0, 8);
    assert_eq!(findings(&log, "advice")[0]["wall"], 1.0);
    assert_eq!(findings(log.clone().span(0.0, 5.0, "beside"), "advice")[0]["wall"], 5.0);
    assert_eq!(findings(log.span(0.0, 7.9, "beside"), "advice"), [Value::Null; 0]);
}

#[test]
fn one_piece_of_advice_covers_the_like_fan_outs_inside_every_branch() {
    let mut log = Log::new();
    for agent in ["a", "b", "c"] {
        log.start(0.0, agent).event(
            1.0,
            "fan_out",
            "",
            json!({"group": "tools", "parent": agent, "limit": 1}),
        );
        for tool in 1..=4 {
            let name = format!("{agent}{tool}");
            log.event(tool.into(), "start", &name, json!({"group": "tools", "parent": agent}))
                .finish(f64::from(tool) + 1.0, &name);
        }
        log.finish(6.0, agent);
    }
    assert_like(
        &json!([{"change": {"limit": 4}, "wall": 3, "fan_outs": 3}]),
        &findings(&log, "advice").into(),
        "",
    );
}

#[test]
fn independent_lengths_in_a_pattern_are_never_taken_for_a_queue() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..300 {
        let pattern: Vec<_> =
            (0..random.usize(2..=5)).map(|_| f64::from(random.u8(1..=3))).collect();
        let (mut log, mut free_at) = (Log::new(), vec![0.0_f64; random.usize(2..=12)]);
        for (number, length) in pattern.iter().cycle().take(random.usize(16..120)).enumerate() {
            let slot = free_at.iter_mut().min_by(|a, b| a.total_cmp(b)).unwrap();
            let start = std::mem::replace(slot, *slot + length * (0.99 + 0.02 * random.f64()));
            log.span(start, *slot, &number.to_string());
        }
        let figures = log.run().figures();
        assert_eq!(figures.serial, figures.work, "{pattern:?} in {} slots", free_at.len());
    }
}

#[test]
fn items_that_were_queued_late_stay_late_under_any_limit() {
    let mut log = Log::new();
    log.event(0.0, "fan_out", "", json!({"limit": 1}));
    for number in 0..8 {
        let (name, start) = (number.to_string(), f64::from(number));
        log.event(start * 0.5, "queue", &name, json!({})).span(start, start + 1.0, &name);
    }
    assert_like(
        &json!([{"change": {"limit": 2}, "wall": 4.5}]),
        &findings(&log, "advice").into(),
        "",
    );
}

/// A nested run with every kind of evidence in it, none of which need make sense.
fn senseless(random: &mut fastrand::Rng) -> Log {
    let mut log = Log::new();
    let (count, spread) = (random.u32(1..90), [0.0, 0.1, 1.0][random.usize(..3)]);
    let on: [bool; 7] = std::array::from_fn(|_| random.bool());
    let mut time =
        || [0.0, 1e-6, 1.0, random.f64(), random.f64(), random.f64() * 5.0][random.usize(..6)];
    if on[0] {
        log.event(0.0, "fan_out", "", json!({"limit": time() as u32}));
    }
    for number in 0..count {
        let (name, mut t) = (number.to_string(), f64::from(number) * spread * time());
        let parent = (on[1] && number > 0 && time() < 0.5).then(|| (number / 8).to_string());
        log.event(t, "start", &name, json!({"parent": parent}));
        let steps = [
            ("wait", json!({"shared": true})),
            ("retry", json!({"reason": "429", "backoff": time(), "partial": time() > 2.0})),
            (
                "usage",
                json!({"cpu": time(), "starved": time(), "slept": time(), "cores": time() as u32}),
            ),
        ];
        for ((event, fields), _) in steps.into_iter().zip(&on[2..]).filter(|(_, on)| **on) {
            t += time();
            log.event(t, event, &name, fields);
            t += time();
            log.event(t, "resume", &name, json!({}));
        }
        log.event(
            t + time(),
            "finish",
            &name,
            json!({"error": (on[5] && time() < 0.5).then_some("503")}),
        );
    }
    for _ in (0..2).filter(|_| on[6]) {
        let trial = json!({"slots": time() as u32, "at_once": time() + 1e-6, "length": time(), "serves": time() + 1e-6, "admits": (time() > 2.0).then(|| time() as u32)});
        log.event(1.0, "earlier", "", trial).event(
            1.0,
            "usage",
            "",
            json!({"busy": time() * 100.0, "cores": 2}),
        );
    }
    log
}

#[test]
fn any_log_gets_figures_that_are_numbers_and_add_up() {
    let rounds = std::env::var("ROUNDS").map_or(100, |rounds| rounds.parse().unwrap());
    for seed in 0..rounds {
        let log = senseless(&mut fastrand::Rng::with_seed(seed));
        let run = log.run();
        for figures in [run.figures(), run.figures_at(run.wall().scaled(0.5))] {
            let parts = serde_json::to_value(figures.time_went).unwrap();
            let sum: f64 =
                parts.as_object().unwrap().values().map(|part| part.as_f64().unwrap()).sum();
            assert!((sum - figures.wall.secs()).abs() < 1e-4, "seed {seed}: {parts}");
            assert!(
                figures.serial.secs() < 1e7 && !format!("{figures:?}").contains("NaN"),
                "seed {seed}"
            );
        }
        assert!(!crate::support::screen(&run, "w").contains("NaN"), "seed {seed}");
    }
}

#[test]
fn steps_that_followed_one_another_inside_a_branch_get_no_advice_to_overlap() {
    let mut log = Log::new();
    log.start(0.0, "agent");
    for (step, from) in [("plan", 0.0), ("research", 2.0), ("answer", 4.0)] {
        log.event(from, "start", step, json!({"parent": "agent"})).finish(from + 2.0, step);
    }
    let text = report(log.finish(6.0, "agent"));
    assert!(text.contains("research") && !text.contains("would become"), "{text}");
}
