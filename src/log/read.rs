//! Cuts a source into runs of whole lines, and parses those on every core.
//!
//! Each thread reads a batch, parses it, waits for the batches before it, and then hands its lines to the
//! caller itself. Sending the lines to one receiving thread is simpler, but moves them between the cores'
//! caches, and a recording then takes about a fifth longer to open.
//!
//! A batch is whatever one read returned, so a live stream's lines come through at once.

use std::io::{self, Read};
use std::ops::ControlFlow;
use std::thread;

use parking_lot::{Condvar, Mutex};

use super::error::{Fault, describe};
use super::source::{MOST_BYTES, Source};
use crate::system::cores;

const MOST_PER_LINE: usize = 16 << 20;
/// A file names its kind within this many bytes.
const MOST_SNIFFED: usize = 1 << 20;
const READ_SIZE: usize = 128 << 10;
/// Handing over is a third of the work, and more threads would only wait for their turn.
const MOST_THREADS: usize = 4;

/// Parsed lines in file order, each with its line number.
pub(crate) struct Batch<'a, Line> {
    first_line: u64,
    lines: std::vec::Drain<'a, (u32, Line)>,
}

impl<Line> Iterator for Batch<'_, Line> {
    type Item = (u64, Line);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.lines.next().map(|(offset, line)| (self.first_line + u64::from(offset), line))
    }
}

pub(crate) struct Reader {
    text: Box<dyn Read + Send>,
    /// What has been read and not yet handed out.
    pending: Vec<u8>,
    total: u64,
    size: Option<u64>,
    /// Ends a line. It is CR only in a log that has no LF.
    newline: u8,
    /// An error from reading ahead. It is returned once the text before it has been handed out.
    fault: Option<io::Error>,
}

/// What the threads share to hand over their batches in file order.
struct Turns<F> {
    /// The number of the batch whose turn it is.
    next: usize,
    /// How many lines the batches before it had.
    lines: u64,
    each: F,
    ending: Option<Result<(), Fault>>,
}

impl Reader {
    /// Reads only until `known` recognises the kind of file, since a live stream may have no more yet.
    pub fn open(source: Source, known: impl Fn(&[u8]) -> bool) -> io::Result<Self> {
        let (size, text) = (source.size, Box::new(source.into_utf8()?));
        let mut reader =
            Self { text, pending: Vec::new(), total: 0, size, newline: b'\n', fault: None };
        loop {
            match read_more(&mut reader.text, &mut reader.pending) {
                Ok(1..) if reader.pending.len() < MOST_SNIFFED && !known(&reader.pending) => {
                    continue;
                }
                read => reader.fault = read.err(),
            }
            if !reader.pending.contains(&b'\n')
                && memchr::memmem::find(&reader.pending, b"}\r{").is_some()
            {
                reader.newline = b'\r';
            }
            return Ok(reader);
        }
    }

    /// Its first bytes.
    pub fn start(&self) -> &[u8] {
        &self.pending
    }

    /// What the source looks like, if that is anything but lines of JSON.
    pub fn looks(&self) -> Option<&'static str> {
        match self.pending.trim_ascii_start() {
            [] => Some("it is empty"),
            start => describe(&start[..start.len().min(1024)]),
        }
    }

    /// Calls `each` with one batch after another, until it has had enough.
    pub fn each_batch<Line>(
        self,
        parse_line: impl Fn(&str) -> Line + Sync,
        each: impl FnMut(Batch<'_, Line>) -> ControlFlow<()> + Send,
    ) -> Result<(), Fault> {
        // A thread that waits for more of a stream could not be called off.
        let helpers = self.size.map_or(0, |size| {
            ((cores::count() as usize).min(MOST_THREADS) - 1).min(size as usize / READ_SIZE)
        });
        let (newline, reading) = (self.newline, Mutex::new((Some(self), 0)));
        let (turns, moved_on) =
            (Mutex::new(Turns { next: 0, lines: 0, each, ending: None }), Condvar::new());
        let work = || {
            let _stop_the_others = OnExit(|| {
                if thread::panicking() {
                    turns.lock().ending = Some(Ok(()));
                }
                moved_on.notify_all();
            });
            let (mut bytes, mut lines) = (Vec::new(), Vec::new());
            loop {
                let (ending, turn) = {
                    let (reader, taken) = &mut *reading.lock();
                    let Some(open) = reader else { return };
                    let ending = open.cut(&mut bytes).break_value();
                    reader.take_if(|_| ending.is_some());
                    (ending, std::mem::replace(taken, *taken + 1))
                };
                let length = parse(&bytes, newline, &parse_line, &mut lines);
                let mut turns = turns.lock();
                moved_on
                    .wait_while(&mut turns, |turns| turns.next != turn && turns.ending.is_none());
                if turns.hand_over(&mut lines, length, ending).is_break() {
                    return;
                }
                moved_on.notify_all();
            }
        };
        thread::scope(|scope| {
            for _ in 0..helpers {
                // Without a helper it only takes longer.
                thread::Builder::new().spawn_scoped(scope, work).ok();
            }
            work();
        });
        turns.into_inner().ending.unwrap_or(Ok(()))
    }

    /// Fills `lines` with whole lines, and at the end with whatever is left.
    fn cut(&mut self, lines: &mut Vec<u8>) -> ControlFlow<Result<(), Fault>> {
        lines.clear();
        lines.append(&mut self.pending);
        let mut searched = 0;
        loop {
            let first_end =
                memchr::memchr(self.newline, &lines[searched..]).map(|at| searched + at);
            if first_end.unwrap_or(lines.len()) > MOST_PER_LINE {
                lines.clear();
                return ControlFlow::Break(Err(Fault::LongLine(0)));
            } else if let Some(error) = self.fault.take() {
                return ControlFlow::Break(Err(error.into()));
            }

            if let Some(end) = first_end.and_then(|_| memchr::memrchr(self.newline, lines)) {
                self.pending.extend(lines.drain(end + 1..));
                self.total += lines.len() as u64;
                return match self.total {
                    ..=MOST_BYTES => ControlFlow::Continue(()),
                    _ => ControlFlow::Break(Err(Fault::TooLarge)),
                };
            }
            searched = lines.len();
            match read_more(&mut self.text, lines) {
                Ok(0) => return ControlFlow::Break(Ok(())),
                read => self.fault = read.err(),
            }
        }
    }

    /// Calls `read` with all of the text, or with as much as there is of damaged gzip data.
    pub fn whole(self, read: impl FnOnce(&str) -> Result<(), Fault>) -> Result<(), Fault> {
        let mut bytes = self.pending;
        bytes.reserve(self.size.unwrap_or(0) as usize);
        let rest = self.text.take(MOST_BYTES + 1 - bytes.len() as u64).read_to_end(&mut bytes);
        match self.fault.map_or(rest, Err).map_err(Fault::from) {
            _ if bytes.len() as u64 > MOST_BYTES => Err(Fault::TooLarge),
            Err(fault) if !fault.is_damage() => Err(fault),
            rest => {
                read(&encoding_rs::UTF_8.decode_without_bom_handling(&bytes).0).and(rest.map(drop))
            }
        }
    }
}

impl<F> Turns<F> {
    fn hand_over<Line>(
        &mut self,
        lines: &mut Vec<(u32, Line)>,
        length: u32,
        ending: Option<Result<(), Fault>>,
    ) -> ControlFlow<()>
    where
        F: FnMut(Batch<'_, Line>) -> ControlFlow<()>,
    {
        if self.ending.is_none() {
            let first_line = self.lines + 1;
            (self.next, self.lines) = (self.next + 1, self.lines + u64::from(length));
            self.ending = match ((self.each)(Batch { first_line, lines: lines.drain(..) }), ending)
            {
                (ControlFlow::Break(()), _) => Some(Ok(())),
                (_, Some(Err(Fault::LongLine(_)))) => Some(Err(Fault::LongLine(first_line))),
                (_, ending) => ending,
            };
        }
        if self.ending.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

struct OnExit<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnExit<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

/// One read, added to `bytes`.
fn read_more(text: &mut impl Read, bytes: &mut Vec<u8>) -> io::Result<usize> {
    let before = bytes.len();
    bytes.resize(before + READ_SIZE, 0);
    let read = loop {
        match text.read(&mut bytes[before..]) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            read => break read,
        }
    };
    bytes.truncate(before + read.as_ref().map_or(0, |&read| read));
    read
}

/// Returns how many lines there were, blank ones included.
fn parse<Line>(
    bytes: &[u8],
    newline: u8,
    parse_line: impl Fn(&str) -> Line,
    lines: &mut Vec<(u32, Line)>,
) -> u32 {
    let (text, _) = encoding_rs::UTF_8.decode_without_bom_handling(bytes);
    let (bytes, mut start, mut count) = (text.as_bytes(), 0, 0);
    for end in memchr::memchr_iter(newline, bytes).chain([bytes.len()]) {
        let line = &text[std::mem::replace(&mut start, end + 1)..end];
        // Files joined with `cat` keep a byte-order mark each.
        let line = line.trim_ascii().trim_start_matches('\u{feff}');
        if !line.is_empty() {
            lines.push((count, parse_line(line)));
        }
        count += u32::from(end < bytes.len());
    }
    count
}
