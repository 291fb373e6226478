//! What happened to one branch, with what it printed in between.

use std::collections::VecDeque;

use super::Tone;
use super::printed::{Printed, Printer};
use super::{amount, duration, printable, short_label};
use crate::event::{Status, Time};
use crate::model::{Happened, Lane, LaneId, Note, Noted, OutputChunk, Run};

/// An error or a reason longer than this is cut.
const LONGEST_MESSAGE: usize = 1 << 16;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Entry {
    pub t: Time,
    /// What happened, such as `retry`. It is empty for a line of output.
    pub word: &'static str,
    pub tone: Tone,
    pub line: Printed,
}

impl Entry {
    fn new(t: Time, word: &'static str, tone: Tone, text: &str) -> Self {
        let line = Printed { text: printable(text, LONGEST_MESSAGE), ..Printed::default() };
        Self { t, word, tone, line }
    }

    /// The entry as a line for a file or the clipboard. Output gets no timestamp, so that it can be reused
    /// as it is.
    pub fn to_text(&self, run: &Run) -> String {
        let Self { word, line, .. } = self;
        match *word {
            "" if line.continues => line.text.clone(),
            "" => line.text.clone() + "\n",
            _ => {
                format!("[{:>7}] {word} {}", duration(self.t - run.start()), line.text)
                    .trim_end()
                    .to_owned()
                    + "\n"
            }
        }
    }

    pub(super) fn of_retry(t: Time, reason: &str, backoff: Time) -> Self {
        let again = (backoff > Time::ZERO).then(|| format!(" (again in {})", duration(backoff)));
        Self::new(
            t,
            "retry",
            Tone::Warning,
            (reason.to_owned() + &again.unwrap_or_default()).trim_start(),
        )
    }

    pub(super) fn led_by(mut self, run: &Run, lane: LaneId, gap: &str) -> Self {
        let gap = if self.line.text.is_empty() { "" } else { gap };
        self.line.text.insert_str(0, &(short_label(run, &run.lane(lane).label, 200) + gap));
        self
    }

    fn of_note(note: &Note) -> Option<Self> {
        let (word, tone, text) = match &note.what {
            Noted::Step(node) => ("step", Tone::Faint, node.to_string()),
            Noted::Retry(retry) => {
                return Some(Self::of_retry(note.t, &retry.reason, retry.backoff));
            }
            Noted::Pause => ("paused", Tone::Accent, String::new()),
            Noted::Stall(length) => (
                "stalled",
                Tone::Warning,
                format!("{} while another branch held its thread", duration(*length)),
            ),
            Noted::Usage(usage) => {
                let bound = if usage.memory_at_most { "at most " } else { "" };
                let memory = usage.peak_memory.map(|bytes| {
                    format!(", peak memory {bound}{} MiB", amount(bytes.div_ceil(1 << 20) as f64))
                });
                let (cpu, memory) = (duration(usage.cpu), memory.unwrap_or_default());
                match usage.exit {
                    Some(status) => (
                        "exited",
                        Tone::Faint,
                        format!("with status {status}; {cpu} of CPU{memory}"),
                    ),
                    None => (
                        "computed",
                        Tone::Faint,
                        format!(
                            "for {cpu}, and waited {} for a core{memory}",
                            duration(usage.starved)
                        ),
                    ),
                }
            }
            Noted::Wait
            | Noted::Contend
            | Noted::Resume(_)
            | Noted::Count(..)
            | Noted::Error(_)
            | Noted::Abandoned => return None,
        };
        Some(Self::new(note.t, word, tone, &text))
    }

    fn of_finish(run: &Run, lane: &Lane, at: Time) -> Option<Self> {
        let (t, status) = lane.finished(at)?;
        let (word, tone, timed) = match status {
            Status::Ok => ("finished", Tone::Good, "in"),
            Status::Unknown => ("ended", Tone::Plain, "after"),
            Status::Failed => ("failed", Tone::Bad, "after"),
            Status::Cancelled if lane.is_abandoned() => ("abandoned", Tone::Faint, "after"),
            Status::Cancelled => ("cancelled", Tone::Faint, "after"),
        };
        let mut text = lane
            .elapsed(at)
            .map_or("before it started".into(), |time| format!("{timed} {}", duration(time)));
        let counted = |(counter, total): (usize, f64)| {
            format!("{} {}", amount(total), run.counters()[counter])
        };
        let counters: Vec<_> = lane.counters(at).into_iter().map(counted).collect();
        if !counters.is_empty() {
            text += &format!(" ({})", counters.join(", "));
        }
        if let Some(error) = lane.error(at) {
            text += &format!(": {error}");
        }
        Some(Self::new(t, word, tone, &text))
    }

    /// The entry for something that happened at `t`, led by the branch's label.
    pub(super) fn labelled(run: &Run, t: Time, id: LaneId, what: Happened) -> Option<Self> {
        let lane = run.lane(id);
        let entry = match what {
            Happened::Start => Self::new(t, "started", Tone::Plain, ""),
            Happened::Pause => Self::new(t, "paused", Tone::Accent, ""),
            Happened::Finish => Self::of_finish(run, lane, t)?,
            Happened::Retry => lane
                .retries(t)
                .next_back()
                .map(|(_, retry)| Self::of_retry(t, &retry.reason, retry.backoff))?,
        };
        Some(entry.led_by(run, id, if what == Happened::Retry { ": " } else { " " }))
    }
}

/// Merges a lane's events with its output, which is fed in piece by piece.
pub(crate) struct History<F> {
    events: VecDeque<Entry>,
    printer: Printer,
    printed_at: Time,
    each: F,
}

impl<F: FnMut(Entry)> History<F> {
    /// With no `lane`, only output is merged. Of the notes, only the last `notes` are used.
    pub fn new(run: &Run, lane: Option<LaneId>, at: Time, notes: usize, each: F) -> Self {
        let mut events = VecDeque::new();
        if let Some(lane) = lane.map(|lane| run.lane(lane)) {
            events.extend(lane.notes(at).iter().rev().filter_map(Entry::of_note).take(notes));
            events.extend(lane.started(at).map(|t| Entry::new(t, "started", Tone::Plain, "")));
            if lane.queue_wait(at) > Time::ZERO {
                events.push_back(Entry::new(lane.created, "queued", Tone::Faint, ""));
            }
            events.make_contiguous().reverse();
            events.extend(Entry::of_finish(run, lane, at));
        }
        Self { events, printer: Printer::default(), printed_at: Time::MIN, each }
    }

    pub fn feed(&mut self, t: Time, omitted: u64, text: &str) {
        // Within one instant, output belongs after a start and before a retry or the finish.
        let precedes = |event: &mut Entry| {
            event.t < t || event.t == t && matches!(event.word, "queued" | "started" | "step")
        };
        while let Some(event) = self.events.pop_front_if(precedes) {
            // An attempt's unfinished line or colour must not run on into the next attempt.
            if matches!(event.word, "retry" | "exited") {
                self.end_line();
            }
            (self.each)(event);
        }
        self.printed_at = t;
        if omitted > 0 {
            self.end_line();
            let text = format!("{} bytes of output", amount(omitted as f64));
            (self.each)(Entry::new(t, "left out", Tone::Warning, &text));
        }
        self.printer.feed(text, |line| {
            (self.each)(Entry { t, word: "", tone: Tone::Plain, line });
        });
    }

    pub fn finish(mut self) {
        self.end_line();
        self.events.into_iter().for_each(self.each);
    }

    fn end_line(&mut self) {
        let t = self.printed_at;
        self.printer.flush(|line| {
            (self.each)(Entry { t, word: "", tone: Tone::Plain, line });
        });
    }
}

fn collect(
    run: &Run,
    lane: Option<LaneId>,
    at: Time,
    notes: usize,
    pieces: &[OutputChunk],
) -> Vec<Entry> {
    let mut entries = Vec::new();
    let mut history = History::new(run, lane, at, notes, |entry| {
        entries.push(entry);
    });
    for piece in pieces {
        history.feed(piece.t, piece.omitted, &piece.text);
    }
    history.finish();
    entries
}

/// A lane's whole history or, with `None`, what the program itself printed.
pub(crate) fn history(run: &Run, lane: Option<LaneId>, at: Time) -> Vec<Entry> {
    collect(run, lane, at, usize::MAX, run.output(lane, at))
}

/// The last `count` entries of [`history`], at a cost that does not grow with its length.
pub(crate) fn history_tail(run: &Run, lane: Option<LaneId>, at: Time, count: usize) -> Vec<Entry> {
    let (pieces, mut newlines) = (run.output(lane, at), 0);
    let needed = pieces.iter().rev().take(count + 32).take_while(|piece| {
        // Take one line more than is shown, since the first may begin in the middle of an escape sequence.
        let needed = newlines <= count + 1;
        newlines += piece.text.bytes().filter(|&byte| byte == b'\n').count();
        needed
    });
    let mut entries = collect(run, lane, at, count, &pieces[pieces.len() - needed.count()..]);
    entries.split_off(entries.len().saturating_sub(count))
}

/// What a running lane is doing: its latest line of output, or its step if that is newer.
pub(crate) fn doing(run: &Run, id: LaneId, at: Time) -> Option<String> {
    let says = |entry: &Entry| {
        matches!(entry.word, "" | "step" | "retry") && !entry.line.text.trim().is_empty()
    };
    let lane = run.lane(id);
    let latest = (!run.output(Some(id), at).is_empty()).then(|| history_tail(run, Some(id), at, 4));
    match latest.into_iter().flatten().rfind(says) {
        Some(entry) if entry.word.is_empty() => Some(entry.line.text.trim().into()),
        // A step that has its fan-out's name, or its lane's, says nothing.
        _ => (lane.step(at))
            .filter(|&step| Some(step) != run.group_name(run.place(id).0) && step != lane.label)
            .map(String::from),
    }
}

/// Where `needle`, which is in lower case, first stands in `text`.
pub(crate) fn find(text: &str, needle: &str) -> Option<usize> {
    let (first, needle) = (*needle.as_bytes().first()?, needle.as_bytes());
    let mut candidates = memchr::memchr2_iter(first, first.to_ascii_uppercase(), text.as_bytes());
    candidates.find(|&at| {
        text.as_bytes()
            .get(at..at + needle.len())
            .is_some_and(|found| found.eq_ignore_ascii_case(needle))
    })
}

/// Whether a lane's steps, errors or output hold `needle`.
pub(crate) fn mentions(run: &Run, lane: LaneId, at: Time, needle: &str) -> bool {
    // An empty needle matches nothing, so return before reading all of the output.
    if needle.is_empty() {
        return false;
    }
    let noted = run.lane(lane).notes(at).iter().filter_map(|note| match &note.what {
        Noted::Step(text) | Noted::Error(text) => Some(text),
        Noted::Retry(retry) => Some(&retry.reason),
        _ => None,
    });
    let pieces = run.output(Some(lane), at);
    let printed = || {
        collect(run, None, at, 0, pieces)
            .iter()
            .any(|entry| find(&entry.line.text, needle).is_some())
    };
    noted.into_iter().any(|text| find(text, needle).is_some()) || !pieces.is_empty() && printed()
}

/// The last `count` things that happened to any branch, and the program's own prints.
pub(crate) fn recent(run: &Run, at: Time, count: usize) -> Vec<Entry> {
    let happened =
        run.happenings_before(at).filter_map(|(t, lane, what)| Entry::labelled(run, t, lane, what));
    let mut entries: Vec<_> = happened.take(count).collect();
    entries.reverse();
    entries.extend(history_tail(run, None, at, count));
    entries.sort_by_key(|entry| entry.t);
    entries.split_off(entries.len().saturating_sub(count))
}
