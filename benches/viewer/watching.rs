//! What `fanview watch` adds to a command's wall time, and how near its lanes come to the truth.

use std::path::Path;
use std::time::{Duration, Instant};

use crate::FANVIEW;
use crate::process::{Process, median};

const ROUNDS: usize = 15;

/// Under the dashboard, with a recording.
pub fn overhead(folder: &Path) {
    let function = |number| {
        format!(
            "int f{number}(int n) {{ int sum = 0; while (n--) sum += n * {number} % 7; return sum; }}\n"
        )
    };
    for file in 0..60 {
        let source = "#include <stdio.h>\n".to_owned() + &(0..10).map(function).collect::<String>();
        std::fs::write(folder.join(format!("f{file}.c")), source).unwrap();
    }
    std::fs::write(
        folder.join("Makefile"),
        "CFLAGS = -O2\nall: $(patsubst %.c,%.o,$(wildcard f*.c))\n",
    )
    .unwrap();
    for (what, command) in [
        ("60 small C files", "make -Bs -j2"),
        ("1,000 × /bin/true", "xargs -a items -P2 -n1 /bin/true"),
    ] {
        std::fs::write(folder.join("items"), "item\n".repeat(1000)).unwrap();
        let time = |watch: &str| {
            let line = format!(
                "cd {0}; XDG_STATE_HOME={0} {watch} {command}; echo all over; sleep 9",
                folder.display()
            );
            Process::in_terminal("sh", &["-c", &line], "").wait_for_bytes(b"all over")
        };
        let rounds = [(); ROUNDS].map(|()| (time(""), time(&format!("{FANVIEW} watch --"))));
        let (plain, watched) =
            (median(rounds.iter().map(|it| it.0)), median(rounds.iter().map(|it| it.1)));
        println!(
            "  {what}: {watched:.0?}; plain {plain:.0?}; {:.3}x",
            watched.div_duration_f64(plain)
        );
    }
}

/// Processes of 20 ms, each of which tells when it really began and ended, beside programs that keep the cores busy.
pub fn accuracy(folder: &Path) {
    for load in [0, 2] {
        let (log, script) = (
            folder.join(format!("accuracy{load}")),
            "for i in $(seq 200); do a=$EPOCHREALTIME; sleep 0.02; echo $a $EPOCHREALTIME; done",
        );
        let spin = |_| {
            std::process::Command::new("sh").args(["-c", "while :; do :; done"]).spawn().unwrap()
        };
        let busy: Vec<_> = (0..load).map(spin).collect();
        let mut watch = std::process::Command::new(FANVIEW);
        let ran = watch
            .args(["watch", "--record"])
            .arg(&log)
            .args(["bash", "-c", script])
            .env("XDG_STATE_HOME", folder)
            .output()
            .unwrap();
        for mut spinner in busy {
            spinner.kill().and_then(|()| spinner.wait()).unwrap();
        }
        let events: Vec<serde_json::Value> = std::fs::read_to_string(log)
            .unwrap()
            .lines()
            .map(|line| line.parse().unwrap())
            .collect();
        let times = |kind: &'static str| {
            events
                .iter()
                .filter(move |it| it["event"] == kind && it["branch"] != 1)
                .map(|it| it["t"].as_f64().unwrap() + events[0]["started"].as_f64().unwrap())
        };
        let truths = String::from_utf8(ran.stdout).unwrap();
        let error = |truth: &str, kind| {
            times(kind).map(|t| (t - truth.parse::<f64>().unwrap()).abs()).fold(f64::MAX, f64::min)
        };
        let errors = truths
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(from, to)| error(from, "start").max(error(to, "finish")));
        let worst = Duration::from_secs_f64(errors.fold(0.0, f64::max));
        println!(
            "  beside {load} busy programs: {} lanes for 200 processes, with ends off by {worst:.1?} at most",
            times("start").count()
        );
    }
    let began = Instant::now();
    let line = format!(
        "seq 100000 | XDG_STATE_HOME={} {FANVIEW} watch -- xargs -P64 -I{{}} sleep 0.04",
        folder.display()
    );
    let mut many = Process::in_terminal("sh", &["-c", &line], "");
    let mut slowest = Duration::ZERO;
    while began.elapsed() < Duration::from_secs(45) {
        many.drain(Duration::from_secs(1));
        for (key, text) in [("?", "─ help"), ("?", "concurrency")] {
            many.press(key);
            slowest = slowest.max(many.wait_for(text));
        }
    }
    many.wait_for("✓ finished");
    many.press("w");
    println!(
        "  during 100,000 processes, the slowest key took {slowest:.1?}, and the explanation {:.0?}",
        many.wait_for("Why it took")
    );
    many.press("q");
}
