//! The one table of keys. It drives dispatch, the footer and the help.

use std::str::FromStr;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Key {
    Char(char),
    Up,
    Down,
    Left,
    Right,
    PageUp,
    PageDown,
    Home,
    End,
    Enter,
    Esc,
    Backspace,
    /// Ctrl-C.
    Interrupt,
}

const NAMED: [(&str, Key); 13] = [
    ("Up", Key::Up),
    ("Down", Key::Down),
    ("Left", Key::Left),
    ("Right", Key::Right),
    ("PgUp", Key::PageUp),
    ("PgDn", Key::PageDown),
    ("Home", Key::Home),
    ("End", Key::End),
    ("Enter", Key::Enter),
    ("Esc", Key::Esc),
    ("Space", Key::Char(' ')),
    ("Backspace", Key::Backspace),
    ("C-c", Key::Interrupt),
];

impl FromStr for Key {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let named = NAMED.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        named.map(|&(_, key)| key).or(name.parse().ok().map(Self::Char)).ok_or_else(|| {
            let known = NAMED.map(|(known, _)| known).join(", ");
            format!("{name:?} is not a key. Give single characters with spaces between, or {known}")
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    Move(isize),
    Page(isize),
    First,
    Last,
    Open,
    Back,
    Find,
    Next(isize),
    Sort,
    Mode,
    Why,
    Printed,
    Play,
    Seek(isize),
    Speed(isize),
    Step(isize),
    Zoom(isize),
    Pan(isize),
    Fit,
    Copy,
    Order(Order),
    Steer(Steering),
    Help,
    Quit,
}

/// What the user can ask of a running command.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    Stop,
    Restart,
}

/// What the user can ask of the running fan-outs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Steering {
    Lower,
    Raise,
    HoldOrRelease,
}

pub(super) struct Binding {
    /// How the help writes the keys.
    pub shown: &'static str,
    pub help: &'static str,
    pub keys: &'static [(Key, Action)],
    /// The footer's hint as keys and a word: first the one under the lanes, then the one under a page.
    pub footer: [Option<(&'static str, &'static str)>; 2],
}

const fn bind(shown: &'static str, help: &'static str, keys: &'static [(Key, Action)]) -> Binding {
    Binding { shown, help, keys, footer: [None; 2] }
}

impl Binding {
    const fn lanes(mut self, keys: &'static str, word: &'static str) -> Self {
        self.footer[0] = Some((keys, word));
        self
    }

    const fn pages(mut self, keys: &'static str, word: &'static str) -> Self {
        self.footer[1] = Some((keys, word));
        self
    }
}

/// The footer drops entries from the end of this list, but never the last two.
#[rustfmt::skip]
#[allow(clippy::enum_glob_use, reason = "it keeps each binding on one line")]
pub(super) const BINDINGS: &[Binding] = {
    use {Action::*, Key::*};
    &[
        bind("↑ ↓ j k", "select, or scroll", &[(Up, Move(-1)), (Char('k'), Move(-1)), (Down, Move(1)), (Char('j'), Move(1))])
            .lanes("↑↓", "select").pages("↑↓", "scroll"),
        bind("PgUp PgDn", "a page at a time", &[(PageUp, Page(-1)), (PageDown, Page(1))]),
        bind("Home End", "first, last", &[(Home, First), (End, Last)]),
        bind("Enter", "open, or fold", &[(Enter, Open)]).lanes("enter", "open").pages("enter", "show its lanes"),
        bind("Esc", "go back", &[(Esc, Back)]).pages("esc", "back"),
        bind("x r", "stop, restart a command", &[(Char('x'), Order(self::Order::Stop)), (Char('r'), Order(self::Order::Restart))])
            .lanes("x r", "stop, restart").pages("x r", "stop, restart"),
        bind("w", "why it took this long", &[(Char('w'), Why)]).lanes("w", "why"),
        bind("v", "overview, lanes or slots", &[(Char('v'), Mode)]).lanes("v", "slots"),
        bind("< >", "lower, raise the limit", &[(Char('<'), Steer(Steering::Lower)), (Char('>'), Steer(Steering::Raise))]).lanes("<>", "limit"),
        bind("H", "hold, release new starts", &[(Char('H'), Steer(Steering::HoldOrRelease))]).lanes("H", "hold"),
        bind("Space", "pause or play", &[(Char(' '), Play)]).lanes("space", "pause"),
        bind("← →", "seek", &[(Left, Seek(-1)), (Right, Seek(1))]).lanes("←→", "seek"),
        bind("/", "filter, or search output", &[(Char('/'), Find)]).lanes("/", "filter").pages("/", "search"),
        bind("+ -", "zoom in, out", &[(Char('+'), Zoom(1)), (Char('='), Zoom(1)), (Char('-'), Zoom(-1))]).lanes("+-", "zoom"),
        bind("h l f", "pan; fit, or unfold time", &[(Char('h'), Pan(-1)), (Char('l'), Pan(1)), (Char('f'), Fit)]),
        bind("n N", "next, previous problem", &[(Char('n'), Next(1)), (Char('N'), Next(-1))])
            .lanes("n", "problem").pages("n", "next"),
        bind("s", "sort", &[(Char('s'), Sort)]).lanes("s", "sort"),
        bind("[ ]", "slower, faster", &[(Char('['), Speed(-1)), (Char(']'), Speed(1))]).lanes("[]", "speed"),
        bind(", .", "previous, next event", &[(Char(','), Step(-1)), (Char('.'), Step(1))]),
        bind("p", "the program's prints", &[(Char('p'), Printed)]),
        bind("c", "copy", &[(Char('c'), Copy)]).pages("c", "copy"),
        bind("?", "help", &[(Char('?'), Help)]).lanes("?", "help").pages("?", "help"),
        bind("q Ctrl-C", "quit", &[(Char('q'), Quit), (Interrupt, Quit)]).lanes("q", "quit").pages("q", "quit"),
    ]
};

impl Key {
    /// Parses key names that are separated by spaces, such as `j j Enter`.
    pub fn parse_all(names: &str) -> Result<Vec<Self>, String> {
        names.split_whitespace().map(str::parse).collect()
    }

    pub fn quits(self) -> bool {
        self.action() == Some(Action::Quit)
    }

    pub(super) fn action(self) -> Option<Action> {
        let mut bound = BINDINGS.iter().flat_map(|binding| binding.keys);
        bound.find(|(key, _)| *key == self).map(|&(_, action)| action)
    }
}
