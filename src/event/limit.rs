use super::Time;

/// How much a fan-out or a budget lets run, from the moment of its event.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub struct Limit {
    /// The most calls at once, if there is such a limit.
    pub at_once: Option<u32>,
    /// The most starts in a second, if they are paced.
    pub per_second: Option<f64>,
    /// Whether the limit is automatic.
    pub auto: bool,
    /// Nothing starts until the next change.
    pub held: bool,
    /// Nothing starts for this long.
    pub backoff: Time,
    /// The budget's number, if this is a budget's limit. If the event also names a fan-out, that fan-out
    /// draws on the budget.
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
    /// An automatic limit is still rising, since nothing has held it back yet.
    Climbing,
    /// An automatic limit has reached its maximum.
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

    /// Parses a reason from a log. An unknown word, which a later release may have written, gives the
    /// default.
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
