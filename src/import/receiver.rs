//! An OTLP/HTTP receiver. When it refuses a client it tells the user why, once for each reason.

use std::collections::HashSet;
use std::convert::Infallible;
use std::io::Read;
use std::net::SocketAddr;
use std::time::Duration;

use flate2::read::{MultiGzDecoder, ZlibDecoder};
use futures::StreamExt;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderName, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use super::{otlp, protobuf};
use crate::event::{Sink, Span};
use crate::log::mend_surrogates;

const MOST_BYTES: usize = 64 << 20;
/// The total size of the bodies that may be read at the same time, which bounds the memory used.
const MOST_BYTES_AT_ONCE: usize = 4 * MOST_BYTES;
/// The first bytes of each body do not count towards `MOST_BYTES_AT_ONCE`, so that large uploads can never
/// keep out one of the usual size.
const FREE_BYTES: usize = 256 << 10;
const MOST_CONNECTIONS: usize = 900;
const MOST_REASONS: usize = 20;
const PATIENCE: Duration = Duration::from_secs(30);
const JSON: &str = "application/json";
const PROTOBUF: &str = "application/x-protobuf";
const USE_HTTP: &str =
    "Set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf, or use the SDK's HTTP exporter";

type Refusal = (StatusCode, String);

/// Receives a client's address and the spans of one request, before the request is answered.
pub(crate) type Deliver<'a> = &'a dyn Fn(SocketAddr, Vec<Span>);

struct Receiver<'a> {
    /// Where the reasons for refusing clients are printed.
    sink: Sink,
    deliver: Deliver<'a>,
    /// A permit for each byte of the bodies that are being read.
    room: Semaphore,
    told: Mutex<HashSet<String>>,
}

/// Serves until the future is dropped. Connections are not spawned as tasks, so dropping it closes them too.
pub(crate) async fn serve(listener: TcpListener, sink: Sink, deliver: Deliver<'_>) {
    let receiver = Receiver {
        sink,
        deliver,
        room: Semaphore::new(MOST_BYTES_AT_ONCE),
        told: Mutex::default(),
    };
    let connections = futures::stream::poll_fn(|cx| listener.poll_accept(cx).map(Some));
    let talk = async |accepted: std::io::Result<(TcpStream, _)>| match accepted {
        Ok((stream, client)) => receiver.talk(stream, client).await,
        // The process has most likely run out of file descriptors, so wait for some to be closed.
        Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
    };
    connections.for_each_concurrent(MOST_CONNECTIONS, talk).await;
}

fn header(request: &Request<Incoming>, name: HeaderName) -> String {
    let value =
        request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    value.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

fn bad(why: impl Into<String>) -> Refusal {
    (StatusCode::BAD_REQUEST, why.into())
}

fn too_large() -> Refusal {
    (StatusCode::PAYLOAD_TOO_LARGE, "the body is over 64 MiB unpacked. Send smaller batches".into())
}

impl Receiver<'_> {
    fn tell(&self, why: &str) {
        let mut told = self.told.lock();
        if told.len() < MOST_REASONS && told.insert(why.into()) {
            self.sink.output(None, &format!("Refused a client: {why}\n"));
        }
    }

    async fn talk(&self, stream: TcpStream, client: SocketAddr) {
        let mut first = [0; 3];
        let Ok(Ok(_)) = tokio::time::timeout(PATIENCE, stream.peek(&mut first)).await else {
            return;
        };
        match &first {
            b"PRI" => return self.tell(&format!("it speaks gRPC. {USE_HTTP}")),
            [0x16, 3, _] => return self.tell("it speaks TLS. Give it an endpoint that starts with http://, and the protocol http/protobuf"),
            _ => {}
        }
        let service = hyper::service::service_fn(|request| self.answer(request, client));
        let mut server = hyper::server::conn::http1::Builder::new();
        server
            .timer(TokioTimer::new())
            .header_read_timeout(PATIENCE)
            .serve_connection(TokioIo::new(stream), service)
            .await
            .ok();
    }

    async fn answer(
        &self,
        request: Request<Incoming>,
        client: SocketAddr,
    ) -> Result<Response<Full<Bytes>>, Infallible> {
        let is_protobuf = header(&request, CONTENT_TYPE) == PROTOBUF;
        let received = self.receive(request).await.inspect_err(|(_, why)| self.tell(why));
        let (status, body) = match (received, is_protobuf) {
            (Ok(spans), _) => {
                (self.deliver)(client, spans);
                (StatusCode::OK, if is_protobuf { Vec::new() } else { b"{}".into() })
            }
            (Err((status, why)), true) => (status, protobuf::error_reply(&why)),
            (Err((status, why)), false) => {
                (status, serde_json::json!({"message": why}).to_string().into())
            }
        };
        let mut response = Response::new(Full::from(body));
        *response.status_mut() = status;
        response.headers_mut().insert(
            CONTENT_TYPE,
            HeaderValue::from_static(if is_protobuf { PROTOBUF } else { JSON }),
        );
        Ok(response)
    }

    async fn receive(&self, request: Request<Incoming>) -> Result<Vec<Span>, Refusal> {
        let (kind, encoding) = (header(&request, CONTENT_TYPE), header(&request, CONTENT_ENCODING));
        let (path, unsupported) = (request.uri().path(), StatusCode::UNSUPPORTED_MEDIA_TYPE);
        // An SDK sends metrics and logs to the same endpoint, and keeps complaining if they are refused. So
        // they are accepted and discarded.
        let is_other_signal = ["/v1/metrics", "/v1/logs"].contains(&path);
        if kind.starts_with("application/grpc") {
            return Err((unsupported, format!("it speaks gRPC. {USE_HTTP}")));
        } else if path != "/v1/traces" && !is_other_signal {
            let why = format!(
                "it asked for {path:.80}, but spans go to /v1/traces. OTEL_EXPORTER_OTLP_ENDPOINT takes no path, and OTEL_EXPORTER_OTLP_TRACES_ENDPOINT takes that one"
            );
            return Err((StatusCode::NOT_FOUND, why));
        } else if request.method() != Method::POST {
            return Err((StatusCode::METHOD_NOT_ALLOWED, "spans are sent with POST".into()));
        } else if ![JSON, PROTOBUF].contains(&&*kind) {
            return Err((unsupported, format!("it sent `{kind:.40}`. Send {PROTOBUF} or {JSON}")));
        } else if !["", "identity", "gzip", "deflate"].contains(&&*encoding) && !is_other_signal {
            return Err((
                unsupported,
                format!(
                    "it packed its spans with {encoding:.20}. Set OTEL_EXPORTER_OTLP_COMPRESSION=gzip"
                ),
            ));
        } else if request.body().size_hint().lower() > MOST_BYTES as u64 {
            return Err(too_large());
        }
        let late = |_| (StatusCode::SERVICE_UNAVAILABLE, "the body took too long".into());
        let body = tokio::time::timeout(PATIENCE, self.read(request.into_body()))
            .await
            .map_err(late)??;
        match encoding.as_str() {
            _ if is_other_signal => Ok(Vec::new()),
            "gzip" => decode(&unpack(MultiGzDecoder::new(&body[..]), &encoding)?, &kind),
            "deflate" => decode(&unpack(ZlibDecoder::new(&body[..]), &encoding)?, &kind),
            _ => decode(&body, &kind),
        }
    }

    /// Reads a body. Permits are taken as the bytes arrive, so a stalled upload holds only those for what it
    /// sent.
    async fn read(&self, mut body: Incoming) -> Result<Vec<u8>, Refusal> {
        let (mut bytes, mut held) = (Vec::new(), Vec::new());
        while let Some(frame) = body.frame().await {
            let data =
                frame.map_err(|error| bad(error.to_string()))?.into_data().unwrap_or_default();
            bytes.extend_from_slice(&data);
            if bytes.len() > MOST_BYTES {
                return Err(too_large());
            } else if bytes.len() > FREE_BYTES {
                // Status 503 makes an SDK send the batch again later.
                let busy = |_| {
                    (StatusCode::SERVICE_UNAVAILABLE, "too many large batches came at once".into())
                };
                held.push(self.room.try_acquire_many(data.len() as u32).map_err(busy)?);
            }
        }
        Ok(bytes)
    }
}

fn unpack(decoder: impl Read, encoding: &str) -> Result<Vec<u8>, Refusal> {
    let mut unpacked = Vec::new();
    let read = decoder.take(MOST_BYTES as u64 + 1).read_to_end(&mut unpacked);
    if read.map_err(|error| bad(format!("bad {encoding}: {error}")))? > MOST_BYTES {
        Err(too_large())
    } else {
        Ok(unpacked)
    }
}

fn decode(body: &[u8], kind: &str) -> Result<Vec<Span>, Refusal> {
    let mut spans = Vec::new();
    let mut keep = |mut span: Span| {
        // A line of a recording has a maximum length, so each span is cut down to stay well below it.
        for text in [
            &mut span.trace,
            &mut span.id,
            &mut span.parent,
            &mut span.name,
            &mut span.worker,
            &mut span.service,
        ] {
            text.truncate(text.floor_char_boundary(4096));
        }
        span.counters = std::mem::take(&mut span.counters)
            .into_iter()
            .filter(|(name, _)| name.len() <= 4096)
            .take(256)
            .collect();
        spans.push(span);
    };
    let fault = match String::from_utf8_lossy(if kind == JSON { body } else { b"" }) {
        _ if kind == PROTOBUF => {
            protobuf::read(body, &mut keep).err().map(|error| error.to_string())
        }
        text if text.trim_start().starts_with('{') => {
            otlp::read(&mend_surrogates(&text), &mut |span| span.into_iter().for_each(&mut keep))
        }
        _ => Some("the body is not a JSON object".into()),
    };
    fault.map_or(Ok(spans), |fault| Err(bad(fault)))
}
