//! The options of `fanview run`, and the lists among its words.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use regex::bytes::{Regex, RegexBuilder};

use crate::cli::input::parse_time;
use crate::shell::{Buffering, Identity, Layout, List, Origin};
use crate::{WatchOptions, system::cores};

const USUAL_MAX_JOBS: usize = 256;

pub(in crate::cli) const EXAMPLES: &str = "\
Placeholders:
  {}    the item               {/}   its file name          {#}  its number, from 1
  {.}   without its extension  {/.}  that without extension {%}  its slot, from 1
  {//}  its folder             {2}, {2/.}, {name}  one list or column
  With none, the item is added as the last argument.

Lists:
  ::: a b    these words       :::+ c d    paired with the list before
  :::: FILE  a file's lines    ::::+ FILE  the same, paired
  Several lists give every combination. With none, the items are the lines of standard input.

Examples:
  fanview run -j 8 --retries 2 -- curl -fsSO {} < urls.txt
  fanview run -j auto --retries 2 -- curl -fsSO {} < urls.txt
  fanview run -- cargo test -p {} ::: core cli web
  find . -name '*.log' -print0 | fanview run -0 --shell -- 'gzip -c {} > {}.gz'
  fanview run -- ./train --rate {1} --seed {2} ::: 0.1 0.01 ::: 1 2 3
  fanview run --colsep , --header : -a sites.csv -- curl -fsS {url} -o {name}.html
  fanview run --resume -- curl -fsSO {} < urls.txt";

#[derive(clap::Args)]
#[allow(clippy::struct_excessive_bools, reason = "each is a flag")]
pub(in crate::cli) struct Args {
    /// Run this many jobs at once: 8, 200% of the cores, 0 for as many as possible, or auto to find it out [default: 100%]
    #[arg(short, long, value_name = "N", value_parser = parse_jobs, allow_negative_numbers = true)]
    pub jobs: Option<Jobs>,
    /// The most jobs that -j auto may run at once. It implies -j auto [default: 256]
    #[arg(long, value_name = "N", value_parser = parse_max_jobs, allow_negative_numbers = true)]
    pub max_jobs: Option<NonZeroUsize>,
    /// Start at most this many jobs, evenly spaced and retries included: 25/s, 500/min or 1000/h
    #[arg(long, value_name = "RATE", value_parser = parse_rate)]
    pub rate: Option<f64>,
    /// Give a failed job this many further attempts
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub retries: u32,
    /// Retry only where the exit status or a line of stderr matches this regular expression
    #[arg(long, value_name = "PATTERN", requires = "retries")]
    pub retry_on: Option<regex::Regex>,
    /// Wait about this long before the first retry, and twice as long before each next one
    #[arg(long, value_name = "TIME", default_value = "500ms", value_parser = parse_time)]
    pub backoff: Duration,
    /// End an attempt that takes longer than this
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub timeout: Option<Duration>,
    /// Give a job this long between SIGTERM and SIGKILL, and wait this long for late output
    #[arg(long, value_name = "TIME", default_value = "3s", value_parser = parse_time)]
    pub grace: Duration,
    /// The order in which jobs start. Output keeps the order of the items
    #[arg(long, value_enum, default_value_t)]
    pub order: Order,
    /// Stop the run when a job fails
    #[arg(long)]
    pub fail_fast: bool,
    /// Let the first Ctrl-C or q finish the running jobs and start no more. The second stops them
    #[arg(long)]
    pub drain: bool,
    /// Run the command as a script of /bin/sh; items are only ever data
    #[arg(long)]
    pub shell: bool,
    /// Print the commands instead of running them
    #[arg(long)]
    pub dry_run: bool,
    /// Keep no recording
    #[arg(long, conflicts_with_all = ["record", "resume"])]
    pub no_record: bool,
    /// Run only the items that did not succeed in this recording [default: the command's latest]
    #[arg(long, value_name = "FILE")]
    #[allow(
        clippy::option_option,
        reason = "this is how clap takes a flag whose value is optional"
    )]
    pub resume: Option<Option<PathBuf>>,
    /// Resume even though the command or the folder has changed
    #[arg(long, requires = "resume")]
    pub force: bool,
    #[command(flatten)]
    pub watch: WatchOptions,
    /// Read a list from this file; may be given several times
    #[arg(short, long, value_name = "FILE", help_heading = "Items")]
    pub arg_file: Vec<OsString>,
    /// Items end with NUL, not with a newline
    #[arg(short = '0', long = "null", help_heading = "Items")]
    pub nul_separated: bool,
    /// Split each item into the columns {1}, {2}… at this regular expression
    #[arg(short = 'C', long, alias = "col-sep", value_name = "REGEX", value_parser = parse_separator, allow_hyphen_values = true, help_heading = "Items")]
    pub colsep: Option<Regex>,
    /// Take the first entry of each list as the names of its columns
    #[arg(long, value_name = ":", value_parser = [":"], hide_possible_values = true, help_heading = "Items")]
    pub header: Option<String>,
    /// Give each job this many items
    #[arg(short = 'n', long = "max-args", value_name = "N", help_heading = "Items")]
    pub batch: Option<usize>,
    /// Let this text stand for the item, so that {} is plain text
    #[arg(short = 'I', value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new(), help_heading = "Items")]
    pub replace: Option<String>,
    /// Keep the order of the items. That is the default, except with --line-buffer
    #[arg(short, long, help_heading = "Output")]
    pub keep_order: bool,
    /// Start each line of output with its item and a tab
    #[arg(long, help_heading = "Output")]
    pub tag: bool,
    /// Pass each line on as it is printed, instead of a job's whole output at its end
    #[arg(long, aliases = ["lb", "linebuffer", "line-buffered"], help_heading = "Output")]
    pub line_buffer: bool,
    /// Put each item's output in files of its own under this folder, instead of printing it
    #[arg(long, value_name = "DIR", value_parser = parse_results, conflicts_with_all = ["tag", "line_buffer"], help_heading = "Output")]
    pub results: Option<PathBuf>,
    /// The command and then its lists. With no command, each item is a command
    #[arg(trailing_var_arg = true, value_name = "COMMAND", value_hint = clap::ValueHint::CommandWithArguments)]
    pub words: Vec<OsString>,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub(in crate::cli) enum Order {
    /// As the items are listed
    #[default]
    Given,
    /// Those that took longest in earlier runs of the command first
    Longest,
}

#[derive(Clone, Copy)]
pub(in crate::cli) enum Jobs {
    /// A fixed limit. `-j 0`, which asks for as many jobs as possible, is `usize::MAX`.
    Fixed(usize),
    Auto,
}

impl Args {
    /// The most jobs that may run at once, and whether that is the ceiling of an automatic limit.
    pub fn limit(&self) -> Result<(usize, bool), &'static str> {
        match (self.jobs, self.max_jobs) {
            (Some(Jobs::Fixed(_)), Some(_)) => {
                Err("--max-jobs bounds -j auto, but -j gives a fixed number. Leave one of them out")
            }
            (Some(Jobs::Fixed(jobs)), None) => Ok((jobs, false)),
            (None, None) => Ok((cores::count() as usize, false)),
            (_, most) => Ok((most.map_or(USUAL_MAX_JOBS, usize::from), true)),
        }
    }

    /// The words before the first list.
    pub fn command(&self) -> &[OsString] {
        self.words.split(|word| separator(word).is_some()).next().unwrap_or_default()
    }

    /// The lists of items: the files of `-a` first, then the lists after the command. With neither, the
    /// list is standard input.
    pub fn lists(&self) -> Result<Vec<List>, &'static str> {
        let file = |name: &OsString, linked| List {
            origin: if name == "-" { Origin::Stdin } else { Origin::File(name.into()) },
            linked,
        };
        let mut lists: Vec<_> = self.arg_file.iter().map(|name| file(name, false)).collect();
        let listed = &self.words[self.command().len()..];
        for part in listed.chunk_by(|_, next| separator(next).is_none()) {
            match (separator(&part[0]), &part[1..]) {
                (Some(Separator { linked: true, .. }), _) if lists.is_empty() => {
                    return Err(
                        "a list after :::+ or ::::+ pairs up with the one before it, but there is none",
                    );
                }
                (Some(Separator { files: true, .. }), []) => return Err("give a file after ::::"),
                (Some(Separator { files: true, linked }), names) => {
                    lists.extend(names.iter().map(|name| file(name, linked)));
                }
                (separator, words) => lists.push(List {
                    origin: Origin::Words(words.into()),
                    linked: separator.is_some_and(|it| it.linked),
                }),
            }
        }
        if lists.is_empty() {
            lists.push(List { origin: Origin::Stdin, linked: false });
        }
        match lists.iter().filter(|list| matches!(list.origin, Origin::Stdin)).count() {
            0 | 1 => Ok(lists),
            _ => Err("only one list can come from standard input"),
        }
    }

    pub fn layout(&self) -> Layout {
        let tab = || self.header.as_ref().and_then(|_| parse_separator("\t").ok());
        Layout {
            nul_separated: self.nul_separated,
            separator: self.colsep.clone().or_else(tab),
            header: self.header.is_some(),
            batch: self.batch.unwrap_or(1).max(1),
        }
    }

    /// What `--resume` compares to decide whether an earlier run did the same work. It covers the command
    /// and the options that change what a job does with an item, or where its output goes.
    pub fn identity(&self, column_names: &[Vec<u8>]) -> Identity {
        let options = [
            self.batch.filter(|&rows| rows != 1).map(|rows| format!("-n{rows}").into()),
            self.replaced().map(|text| [b"-I", text].concat()),
            self.header.as_ref().map(|_| [b"--header".into(), column_names.join(&0)].concat()),
            self.tag.then(|| "--tag".into()),
            self.results
                .as_ref()
                .map(|folder| [b"--results", folder.as_os_str().as_bytes()].concat()),
        ];
        Identity::new(
            self.command(),
            self.shell,
            &options.into_iter().flatten().collect::<Vec<_>>().concat(),
        )
    }

    /// What stands for the item, if that is not `{}`.
    pub fn replaced(&self) -> Option<&[u8]> {
        self.replace.as_ref().map(String::as_bytes).filter(|text| text != b"{}")
    }

    pub fn buffering(&self) -> Buffering {
        match (self.line_buffer, self.keep_order) {
            (false, _) => Buffering::Whole,
            (true, true) => Buffering::LinesInOrder,
            (true, false) => Buffering::Lines,
        }
    }
}

/// A word that opens a list.
#[derive(Clone, Copy)]
struct Separator {
    /// The words after it name files.
    files: bool,
    linked: bool,
}

fn separator(word: &OsString) -> Option<Separator> {
    let word = word.as_bytes();
    let colons = word.strip_suffix(b"+").unwrap_or(word);
    matches!(colons, b":::" | b"::::")
        .then_some(Separator { files: colons.len() == 4, linked: colons != word })
}

/// Parses a rate such as `500/min` into starts per second.
fn parse_rate(text: &str) -> Result<f64, &'static str> {
    let rate = text.split_once('/').and_then(|(count, period)| {
        let one = if period.trim().starts_with(|c: char| c.is_ascii_digit()) { "" } else { "1" };
        let period = humantime::parse_duration(&format!("{one}{}", period.trim())).ok()?;
        Some(count.trim().parse::<f64>().ok()? / period.as_secs_f64())
    });
    rate.filter(|rate| (1e-6..1e9).contains(rate))
        .ok_or("give a number above zero for each stretch of time, such as 25/s, 500/min or 3/10s")
}

fn parse_jobs(text: &str) -> Result<Jobs, &'static str> {
    if text == "auto" {
        return Ok(Jobs::Auto);
    }
    let cores = cores::count() as usize;
    let jobs = if let Some(share) = text.strip_suffix('%') {
        let share = share.parse().ok().filter(|share: &f64| *share > 0.0);
        share.map(|share| (cores as f64 * share / 100.0) as usize)
    } else if text.starts_with(['+', '-']) {
        text.parse().ok().map(|change| cores.saturating_add_signed(change))
    } else {
        text.parse().ok().map(|jobs| if jobs == 0 { usize::MAX } else { jobs })
    };
    jobs.map(|jobs| Jobs::Fixed(jobs.max(1)))
        .ok_or("give auto, a number such as 8, a share of the cores such as 200%, or +2 or -1 for more or fewer than the cores")
}

fn parse_max_jobs(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse().or(Err("give a whole number above zero, such as 64"))
}

fn parse_separator(pattern: &str) -> Result<Regex, String> {
    // Without Unicode, a class such as `[^,]` also matches the bytes of a name that is not UTF-8.
    let built = RegexBuilder::new(pattern).unicode(!pattern.is_ascii()).build();
    let literally = format!("For the text as it is, write '{}'", regex::escape(pattern));
    match built {
        Ok(separator) if !separator.is_match(b"") && pattern != "." => Ok(separator),
        Ok(_) => Err(format!("as a regular expression it splits at every character. {literally}")),
        Err(_) => Err(format!("it is not a regular expression. {literally}")),
    }
}

fn parse_results(text: &str) -> Result<PathBuf, &'static str> {
    let is_table = [".csv", ".tsv", ".json"].iter().any(|ending| text.ends_with(ending));
    if is_table || text.contains('{') || text == "-" || text.is_empty() {
        return Err(
            "give a folder. To name each file yourself, use --shell with a redirection such as > {.}.out",
        );
    }
    Ok(text.into())
}
