//! A run as CSV, with a row for each branch.

use std::io::{self, Write};

use crate::event::{Status, Time};
use crate::model::Run;
use crate::report::printable;

const COLUMNS: [&str; 10] = [
    "label", "parent", "fan_out", "status", "queued", "started", "finished", "seconds", "retries",
    "error",
];

/// Makes users' text safe for a cell. A spreadsheet would run a formula, and turn `007` or `1-2` into a
/// number or a date, so such text gets a leading `'`.
fn text(cell: &str) -> String {
    let cell = printable(cell, usize::MAX);
    let bare = cell.trim_start();
    let is_formula = bare.starts_with(['=', '+', '-', '@', '\'', '＝', '＋', '－', '＠']);
    let is_plain_integer =
        cell.len() <= 11 && cell.parse::<u64>().is_ok_and(|number| number.to_string() == cell);
    let looks_numeric = bare.contains(|c: char| c.is_ascii_digit())
        && bare.chars().all(|c| c.is_ascii_digit() || ".,/:-+eE%$() ".contains(c));
    if is_formula || looks_numeric && !is_plain_integer { format!("'{cell}") } else { cell }
}

pub(super) fn write(run: &Run, out: &mut impl Write) -> io::Result<()> {
    // By name, so that the columns do not depend on which counter happened to be used first.
    let mut by_name: Vec<_> = run.counters().iter().enumerate().collect();
    by_name.sort_by_key(|&(_, name)| name);
    let (mut table, end) = (csv::Writer::from_writer(out), run.end());
    let mut row = |cells: Vec<String>| {
        // Unwrap the I/O error, since the caller needs its kind to tell a closed pipe from a full disk.
        table.write_record(cells).map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        })
    };
    row(COLUMNS
        .map(String::from)
        .into_iter()
        .chain(by_name.iter().map(|(_, name)| text(name)))
        .collect())?;
    let seconds = |time: Option<Time>| time.map(|time| time.secs().to_string()).unwrap_or_default();
    let since_start = |t: Option<Time>| seconds(t.map(|t| t - run.start()));
    for (id, lane) in run.lanes().filter(|(_, lane)| !lane.main) {
        let (group, finished, counters) = (run.place(id).0, lane.finished(end), lane.counters(end));
        let mut cells = vec![
            text(&lane.label),
            text(run.group(group).parent.map_or("", |parent| &run.lane(parent).label)),
            text(run.group_name(group).unwrap_or_default()),
            finished.map(|(_, status)| status).map_or("unfinished", Status::word).into(),
            since_start(Some(lane.created)),
            since_start(lane.started(end)),
            since_start(finished.map(|(t, _)| t)),
            seconds(lane.elapsed(end)),
            lane.retries(end).count().to_string(),
            text(lane.error(end).unwrap_or_default()),
        ];
        cells.extend(
            by_name
                .iter()
                .map(|(counter, _)| counters.get(counter).map(f64::to_string).unwrap_or_default()),
        );
        row(cells)?;
    }
    table.flush()
}
