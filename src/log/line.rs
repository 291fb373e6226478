//! One line of a log, as an event.

use std::borrow::Cow;

use super::fields::{Decoded, Faulty, Field, Fields, is_cut_off, unquoted};
use super::mend_surrogates;
use crate::event::{Event, Grouping, Id, Kind, Limit, Reason, Text, Time, Trial, Usage};

pub(crate) enum Line {
    Event(Event),
    Header {
        version: u64,
        name: Option<Text>,
        /// In Unix time.
        started: Option<Time>,
    },
    /// An event that a later release may know.
    Unknown,
    /// With the reason.
    Bad(String),
}

/// The time of a line from inside a command that gives none.
pub(crate) const UNTIMED: Time = Time::MIN;

#[inline]
pub(crate) fn parse(line: &str) -> Line {
    parse_with(line, None)
}

/// For a line from inside a command, which needs no time. Returns its `pid` and its `parent` too, whatever else it is.
pub(crate) fn parse_from_inside(line: &str) -> (Option<i32>, Option<Id>, Line) {
    let mut fields = Fields::new(line);
    fields.locate().ok();
    let (pid, parent) = (
        fields.count(Field::Pid).unwrap_or_default(),
        fields.id(Field::Parent).unwrap_or_default(),
    );
    (pid, parent, parse_with(line, Some(UNTIMED)))
}

#[inline]
fn parse_with(line: &str, untimed: Option<Time>) -> Line {
    let mut fields = Fields::new(line);
    match fields.locate() {
        Ok(()) => {
            to_line(&fields, untimed).unwrap_or_else(|faulty| Line::Bad(fields.explain(faulty)))
        }
        Err(_) if !line.starts_with('{') => Line::Bad("it is not a JSON object".into()),
        Err(_) if let Cow::Owned(mended) = mend_surrogates(line) => parse_with(&mended, untimed),
        Err(error) if is_cut_off(&error) => Line::Bad("it is cut off".into()),
        Err(error) => Line::Bad(format!("it is not JSON ({})", error.error_type)),
    }
}

#[inline]
fn to_line(fields: &Fields<'_>, untimed: Option<Time>) -> Decoded<Line> {
    let Some(name) = fields.json(Field::Event) else {
        let version = fields.count(Field::Fanview)?.ok_or(Faulty(Field::Event))?;
        let started = fields.length(Field::Started).unwrap_or_default();
        return Ok(Line::Header { version, name: fields.text(Field::Name), started });
    };
    let kind = match unquoted(name) {
        "queue" => Kind::Queue(fields.new_branch()?),
        "start" => Kind::Start(fields.new_branch()?),
        "finish" => Kind::Finish {
            branch: fields.branch()?,
            status: fields.status()?,
            error: fields.text(Field::Error),
            counters: fields.counters(),
            abandoned: fields.flag(Field::Abandoned),
        },
        "retry" => Kind::Retry {
            branch: fields.branch()?,
            reason: fields.text(Field::Reason),
            backoff: fields.length(Field::Backoff)?.unwrap_or_default(),
            partial: fields.flag(Field::Partial),
        },
        "join" => {
            Kind::Join { group: fields.text(Field::Group), parent: fields.id(Field::Parent)? }
        }
        "fan_out" => Kind::FanOut {
            group: fields.text(Field::Group),
            parent: fields.id(Field::Parent)?,
            limit: fields.count(Field::Limit)?,
            inferred: fields.json(Field::Inferred).map(|json| match unquoted(json) {
                "in_turn" => Grouping::InTurn,
                "dependent" => Grouping::Dependent,
                _ => Grouping::Overlap,
            }),
        },
        "limit" => Kind::Limit {
            group: fields.text(Field::Group),
            parent: fields.id(Field::Parent)?,
            limit: limit(fields)?.into(),
        },
        "step" => Kind::Step {
            branch: fields.branch()?,
            node: fields.text(Field::Node).ok_or(Faulty(Field::Node))?,
        },
        "pause" => Kind::Pause { branch: fields.branch()? },
        "wait" if fields.flag(Field::Shared) => Kind::Contend { branch: fields.branch()? },
        "wait" => Kind::Wait { branch: fields.branch()? },
        "resume" => Kind::Resume { branch: fields.branch()? },
        "stall" => Kind::Stall {
            branch: fields.branch()?,
            length: fields.length(Field::Length)?.ok_or(Faulty(Field::Length))?,
        },
        "label" => Kind::Label {
            branch: fields.branch()?,
            label: fields.text(Field::Label).ok_or(Faulty(Field::Label))?,
        },
        "count" => Kind::Count { branch: fields.branch()?, counters: fields.counters() },
        "output" => Kind::Output {
            branch: fields.id(Field::Branch)?,
            text: fields.text(Field::Text).unwrap_or_default().into(),
            omitted: fields.count(Field::Omitted)?.unwrap_or(0),
        },
        "usage" => Kind::Usage {
            branch: fields.id(Field::Branch)?,
            usage: Usage {
                cpu: fields.length(Field::Cpu)?.unwrap_or_default(),
                slept: fields.length(Field::Slept)?.unwrap_or_default(),
                busy: fields.length(Field::Busy)?.unwrap_or_default(),
                starved: fields.length(Field::Starved)?.unwrap_or_default(),
                cores: fields.count(Field::Cores)?.unwrap_or(0),
                exit: fields.count(Field::Exit)?,
                peak_memory: fields.count(Field::PeakMemory)?,
                memory_at_most: fields.flag(Field::MemoryAtMost),
                interim: fields.flag(Field::Interim),
            },
        },
        "forecast" => {
            Kind::Forecast { left: fields.length(Field::Length)?.ok_or(Faulty(Field::Length))? }
        }
        "earlier" => {
            Kind::Earlier { group: fields.text(Field::Group), trial: trial(fields)?.into() }
        }
        "span" => Kind::Span(
            fields
                .json(Field::Span)
                .and_then(|json| serde_json::from_str(json).ok())
                .ok_or(Faulty(Field::Span))?,
        ),
        "begin" => Kind::Begin,
        "end" => Kind::End { status: fields.status()?, error: fields.text(Field::Error) },
        unknown if is_misspelt(unknown) => return Err(Faulty(Field::Event)),
        _ => return Ok(Line::Unknown),
    };
    let t =
        untimed.filter(|_| fields.json(Field::T).is_none()).map_or_else(|| fields.moment(), Ok)?;
    Ok(Line::Event(Event { t, kind }))
}

fn limit(fields: &Fields<'_>) -> Decoded<Limit> {
    Ok(Limit {
        at_once: fields.count(Field::Limit)?,
        per_second: fields.positive(Field::PerSecond)?,
        auto: fields.flag(Field::Auto),
        held: fields.flag(Field::Held),
        backoff: fields.length(Field::Backoff)?.unwrap_or_default(),
        budget: fields.count(Field::Budget)?,
        reason: Reason::from_word(fields.json(Field::Reason).map_or("", unquoted)),
    })
}

fn trial(fields: &Fields<'_>) -> Decoded<Trial> {
    Ok(Trial {
        slots: fields.count(Field::Slots)?.ok_or(Faulty(Field::Slots))?,
        at_once: fields.positive(Field::AtOnce)?.ok_or(Faulty(Field::AtOnce))?,
        length: fields.length(Field::Length)?.ok_or(Faulty(Field::Length))?,
        cpu: fields.length(Field::Cpu)?.unwrap_or_default(),
        serves: fields.positive(Field::Serves)?,
        admits: fields.count(Field::Admits)?,
    })
}

/// No later release will have an event called `Start`, so that one is not skipped in silence.
fn is_misspelt(name: &str) -> bool {
    let name = name.trim_matches([' ', '.']);
    ["queue", "start", "retry", "finish", "join"].iter().any(|core| core.eq_ignore_ascii_case(name))
}
