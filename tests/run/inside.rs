//! Events that a command or a job appends to `FANVIEW_EVENTS`.

use crate::Desk;
use crate::support::assert_has;

/// Two steps at once, of which the second fails. Neither gives a time.
const STEPS: &str = r#"
say() { echo "$1" >> "$FANVIEW_EVENTS"; }
step() { say "{\"event\":\"start\",\"branch\":\"$1\",\"group\":\"steps\"}"; sleep 0.4; say "{\"event\":\"finish\",\"branch\":\"$1\"$2}"; }
step fetch & step parse ',"error":"bad row"' & wait"#;

#[test]
fn a_commands_own_lanes_stand_for_the_processes_that_it_runs_meanwhile() {
    let desk = Desk::new();
    let report = desk.watch(STEPS);
    assert_eq!(
        (&report["branches"]["total"], &report["failed"][0]["label"]),
        (&2.into(), &"parse".into()),
        "{}",
        desk.lanes()
    );
    assert!(report["overlap"].as_f64() > Some(1.3) && report["peak_concurrency"] == 2, "{report}");
}

#[test]
fn each_jobs_lanes_nest_under_it_though_all_use_the_same_names() {
    let desk = Desk::new();
    desk.write("job", STEPS);
    desk.shell("$F run -j 2 --record log -- sh job ::: a b");
    let report = desk.report("log");
    let mut parents: Vec<_> = report["fan_outs"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|it| it["parent"].as_str())
        .collect();
    parents.sort_unstable();
    assert_eq!((parents, &report["branches"]["total"]), (vec!["a", "b"], &6.into()));
}

#[test]
fn a_nested_run_reports_to_the_outer_one_instead_of_drawing() {
    let desk = Desk::new();
    let ran = desk.shell("$F watch --record log -- $F run -j 2 -- sleep ::: 0.3 0.31 0.32");
    let (report, jobs) = (desk.report("log"), &desk.report("log")["fan_outs"]);
    let jobs = jobs.as_array().unwrap().iter().find(|it| it["name"] == "jobs").unwrap();
    assert_eq!((&jobs["branches"], &jobs["limit"]), (&3.into(), &2.into()));
    assert!(
        report["work"].as_f64() < jobs["work"].as_f64().map(|work| work + 0.25),
        "{}",
        desk.lanes()
    );
    assert_eq!(ran.err.matches("finished  0.31").count(), 1, "{}", ran.err);
}

#[test]
fn bad_lines_are_told_of_and_a_lane_that_is_left_open_is_cancelled() {
    let desk = Desk::new();
    let lines = r#"nonsense
{"event":"finish","branch":"never started"}
{"t":5,"event":"start","branch":1}
{"t":4,"event":"finish","branch":1}
{"event":"start","branch":1}"#;
    desk.write("lines", lines);
    let ran = desk.shell(r#"$F watch --record log -- sh -c 'cat lines >> "$FANVIEW_EVENTS"'"#);
    assert_has(
        &ran.err,
        &[
            "skipped lines in FANVIEW_EVENTS (2), the first because it is not a JSON object",
            "1 ok, 1 cancelled",
        ],
    );
    assert_eq!((ran.code, desk.shell("$F report log").err.as_str()), (Some(0), ""));
}

/// A line with fields of the right names, whose values may be anything, and which may be damaged.
fn random_line(random: &mut fastrand::Rng) -> Vec<u8> {
    const EVENTS: &str = "queue start start finish finish retry join fan_out limit step pause wait resume stall label count output usage forecast earlier span begin end";
    const FIELDS: &str = "t pid parent group label main status error backoff length node text limit budget counters span cpu held inferred resourceSpans";
    const VALUES: &str = r#"0 1 2 3 0.001 -1 1e10 1800000000 18446744073709551615 "a" "failed" "\u001b[2J" true null [] {"id":"1","end":1} [{"scopeSpans":[{"spans":[{"spanId":"01"}]}]}]"#;
    let mut pick =
        |words: &'static str| random.choice(words.split(' ').collect::<Vec<_>>()).unwrap();
    let mut line =
        format!(r#"{{"event":"{}","branch":{}"#, pick(EVENTS), pick(r#"1 2 3 4 5 "a" "b" null"#));
    for _ in 0..pick("0 0 1 2 4").parse().unwrap() {
        line += &format!(r#","{}":{}"#, pick(FIELDS), pick(VALUES));
    }
    let mut line = (line + "}\n").into_bytes();
    if random.u8(..20) == 0 {
        let place = random.usize(..line.len());
        line[place] = random.u8(..);
    }
    line
}

/// `ROUNDS=500` tries more seeds.
#[test]
fn random_events_from_inside_change_neither_the_exit_status_nor_the_runs_length() {
    let desk = Desk::new();
    for seed in 0..std::env::var("ROUNDS").map_or(6, |rounds| rounds.parse().unwrap()) {
        let mut random = fastrand::Rng::with_seed(seed);
        desk.write("lines", (0..150).flat_map(|_| random_line(&mut random)).collect::<Vec<_>>());
        let script = r#"-- sh -c 'cat lines >> "$FANVIEW_EVENTS"'"#;
        let command = if seed % 2 == 0 {
            format!("watch --record log {script}")
        } else {
            format!("run --record log {script} ::: a")
        };
        let ran = desk.shell(&format!("rm -f log; $F {command} && $F snapshot log --keys w"));
        assert!(ran.code == Some(0) && !ran.err.contains("panicked"), "seed {seed}: {}", ran.err);
        assert!(desk.report("log")["wall"].as_f64() < Some(600.0), "seed {seed}: {}", ran.err);
    }
}
