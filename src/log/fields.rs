//! The fields of one line of a log, found first and decoded as they are asked for.

#![allow(clippy::inline_always, reason = "copying each field's result is measurably slow")]

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};

use crate::event::{Branch, Counters, Id, Status, Text, Time, scale_decimal};

/// Beyond the year 5000 a time is surely in another unit.
const LATEST: Time = Time::from_millis(100_000_000_000_000);

macro_rules! fields {
    ($($field:ident $name:literal)*) => {
        #[derive(Clone, Copy)]
        pub(super) enum Field { $($field),* }

        impl Field {
            const NAMES: &[&[u8]] = &[$($name),*];

            #[inline(always)]
            fn named(name: &[u8]) -> Option<Self> {
                match name {
                    $($name => Some(Self::$field),)*
                    _ => None,
                }
            }
        }
    };
}

fields! {
    T b"t" Event b"event" Branch b"branch" Parent b"parent" Label b"label" Group b"group" Status b"status"
    Error b"error" Counters b"counters" Reason b"reason" Backoff b"backoff" Partial b"partial" Main b"main"
    Node b"node" Limit b"limit" Length b"length" Text b"text" Omitted b"omitted" Abandoned b"abandoned"
    Cpu b"cpu" Starved b"starved" Slept b"slept" Busy b"busy" Cores b"cores" Exit b"exit" PeakMemory b"peak_memory"
    MemoryAtMost b"memory_at_most" Interim b"interim" Inferred b"inferred" Span b"span" Fanview b"fanview"
    Name b"name" Started b"started" Shared b"shared" Slots b"slots" AtOnce b"at_once" Serves b"serves" Admits b"admits"
    PerSecond b"per_second" Auto b"auto" Held b"held" Budget b"budget" Pid b"pid"
}

/// Where each known field's JSON stands in the line. A field is decoded only by the events
/// that have it, since on any other it is unknown and may hold anything.
pub(super) struct Fields<'a> {
    line: &'a str,
    places: [(u32, u32); Field::NAMES.len()],
}

/// A field that is missing, or is not what it must be. Small, since every field returns one.
#[derive(Clone, Copy)]
pub(super) struct Faulty(pub Field);

pub(super) type Decoded<T> = Result<T, Faulty>;

pub(super) fn is_cut_off(error: &JiterError) -> bool {
    use JsonErrorType::{
        EofWhileParsingList, EofWhileParsingObject, EofWhileParsingString, EofWhileParsingValue,
    };
    matches!(
        error.error_type,
        JiterErrorType::JsonError(
            EofWhileParsingList
                | EofWhileParsingObject
                | EofWhileParsingString
                | EofWhileParsingValue
        )
    )
}

/// Calls `each` with what `recognise` makes of a key as it is written, and with the bytes of its value.
#[inline(always)]
fn each_member<K>(
    object: &str,
    recognise: impl Fn(&[u8]) -> K,
    mut each: impl FnMut(K, usize, usize),
) -> Result<(), JiterError> {
    // Python writes NaN, and one such counter must not cost the line.
    let mut json = Jiter::new(object.as_bytes()).with_allow_inf_nan();
    let mut key = json.next_object_bytes()?;
    while let Some(name) = key {
        let current = recognise(name);
        let (kind, start) = (json.peek()?, json.current_index());
        json.known_skip(kind)?;
        if kind != Peek::Null {
            each(current, start, json.current_index());
        }
        key = json.next_key_bytes()?;
    }
    json.finish()
}

/// A string's content, or any other value's JSON, which for an error that is an object still
/// tells the reader what went wrong.
#[inline(always)]
fn with_text<T>(json: &str, make: impl FnOnce(&str) -> T) -> T {
    if memchr::memchr(b'\\', json.as_bytes()).is_some() {
        make(Jiter::new(json.as_bytes()).next_str().unwrap_or(json))
    } else {
        make(unquoted(json))
    }
}

/// Tools that hold every number as a float write 7 as 7.0.
#[inline(always)]
fn whole(number: &str) -> &str {
    number.strip_suffix(".0").unwrap_or(number)
}

fn counter_name(key: &[u8]) -> Text {
    match str::from_utf8(key).unwrap_or_default() {
        key if key.contains('\\') => with_text(&format!("\"{key}\""), |name| name.into()),
        key => key.into(),
    }
}

#[inline(always)]
pub(super) fn unquoted(json: &str) -> &str {
    if json.starts_with('"') { &json[1..json.len() - 1] } else { json }
}

impl<'a> Fields<'a> {
    pub fn new(line: &'a str) -> Self {
        Self { line, places: [(0, 0); Field::NAMES.len()] }
    }

    pub fn locate(&mut self) -> Result<(), JiterError> {
        each_member(self.line, Field::named, |field, start, end| {
            if let Some(field) = field {
                self.places[field as usize] = (start as u32, end as u32);
            }
        })
    }

    #[inline(always)]
    pub fn json(&self, field: Field) -> Option<&'a str> {
        let (start, end) = self.places[field as usize];
        (end > 0).then(|| &self.line[start as usize..end as usize])
    }

    #[cold]
    pub fn explain(&self, Faulty(field): Faulty) -> String {
        let name = Field::NAMES[field as usize].escape_ascii();
        let expected = match field {
            Field::T => "a time in seconds, such as 1.5",
            Field::Backoff
            | Field::Length
            | Field::Cpu
            | Field::Starved
            | Field::Slept
            | Field::Busy => "a length of time in seconds, such as 1.5",
            Field::Branch | Field::Parent => "a string or an integer",
            Field::Event => "a bare name in lower case",
            Field::Span => "a span as the schema has it",
            Field::Status => "ok, failed or cancelled",
            Field::AtOnce | Field::Serves | Field::PerSecond => "a positive number",
            _ => "a whole number",
        };
        match self.json(field) {
            None => format!("it has no `{name}`"),
            Some(json) => format!("`{name}` is {json:.40}, but must be {expected}"),
        }
    }

    /// `None` if the field is absent. Numbers may be quoted, as scripts often do.
    #[inline(always)]
    fn optional<T>(
        &self,
        field: Field,
        decode: impl FnOnce(&str) -> Option<T>,
    ) -> Decoded<Option<T>> {
        self.json(field).map(|json| decode(unquoted(json)).ok_or(Faulty(field))).transpose()
    }

    #[inline(always)]
    pub fn text(&self, field: Field) -> Option<Text> {
        self.json(field).map(|json| with_text(json, |text| text.into()))
    }

    pub fn flag(&self, field: Field) -> bool {
        self.json(field) == Some("true")
    }

    pub fn count<T: std::str::FromStr>(&self, field: Field) -> Decoded<Option<T>> {
        self.optional(field, |text| whole(text).parse().ok())
    }

    pub fn positive(&self, field: Field) -> Decoded<Option<f64>> {
        self.optional(field, |text| {
            text.parse().ok().filter(|number| (1e-6..1e12).contains(number))
        })
    }

    #[inline(always)]
    fn seconds(&self, field: Field, least: Time) -> Decoded<Option<Time>> {
        let time = |text: &str| scale_decimal(text.as_bytes(), 6).map(Time::from_micros);
        self.optional(field, |text| time(text).filter(|time| (least..LATEST).contains(time)))
    }

    #[inline(always)]
    pub fn id(&self, field: Field) -> Decoded<Option<Id>> {
        let Some(json) = self.json(field) else {
            return Ok(None);
        };
        match whole(json).parse() {
            Ok(number) => Ok(Some(Id::Number(number))),
            Err(_) if json.starts_with(['{', '[', 't', 'f']) => Err(Faulty(field)),
            Err(_) => Ok(Some(with_text(json, |name| name.into()))),
        }
    }

    #[inline(always)]
    pub fn branch(&self) -> Decoded<Id> {
        self.id(Field::Branch)?.ok_or(Faulty(Field::Branch))
    }

    #[inline(always)]
    pub fn new_branch(&self) -> Decoded<Branch> {
        Ok(Branch {
            id: self.branch()?,
            label: self.text(Field::Label),
            group: self.text(Field::Group),
            parent: self.id(Field::Parent)?,
            main: self.flag(Field::Main),
        })
    }

    #[inline(always)]
    pub fn status(&self) -> Decoded<Status> {
        let status = self.optional(Field::Status, Status::from_word);
        // Programs that always write the field put one of these in it when all went well.
        let has_error = || {
            self.json(Field::Error).is_some_and(|error| !["\"\"", "false", "0"].contains(&error))
        };
        Ok(status?.unwrap_or_else(|| if has_error() { Status::Failed } else { Status::Ok }))
    }

    /// A counter that is not a number is left out, rather than the finish that carries it.
    #[inline(always)]
    pub fn counters(&self) -> Counters {
        let mut counters = Counters::default();
        if let Some(object) = self.json(Field::Counters) {
            let add = |name, start, end| {
                let amount = unquoted(&object[start..end])
                    .parse()
                    .ok()
                    .filter(|amount: &f64| amount.is_finite());
                counters.extend(amount.map(|amount| (name, amount)));
            };
            each_member(object, counter_name, add).ok();
        }
        counters
    }

    /// When the event happened.
    #[inline(always)]
    pub fn moment(&self) -> Decoded<Time> {
        self.seconds(Field::T, Time::ZERO - LATEST)?.ok_or(Faulty(Field::T))
    }

    #[inline(always)]
    pub fn length(&self, field: Field) -> Decoded<Option<Time>> {
        self.seconds(field, Time::ZERO)
    }
}
