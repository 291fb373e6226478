//! A run as Chrome's Trace Event JSON.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;

use crate::event::{Status, Time};
use crate::import::{ATTEMPT, FAILED_ATTEMPT, WAITING, WHOLE_RUN};
use crate::model::{LaneId, Phase, Run, Segment};

/// An event of Chrome's format. Times are in microseconds.
#[derive(Default, Serialize)]
struct Slice<'a> {
    ph: &'a str,
    name: &'a str,
    cat: &'a str,
    ts: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    dur: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<usize>,
    pid: u8,
    tid: usize,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    args: BTreeMap<&'a str, &'a str>,
}

/// Writes the run as a trace. Slices on one track must nest, so lanes that overlap go on separate tracks.
pub(super) fn write(run: &Run, out: &mut impl Write) -> io::Result<()> {
    let (end, micros) = (run.end(), |t: Time| (t - run.start()).micros());
    let mut before = "{\"traceEvents\":[\n";
    let mut write = |slice: Slice<'_>| {
        out.write_all(std::mem::replace(&mut before, ",\n").as_bytes())?;
        io::Result::Ok(serde_json::to_writer(&mut *out, &Slice { pid: 1, ..slice })?)
    };
    let args = match run.outcome(end) {
        Some(outcome) => ending(Some(outcome.status), outcome.error.as_deref()).collect(),
        None => ending((!run.is_cut_short()).then_some(Status::Ok), None).collect(),
    };
    write(Slice {
        ph: "X",
        name: run.name(),
        cat: WHOLE_RUN,
        dur: Some(micros(end)),
        // Perfetto takes thread 0 to be the main one, whose number is that of the process.
        tid: 1,
        args,
        ..Slice::default()
    })?;
    let (started, unstarted): (Vec<_>, Vec<_>) =
        run.lanes().map(|(id, _)| id).partition(|&id| run.lane(id).started(end).is_some());
    let mut tracks = run.slots(&started, |lane| run.lane(lane).end(end).min(end));
    tracks.extend(Some(unstarted).filter(|lanes| !lanes.is_empty()));
    for (tid, lanes) in (2..).zip(tracks) {
        let has_started = run.lane(lanes[0]).started(end).is_some();
        let track = if has_started { format!("slot {}", tid - 1) } else { "never started".into() };
        write(Slice {
            ph: "M",
            name: "thread_name",
            tid,
            args: [("name", &*track)].into(),
            ..Slice::default()
        })?;
        for id in lanes {
            let (lane, segments) = (run.lane(id), segments_of(run, id));
            let (number, status) = (id.index().to_string(), lane.finished(end).map(|it| it.1));
            for (index, &Segment { from, to, phase }) in segments.iter().enumerate() {
                let Some((name, cat)) = describe(&lane.label, phase) else { continue };
                let mut args = BTreeMap::from([("lane", &*number)]);
                let retried = lane.retries(to).next_back().filter(|&(t, _)| t == to && from < to);
                args.extend(retried.map(|(_, retry)| ("retried", &*retry.reason)));
                if index + 1 == segments.len() {
                    args.extend(ending(status, lane.error(end)));
                }
                let (ts, dur) = (micros(from), Some((to - from).micros()));
                write(Slice { ph: "X", name: &name, cat, ts, dur, tid, args, ..Slice::default() })?;
            }
        }
    }
    // Waits in the queue overlap freely, so they are written as asynchronous slices, which need not nest.
    for (id, lane) in run.lanes().filter(|(_, lane)| lane.queue_wait(end) > Time::ZERO) {
        for (ph, t) in [("b", lane.created), ("e", lane.created + lane.queue_wait(end))] {
            let (id, args) = (Some(id.index()), [("branch", &*lane.label)].into());
            write(Slice {
                ph,
                name: "queued",
                cat: WAITING,
                id,
                ts: micros(t),
                args,
                ..Slice::default()
            })?;
        }
    }
    writeln!(out, "\n]}}")
}

/// The lane's segments. The last is always an attempt, of zero length if need be, since its slice carries
/// the lane's status.
fn segments_of(run: &Run, id: LaneId) -> Vec<Segment> {
    let mut segments = run.own_segments(id, run.end());
    if segments.last().is_none_or(|last| last.phase < Phase::Working) {
        let end = run.lane(id).end(run.end()).min(run.end());
        segments.push(Segment { from: end, to: end, phase: Phase::Working });
    }
    segments
}

fn ending(status: Option<Status>, error: Option<&str>) -> impl Iterator<Item = (&str, &str)> {
    let status = status.map_or("unfinished", Status::word);
    [("status", status)].into_iter().chain(error.map(|error| ("error", error)))
}

fn describe(label: &str, phase: Phase) -> Option<(Cow<'_, str>, &'static str)> {
    let wait = match phase {
        Phase::Queued => return None,
        Phase::Working | Phase::Redone => return Some((label.into(), ATTEMPT)),
        Phase::FailedAttempt => return Some((label.into(), FAILED_ATTEMPT)),
        Phase::Backoff => "backoff",
        Phase::Waiting => "waiting",
        Phase::Paused => "paused",
        Phase::Nested => "waiting for its children",
        Phase::Stalled => "stalled",
    };
    Some(([label, ": ", wait].concat().into(), WAITING))
}
