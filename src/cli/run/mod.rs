//! `fanview run`

mod args;
mod foreign;
mod history;
mod launch;
mod resuming;

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::ExitCode;

use super::failure::{Failure, Outcome, print, tell};
use super::recordings;
use crate::shell::{
    Earlier, Identity, Item, Items, Origin, Repeats, Results, Rules, Syntax, Template,
    keep_exit_statuses, most_jobs,
};
use args::Order;
pub(super) use args::{Args, EXAMPLES};
pub(super) use foreign::explain as explain_foreign_flag;
use launch::Launch;
use resuming::Resuming;
pub(super) use resuming::read_heading;

pub(super) fn run(args: &Args) -> Outcome {
    let (command, items) = (args.command(), open_items(args)?);
    let syntax = Syntax { replaced: args.replaced(), names: &items.names, width: items.width };
    let template = Template::new(command, args.shell, &syntax, args.batch != Some(0))
        .map_err(Failure::Input)?;
    let (wanted, is_automatic) = args.limit().map_err(|why| Failure::Input(why.into()))?;
    let identity = args.identity(&items.names);
    let resuming = Resuming { args, identity, by_number: template.uses_number() };
    let find = |named: &Option<_>| resuming.find(named.as_deref());
    let resumed = args.resume.as_ref().map(find).transpose()?;
    if args.dry_run {
        let account = resumed.map(|resumed| resumed.account).unwrap_or_default();
        let earlier =
            account.preview(&recordings::folder().unwrap_or_default(), template.uses_number());
        return dry_run(&template, earlier, in_order(items, args, &template, identity)?, wanted);
    }
    if !template.uses_shell() {
        check(&template, command)?;
    }
    let jobs = most_jobs(wanted);
    if jobs < wanted && wanted != usize::MAX && (!is_automatic || args.max_jobs.is_some()) {
        warn(&format!(
            "the system's limits allow {jobs} jobs at once, and the others will wait. See `ulimit -n`"
        ));
    }
    if is_automatic && args.retries == 0 {
        warn(
            "-j auto climbs until something holds it back. Without --retries, a job that a server refuses on the way stays failed",
        );
    }
    let rules = Rules {
        jobs,
        rate: args.rate,
        retries: args.retries,
        retry_on: args.retry_on.clone(),
        backoff: args.backoff,
        timeout: args.timeout,
        grace: args.grace,
        fail_fast: args.fail_fast,
        tag: args.tag,
    };
    let results =
        args.results.as_deref().map(|folder| results_in(folder, &items, args)).transpose()?;
    keep_exit_statuses();
    let (may_block, items) = (items.may_block, in_order(items, args, &template, identity)?);
    Launch::prepare(args, template, rules, results, identity, resumed)?.run(
        &name_of(command),
        items,
        may_block,
    )
}

fn warn(text: &str) {
    tell("warning", text);
}

fn open_items(args: &Args) -> Result<Items, Failure> {
    let usage = |why: &str| Failure::Input(why.into());
    let lists = args.lists().map_err(usage)?;
    if lists.iter().any(|list| matches!(list.origin, Origin::Stdin)) && io::stdin().is_terminal() {
        return Err(usage("give the items after :::, in a file after -a, or on standard input"));
    } else if args.command().is_empty() && args.batch.is_some_and(|rows| rows != 1) {
        return Err(usage("-n needs a command to give the items to"));
    }
    Items::open(lists, &args.layout(), warn).map_err(|error| unreadable(&error))
}

/// The items, in the order in which their jobs are to start.
fn in_order(
    items: Items,
    args: &Args,
    template: &Template,
    identity: Identity,
) -> Result<Box<dyn Iterator<Item = io::Result<Item>> + Send>, Failure> {
    let items = checked(items, args, template);
    Ok(match args.order {
        Order::Given => Box::new(items),
        Order::Longest => {
            let sorted = history::longest_first(items, identity);
            Box::new(sorted.map_err(|error| unreadable(&error))?.into_iter().map(Ok))
        }
    })
}

/// Numbers equal items where that matters, and warns if the first one hints at a wrong `--colsep`.
fn checked(
    items: Items,
    args: &Args,
    template: &Template,
) -> impl Iterator<Item = io::Result<Item>> + Send + use<> {
    let mut repeats = args.results.as_ref().map(|_| Repeats::default());
    let (has_columns, wanted) = (args.layout().separator.is_some(), template.columns_needed());
    items.map(move |item| {
        let item = item?;
        if item.number == 1 && has_columns {
            item.doubt_about_columns(wanted).inspect(|doubt| warn(doubt));
        }
        Ok(match &mut repeats {
            Some(repeats) => repeats.count(item),
            None => item,
        })
    })
}

fn results_in(folder: &Path, items: &Items, args: &Args) -> Result<Results, Failure> {
    std::fs::create_dir_all(folder).map_err(|error| Failure::writing(folder.display(), &error))?;
    let row = items.width.map_or(usize::MAX, |width| width / args.layout().batch);
    Ok(Results { folder: folder.into(), names: items.names.clone(), row })
}

/// The run's name, which is the command's program without its arguments. Arguments may be secrets, and the
/// name appears in pictures and reports.
pub(super) fn name_of(command: &[OsString]) -> String {
    /// Keywords and built-in commands that say nothing about what a script does, so their commands are
    /// skipped.
    const SYNTAX: [&str; 20] = [
        "for", "while", "until", "if", "case", "test", "[", "[[", "set", "cd", "export", "trap",
        "done", "fi", "esac", "echo", "printf", ":", "exit", "read",
    ];
    const LEADS: [&str; 9] = ["do", "then", "else", "exec", "time", "command", "!", "{", "("];

    let Some(first) = command.first().map(|word| word.to_string_lossy()) else {
        return "commands".into();
    };
    let is_script = first.contains(char::is_whitespace);
    // Only the text before the first single quote, assignment or similar syntax is searched. Beyond that,
    // an argument, which may be a secret, could be mistaken for a program.
    let plain_start = first.split(['\'', '=', '\\', '#', '<']).next().unwrap_or_default();
    let mut is_quoted = false;
    let ends_command = |c: char| {
        is_quoted ^= c == '"';
        !is_quoted && ";&|\n".contains(c)
    };
    let commands = plain_start.split(ends_command);
    let mut programs =
        commands.filter_map(|it| it.split_whitespace().find(|word| !LEADS.contains(word)));
    let program = programs.find(|word| !is_script || !SYNTAX.contains(word));
    let is_assignment =
        |word: &&str| first[plain_start.len()..].starts_with('=') && plain_start.ends_with(word);
    let is_plain = |name: &&str| name.chars().all(|c| c.is_alphanumeric() || "._-+".contains(c));
    let name = program.filter(|word| !is_assignment(word)).and_then(|word| word.rsplit('/').next());
    name.filter(is_plain).unwrap_or(if is_script { "script" } else { "run" }).into()
}

/// Reports mistakes in the command before the run starts, so that they do not fail every job in turn.
fn check(template: &Template, command: &[OsString]) -> Result<(), Failure> {
    let program = command[0].to_string_lossy();
    let is_script = command.len() == 1
        && program.split_once(' ').is_some_and(|(first, _)| !first.contains(['/', '{']));
    if (template.has_fixed_program() || is_script) && which::which(&command[0]).is_err() {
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
    if template.pastes_into_script() {
        warn(
            "sh -c will run any code that an item holds. With --shell instead, items are only data",
        );
    }
    let operators = ["|", "||", "&&", ">", ">>", "2>", "<"];
    if let Some(word) =
        command.iter().find(|word| operators.iter().any(|operator| word == operator))
    {
        warn(&format!(
            "{program} gets {} as an argument. To have a shell read it, add --shell",
            word.display()
        ));
    }
    Ok(())
}

fn dry_run(
    template: &Template,
    mut earlier: Earlier,
    items: impl Iterator<Item = io::Result<Item>>,
    jobs: usize,
) -> Outcome {
    for item in items {
        let item = item.map_err(|error| unreadable(&error))?;
        if !earlier.is_done(&item) {
            let shown = template.show(&item, (item.number - 1) as usize % jobs + 1);
            let line =
                shown.map_err(|why| Failure::Input(format!("item {}: {why}", item.number)))?;
            print(&(line + "\n"))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn unreadable(error: &io::Error) -> Failure {
    Failure::Input(unreadable_items(error))
}

fn unreadable_items(error: &io::Error) -> String {
    format!("cannot read the items: {error}")
}
