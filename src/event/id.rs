use std::fmt;

use super::Text;

/// Names a branch within its run.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "dashboard", derive(serde::Serialize, serde::Deserialize), serde(untagged))]
pub enum Id {
    /// A number. The runtime always uses these.
    Number(u64),
    /// Any other name.
    Name(Text),
}

impl Id {
    /// Its number, unless it is a name.
    pub fn number(&self) -> Option<u64> {
        match *self {
            Self::Number(number) => Some(number),
            Self::Name(_) => None,
        }
    }
}

impl From<u64> for Id {
    fn from(number: u64) -> Self {
        Self::Number(number)
    }
}

/// `"7"` and `7` are one branch, since scripts often quote a number on one line and not the next.
impl From<&str> for Id {
    #[inline]
    fn from(name: &str) -> Self {
        let plain_digits = name == "0" || name.starts_with(|first| ('1'..='9').contains(&first));
        match plain_digits.then(|| name.parse()) {
            Some(Ok(number)) => Self::Number(number),
            _ => Self::Name(name.into()),
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}
