//! Tells refusals that load has caused from those that a server gives now and then anyway.
//!
//! It keeps a running sum of how much likelier the latest calls are under overload than by chance.
//! Refusals that fade from the sum without convincing anyone count towards the share of chance.

/// The share of calls that an overloaded server is taken to refuse.
const OVERLOADED: f64 = 0.7;
/// How much likelier overload must be, as a logarithm. Chance gets there once in some thousand calls.
const CONVINCING: f64 = 6.5;
/// The share of chance is taken from about this many of the latest calls.
const REMEMBERED: f64 = 400.0;
/// At a lower share than this, the refusals may all have been probes that went just too far.
const NOTICEABLE: f64 = 0.04;

#[derive(Default)]
pub(super) struct Chance {
    calls: f64,
    /// The refusals that are put down to chance.
    dismissed: f64,
    evidence: f64,
    /// The refusals that are in the evidence.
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

    /// Counts refusals that went on however few calls there were.
    pub fn establish(&mut self, refusals: u32) {
        self.dismissed = (self.dismissed + f64::from(refusals)).max(2.0 * NOTICEABLE * self.calls);
    }

    fn share(&self) -> f64 {
        ((self.dismissed + 1.0) / (self.calls + 8.0)).clamp(0.005, OVERLOADED / 2.0)
    }

    /// Whether the refusal of the call with this number shows overload. If that `is_expected`, half the evidence will do.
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
