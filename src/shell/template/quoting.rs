//! Tracks the quoting of a shell script, just well enough to insert a correctly quoted variable at any
//! place.

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Inside {
    SingleQuotes,
    DoubleQuotes,
    Backticks,
    Parentheses,
    Arithmetic,
    Comment,
}

/// The quotes and brackets that are open at one place in a script.
#[derive(Default)]
#[allow(clippy::struct_excessive_bools, reason = "each is a separate fact about the place")]
pub(super) struct Quoting {
    open: Vec<Inside>,
    /// The script so far has syntax that only a full shell parser could follow, so `open` may be wrong.
    in_doubt: bool,
    /// While `in_doubt`, the script had something that may open single quotes, a comment or arithmetic.
    /// Only those need a variable to be written differently, so doubt alone is harmless, but from here on
    /// no placeholder can be filled in safely.
    pub lost: bool,
    /// A here-document has begun.
    pub in_document: bool,
    /// The place is in an argument of `trap`, which the shell will later run as a script.
    pub in_trap: bool,
}

impl Quoting {
    pub fn inside(&self) -> Option<Inside> {
        self.open.last().copied()
    }

    /// Updates the state for the syntax at `at`, and returns how many bytes to advance.
    pub fn step(&mut self, script: &[u8], at: usize) -> usize {
        let (before, rest) = script.split_at(at);
        let starts_word = before.last().is_none_or(|last| b" \t\n;&|(`".contains(last));
        let line = || before.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
        self.in_document |= rest[0] == b'\n' && line().windows(2).any(|pair| pair == b"<<");
        let is_quoted = matches!(
            self.inside(),
            Some(Inside::SingleQuotes | Inside::DoubleQuotes | Inside::Comment)
        );
        if !is_quoted && (starts_word && rest.starts_with(b"trap ") || b";&|\n".contains(&rest[0]))
        {
            self.in_trap = rest[0] == b't';
        }
        self.in_doubt |= self.raises_doubt(rest, starts_word);
        self.lost |= self.in_doubt
            && (matches!(
                rest,
                [b'\'', ..] | [b'\\', b'\'', ..] | [b'(', b'(', ..] | [b'$', b'(', b'(', ..]
            ) || rest[0] == b'#' && starts_word);
        self.follow(rest, starts_word)
    }

    fn raises_doubt(&self, rest: &[u8], starts_word: bool) -> bool {
        let is_quoted = self.open.contains(&Inside::DoubleQuotes);
        match (self.inside(), rest) {
            // Backticks take away one level of backslashes before their script is read.
            (_, [b'\\', b'"' | b'\\' | b'`', ..]) if self.open.contains(&Inside::Backticks) => true,
            (Some(Inside::SingleQuotes | Inside::Comment), _) => false,
            // The patterns of a `case` end in a parenthesis that closes nothing.
            (Some(Inside::Parentheses), [b'c', b'a', b's', b'e', b' ' | b'\t', ..]) => {
                starts_word && is_quoted
            }
            (_, [b'$', b'{', inner @ ..]) => is_quoted && until(inner, b'}').contains(&b'"'),
            // Shells disagree on whether a backslash hides the quote here.
            (_, [b'$', b'\'', inner @ ..]) => until(inner, b'\'').ends_with(b"\\"),
            _ => false,
        }
    }

    #[allow(clippy::match_same_arms, reason = "the order of the arms is the grammar")]
    fn follow(&mut self, rest: &[u8], starts_word: bool) -> usize {
        use Inside::{Arithmetic, Backticks, Comment, DoubleQuotes, Parentheses, SingleQuotes};

        let (opens, length) = match (self.inside(), rest) {
            (Some(SingleQuotes), [b'\'', ..])
            | (Some(DoubleQuotes), [b'"', ..])
            | (Some(Backticks), [b'`', ..])
            | (Some(Parentheses | Arithmetic), [b')', ..])
            | (Some(Comment), [b'\n', ..]) => {
                self.open.pop();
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
        self.open.push(opens);
        length
    }
}

fn until(text: &[u8], end: u8) -> &[u8] {
    text.split(|&byte| byte == end).next().unwrap_or_default()
}
