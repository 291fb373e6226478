//! The last build in a `.ninja_log`.
//!
//! A row has the start and end of a command, in milliseconds since its build began, then a file time, an
//! output and a hash. Builds follow each other with nothing between them, and ninja shuffles the rows when it
//! compacts the log. Builds can still be told apart, because the file time of a row shows roughly when its
//! build began.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashSet};

use super::{Imported, Importer, Take};
use crate::event::{Branch, Event, Format, Kind, Status, Text, Time};
use crate::log::{Fault, Reader};
use crate::system::threads;

pub(super) const IMPORTER: Importer = Importer {
    format: Some(Format::Ninja),
    name: "a .ninja_log",
    sign: |start| start.trim_ascii_start().starts_with(HEADER.as_bytes()).then_some(0),
    read,
};

const HEADER: &str = "# ninja log v";
/// From this log version on, a row's file time is when the command started. In older logs it is when the
/// output was last modified.
const DATED_AT_START: u32 = 6;
const NEWEST: u32 = 7;
/// How far a file time may be off, in milliseconds, unless the file system keeps whole seconds.
const SLACK: i64 = 100;

struct Row<'a> {
    start: i64,
    end: i64,
    /// The file time in milliseconds, or zero if there is none.
    time: i64,
    output: &'a str,
    /// Hashes of the command and of the output's file name. They are only compared, so the text is not
    /// needed.
    command: u64,
    file: u64,
}

/// What was read from one part of the log: its rows, the version if it has a header, its number of lines, and
/// the line numbers of the unreadable ones.
#[derive(Default)]
struct Parsed<'a> {
    rows: Vec<Row<'a>>,
    version: Option<u32>,
    lines: u64,
    unreadable: Vec<u64>,
}

impl<'a> Parsed<'a> {
    fn new(text: &'a str) -> Self {
        let (mut parsed, mut from) = (Self::default(), 0);
        parsed.rows.reserve(text.len() / 32);
        for to in memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]) {
            let line = &text[std::mem::replace(&mut from, to + 1)..to];
            let line = line.trim_start_matches('\u{feff}').trim_ascii();
            parsed.lines += 1;
            match (line.strip_prefix(HEADER), Row::parse(line)) {
                (Some(given), _) => parsed.version = given.parse().ok(),
                (_, Some(row)) => parsed.rows.push(row),
                _ if line.is_empty() => {}
                _ => parsed.unreadable.push(parsed.lines),
            }
        }
        parsed
    }
}

/// A path's folder and its file name.
fn split(output: &str) -> (&str, &str) {
    let slash = output.bytes().rposition(|byte| byte == b'/');
    slash.map_or(("", output), |slash| (&output[..slash], &output[slash + 1..]))
}

impl<'a> Row<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (mut tabs, mut from) = (memchr::memchr_iter(b'\t', line.as_bytes()), 0);
        let mut field = || tabs.next().map(|to| &line[std::mem::replace(&mut from, to + 1)..to]);
        let mut number = || field()?.parse::<i64>().ok();
        let (start, end, time) = (number()?, number()?, number()?);
        // The file time is in nanoseconds, in tenths of a microsecond on Windows, or in seconds in old logs.
        // Its size tells which.
        let time = match time {
            100_000_000_000_000_000.. => time / 1_000_000,
            100_000_000_000.. => time / 10_000,
            _ => time.max(0) * 1000,
        };
        let output = field()?;
        let [command, file] =
            [&line[from..], split(output).1].map(|text| FxBuildHasher.hash_one(text));
        (0 <= start && start <= end && end < 1 << 40).then_some(Self {
            start,
            end,
            time,
            output,
            command,
            file,
        })
    }

    /// The file time, if there is one, and how far it may be off.
    fn dated(&self) -> Option<(i64, i64)> {
        (self.time > 0)
            .then_some((self.time, if self.time % 1000 == 0 { 1000 + SLACK } else { SLACK }))
    }

    /// Whether this row can belong to a build that began at the file time `origin`, give or take `slack`.
    fn fits(&self, (origin, slack): (i64, i64)) -> bool {
        self.dated().is_some_and(|(time, own)| {
            (self.start - slack.max(own)..=self.end + slack.max(own)).contains(&(time - origin))
        })
    }
}

fn read(reader: Reader, take: Take<'_>) -> Result<(), Fault> {
    reader.whole(|text| {
        let middle = memchr::memrchr(b'\n', &text.as_bytes()[..text.len() / 2]).unwrap_or(0);
        let (first, second) =
            threads::both(|| Parsed::new(&text[..middle]), || Parsed::new(&text[middle..]));
        // The split is at a newline, so the second half's line 1 is the first half's last line.
        let later = second.unreadable.iter().map(|number| first.lines + number - 1);
        for number in first.unreadable.iter().copied().chain(later) {
            let why = "it is not a start, an end, a time, an output and a hash, with tabs between";
            let _ = take(Imported::Skipped(number, why.into()));
        }
        let version = second.version.or(first.version).unwrap_or(0);
        let rows: Vec<_> = first.rows.iter().chain(&second.rows).collect();
        if !(4..=NEWEST).contains(&version) {
            return Err(Fault::Unusable(format!(
                "fanview reads a .ninja_log of version 4 to {NEWEST}, and this is not one"
            )));
        }
        let shared_files = repeated(rows.iter().map(|row| row.file));
        let (count, last) = (rows.len(), last_build(&rows, version, &shared_files));
        if last.len() < count {
            let _ = take(Imported::Correction(format!(
                "left out the rows of earlier builds ({})",
                count - last.len()
            )));
        }
        threads::pipeline(
            |emit| write(&last, &shared_files, emit),
            |mut events| _ = take(Imported::Events(&mut events)),
        );
        Ok(())
    })
}

/// The values that occur more than once. For millions of values, sorting is faster than a hash table.
fn repeated(values: impl Iterator<Item = u64>) -> FxHashSet<u64> {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable();
    values.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| pair[0]).collect()
}

/// The rows of the last build, in the order they started. `shared_files` holds the file names that occur in
/// several rows. Only those rows need checking for a repeated output.
fn last_build<'r, 'a>(
    rows: &[&'r Row<'a>],
    version: u32,
    shared_files: &FxHashSet<u64>,
) -> Vec<&'r Row<'a>> {
    // Within a build, rows are written as commands end, and no output comes twice.
    let (mut outputs, mut later_end) = (FxHashSet::default(), i64::MAX);
    let in_order = |row: &&&Row<'a>| {
        std::mem::replace(&mut later_end, row.end) >= row.end
            && (!shared_files.contains(&row.file) || outputs.insert(row.output))
    };
    let tail = rows.len() - rows.iter().rev().take_while(in_order).count();
    let origin = origin_of_last(rows, version);
    let fits = |row: &&Row<'_>| origin.is_some_and(|origin| row.fits(origin));
    // A copied or unchanged output has an old file time or none. So every row of the ordered tail is kept
    // from the first one that fits, whether or not its own time fits.
    let mut first = match rows[tail..].iter().position(fits) {
        Some(position) => tail + position,
        None if origin.is_none() => tail,
        None => rows.len(),
    };
    while (tail + 1..rows.len()).contains(&first) && rows[first - 1].dated().is_none() {
        first -= 1;
    }
    let mut last = rows[first..].to_vec();
    if rows[..first].iter().any(fits) {
        let mut outputs: FxHashSet<_> = last.iter().map(|row| row.output).collect();
        last.extend(
            rows[..first].iter().rev().filter(|row| fits(row) && outputs.insert(row.output)),
        );
    }
    last.sort_by_key(|row| (row.start, row.end, row.command));
    last
}

/// The file time at which the build of the newest row began, and how far that may be off.
fn origin_of_last(rows: &[&Row<'_>], version: u32) -> Option<(i64, i64)> {
    let (position, newest) = rows.iter().enumerate().max_by_key(|(_, row)| row.time)?;
    let (time, slack) = newest.dated()?;
    let [by_start, by_end] = [newest.start, newest.end].map(|since| (time - since, slack));
    let others = || rows.iter().filter(|row| row.command != newest.command);
    // Even in a new log, a command that may leave its output unchanged is dated by that output, not by its
    // own start. The other rows show which reading fits.
    let is_by_end = version < DATED_AT_START
        || !others().any(|row| row.fits(by_start))
            && rows[..position]
                .iter()
                .rfind(|row| row.command != newest.command)
                .is_some_and(|row| row.fits(by_end));
    Some(if is_by_end { by_end } else { by_start })
}

fn write(rows: &[&Row<'_>], shared_files: &FxHashSet<u64>, emit: &mut dyn FnMut(Event)) {
    // A command with several outputs has a row for each.
    let edges = || {
        rows.chunk_by(|a, b| (a.start, a.end, a.command) == (b.start, b.end, b.command))
            .map(|rows| rows[0])
    };
    let shared_files =
        repeated(edges().map(|edge| edge.file).filter(|file| shared_files.contains(file)));
    let group = Some(Text::const_new("edges"));
    if let Some(first) = rows.first() {
        emit(Event {
            t: Time::from_millis(first.start),
            kind: Kind::dependent(group.clone(), None),
        });
    }
    for (number, edge) in (0_u64..).zip(edges()) {
        // The file name comes first, because a build's paths are long and alike, and a long label loses its
        // end.
        let label: Text = match split(edge.output) {
            (folder, file) if shared_files.contains(&edge.file) && !folder.is_empty() => {
                format!("{file} in {folder}").into()
            }
            (_, file) => file.into(),
        };
        let branch = Branch { label: Some(label), group: group.clone(), ..Branch::new(number) };
        emit(Event { t: Time::from_millis(edge.start), kind: Kind::Start(branch) });
        emit(Event {
            t: Time::from_millis(edge.end),
            kind: Kind::finish(number, Status::Ok, None),
        });
    }
}
