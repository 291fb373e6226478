//! One line of a log, as an event.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::de::{self, Deserialize, Deserializer, Visitor};
use serde_json::value::RawValue;

use crate::event::{Branch, Counters, Event, Id, Kind, Status, Text, Time};

/// Beyond the year 5000 a time is surely in another unit.
const MOST_SECONDS: f64 = 1e11;

pub(crate) enum Line {
    Event(Event),
    Header {
        version: u64,
        name: Option<Text>,
    },
    /// An event that a later release may know.
    Unknown,
    /// With the reason.
    Bad(String),
}

#[derive(serde::Deserialize, Clone, Copy, PartialEq)]
#[serde(rename_all = "snake_case", field_identifier)]
enum Name {
    Begin,
    FanOut,
    Queue,
    Start,
    Step,
    Retry,
    Pause,
    Wait,
    Resume,
    Stall,
    Label,
    Count,
    Output,
    Finish,
    Join,
    End,
    #[serde(other)]
    Unknown,
}

/// A field that is decoded only by the events that have it, since on any other it is unknown
/// and may hold anything.
type Later<'a> = Option<&'a RawValue>;

#[derive(serde::Deserialize)]
struct Fields<'a> {
    t: Option<Seconds>,
    event: Option<Name>,
    branch: Option<Id>,
    parent: Option<Id>,
    label: Option<Words>,
    group: Option<Words>,
    #[serde(borrow)]
    status: Later<'a>,
    error: Later<'a>,
    counters: Later<'a>,
    reason: Later<'a>,
    backoff: Later<'a>,
    partial: Later<'a>,
    main: Later<'a>,
    node: Later<'a>,
    limit: Later<'a>,
    length: Later<'a>,
    text: Later<'a>,
    omitted: Later<'a>,
    abandoned: Later<'a>,
    fanview: Later<'a>,
    name: Later<'a>,
}

pub(super) fn parse(line: &str) -> Line {
    #[derive(serde::Deserialize)]
    struct OnlyName {
        event: Name,
    }

    if !line.starts_with('{') {
        return Line::Bad("it is not a JSON object".into());
    }
    match serde_json::from_str::<Fields>(line) {
        Ok(fields) => fields.into_line().unwrap_or_else(Line::Bad),
        Err(error) if error.is_eof() => Line::Bad("it is cut off".into()),
        Err(error) if error.is_syntax() => {
            Line::Bad(format!("it is not JSON ({})", reason(&error)))
        }
        Err(error) => match serde_json::from_str(line) {
            Ok(OnlyName {
                event: Name::Unknown,
            }) => Line::Unknown,
            _ => Line::Bad(reason(&error)),
        },
    }
}

/// serde's position counts within the line, and would contradict the line number beside it.
fn reason(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message
        .rsplit_once(" at line ")
        .map_or(&*message, |(reason, _)| reason)
        .to_owned()
}

fn decode<'a, T: Deserialize<'a>>(field: Later<'a>, name: &str) -> Result<Option<T>, String> {
    let decoded = field.map(|raw| serde_json::from_str(raw.get())).transpose();
    decoded.map_err(|error| format!("`{name}`: {}", reason(&error)))
}

fn needed<T>(field: Option<T>, name: &str) -> Result<T, String> {
    field.ok_or_else(|| format!("it has no `{name}`"))
}

fn flag(field: Later<'_>) -> bool {
    field.is_some_and(|raw| raw.get() == "true")
}

/// An error is often an object, and its JSON still tells the reader what went wrong.
fn message(field: Later<'_>) -> Option<Text> {
    field.map(|raw| serde_json::from_str(raw.get()).unwrap_or_else(|_| raw.get().into()))
}

fn length(field: Later<'_>, name: &str) -> Result<Option<Time>, String> {
    match decode(field, name)? {
        Some(Seconds(length)) if length < Time::ZERO => Err(format!("`{name}` is negative")),
        length => Ok(length.map(|Seconds(length)| length)),
    }
}

/// A counter that is not a number must not cost its branch the finish that carries it.
fn counters(field: Later<'_>) -> Counters {
    let all: BTreeMap<Text, &RawValue> =
        decode(field, "counters").ok().flatten().unwrap_or_default();
    let amount = |raw: &RawValue| {
        raw.get()
            .trim_matches('"')
            .parse()
            .ok()
            .filter(|n: &f64| n.is_finite())
    };
    Counters(
        all.into_iter()
            .filter_map(|(name, raw)| Some((name, amount(raw)?)))
            .collect(),
    )
}

impl Fields<'_> {
    fn into_line(self) -> Result<Line, String> {
        let Some(name) = self.event else {
            let version = needed(decode(self.fanview, "fanview")?, "event")?;
            return Ok(Line::Header {
                version,
                name: message(self.name),
            });
        };
        let (label, group) = (
            self.label.map(|words| words.0),
            self.group.map(|words| words.0),
        );
        let (parent, id) = (self.parent, self.branch);
        let status = || decode::<Status>(self.status, "status").map(Option::unwrap_or_default);
        let kind = match name {
            Name::Unknown => return Ok(Line::Unknown),
            Name::Begin => Kind::Begin,
            Name::End => Kind::End {
                status: status()?,
                error: message(self.error),
            },
            Name::FanOut => Kind::FanOut {
                group,
                parent,
                limit: decode(self.limit, "limit")?,
            },
            Name::Join => Kind::Join { group, parent },
            Name::Output => Kind::Output {
                branch: id,
                text: decode::<Cow<str>>(self.text, "text")?
                    .unwrap_or_default()
                    .into_owned(),
                omitted: decode(self.omitted, "omitted")?.unwrap_or(0),
            },
            Name::Queue | Name::Start => {
                let branch = Branch {
                    id: needed(id, "branch")?,
                    label,
                    group,
                    parent,
                    main: flag(self.main),
                };
                if name == Name::Queue {
                    Kind::Queue(branch)
                } else {
                    Kind::Start(branch)
                }
            }
            Name::Step => Kind::Step {
                branch: needed(id, "branch")?,
                node: needed(message(self.node), "node")?,
            },
            Name::Retry => Kind::Retry {
                branch: needed(id, "branch")?,
                reason: message(self.reason),
                backoff: length(self.backoff, "backoff")?.unwrap_or_default(),
                partial: flag(self.partial),
            },
            Name::Pause => Kind::Pause {
                branch: needed(id, "branch")?,
            },
            Name::Wait => Kind::Wait {
                branch: needed(id, "branch")?,
            },
            Name::Resume => Kind::Resume {
                branch: needed(id, "branch")?,
            },
            Name::Stall => Kind::Stall {
                branch: needed(id, "branch")?,
                length: needed(length(self.length, "length")?, "length")?,
            },
            Name::Label => Kind::Label {
                branch: needed(id, "branch")?,
                label: needed(label, "label")?,
            },
            Name::Count => Kind::Count {
                branch: needed(id, "branch")?,
                counters: counters(self.counters),
            },
            Name::Finish => Kind::Finish {
                branch: needed(id, "branch")?,
                status: status()?,
                error: message(self.error),
                counters: counters(self.counters),
                abandoned: flag(self.abandoned),
            },
        };
        let Seconds(t) = needed(self.t, "t")?;
        Ok(Line::Event(Event { t, kind }))
    }
}

/// Seconds as a number, or as a string that holds one.
struct Seconds(Time);

/// A string, or a whole number read as one.
struct Words(Text);

impl<'de> Deserialize<'de> for Seconds {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Number;
        impl Visitor<'_> for Number {
            type Value = Seconds;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a time in seconds, such as 1.5")
            }
            fn visit_f64<E: de::Error>(self, seconds: f64) -> Result<Seconds, E> {
                if seconds.abs() < MOST_SECONDS {
                    Ok(Seconds(Time::from_secs(seconds)))
                } else {
                    Err(E::custom(format!(
                        "{seconds} is too large for a time in seconds"
                    )))
                }
            }
            fn visit_u64<E: de::Error>(self, seconds: u64) -> Result<Seconds, E> {
                self.visit_f64(seconds as f64)
            }
            fn visit_i64<E: de::Error>(self, seconds: i64) -> Result<Seconds, E> {
                self.visit_f64(seconds as f64)
            }
            fn visit_str<E: de::Error>(self, text: &str) -> Result<Seconds, E> {
                let invalid = |_| E::invalid_value(de::Unexpected::Str(text), &Number);
                self.visit_f64(text.parse().map_err(invalid)?)
            }
        }
        deserializer.deserialize_any(Number)
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct NameOrNumber;
        impl Visitor<'_> for NameOrNumber {
            type Value = Id;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string or an integer")
            }
            fn visit_u64<E>(self, number: u64) -> Result<Id, E> {
                Ok(number.into())
            }
            fn visit_i64<E>(self, number: i64) -> Result<Id, E> {
                Ok(number.to_string().as_str().into())
            }
            fn visit_str<E>(self, name: &str) -> Result<Id, E> {
                Ok(name.into())
            }
        }
        deserializer.deserialize_any(NameOrNumber)
    }
}

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(match Id::deserialize(deserializer)? {
            Id::Name(name) => name,
            Id::Number(number) => compact_str::ToCompactString::to_compact_string(&number),
        }))
    }
}
