//! Turns the placeholders of a shell script into positional parameters.
//!
//! Each is copied to a variable first, since functions and `set` have parameters of their own.
//! An item is never part of the script's text, so it cannot be run. Following the quotes only
//! decides how to write the parameter so that it stays one word.

use super::template::Placeholder;

pub(super) struct Script {
    pub text: Vec<u8>,
    /// `$1` first.
    pub parameters: Vec<Placeholder>,
    /// Those inside `$(( ))`.
    pub numeric: Vec<Placeholder>,
}

#[derive(Clone, Copy, PartialEq)]
enum Inside {
    SingleQuotes,
    DoubleQuotes,
    Backticks,
    Parentheses,
    Arithmetic,
    Comment,
}

impl Script {
    pub fn new(source: &[u8]) -> Result<Self, &'static str> {
        let mut script =
            Self { text: Vec::new(), parameters: vec![Placeholder::Item], numeric: Vec::new() };
        let (mut rest, mut open, mut placed, mut in_document) = (source, Vec::new(), false, false);
        while !rest.is_empty() {
            let inside = open.last().copied();
            let placeholder = Placeholder::at(rest).filter(|_| inside != Some(Inside::Comment));
            let length = if let Some((placeholder, length)) = placeholder {
                if in_document {
                    return Err(
                        "a placeholder cannot stand in or after a here-document. Write $1 there",
                    );
                }
                script.refer_to(placeholder, inside);
                placed = true;
                length
            } else {
                // A script that reads the parameter itself does not want it again at its end.
                let expands = !matches!(inside, Some(Inside::SingleQuotes | Inside::Comment));
                placed |= expands
                    && [&b"$1"[..], b"${1", b"$@", b"$*"].iter().any(|read| rest.starts_with(read));
                in_document |= rest[0] == b'\n'
                    && script
                        .text
                        .rsplit(|&byte| byte == b'\n')
                        .next()
                        .is_some_and(|line| line.windows(2).any(|pair| pair == b"<<"));
                let starts_word = script.text.last().is_none_or(|last| b" \t\n;&|(".contains(last));
                let length = step(rest, starts_word, &mut open);
                script.text.extend(&rest[..length]);
                length
            };
            rest = &rest[length..];
        }
        if !placed {
            script.text.truncate(script.text.trim_ascii_end().len());
            // After one of these the item would be a command, or be lost.
            if !open.is_empty()
                || in_document
                || script.text.last().is_none_or(|last| b";&|(".contains(last))
            {
                return Err(
                    "the item cannot be added to the end of this script. Write {} where it belongs",
                );
            }
            script.text.push(b' ');
            script.refer_to(Placeholder::Item, None);
        }
        let copies = (1..=script.parameters.len())
            .flat_map(|number| format!("_item{number}=${number}; ").into_bytes());
        script.text.splice(..0, copies);
        Ok(script)
    }

    fn refer_to(&mut self, placeholder: Placeholder, inside: Option<Inside>) {
        if !self.parameters.contains(&placeholder) {
            self.parameters.push(placeholder);
        }
        let number = self.parameters.iter().take_while(|&&known| known != placeholder).count() + 1;
        let quotes = match inside {
            Some(Inside::SingleQuotes) => ("'\"", "\"'"),
            Some(Inside::DoubleQuotes | Inside::Arithmetic) => ("", ""),
            _ => ("\"", "\""),
        };
        self.numeric.extend((inside == Some(Inside::Arithmetic)).then_some(placeholder));
        self.text.extend(format!("{}${{_item{number}}}{}", quotes.0, quotes.1).bytes());
    }
}

/// Follows what the start of `rest` opens or closes, and returns how many bytes that takes.
#[allow(clippy::match_same_arms, reason = "the order of the arms is the grammar")]
fn step(rest: &[u8], starts_word: bool, open: &mut Vec<Inside>) -> usize {
    use Inside::{Arithmetic, Backticks, Comment, DoubleQuotes, Parentheses, SingleQuotes};

    let (opens, length) = match (open.last(), rest) {
        (Some(SingleQuotes), [b'\'', ..])
        | (Some(DoubleQuotes), [b'"', ..])
        | (Some(Backticks), [b'`', ..])
        | (Some(Parentheses | Arithmetic), [b')', ..])
        | (Some(Comment), [b'\n', ..]) => {
            open.pop();
            return 1;
        }
        (Some(SingleQuotes | Comment), _) => return 1,
        // Neither `\{}` nor the shell's own `${#}` is a placeholder.
        (_, [b'\\', _, ..] | [b'$', b'{', ..]) => return 2,
        (_, [b'$', b'(', b'(', ..]) => (Arithmetic, 2),
        (_, [b'$', b'(', ..]) => (Parentheses, 2),
        (_, [b'`', ..]) => (Backticks, 1),
        (Some(DoubleQuotes), _) => return 1,
        (Some(Arithmetic), [b'(', ..]) => (Arithmetic, 1),
        (Some(Arithmetic), _) => return 1,
        (_, [b'(', b'(', ..]) => (Arithmetic, 1),
        (_, [b'(', ..]) => (Parentheses, 1),
        (_, [b'\'', ..]) => (SingleQuotes, 1),
        (_, [b'"', ..]) => (DoubleQuotes, 1),
        (_, [b'#', ..]) if starts_word => (Comment, 1),
        _ => return 1,
    };
    open.push(opens);
    length
}
