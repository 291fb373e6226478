//! The part of a job's output that goes to the dashboard and the recording.
//!
//! The first `START` bytes are sent in full as they arrive. After that, only the latest few lines (a
//! glimpse) are sent at intervals. When the job finishes, the end of its output is sent.

use std::time::{Duration, Instant};

use encoding_rs::{Decoder, UTF_8};

use super::controls::Process;
use crate::event::Kind;

const START: usize = 128 << 10;
const GLIMPSE: usize = 4 << 10;
const END: usize = 64 << 10;
/// Glimpses come ever more slowly, so that a job that prints for hours keeps the recording small.
const FIRST_INTERVAL: Duration = Duration::from_millis(100);
const LAST_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Excerpt<'a> {
    process: &'a Process,
    /// Holds a character that is split across reads.
    decoder: Decoder,
    seen: usize,
    binary: bool,
    waiting: Vec<u8>,
    omitted: usize,
    sent: Instant,
    interval: Duration,
}

impl<'a> Excerpt<'a> {
    pub fn new(process: &'a Process) -> Self {
        Self {
            process,
            decoder: UTF_8.new_decoder_without_bom_handling(),
            seen: 0,
            binary: false,
            waiting: Vec::new(),
            omitted: 0,
            sent: Instant::now(),
            interval: FIRST_INTERVAL,
        }
    }

    pub fn add(&mut self, bytes: &[u8]) {
        let (start, rest) = bytes.split_at(START.saturating_sub(self.seen).min(bytes.len()));
        self.binary |= self.seen == 0 && start.contains(&0);
        self.seen += bytes.len();
        if self.binary {
            self.omitted += bytes.len();
            return;
        }
        if !start.is_empty() {
            self.waiting.extend(start);
            self.send(false);
        }
        let (skipped, kept) = rest.split_at(rest.len().saturating_sub(END));
        if !skipped.is_empty() || self.waiting.len() > 2 * END {
            self.keep_last(if skipped.is_empty() { END } else { 0 });
        }
        self.omitted += skipped.len();
        self.waiting.extend(kept);
    }

    /// Sends a glimpse if one is due. If the job is `quiet`, these may be its last lines, so more of them
    /// are sent.
    pub fn tick(&mut self, quiet: bool) {
        if !self.waiting.is_empty() && self.sent.elapsed() >= self.interval {
            self.keep_last(if quiet { END / 4 } else { GLIMPSE });
            self.interval = self.interval.mul_f32(1.1).min(LAST_INTERVAL);
            self.send(false);
        }
    }

    pub fn finish(mut self) {
        self.keep_last(END);
        self.send(true);
    }

    fn keep_last(&mut self, bytes: usize) {
        self.omitted += self.waiting.drain(..self.waiting.len().saturating_sub(bytes)).len();
    }

    fn send(&mut self, last: bool) {
        if self.omitted > 0 {
            self.decoder = UTF_8.new_decoder_without_bom_handling();
            // After a gap, skip to the next line, so that the text does not begin inside a line or an
            // escape code.
            let line = memchr::memchr(b'\n', &self.waiting)
                .filter(|&end| end < 1024 && end + 1 < self.waiting.len());
            self.omitted += self.waiting.drain(..line.map_or(0, |end| end + 1)).len();
        }
        let mut text = String::with_capacity(
            self.decoder.max_utf8_buffer_length(self.waiting.len()).unwrap_or(0),
        );
        let _all_fits = self.decoder.decode_to_string(&self.waiting, &mut text, last);
        text.shrink_to_fit();
        self.waiting.clear();
        self.sent = Instant::now();
        let omitted = std::mem::take(&mut self.omitted) as u64;
        if !text.is_empty() || omitted > 0 {
            self.process.tell(|branch| Kind::Output { branch: Some(branch), text, omitted });
        }
    }
}
