//! Distinguishes refusals caused by overload from those that a server gives at random, whatever the load.
//!
//! The evidence is a running sum of log-likelihood ratios: how much likelier the latest calls' outcomes are
//! under overload than by chance. A refusal raises the sum, and an admitted call lowers it. If the sum
//! falls back to zero before it is convincing, its refusals are put down to chance, which raises the
//! estimate of how often the server refuses at random.

/// The share of calls that an overloaded server is taken to refuse.
const OVERLOADED: f64 = 0.7;
/// The evidence, as a natural logarithm, at which overload is believed. Random refusals reach it about once
/// in a few thousand calls.
const CONVINCING: f64 = 6.5;
/// The share of random refusals is estimated from about this many of the latest calls.
const REMEMBERED: f64 = 400.0;
/// The share of random refusals above which the server is believed to refuse at random. A lower share could
/// be explained by the tuner's own probes going slightly too far.
const NOTICEABLE: f64 = 0.04;

#[derive(Default)]
pub(super) struct Chance {
    calls: f64,
    /// The refusals that are put down to chance.
    dismissed: f64,
    evidence: f64,
    /// How many refusals contribute to `evidence` and have not yet been put down to overload or to chance.
    suspects: f64,
    /// The number of the call after the last one that was refused.
    next: u64,
}

impl Chance {
    pub fn note_start(&mut self) {
        self.calls += 1.0;
        if self.calls >= 2.0 * REMEMBERED {
            (self.calls, self.dismissed) = (self.calls / 2.0, self.dismissed / 2.0);
        }
    }

    /// Whether the server is known to refuse calls whatever the load.
    pub fn is_established(&self) -> bool {
        self.dismissed >= 4.0 && self.share() > NOTICEABLE
    }

    /// Puts these refusals down to chance, because they went on however far the load was lowered.
    pub fn establish(&mut self, refusals: u32) {
        self.dismissed = (self.dismissed + f64::from(refusals)).max(2.0 * NOTICEABLE * self.calls);
    }

    fn share(&self) -> f64 {
        ((self.dismissed + 1.0) / (self.calls + 8.0)).clamp(0.005, OVERLOADED / 2.0)
    }

    /// Records that the call with this number was refused, and returns whether the evidence now shows
    /// overload. If overload `is_expected`, half the evidence is enough, unless the server is known to
    /// refuse at random.
    pub fn shows_overload(&mut self, number: u64, is_expected: bool) -> bool {
        let admitted = number.saturating_sub(self.next) as f64;
        self.next = self.next.max(number + 1);
        self.evidence += admitted * ((1.0 - OVERLOADED) / (1.0 - self.share())).ln();
        if self.evidence <= 0.0 {
            self.dismissed += std::mem::take(&mut self.suspects);
        }
        self.evidence = self.evidence.clamp(0.0, CONVINCING) + (OVERLOADED / self.share()).ln();
        let is_convincing = self.evidence
            >= CONVINCING / if is_expected && !self.is_established() { 2.0 } else { 1.0 };
        self.suspects = if is_convincing { 0.0 } else { self.suspects + 1.0 };
        is_convincing
    }
}
