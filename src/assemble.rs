//! A run from events, of which some may be spans. A late span can change every fan-out, so the
//! run is inferred from all of them afresh.

use crate::event::{Event, Format, Kind};
use crate::model::{Impossible, Run, Source};
use crate::trace::{Forest, Selection, import};

/// A live view holds this many spans. Its recording has them all.
const MOST_LIVE_SPANS: usize = 100_000;

const BATCH: usize = 1024;

#[derive(Default)]
pub(crate) struct Assembler {
    pub selection: Selection,
    forest: Forest,
    /// From the first span on: their format, and the run without them.
    spans: Option<(Format, Run)>,
}

impl Assembler {
    pub fn new(selection: Selection) -> Self {
        Self { selection, ..Self::default() }
    }

    #[inline]
    pub fn fold(&mut self, run: &mut Run, event: Event) -> Result<(), Impossible> {
        if let Kind::Span(span) = event.kind {
            let format = if span.trace.is_empty() { Format::Tracing } else { Format::Otlp };
            self.spans.get_or_insert_with(|| (format, run.clone()));
            self.forest.add(*span);
            return Ok(());
        }
        self.own(run).fold(event)
    }

    /// Returns what was wrong with the file, if anything.
    pub fn import(&mut self, format: Format, text: &str, run: &Run) -> Option<String> {
        self.spans = Some((format, Run::new(run.name())));
        import(format, text, &mut self.forest)
    }

    pub fn assemble_live(&mut self) -> Option<Run> {
        self.forest.keep_within(MOST_LIVE_SPANS);
        let (mut run, _) = self.assemble(None)?;
        if self.forest.forgotten > 0 {
            run.rename(&format!("{} (the latest {} spans)", run.name(), self.forest.len()));
        }
        Some(run)
    }

    /// The run with its spans, and warnings. `inferred` gets a copy of each event made from them.
    pub fn assemble(&self, mut inferred: Option<&mut Vec<Event>>) -> Option<(Run, Vec<String>)> {
        let &(format, ref own) = self.spans.as_ref()?;
        // When a receiver began and ended says nothing of other machines' work.
        let keeps_own = format == Format::Tracing || own.lane_count() > 0;
        let mut run = if keeps_own { own.clone() } else { Run::new(own.name()) };
        if let Some(earlier) = inferred.as_mut().filter(|_| !keeps_own) {
            earlier.clear();
        }
        run.reserve(2 * self.forest.len());
        run.set_source(Source { format, spans: self.forest.complete }, self.forest.ids());
        let warnings = self.infer(|events| {
            if let Some(inferred) = &mut inferred {
                inferred.extend_from_slice(&events);
            }
            for event in events {
                run.fold(event).ok();
            }
        });
        run.settle();
        Some((run, warnings))
    }

    /// Infers on a second thread while this one takes the events. Returns the warnings.
    fn infer(&self, each: impl FnMut(Vec<Event>)) -> Vec<String> {
        let (sender, batches) = std::sync::mpsc::sync_channel(4);
        std::thread::scope(|scope| {
            let inferring = scope.spawn(move || {
                let mut batch = Vec::with_capacity(BATCH);
                let warnings = self.forest.infer(&self.selection, |event| {
                    batch.push(event);
                    if batch.len() == BATCH {
                        sender.send(std::mem::replace(&mut batch, Vec::with_capacity(BATCH))).ok();
                    }
                });
                sender.send(batch).ok();
                warnings
            });
            batches.into_iter().for_each(each);
            inferring.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// The run that the events other than spans have gone into.
    pub fn own<'a>(&'a mut self, run: &'a mut Run) -> &'a mut Run {
        self.spans.as_mut().map_or(run, |(_, own)| own)
    }
}
