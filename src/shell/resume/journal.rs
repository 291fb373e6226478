//! Notes which jobs succeeded and which outputs reached stdout, in the recording and in the run's ledger.
//!
//! Events are written in the background, but each journal line is written before the run goes on. So
//! `kill -9` cannot lose the note of something that has already taken effect.

use std::collections::VecDeque;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use parking_lot::Mutex;

use super::record::Record;
use crate::Learned;
use crate::shell::Item;
use crate::shell::spool::Output;

/// `Given` records are written in batches of about this many bytes.
const GIVEN_AT_ONCE: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct Journal(Mutex<Books>);

#[derive(Default)]
struct Books {
    recording: Option<Book>,
    ledger: Option<Book>,
    /// `Given` lines not yet written to the ledger. They can wait, since a resume uses them only if the
    /// list was read to its end.
    given: String,
    has_given: bool,
}

struct Book {
    file: io::Result<File>,
    /// Lines that could not be written, as on a full disk. They are tried again with the next line, since
    /// delivering spooled output frees space.
    unwritten: VecDeque<String>,
}

impl Book {
    fn new(file: io::Result<File>) -> Self {
        Self { file, unwritten: VecDeque::new() }
    }

    fn add(&mut self, lines: String) {
        self.unwritten.push_back(lines);
        self.flush().ok();
    }

    fn flush(&mut self) -> io::Result<()> {
        while let Some(lines) = self.unwritten.front() {
            self.file.as_ref().map_err(io::Error::kind)?.write_all(lines.as_bytes())?;
            self.unwritten.pop_front();
        }
        Ok(())
    }
}

impl Journal {
    pub fn open(&self, recording: &Path, ledger: Option<io::Result<File>>) {
        let books = &mut *self.0.lock();
        books.recording = Some(Book::new(OpenOptions::new().append(true).open(recording)));
        books.ledger = ledger.map(Book::new);
    }

    /// Closes both files. Fails if a line still cannot be written.
    pub fn close(&self) -> io::Result<()> {
        let Books { recording, ledger, .. } = std::mem::take(&mut *self.0.lock());
        [ledger, recording]
            .into_iter()
            .flatten()
            .map(|mut book| book.flush())
            .fold(Ok(()), Result::and)
    }

    pub fn given(&self, item: &Item) {
        let Books { ledger: Some(ledger), given, has_given, .. } = &mut *self.0.lock() else {
            return;
        };
        *given += &Record::Given(item.into()).line();
        // The first item is written at once. Otherwise a run that is killed early would look as if it had
        // no items, and a resume would still trust the successes of the runs before it.
        if !std::mem::replace(has_given, true) || given.len() >= GIVEN_AT_ONCE {
            ledger.add(std::mem::take(given));
        }
    }

    /// Notes that the list has been read to its end.
    pub fn listed(&self) {
        if let Books { ledger: Some(ledger), given, .. } = &mut *self.0.lock() {
            ledger.add(std::mem::take(given) + &Record::Listed.line());
        }
    }

    pub fn learned(&self, learned: Learned) {
        if let Some(ledger) = &mut self.0.lock().ledger {
            ledger.add(Record::Learned(learned).line());
        }
    }

    pub(in crate::shell) fn succeeded(&self, item: &Item, took: Duration, output: Option<Output>) {
        let output = output.filter(|output| output.printed[0]).map(|output| output.id);
        self.write(|| Record::Succeeded { item: item.into(), took: Some(took.into()), output });
    }

    pub(in crate::shell) fn delivering(&self, output: u64, file: [u64; 2], length: u64) {
        self.write(|| Record::Delivering { output, file, length });
    }

    pub(in crate::shell) fn delivered(&self, output: u64) {
        self.write(|| Record::Delivered { output });
    }

    fn write(&self, record: impl FnOnce() -> Record) {
        let Books { recording: Some(recording), ledger, .. } = &mut *self.0.lock() else { return };
        let line = record().line();
        if let Some(ledger) = ledger {
            ledger.add(line.clone());
        }
        recording.add(line);
    }
}
