//! The one way from events to a [`Run`], for live runs, files, streams and `capture`.
//!
//! An event goes straight into the run. A span cannot, since a late one may change every fan-out: the
//! run is inferred from all of them at the end. While it is shown, each new span is sketched into it,
//! and it is inferred again only when it has grown by a share. So a span costs the same in a run of any size.

use std::time::{Duration, Instant};

use crate::event::{Event, Format, Kind};
use crate::model::{Impossible, Run, Source};
use crate::system::threads;
use crate::trace::{Forest, Remarks, Selection, Sketcher};

/// A run that is being shown holds this many spans. Its recording has them all.
const MOST_LIVE_SPANS: usize = 1_000_000;
/// At most one part in this many of a shown run is only sketched.
const SKETCHED_SHARE: usize = 4;
/// A run of up to this many spans and events is quick enough to infer at every change.
const SMALL: usize = 2000;
/// Apart from that, inferring may take one part in this many of the time, so that a slow stream stays exact.
const IDLE_SHARE: u32 = 200;

#[derive(Default)]
pub(crate) struct Builder {
    pub selection: Selection,
    forest: Forest,
    /// From the first span on: their format, and the run without them.
    spans: Option<(Format, Run)>,
    /// Present once the run is shown with its spans.
    shown: Option<Shown>,
    /// How many spans have come since the run was last inferred.
    fresh: usize,
    /// What a receiver has said, which outlives the rest of its own run.
    said: Vec<String>,
}

struct Shown {
    sketcher: Sketcher,
    inferred_at: Instant,
    took: Duration,
}

impl Builder {
    pub fn new(selection: Selection) -> Self {
        Self { selection, ..Self::default() }
    }

    #[inline]
    pub fn add(&mut self, run: &mut Run, event: Event) -> Result<(), Impossible> {
        if self.spans.is_none() && !matches!(event.kind, Kind::Span(_)) {
            run.fold(event)
        } else {
            self.add_among_spans(run, event)
        }
    }

    fn add_among_spans(&mut self, run: &mut Run, event: Event) -> Result<(), Impossible> {
        let Kind::Span(span) = event.kind else {
            match (&event.kind, self.keeps_own()) {
                (_, true) if self.shown.is_some() => drop(run.fold(event.clone())),
                (Kind::Output { branch: None, text, .. }, false) => {
                    self.said.push(text.clone());
                    run.fold(Event { t: run.end(), ..event.clone() }).ok();
                }
                _ => {}
            }
            return self.own(run).fold(event);
        };
        if self.spans.is_none() {
            self.said =
                run.output(None, run.end()).iter().map(|piece| piece.text.to_string()).collect();
            self.spans = Some((span.origin(), run.clone()));
        }
        self.fresh += 1;
        if let (Some(span), Some(shown)) = (self.forest.add(*span), &mut self.shown) {
            shown
                .sketcher
                .sketch(&self.forest, &self.selection, span, |event| drop(run.fold(event)));
        }
        Ok(())
    }

    /// Takes all the spans of a file at once.
    pub fn set_spans(&mut self, format: Format, forest: Forest, run: &Run) {
        (self.spans, self.fresh, self.forest) =
            (Some((format, Run::new(run.name()))), forest.len(), forest);
    }

    /// For a run that is being shown: the run to show from now on, if it is time to infer it again or it `is_over`.
    pub fn refresh(&mut self, is_over: bool) -> Option<Run> {
        let size = self.forest.len() + self.spans.as_ref()?.1.events() as usize;
        let is_due = |shown: &Shown| {
            size <= SMALL
                || self.fresh * SKETCHED_SHARE >= size
                || shown.inferred_at.elapsed() >= shown.took * IDLE_SHARE
        };
        if !is_over && (self.fresh == 0 || !self.shown.as_ref().is_none_or(is_due)) {
            return None;
        }
        let began = Instant::now();
        self.forest.keep_within(MOST_LIVE_SPANS);
        let (mut run, _) = self.finish(None)?;
        if self.forest.forgotten > 0 {
            run.rename(&format!("{} (the latest {} spans)", run.name(), self.forest.len()));
        }
        self.shown = Some(Shown {
            sketcher: Sketcher::default(),
            inferred_at: Instant::now(),
            took: began.elapsed(),
        });
        self.fresh = 0;
        Some(run)
    }

    /// The run with its spans, and warnings, unless it has none. `inferred` gets a copy of each event made from them.
    pub fn finish(&self, mut inferred: Option<&mut Vec<Event>>) -> Option<(Run, Vec<String>)> {
        let (&(format, ref own), keeps_own) = (self.spans.as_ref()?, self.keeps_own());
        let mut run = if keeps_own { own.clone() } else { Run::new(own.name()) };
        if let Some(earlier) = inferred.as_mut().filter(|_| !keeps_own) {
            earlier.clear();
        }
        run.reserve(2 * self.forest.len());
        run.set_source(Source { format, spans: self.forest.complete }, self.forest.ids());
        let infer = |emit: &mut dyn FnMut(Event)| self.forest.infer(&self.selection, emit);
        let Remarks { corrections, warnings } = threads::pipeline(infer, |events| {
            if let Some(inferred) = &mut inferred {
                inferred.extend_from_slice(&events);
            }
            for event in events {
                run.fold(event).ok();
            }
        });
        for text in self.said.iter().filter(|_| !keeps_own) {
            let kind = Kind::Output { branch: None, text: text.clone(), omitted: 0 };
            (run.events() > 0).then(|| run.fold(Event { t: run.end(), kind }));
        }
        for correction in corrections {
            run.note_correction(correction);
        }
        run.settle();
        Some((run, warnings))
    }

    /// When a receiver began and ended says nothing of other machines' work.
    fn keeps_own(&self) -> bool {
        self.spans
            .as_ref()
            .is_none_or(|(format, own)| format.is_on_run_clock() || own.lane_count() > 0)
    }

    /// The run that the events other than spans have gone into.
    pub fn own<'a>(&'a mut self, run: &'a mut Run) -> &'a mut Run {
        self.spans.as_mut().map_or(run, |(_, own)| own)
    }
}
