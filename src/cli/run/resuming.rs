//! Finds the runs that `--resume` goes on from, and refuses what would repeat or skip work.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Args;
use crate::cli::failure::Failure;
use crate::cli::recordings;
use crate::log::Source;
use crate::shell::{Account, Busy, Claim, Heading, Identity, Ledger, Ledgers, checksum};

/// How many earlier runs a heading lists as continued. A recording further back in a chain of resumes is no
/// longer linked to the newest run.
const MOST_CONTINUED: usize = 64;

/// The work that a run takes over.
pub(super) struct Resumed {
    pub account: Account,
    /// How messages refer to this work.
    pub name: String,
    /// The recording, if one was named.
    pub file: Option<PathBuf>,
    /// To be held for as long as the run lasts.
    pub claims: Vec<Claim>,
}

impl Resumed {
    /// The runs whose work the new one continues.
    pub fn lineage(&self) -> Vec<String> {
        let Some(heading) = &self.account.heading else { return Vec::new() };
        let runs = heading.run().map(String::from).into_iter().chain(heading.continues.clone());
        runs.take(MOST_CONTINUED).collect()
    }
}

/// The new run, which looks for earlier runs to resume.
pub(super) struct Resuming<'a> {
    pub args: &'a Args,
    pub identity: Identity,
    pub by_number: bool,
}

impl Resuming<'_> {
    pub fn find(&self, named: Option<&Path>) -> Result<Resumed, Failure> {
        let ledgers = recordings::ledgers();
        let before = ledgers.all();
        let resumed =
            named.map_or_else(|| self.of_command(&before), |path| self.of_file(path, &before))?;
        // Another resume may have run and finished between listing the ledgers and locking them. Its
        // successes would be missed, so start again if the command has a new ledger.
        let is_news =
            |ledger: &Ledger| ledger.identity == self.identity && !before.contains(ledger);
        if ledgers.all().iter().any(is_news) {
            drop(resumed);
            return self.find(named);
        }
        Ok(resumed)
    }

    /// The work in the recording at `path`. If that recording has been resumed before, the latest run that
    /// continued it is used instead, so that its jobs are not repeated.
    fn of_file(&self, path: &Path, ledgers: &[Ledger]) -> Result<Resumed, Failure> {
        let name = path.display().to_string();
        let Some(heading) = read_heading(path)? else {
            return Err(Failure::Input(format!(
                "{name} is not a recording of `fanview run`. If it is the command, put -- before it"
            )));
        };
        let own = ledgers.iter().find(|ledger| Some(&*ledger.run) == heading.run());
        self.check_sameness(&name, &heading, own.and_then(|own| own.read_start().folder))?;
        let continues = |ledger: &&Ledger| {
            let later = ledger.read_start().heading;
            later.is_some_and(|later| {
                later.continues.iter().any(|run| Some(&**run) == heading.run())
            })
        };
        let later =
            ledgers.iter().filter(|ledger| ledger.identity == self.identity).rfind(continues);
        let mut claims = claim_all([path].into_iter().chain(own.map(|own| &*own.path)), &name)?;
        let account = match later {
            Some(later) => {
                claims.push(Claim::take(&later.path).map_err(|_| busy(Busy::Resumed, &name))?);
                read_ledger(later)?
            }
            None => read(path, |text| Account::read(text))?,
        };
        let name = if later.is_some() { name + " and its resumes" } else { name };
        Ok(Resumed { account, name, file: Some(path.into()), claims })
    }

    /// The work of all runs of this command in this folder. With `--force`, the runs of the most similar
    /// other command or folder are included.
    fn of_command(&self, ledgers: &[Ledger]) -> Result<Resumed, Failure> {
        const NOT_FOUND: &str = "no recent run of this command in this folder was found";
        let mut runs = Runs::of(&[self.identity], ledgers);
        let mut name = String::from("this command's earlier work");
        let is_new = runs.ledgers.is_empty() && runs.recording().is_none();
        match (is_new || self.args.force).then(|| self.nearest(ledgers)).flatten() {
            Some((heading, folder)) => {
                name = format!("the run {}", heading.run().unwrap_or_default());
                self.check_sameness(
                    &format!("{NOT_FOUND}. The nearest, {name},"),
                    &heading,
                    folder,
                )?;
                runs = Runs::of(&[self.identity, heading.identity], ledgers);
            }
            None if is_new => {
                return Err(Failure::Input(format!(
                    "{NOT_FOUND}. Name its recording after --resume, or run without it"
                )));
            }
            None => {}
        }
        let mut claims = claim_all(runs.ledgers.iter().map(|ledger| &*ledger.path), &name)?;
        let account = Ledgers::add_up(&runs.ledgers, self.by_number, read_ledger, || {
            let Some(path) = runs.recording() else { return Ok(Account::default()) };
            claims.extend(claim_all([&*path], &name)?);
            read(&path, |text| Account::read(text))
        })?;
        Ok(Resumed { account, name, file: None, claims })
    }

    /// Finds the earlier run that the user most likely means, and returns its heading and its folder.
    ///
    /// The candidates ran the same program in this folder, or the same command in another folder. The one
    /// that shares the most words with this command wins. A tie goes to the largest ledger, since small
    /// runs were probably trials.
    fn nearest(&self, ledgers: &[Ledger]) -> Option<(Heading, Option<String>)> {
        let words = fingerprint(self.args.command());
        let is_related = |ledger: &&Ledger| {
            (ledger.identity.folder == self.identity.folder)
                != (ledger.identity.command == self.identity.command)
        };
        let rated = ledgers.iter().filter(is_related).filter_map(|ledger| {
            let Account { heading, folder, .. } = ledger.read_start();
            let heading = heading.filter(|heading| heading.words.first() == words.first())?;
            let shared = words.iter().filter(|word| heading.words.contains(word)).count();
            Some(((shared, ledger.path.metadata().ok()?.len()), (heading, folder)))
        });
        rated.max_by_key(|&(rating, _)| rating).map(|(_, nearest)| nearest)
    }

    fn check_sameness(
        &self,
        name: &str,
        earlier: &Heading,
        folder: Option<String>,
    ) -> Result<(), Failure> {
        let mut differences = Vec::new();
        if earlier.identity.command != self.identity.command {
            differences.push(format!(
                "had a different command{}",
                changed_word(self.args.command(), &earlier.words)
            ));
        }
        if earlier.identity.folder != self.identity.folder {
            let place = folder.map(|folder| format!(" ({folder})")).unwrap_or_default();
            differences.push(format!(
                "was run in another folder{place}, where the same items may be other files"
            ));
        }
        if differences.is_empty() || self.args.force {
            return Ok(());
        }
        Err(Failure::Input(format!(
            "{name} {}. To skip the items that succeeded there all the same, add --force",
            differences.join(", and ")
        )))
    }
}

/// The runs of one command in one folder.
struct Runs {
    identity: Identity,
    /// Oldest first.
    ledgers: Vec<Ledger>,
}

impl Runs {
    /// The ledgers that have any of these `identities`, of which the first must be the new run's own.
    fn of(identities: &[Identity], all: &[Ledger]) -> Self {
        let ledgers = all.iter().filter(|it| identities.contains(&it.identity)).cloned().collect();
        Self { identity: identities[0], ledgers }
    }

    /// The command's latest recording that is older than its first ledger. Such a run has no ledger, so its
    /// successes can be read only from the recording.
    fn recording(&self) -> Option<PathBuf> {
        let is_wanted = |heading: Heading| {
            heading.identity == self.identity
                && self.ledgers.first().is_none_or(|first| heading.run() < Some(&*first.run))
        };
        recordings::list()
            .into_iter()
            .find(|path| read_heading(path).ok().flatten().is_some_and(is_wanted))
    }
}

/// The command's words. Arguments are split at whitespace too, so that a changed word can be found inside a
/// script, which is a single argument.
fn words_of(command: &[OsString]) -> impl Iterator<Item = &[u8]> {
    let words = command.iter().flat_map(|word| word.as_bytes().split(u8::is_ascii_whitespace));
    words.filter(|word| !word.is_empty()).take(1000)
}

/// One byte for each word of the command.
pub(super) fn fingerprint(command: &[OsString]) -> Vec<u8> {
    words_of(command).map(|word| checksum(word) as u8).collect()
}

fn changed_word(command: &[OsString], before: &[u8]) -> String {
    let same =
        fingerprint(command).iter().zip(before).take_while(|(now, before)| now == before).count();
    match words_of(command).nth(same) {
        _ if before.is_empty() => String::new(),
        Some(word) => {
            format!(", from word {} on, which is now `{}`", same + 1, String::from_utf8_lossy(word))
        }
        None if same < before.len() => ", with more words at its end".into(),
        None => {
            ", if only in its spacing, its header, or --shell, -n, -I, --tag or --results".into()
        }
    }
}

fn claim_all<'a>(
    paths: impl IntoIterator<Item = &'a Path>,
    name: &str,
) -> Result<Vec<Claim>, Failure> {
    paths.into_iter().map(|path| Claim::take(path).map_err(|why| busy(why, name))).collect()
}

fn busy(why: Busy, name: &str) -> Failure {
    Failure::Input(match why {
        Busy::Written => format!("{name} is still being written. Stop that run first"),
        Busy::Resumed => format!("{name} is already being resumed. Wait for that run, or stop it"),
    })
}

fn unreadable(path: &Path, error: &io::Error) -> Failure {
    Failure::Input(format!("cannot read {}: {error}", path.display()))
}

fn read_ledger(ledger: &Ledger) -> Result<Account, Failure> {
    ledger.read().map_err(|error| unreadable(&ledger.path, &error))
}

fn read(
    recording: &Path,
    take: impl FnOnce(&mut dyn BufRead) -> io::Result<Account>,
) -> Result<Account, Failure> {
    let text = Source::open(recording)?.into_utf8();
    text.and_then(|text| take(&mut BufReader::new(text)))
        .map_err(|error| unreadable(recording, &error))
}

pub(in crate::cli) fn read_heading(recording: &Path) -> Result<Option<Heading>, Failure> {
    Ok(read(recording, |text| Account::read_start(text))?.heading)
}
