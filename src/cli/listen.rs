//! `fanview listen`

use std::convert::Infallible;
use std::io::{self, ErrorKind, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::process::ExitCode;

use super::failure::{Failure, Outcome};
use crate::event::{Event, Kind, Span};
use crate::import::receiver::serve;
use crate::{WatchError, WatchOptions};

pub(super) const EXAMPLES: &str = "\
Examples:
  fanview listen --record spans.jsonl
  OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318 my-program    # in another terminal";

#[derive(clap::Args)]
pub(super) struct Args {
    /// The port, or 0 for any that is free
    #[arg(long, default_value_t = 4318)]
    port: u16,
    /// The address to listen on. Anyone who can reach it can send spans
    #[arg(long, value_name = "ADDRESS", default_value_t = Ipv4Addr::LOCALHOST.into())]
    bind: IpAddr,
    #[command(flatten)]
    watch: WatchOptions,
}

pub(super) fn run(args: Args) -> Outcome {
    let wanted = SocketAddr::new(args.bind, args.port);
    let listener = TcpListener::bind(wanted).map_err(|error| {
        Failure::Input(match error.kind() {
            ErrorKind::AddrInUse => format!("port {} is in use, perhaps by a collector or another fanview. Stop that, or give --port", args.port),
            _ => format!("cannot listen on {wanted}: {error}"),
        })
    })?;
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (address, listener) = (
        listener.local_addr()?,
        runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?,
    );
    let host = if address.ip().is_unspecified() {
        format!("THIS_HOST:{}", address.port())
    } else {
        address.to_string()
    };
    let greeting = format!(
        "Listening on {address}. In the programs to watch, set:\n  \
         export OTEL_EXPORTER_OTLP_ENDPOINT=http://{host} OTEL_BSP_SCHEDULE_DELAY=200\n  \
         export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf\n"
    );
    let listen = async {
        // Under the dashboard, this shows in its pane.
        io::stderr().write_all(greeting.as_bytes()).ok();
        if let Some(program) = crate::branch::current() {
            let sink = program.sink();
            // Spans are queued before the reply, and the queue is written out before the program ends.
            let deliver = |_, spans: Vec<Span>| {
                let t = sink.now();
                sink.emit_all(
                    spans.into_iter().map(|span| Event { t, kind: Kind::Span(span.into()) }),
                );
            };
            serve(listener, sink.clone(), &deliver).await;
        }
        Ok::<_, Infallible>(())
    };
    match runtime.block_on(crate::watch(listen).name("listen").options(args.watch)) {
        Ok(()) => Ok(ExitCode::SUCCESS),
        Err(error @ WatchError::Interrupted { .. }) => Ok(error.exit_code()),
        Err(error) => Err(Failure::Output(error.to_string())),
    }
}
