//! Sets up the recording and the spool, runs the jobs under the dashboard, and cleans up.

use std::cell::Cell;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use futures::StreamExt;
use futures::stream::LocalBoxStream;

use super::{Args, read_account, unreadable};
use crate::cli::failure::{Failure, Outcome, tell};
use crate::cli::recordings;
use crate::event::Id;
use crate::report::{plural, printable};
use crate::shell::{
    Controls, Delivery, Earlier, Guardian, Identity, Item, Rules, Runner, Spool, Template,
    read_items,
};
use crate::terminal::Host;
use crate::ui::Order;
use crate::{CancellationToken, WatchError, WatchOptions};

/// A run that is ready to start.
pub(super) struct Launch {
    runner: &'static Runner,
    options: WatchOptions,
    earlier: Earlier,
    preamble: String,
    /// Its name among the recent runs, if their folder could be made.
    recent: Option<PathBuf>,
    /// The default recording could not be made.
    unrecorded: bool,
    resumes: bool,
}

impl Launch {
    pub fn prepare(
        args: &Args,
        template: Template,
        rules: Rules,
        identity: Identity,
        resumed: Option<&Path>,
    ) -> Result<Self, Failure> {
        let account = resumed.map(read_account).transpose()?;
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

        let delivery = Delivery::new(spool)?;
        let mut earlier = Earlier::default();
        if let Some((path, account)) = resumed.zip(account) {
            earlier = account
                .resume(&delivery, template.uses_number())
                .map_err(|error| Failure::writing("standard output", &error))?;
            tell(
                "resuming",
                &format!(
                    "{}, in which {} succeeded",
                    path.display(),
                    plural(earlier.count(), "job")
                ),
            );
        }
        let preamble = earlier.preamble(identity, delivery.spool.folder(), resumed);
        let runner = Runner {
            template,
            controls: Controls::new(Guardian::start(delivery.spool.folder(), rules.grace).ok()),
            rules,
            any_failed: false.into(),
            delivery,
            cancel: CancellationToken::new(),
        };
        // Threads that wait on processes may outlive this function.
        Ok(Self {
            runner: Box::leak(Box::new(runner)),
            options,
            earlier,
            preamble,
            recent,
            unrecorded,
            resumes: resumed.is_some(),
        })
    }

    pub fn run(self, name: &str, listed: Option<Vec<Item>>, nul_separated: bool) -> Outcome {
        let Self { runner, options, mut earlier, preamble, recent, unrecorded, resumes } = self;
        let (record, unread) = (options.record.clone(), Arc::new(OnceLock::new()));
        let host = Arc::new(Jobs {
            runner,
            preamble,
            is_named: record != recent,
            record: record.clone(),
            undelivered: OnceLock::new(),
        });
        let given = Cell::new(false);
        let items = items(listed, nul_separated, unread.clone())?.inspect(|_| given.set(true));
        let work = async {
            if let Some(record) = &record {
                runner.delivery.journal.open(record);
                recent
                    .as_ref()
                    .filter(|_| host.is_named)
                    .inspect(|name| recordings::link(record, name));
            }
            earlier.spool.take().map(std::fs::remove_dir_all);
            match runner.run(items, earlier).await {
                0 if !runner.cancel.is_cancelled() => Ok(()),
                0 => Err("it was stopped".into()),
                unsuccessful => Err(format!("{} did not succeed", plural(unsuccessful, "job"))),
            }
        };
        let watched = crate::watch(work)
            .name(name)
            .options(options)
            .cancel_on_quit(runner.cancel.clone())
            .hosted_by(host.clone());
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .max_blocking_threads(runner.rules.jobs + 1)
            .thread_stack_size(256 << 10)
            .build()?;
        let result = runtime.block_on(watched);
        runtime.shutdown_background();
        runner.controls.guardian.as_ref().inspect(|guardian| guardian.dismiss());

        let spool = runner.delivery.spool.folder();
        match (&recent, host.undelivered.get()) {
            // What stdout never got stays for `--resume`.
            (Some(_), Some(_)) => std::fs::remove_dir(spool).ok(),
            _ => std::fs::remove_dir_all(spool).ok(),
        };
        recent.as_deref().and_then(Path::parent).map(recordings::prune);
        let unnoted = runner.delivery.journal.flush().inspect_err(|error| {
            tell(
                "error",
                &format!(
                    "the recording lacks some successes, which --resume would repeat: {error}"
                ),
            );
        });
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

/// Standard input has a thread of its own, since a read of it cannot be called off.
fn items(
    listed: Option<Vec<Item>>,
    nul_separated: bool,
    unread: Arc<OnceLock<io::Error>>,
) -> io::Result<LocalBoxStream<'static, Item>> {
    if let Some(listed) = listed {
        return Ok(futures::stream::iter(listed).boxed_local());
    }
    let (sender, mut receiver) = tokio::sync::mpsc::channel(4096);
    std::thread::Builder::new().name("fanview-items".into()).spawn(move || {
        if let Err(error) =
            read_items(io::stdin(), nul_separated, |item| sender.blocking_send(item).is_ok())
        {
            unread.set(error).ok();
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
