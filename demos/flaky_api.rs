//! HTTP calls to a server with a quota, which the automatic limit finds.
//!
//! The calls and the quota are real. They go to a server that the demo starts on loopback, which
//! answers 429 beyond twelve requests at once. Its delays and its other faults are simulated.

pub(crate) mod support;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fanview::{Retry, branch};
use http_body_util::{BodyExt, Empty, Full};
use hyper::body::Bytes;
use hyper::{Request, Response, StatusCode};
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioIo};
use support::Demo;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

pub(crate) const ABOUT: &str = "real HTTP calls find a server's quota; its delays are simulated";

const QUOTA: usize = 12;

/// Answers `/users/N`. A few users fail the first time, and one hangs.
async fn answer(demo: &Demo, quota: &Semaphore, user: u64, visit: u64) -> Response<Full<Bytes>> {
    let place = quota.try_acquire();
    let (seconds, status) = match (user, visit) {
        _ if place.is_err() => (0.02, StatusCode::TOO_MANY_REQUESTS),
        (71, 1) => (600.0, StatusCode::OK),
        (33 | 104, 1) => (0.3, StatusCode::INTERNAL_SERVER_ERROR),
        _ => (0.5 + 0.6 * fastrand::Rng::with_seed(user).f64(), StatusCode::OK),
    };
    demo.simulate(seconds).await;
    let mut response = Response::new(Full::from(format!("{{\"id\":{user}}}")));
    *response.status_mut() = status;
    response
}

async fn serve(listener: TcpListener, demo: Demo) {
    let shared = Arc::new((demo, Semaphore::new(QUOTA), Mutex::new(HashMap::new())));
    while let Ok((stream, _)) = listener.accept().await {
        let shared = shared.clone();
        tokio::spawn(async move {
            let (demo, quota, visits) = &*shared;
            let service = hyper::service::service_fn(|request: Request<_>| async move {
                let user =
                    request.uri().path().trim_start_matches("/users/").parse::<u16>()?.into();
                let visit = *visits
                    .lock()
                    .expect("no holder panics")
                    .entry(user)
                    .and_modify(|visit| *visit += 1)
                    .or_insert(1);
                anyhow::Ok(answer(demo, quota, user, visit).await)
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
    let calls = fanview::fan_out(1..=160)
        .name("fetch")
        .label(|user| format!("GET /users/{user}"))
        .auto_limit(64)
        .retry(Retry::exponential(4).backoff(demo.scaled(0.6)))
        // At a high --speed, the timeout must still leave time for a real request.
        .timeout(demo.scaled(3.0).max(Duration::from_millis(250)))
        .run(async |user| {
            let response = client.get(format!("http://{server}/users/{user}").parse()?).await?;
            anyhow::ensure!(response.status().is_success(), "HTTP {}", response.status());
            let body = response.into_body().collect().await?.to_bytes();
            branch::count("bytes", body.len());
            Ok(body)
        });
    fanview::watch(calls).name("flaky api (simulated delays)").options(demo.watch).await?;
    Ok(())
}

fn main() -> std::process::ExitCode {
    support::main(ABOUT, run)
}
