//! `fanview run` and xargs with curl, against nginx and servers behind it on loopback.

use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use super::loopback::{nginx, serve, serve_with};

const FANVIEW: &str = env!("CARGO_BIN_EXE_fanview");
const USUAL: Duration = Duration::from_millis(300);
/// Starting curl takes so much CPU time that two cores would limit a much wider run.
const MOST: usize = 64;

fn take_about_usual(share: f64) {
    std::thread::sleep(USUAL.mul_f64(share * (0.5 + fastrand::f64())));
}

fn unlimited() -> u16 {
    serve_with(|| {
        take_about_usual(1.0);
        200
    })
}

fn flaky() -> u16 {
    serve_with(|| {
        let fails = fastrand::f64() < 0.1;
        take_about_usual(if fails { 0.1 } else { 1.0 });
        if fails { 500 } else { 200 }
    })
}

fn thrashing() -> u16 {
    let active = AtomicUsize::new(0);
    serve_with(move || {
        active.fetch_add(1, Ordering::SeqCst);
        for _ in 0..10 {
            take_about_usual(0.1 * (active.load(Ordering::SeqCst) as f64 / 8.0).max(1.0).powf(1.3));
        }
        active.fetch_sub(1, Ordering::SeqCst);
        200
    })
}

/// It takes 16 at once, but only 8 from the fourth second of a run to the eighth.
fn halving() -> u16 {
    let (active, began) = (AtomicUsize::new(0), Mutex::new(None));
    serve_with(move || {
        let is_halved = (4..8)
            .contains(&began.lock().unwrap().get_or_insert_with(Instant::now).elapsed().as_secs());
        let is_admitted = active.fetch_add(1, Ordering::SeqCst) < if is_halved { 8 } else { 16 };
        is_admitted.then(|| take_about_usual(1.0));
        active.fetch_sub(1, Ordering::SeqCst);
        if is_admitted { 200 } else { 503 }
    })
}

struct Kind {
    name: &'static str,
    backend: fn() -> u16,
    path: &'static str,
    items: usize,
    /// The fixed limits among which the best one is.
    limits: &'static [usize],
}

const KINDS: [Kind; 7] = [
    Kind {
        name: "limit_conn 10",
        backend: unlimited,
        path: "conn",
        items: 300,
        limits: &[10, 11, 14],
    },
    Kind {
        name: "limit_req 40 a second",
        backend: unlimited,
        path: "rate",
        items: 450,
        limits: &[13, 15, 20],
    },
    Kind {
        name: "queue of 8",
        backend: || serve(8, USUAL),
        path: "",
        items: 240,
        limits: &[10, 16],
    },
    Kind {
        name: "thrashing beyond 8",
        backend: thrashing,
        path: "",
        items: 240,
        limits: &[8, 9, 10],
    },
    Kind { name: "no limit", backend: unlimited, path: "", items: 30 * MOST, limits: &[MOST] },
    Kind {
        name: "16, halved and back",
        backend: halving,
        path: "",
        items: 600,
        limits: &[12, 16, 18],
    },
    Kind {
        name: "10% 500s, unrelated to load",
        backend: flaky,
        path: "",
        items: 30 * MOST,
        limits: &[MOST],
    },
];

/// Runs a line of shell in `folder`, and gives its seconds.
fn time(folder: &TempDir, line: &str) -> f64 {
    let (mut command, began) = (Command::new("sh"), Instant::now());
    command
        .args(["-c", line])
        .current_dir(folder)
        .env("XDG_STATE_HOME", folder.path().join("state"));
    command.env("F", FANVIEW).env("no_proxy", "*").output().unwrap();
    began.elapsed().as_secs_f64()
}

impl Kind {
    /// Each run gets servers of its own. Their address stands in a variable, so that the command stays the same.
    fn time(&self, folder: &TempDir, line: &str) -> f64 {
        let (_nginx, port) = nginx(folder.path(), (self.backend)());
        time(
            folder,
            &format!(
                "export URL=http://127.0.0.1:{port}/{}; seq {} > items; {line}",
                self.path, self.items
            ),
        )
    }

    /// The seconds, the share of attempts that failed, and the items that were lost.
    fn fanview(&self, folder: &TempDir, options: &str) -> (f64, f64, u64) {
        let seconds = self.time(folder, &format!(r#"rm -f log; $F run {options} --record log --shell -- 'exec curl -fsS "$URL"{{}}' < items"#));
        let report =
            Command::new(FANVIEW).args(["report", "--json", "log"]).current_dir(folder).output();
        let report: Value = serde_json::from_slice(&report.unwrap().stdout).unwrap();
        let (retries, lost) =
            (report["retries"].as_f64().unwrap(), report["branches"]["failed"].as_u64().unwrap());
        (seconds, (retries + lost as f64) / (retries + self.items as f64), lost)
    }

    /// Items that curl's own retries do not save are run again.
    fn xargs(&self, limit: usize) -> f64 {
        let pass = format!(
            r#"xargs -P {limit} -I @ sh -c 'curl -fsS --retry 3 "$URL"@ || echo @' < items > lost"#
        );
        self.time(
            &TempDir::new().unwrap(),
            &format!("while [ -s items ]; do {pass}; mv lost items; done"),
        )
    }

    fn compare(&self) -> [f64; 4] {
        let fixed = |&limit: &usize| {
            (limit, self.fanview(&TempDir::new().unwrap(), &format!("-j {limit} --retries 11")))
        };
        let whole = self.limits.iter().map(fixed).filter(|(_, run)| run.2 == 0);
        let (limit, (best, ..)) = whole.min_by(|a, b| a.1.0.total_cmp(&b.1.0)).unwrap();
        let folder = TempDir::new().unwrap();
        let [first, second] =
            [(); 2].map(|()| self.fanview(&folder, &format!("--max-jobs {MOST} --retries 5")));
        let ratios =
            [first.0, second.0, self.xargs(4), self.xargs(64)].map(|seconds| seconds / best);
        println!(
            "{:32}{limit:5} {:6.2}x {:4.1}% {:6.2}x {:4.1}% {:12.2}x {:12.2}x {:6}",
            self.name,
            ratios[0],
            100.0 * first.1,
            ratios[1],
            100.0 * second.1,
            ratios[2],
            ratios[3],
            first.2 + second.2
        );
        ratios
    }
}

/// Prints a row for each kind that is `wanted`, and returns its wall times as multiples of the best fixed limit's.
pub fn compare(wanted: &dyn Fn(&str) -> bool) -> Vec<[f64; 4]> {
    println!(
        "{:32} best       -j auto   again, auto    xargs -P 4   xargs -P 64   lost",
        "behind nginx"
    );
    KINDS.iter().filter(|kind| wanted(&format!("real: {}", kind.name))).map(Kind::compare).collect()
}

/// Uneven sleeps, as listed and then longest first, beside the time that no order could beat.
pub fn compare_orders() {
    const LIMIT: usize = 8;
    let lengths = super::servers::Lengths::Exponential.of(64, 0.8, 3);
    let bound =
        lengths.iter().fold(lengths.iter().sum::<f64>() / LIMIT as f64, |bound, &it| bound.max(it));
    let (folder, items) =
        (TempDir::new().unwrap(), lengths.iter().map(f64::to_string).collect::<Vec<_>>().join(" "));
    let [first, second] = [(); 2].map(|()| {
        time(&folder, &format!("$F run -j {LIMIT} --order longest -- sleep ::: {items}")) / bound
    });
    println!(
        "--order longest: {first:.3}x the lower bound in the first run, and {second:.3}x in the second"
    );
}
