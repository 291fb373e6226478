//! The last build in a `.ninja_log`.
//!
//! A row has a command's start and end, in milliseconds since its build began, then a file time, an
//! output and a hash. Builds follow each other with nothing between them, and ninja shuffles the rows
//! when it compacts the log. But each row's file time tells about when its build began.

use std::ops::ControlFlow;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Importer, Piece, Take};
use crate::event::{Branch, Counters, Event, Format, Kind, Status, Text, Time};
use crate::log::{Fault, Reader};

pub(super) const IMPORTER: Importer = Importer {
    format: Some(Format::Ninja),
    name: "a .ninja_log",
    sign: |start| start.trim_ascii_start().starts_with(HEADER.as_bytes()).then_some(0),
    read,
};

const HEADER: &str = "# ninja log v";
/// From this version on the file time is that of the command's start, and before it that of the output.
const DATED_AT_START: u32 = 6;
const NEWEST: u32 = 7;
/// How far a file time may be off, in milliseconds, unless the file system keeps whole seconds.
const SLACK: i64 = 100;
const BATCH: usize = 2048;

struct Row<'a> {
    start: i64,
    end: i64,
    /// The file time in milliseconds, if there is one, and how far it may be off.
    dated: Option<(i64, i64)>,
    output: &'a str,
    hash: &'a str,
}

impl<'a> Row<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let mut fields = line.splitn(5, '\t');
        let mut number = || fields.next()?.parse::<i64>().ok();
        let (start, end, time) = (number()?, number()?, number()?);
        // It counts nanoseconds, or on Windows tenths of a microsecond, or in old logs seconds.
        let millis = match time {
            100_000_000_000_000_000.. => time / 1_000_000,
            100_000_000_000.. => time / 10_000,
            _ => time.max(0) * 1000,
        };
        let dated =
            (millis > 0).then_some((millis, if millis % 1000 == 0 { 1000 + SLACK } else { SLACK }));
        let row = Self { start, end, dated, output: fields.next()?, hash: fields.next()? };
        (0 <= start && start <= end && end < 1 << 40).then_some(row)
    }

    /// Whether it can be from a build that began at this file time.
    fn fits(&self, (origin, slack): (i64, i64)) -> bool {
        self.dated.is_some_and(|(time, own)| {
            (self.start - slack.max(own)..=self.end + slack.max(own)).contains(&(time - origin))
        })
    }
}

fn read(reader: Reader, take: Take<'_>) -> Result<(), Fault> {
    reader.whole(|text| {
        let (mut version, mut rows) = (0, Vec::with_capacity(text.len() / 96));
        for (number, line) in (1..).zip(text.lines()) {
            let line = line.trim_matches(['\u{feff}', ' ', '\r']);
            match (line.strip_prefix(HEADER), Row::parse(line)) {
                (Some(given), _) => version = given.parse().unwrap_or(0),
                (_, Some(row)) => rows.push(row),
                _ if line.is_empty() => {}
                _ => drop(take(Piece::Skipped(
                    number,
                    "it is not a start, an end, a time, an output and a hash, with tabs between"
                        .into(),
                ))),
            }
        }
        if !(4..=NEWEST).contains(&version) {
            return Err(Fault::Unusable(format!(
                "fanview reads a .ninja_log of version 4 to {NEWEST}, and this is not one"
            )));
        }
        let (count, last) = (rows.len(), last_build(&rows, version));
        if last.len() < count {
            let _ = take(Piece::Correction(format!(
                "left out the rows of earlier builds ({})",
                count - last.len()
            )));
        }
        let _ = write(&last, take);
        Ok(())
    })
}

/// In the order they started.
fn last_build<'r, 'a>(rows: &'r [Row<'a>], version: u32) -> Vec<&'r Row<'a>> {
    // Within a build, rows are written as commands end, and no output comes twice.
    let (mut outputs, mut later_end) = (FxHashSet::default(), i64::MAX);
    let in_order = |row: &&Row<'a>| {
        std::mem::replace(&mut later_end, row.end) >= row.end && outputs.insert(row.output)
    };
    let tail = rows.len() - rows.iter().rev().take_while(in_order).count();
    let origin = origin_of_last(rows, version);
    let fits = |row: &Row<'_>| origin.is_some_and(|origin| row.fits(origin));
    // A copied or unchanged output has an old time or none, so between rows that fit, the order decides.
    let mut first = match rows[tail..].iter().position(fits) {
        Some(position) => tail + position,
        None if origin.is_none() => tail,
        None => rows.len(),
    };
    while (tail + 1..rows.len()).contains(&first) && rows[first - 1].dated.is_none() {
        first -= 1;
    }
    let mut last: Vec<_> = rows[first..].iter().collect();
    if rows[..first].iter().any(fits) {
        let mut outputs: FxHashSet<_> = last.iter().map(|row| row.output).collect();
        last.extend(
            rows[..first].iter().rev().filter(|row| fits(row) && outputs.insert(row.output)),
        );
    }
    last.sort_by_key(|row| (row.start, row.end, row.hash));
    last
}

/// The file time at which the build of the newest row began, and how far that may be off.
fn origin_of_last(rows: &[Row<'_>], version: u32) -> Option<(i64, i64)> {
    let (position, newest) = rows.iter().enumerate().max_by_key(|(_, row)| row.dated)?;
    let (time, slack) = newest.dated?;
    let [by_start, by_end] = [newest.start, newest.end].map(|since| (time - since, slack));
    let others = || rows.iter().filter(|row| row.hash != newest.hash);
    // Even in a new log, a command that may leave its output unchanged has the time of that output.
    let is_by_end = version < DATED_AT_START
        || !others().any(|row| row.fits(by_start))
            && rows[..position]
                .iter()
                .rfind(|row| row.hash != newest.hash)
                .is_some_and(|row| row.fits(by_end));
    Some(if is_by_end { by_end } else { by_start })
}

fn write(rows: &[&Row<'_>], take: Take<'_>) -> ControlFlow<()> {
    // A command with several outputs has a row for each.
    let edges = || {
        rows.chunk_by(|a, b| (a.start, a.end, a.hash) == (b.start, b.end, b.hash))
            .map(|rows| rows[0])
    };
    let split = |output| str::rsplit_once(output, '/').unwrap_or(("", output));
    let mut uses = FxHashMap::<&str, u32>::default();
    for edge in edges() {
        *uses.entry(split(edge.output).1).or_default() += 1;
    }
    let mut events = Vec::with_capacity(BATCH);
    for (number, edge) in (0_u64..).zip(edges()) {
        // Paths in a build are long and alike, and a label is cut at its end.
        let label: Text = match split(edge.output) {
            (folder, file) if uses[file] > 1 && !folder.is_empty() => {
                format!("{file} in {folder}").into()
            }
            (_, file) => file.into(),
        };
        let start = Kind::Start(Branch {
            label: Some(label),
            group: Some("edges".into()),
            ..Branch::new(number)
        });
        let finish = Kind::Finish {
            branch: number.into(),
            status: Status::Ok,
            error: None,
            counters: Counters::default(),
            abandoned: false,
        };
        events.extend(
            [(edge.start, start), (edge.end, finish)]
                .map(|(t, kind)| Event { t: Time::from_millis(t), kind }),
        );
        if events.len() >= BATCH {
            take(Piece::Events(&mut events))?;
        }
    }
    take(Piece::Events(&mut events))
}
