//! How each type of value is written in a log, and read back. Numbers may be quoted, as scripts often do.

use super::fields::{Fields, text, unquoted};
use crate::event::{Counters, Grouping, Id, Reason, Span, Status, Text, Time, scale_decimal};

/// Beyond the year 5000 a time is surely in another unit.
const LATEST: Time = Time::from_millis(100_000_000_000_000);

pub(super) trait Value: Sized {
    /// What a value must be, for the message about one that is not.
    const EXPECTED: &str = "";

    fn read(json: &str) -> Option<Self>;

    fn write(&self, out: &mut Vec<u8>);
}

fn write_json(value: &(impl serde::Serialize + ?Sized), out: &mut Vec<u8>) {
    serde_json::to_writer(out, value).expect("writing to memory cannot fail");
}

/// Tools that hold every number as a float write 7 as 7.0.
#[inline]
fn whole(number: &str) -> &str {
    number.strip_suffix(".0").unwrap_or(number)
}

/// For types that serde writes: each with what it must be, and how it is read.
macro_rules! values {
    ($($kind:ty: $expected:literal, $read:expr;)*) => {$(
        impl Value for $kind {
            const EXPECTED: &str = $expected;

            #[inline]
            fn read(json: &str) -> Option<Self> {
                let read: fn(&str) -> Option<Self> = $read;
                read(json)
            }

            #[inline]
            fn write(&self, out: &mut Vec<u8>) {
                write_json(self, out);
            }
        }
    )*};
}

values! {
    bool: "true or false", |json| Some(json == "true");
    u32: "a whole number", |json| whole(unquoted(json)).parse().ok();
    u64: "a whole number", |json| whole(unquoted(json)).parse().ok();
    i32: "a whole number", |json| whole(unquoted(json)).parse().ok();
    f64: "a positive number", |json| unquoted(json).parse().ok().filter(|it| (1e-6..1e12).contains(it));
    Text: "text", |json| Some(text(json));
    String: "text", |json| Some(text(json));
    Reason: "a reason", |json| Some(Reason::from_word(unquoted(json)));
    Box<Span>: "a span as the schema has it", |json| serde_json::from_str(json).ok();
    Grouping: "a grouping", |json| Some(serde_json::from_str(json).unwrap_or(Grouping::Overlap));
    Id: "a string or an integer", |json| match whole(json).parse() {
        Ok(number) => Some(Id::Number(number)),
        Err(_) if json.starts_with(['{', '[', 't', 'f']) => None,
        Err(_) => Some(text(json)),
    };
}

/// When an event happened. Unlike a length of time, it may be negative.
pub(super) struct Moment(pub Time);

impl Value for Moment {
    const EXPECTED: &str = "a time in seconds, such as 1.5";

    #[inline]
    fn read(json: &str) -> Option<Self> {
        let time = Time::from_micros(scale_decimal(unquoted(json).as_bytes(), 6)?);
        (Time::ZERO - LATEST..LATEST).contains(&time).then_some(Self(time))
    }

    /// In seconds, with exactly the microseconds that it holds.
    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        let micros = self.0.micros().unsigned_abs();
        if self.0 < Time::ZERO {
            out.push(b'-');
        }
        (micros / 1_000_000).write(out);
        let point = out.len();
        // A leading 1 makes the fraction keep its leading zeroes, and is then replaced by the point.
        (1_000_000 + micros % 1_000_000).write(out);
        out[point] = b'.';
    }
}

impl Value for Time {
    const EXPECTED: &str = "a length of time in seconds, such as 1.5";

    #[inline]
    fn read(json: &str) -> Option<Self> {
        Moment::read(json).map(|moment| moment.0).filter(|&time| time >= Self::ZERO)
    }

    fn write(&self, out: &mut Vec<u8>) {
        Moment(*self).write(out);
    }
}

impl Value for Status {
    const EXPECTED: &str = "ok, failed or cancelled";

    #[inline]
    fn read(json: &str) -> Option<Self> {
        Self::from_word(unquoted(json))
    }

    fn write(&self, out: &mut Vec<u8>) {
        write_json(self.word(), out);
    }
}

impl Value for Counters {
    /// A counter that is not a number is left out, so that the finish which carries it still counts.
    #[inline]
    fn read(json: &str) -> Option<Self> {
        let mut fields = Fields::default();
        fields.find_in(json).ok();
        let counter = |(name, json): (&str, &str)| {
            let amount = unquoted(json).parse().ok().filter(|amount: &f64| amount.is_finite())?;
            Some((
                if name.contains('\\') { text(&format!("\"{name}\"")) } else { name.into() },
                amount,
            ))
        };
        Some(fields.iter().filter_map(counter).collect())
    }

    fn write(&self, out: &mut Vec<u8>) {
        for (index, (name, amount)) in self.iter().enumerate() {
            out.push(if index == 0 { b'{' } else { b',' });
            name.write(out);
            out.push(b':');
            amount.write(out);
        }
        out.push(b'}');
    }
}
