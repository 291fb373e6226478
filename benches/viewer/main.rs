//! Times the dashboard through the real binary, beside its peers where they are installed.
//!
//! `cargo bench --bench viewer [-- NAME...]`. The peers are `duckdb` for Python, `mprocs`, `turbo`,
//! xargs and GNU parallel.

mod frames;
mod jobs;
mod logs;
mod process;
mod programs;
mod shapes;
mod traces;
mod watching;

use std::path::Path;
use std::time::Duration;

use logs::Shape;
use process::{Process, best_of, median};

const FANVIEW: &str = env!("CARGO_BIN_EXE_fanview");

fn main() {
    if let Ok(program) = std::env::var("BENCH_PROGRAM") {
        return programs::run(&program);
    }
    let folder = tempfile::tempdir().unwrap();
    let wanted: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let all = [
        // These two come first, since the peak memory of a child starts at this process's.
        ("shapes", shapes::commands as fn(&Path)),
        ("entries", shapes::library),
        ("load", load),
        ("start", start),
        ("frames", frames::keys_on_a_million_lanes),
        ("keys", keys),
        ("idle", idle),
        ("output", output),
        ("what-if", what_if),
        ("scale", scale),
        ("trace", traces::load),
        ("stream", traces::stream),
        ("watch", watching::overhead),
        ("lanes", watching::accuracy),
        ("spawn", jobs::spawn),
        ("throughput", jobs::throughput),
        ("flood", jobs::flood),
    ];
    for (name, measure) in all {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("\n{name}");
            measure(folder.path());
        }
    }
}

fn first_frame(log: &Path) -> (Duration, f64) {
    let mut replay =
        Process::in_terminal(FANVIEW, &["replay", log.to_str().unwrap(), "--at", "30"], "");
    let took = replay.wait_for("speedup");
    (took, replay.peak_mib())
}

fn load(folder: &Path) {
    const DUCKDB: &str = "import duckdb, sys
duckdb.execute('set enable_progress_bar = false')
duckdb.execute('select event, count(*), max(t) from read_json(?) group by event', [sys.argv[1]]).fetchall()
print('counted', flush=True)
input()";
    for shape in [Shape::Limited, Shape::Named, Shape::Nested] {
        let log = logs::write(folder, shape, 1_000_000);
        let duckdb = || {
            let mut python =
                Process::in_terminal("python3", &["-c", DUCKDB, log.to_str().unwrap()], "");
            (python.wait_for("counted"), python.peak_mib())
        };
        let installed = process::succeeds("python3", &["-c", "import duckdb"]);
        let rounds: Vec<_> = (0..7).map(|_| (first_frame(&log), installed.then(duckdb))).collect();
        let (ours, our_memory) = best_of(rounds.iter().map(|round| round.0));
        print!("  1,000,000 events, {shape:?}: {ours:.0?} and {our_memory:.0} MiB");
        if installed {
            let (theirs, memory) = best_of(rounds.iter().filter_map(|round| round.1));
            print!(
                "; DuckDB {theirs:.0?} and {memory:.0} MiB; {:.1}x",
                theirs.div_duration_f64(ours)
            );
        }
        println!();
    }
}

fn start(folder: &Path) {
    let log = logs::write(folder, Shape::Limited, 150);
    let time = |program, args: &[&str], text| {
        median((0..21).map(|_| Process::in_terminal(program, args, "").wait_for(text)))
    };
    println!("  replay: {:.1?}", median((0..21).map(|_| first_frame(&log).0)));
    println!("  demo: {:.1?}", time(FANVIEW, &["demo", "showcase"], "speedup"));
    if process::succeeds("mprocs", &["--version"]) {
        println!("  mprocs: {:.1?}", time("mprocs", &["sleep 1"], "Processes"));
    }
}

fn embedded(program: &str) -> Process {
    Process::in_terminal(std::env::current_exe().unwrap().to_str().unwrap(), &[], program)
}

fn keys(_: &Path) {
    let mut flood = embedded("flood");
    flood.wait_for("running");
    flood.press("j");
    let mut times: Vec<_> = (0..200)
        .map(|round| {
            std::thread::sleep(Duration::from_millis(17));
            flood.press(if round % 2 == 0 { "\r" } else { "\x7f\r" });
            // Each footer has a word that the other lacks.
            flood.wait_for(if round % 2 == 0 { "search" } else { "filter" })
        })
        .collect();
    times.sort();
    println!(
        "  opening and closing a flooding branch: median {:.1?}, 95% within {:.1?}",
        times[100], times[190]
    );
}

fn idle(_: &Path) {
    let mut sleepers = embedded("sleep");
    sleepers.wait_for("500 running");
    for state in ["live", "paused"] {
        sleepers.drain(Duration::from_millis(500));
        let (before, length) = (sleepers.cpu(), Duration::from_secs(10));
        let bytes = sleepers.drain(length);
        let share = sleepers.cpu().saturating_sub(before).div_duration_f64(length);
        println!(
            "  500 sleeping branches, {state}: {:.3}% of a core, {bytes} bytes in {length:?}",
            share * 100.0
        );
        sleepers.press(" ");
    }
}

fn output(_: &Path) {
    for program in [
        "256 MiB from 1",
        "256 MiB from 500",
        "recorded, 256 MiB from 500",
        "256 MiB from 10000",
        "one line of 50 MB",
    ] {
        let mut printer = embedded(program);
        let took = printer.wait_for("\u{2713} finished");
        printer.press("j\r\x1b[H");
        let key = printer.wait_for("started");
        println!(
            "  {program}: {took:.1?}, {:.0} MiB; opened at its top in {key:.0?}",
            printer.peak_mib()
        );
    }
}

fn what_if(_: &Path) {
    let predicted =
        programs::naps(16).figures_with_limits(&[2, 4, 8]).fan_outs.remove(0).what_if.unwrap();
    for what_if in predicted {
        let (predicted, real) = (what_if.wall.secs(), programs::naps(what_if.limit).wall().secs());
        println!(
            "  limit {}: predicted {predicted:.3}s, took {real:.3}s; off by {:.2}%",
            what_if.limit,
            (predicted / real - 1.0).abs() * 100.0
        );
    }
}

fn scale(folder: &Path) {
    for events in [1_000_000, 10_000_000] {
        let log = logs::write(folder, Shape::Limited, events);
        let (took, memory) = best_of((0..3).map(|_| first_frame(&log)));
        println!("  {events} events: {took:.0?} and {memory:.0} MiB");
    }
}
