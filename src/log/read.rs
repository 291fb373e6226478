//! Cuts a source into runs of whole lines, and parses those on every core.
//!
//! A batch is whatever one read returned, so a live stream's lines come through at once.

use std::io::{self, Read};
use std::ops::ControlFlow;
use std::sync::mpsc;
use std::thread;

use parking_lot::Mutex;

use super::error::{Fault, describe};
use super::source::{MOST_BYTES, Source};
use crate::system::cores;

const MOST_PER_LINE: usize = 16 << 20;
/// A file names its kind within this many bytes.
const MOST_SNIFFED: usize = 1 << 20;
const READ_SIZE: usize = 128 << 10;
/// One thread takes all the parsed lines, and could not keep up with more parsers.
const MOST_PARSERS: usize = 3;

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
    /// It came while the start was read, and counts once that has been handed out.
    fault: Option<io::Error>,
}

/// One batch after parsing.
struct Parsed<Line> {
    /// Each with its offset among the batch's lines.
    lines: Vec<(u32, Line)>,
    /// How many lines the batch had, blank ones included.
    length: u32,
    /// `Break` for the source's last batch.
    flow: ControlFlow<Result<(), Fault>>,
}

impl Reader {
    /// Reads no further than it takes for the kind of file to be `known`, since it may be live.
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
    pub fn each_batch<Line: Send>(
        mut self,
        parse_line: impl Fn(&str) -> Line + Sync,
        each: impl FnMut(Batch<'_, Line>) -> ControlFlow<()>,
    ) -> Result<(), Fault> {
        let newline = self.newline;
        // A thread that waits for more of a stream could not be called off, so only a file gets any.
        if self.size.is_none_or(|size| size <= READ_SIZE as u64) {
            let mut bytes = Vec::new();
            let next = || {
                let flow = self.cut(&mut bytes);
                parse(&bytes, newline, &parse_line, flow)
            };
            return hand_over(std::iter::repeat_with(next), each);
        }
        // Whoever cuts a batch also queues a channel for its result, so the results are taken in file order.
        let (queue, results) = mpsc::sync_channel(2 * MOST_PARSERS);
        let reading = Mutex::new(Some((self, queue)));
        let parser = || {
            let mut bytes = Vec::new();
            loop {
                let (result, receiver) = mpsc::sync_channel(1);
                let mut reading = reading.lock();
                let Some((reader, queue)) = &mut *reading else { return };
                let flow = reader.cut(&mut bytes);
                if queue.send(receiver).is_err() || flow.is_break() {
                    *reading = None;
                }
                drop(reading);
                result.send(parse(&bytes, newline, &parse_line, flow)).ok();
            }
        };
        thread::scope(|scope| {
            thread::Builder::new().spawn_scoped(scope, parser)?;
            for _ in 1..MOST_PARSERS.min(cores::count() as usize) {
                // Without a further parser it only takes longer.
                thread::Builder::new().spawn_scoped(scope, parser).ok();
            }
            hand_over(results.into_iter().map_while(|result| result.recv().ok()), each)
        })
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

fn hand_over<Line>(
    batches: impl Iterator<Item = Parsed<Line>>,
    mut each: impl FnMut(Batch<'_, Line>) -> ControlFlow<()>,
) -> Result<(), Fault> {
    let mut first_line = 1;
    for Parsed { mut lines, length, flow } in batches {
        match (each(Batch { first_line, lines: lines.drain(..) }), flow) {
            (ControlFlow::Break(()), _) => break,
            (_, ControlFlow::Break(Err(Fault::LongLine(_)))) => {
                return Err(Fault::LongLine(first_line));
            }
            (_, ControlFlow::Break(ending)) => return ending,
            (_, ControlFlow::Continue(())) => first_line += u64::from(length),
        }
    }
    Ok(())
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

fn parse<Line>(
    bytes: &[u8],
    newline: u8,
    parse_line: impl Fn(&str) -> Line,
    flow: ControlFlow<Result<(), Fault>>,
) -> Parsed<Line> {
    let mut lines = Vec::with_capacity(memchr::memchr_iter(newline, bytes).count() + 1);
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
    Parsed { lines, length: count, flow }
}
