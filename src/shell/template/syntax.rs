//! Which braces in a command are placeholders, which are text, and which are a mistake.

use super::placeholder::{Form, Placeholder};

/// Longer endings first, since `/.` also ends in `.`.
const FORMS: [(&str, Form); 5] = [
    ("/.", Form::Stem),
    ("//", Form::Folder),
    (".", Form::WithoutExtension),
    ("/", Form::FileName),
    ("", Form::Whole),
];

/// The fixed replacement strings of GNU parallel's `--plus`, each with advice on how to do the same in
/// fanview.
const FOREIGN: [(&[&str], &str); 6] = [
    (&["+/"], "Write {//}"),
    (&["+.", "+..", "+..."], "With --shell, \"${1##*.}\" is the extension"),
    (&["..", "...", "/..", "/..."], "With --shell, \"${1%%.*}\" has no extensions"),
    (&["##"], "Count the items first, and pass the number in a variable"),
    (&["0#", "0%"], "With --shell, pad the number as in $(printf %03d {#})"),
    (&["choose_k", "uniq"], "Make the wanted combinations first, and split them with --colsep"),
];

/// How this run's placeholders are written.
pub(crate) struct Syntax<'a> {
    /// What stands for the item instead of `{}`.
    pub replaced: Option<&'a [u8]>,
    /// The columns' names.
    pub names: &'a [Vec<u8>],
    /// How many values a job gets, if that is known.
    pub width: Option<usize>,
}

/// A placeholder and the length of its text.
type Found = Option<(Placeholder, usize)>;

impl Syntax<'_> {
    /// The placeholder that starts at `at`, if one does.
    pub(super) fn find(&self, text: &[u8], at: usize) -> Result<Found, String> {
        let (before, rest) = text.split_at(at);
        let item = self.replaced.unwrap_or(b"{}");
        if rest.starts_with(item) {
            return Ok(Some((Placeholder::All(Form::Whole), item.len())));
        }
        let Some(inside) = braced(rest) else { return Ok(None) };
        let after = &rest[inside.len() + 2..];
        let placeholder = match inside {
            b"" => None,
            b"#" => Some(Placeholder::Number),
            b"%" => Some(Placeholder::Slot),
            _ => match FORMS.iter().find(|(ending, _)| ending.as_bytes() == inside) {
                Some(&(_, form)) => Some(Placeholder::All(form)),
                // `${1}` and `${name}` belong to a shell.
                None if before.ends_with(b"$") => None,
                None => self.column(before, inside, after)?,
            },
        };
        match placeholder {
            None if self.replaced.is_none() && !before.ends_with(b"$") => {
                refuse_foreign(inside, rest).map(|()| None)
            }
            _ => Ok(placeholder.map(|placeholder| (placeholder, inside.len() + 2))),
        }
    }

    fn column(
        &self,
        before: &[u8],
        inside: &[u8],
        after: &[u8],
    ) -> Result<Option<Placeholder>, String> {
        // Try the whole text as a name before stripping an ending such as `.`, so that a column may be
        // called `No.`.
        let mut readings = FORMS
            .iter()
            .rev()
            .filter_map(|&(ending, form)| Some((inside.strip_suffix(ending.as_bytes())?, form)));
        let named = readings.clone().find_map(|(name, form)| {
            let position = self.names.iter().position(|known| known == name && !name.is_empty())?;
            Some(Placeholder::Column(position as isize + 1, form))
        });
        let numbered = readings.find_map(|(number, form)| {
            let number = str::from_utf8(number).ok().filter(|it| !it.starts_with(['0', '+']))?;
            Some((number.parse::<isize>().ok().filter(|&number| number != 0)?, form))
        });
        let Some((number, form)) = numbered else {
            return named.map_or_else(
                || self.refuse_unknown_name(inside).map(|()| None),
                |it| Ok(Some(it)),
            );
        };
        let (width, is_bare) = (self.width.unwrap_or(usize::MAX), form == Form::Whole);
        // After a class or a group, as in `[0-9]{1}` or `\d{1}`, the number is a regular expression's
        // repeat count.
        let repeats = is_bare && matches!(before, [.., b']' | b')'] | [.., b'\\', _]);
        if width <= 1 && (self.replaced.is_some() || repeats) {
            return Ok(None);
        } else if number.unsigned_abs() <= width {
            return Ok(Some(Placeholder::Column(number, form)));
        }
        let is_edge = |byte: Option<&u8>| byte.is_none_or(|byte| b" \t\n\"';&|<>".contains(byte));
        let stands_alone = before.is_empty() || is_edge(before.last()) && is_edge(after.first());
        let beside_columns =
            [before, after].iter().any(|text| memchr::memmem::find(text, b"{1}").is_some());
        if is_bare && !stands_alone && (repeats || !beside_columns) {
            return Ok(named);
        }
        let has = if width == 1 { "one value".into() } else { format!("{width} values") };
        named.map(Some).ok_or_else(|| {
            format!(
                "the command has {{{}}}, but each job gets only {has}. To split lines into columns, give --colsep. In a regular expression, write {{{number},{number}}}",
                inside.escape_ascii()
            )
        })
    }

    /// Fails if the braces hold what looks like a column name, but the header has no such column. Otherwise
    /// a misspelt name or a missing header would silently reach the command as text.
    fn refuse_unknown_name(&self, inside: &[u8]) -> Result<(), String> {
        let inside = String::from_utf8_lossy(inside);
        let name = inside.trim_end_matches(['.', '/']);
        let is_name = name.starts_with(char::is_alphabetic)
            && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
        if self.names.is_empty() || self.replaced.is_some() || !is_name {
            return Ok(());
        }
        let known: Vec<_> =
            self.names.iter().map(|it| format!("`{}`", String::from_utf8_lossy(it))).collect();
        Err(format!(
            "no column is called `{name}`. The header has {}. Check --colsep and the first line. To keep {{{inside}}} as text, name a placeholder of your own with -I",
            known.join(", ")
        ))
    }
}

/// What stands between the brace that `text` starts with and the one that closes it.
fn braced(text: &[u8]) -> Option<&[u8]> {
    let inside = text.strip_prefix(b"{")?;
    let end = inside.iter().position(|byte| b"{}".contains(byte))?;
    (inside[end] == b'}').then(|| &inside[..end])
}

/// Fails for a replacement string that only GNU parallel has. Left as text, it would make every job do the
/// wrong thing.
fn refuse_foreign(inside: &[u8], rest: &[u8]) -> Result<(), String> {
    let inside = String::from_utf8_lossy(inside);
    let code = inside.trim_start_matches(|c: char| c.is_ascii_digit() || c == '-');
    let is_perl = code.starts_with('=') && memchr::memmem::find(rest, b"=}").is_some();
    // Only a few of GNU parallel's editing forms are recognised, since braces such as `{%s}`, `{:2}` and
    // `{/a,/b}` mean something to other programs.
    let edits = !inside.contains([' ', ','])
        && (["%.", "%%", "%_", ":-", "#", "^^"].iter().any(|start| inside.starts_with(start))
            && !inside.trim_start_matches(['%', '.']).starts_with(|c: char| c.is_ascii_digit())
            || inside.starts_with('/') && inside.trim_start_matches('/').contains('/'));
    let advice = match FOREIGN
        .iter()
        .find(|(strings, _)| strings.contains(&code) || strings.contains(&&*inside))
    {
        Some((_, advice)) => advice,
        None if is_perl => "With --shell, work the value out from \"$1\"",
        None if edits => "With --shell, the shell can edit the item, as in \"${1%.txt}\"",
        None => return Ok(()),
    };
    Err(format!(
        "{{{inside}}} is a replacement string of GNU parallel that fanview does not have. {advice}. To keep it as text, name a placeholder of your own with -I"
    ))
}
