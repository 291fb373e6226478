//! Finds the fields of a JSON object without decoding them.

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};
use smallvec::SmallVec;

/// Each field's name, and its value as JSON. A value is decoded only by an event that has the field,
/// since on any other event the field is unknown and may hold anything.
#[derive(Default)]
pub(super) struct Fields<'a>(SmallVec<[(&'a str, &'a str); 8]>);

impl<'a> Fields<'a> {
    /// Adds the fields of `object` that are not `null`. Those before an error are kept.
    #[inline]
    pub fn find_in(&mut self, object: &'a str) -> Result<(), JiterError> {
        // Python writes NaN, and one such counter must not cost the whole line.
        let mut json = Jiter::new(object.as_bytes()).with_allow_inf_nan();
        let mut key = json.next_object_bytes()?;
        while let Some(name) = key {
            // The parser lends out the name only until its next step, but the name is a part of `object`.
            let name = &object[name.as_ptr().addr() - object.as_ptr().addr()..][..name.len()];
            let (kind, start) = (json.peek()?, json.current_index());
            json.known_skip(kind)?;
            if kind != Peek::Null {
                self.0.push((name, &object[start..json.current_index()]));
            }
            key = json.next_key_bytes()?;
        }
        json.finish()
    }

    /// If a name occurs twice, its last value counts.
    #[inline]
    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.0.iter().rfind(|field| field.0 == name).map(|field| field.1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.iter().copied()
    }
}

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

/// A string's content. Any other value gives its JSON, so an error that is an object still says what went wrong.
#[inline]
pub(super) fn text<T: for<'a> From<&'a str>>(json: &str) -> T {
    if memchr::memchr(b'\\', json.as_bytes()).is_some() {
        Jiter::new(json.as_bytes()).next_str().unwrap_or(json).into()
    } else {
        unquoted(json).into()
    }
}

#[inline]
pub(super) fn unquoted(json: &str) -> &str {
    if json.starts_with('"') { &json[1..json.len() - 1] } else { json }
}
