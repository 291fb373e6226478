//! Writes one attempt's output to the spool, with a tag on each line under `--tag`. Under `--line-buffer`
//! it also passes whole lines on as they arrive.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::controls::Process;
use super::shortage::patiently;
use super::spool::Output;
use super::{Item, Runner};

/// How much of the start, and of the end, of long output is searched for the reason of a failure.
const SEARCHED: u64 = 128 << 10;

/// How an attempt ended, as far as its output is concerned.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fate {
    Succeeded,
    /// The job failed but ended by itself, so its output is complete.
    Failed,
    /// The job was killed, so its output may be cut off anywhere.
    Killed,
}

pub(super) struct Collector<'a> {
    runner: &'a Runner,
    process: &'a Process,
    item: &'a Item,
    pub output: Output,
    /// What each line starts with.
    tag: Vec<u8>,
    streams: [Stream; 2],
}

/// The spool file of stdout or of stderr. The file is created only when there is something to put in it.
#[derive(Default)]
struct Stream {
    file: Option<File>,
    length: u64,
    /// The offset at which the last whole line ends.
    whole: u64,
    /// How many bytes have already been passed on.
    sent: u64,
    ends_in_nul: bool,
}

impl<'a> Collector<'a> {
    pub fn new(runner: &'a Runner, process: &'a Process, item: &'a Item) -> Self {
        let tag =
            if runner.rules.tag { [item.spaced(), b"\t".into()].concat() } else { Vec::new() };
        let output = runner.delivery.spool.new_output();
        Self { runner, process, item, output, tag, streams: Default::default() }
    }

    pub fn add(&mut self, stream: usize, bytes: &[u8]) -> io::Result<()> {
        if self.tag.is_empty() {
            return self.append(stream, bytes);
        }
        let mut starts_line = self.streams[stream].whole == self.streams[stream].length;
        let mut tagged = Vec::with_capacity(bytes.len() * 2);
        for line in bytes.split_inclusive(|&byte| byte == b'\n') {
            if std::mem::replace(&mut starts_line, true) {
                tagged.extend(&self.tag);
            }
            tagged.extend(line);
            // A long tag on many short lines must not fill the memory.
            if tagged.len() >= 1 << 20 {
                self.append(stream, &std::mem::take(&mut tagged))?;
            }
        }
        self.append(stream, &tagged)
    }

    /// Adds a line of fanview's own to the attempt's stderr.
    pub fn remark(&mut self, text: &str) -> io::Result<()> {
        self.end_line(1)?;
        self.add(1, format!("fanview: {text}\n").as_bytes())
    }

    /// Under `--line-buffer`, hands over the lines that have been completed.
    pub fn pass_on_lines(&mut self) -> io::Result<()> {
        (0..2).try_for_each(|stream| self.pass_on(stream, self.streams[stream].whole))
    }

    /// The start and the end of what the attempt printed to each stream.
    pub fn printed(&mut self) -> io::Result<[String; 2]> {
        let mut texts = [String::new(), String::new()];
        for (stream, text) in texts.iter_mut().enumerate() {
            let length = self.streams[stream].length;
            let middle = length.min(SEARCHED);
            for range in [0..middle, middle.max(length.saturating_sub(SEARCHED))..length] {
                let bytes = self.read(stream, range)?;
                let lines =
                    bytes.split_inclusive(|&byte| byte == b'\n').filter(|it| !it.contains(&0));
                let untagged = lines.map(|line| line.strip_prefix(&self.tag[..]).unwrap_or(line));
                text.extend(untagged.map(String::from_utf8_lossy));
            }
        }
        Ok(texts)
    }

    /// Deals with the output of an attempt that has ended: moves it to `--results`, or passes on its last
    /// lines. Whatever `self.output` still holds afterwards is for the caller to deliver or discard.
    pub fn finish(&mut self, fate: Fate) -> io::Result<()> {
        let delivery = &self.runner.delivery;
        if let Some(results) = self.runner.results.as_ref().filter(|_| fate != Fate::Killed) {
            self.streams = Default::default();
            let keep = || results.keep(self.item, &mut self.output, &delivery.spool);
            return patiently(self.runner, self.process, keep);
        }
        for stream in 0..2 {
            let withheld = stream == 0 && fate == Fate::Killed;
            // Add a missing last newline, or the line would run into the next job's first line.
            if !withheld && (fate != Fate::Succeeded || delivery.mixes_lines()) {
                self.end_line(stream)?;
            }
            let Stream { length, whole, sent, .. } = self.streams[stream];
            if sent > 0 || delivery.mixes_lines() {
                self.pass_on(stream, if withheld { whole } else { length })?;
            }
            if withheld || self.streams[stream].sent > 0 {
                delivery.spool.discard(self.output.only(stream));
                self.output.printed[stream] = false;
            }
        }
        Ok(())
    }

    fn end_line(&mut self, stream: usize) -> io::Result<()> {
        let Stream { length, whole, ends_in_nul, .. } = self.streams[stream];
        if whole < length && !ends_in_nul { self.append(stream, b"\n") } else { Ok(()) }
    }

    fn append(&mut self, stream: usize, bytes: &[u8]) -> io::Result<()> {
        let Some(&last) = bytes.last() else { return Ok(()) };
        self.output.printed[stream] = true;
        self.file(stream)?.write_all(bytes)?;
        let stream = &mut self.streams[stream];
        if let Some(end) = memchr::memrchr(b'\n', bytes) {
            stream.whole = stream.length + end as u64 + 1;
        }
        stream.length += bytes.len() as u64;
        stream.ends_in_nul = last == 0;
        Ok(())
    }

    fn pass_on(&mut self, stream: usize, until: u64) -> io::Result<()> {
        let (delivery, sent) = (&self.runner.delivery, self.streams[stream].sent);
        if sent < until && delivery.takes_lines_of(self.item.number, stream) {
            delivery.write_lines(stream, self.file(stream)?, sent..until);
            self.streams[stream].sent = until;
        }
        Ok(())
    }

    fn read(&mut self, stream: usize, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        if !bytes.is_empty() {
            self.file(stream)?.read_exact_at(&mut bytes, range.start)?;
        }
        Ok(bytes)
    }

    /// The spool file of `stream`, opened if need be. If opening fails, the other stream's file is closed
    /// first. Otherwise jobs that are short of descriptors could each hold one while they all wait for a
    /// second.
    fn file(&mut self, stream: usize) -> io::Result<&File> {
        let file = self.streams[stream].file.take();
        let open = || {
            let path = self.runner.delivery.spool.path(self.output.id, stream);
            File::options().read(true).append(true).create(true).open(path)
        };
        let other = &mut self.streams[1 - stream].file;
        let reopen =
            || open().or_else(|error| other.take().ok_or(error).map(drop).and_then(|()| open()));
        let file = file.map_or_else(|| patiently(self.runner, self.process, reopen), Ok)?;
        Ok(self.streams[stream].file.insert(file))
    }
}
