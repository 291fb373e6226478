//! A ledger is a copy of one run's journal, without the run's events. It is kept long after the recording
//! has been pruned, so that the run can still be resumed.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, BufReader, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::account::Account;
use super::record::{Heading, Identity, Record};

const MOST_LEDGERS: usize = 10_000;
/// A command with more ledgers than this gets the older half of them merged into one.
const MOST_UNMERGED: usize = 8;
/// A merge keeps this many of the latest successes, or more if a single one of the ledgers had more.
const MOST_MERGED: usize = 1_000_000;

/// Why a journal cannot be resumed now.
#[derive(Clone, Copy)]
pub(crate) enum Busy {
    Written,
    Resumed,
}

/// A file lock that keeps any other run from resuming a journal. The run that writes a journal holds an
/// exclusive lock and a run that resumes it holds a shared lock, which is how the two are told apart.
pub(crate) struct Claim {
    _locked: Option<File>,
}

impl Claim {
    /// Fails only if another process holds a lock. A file that cannot be opened, or that does not support
    /// locks, is claimed without one.
    pub fn take(path: &Path) -> Result<Self, Busy> {
        let Ok(file) = File::open(path) else { return Ok(Self { _locked: None }) };
        let is_held = |attempt| matches!(attempt, Err(TryLockError::WouldBlock));
        // A viewer takes the lock for an instant to see whether the run is live, so a refusal is retried.
        for _ in 0..10 {
            if !is_held(file.try_lock()) && !is_held(file.try_lock_shared()) {
                return Ok(Self { _locked: Some(file) });
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Err(if is_held(file.try_lock_shared()) { Busy::Written } else { Busy::Resumed })
    }
}

/// One run's ledger. Its file is named `RUN.FOLDER-COMMAND`, so a command's ledgers can be found without
/// opening any file.
#[derive(Clone, PartialEq)]
pub(crate) struct Ledger {
    pub path: PathBuf,
    pub run: String,
    pub identity: Identity,
}

impl Ledger {
    fn at(path: PathBuf) -> Option<Self> {
        let (run, identity) = path.file_name()?.to_str()?.split_once('.')?;
        let (folder, command) = identity.split_once('-')?;
        let [folder, command] = [folder, command].map(|hex| u32::from_str_radix(hex, 16).ok());
        Some(Self {
            run: run.into(),
            identity: Identity { command: command?, folder: folder? },
            path,
        })
    }

    pub fn read(&self) -> io::Result<Account> {
        Account::read(BufReader::new(File::open(&self.path)?))
    }

    pub fn read_start(&self) -> Account {
        let start = File::open(&self.path).map(BufReader::new).and_then(Account::read_start);
        start.unwrap_or_default()
    }
}

/// The folder that holds the ledgers.
pub(crate) struct Ledgers(pub PathBuf);

impl Ledgers {
    /// Every ledger, oldest first.
    pub fn all(&self) -> Vec<Ledger> {
        let entries = self.0.read_dir().into_iter().flatten().flatten();
        let mut all: Vec<_> = entries.filter_map(|entry| Ledger::at(entry.path())).collect();
        all.sort_by(|a, b| a.run.cmp(&b.run));
        all
    }

    /// Makes a run's ledger, which stays locked for as long as the file is open.
    pub fn create(&self, heading: &Heading, preamble: &str) -> io::Result<File> {
        let (run, Identity { command, folder }) =
            (heading.run().unwrap_or_default(), heading.identity);
        let here = std::env::current_dir().unwrap_or_default().to_string_lossy().into();
        let text = Record::Folder { path: here }.line() + preamble;
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        self.write(&self.0.join(format!("{run}.{folder:08x}-{command:08x}")), &text)
    }

    /// Writes a temporary file and renames it, so that no reader sees half a ledger.
    fn write(&self, path: &Path, text: &str) -> io::Result<File> {
        let mut draft = tempfile::Builder::new().append(true).tempfile_in(&self.0)?;
        draft.as_file().try_lock().ok();
        draft.write_all(text.as_bytes())?;
        Ok(draft.persist(path)?)
    }

    /// Combines these ledgers of one command, given oldest first, into one account. `before` gives the
    /// account of what came before the first ledger, and is called only if no ledger replaces that.
    pub fn add_up<E>(
        ledgers: &[Ledger],
        by_number: bool,
        read: impl Fn(&Ledger) -> Result<Account, E>,
        before: impl FnOnce() -> Result<Account, E>,
    ) -> Result<Account, E> {
        let mut latest_first = Vec::new();
        for (older, ledger) in ledgers.iter().enumerate().rev() {
            latest_first.push(read(ledger)?);
            if let Some(first) = latest_first.pop_if(|account| account.replaces_earlier()) {
                let is_resume = first.heading.as_ref().is_some_and(|it| !it.continues.is_empty());
                let replaced_earlier = older > 0 && !first.merged && !is_resume;
                let mut all = fold(first, latest_first, by_number);
                all.replaced_earlier = replaced_earlier;
                return Ok(all);
            }
        }
        Ok(fold(before()?, latest_first, by_number))
    }

    /// Removes ledgers that are older than the run `oldest` or beyond `MOST_LEDGERS`. Then merges this
    /// command's older ledgers, if it has too many.
    pub fn tidy(&self, identity: Identity, by_number: bool, oldest: &str) {
        let mut all = self.all();
        let outdated = all.partition_point(|ledger| *ledger.run < *oldest);
        for ledger in all.drain(..outdated.max(all.len().saturating_sub(MOST_LEDGERS))) {
            if Claim::take(&ledger.path).is_ok() {
                fs::remove_file(&ledger.path).ok();
            }
        }
        all.retain(|ledger| ledger.identity == identity);
        if all.len() > MOST_UNMERGED {
            self.merge(&all[..all.len() - MOST_UNMERGED / 2], by_number).ok();
        }
    }

    fn merge(&self, ledgers: &[Ledger], by_number: bool) -> io::Result<()> {
        let lock =
            |ledger: &Ledger| File::open(&ledger.path).ok().filter(|it| it.try_lock().is_ok());
        let locked: Vec<_> = ledgers.iter().map_while(lock).collect();
        let [older @ .., newest] = &ledgers[..locked.len()] else { return Ok(()) };
        if older.is_empty() {
            return Ok(());
        }
        let (mut all, mut most) = (Account::default(), MOST_MERGED);
        for ledger in &ledgers[..locked.len()] {
            let account = ledger.read()?;
            most = most.max(account.succeeded.len());
            all = all.followed_by(account, by_number);
        }
        let start =
            [all.folder.map(|path| Record::Folder { path }), all.heading.map(Record::Command)];
        // A job whose output was never delivered is left out, so that a resume runs it again.
        let kept = all.succeeded[all.succeeded.len().saturating_sub(most)..].iter();
        let successes =
            kept.filter(|success| success.owed.is_none()).map(|success| success.record(None));
        let records = start.into_iter().flatten().chain([Record::Merged]).chain(successes);
        let records = records.chain(all.learned.map(Record::Learned));
        self.write(&newest.path, &records.map(|record| record.line()).collect::<String>())?;
        older.iter().try_for_each(|ledger| fs::remove_file(&ledger.path))
    }
}

fn fold(first: Account, latest_first: Vec<Account>, by_number: bool) -> Account {
    latest_first.into_iter().rev().fold(first, |all, later| all.followed_by(later, by_number))
}
