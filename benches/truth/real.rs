//! Real commands under `fanview run`, against locks, cores and servers on loopback.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::verdict::{FANVIEW, Settings, Verdict, Workload, report};

/// Ends a helper process when it is dropped.
struct Helper(Child);

impl Helper {
    fn start(line: &str) -> Self {
        let mut command = Command::new("sh");
        Self(command.args(["-c", &format!("exec {line}")]).stderr(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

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

/// A server on loopback at which each of so many workers takes this long. Returns its port.
fn serve(workers: usize, length: Duration) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let (sender, queue) = mpsc::channel::<TcpStream>();
    let queue = Arc::new(Mutex::new(queue));
    for queue in std::iter::repeat_n(queue, workers) {
        std::thread::spawn(move || {
            while let Ok(mut client) = { queue.lock().unwrap().recv() } {
                let _request = client.read(&mut [0; 4096]);
                std::thread::sleep(length);
                client.write_all(b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n").ok();
            }
        });
    }
    std::thread::spawn(move || listener.incoming().flatten().try_for_each(|it| sender.send(it)));
    port
}

/// nginx in front of a server that takes 450 ms, with `/rate` and `/conn` limited. Returns its port too.
fn nginx(folder: &Path) -> (Helper, u16) {
    let backend = serve(128, Duration::from_millis(450));
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|it| format!("{it}_temp_path temp;"))
        .concat();
    let configuration = format!(
        "daemon off; master_process off; pid pid; events {{}}
        http {{
            access_log off; {temporary}
            limit_req_zone $server_port zone=rate:1m rate=40r/s; limit_req_status 429;
            limit_conn_zone $server_port zone=conn:1m;
            server {{
                listen 127.0.0.1:{port};
                location /rate {{ limit_req zone=rate burst=40 nodelay; proxy_pass http://127.0.0.1:{backend}; }}
                location /conn {{ limit_conn conn 10; proxy_pass http://127.0.0.1:{backend}; }}
            }}
        }}"
    );
    std::fs::write(folder.join("nginx.conf"), configuration).unwrap();
    let helper = Helper::start(&format!(
        "env PATH=\"$PATH:/usr/sbin\" nginx -e stderr -p {} -c nginx.conf",
        folder.display()
    ));
    let began = Instant::now();
    while TcpStream::connect(("127.0.0.1", port)).is_err() {
        assert!(began.elapsed() < Duration::from_secs(5), "nginx did not start. Is it installed?");
        std::thread::sleep(Duration::from_millis(20));
    }
    (helper, port)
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
    let (_nginx, port) = nginx(folder.path());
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
