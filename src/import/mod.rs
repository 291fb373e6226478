//! The formats that fanview opens. Each has one row in [`IMPORTERS`] and one file. That file recognises the
//! format by its first bytes, and handles the quirks of the programs that write it.

mod actions;
mod chrome;
mod exported;
mod go_test;
mod jaeger;
mod json;
mod ninja;
mod otlp;
mod own_log;
#[cfg(feature = "cli")]
mod protobuf;
#[cfg(feature = "cli")]
pub(crate) mod receiver;

use std::ops::ControlFlow;

pub(crate) use exported::{ATTEMPT, FAILED_ATTEMPT, WAITING, WHOLE_RUN};

use crate::event::{Event, Format, Span, Text};
use crate::log::{Batch, Fault, Line, Reader, mend_surrogates};
use crate::trace::Forest;

/// A file that no importer recognises is given to the first.
const IMPORTERS: [Importer; 7] = [
    own_log::IMPORTER,
    otlp::IMPORTER,
    jaeger::IMPORTER,
    chrome::IMPORTER,
    actions::IMPORTER,
    ninja::IMPORTER,
    go_test::IMPORTER,
];

pub(crate) struct Importer {
    /// `None` for fanview's own log.
    pub format: Option<Format>,
    /// The format's name in the message that lists what fanview can open.
    name: &'static str,
    /// Given the start of a file, returns the offset of the first sign of this format, if there is any.
    sign: fn(&[u8]) -> Option<usize>,
    pub read: fn(Reader, Take<'_>) -> Result<(), Fault>,
}

/// Receives what an importer reads, and returns `Break` if it wants no more.
pub(crate) type Take<'a> = &'a mut (dyn FnMut(Imported<'_>) -> ControlFlow<()> + Send);

pub(crate) enum Imported<'a> {
    Lines(Batch<'a, Line>),
    /// The receiver drains the list, so that the importer can fill it again.
    Events(&'a mut Vec<Event>),
    Spans(Box<Forest>),
    /// What the run is called.
    Name(Text),
    /// Something that was left out or read differently on purpose, for the report to name.
    Correction(String),
    /// The line with this number could not be read, for this reason.
    Skipped(u64, String),
    /// What is wrong with the file as a whole. Whatever could be read from it is still valid.
    Damage(String),
}

impl Imported<'_> {
    /// Calls `each` for every event in this item. Items that hold no events are ignored.
    pub fn each_event(self, each: impl FnMut(Event)) {
        match self {
            Self::Lines(lines) => lines
                .filter_map(
                    |(_, line)| if let Line::Event(event) = line { Some(event) } else { None },
                )
                .for_each(each),
            Self::Events(events) => events.drain(..).for_each(each),
            _ => {}
        }
    }
}

/// The importer for a file that starts with these bytes. The earliest sign wins, since a later one may just
/// be text inside a label.
pub(crate) fn recognise(start: &[u8]) -> Option<&'static Importer> {
    let signs = IMPORTERS.iter().filter_map(|importer| Some(((importer.sign)(start)?, importer)));
    signs.min_by_key(|&(at, _)| at).map(|(_, importer)| importer)
}

pub(crate) fn choose(start: &[u8]) -> &'static Importer {
    recognise(start).unwrap_or(&IMPORTERS[0])
}

/// The spans of one OTLP request in JSON, or what is wrong with it.
pub(crate) fn spans_in_otlp(text: &str) -> Result<Vec<Span>, String> {
    let mut spans = Vec::new();
    otlp::read(&mend_surrogates(text), &mut |span| spans.extend(span)).map_or(Ok(spans), Err)
}

/// The formats, as a list for a message.
pub(crate) fn known() -> String {
    let [others @ .., last] = IMPORTERS.map(|importer| importer.name);
    format!("{}, and {last}", others.join(", "))
}

/// Imports a JSON format of spans. `read` fills the forest, and returns what was wrong with the text.
fn read_spans(
    reader: Reader,
    take: Take<'_>,
    read: fn(&str, &mut Forest) -> Option<String>,
) -> Result<(), Fault> {
    reader.whole(|text| {
        let mut forest = Forest::default();
        let fault = read(&mend_surrogates(text), &mut forest);
        let skipped = (forest.timeless > 0)
            .then(|| format!("spans with no start time were skipped ({})", forest.timeless));
        let damage = fault.into_iter().chain(skipped).map(Imported::Damage);
        let _ = damage.chain([Imported::Spans(forest.into())]).try_for_each(take);
        Ok(())
    })
}
