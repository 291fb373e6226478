//! `fanview watch`

use std::ffi::OsString;
use std::io::{self, ErrorKind, IsTerminal};
use std::net::Ipv4Addr;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus};
use std::sync::{Arc, OnceLock, mpsc};

use parking_lot::Mutex;
use rustix::process::Signal;
use tokio::net::TcpListener;

use super::failure::{Failure, Outcome, tell};
use super::recordings;
use super::run::name_of;
use crate::event::{EVENTS_VARIABLE, Id, Sink};
use crate::follow::{Command, Ended, Follower, Prepared, TICK};
use crate::import::receiver::serve;
use crate::live::{Host, leave_screen};
use crate::report::printable;
use crate::shell::{describe_exit, keep_exit_statuses};
use crate::terminal::die_of;
use crate::{CancellationToken, WatchError, WatchOptions};

pub(super) const EXAMPLES: &str = "\
Examples:
  fanview watch -- make -j8
  fanview watch -- python eval.py
  fanview report                      why the latest run took as long as it did";

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";

#[derive(clap::Args)]
pub(super) struct Args {
    /// The command, with its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    watch: WatchOptions,
    /// Keep no recording
    #[arg(long, conflicts_with = "record")]
    no_record: bool,
}

/// What the dashboard, the signals and the threads that follow the command share.
#[derive(Default)]
struct Watching {
    preamble: String,
    record: Option<PathBuf>,
    has_dashboard: OnceLock<bool>,
    command: OnceLock<Command>,
    /// Present while the command runs.
    follower: Mutex<Option<Follower>>,
    /// The command's exit status, or why it could not be started.
    ending: OnceLock<io::Result<ExitStatus>>,
    warning: OnceLock<String>,
}

pub(super) fn run(args: Args) -> Outcome {
    let Args { command, watch: mut options, no_record } = args;
    let folder = (!no_record).then(recordings::create_folder).transpose().unwrap_or_else(|error| {
        tell("warning", &format!("cannot keep the run among the recent ones: {error}"));
        None
    });
    let recent =
        folder.as_ref().map(|folder| folder.join(format!("{}.jsonl", recordings::new_name())));
    let link = options.record.clone().zip(recent.clone());
    options.record = options.record.or(recent);
    let watching = Arc::new(Watching {
        preamble: recordings::watched_preamble(&command),
        record: options.record.clone(),
        ..Watching::default()
    });
    let (stdout_is_terminal, quit) = (io::stdout().is_terminal(), CancellationToken::new());
    let scratch = tempfile::Builder::new().prefix("fanview-").tempdir()?;
    keep_exit_statuses();
    let work = async {
        link.inspect(|(record, name)| recordings::link(record, name));
        let Some(program) = crate::branch::current() else { return Ok(()) };
        let followed = watching
            .follow(&command, stdout_is_terminal, scratch.path(), program.sink(), &quit)
            .await;
        match watching.ending.get_or_init(|| followed) {
            Ok(status) if status.success() => Ok(()),
            Ok(status) => Err(describe_exit(*status)),
            Err(error) => Err(error.to_string()),
        }
    };
    let watched = crate::watch(work)
        .name(name_of(&command))
        .options(options)
        .cancel_on_quit(quit.clone())
        .hosted_by(watching.clone());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(watched);
    runtime.shutdown_background();
    drop(scratch);
    folder.inspect(|folder| recordings::prune(folder));
    watching.warning.get().inspect(|warning| tell("warning", warning));
    match (watching.ending.get(), result) {
        (Some(Ok(status)), result) => {
            if let Err(error @ WatchError::Record { .. }) = result {
                tell("error", &error.to_string());
            }
            // If a signal killed the command, die of the same signal. A shell stops its loop or script only
            // when a command really dies of the signal, and not when it exits with 128 plus its number.
            status.signal().into_iter().for_each(die_of);
            Ok(ExitCode::from(status.code().unwrap_or(128 + status.signal().unwrap_or(0)) as u8))
        }
        (Some(Err(error)), _) => {
            tell("error", &format!("cannot start {}: {error}", command[0].display()));
            // These are the statuses that a shell would give.
            Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }))
        }
        (None, Err(error @ WatchError::Interrupted { .. })) => Ok(error.exit_code()),
        (None, result) => {
            Err(Failure::Output(result.err().map(|error| error.to_string()).unwrap_or_default()))
        }
    }
}

/// Kills the command if the user quits again before it has exited.
struct Impatience<'a>(&'a Watching);

impl Drop for Impatience<'_> {
    fn drop(&mut self) {
        self.0.command.get().inspect(|command| command.signal(Signal::KILL));
        self.0.stop_following(None);
    }
}

impl Watching {
    async fn follow(
        self: &Arc<Self>,
        words: &[OsString],
        stdout_is_terminal: bool,
        scratch: &Path,
        sink: &Sink,
        quit: &CancellationToken,
    ) -> io::Result<ExitStatus> {
        let (mut command, events) = (std::process::Command::new(&words[0]), scratch.join("events"));
        std::fs::File::create(&events)?;
        command.args(&words[1..]).env(EVENTS_VARIABLE, &events);
        let listener = offer_receiver(&mut command).await;
        let prepared = Prepared::new();
        if let Some(obstacle) = prepared.obstacle() {
            tell(
                "warning",
                &format!(
                    "cannot follow the command's processes: {obstacle}. Its own events and spans are still shown"
                ),
            );
        }
        let (started, terminals) =
            (sink.now(), (self.has_dashboard.get() == Some(&true)).then_some(stdout_is_terminal));
        let started_command = Command::start(command, terminals)?;
        let (command, _impatience) =
            (self.command.get_or_init(|| started_command), Impatience(self));
        *self.follower.lock() =
            Some(prepared.follow(sink.clone(), command.id(), &name_of(words), started, events));

        let (watching, (_running, stopped)) = (self.clone(), mpsc::channel::<()>());
        std::thread::Builder::new().name("fanview-follow".into()).spawn(move || {
            while stopped.recv_timeout(TICK.into()) == Err(mpsc::RecvTimeoutError::Timeout) {
                watching.command.get().inspect(|command| command.tick());
                watching.follower.lock().as_mut().map(Follower::tick);
            }
        })?;
        let watching = self.clone();
        let waiting =
            tokio::task::spawn_blocking(move || watching.command.wait().wait(leave_screen));
        let receiving = async {
            if let Some(listener) = listener {
                serve(listener, sink.clone(), &|sender, spans| {
                    _ = self.follower.lock().as_mut().map(|it| it.take_spans(sender.port(), spans))
                })
                .await;
            }
        };
        let interrupting = async {
            quit.cancelled().await;
            command.signal(Signal::INT);
        };
        let ended = tokio::select! {
            ended = waiting => ended??,
            (.., never) = futures::future::join3(receiving, interrupting, std::future::pending()) => never,
        };
        self.stop_following(Some(&ended));
        Ok(ended.status)
    }

    fn stop_following(&self, ended: Option<&Ended>) {
        let follower = self.follower.lock().take();
        let warning = follower.and_then(|it| {
            it.end(ended.map(|it| it.status), ended.map(|it| it.cpu).unwrap_or_default())
        });
        warning.map(|warning| self.warning.set(warning));
    }
}

/// Points the command's OpenTelemetry SDK at a receiver on loopback, unless the user has set an endpoint.
async fn offer_receiver(command: &mut std::process::Command) -> Option<TcpListener> {
    let is_set = |name: &str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    if is_set(ENDPOINT) || is_set("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") {
        return None;
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.ok()?;
    command.env(ENDPOINT, format!("http://{}", listener.local_addr().ok()?));
    let defaults =
        [("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf"), ("OTEL_BSP_SCHEDULE_DELAY", "200")];
    command.envs(defaults.into_iter().filter(|(name, _)| !is_set(name)));
    Some(listener)
}

impl Host for Watching {
    fn preamble(&self) -> &str {
        &self.preamble
    }

    fn opened(&self, dashboard: bool) -> io::Result<()> {
        self.has_dashboard.set(dashboard).ok();
        Ok(())
    }

    fn takes_signal(&self, signal: i32) -> bool {
        self.ending.get().is_none()
            && self.command.get().inspect(|command| command.pass_on(signal)).is_some()
    }

    fn inspect(&self, branch: &Id) -> Vec<String> {
        let pid = self.follower.lock().as_ref().and_then(|it| it.process_of(branch.number()?));
        pid.map(crate::process::inspect).unwrap_or_default()
    }

    fn suspend(&self, suspended: bool) {
        self.command.get().inspect(|command| command.suspend(suspended));
    }

    fn closed(&self, _: bool) -> Option<String> {
        let path = printable(&self.record.as_ref()?.display().to_string(), usize::MAX);
        Some(format!("Recorded to {path}; `fanview report` says why it took this long"))
    }
}
