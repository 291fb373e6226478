//! The command, and how an item goes into it.

mod placeholder;
mod quoting;
mod script;
mod syntax;

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use super::Item;
use placeholder::{Filling, Form, Placeholder};
use script::{Script, shell_arguments};
pub(crate) use syntax::Syntax;

#[derive(Debug, Clone, PartialEq)]
enum Part {
    Text(Vec<u8>),
    Placeholder(Placeholder),
}

enum Command {
    /// A program and its arguments.
    Words(Vec<Vec<Part>>),
    Script(Script),
    /// Each item is a script. Any further values are its arguments.
    Items,
}

pub(crate) struct Template {
    command: Command,
    /// False under `-n 0`, where each item starts a job but is not passed to the command.
    passes_item: bool,
}

fn parse(word: &[u8], syntax: &Syntax<'_>) -> Result<Vec<Part>, String> {
    let (mut at, mut parts) = (0, vec![Part::Text(Vec::new())]);
    while at < word.len() {
        let found = syntax.find(word, at)?;
        match (found, parts.last_mut()) {
            (Some((placeholder, _)), _) => parts.push(Part::Placeholder(placeholder)),
            (None, Some(Part::Text(text))) => text.push(word[at]),
            (None, _) => parts.push(Part::Text(vec![word[at]])),
        }
        at += found.map_or(1, |(_, length)| length);
    }
    Ok(parts)
}

/// The text of a word that has no placeholder.
fn fixed(word: &[Part]) -> Option<&[u8]> {
    match word {
        [Part::Text(text)] => Some(text),
        _ => None,
    }
}

fn placeholders_in(word: &[Part]) -> impl Iterator<Item = Placeholder> {
    word.iter().filter_map(|part| match *part {
        Part::Placeholder(placeholder) => Some(placeholder),
        Part::Text(_) => None,
    })
}

impl Template {
    /// With `shell`, the words are joined into a script. With no words, the items are the commands.
    pub fn new(
        words: &[OsString],
        shell: bool,
        syntax: &Syntax<'_>,
        passes_item: bool,
    ) -> Result<Self, String> {
        let command = if words.is_empty() {
            Command::Items
        } else if shell {
            Command::Script(Script::new(words.join(" ".as_ref()).as_bytes(), syntax, passes_item)?)
        } else {
            let words = words.iter().map(|word| parse(word.as_bytes(), syntax));
            let mut words = words.collect::<Result<Vec<_>, _>>()?;
            if words.iter().all(|word| fixed(word).is_some()) {
                words.push(vec![Part::Placeholder(Placeholder::All(Form::Whole))]);
            }
            Command::Words(words)
        };
        Ok(Self { command, passes_item })
    }

    fn words(&self) -> &[Vec<Part>] {
        if let Command::Words(words) = &self.command { words } else { &[] }
    }

    fn placeholders(&self) -> Vec<Placeholder> {
        match &self.command {
            Command::Script(script) => script.placeholders().collect(),
            _ => self.words().iter().flat_map(|word| placeholders_in(word)).collect(),
        }
    }

    /// Whether fanview runs each job through `/bin/sh`.
    pub fn uses_shell(&self) -> bool {
        self.words().is_empty()
    }

    /// Whether the program is the same for every item.
    pub fn has_fixed_program(&self) -> bool {
        self.words().first().is_none_or(|program| fixed(program).is_some())
    }

    pub fn uses_number(&self) -> bool {
        self.placeholders().contains(&Placeholder::Number)
    }

    /// How many columns an item needs for every placeholder to have a value.
    pub fn columns_needed(&self) -> usize {
        let needed = |placeholder| match placeholder {
            Placeholder::Column(column, _) => column.unsigned_abs(),
            _ => 0,
        };
        self.placeholders().into_iter().map(needed).max().unwrap_or(0)
    }

    /// Whether the command pastes items into a shell's script, as `sh -c 'x {}'` does. The shell would then
    /// run any code that an item holds.
    pub fn pastes_into_script(&self) -> bool {
        let is_shell = |word: &Vec<Part>| {
            let name = fixed(word).and_then(|path| path.rsplit(|&byte| byte == b'/').next());
            matches!(name, Some(b"sh" | b"bash" | b"dash" | b"zsh"))
        };
        let is_script_with_item = |pair: &[Vec<Part>]| {
            matches!(fixed(&pair[0]), Some([b'-', .., b'c']))
                && placeholders_in(&pair[1]).any(|placeholder| {
                    !matches!(placeholder, Placeholder::Number | Placeholder::Slot)
                })
        };
        // The shell may stand behind a wrapper such as `timeout 5`.
        let shell = self.words().iter().position(is_shell);
        shell.is_some_and(|at| self.words()[at..].windows(2).any(is_script_with_item))
    }

    pub fn arguments(&self, item: &Item, slot: usize) -> Result<Vec<Vec<u8>>, String> {
        let values = item.values().filter(|_| self.passes_item).collect();
        let filling = Filling { values, item, slot };
        match &self.command {
            Command::Script(script) => script.arguments(&filling),
            Command::Items => {
                let mut values = item.values().map(Vec::from).peekable();
                let mut script = values.next().unwrap_or_default();
                script.extend(values.peek().map(|_| b" \"$@\"").into_iter().flatten());
                Ok(shell_arguments(script, values))
            }
            Command::Words(words) => {
                let arguments: Vec<_> =
                    words.iter().flat_map(|word| fill(word, &filling)).collect();
                Some(arguments)
                    .filter(|it| !it.is_empty())
                    .ok_or("it leaves no command to run".into())
            }
        }
    }

    /// The command as it could be typed into a shell.
    pub fn show(&self, item: &Item, slot: usize) -> Result<String, String> {
        if let (Command::Items, Ok(line)) = (&self.command, str::from_utf8(&item.bytes))
            && !line.contains(char::is_control)
        {
            return Ok(line.into());
        }
        let arguments = self.arguments(item, slot)?;
        Ok(arguments.iter().map(|argument| quote(argument)).collect::<Vec<_>>().join(" "))
    }
}

/// Fills in the placeholders of one word. Several values make several words, as `"$@"` does in a shell. A
/// word with no text and no value is dropped.
fn fill(word: &[Part], filling: &Filling<'_>) -> Vec<Vec<u8>> {
    let mut words: Vec<Vec<u8>> = Vec::new();
    for part in word {
        let pieces = match part {
            Part::Text(text) if text.is_empty() && word.len() > 1 => continue,
            Part::Text(text) => vec![text.into()],
            Part::Placeholder(placeholder) => placeholder.words(filling),
        };
        for (index, piece) in pieces.into_iter().enumerate() {
            match words.last_mut().filter(|_| index == 0) {
                Some(last) => last.extend(&*piece),
                None => words.push(piece.into()),
            }
        }
    }
    words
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
