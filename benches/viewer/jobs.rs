//! `fanview run` beside other runners.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::FANVIEW;
use crate::process::{Process, median, succeeds};

fn usage_of_children() -> libc::rusage {
    // SAFETY: all zeroes is a valid `rusage`, and the pointer is to a live local.
    unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut usage);
        usage
    }
}

/// The wall and the CPU time of a line of shell.
fn time(folder: &Path, line: &str) -> [Duration; 2] {
    let cpu = || {
        let usage = usage_of_children();
        [usage.ru_utime, usage.ru_stime]
            .map(|time| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000))
            .into_iter()
            .sum::<Duration>()
    };
    let (began, before) = (Instant::now(), cpu());
    let mut shell = Command::new("sh");
    shell.args(["-c", line]).current_dir(folder).env("F", FANVIEW).env("XDG_STATE_HOME", folder);
    // Cargo's library path would make every job search more folders as it starts.
    assert!(shell.env_remove("LD_LIBRARY_PATH").status().unwrap().success(), "{line}");
    [began.elapsed(), cpu().saturating_sub(before)]
}

/// The runners take turns. The first is the one that the others are measured against.
fn compare(folder: &Path, rounds: usize, runners: &[(&str, &str)]) {
    let runners: Vec<_> = runners
        .iter()
        .filter(|(name, _)| *name == "fanview" || succeeds(name, &["--version"]))
        .collect();
    let rounds: Vec<Vec<_>> =
        (0..rounds).map(|_| runners.iter().map(|(_, line)| time(folder, line)).collect()).collect();
    let middle =
        |runner: usize, figure: usize| median(rounds.iter().map(|round| round[runner][figure]));
    for (runner, (name, _)) in runners.iter().enumerate() {
        let [wall, cpu] = [0, 1].map(|figure| {
            format!(
                "{:.2?} ({:.2}x)",
                middle(runner, figure),
                middle(runner, figure).div_duration_f64(middle(0, figure))
            )
        });
        println!("  {name}: wall {wall}, CPU {cpu}");
    }
}

pub fn spawn(folder: &Path) {
    compare(
        folder,
        5,
        &[
            ("xargs", "seq 2000 | xargs -P2 -n1 /bin/true"),
            ("fanview", "seq 2000 | $F run -j2 -- /bin/true 2> /dev/null"),
            ("parallel", "seq 2000 | parallel -j2 /bin/true"),
        ],
    );
}

/// A file of 100 MB, in lines like a compiler's.
fn write_lines(folder: &Path) {
    std::fs::write(
        folder.join("lines"),
        format!("{:<99}\n", "   Compiling a crate with a name of the usual length")
            .repeat(1_000_000),
    )
    .unwrap();
}

pub fn throughput(folder: &Path) {
    write_lines(folder);
    compare(
        folder,
        7,
        &[
            ("xargs", "echo lines lines lines lines | xargs -P4 -n1 cat | cat > /dev/null"),
            (
                "fanview",
                "$F run -j4 -- cat ::: lines lines lines lines 2> /dev/null | cat > /dev/null",
            ),
            ("parallel", "parallel -j4 cat ::: lines lines lines lines | cat > /dev/null"),
        ],
    );
    let line = format!(
        "cd {}; XDG_STATE_HOME=$PWD exec {FANVIEW} run -j4 --shell -- 'cat {{}}; [ {{#}} != 4 ] || sleep 9' ::: lines lines lines lines > /dev/null",
        folder.display()
    );
    let mut run = Process::in_terminal("sh", &["-c", &line], "");
    run.wait_for("3 done");
    println!("  fanview, under the dashboard: {:.0} MiB", run.peak_mib());
}

/// The job times itself, so that no runner's start-up counts.
pub fn flood(folder: &Path) {
    write_lines(folder);
    let write = |name, text| std::fs::write(folder.join(name), text).unwrap();
    write(
        "job",
        "began=$(date +%s%N); cat lines; echo $(($(date +%s%N) - began)) > took.part; mv took.part took",
    );
    write(
        "package.json",
        r#"{"name":"flood","packageManager":"npm@10.0.0","scripts":{"flood":"sh job"}}"#,
    );
    write(
        "turbo.json",
        r#"{"ui":"tui","noUpdateNotifier":true,"tasks":{"flood":{"cache":false}}}"#,
    );
    let runners = [
        (FANVIEW, "run -- sh ::: job > /dev/null"),
        ("turbo", "run flood"),
        ("mprocs", "'sh job'"),
    ];
    for (program, arguments) in
        runners.into_iter().filter(|(program, _)| succeeds(program, &["--version"]))
    {
        let line = format!(
            "cd {}; unset CI; XDG_STATE_HOME=$PWD DO_NOT_TRACK=1 exec {program} {arguments}",
            folder.display()
        );
        let took = median((0..3).map(|_| {
            let mut runner = Process::in_terminal("sh", &["-c", &line], "");
            let (began, result) = (Instant::now(), folder.join("took"));
            while !result.exists() {
                assert!(began.elapsed() < Duration::from_secs(90), "{program} never ran the job");
                runner.drain(Duration::from_millis(20));
            }
            let nanos = std::fs::read_to_string(&result).unwrap().trim().parse().unwrap();
            std::fs::remove_file(result).unwrap();
            Duration::from_nanos(nanos)
        }));
        println!(
            "  {}: {:.0} MB/s",
            program.rsplit('/').next().unwrap(),
            100.0 / took.as_secs_f64()
        );
    }
}
