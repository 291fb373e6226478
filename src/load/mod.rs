//! From a file or a stream to a [`Run`], with a note of what had to be skipped.

mod builder;

use std::ops::ControlFlow;
use std::path::Path;
use std::time::UNIX_EPOCH;

use crate::event::{Event, Format, Time};
use crate::import::{self, Imported};
use crate::log::{Fault, Line, ReadError, Reader, Source, VERSION};
use crate::model::{MAX_DEPTH, Run};
use crate::report::{plural, printable};
use crate::trace::Selection;
pub(crate) use builder::Builder;

/// A guess on the short side, so that the run seldom has to grow and move.
const USUAL_LINE: u64 = 48;
const MOST_RESERVED: u64 = 16 << 20;

impl Run {
    /// Reads an event log, a trace, or the record of a build or of CI, plain or gzipped. Beside the run comes a warning for each kind of
    /// line that had to be skipped. A run that is still being recorded lasts until now.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, holds no events, is of a newer version or is past a limit.
    pub fn open(path: impl AsRef<Path>) -> Result<(Self, Vec<String>), ReadError> {
        Loader::new(Source::open(path.as_ref())?, Selection::default()).load(None)
    }
}

#[derive(Default)]
struct Skipped {
    count: usize,
    first: Option<(u64, String)>,
}

impl Skipped {
    fn add(&mut self, line: u64, reason: impl FnOnce() -> String) {
        self.count += 1;
        self.first.get_or_insert_with(|| (line, printable(&reason(), 200)));
    }

    fn warning(&self, what: &str) -> Option<String> {
        let (line, reason) = self.first.as_ref()?;
        let first = if self.count == 1 { "on" } else { "the first on" };
        // An importer's events come from no one line.
        let place = if *line == 0 { String::new() } else { format!(", {first} line {line}") };
        Some(format!("skipped {}{place}: {reason}", plural(self.count, what)))
    }
}

/// Folds a log batch by batch, so that a caller can show it while it is being read.
pub(crate) struct Loader {
    name: String,
    size: u64,
    /// Until it is read.
    source: Option<Source>,
    is_live: bool,
    /// The file is followed, so it is read to its end only once its writer has gone.
    is_followed: bool,
    /// When the run began, in Unix time.
    started: Option<Time>,
    looks: Option<&'static str>,
    format: Option<Format>,
    pub builder: Builder,
    unreadable: Skipped,
    impossible: Skipped,
    damage: Option<String>,
}

impl Loader {
    pub fn new(source: Source, selection: Selection) -> Self {
        Self {
            builder: Builder::new(selection),
            format: None,
            name: source.name.clone(),
            size: source.size.unwrap_or(0),
            is_live: source.is_live,
            is_followed: source.size.is_none(),
            started: None,
            source: Some(source),
            looks: None,
            unreadable: Skipped::default(),
            impossible: Skipped::default(),
            damage: None,
        }
    }

    /// Reads it all. `accepted` gets a copy of each event that the run took.
    pub fn load(
        mut self,
        mut accepted: Option<&mut Vec<Event>>,
    ) -> Result<(Run, Vec<String>), ReadError> {
        let mut run = self.empty_run();
        self.each_piece(|loader, piece| {
            loader.fold(piece, &mut run, accepted.as_deref_mut()).map(ControlFlow::Continue)
        })?;
        let warnings = self.finish(&mut run, accepted)?;
        Ok((run, warnings))
    }

    /// Named after the file, until a header says otherwise.
    pub fn empty_run(&self) -> Run {
        let file = self.name.rsplit('/').next().unwrap_or_default();
        let mut run = Run::new(
            file.trim_end_matches(".gz").trim_end_matches(".jsonl").trim_end_matches(".json"),
        );
        run.reserve((self.size / USUAL_LINE).min(MOST_RESERVED) as usize);
        run
    }

    /// Reads the source, until it ends or `each` has had enough.
    pub fn each_piece<E: From<ReadError> + Send>(
        &mut self,
        mut each: impl FnMut(&mut Self, Imported<'_>) -> Result<ControlFlow<()>, E> + Send,
    ) -> Result<(), E> {
        let Some(source) = self.source.take() else { return Ok(()) };
        let reader = Reader::open(source, |start| import::recognise(start).is_some())
            .map_err(|error| self.error(error.into()))?;
        let importer = import::choose(reader.start());
        (self.format, self.looks) =
            (importer.format, reader.looks().filter(|_| importer.format.is_none()));
        let mut result = Ok(());
        let read = (importer.read)(reader, &mut |piece| {
            each(self, piece).unwrap_or_else(|error| {
                result = Err(error);
                ControlFlow::Break(())
            })
        });
        match read {
            Err(fault) if fault.is_damage() => {
                self.damage = Some(format!("the gzip data is damaged or cut off ({fault})"));
                result
            }
            Err(fault) => Err(self.error(fault).into()),
            Ok(()) => result,
        }
    }

    /// `accepted` gets a copy of each event that the run took.
    pub fn fold(
        &mut self,
        piece: Imported<'_>,
        run: &mut Run,
        mut accepted: Option<&mut Vec<Event>>,
    ) -> Result<(), ReadError> {
        let mut add = |loader: &mut Self, run: &mut Run, number, event: Event| {
            if let Some(accepted) = &mut accepted {
                accepted.push(event.clone());
            }
            if let Err(impossible) = loader.builder.add(run, event) {
                accepted.as_mut().and_then(|accepted| accepted.pop());
                loader.impossible.add(number, || impossible.to_string());
            }
        };
        match piece {
            Imported::Lines(lines) => {
                for (number, line) in lines {
                    match line {
                        Line::Event(event) => add(self, run, number, event),
                        Line::Header { version, .. } if version > VERSION => {
                            return Err(self.error(Fault::Newer(version)));
                        }
                        Line::Header { name, started, .. } => {
                            name.inspect(|name| run.rename(name));
                            self.started = started;
                        }
                        Line::Unknown => {}
                        Line::Bad(reason) => self.unreadable.add(number, || reason),
                    }
                }
            }
            Imported::Events(events) => {
                self.format.inspect(|&format| run.set_format(format));
                events.drain(..).for_each(|event| add(self, run, 0, event));
            }
            Imported::Spans(forest) => {
                self.builder.set_spans(self.format.unwrap_or(Format::Otlp), *forest, run)
            }
            Imported::Name(name) => run.rename(&name),
            Imported::Correction(correction) => run.note_correction(correction),
            Imported::Skipped(number, reason) => self.unreadable.add(number, || reason),
            Imported::Damage(damage) => {
                self.damage = self
                    .damage
                    .take()
                    .into_iter()
                    .chain([damage])
                    .reduce(|a, b| format!("{a}; {b}"))
            }
        }
        run.settle_if_cheap();
        self.check_depth(run)
    }

    /// The time on the run's own clock, if it is still being recorded.
    pub fn now(&self) -> Option<Time> {
        let started = self.started.filter(|_| self.is_live)?;
        Some(Time::from(UNIX_EPOCH.elapsed().ok()?) - started)
    }

    /// Settles the run, and returns the warnings.
    pub fn finish(
        self,
        run: &mut Run,
        accepted: Option<&mut Vec<Event>>,
    ) -> Result<Vec<String>, ReadError> {
        let mut of_spans = Vec::new();
        if let Some((with_spans, warnings)) = self.builder.finish(accepted) {
            (*run, of_spans) = (with_spans, warnings);
            if run.events() == 0 {
                let why = match run.source().map(|source| source.spans) {
                    Some(1..) => {
                        "none of its spans is left to show. Check --only, --skip and --trace".into()
                    }
                    _ => self.damage.clone().unwrap_or_else(|| "it holds no spans".into()),
                };
                return Err(self.error(Fault::NoSpans(why)));
            }
        } else if !self.builder.selection.is_everything() {
            of_spans.push("it holds no spans, so --only, --skip and --trace do nothing".into());
        }
        if let Some(now) = self.now().filter(|_| !self.is_followed) {
            run.keep_running_until(now);
        }
        run.settle();
        self.check_depth(run)?;
        let orphans = (run.missing_parents() > 0).then(|| {
            let missing = plural(run.missing_parents(), "parent");
            format!("{missing} had no event, so the branches inside are shown at the top")
        });
        let skipped =
            [self.unreadable.warning("line"), self.impossible.warning("impossible event")];
        let mut warnings =
            [self.damage.clone()].into_iter().chain(skipped).chain([orphans]).flatten();
        if run.events() == 0 {
            let looks = self.looks.filter(|_| self.damage.is_none()).map(String::from);
            let why = looks.or_else(|| warnings.next());
            return Err(self.error(match (why, self.format) {
                (why, Some(_)) => {
                    Fault::Unusable(why.unwrap_or_else(|| "nothing ran in it".into()))
                }
                (why, None) => {
                    let why = why.unwrap_or_else(|| {
                        "it has only a header or events of unknown kinds".into()
                    });
                    Fault::NoEvents { why, known: import::known() }
                }
            }));
        }
        Ok(warnings.chain(of_spans).map(|warning| format!("{}: {warning}", self.name)).collect())
    }

    fn check_depth(&self, run: &Run) -> Result<(), ReadError> {
        if run.deepest() < MAX_DEPTH { Ok(()) } else { Err(self.error(Fault::TooDeep)) }
    }

    fn error(&self, fault: Fault) -> ReadError {
        ReadError { name: self.name.clone(), fault }
    }
}
