//! Events from inside a command, which appends log lines to the file that `FANVIEW_EVENTS` names.
//!
//! Each line is put on the run's clock, given ids of the run, and nested under the lane of the process
//! that wrote it. It is a file and not a pipe, so that a writer never waits and never needs a reader.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use rustc_hash::FxHashMap;

use crate::event::{Branch, Event, Format, Id, Kind, Sink, Span, Status, Time};
use crate::import::spans_in_otlp;
use crate::log::{Line, UNTIMED, parse_from_inside};

/// A timestamp from this value on is taken as Unix time. A smaller one counts from an origin that only its
/// writer knows.
const EARLIEST_UNIX: Time = Time::from_millis(1_000_000_000_000);
const LONGEST_LINE: usize = 16 << 20;
/// The most bytes read at once, so that a flood of events does not hold up the reading thread's other work.
const READ_SIZE: u64 = 1 << 20;

/// The id of the process that wrote a line. `None` if the line gives no `pid`; it then counts as the
/// command's.
pub(crate) type Writer = Option<i32>;

/// The lane under which a writer's reported lanes are placed.
pub(crate) struct Home {
    pub lane: Id,
    /// Whether `lane` is a main lane. The writer's lanes then stand beside it, as a task's fan-outs do, and
    /// not inside it.
    pub is_main: bool,
    /// When that lane started.
    pub since: Time,
}

/// What an [`Inbox`] needs to know about the command's own lanes in order to place reported events.
pub(crate) trait Surroundings {
    fn home_of(&mut self, writer: Writer) -> Home;

    /// Called when, at time `t`, a writer opens its first lane or closes its last one.
    fn reports(&mut self, _writer: Writer, _t: Time, _has_open: bool) {}
}

struct Reported {
    number: u64,
    writer: Writer,
    /// The time of the branch's latest event. `None` if the branch has finished, or has so far only been
    /// named as a parent.
    open_at: Option<Time>,
    has_begun: bool,
}

pub(crate) struct Inbox {
    path: PathBuf,
    /// Present once the command has created the file.
    file: Option<File>,
    /// The start of a line whose end has not been written yet.
    rest: Vec<u8>,
    sink: Sink,
    /// The Unix time at which the run's clock stood at zero.
    epoch: Time,
    origins: FxHashMap<Writer, Time>,
    /// The reported branches. A numeric id is keyed with its writer, since many processes count from 1. A
    /// named id is keyed without one, so that all writers share it.
    branches: FxHashMap<(Writer, Id), Reported>,
    budgets: FxHashMap<(Writer, u64), u64>,
    open: FxHashMap<Writer, usize>,
    /// How many lines could not be used, and why the first could not.
    skipped: (usize, String),
}

impl Inbox {
    pub fn new(path: PathBuf, sink: Sink) -> Self {
        let epoch = Time::from(UNIX_EPOCH.elapsed().unwrap_or_default()) - sink.now();
        let (rest, origins, branches, budgets, open, skipped) = Default::default();
        Self { path, file: None, rest, sink, epoch, origins, branches, budgets, open, skipped }
    }

    /// Whether the command has created the events file.
    pub fn is_used(&self) -> bool {
        self.file.is_some()
    }

    /// Turns the file's new lines into events and sends them. Returns whether the read filled `READ_SIZE`,
    /// in which case more lines may be waiting.
    pub fn read(&mut self, around: &mut impl Surroundings) -> bool {
        self.file = self.file.take().or_else(|| File::open(&self.path).ok());
        let Some(file) = &self.file else { return false };
        let mut bytes = std::mem::take(&mut self.rest);
        let read = file.take(READ_SIZE).read_to_end(&mut bytes).unwrap_or(0);
        let whole = memchr::memrchr(b'\n', &bytes).map_or(0, |end| end + 1);
        self.rest =
            bytes.split_off(if bytes.len() - whole > LONGEST_LINE { bytes.len() } else { whole });
        self.take(&bytes, around);
        read as u64 == READ_SIZE
    }

    /// Reads the rest, cancels what is still open, and returns a warning if lines were skipped.
    pub fn close(mut self, around: &mut impl Surroundings) -> Option<String> {
        // A process that was left behind may write for ever, so only what is there now is read.
        let length =
            self.file.as_ref().map_or_else(|| self.path.metadata(), File::metadata).ok()?.len();
        for _ in 0..=length / READ_SIZE {
            self.read(around);
        }
        let unended = std::mem::take(&mut self.rest);
        self.take(&unended, around);
        self.cancel_where(|_| true, around);
        std::fs::remove_file(&self.path).ok();
        let (count, why) = self.skipped;
        (count > 0)
            .then(|| format!("skipped lines in FANVIEW_EVENTS ({count}), the first because {why}"))
    }

    /// Cancels the lanes that a process has left open as it exited.
    pub fn writer_has_gone(&mut self, pid: i32, around: &mut impl Surroundings) {
        if self.open.contains_key(&Some(pid)) {
            self.cancel_where(|writer| writer == Some(pid), around);
        }
    }

    /// Sends spans whose times are Unix times, placed under `home`.
    pub fn take_spans(&self, spans: impl IntoIterator<Item = Span>, home: &Home) {
        let t = self.sink.now();
        let events: Vec<_> = spans
            .into_iter()
            .map(|span| Event { t, kind: Kind::Span(on_run_clock(span, self.epoch, home).into()) })
            .collect();
        self.sink.emit_all(events);
    }

    fn cancel_where(&mut self, is_gone: impl Fn(Writer) -> bool, around: &mut impl Surroundings) {
        let t = self.sink.now();
        let left = self.branches.values_mut().filter(|it| is_gone(it.writer));
        let mut left: Vec<_> = left.filter_map(|it| it.open_at.take().map(|_| it.number)).collect();
        left.sort_unstable();
        self.sink.emit_all(
            left.into_iter()
                .rev()
                .map(|number| Event { t, kind: Kind::finish(number, Status::Cancelled, None) }),
        );
        for (writer, _) in self.open.extract_if(|&writer, _| is_gone(writer)) {
            around.reports(writer, t, false);
        }
    }

    fn take(&mut self, bytes: &[u8], around: &mut impl Surroundings) {
        let (now, mut events) = (self.sink.now(), Vec::new());
        for line in
            String::from_utf8_lossy(bytes).lines().map(str::trim).filter(|line| !line.is_empty())
        {
            let taken = match parse_from_inside(line) {
                (writer, _, Line::Event(event)) => {
                    self.translate(event, writer, now, around).map(|event| events.extend(event))
                }
                (writer, parent, Line::Bad(_)) if line.contains("\"resourceSpans\"") => {
                    spans_in_otlp(line).map(|spans| {
                        let mut home = around.home_of(writer);
                        home.lane = parent
                            .map_or(home.lane, |parent| self.branch(&parent, writer).number.into());
                        events.extend(spans.into_iter().map(|span| Event {
                            t: now,
                            kind: Kind::Span(on_run_clock(span, self.epoch, &home).into()),
                        }));
                    })
                }
                (.., Line::Bad(why)) => Err(why),
                (.., Line::Header { .. } | Line::Unknown) => Ok(()),
            };
            if let Err(why) = taken {
                self.skipped.0 += 1;
                self.skipped.1.extend((self.skipped.0 == 1).then_some(why));
            }
        }
        self.sink.emit_all(events);
    }

    fn branch(&mut self, id: &Id, writer: Writer) -> &mut Reported {
        let new = || Reported {
            number: self.sink.reserve_ids(1),
            writer,
            open_at: None,
            has_begun: false,
        };
        self.branches
            .entry((writer.filter(|_| id.number().is_some()), id.clone()))
            .or_insert_with(new)
    }

    /// Puts a reported event on this run's clock, and gives it this run's ids. Returns `None` for an event
    /// about the inner run as a whole, such as its end, since that does not apply to this run.
    fn translate(
        &mut self,
        Event { t, mut kind }: Event,
        writer: Writer,
        now: Time,
        around: &mut impl Surroundings,
    ) -> Result<Option<Event>, String> {
        let home = around.home_of(writer);
        let origin = match t {
            UNTIMED => self.epoch,
            _ if t >= EARLIEST_UNIX => self.epoch,
            _ => *self.origins.entry(writer).or_insert(t - now),
        };
        let mut t = if t == UNTIMED { now } else { (t - origin).min(now).max(home.since) };
        let nest = |inbox: &mut Self, parent: &mut Option<Id>| {
            let given = parent.take().map(|parent| inbox.branch(&parent, writer).number.into());
            *parent = given.or((!home.is_main).then(|| home.lane.clone()));
        };
        match &mut kind {
            Kind::Begin
            | Kind::End { .. }
            | Kind::Earlier { .. }
            | Kind::Forecast { .. }
            | Kind::Usage { branch: None, .. } => return Ok(None),
            Kind::Queue(Branch { parent, .. })
            | Kind::Start(Branch { parent, .. })
            | Kind::FanOut { parent, .. }
            | Kind::Join { parent, .. } => nest(self, parent),
            Kind::Limit { group, parent, limit } => {
                if group.is_some() || limit.budget.is_none() {
                    nest(self, parent);
                }
                limit.budget = limit.budget.map(|own| {
                    *self.budgets.entry((writer, own)).or_insert_with(|| self.sink.reserve_ids(1))
                });
            }
            Kind::Output { branch: branch @ None, .. } => {
                *branch = (!home.is_main).then_some(home.lane);
                return Ok(Some(Event { t, kind }));
            }
            Kind::Span(span) => {
                let inside = span.inside.take().map(|id| self.branch(&id, writer).number.into());
                // Each process counts its `tracing` spans from 1, so the writer's id is added to keep the
                // traces apart.
                span.trace = format!("{}{}", writer.unwrap_or(0), span.trace).into();
                **span = on_run_clock(
                    std::mem::take(span),
                    origin,
                    &Home { lane: inside.unwrap_or(home.lane), ..home },
                );
            }
            _ => {}
        }
        if let Kind::Queue(branch) | Kind::Start(branch) = &mut kind {
            branch.label.get_or_insert_with(|| branch.id.to_string().into());
        }
        let (opens, ends) =
            (matches!(kind, Kind::Queue(_) | Kind::Start(_)), matches!(kind, Kind::Finish { .. }));
        let Some(id) = kind.branch_mut() else { return Ok(Some(Event { t, kind })) };
        let fresh = self.sink.reserve_ids(opens.into());
        let reported = self.branch(id, writer);
        let was_open = reported.open_at.is_some();
        if !opens && !was_open {
            return Err(format!("branch {id} is not running"));
        } else if !was_open && std::mem::replace(&mut reported.has_begun, true) {
            // A script may use a name again, as in a loop, and that is a new branch.
            (reported.number, reported.writer) = (fresh, writer);
        }
        let owner = reported.writer;
        // Keep a branch's events in order, even if some lines have a timestamp and others are dated when
        // read.
        t = t.max(reported.open_at.unwrap_or(t));
        (*id, reported.open_at) = (reported.number.into(), (!ends).then_some(t));
        if ends || !was_open {
            self.count_open(owner, t, !ends, around);
        }
        Ok(Some(Event { t, kind }))
    }

    fn count_open(
        &mut self,
        writer: Writer,
        t: Time,
        is_more: bool,
        around: &mut impl Surroundings,
    ) {
        let open = self.open.entry(writer).or_default();
        *open = if is_more { *open + 1 } else { open.saturating_sub(1) };
        if *open == usize::from(is_more) {
            self.open.retain(|_, open| *open > 0);
            around.reports(writer, t, is_more);
        }
    }
}

/// `origin` is where the span's clock stood when the run's stood at zero.
fn on_run_clock(mut span: Span, origin: Time, home: &Home) -> Span {
    span.shift(Time::ZERO - origin);
    span.start = span.start.max(home.since);
    span.end = span.end.map(|end| end.max(span.start));
    Span { from: Some(Format::Inside), inside: Some(home.lane.clone()), ..span }
}
