//! Cuts a source into runs of whole lines, and parses those on every core.
//!
//! A batch is whatever one read returned, so a live stream's lines come through at once.

use std::io::{self, Read};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, OnceLock};
use std::thread;

use super::error::{Fault, describe};
use super::line::{self, Line};
use super::sniff::{Sniffed, sniff};
use super::source::{MOST_BYTES, Source};
use crate::event::Format;

const MOST_PER_LINE: usize = 16 << 20;
const READ_SIZE: usize = 128 << 10;
const MOST_PARSERS: usize = 4;

/// Parsed lines in file order, each with its line number counted from the batch's start.
pub(crate) struct Batch {
    first_line: u64,
    lines: Vec<(u32, Line)>,
    length: u32,
}

impl Batch {
    pub fn into_lines(self) -> impl Iterator<Item = (u64, Line)> {
        let numbered = move |(offset, line)| (self.first_line + u64::from(offset), line);
        self.lines.into_iter().map(numbered)
    }
}

pub(crate) struct Reader {
    /// Batches come from the parsers in turn, which keeps them in order.
    parsers: Vec<Receiver<Result<Batch, Fault>>>,
    batches: usize,
    lines: u64,
    looks: Arc<OnceLock<Option<&'static str>>>,
}

/// Whole lines or, with its format, a whole trace.
type Chunk = Result<(Vec<u8>, Option<Format>), Fault>;

impl Reader {
    pub fn new(source: Source) -> Self {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let (inputs, parsers): (Vec<_>, _) =
            (0..cores.min(MOST_PARSERS)).map(|_| spawn_parser()).unzip();
        let looks = Arc::new(OnceLock::new());
        let first_chunk = looks.clone();
        thread::spawn(move || {
            let mut inputs = inputs.iter().cycle();
            let mut send = |chunk: Chunk| {
                if let Ok(bytes @ [_, ..]) =
                    chunk.as_ref().map(|(bytes, _)| bytes.trim_ascii_start())
                {
                    first_chunk.get_or_init(|| describe(&bytes[..bytes.len().min(1024)]));
                }
                inputs.next().is_some_and(|input| input.send(chunk).is_ok())
            };
            if let Err(fault) = cut(source, &mut send) {
                send(Err(fault));
            }
        });
        Self { parsers, batches: 0, lines: 0, looks }
    }

    /// What the source looks like, if that is anything but lines of JSON.
    pub fn looks(&self) -> Option<&'static str> {
        self.looks.get().copied().unwrap_or(Some("it is empty"))
    }
}

impl Iterator for Reader {
    type Item = Result<Batch, Fault>;

    fn next(&mut self) -> Option<Self::Item> {
        let parsed = self.parsers[self.batches % self.parsers.len()].recv().ok()?;
        self.batches += 1;
        let first_line = self.lines + 1;
        Some(match parsed {
            Ok(batch) => {
                self.lines += u64::from(batch.length);
                Ok(Batch { first_line, ..batch })
            }
            Err(Fault::LongLine(_)) => Err(Fault::LongLine(first_line)),
            Err(fault) => Err(fault),
        })
    }
}

/// Stops early when `send` says that nobody is reading any more.
fn cut(source: Source, send: &mut impl FnMut(Chunk) -> bool) -> Result<(), Fault> {
    let size = source.size.unwrap_or(0);
    let (mut text, mut start) = (source.into_utf8()?, Vec::new());
    let (format, fault) = read_start(&mut text, &mut start);
    if let Some(format) = format {
        start.reserve(size as usize);
        let rest = text.take(MOST_BYTES + 1 - start.len() as u64).read_to_end(&mut start);
        if start.len() as u64 > MOST_BYTES {
            return Err(Fault::TooLarge);
        }
        send(Ok((start, Some(format))));
        return Ok(rest.map(drop)?);
    } else if let Some(fault) = fault {
        send(Ok((start, None)));
        return Err(fault.into());
    }
    let mut text = io::Cursor::new(start).chain(text);
    let (mut buffer, mut pending, mut total) = (vec![0; READ_SIZE], Vec::new(), 0);
    loop {
        let read = match text.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Ok(read) if read > 0 => &buffer[..read],
            ended => {
                send(Ok((pending, None)));
                return Ok(ended.map(drop)?);
            }
        };
        total += read.len() as u64;
        if total > MOST_BYTES {
            return Err(Fault::TooLarge);
        }
        if pending.len() + memchr::memchr(b'\n', read).unwrap_or(read.len()) > MOST_PER_LINE {
            return Err(Fault::LongLine(0));
        }
        let (whole, rest) = read.split_at(memchr::memrchr(b'\n', read).map_or(0, |end| end + 1));
        pending.extend_from_slice(whole);
        if !whole.is_empty() && !send(Ok((std::mem::take(&mut pending), None))) {
            return Ok(());
        }
        pending.extend_from_slice(rest);
    }
}

/// Reads no further than it takes to know whether this is a trace, since a log may be live.
fn read_start(text: &mut impl Read, start: &mut Vec<u8>) -> (Option<Format>, Option<io::Error>) {
    let mut buffer = vec![0; 16 << 10];
    loop {
        match (text.read(&mut buffer), &buffer) {
            (Ok(0), _) => return (None, None),
            (Ok(read), buffer) => start.extend(&buffer[..read]),
            (Err(error), _) if error.kind() == io::ErrorKind::Interrupted => {}
            (Err(error), _) => return (None, Some(error)),
        }
        match sniff(start) {
            Sniffed::Log => return (None, None),
            Sniffed::Trace(format) => return (Some(format), None),
            Sniffed::NeedsMore => {}
        }
    }
}

fn spawn_parser() -> (SyncSender<Chunk>, Receiver<Result<Batch, Fault>>) {
    let ((input, chunks), (output, batches)) = (sync_channel::<Chunk>(2), sync_channel(2));
    thread::spawn(move || {
        chunks.into_iter().try_for_each(|chunk| output.send(chunk.map(parse_chunk)))
    });
    (input, batches)
}

fn parse_chunk((bytes, format): (Vec<u8>, Option<Format>)) -> Batch {
    let Some(format) = format else { return parse(&bytes) };
    let text = String::from_utf8(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into());
    Batch { first_line: 0, lines: vec![(0, Line::Trace(format, text))], length: 0 }
}

fn parse(bytes: &[u8]) -> Batch {
    let (text, _) = encoding_rs::UTF_8.decode_without_bom_handling(bytes);
    let mut batch = Batch { first_line: 0, lines: Vec::with_capacity(bytes.len() / 48), length: 0 };
    let mut start = 0;
    let unended = (!text.ends_with('\n')).then_some(text.len());
    for end in memchr::memchr_iter(b'\n', text.as_bytes()).chain(unended) {
        let line = &text[std::mem::replace(&mut start, end + 1)..end];
        // Files joined with `cat` keep a byte-order mark each.
        let line = line.trim_ascii().trim_start_matches('\u{feff}');
        if !line.is_empty() {
            batch.lines.push((batch.length, line::parse(line)));
        }
        batch.length += 1;
    }
    batch
}
