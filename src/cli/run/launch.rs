//! Sets up the recording and the spool, runs the jobs under the dashboard, and cleans up.

use std::cell::Cell;
use std::future::ready;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::task::Poll;

use futures::stream::LocalBoxStream;
use futures::{Stream, StreamExt};
use parking_lot::Mutex;

use super::resuming::{Resumed, fingerprint};
use super::{Args, history, unreadable, unreadable_items};
use crate::cli::failure::{Failure, Outcome, tell};
use crate::cli::recordings;
use crate::event::Id;
use crate::live::Host;
use crate::report::{plural, printable};
use crate::shell::{
    Claim, Controls, Delivery, Earlier, Forecast, Guardian, Heading, Headroom, Identity, Item,
    Results, Rules, Runner, Spool, Template,
};
use crate::ui::Order;
use crate::{CancellationToken, WatchError, WatchOptions};

/// A run that is ready to start.
pub(super) struct Launch {
    runner: &'static Runner,
    options: WatchOptions,
    earlier: Earlier,
    heading: Heading,
    /// The run's path in the folder of recent recordings. `None` with `--no-record`, or if that folder
    /// could not be made.
    recent: Option<PathBuf>,
    /// The default recording could not be made.
    unrecorded: bool,
    drains: bool,
    /// When resuming, the locks that keep other runs from resuming the same work.
    claims: Option<Vec<Claim>>,
}

impl Launch {
    pub fn prepare(
        args: &Args,
        template: Template,
        rules: Rules,
        results: Option<Results>,
        identity: Identity,
        resumed: Option<Resumed>,
    ) -> Result<Self, Failure> {
        let (name, mut options) = (recordings::new_name(), args.watch.clone());
        let spool_in = |folder: PathBuf| {
            Spool::create(folder.join(format!("{name}.spool"))).map(|spool| (spool, folder))
        };
        let kept = (!args.no_record).then(|| recordings::create_folder().and_then(spool_in));
        let unrecorded = options.record.is_none() && matches!(kept, Some(Err(_)));
        let (spool, state) = match kept {
            Some(Ok((spool, state))) => (spool, Some(state)),
            kept => {
                if let Some(Err(error)) = kept.filter(|_| unrecorded) {
                    let place = recordings::folder().unwrap_or_default();
                    tell(
                        "error",
                        &format!(
                            "cannot record to {}: {error}. The run goes on; give --record FILE or --no-record",
                            place.display()
                        ),
                    );
                }
                (
                    spool_in(std::env::temp_dir())
                        .map_err(|error| Failure::writing(std::env::temp_dir().display(), &error))?
                        .0,
                    None,
                )
            }
        };
        let recent = state.map(|state| state.join(format!("{name}.jsonl")));
        options.record = options.record.or_else(|| recent.clone());

        // Output for a terminal is held until the dashboard closes, which would defeat `--line-buffer`. So
        // no dashboard is shown in that case.
        options.plain |= args.line_buffer && io::stdout().is_terminal();

        let delivery = Delivery::new(spool, args.buffering())?;
        let file = resumed.as_ref().and_then(|resumed| resumed.file.as_ref()?.file_name());
        let is_automatic = matches!(args.limit(), Ok((_, true)));
        let headroom = is_automatic.then(|| Headroom::new(rules.jobs, history::learned(identity)));
        let heading = Heading {
            identity,
            jobs: if headroom.is_some() { 0 } else { rules.jobs },
            words: fingerprint(args.command()),
            spool: format!("{name}.spool"),
            resumes: file.map(|name| name.to_string_lossy().into()),
            continues: resumed.as_ref().map(Resumed::lineage).unwrap_or_default(),
        };
        let (mut earlier, mut claims) = (Earlier::default(), None);
        if let Some(resumed) = resumed {
            if resumed.account.replaced_earlier {
                tell(
                    "warning",
                    "one run stopped before the end of its list, so those before it no longer count",
                );
            }
            let spools = recordings::folder().unwrap_or_default();
            earlier = (resumed.account.resume(
                &spools,
                &delivery.spool,
                delivery.stdout(),
                template.uses_number(),
            ))
            .and_then(|earlier| delivery.end_torn_line().map(|()| earlier))
            .map_err(|error| Failure::writing("standard output", &error))?;
            let succeeded = plural(earlier.count(), "job");
            tell("resuming", &format!("{}, in which {succeeded} succeeded", resumed.name));
            claims = Some(resumed.claims);
        }
        let runner = Runner {
            template,
            headroom,
            forecast: Forecast::default(),
            controls: Controls::new(Guardian::start(delivery.spool.folder(), rules.grace).ok()),
            rules,
            any_failed: false.into(),
            succeeded: Mutex::default(),
            delivery,
            results,
            cancel: CancellationToken::new(),
        };
        // The runner is leaked, because the threads that wait on processes borrow it and may outlive the
        // run.
        Ok(Self {
            runner: Box::leak(Box::new(runner)),
            options,
            earlier,
            heading,
            recent,
            unrecorded,
            drains: args.drain,
            claims,
        })
    }

    pub fn run(
        self,
        name: &str,
        items: impl Iterator<Item = io::Result<Item>> + Send + 'static,
        may_block: bool,
    ) -> Outcome {
        let Self { runner, options, mut earlier, heading, recent, unrecorded, drains, claims } =
            self;
        let (record, unread) = (options.record.clone(), OnceLock::new());
        let host = Arc::new(Jobs {
            runner,
            preamble: earlier.preamble(heading.clone()),
            is_named: record != recent,
            record: record.clone(),
            undelivered: OnceLock::new(),
        });
        let given = Cell::new(false);
        let items = stream(items, may_block)?.scan((), |(), item| {
            given.set(given.get() || item.is_ok());
            ready(item.map_err(|error| unread.set(error)).ok())
        });
        let end = futures::stream::poll_fn(|_| {
            if unread.get().is_none() {
                runner.delivery.journal.listed();
                runner.forecast.listed();
            }
            Poll::Ready(None)
        });
        let work = async {
            if let Some(record) = &record {
                let ledger =
                    recent.as_ref().map(|_| recordings::ledgers().create(&heading, &host.preamble));
                runner.delivery.journal.open(record, ledger);
                recent
                    .as_ref()
                    .filter(|_| host.is_named)
                    .inspect(|name| recordings::link(record, name));
            }
            for spool in std::mem::take(&mut earlier.spools) {
                std::fs::remove_dir_all(spool).ok();
            }
            let unsuccessful = run_with_history(runner, &heading, items.chain(end), earlier).await;
            if recent.is_some() {
                history::report_trials(&heading, &runner.succeeded.lock());
            }
            match (unsuccessful, unread.get()) {
                (_, Some(error)) => Err(unreadable_items(error)),
                (0, _) if runner.forecast.is_listed() && !runner.cancel.is_cancelled() => Ok(()),
                (0, _) => Err("it was stopped".into()),
                (unsuccessful, _) => {
                    Err(format!("{} did not succeed", plural(unsuccessful, "job")))
                }
            }
        };
        let watched = crate::watch(work)
            .name(name)
            .options(options)
            .cancel_on_quit(runner.cancel.clone())
            .hosted_by(host.clone());
        let watched = if drains { watched.drain_on_quit() } else { watched };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            // Each job takes a blocking thread, and the user can raise the job limit from the dashboard, so
            // the pool must have no limit of its own.
            .max_blocking_threads(usize::MAX >> 1)
            .thread_stack_size(256 << 10)
            .build()?;
        let result = runtime.block_on(watched);
        runtime.shutdown_background();
        runner.controls.guardian.as_ref().inspect(|guardian| guardian.dismiss());

        let spool = runner.delivery.spool.folder();
        match (&recent, host.undelivered.get()) {
            // Keep the spool unless it is empty, since a later `--resume` needs what it holds: output that
            // stdout refused, or output taken over from an earlier run for items that this run was not
            // given.
            (Some(_), undelivered) if undelivered.is_some() || claims.is_some() => {
                std::fs::remove_dir(spool).ok()
            }
            _ => std::fs::remove_dir_all(spool).ok(),
        };
        recent.as_deref().and_then(Path::parent).map(recordings::prune);
        let unnoted = runner.delivery.journal.close().inspect_err(|error| {
            let lack = "the recording lacks some successes, which --resume would repeat";
            tell("error", &format!("{lack}: {error}"));
        });
        let resumes = claims.map(drop).is_some();
        if recent.is_some() {
            let by_number = runner.template.uses_number();
            recordings::ledgers().tidy(heading.identity, by_number, &recordings::oldest_name());
        }
        match (result, host.undelivered.get(), unread.get()) {
            (Err(error @ WatchError::Interrupted { .. }), ..) => {
                runner.controls.end_left_behind(runner.rules.grace);
                Ok(error.exit_code())
            }
            (_, Some(error), ..) => match Failure::writing("standard output", error) {
                Failure::ClosedPipe if runner.any_failed.load(Ordering::Relaxed) => {
                    Ok(ExitCode::FAILURE)
                }
                failure => Err(failure),
            },
            (_, _, Some(error)) => Err(unreadable(error)),
            (Err(WatchError::Run(_)), ..) => Ok(ExitCode::FAILURE),
            (Err(error), ..) => Err(Failure::Output(error.to_string())),

            (Ok(()), ..) if resumes && !given.get() => Err(Failure::Input(
                "no items were given. --resume needs the same items again".into(),
            )),
            (Ok(()), ..) => Ok(u8::from(unrecorded || unnoted.is_err()).into()),
        }
    }
}

/// Runs the jobs while forecasting the time left from earlier runs. Afterwards, saves the automatic limit
/// for the next run. Returns how many items did not succeed.
async fn run_with_history(
    runner: &'static Runner,
    heading: &Heading,
    items: impl Stream<Item = Item>,
    earlier: Earlier,
) -> usize {
    let (identity, watcher) = (heading.identity, crate::branch::current());
    let forecasting = async {
        if let Some(program) = watcher {
            runner.keep_forecasting(program.sink(), move || history::lengths(identity)).await;
        }
        std::future::pending().await
    };
    let unsuccessful = tokio::select! {
        biased;
        unsuccessful = runner.run(items, earlier) => unsuccessful,
        never = forecasting => never,
    };
    if let Some(learned) = runner.headroom.as_ref().and_then(|it| it.limit.learned()) {
        runner.delivery.journal.learned(learned);
    }
    unsuccessful
}

/// Turns the items into a stream. Items from a file or a pipe are read on their own thread, since a
/// blocking read cannot be cancelled and would stall the whole run.
fn stream(
    items: impl Iterator<Item = io::Result<Item>> + Send + 'static,
    may_block: bool,
) -> io::Result<LocalBoxStream<'static, io::Result<Item>>> {
    if !may_block {
        return Ok(futures::stream::iter(items).boxed_local());
    }
    let (sender, mut receiver) = tokio::sync::mpsc::channel(4096);
    std::thread::Builder::new().name("fanview-items".into()).spawn(move || {
        for item in items {
            let is_last = item.is_err();
            if sender.blocking_send(item).is_err() || is_last {
                break;
            }
        }
    })?;
    Ok(futures::stream::poll_fn(move |cx| receiver.poll_recv(cx)).boxed_local())
}

struct Jobs {
    runner: &'static Runner,
    preamble: String,
    record: Option<PathBuf>,
    /// The user chose where the recording goes.
    is_named: bool,
    undelivered: OnceLock<io::Error>,
}

impl Host for Jobs {
    fn preamble(&self) -> &str {
        &self.preamble
    }

    fn opened(&self, dashboard: bool) -> io::Result<()> {
        self.runner.delivery.start(dashboard, self.runner.cancel.clone())
    }

    fn takes_orders(&self) -> bool {
        true
    }

    fn inspect(&self, branch: &Id) -> Vec<String> {
        self.runner.controls.process_of(branch).map(crate::process::inspect).unwrap_or_default()
    }

    fn order(&self, branch: Id, order: Order) {
        match order {
            Order::Stop => self.runner.controls.stop(branch),
            Order::Restart => self.runner.controls.restart(branch),
        }
    }

    fn suspend(&self, suspended: bool) {
        self.runner.controls.suspend(suspended);
    }

    fn closed(&self, succeeded: bool) -> Option<String> {
        if let Err(error) = self.runner.delivery.finish() {
            self.undelivered.set(error).ok();
        }
        let path = printable(&self.record.as_ref()?.display().to_string(), usize::MAX);
        let file = if self.is_named { format!(" {path}") } else { String::new() };
        let next = format!(
            "\n`fanview output{file} ITEM` shows one job; `--resume{file}` runs what did not succeed"
        );
        Some(format!("Recorded to {path}{}", if succeeded { "" } else { &next }))
    }
}
