use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Sub};
use std::time::Duration;

/// A moment or a length of time, to the microsecond. It serialises as seconds.
///
/// Every time that fanview reports is one of these. It converts to and from a `Duration`.
/// Arithmetic saturates, so no log can make it overflow.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(i64);

impl Time {
    /// No time at all.
    pub const ZERO: Self = Self(0);
    /// Later than every event.
    pub const MAX: Self = Self(i64::MAX);
    /// Earlier than every event.
    pub const MIN: Self = Self(i64::MIN);

    /// From microseconds.
    pub const fn from_micros(micros: i64) -> Self {
        Self(micros)
    }

    /// From nanoseconds, rounded.
    pub const fn from_nanos(nanos: i64) -> Self {
        Self(nanos.saturating_add(500).div_euclid(1000))
    }

    /// From milliseconds.
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis.saturating_mul(1000))
    }

    /// From seconds, rounded to the microsecond.
    pub fn from_secs(seconds: f64) -> Self {
        Self((seconds * 1e6).round() as i64)
    }

    /// In microseconds.
    pub const fn micros(self) -> i64 {
        self.0
    }

    /// In seconds.
    pub fn secs(self) -> f64 {
        self.0 as f64 / 1e6
    }

    /// This length as a multiple of `whole`, or `None` if `whole` is zero or negative.
    pub fn ratio(self, whole: Self) -> Option<f64> {
        (whole.0 > 0).then(|| self.0 as f64 / whole.0 as f64)
    }

    /// This length stretched by `factor`.
    #[must_use]
    pub fn scaled(self, factor: f64) -> Self {
        Self((self.0 as f64 * factor).round() as i64)
    }
}

impl From<Duration> for Time {
    fn from(duration: Duration) -> Self {
        Self(i64::try_from(duration.as_micros()).unwrap_or(i64::MAX))
    }
}

/// A negative length becomes zero.
impl From<Time> for Duration {
    fn from(time: Time) -> Self {
        Self::from_micros(time.0.max(0) as u64)
    }
}

impl Add for Time {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Time {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Time {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Mul<i64> for Time {
    type Output = Self;

    fn mul(self, times: i64) -> Self {
        Self(self.0.saturating_mul(times))
    }
}

impl Sum for Time {
    fn sum<I: Iterator<Item = Self>>(times: I) -> Self {
        times.fold(Self::ZERO, Add::add)
    }
}

#[cfg(feature = "dashboard")]
impl serde::Serialize for Time {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.secs())
    }
}

#[cfg(feature = "dashboard")]
impl<'de> serde::Deserialize<'de> for Time {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        f64::deserialize(deserializer).map(|seconds| Self::from_secs(seconds.clamp(-1e11, 1e11)))
    }
}

/// Whether two stretches of work, of lengths `first` and `second`, ran one after the other despite this
/// `overlap`. Clocks differ and instrumentation takes time, so the first often seems to end just after the
/// second has begun. An overlap of up to 2% of the shorter stretch is therefore ignored.
#[cfg(feature = "dashboard")]
pub(crate) fn is_hand_over(overlap: Time, first: Time, second: Time) -> bool {
    let shorter = first.min(second);
    overlap <= Time::ZERO || shorter < Time::MAX.scaled(0.5) && overlap * 50 <= shorter
}
