use std::io;

/// Why a log could not be opened.
#[derive(Debug, thiserror::Error)]
#[error("cannot read {name}: {fault}")]
pub struct ReadError {
    pub(crate) name: String,
    pub(crate) fault: Fault,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("{}", explain(.0))]
    Io(#[from] io::Error),
    #[error("line {0} is longer than the limit of 16 MiB. A log has one event per line")]
    LongLine(u64),
    #[error("it is larger than the limit of 4 GiB unpacked. Split it into several logs")]
    TooLarge,
    #[error(
        "its branches nest deeper than the limit of 10,000 levels. Check their `parent` fields"
    )]
    TooDeep,
    #[error(
        "it is a version {0} log, and this fanview reads up to version {known}. Upgrade fanview",
        known = super::VERSION
    )]
    Newer(u64),
    #[error("it holds no events: {why}. fanview opens {known}")]
    NoEvents { why: String, known: String },
    /// It is of a known format, and this is what is wrong with it.
    #[error("{0}")]
    Unusable(String),
    #[error("it is a trace, but {0}")]
    NoSpans(String),
}

impl Fault {
    /// Whether gzip data breaks off, so that what came before is still good.
    pub fn is_damage(&self) -> bool {
        use io::ErrorKind::{InvalidInput, UnexpectedEof};
        matches!(self, Self::Io(error) if matches!(error.kind(), UnexpectedEof | InvalidInput))
    }
}

fn explain(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound => "there is no such file. Check the path".into(),
        io::ErrorKind::IsADirectory => "it is a folder. Name a log inside it".into(),
        _ => error.to_string(),
    }
}

/// Says what a file with no events looks like, from its first bytes that are not blank.
pub(super) fn describe(start: &[u8]) -> Option<&'static str> {
    Some(match start {
        [b'P', b'K', 3, 4, ..] => "it looks like a zip archive, which must be unpacked first",
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0xfd, b'7', b'z', ..] | [b'B', b'Z', b'h', ..] => {
            "it looks compressed, and only gzip is unpacked here"
        }
        bytes if bytes.contains(&0) => "it looks like binary data",
        [b'[', ..] | [b'{', b'\n' | b'\r', ..] => "it is JSON of a kind that fanview does not know",
        [b'{', ..] => return None,
        _ => "it looks like plain text",
    })
}
