//! Real commands under `fanview run`, against locks, cores and servers on loopback.

use std::process::Command;
use std::time::Duration;

use serde_json::Value;

use super::loopback::{Helper, nginx, serve};
use super::verdict::{FANVIEW, Settings, Verdict, Workload, report};

struct Commands<'a> {
    /// What comes before `fanview`.
    wrapper: &'a str,
    items: usize,
    arguments: String,
    folder: tempfile::TempDir,
    runs: usize,
}

impl Workload for Commands<'_> {
    fn run(&mut self, Settings { limit, .. }: Settings, remembers: bool) -> Value {
        self.runs += 1;
        let Self { wrapper, items, arguments, folder, runs } = self;
        let line = format!(
            "rm -f seen-*; seq {items} | {wrapper} {FANVIEW} run -j {limit} --record {runs}.jsonl {arguments}"
        );
        let state =
            folder.path().join(if remembers { "state".into() } else { format!("state-{runs}") });
        let mut command = Command::new("sh");
        command
            .args(["-c", &line])
            .current_dir(&folder)
            .env("XDG_STATE_HOME", state)
            .output()
            .unwrap();
        // A server's quota fills up again.
        std::thread::sleep(Duration::from_millis(if arguments.contains("curl") {
            1000
        } else {
            0
        }));
        report(&folder.path().join(format!("{runs}.jsonl")), None)
    }

    fn can_reorder(&self) -> bool {
        false
    }
}

/// Gives `tell` the verdict on each kind whose name is `wanted`.
pub fn verdicts(wanted: &dyn Fn(&str) -> bool, tell: &mut dyn FnMut(Verdict)) {
    const SPIN: &str = "sh -c 'while :; do :; done'";
    const AWK: &str = "awk \"BEGIN { for (i = 0; i < 3e6; i++) n += i }\"";
    let (folder, cores) =
        (tempfile::tempdir().unwrap(), std::thread::available_parallelism().unwrap().get());
    let script = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), text).unwrap();
        format!("-- sh {}", folder.path().join(name).display())
    };
    let (computes, and_sleeps) = (
        script("computes", &format!("{AWK}; true")),
        script("sleeps", &format!("{AWK}; sleep 0.2")),
    );
    let shell = |script: &str| format!("--shell -- ': {{}}; {script}'");
    let curl = |port: u16, path: &str| {
        format!("--retries 12 -- curl -fsS --noproxy '*' http://127.0.0.1:{port}/{path}{{}}")
    };
    let flaky = "--retries 2 --backoff 0.3 --shell -- 'sleep 0.1; [ $(({} % 2)) = 0 ] || ! (set -C; : > seen-{}) 2> /dev/null'";
    let (_nginx, port) = nginx(folder.path(), serve(128, Duration::from_millis(450)));
    let busy = vec![SPIN.to_owned(); cores];
    let elsewhere = vec![format!("taskset -c {} {SPIN}", cores - 1); 4];

    let mut judge = |name: &str,
                     (wrapper, load): (&str, &[String]),
                     items,
                     arguments: &str,
                     limits: &[usize]| {
        if wanted(name) {
            let _load: Vec<_> = load.iter().map(|line| Helper::start(line)).collect();
            let (arguments, folder) = (arguments.into(), tempfile::tempdir().unwrap());
            let mut commands = Commands { wrapper, items, arguments, folder, runs: 0 };
            let is_independent = name.contains("independent") || name.contains("flaky");
            tell(Verdict::of(name, &mut commands, limits[0], &limits[1..], is_independent));
        }
    };
    let idle = ("", &[][..]);
    judge("real: independent sleeps", idle, 32, &shell("sleep 0.2"), &[4, 32]);
    judge(
        "real: independent server",
        idle,
        32,
        &curl(serve(64, Duration::from_millis(200)), ""),
        &[4, 32],
    );
    judge("real: flock", idle, 24, &shell("flock L sleep 0.1"), &[8, 2, 24]);
    judge("real: flock, one wave", idle, 16, &shell("sleep 0.3; flock L sleep 0.1"), &[16, 4]);
    judge("real: two flocks", idle, 16, "--shell -- 'flock L$(({} / 9)) sleep 0.2'", &[8, 16]);
    judge(
        "real: flock for a third",
        idle,
        36,
        &shell("sleep 0.1; flock L sleep 0.05"),
        &[12, 3, 4],
    );
    judge(
        "real: server with 2 workers",
        idle,
        96,
        &curl(serve(2, Duration::from_millis(100)), ""),
        &[32, 3, 4],
    );
    judge(
        "real: server with 6 workers",
        idle,
        120,
        &curl(serve(6, Duration::from_millis(100)), ""),
        &[24, 8],
    );
    judge("real: awk and sleep", idle, 48, &and_sleeps, &[16, 8, 48]);
    judge("real: awk and sleep, busy", ("", &busy), 48, &and_sleeps, &[16, 8, 48]);
    judge("real: awk", idle, 48, &computes, &[16, cores]);
    judge("real: awk, busy", ("", &busy), 48, &computes, &[16, cores, 48]);
    judge("real: awk, very busy", ("", &[&busy[..], &busy].concat()), 48, &computes, &[16, 48]);
    judge("real: awk, one at a time", idle, 32, &computes, &[1, cores, 8]);
    judge("real: load on another core", ("taskset -c 0", &elsewhere), 12, &and_sleeps, &[2, 4, 12]);
    judge("real: brief commands", idle, 1000, "-- echo", &[64, cores, 8]);
    judge("real: flaky with backoff", idle, 16, flaky, &[4, 16]);
    judge("real: flaky, one at a time", idle, 16, flaky, &[1, 16]);
    judge("real: nginx limit_conn 10", idle, 100, &curl(port, "conn"), &[32, 10]);
    judge("real: nginx 40 a second, at 64", idle, 300, &curl(port, "rate"), &[64, 16, 20]);
    judge("real: nginx 40 a second, at 31", idle, 300, &curl(port, "rate"), &[31, 16, 20]);
}
