//! Cuts a source into runs of whole lines, and parses those on every core.
//!
//! A batch is whatever one read returned, so a live stream's lines come through at once.

use std::io::{self, Read};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, OnceLock};
use std::thread;

use super::error::{Fault, describe};
use super::line::{self, Line};
use super::source::{MOST_BYTES, Source};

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

type Chunk = Result<Vec<u8>, Fault>;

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
                if let Ok(bytes @ [_, ..]) = chunk.as_deref().map(<[u8]>::trim_ascii_start) {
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
    let mut text = source.into_utf8()?;
    let (mut buffer, mut pending, mut total) = (vec![0; READ_SIZE], Vec::new(), 0);
    loop {
        let read = match text.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Ok(read) if read > 0 => &buffer[..read],
            ended => {
                send(Ok(pending));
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
        if !whole.is_empty() && !send(Ok(std::mem::take(&mut pending))) {
            return Ok(());
        }
        pending.extend_from_slice(rest);
    }
}

fn spawn_parser() -> (SyncSender<Chunk>, Receiver<Result<Batch, Fault>>) {
    let ((input, chunks), (output, batches)) = (sync_channel::<Chunk>(2), sync_channel(2));
    thread::spawn(move || {
        chunks.into_iter().try_for_each(|chunk| output.send(chunk.map(|bytes| parse(&bytes))))
    });
    (input, batches)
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
