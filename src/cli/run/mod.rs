//! `fanview run`

mod launch;

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, IsTerminal};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use super::failure::{Failure, Outcome, print, tell};
use super::input::parse_time;
use super::recordings;
use crate::WatchOptions;
use crate::cores;
use crate::log::Source;
use crate::shell::{Account, Earlier, Identity, Item, Rules, Template, most_jobs, read_items};
use launch::Launch;

pub(super) const EXAMPLES: &str = "\
Placeholders:
  {}    the item               {/}   its file name          {#}  its number, from 1
  {.}   without its extension  {/.}  that without extension {%}  its slot, from 1
  {//}  its folder             With none, the item is added as the last argument.

Examples:
  fanview run -j 8 --retries 2 -- curl -fsSO {} < urls.txt
  fanview run -- cargo test -p {} ::: core cli web
  find . -name '*.log' -print0 | fanview run -0 --shell -- 'gzip -c {} > {}.gz'
  fanview run --resume -- curl -fsSO {} < urls.txt";

#[derive(clap::Args)]
#[allow(clippy::struct_excessive_bools, reason = "each is a flag")]
pub(super) struct Args {
    /// Run this many jobs at once, or with 0 as many as possible [default: the number of cores]
    #[arg(short, long, value_name = "N")]
    jobs: Option<usize>,
    /// Give a failed job this many further attempts
    #[arg(long, value_name = "N", default_value_t = 0)]
    retries: u32,
    /// Wait about this long before the first retry, and twice as long before each next one
    #[arg(long, value_name = "TIME", default_value = "500ms", value_parser = parse_time)]
    backoff: Duration,
    /// End an attempt that takes longer than this
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    timeout: Option<Duration>,
    /// Give a job this long between SIGTERM and SIGKILL
    #[arg(long, value_name = "TIME", default_value = "3s", value_parser = parse_time)]
    grace: Duration,
    /// Stop the run when a job fails
    #[arg(long)]
    fail_fast: bool,
    /// Run the command as a script of /bin/sh; items are only ever data
    #[arg(long)]
    shell: bool,
    /// Items on standard input end with NUL, not with a newline
    #[arg(short = '0', long = "null")]
    nul_separated: bool,
    /// Print the commands instead of running them
    #[arg(long)]
    dry_run: bool,
    /// Keep no recording
    #[arg(long, conflicts_with_all = ["record", "resume"])]
    no_record: bool,
    /// Run only the items that did not succeed in this recording [default: the command's latest]
    #[arg(long, value_name = "FILE")]
    #[allow(
        clippy::option_option,
        reason = "this is how clap takes a flag whose value is optional"
    )]
    resume: Option<Option<PathBuf>>,
    #[command(flatten)]
    watch: WatchOptions,
    /// The command, and after ::: its items [default items: the lines of standard input]
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND", value_hint = clap::ValueHint::CommandWithArguments)]
    words: Vec<OsString>,
}

pub(super) fn run(args: &Args) -> Outcome {
    let mut lists = args.words.split(|word| word == ":::");
    let (command, listed) = (lists.next().unwrap_or_default(), lists.next());
    let usage = |why: &str| Err(Failure::Input(why.into()));
    if command.is_empty() {
        return usage("give the command before :::");
    } else if lists.next().is_some() {
        return usage("there can be only one list after :::. Combine the lists into one first");
    } else if listed.is_none() && io::stdin().is_terminal() {
        return usage("give the items after :::, or on standard input");
    }
    let template = Template::new(command, args.shell).map_err(|why| Failure::Input(why.into()))?;
    let listed = listed.map(|words| {
        (1..)
            .zip(words)
            .map(|(number, word)| Item { number, bytes: word.clone().into_vec() })
            .collect()
    });
    let wanted =
        args.jobs.map_or(cores::count() as usize, |jobs| if jobs == 0 { usize::MAX } else { jobs });
    let identity = Identity::new(command, args.shell);
    let resumed = args.resume.clone().map(|path| find_resumed(path, identity)).transpose()?;
    if args.dry_run {
        let account = resumed.as_deref().map(read_account).transpose()?;
        let earlier = account.unwrap_or_default().preview(template.uses_number());
        return dry_run(&template, earlier, listed, args.nul_separated, wanted);
    }
    check(&template, command, args.shell)?;
    let jobs = most_jobs(wanted);
    if jobs < wanted && wanted != usize::MAX {
        tell(
            "warning",
            &format!(
                "the system's limits allow {jobs} jobs at once, and the others will wait. See `ulimit -n`"
            ),
        );
    }
    let rules = Rules {
        jobs,
        retries: args.retries,
        backoff: args.backoff,
        timeout: args.timeout,
        grace: args.grace,
        fail_fast: args.fail_fast,
    };

    Launch::prepare(args, template, rules, identity, resumed.as_deref())?.run(
        &name_of(command),
        listed,
        args.nul_separated,
    )
}

/// The program alone. Its arguments may be secrets, and the name shows in pictures and reports.
fn name_of(command: &[OsString]) -> String {
    let first = command[0].to_string_lossy();
    let program = first
        .split_whitespace()
        .next()
        .and_then(|word| word.rsplit('/').next().filter(|_| !word.contains('=')));
    let is_plain = |name: &&str| name.chars().all(|c| c.is_alphanumeric() || "._-+".contains(c));
    program.filter(is_plain).unwrap_or("run").into()
}

/// Catches, once, what would go wrong with every job.
fn check(template: &Template, command: &[OsString], shell: bool) -> Result<(), Failure> {
    let program = command[0].to_string_lossy();
    let is_script = command.len() == 1
        && program.split_once(' ').is_some_and(|(first, _)| !first.contains(['/', '{']));
    if !shell && (template.has_fixed_program() || is_script) && which::which(&command[0]).is_err() {
        return Err(Failure::Input(match Path::new(&command[0]) {
            _ if program.contains(' ') => {
                format!("`{program}` is not a program. Give each word on its own, or add --shell")
            }
            file if file.is_file() && program.contains('/') => {
                format!("{program} is not executable. Run `chmod +x` on it")
            }
            file if file.is_file() => {
                format!("{program} is not on the PATH. For the file here, write ./{program}")
            }
            _ => format!("the command {program} was not found. Check its spelling, and the PATH"),
        }));
    }
    if !shell && template.pastes_into_script() {
        tell(
            "warning",
            &format!(
                "{program} -c will run any code that an item holds. With --shell instead, items are only data"
            ),
        );
    }
    Ok(())
}

fn dry_run(
    template: &Template,
    mut earlier: Earlier,
    listed: Option<Vec<Item>>,
    nul_separated: bool,
    jobs: usize,
) -> Outcome {
    let mut printed = Ok(());
    let mut show = |item: Item| {
        if earlier.is_done(&item) {
            return true;
        }
        let shown = template.show(&item, (item.number - 1) as usize % jobs + 1);
        printed = shown
            .map_err(|why| Failure::Input(format!("item {}: {why}", item.number)))
            .and_then(|line| print(&(line + "\n")));
        printed.is_ok()
    };
    match listed {
        Some(items) => drop(items.into_iter().all(show)),
        None => {
            read_items(io::stdin(), nul_separated, &mut show)
                .map_err(|error| unreadable(&error))?;
        }
    }
    printed.map(|()| ExitCode::SUCCESS)
}

fn unreadable(error: &io::Error) -> Failure {
    Failure::Input(format!("cannot read the items: {error}"))
}

fn read<T>(
    recording: &Path,
    take: impl FnOnce(&mut dyn BufRead) -> io::Result<T>,
) -> Result<T, Failure> {
    let text = Source::open(recording, false)?.into_utf8();
    text.and_then(|text| take(&mut BufReader::new(text)))
        .map_err(|error| Failure::Input(format!("cannot read {}: {error}", recording.display())))
}

pub(super) fn read_identity(recording: &Path) -> Result<Option<Identity>, Failure> {
    read(recording, |text| Ok(Identity::of(text)))
}

fn read_account(recording: &Path) -> Result<Account, Failure> {
    read(recording, |text| Account::read(text, &recordings::folder().unwrap_or_default()))
}

fn find_resumed(named: Option<PathBuf>, identity: Identity) -> Result<PathBuf, Failure> {
    let latest = || {
        recordings::list()
            .into_iter()
            .find(|path| read_identity(path).ok().flatten() == Some(identity))
    };
    let Some(path) = named.or_else(latest) else {
        return Err(Failure::Input("no recent run of this command in this folder was found. Name its recording after --resume, or run without it".into()));
    };
    let fault = match read_identity(&path)? {
        None => "is not a recording of `fanview run`. If it is the command, put -- before it",
        Some(earlier) if earlier.command != identity.command => {
            "is a recording of a different command. Give the same command as then, word for word"
        }
        Some(_) if recordings::is_in_use(&path) => "is still being written. Stop that run first",
        Some(_) => return Ok(path),
    };
    Err(Failure::Input(format!("{} {fault}", path.display())))
}
