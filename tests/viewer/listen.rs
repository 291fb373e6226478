//! `fanview listen`, on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::figures::assert_like;
use crate::pty::Pty;
use crate::support::{FANVIEW, assert_has, fanview, report_json, run_command, shell, text_of};
use crate::traces::{REQUEST, Span, otlp, otlp_span, request_figures};

const JSON: &str = "Content-Type: application/json; charset=utf-8";

struct Listener {
    process: Child,
    address: String,
    folder: tempfile::TempDir,
}

fn address_in(greeting: &str) -> String {
    greeting.split_once("Listening on ").unwrap().1.split_once(". ").unwrap().0.into()
}

impl Listener {
    fn start(flags: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut command = Command::new(FANVIEW);
        let mut process = command
            .arg("listen")
            .args(flags)
            .arg("--record")
            .arg(folder.path().join("log"))
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let address = address_in(
            &BufReader::new(process.stderr.take().unwrap()).lines().next().unwrap().unwrap(),
        );
        Self { process, address, folder }
    }

    /// Presses Ctrl-C, and returns the figures of the recording.
    fn stop(mut self) -> Value {
        shell(&format!("kill -s INT {}", self.process.id()));
        assert_eq!(self.process.wait().unwrap().code(), Some(130));
        report_json(self.folder.path().join("log"))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.process.kill().ok();
    }
}

fn send(address: &str, request: &str, headers: &str, body: &[u8]) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    let length = if headers.contains("Content-Length") {
        String::new()
    } else {
        format!("Content-Length: {}\r\n", body.len())
    };
    stream
        .write_all(
            &[
                format!("{request} HTTP/1.1\r\nConnection: close\r\n{length}{headers}\r\n\r\n")
                    .as_bytes(),
                body,
            ]
            .concat(),
        )
        .unwrap();
    let mut reply = Vec::new();
    stream.read_to_end(&mut reply).ok();
    String::from_utf8_lossy(&reply).into()
}

fn post(address: &str, headers: &str, body: &[u8]) -> String {
    send(address, "POST /v1/traces", headers, body)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn late_parents_and_repeats_come_out_right_and_all_that_was_acknowledged_is_recorded() {
    let listener = Listener::start(&["--port", "0"]);
    assert!(listener.address.starts_with("127.0.0.1:"));
    for span in REQUEST.iter().rev() {
        let body = otlp([otlp_span(span)]).to_string();
        assert_has(
            &post(&listener.address, JSON, body.as_bytes()),
            &["200 OK", "application/json", "\r\n\r\n{}"],
        );
        assert_has(
            &post(
                &listener.address,
                &format!("{JSON}\r\nContent-Encoding: gzip"),
                &gzip(body.as_bytes()),
            ),
            &["200 OK"],
        );
    }
    assert_like(&request_figures(), &listener.stop(), "");
}

#[test]
fn bad_requests_get_the_specifications_replies_and_disturb_nothing() {
    let listener = Listener::start(&["--port", "0"]);
    let (address, good) = (&listener.address, otlp(REQUEST.iter().map(otlp_span)).to_string());
    let stall = |_| {
        let mut stream = TcpStream::connect(address).unwrap();
        write!(stream, "POST /v1/traces HTTP/1.1\r\n{JSON}\r\nContent-Length: 60000000\r\n\r\n{{")
            .unwrap();
        stream
    };
    let _stalled: Vec<_> = (0..8).map(stall).collect();
    let (protobuf, gzipped) =
        ("Content-Type: application/x-protobuf", format!("{JSON}\r\nContent-Encoding: gzip"));
    let bomb = gzip(&vec![b' '; 1 << 20]).repeat(65);
    for (reply, expected) in [
        (post(address, JSON, &good.as_bytes()[..good.len() - 9]), ["400", "cut off"]),
        (post(address, protobuf, b"\x0a\x7fshort"), ["400", "application/x-protobuf"]),
        (post(address, &gzipped, b"not gzip"), ["400", "gzip"]),
        (post(address, &gzipped, &bomb), ["413", "64 MiB"]),
        (post(address, &format!("{JSON}\r\nContent-Length: 67108865"), b""), ["413", "64 MiB"]),
        (post(address, "Content-Type: text/plain", b"{}"), ["415", "application/json"]),
        (send(address, "GET /v1/traces", JSON, b""), ["405", "POST"]),
        (send(address, "POST /traces", JSON, b"{}"), ["404", "/v1/traces"]),
        (send(address, "POST /v1/logs", JSON, b"{}"), ["200", "{}"]),
        (send(address, "POST /v1/metrics", protobuf, b"any"), ["200", "application/x-protobuf"]),
        (post(address, protobuf, b""), ["200", "application/x-protobuf"]),
        (post(address, JSON, good.as_bytes()), ["200", "{}"]),
    ] {
        assert_has(&reply, &expected);
    }
    assert_like(&request_figures(), &listener.stop(), "");
}

#[test]
fn a_port_in_use_gets_a_clear_message() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let ran = fanview(&["listen", "--port", &taken.local_addr().unwrap().port().to_string()]);
    assert_eq!(ran.code, Some(2));
    assert_has(&ran.err, &["is in use", "--port"]);
}

#[test]
fn the_dashboard_says_what_to_set_and_keeps_the_selection_when_a_parent_comes_late() {
    let mut listener = Pty::fanview(&["listen", "--port", "0"]);
    let address = address_in(&listener.expect("OTEL_EXPORTER_OTLP_PROTOCOL"));
    post(&address, JSON, otlp(REQUEST[1..].iter().map(otlp_span)).to_string().as_bytes());
    listener.expect("5 of 5");
    listener.press("j");
    listener.expect("▌✓ auth");
    post(&address, JSON, otlp([otlp_span(&REQUEST[0])]).to_string().as_bytes());
    assert_has(&listener.expect("✓ request"), &["▌  ✓ auth", "1.7x"]);
    listener.press("q");
    assert_eq!(listener.finish(), 130);
}

#[test]
fn the_view_stays_on_its_spans_when_an_earlier_fan_out_arrives() {
    let mut listener = Pty::fanview(&["listen", "--port", "0"]);
    let address = address_in(&listener.expect("OTEL_EXPORTER_OTLP_PROTOCOL"));
    let send = |spans: &[Span<'_>]| {
        post(&address, JSON, otlp(spans.iter().map(otlp_span)).to_string().as_bytes());
    };
    send(&[(1, 0, "later", 5, 7), (2, 0, "later", 5, 8)]);
    listener.expect("2 of 2");
    listener.press("jk\r");
    listener.expect("▌▸ later");
    send(&[(3, 0, "earlier", 0, 2), (4, 0, "earlier", 0, 3)]);
    assert_has(&listener.expect("4 of 4"), &["▌▸ later", "▾ earlier"]);

    // By now the run is so large that a new span is only sketched into it.
    send(&(10..9990).map(|id| (id, 0, "x", id, id + 1)).collect::<Vec<_>>());
    listener.expect("9,984 of 9,984");
    send(&[(5, 0, "wanted", 9990, 9991)]);
    listener.expect("9,985 of 9,985");
    listener.press("/wanted\r\r");
    listener.expect("finished  in 1.0s");
}

#[test]
fn the_screen_says_why_a_client_was_refused_and_deflate_is_taken() {
    let mut listener = Pty::fanview(&["listen", "--port", "0"]);
    let address = address_in(&listener.expect("OTEL_EXPORTER_OTLP_PROTOCOL"));
    TcpStream::connect(&address).unwrap().write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").unwrap();
    listener.expect("it speaks gRPC");
    post(&address, &format!("{JSON}\r\nContent-Encoding: zstd"), b"x");
    listener.expect("with zstd");
    let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    write!(encoder, "{}", otlp(REQUEST.iter().map(otlp_span))).unwrap();
    post(&address, &format!("{JSON}\r\nContent-Encoding: deflate"), &encoder.finish().unwrap());
    listener.expect("✓ request");
    send(&address, "POST /v1/traces/v1/traces", JSON, b"{}");
    listener.expect("it asked for /v1/traces/v1/traces");
}

#[test]
#[ignore = "needs port 4318, and SDK_PYTHON with the OpenTelemetry SDK"]
fn the_python_sdk_reaches_it_on_its_default_settings() {
    let listener = Listener::start(&[]);
    let script =
        text_of(std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/send_spans.py"));
    let sent =
        run_command(Command::new(std::env::var("SDK_PYTHON").unwrap()).arg(script).env_clear());
    assert_eq!((sent.code, sent.err.as_str()), (Some(0), ""));
    let want = json!({
        "source": {"spans": 5}, "wall": 9, "work": 12, "retries": 1, "counters": {"input tokens": 400},
        "fan_outs": [{"name": "call", "branches": 2, "speedup": 2}],
    });
    assert_like(&want, &listener.stop(), "");
}
