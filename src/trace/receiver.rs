//! An OTLP/HTTP receiver.

use std::convert::Infallible;
use std::io::Read;
use std::time::Duration;

use futures::StreamExt;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderName, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use super::{otlp, protobuf};
use crate::event::{Event, Kind, Sink, Span};

const MOST_BYTES: usize = 64 << 20;
/// Bodies are read side by side up to this size in all, which bounds the memory.
const MOST_BYTES_AT_ONCE: usize = 4 * MOST_BYTES;
const MOST_CONNECTIONS: usize = 900;
const PATIENCE: Duration = Duration::from_secs(30);
const JSON: &str = "application/json";
const PROTOBUF: &str = "application/x-protobuf";

type Refusal = (StatusCode, String);

/// Runs until it is dropped. Connections live inside it, so none is answered after that.
pub(crate) async fn serve(listener: TcpListener, sink: Sink) {
    let (sink, room) = (&sink, &Semaphore::new(MOST_BYTES_AT_ONCE));
    let connections = futures::stream::poll_fn(|cx| listener.poll_accept(cx).map(Some));
    let talk = async |accepted: std::io::Result<_>| {
        // Out of descriptors, most likely. Some will come free.
        let Ok((stream, _)) = accepted else {
            return tokio::time::sleep(Duration::from_millis(100)).await;
        };
        let service = hyper::service::service_fn(|request| answer(request, sink, room));
        let mut server = hyper::server::conn::http1::Builder::new();
        server
            .timer(TokioTimer::new())
            .header_read_timeout(PATIENCE)
            .serve_connection(TokioIo::new(stream), service)
            .await
            .ok();
    };
    connections.for_each_concurrent(MOST_CONNECTIONS, talk).await;
}

fn header(request: &Request<Incoming>, name: HeaderName) -> String {
    let value =
        request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    value.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

async fn answer(
    request: Request<Incoming>,
    sink: &Sink,
    room: &Semaphore,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let is_protobuf = header(&request, CONTENT_TYPE) == PROTOBUF;
    let (status, body) = match (receive(request, room).await, is_protobuf) {
        (Ok(spans), _) => {
            // Queued before the reply, and the queue is written out before the program ends.
            let t = sink.now();
            sink.emit_all(spans.into_iter().map(|span| Event { t, kind: Kind::Span(span.into()) }));
            (StatusCode::OK, if is_protobuf { Vec::new() } else { b"{}".into() })
        }
        (Err((status, why)), true) => (status, protobuf::error_reply(&why)),
        (Err((status, why)), false) => {
            (status, serde_json::json!({"message": why}).to_string().into())
        }
    };
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(if is_protobuf { PROTOBUF } else { JSON }));
    Ok(response)
}

async fn receive(request: Request<Incoming>, room: &Semaphore) -> Result<Vec<Span>, Refusal> {
    let (kind, encoding) = (header(&request, CONTENT_TYPE), header(&request, CONTENT_ENCODING));
    let bad = |why: String| (StatusCode::BAD_REQUEST, why);
    let too_large = || {
        (
            StatusCode::PAYLOAD_TOO_LARGE,
            "the body is over 64 MiB unpacked. Send smaller batches".into(),
        )
    };
    let size = request.body().size_hint().upper().map_or(MOST_BYTES, |size| size as usize);
    if request.uri().path() != "/v1/traces" {
        return Err((StatusCode::NOT_FOUND, "only /v1/traces is served".into()));
    } else if request.method() != Method::POST {
        return Err((StatusCode::METHOD_NOT_ALLOWED, "spans are sent with POST".into()));
    } else if ![JSON, PROTOBUF].contains(&&*kind) || !["", "identity", "gzip"].contains(&&*encoding)
    {
        return Err((
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            format!("send {PROTOBUF} or {JSON}, plain or with gzip"),
        ));
    } else if size > MOST_BYTES {
        return Err(too_large());
    }

    let read = async {
        let _room = room.acquire_many(size as u32).await;
        Limited::new(request.into_body(), MOST_BYTES).collect().await
    };
    let mut body = match tokio::time::timeout(PATIENCE, read).await {
        Ok(Ok(body)) => body.to_bytes(),
        Ok(Err(error)) if error.is::<LengthLimitError>() => return Err(too_large()),
        Ok(Err(error)) => return Err(bad(error.to_string())),
        Err(_) => return Err((StatusCode::SERVICE_UNAVAILABLE, "the body took too long".into())),
    };
    if encoding == "gzip" {
        let mut unpacked = Vec::new();
        let mut limited = flate2::read::MultiGzDecoder::new(&body[..]).take(MOST_BYTES as u64 + 1);
        if limited.read_to_end(&mut unpacked).map_err(|error| bad(format!("bad gzip: {error}")))?
            > MOST_BYTES
        {
            return Err(too_large());
        }
        body = unpacked.into();
    }

    let mut spans = Vec::new();
    let mut keep = |mut span: Span| {
        // A trace's id marks a span as having another machine's clock, so none may lack it.
        span.trace.push_str(if span.trace.is_empty() { "0" } else { "" });
        for id in [&mut span.trace, &mut span.id, &mut span.parent] {
            if id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
                id.make_ascii_lowercase();
            }
        }
        // A line of the recording has a limit, which no one span may come near.
        for text in
            [&mut span.trace, &mut span.id, &mut span.parent, &mut span.name, &mut span.worker]
                .into_iter()
                .chain(&mut span.error)
        {
            text.truncate(text.floor_char_boundary(4096));
        }
        spans.push(span);
    };
    let fault = match String::from_utf8_lossy(if kind == JSON { &body } else { b"" }) {
        _ if kind == PROTOBUF => {
            protobuf::read(&body, &mut keep).err().map(|error| error.to_string())
        }
        text if text.trim_start().starts_with('{') => {
            otlp::read(&text, &mut |span| span.into_iter().for_each(&mut keep))
        }
        _ => Some("the body is not a JSON object".into()),
    };
    fault.map_or(Ok(spans), |fault| Err(bad(fault)))
}
