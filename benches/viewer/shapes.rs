//! Every subcommand and library entry on awkward inputs of three sizes, to show what is not linear.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::LocalBoxFuture;

use crate::FANVIEW;

/// In events. `run` gets one job for every 500.
const SIZES: [usize; 3] = [10_000, 100_000, 1_000_000];

const LOGS: [&str; 12] = [
    "deep nesting",
    "small fan-outs",
    "long labels",
    "string ids",
    "heavy output",
    "many retries",
    "one branch retrying",
    "one branch counting",
    "one task stepping",
    "distinct errors",
    "latest first",
    "nested spans",
];

const COMMANDS: [(&str, &str); 10] = [
    ("report", "report log"),
    ("json", "report log --json"),
    ("baseline", "report log --markdown --baseline log"),
    ("end", "snapshot log --format svg"),
    ("seeking", "snapshot log --keys 'Left Left End Left k k Left Left + Left Enter Left Esc v'"),
    ("filter", "snapshot log --keys '/ 7 Enter s Left n'"),
    ("plain", "replay log"),
    ("chrome", "export log --format chrome"),
    ("log", "export log --format log"),
    ("output", "output log 1"),
];

const JOBS: [(&str, &str); 3] = [
    ("long items", r#"sed "s/^/$(printf %02000d 0)/" | $F run -j8 -- true"#),
    ("heavy output", "$F run -j8 -- seq {} 40000"),
    ("many retries", "$F run -j8 --retries 3 --backoff 0 -- false"),
];

const PROGRAMS: [&str; 5] =
    ["deep nesting", "small fan-outs", "long labels", "heavy output", "many retries"];
const ENTRIES: [&str; 5] = ["unwatched", "capture", "observe", "record", "plain"];

fn write_log(path: &Path, shape: &str, events: usize) -> io::Result<()> {
    let (mut file, mut random) = (BufWriter::new(File::create(path)?), fastrand::Rng::with_seed(1));
    let mut event = |millis: usize, event: &str, branch: usize, fields: &str| {
        let branch = match shape {
            "string ids" if branch != 1 => {
                format!("\"{:032x}\"", fastrand::Rng::with_seed(branch as u64).u128(..))
            }
            _ => branch.to_string(),
        };
        let t = millis as f64 / 1e3;
        writeln!(file, r#"{{"t":{t},"event":"{event}","branch":{branch}{fields}}}"#)
    };
    let pairs = events / 2;
    match shape {
        "deep nesting" => {
            for first in (0..pairs).step_by(5000) {
                for id in first..first + 5000 {
                    let parent =
                        if id > first { format!(r#","parent":{}"#, id - 1) } else { String::new() };
                    event(first + id, "start", id, &parent)?;
                }
                for id in (first..first + 5000).rev() {
                    event(3 * first + 9999 - id, "finish", id, "")?;
                    event(3 * first + 9999 - id, "join", id, &format!(r#","parent":{id}"#))?;
                }
            }
        }
        "small fan-outs" => {
            for first in (0..pairs).step_by(2) {
                for (t, kind, id) in [
                    (0, "start", 0),
                    (0, "start", 1),
                    (1, "finish", 0),
                    (2, "finish", 1),
                    (2, "join", 0),
                ] {
                    event(first + t, kind, first + id, "")?;
                }
            }
        }
        "one branch retrying" | "one branch counting" | "one task stepping" => {
            event(0, "start", 1, if shape.contains("task") { r#","main":true"# } else { "" })?;
            for t in 0..events {
                match shape {
                    "one branch retrying" => {
                        event(2 * t, "retry", 1, r#","reason":"429","backoff":0.001"#)
                    }
                    "one branch counting" => {
                        event(2 * t, "count", 1, r#","counters":{"tokens":1}"#)
                    }
                    _ => event(2 * t, "step", 1, r#","node":"think""#),
                }?;
            }
            event(2 * events, "finish", 1, "")?;
        }
        "nested spans" => {
            for id in 0..pairs {
                let (parent, start) = (id - id % 100 + id % 100 / 2, id as f64 / 1e3);
                let span = format!(
                    r#","span":{{"id":"{id}","parent":"{parent}","name":"{id}","start":{start},"end":{}}}"#,
                    start + 0.1
                );
                event(id, "span", id, &span)?;
            }
        }
        _ => {
            let within = if matches!(shape, "heavy output" | "many retries") { 98 } else { 0 };
            let lanes = events / (2 + within);
            for lane in 0..lanes {
                let id = if shape == "latest first" { lanes - 1 - lane } else { lane };
                let label = format!(r#","label":"{}{id}""#, "a/long/path/".repeat(40));
                event(id, "start", id, if shape == "long labels" { &label } else { "" })?;
                for t in id..id + within {
                    match shape {
                        "heavy output" => event(
                            t,
                            "output",
                            id,
                            &format!(
                                r#","text":"{}""#,
                                r"\u001b[32mCompiling\u001b[0m a crate v1.2.3\n".repeat(8)
                            ),
                        ),
                        _ => event(t, "retry", id, r#","reason":"429","backoff":0.0005"#),
                    }?;
                }
                let word: String = (0..8).map(|_| random.lowercase()).collect();
                let error = format!(r#","status":"failed","error":"no {word} here""#);
                event(
                    id + 100,
                    "finish",
                    id,
                    if shape == "distinct errors" { &error } else { "" },
                )?;
            }
        }
    }
    file.flush()
}

fn nest(depth: usize) -> LocalBoxFuture<'static, Result<(), fanview::NodeError>> {
    let inner = fanview::fan_out((depth > 0).then_some(())).run(move |()| nest(depth - 1));
    inner.map(|result| result.map(drop)).boxed_local()
}

/// Makes about this many events.
async fn work(shape: &str, events: usize) -> anyhow::Result<()> {
    let branches = match shape {
        "deep nesting" => events / 200,
        "small fan-outs" => events / 8,
        "long labels" => events / 2,
        _ => events / 100,
    };
    let label = |id: &usize| {
        "a/long/path/".repeat(if shape == "long labels" { 40 } else { 1 }) + &id.to_string()
    };
    let all = fanview::fan_out(0..branches)
        .label(label)
        .limit(64)
        .retry(fanview::Retry::fixed(99, Duration::ZERO));
    all.run(async |_| {
        match shape {
            "deep nesting" => nest(50).await?,
            "small fan-outs" => drop(fanview::fan_out(0..2).run(async |_| anyhow::Ok(())).await?),
            "heavy output" => {
                (0..98).for_each(|_| fanview::branch::log(format_args!("{:300}", "a line")))
            }
            "many retries" if fanview::branch::attempt() < 99 => anyhow::bail!("429"),
            _ => {}
        }
        Ok(())
    })
    .await?;
    Ok(())
}

/// `program` is a shape, an entry and a size, with commas between.
pub async fn run(program: &str) {
    use futures::StreamExt;
    let [shape, entry, events] = program.split(',').collect::<Vec<_>>()[..] else { unreachable!() };
    let work = work(shape, events.parse().unwrap());
    match entry {
        "unwatched" => work.await.unwrap(),
        "capture" => drop(fanview::Snapshot::new(&fanview::capture(work).await.1).text()),
        "observe" => {
            let (work, events) = fanview::observe(work);
            futures::join!(work, events.count()).0.unwrap();
        }
        "record" => fanview::watch(work).record("/dev/null").quiet().await.unwrap(),
        _ => fanview::watch(work).await.unwrap(),
    }
}

/// The time and the peak MiB of a line of shell, which gets half a minute.
#[allow(clippy::zombie_processes, reason = "`wait4` reaps it")]
fn measure(folder: &Path, line: &str) -> (Duration, f64) {
    let mut shell = Command::new("timeout");
    shell.args(["30", "sh", "-c", line]).current_dir(folder).env("XDG_STATE_HOME", folder);
    shell
        .env("RUST_BACKTRACE", "0")
        .env("F", FANVIEW)
        .env("BENCH", std::env::current_exe().unwrap());
    let (began, child) =
        (Instant::now(), shell.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    // SAFETY: all zeroes is a valid `rusage`, and both pointers are to live locals.
    let (status, usage) = unsafe {
        let (mut status, mut usage) = (0, std::mem::zeroed::<libc::rusage>());
        libc::wait4(child.id() as i32, &raw mut status, 0, &raw mut usage);
        (libc::WEXITSTATUS(status), usage)
    };
    assert!(status == 0 || status == 124 || line.ends_with("false"), "{line} exited with {status}");
    (began.elapsed(), usage.ru_maxrss as f64 / 1024.0)
}

fn show(what: &str, [(small, _), (usual, memory), (large, most)]: [(Duration, f64); 3]) {
    println!(
        "  {what:<34}{small:>7.0?}{usual:>7.0?}{:>6} ms{:>6.1}x{most:>6.0} MiB{:>6.1}x",
        large.as_millis(),
        large.div_duration_f64(usual),
        most / memory
    );
}

/// `ONLY` in the environment picks shapes by name.
fn wanted(shape: &str) -> bool {
    std::env::var("ONLY").map_or(true, |only| only.split(',').any(|part| shape.contains(part)))
}

pub fn commands(folder: &Path) {
    for shape in LOGS.into_iter().filter(|shape| wanted(shape)) {
        let by_size = SIZES.map(|events| {
            write_log(&folder.join("log"), shape, events).unwrap();
            COMMANDS.map(|(_, arguments)| measure(folder, &format!("$F {arguments}")))
        });
        for (index, (name, _)) in COMMANDS.iter().enumerate() {
            show(&format!("{shape}, {name}"), by_size.map(|all| all[index]));
        }
    }
    for (shape, line) in JOBS.into_iter().filter(|(shape, _)| wanted(shape)) {
        let run = |size: usize| measure(folder, &format!("seq {} | {line}", size / 500));
        show(&format!("{shape}, run"), SIZES.map(run));
    }
}

pub fn library(folder: &Path) {
    for shape in PROGRAMS.into_iter().filter(|shape| wanted(shape)) {
        for entry in ENTRIES {
            let run = |events| {
                measure(folder, &format!("BENCH_PROGRAM='shape {shape},{entry},{events}' $BENCH"))
            };
            show(&format!("{shape}, {entry}"), SIZES.map(run));
        }
    }
}
