//! Real servers on loopback.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

/// Ends a helper process when it is dropped.
pub struct Helper(Child);

impl Helper {
    pub fn start(line: &str) -> Self {
        let mut command = Command::new("sh");
        Self(command.args(["-c", &format!("exec {line}")]).stderr(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

/// A server on loopback that answers each request on a thread of its own, with the status that `work` returns.
pub fn serve_with(work: impl Fn() -> u16 + Send + Sync + 'static) -> u16 {
    let (listener, work) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(work));
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for (client, work) in listener.incoming().flatten().zip(std::iter::repeat(work)) {
            std::thread::spawn(move || answer(client, &*work));
        }
    });
    port
}

/// One at which each of so many workers takes this long, in the order of arrival. Both return the port.
pub fn serve(workers: usize, length: Duration) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let (sender, queue) = mpsc::channel::<TcpStream>();
    let queue = Arc::new(Mutex::new(queue));
    for queue in std::iter::repeat_n(queue, workers) {
        std::thread::spawn(move || {
            while let Ok(client) = { queue.lock().unwrap().recv() } {
                answer(client, &|| {
                    std::thread::sleep(length);
                    200
                });
            }
        });
    }
    std::thread::spawn(move || listener.incoming().flatten().try_for_each(|it| sender.send(it)));
    port
}

fn answer(mut client: TcpStream, work: &impl Fn() -> u16) {
    let _request = client.read(&mut [0; 4096]);
    client.write_all(format!("HTTP/1.0 {} -\r\nContent-Length: 0\r\n\r\n", work()).as_bytes()).ok();
}

/// nginx in front of the server at the port `backend`, with `/rate` and `/conn` limited. Returns its port too.
pub fn nginx(folder: &Path, backend: u16) -> (Helper, u16) {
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
                location / {{ proxy_pass http://127.0.0.1:{backend}; }}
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
