//! Turns the placeholders of a shell script into variables.
//!
//! An item is never part of the script's text, so it cannot be run. Its values are the script's
//! parameters, and each is copied to a variable first, since functions and `set` have parameters
//! of their own.

use std::collections::BTreeSet;

use super::placeholder::{Filling, Form, Placeholder};
use super::quoting::{Inside, Quoting};
use super::syntax::Syntax;

pub(super) struct Script {
    /// Each placeholder, with the text before it.
    places: Vec<(Vec<u8>, Place)>,
    end: Vec<u8>,
}

struct Place {
    placeholder: Placeholder,
    inside: Option<Inside>,
    /// Whether several values may be several words here.
    splits: bool,
}

impl Script {
    /// Finds the placeholders in `source`. With `appends`, a script that uses neither a placeholder nor a
    /// parameter such as `$1` gets the item added at its end.
    pub fn new(source: &[u8], syntax: &Syntax<'_>, appends: bool) -> Result<Self, String> {
        let (mut places, mut text, mut quoting) = (Vec::new(), Vec::new(), Quoting::default());
        let (mut at, mut reads_item) = (0, false);
        while at < source.len() {
            let inside = quoting.inside();
            let is_comment = inside == Some(Inside::Comment) && !quoting.lost;
            let found = if is_comment { None } else { syntax.find(source, at)? };
            let Some((placeholder, length)) = found else {
                let expands = !matches!(inside, Some(Inside::SingleQuotes | Inside::Comment));
                reads_item |=
                    is_parameter(&source[at..]) && (expands || quoting.lost || quoting.in_trap);
                let length = quoting.step(source, at);
                text.extend(&source[at..at + length]);
                at += length;
                continue;
            };
            if quoting.in_document {
                return Err(
                    "a placeholder cannot stand in or after a here-document. Write $1 there".into(),
                );
            } else if quoting.in_trap && !is_plain_trap(&source[..at]) {
                return Err("`trap` would run the item as code. Put the placeholder in single quotes, as in trap 'rm {}' EXIT".into());
            } else if quoting.lost {
                return Err(format!(
                    "it cannot be told for certain how {} is quoted in this script. Write \"$1\" there",
                    String::from_utf8_lossy(&source[at..at + length])
                ));
            }
            // A trap's text is read as a script later, and that is when the variable must be expanded.
            let inside = inside.filter(|_| !quoting.in_trap);
            let place = Place { placeholder, inside, splits: is_plain_argument(&source[..at]) };
            places.push((std::mem::take(&mut text), place));
            at += length;
        }
        if places.is_empty() && !reads_item && appends {
            text.truncate(text.trim_ascii_end().len());
            // In these cases an appended item would be run as a command, or be swallowed by a quote, a
            // comment or a here-document.
            if quoting.inside().is_some()
                || quoting.lost
                || quoting.in_document
                || text.last().is_none_or(|last| b";&|(".contains(last))
            {
                return Err("the item cannot be added to the end of this script. Write \"$1\" where it belongs".into());
            }
            text.push(b' ');
            let (placeholder, splits) = (Placeholder::All(Form::Whole), is_plain_argument(&text));
            places.push((std::mem::take(&mut text), Place { placeholder, inside: None, splits }));
        }
        Ok(Self { places, end: text })
    }

    pub fn placeholders(&self) -> impl Iterator<Item = Placeholder> {
        self.places.iter().map(|(_, place)| place.placeholder)
    }

    /// The arguments that make `/bin/sh` run the script for one job.
    pub fn arguments(&self, filling: &Filling<'_>) -> Result<Vec<Vec<u8>>, String> {
        // Derived values, such as those of `{.}` and `{#}`, are passed as the first parameters. The script
        // copies them to variables and shifts them away, so that `$1` is the item's first value.
        let (mut body, mut parts, mut used) = (Vec::new(), Vec::new(), BTreeSet::new());
        for (text, place) in &self.places {
            body.extend(text);
            let words = place.placeholder.words(filling);
            // A shell evaluates a variable in arithmetic as an expression, which can run code, so only
            // integers may pass.
            if place.inside == Some(Inside::Arithmetic) && !words.iter().all(|it| is_integer(it)) {
                return Err(
                    "the script does arithmetic on the item, which is not a whole number".into()
                );
            }
            let names: Vec<_> = match place.placeholder {
                Placeholder::All(Form::Whole) | Placeholder::Column(_, Form::Whole) => {
                    let positions = place.placeholder.positions(filling.values.len());
                    used.extend(positions.clone());
                    positions.map(|position| format!("_item{}", position + 1)).collect()
                }
                _ => {
                    let first = parts.len();
                    parts.extend(words.into_iter().map(Vec::from));
                    (first..parts.len()).map(|part| format!("_part{}", part + 1)).collect()
                }
            };
            body.extend(place.refer_to(&names).bytes());
        }
        let copy = |name: &str, index: usize| format!("{name}{0}=${{{0}}}; ", index + 1);
        let mut copies: String = (0..parts.len()).map(|part| copy("_part", part)).collect();
        copies.extend((!parts.is_empty()).then(|| format!("shift {}; ", parts.len())));
        copies.extend(used.into_iter().map(|position| copy("_item", position)));
        let script = [copies.as_bytes(), &body, &self.end].concat();
        Ok(shell_arguments(
            script,
            parts.into_iter().chain(filling.values.iter().map(|it| it.to_vec())),
        ))
    }
}

pub(super) fn shell_arguments(
    script: Vec<u8>,
    parameters: impl Iterator<Item = Vec<u8>>,
) -> Vec<Vec<u8>> {
    ["/bin/sh".into(), "-c".into(), script, "sh".into()].into_iter().chain(parameters).collect()
}

impl Place {
    /// The shell text that expands to these variables at this place. It uses the form `${x+"$x"}`, which
    /// gives one word that is neither split nor globbed, whether or not it stands inside double quotes.
    fn refer_to(&self, names: &[String]) -> String {
        let written = |(index, name): (usize, &String)| {
            let space = if index == 0 { "" } else { " " };
            match self.inside {
                Some(Inside::Arithmetic) => format!("{space}${{{name}}}"),
                Some(Inside::SingleQuotes) => format!("{space}'\"${{{name}}}\"'"),
                _ if self.splits => format!("{space}${{{name}+\"${name}\"}}"),
                _ => format!("${{{name}+\"{space}${name}\"}}"),
            }
        };
        names.iter().enumerate().map(written).collect()
    }
}

/// Whether the place after `before` is an ordinary argument, where several values can be several words.
/// After `x={}` or `> {}` a second word could be run as a command, so the values are joined into one word
/// there.
fn is_plain_argument(before: &[u8]) -> bool {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_./:@%+,".contains(byte);
    let earlier =
        &before[..before.len() - before.iter().rev().take_while(|it| is_plain(it)).count()];
    earlier.last().is_none_or(u8::is_ascii_whitespace)
        && !matches!(earlier.trim_ascii_end(), [.., b'<' | b'>' | b'\\'] | [.., b'>', b'|' | b'&'])
}

/// Whether the place after `before` is inside the single quotes that directly follow `trap`.
fn is_plain_trap(before: &[u8]) -> bool {
    let opening = before.iter().rposition(|&byte| byte == b'\'');
    opening.is_some_and(|at| before[..at].trim_ascii_end().ends_with(b"trap"))
}

fn is_parameter(text: &[u8]) -> bool {
    matches!(text, [b'$', b'{', name, ..] | [b'$', name, ..] if b"123456789@*".contains(name))
}

fn is_integer(value: &[u8]) -> bool {
    str::from_utf8(value).is_ok_and(|text| text.parse::<i64>().is_ok())
}
