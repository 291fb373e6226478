use super::Time;

/// How much a fan-out or a budget lets run, from the moment of its event.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub struct Limit {
    /// The most calls at once, if there is such a limit.
    pub at_once: Option<u32>,
    /// The most starts in a second, if they are paced.
    pub per_second: Option<f64>,
    /// The limit finds itself.
    pub auto: bool,
    /// Nothing starts until the next change.
    pub held: bool,
    /// Nothing starts for this long.
    pub backoff: Time,
    /// The number of the budget whose limit it is. If the event names a fan-out too, that draws on it.
    pub budget: Option<u64>,
    /// Why it changed.
    pub reason: Reason,
}

/// Why a [`Limit`] is what it is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// The program chose it.
    #[default]
    Set,
    /// The user or the program changed it during the run.
    ByHand,
    /// Nothing has held it back yet.
    Climbing,
    /// It is as high as it may go.
    Most,
    /// A server refused more.
    Refused,
    /// A server asked for a wait.
    RetryAfter,
    /// More at once only made each call slower.
    Slower,
    /// The cores are full.
    Cores,
    /// Memory would run out.
    Memory,
    /// The run was told to start no more, or a cap was reached.
    Closed,
}

#[cfg(feature = "dashboard")]
impl Reason {
    const WORDS: [(Self, &str); 10] = [
        (Self::Set, "set"),
        (Self::ByHand, "by_hand"),
        (Self::Climbing, "climbing"),
        (Self::Most, "most"),
        (Self::Refused, "refused"),
        (Self::RetryAfter, "retry_after"),
        (Self::Slower, "slower"),
        (Self::Cores, "cores"),
        (Self::Memory, "memory"),
        (Self::Closed, "closed"),
    ];

    /// How logs spell it.
    pub(crate) fn word(self) -> &'static str {
        Self::WORDS[self as usize].1
    }

    /// A reason that only a later release knows reads as the default.
    pub(crate) fn from_word(word: &str) -> Self {
        Self::WORDS.iter().find(|(_, known)| *known == word).map_or(Self::Set, |(it, _)| *it)
    }
}

#[cfg(feature = "dashboard")]
impl serde::Serialize for Reason {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.word())
    }
}
