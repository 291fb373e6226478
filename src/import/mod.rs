//! The formats that fanview opens. Each has one file, which knows it by its first bytes and holds the
//! rules for the programs that write it, and one row in [`IMPORTERS`].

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

/// The first is taken for a file that none of them knows.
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
    /// How the list of what can be opened names it.
    name: &'static str,
    /// Where the start of a file first shows this format, if it does.
    sign: fn(&[u8]) -> Option<usize>,
    pub read: fn(Reader, Take<'_>) -> Result<(), Fault>,
}

/// Takes what an importer gives, until it has had enough.
pub(crate) type Take<'a> = &'a mut (dyn FnMut(Imported<'_>) -> ControlFlow<()> + Send);

pub(crate) enum Imported<'a> {
    Lines(Batch<'a, Line>),
    /// Whoever takes them leaves the list empty.
    Events(&'a mut Vec<Event>),
    Spans(Box<Forest>),
    /// What the run is called.
    Name(Text),
    /// Something that was left out or read differently on purpose, for the report to name.
    Correction(String),
    /// The line with this number could not be read, for this reason.
    Skipped(u64, String),
    /// What is wrong with the file as a whole. What came before it is still good.
    Damage(String),
}

impl Imported<'_> {
    /// Gives its events, and passes over all else.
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

/// Whichever sign comes first decides, since any of them can also stand inside a label.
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

/// For a format of spans in JSON. `read` fills the forest, and returns what was wrong with the text.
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
