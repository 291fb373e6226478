//! The command, and how an item goes into it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use super::items::Item;
use super::script::Script;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Placeholder {
    Item,
    WithoutExtension,
    FileName,
    Folder,
    Stem,
    Number,
    Slot,
}

const PLACEHOLDERS: [(&str, Placeholder); 7] = [
    ("{}", Placeholder::Item),
    ("{.}", Placeholder::WithoutExtension),
    ("{/}", Placeholder::FileName),
    ("{//}", Placeholder::Folder),
    ("{/.}", Placeholder::Stem),
    ("{#}", Placeholder::Number),
    ("{%}", Placeholder::Slot),
];

impl Placeholder {
    /// The one that `text` starts with, and its length.
    pub fn at(text: &[u8]) -> Option<(Self, usize)> {
        let found = PLACEHOLDERS.iter().find(|(written, _)| text.starts_with(written.as_bytes()));
        found.map(|&(written, placeholder)| (placeholder, written.len()))
    }

    pub fn value(self, item: &Item, slot: usize) -> Vec<u8> {
        let whole = &item.bytes[..];
        // As for `basename` and `dirname`, slashes at the end do not count.
        let path = &whole[..whole
            .iter()
            .rposition(|&byte| byte != b'/')
            .map_or(whole.len().min(1), |last| last + 1)];
        let name_at = path.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
        // The dot of a hidden file starts no extension.
        let dot = path[name_at..]
            .iter()
            .rposition(|&byte| byte == b'.')
            .filter(|&dot| dot > 0 && &path[name_at..] != b"..");
        let stem_end = dot.map_or(path.len(), |dot| name_at + dot);
        match self {
            Self::Item => whole.into(),
            Self::WithoutExtension => path[..stem_end].into(),
            Self::FileName => path[name_at..].into(),
            Self::Stem => path[name_at..stem_end].into(),
            Self::Folder if name_at == 0 => ".".into(),
            Self::Folder => path[..(name_at - 1).max(1)].into(),
            Self::Number => item.number.to_string().into(),
            Self::Slot => slot.to_string().into(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Part {
    Byte(u8),
    Placeholder(Placeholder),
}

pub(crate) struct Template {
    words: Vec<Vec<Part>>,
    /// Those that a shell will do arithmetic on, which would run any code in them.
    numeric: Vec<Placeholder>,
}

fn literal(bytes: &[u8]) -> Vec<Part> {
    bytes.iter().copied().map(Part::Byte).collect()
}

fn parse(word: &OsStr) -> Vec<Part> {
    let (mut rest, mut parts) = (word.as_bytes(), Vec::new());
    while let Some(&byte) = rest.first() {
        let (part, length) = Placeholder::at(rest)
            .map_or((Part::Byte(byte), 1), |(placeholder, length)| {
                (Part::Placeholder(placeholder), length)
            });
        parts.push(part);
        rest = &rest[length..];
    }
    parts
}

fn is_fixed(word: &[Part]) -> bool {
    word.iter().all(|part| matches!(part, Part::Byte(_)))
}

impl Template {
    /// With `shell`, the words are joined into a script, and items are its positional parameters.
    pub fn new(command: &[OsString], shell: bool) -> Result<Self, &'static str> {
        if shell {
            let Script { text, parameters, numeric } =
                Script::new(command.join(" ".as_ref()).as_bytes())?;
            let words = [&b"/bin/sh"[..], b"-c", &text, b"sh"].map(literal).into_iter();
            let parameters =
                parameters.into_iter().map(|placeholder| vec![Part::Placeholder(placeholder)]);
            return Ok(Self { words: words.chain(parameters).collect(), numeric });
        }
        let mut words: Vec<_> = command.iter().map(|word| parse(word)).collect();
        if words.iter().all(|word| is_fixed(word)) {
            words.push(vec![Part::Placeholder(Placeholder::Item)]);
        }
        Ok(Self { words, numeric: Vec::new() })
    }

    /// Whether the program is the same for every item.
    pub fn has_fixed_program(&self) -> bool {
        is_fixed(&self.words[0])
    }

    pub fn uses_number(&self) -> bool {
        self.words.iter().flatten().any(|part| *part == Part::Placeholder(Placeholder::Number))
    }

    /// Whether it pastes items into the script of a shell that the user runs, as `sh -c 'x {}'` does.
    pub fn pastes_into_script(&self) -> bool {
        let is_shell = |program: &[Part]| {
            ["sh", "bash", "dash", "zsh"].iter().any(|name| {
                program.rsplit(|part| *part == Part::Byte(b'/')).next()
                    == Some(&literal(name.as_bytes()))
            })
        };
        let is_number = |part: &Part| {
            matches!(
                part,
                Part::Byte(_) | Part::Placeholder(Placeholder::Number | Placeholder::Slot)
            )
        };
        let is_command_flag = |flag: &[Part]| {
            flag.first() == Some(&Part::Byte(b'-')) && flag.last() == Some(&Part::Byte(b'c'))
        };
        is_shell(&self.words[0])
            && self
                .words
                .windows(2)
                .any(|pair| is_command_flag(&pair[0]) && !pair[1].iter().all(is_number))
    }

    pub fn arguments(&self, item: &Item, slot: usize) -> Result<Vec<Vec<u8>>, String> {
        let is_integer =
            |value: Vec<u8>| str::from_utf8(&value).is_ok_and(|text| text.parse::<i64>().is_ok());
        if !self.numeric.iter().all(|placeholder| is_integer(placeholder.value(item, slot))) {
            return Err(
                "the script does arithmetic on the item, which is not a whole number".into()
            );
        }
        let fill = |word: &Vec<Part>| {
            let mut argument = Vec::with_capacity(word.len() + 1);
            for part in word {
                match *part {
                    Part::Byte(byte) => argument.push(byte),
                    Part::Placeholder(placeholder) => {
                        argument.extend(placeholder.value(item, slot));
                    }
                }
            }
            argument
        };
        Ok(self.words.iter().map(fill).collect())
    }

    /// The command as it could be typed into a shell.
    pub fn show(&self, item: &Item, slot: usize) -> Result<String, String> {
        Ok(self
            .arguments(item, slot)?
            .iter()
            .map(|argument| quote(argument))
            .collect::<Vec<_>>()
            .join(" "))
    }
}

fn quote(argument: &[u8]) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "_-./:@%+,".contains(c);
    match str::from_utf8(argument) {
        Ok(text) if !text.is_empty() && text.chars().all(is_plain) => text.into(),
        Ok(text) if !text.contains(char::is_control) => {
            format!("'{}'", text.replace('\'', r"'\''"))
        }
        _ => format!("$'{}'", argument.escape_ascii()),
    }
}
