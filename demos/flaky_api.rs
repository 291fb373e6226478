//! Sixty HTTP calls, eight at a time, with 429s, backoff and a timeout.
//!
//! The calls are real. They go to a server that the demo starts on loopback, whose delays and
//! faults are simulated.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fanview::demo::Demo;
use fanview::{Retry, branch};
use http_body_util::{BodyExt, Empty, Full};
use hyper::body::Bytes;
use hyper::{Request, Response, StatusCode};
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpListener;

pub(crate) const ABOUT: &str = "60 real HTTP calls with simulated 429s and a timeout";

/// Answers `/users/N`. Some users are refused once or twice, and one hangs the first time.
async fn answer(demo: &Demo, user: u64, visit: u64) -> Response<Full<Bytes>> {
    let mut random = fastrand::Rng::with_seed(user * 10 + visit);
    let refused = visit == 1 && user % 6 == 3 || visit == 2 && user % 18 == 3;
    let seconds = match (user, visit) {
        (41, 1) => 600.0,
        _ if refused => 0.2 + 0.3 * random.f64(),
        _ => 0.4 + 1.2 * random.f64(),
    };
    demo.simulate(seconds).await;
    let mut response = Response::new(Full::from(format!("{{\"id\":{user}}}")));
    if refused {
        *response.status_mut() = StatusCode::TOO_MANY_REQUESTS;
    }
    response
}

async fn serve(listener: TcpListener, demo: Demo) {
    let shared = Arc::new((demo, Mutex::new(HashMap::new())));
    while let Ok((stream, _)) = listener.accept().await {
        let shared = shared.clone();
        tokio::spawn(async move {
            let (demo, visits) = &*shared;
            let service = hyper::service::service_fn(|request: Request<_>| async move {
                let user =
                    request.uri().path().trim_start_matches("/users/").parse::<u16>()?.into();
                let visit = *visits
                    .lock()
                    .expect("no holder panics")
                    .entry(user)
                    .and_modify(|visit| *visit += 1)
                    .or_insert(1);
                anyhow::Ok(answer(demo, user, visit).await)
            });
            hyper::server::conn::http1::Builder::new()
                .serve_connection(TokioIo::new(stream), service)
                .await
        });
    }
}

pub(crate) async fn run(demo: Demo) -> anyhow::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let server = listener.local_addr()?;
    tokio::spawn(serve(listener, demo.clone()));

    let client = Client::builder(TokioExecutor::new()).build_http::<Empty<Bytes>>();
    let calls = fanview::fan_out(1..=60)
        .name("fetch")
        .label(|user| format!("GET /users/{user}"))
        .limit(8)
        .retry(Retry::exponential(4).backoff(demo.scaled(0.6)))
        // At a high --speed, the timeout must still leave time for a real request.
        .timeout(demo.scaled(4.0).max(Duration::from_millis(250)))
        .run(async |user| {
            let response = client.get(format!("http://{server}/users/{user}").parse()?).await?;
            anyhow::ensure!(response.status().is_success(), "HTTP {}", response.status());
            let body = response.into_body().collect().await?.to_bytes();
            branch::count("bytes", body.len());
            Ok(body)
        });
    fanview::watch(calls).name("flaky api (simulated faults)").options(demo.watch).await?;
    Ok(())
}

fn main() -> std::process::ExitCode {
    fanview::demo::main(ABOUT, run)
}
