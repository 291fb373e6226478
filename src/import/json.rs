//! Walks JSON without building it, and without being strict about the types of ids and numbers.

use jiff::fmt::temporal::DateTimeParser;
use jiter::{Jiter, JiterError, Peek};

use crate::event::{Text, Time, scale_decimal};

pub(super) type Walked<T = ()> = Result<T, JiterError>;

/// The byte offset at which any of these names first appears as a JSON key in the start of a file.
pub(super) fn first_key(start: &[u8], names: &[&str]) -> Option<usize> {
    let first = |name: &&str| {
        let quoted = format!("\"{name}\"");
        let mut found = memchr::memmem::find_iter(start, &quoted);
        found.find(|at| start[at + quoted.len()..].trim_ascii_start().starts_with(b":"))
    };
    names.iter().filter_map(first).min()
}

/// Like [`first_key`], but gives `None` unless the file starts with a JSON object or array.
pub(super) fn first_key_of_json(start: &[u8], names: &[&str]) -> Option<usize> {
    matches!(start.trim_ascii_start().first(), Some(b'{' | b'['))
        .then(|| first_key(start, names))?
}

/// Decodes the escapes in a raw value from [`written`].
pub(super) fn unescaped(written: &[u8]) -> Text {
    if !written.contains(&b'\\') {
        return str::from_utf8(written).map_or_else(|_| Text::from_utf8_lossy(written), Text::from);
    }
    let quoted = [b"\"", written, b"\""].concat();
    Jiter::new(&quoted).next_str().map_or_else(|_| Text::from_utf8_lossy(written), Text::from)
}

/// A time in RFC 3339, in any zone.
pub(super) fn moment(written: &[u8]) -> Option<Time> {
    static PARSER: DateTimeParser = DateTimeParser::new();
    PARSER.parse_timestamp(written).ok().map(|time| Time::from_micros(time.as_microsecond()))
}

/// Calls `each` for every member of an object, and `each` must consume the value. Anything but an object is
/// skipped.
#[inline]
pub(super) fn members<'j>(
    json: &mut Jiter<'j>,
    mut each: impl FnMut(&[u8], &mut Jiter<'j>) -> Walked,
) -> Walked {
    if json.peek()? != Peek::Object {
        return json.next_skip();
    }
    let copy = |key: &[u8]| smallvec::SmallVec::<[u8; 32]>::from_slice(key);
    let mut key = json.next_object_bytes()?.map(copy);
    while let Some(current) = &key {
        each(current, json)?;
        key = json.next_key_bytes()?.map(copy);
    }
    Ok(())
}

/// Calls `each` for every element of an array, and `each` must consume it. Any other value counts as an array
/// of one.
#[inline]
pub(super) fn elements<'j>(
    json: &mut Jiter<'j>,
    mut each: impl FnMut(&mut Jiter<'j>) -> Walked,
) -> Walked {
    if json.peek()? != Peek::Array {
        return each(json);
    }
    let mut next = json.known_array()?;
    while next.is_some() {
        each(json)?;
        next = json.array_step()?;
    }
    Ok(())
}

/// A string's content, or a number or a boolean as it is written. Anything else is empty.
#[inline]
pub(super) fn scalar(json: &mut Jiter<'_>) -> Walked<Text> {
    let (kind, start) = (json.peek()?, json.current_index());
    if kind == Peek::String {
        return json.known_str().map(Text::from);
    }
    json.known_skip(kind)?;
    let is_scalar = ![Peek::Object, Peek::Array, Peek::Null].contains(&kind);
    Ok(str::from_utf8(json.slice_to_current(start))
        .ok()
        .filter(|_| is_scalar)
        .unwrap_or_default()
        .into())
}

/// A number, quoted or not, times ten to the power of `places`.
#[inline]
pub(super) fn scaled(json: &mut Jiter<'_>, places: usize) -> Walked<Option<i64>> {
    Ok(scale_decimal(written(json)?, places))
}

/// The next value as it stands in the file, less any quotes around it.
#[inline]
pub(super) fn written<'j>(json: &mut Jiter<'j>) -> Walked<&'j [u8]> {
    let (kind, start) = (json.peek()?, json.current_index());
    json.known_skip(kind)?;
    Ok(match json.slice_to_current(start) {
        [b'"', inside @ .., _] => inside,
        bare => bare,
    })
}

/// Walks one JSON document, or several that each start on a new line. It goes on after a damaged document,
/// and returns a description of the first damage.
pub(super) fn documents<'j>(
    text: &'j str,
    mut each: impl FnMut(&mut Jiter<'j>) -> Walked,
) -> Option<String> {
    let (bytes, mut at, mut fault) = (text.as_bytes(), 0, None);
    while !bytes[at..].trim_ascii_start().is_empty() {
        let mut json = Jiter::new(&bytes[at..]).with_allow_inf_nan();
        at = match each(&mut json) {
            Ok(()) => at + json.current_index(),
            Err(error) => {
                let broken = (at + error.index).min(bytes.len());
                fault.get_or_insert_with(|| {
                    let line = memchr::memchr_iter(b'\n', &bytes[..broken]).count() + 1;
                    format!("line {line} is damaged or cut off ({})", error.error_type)
                });
                // Resume at the next line that starts with `{`. The search begins just before the error,
                // because in a document that was cut off, the error is found at the start of the next one.
                let from = broken.saturating_sub(1).max(at + 1).min(bytes.len());
                memchr::memmem::find(&bytes[from..], b"\n{")
                    .map_or(bytes.len(), |next| from + next + 1)
            }
        };
    }
    fault
}
