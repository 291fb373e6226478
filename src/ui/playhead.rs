//! Which moment is shown, and how it moves.

use crate::event::Time;

const SPEEDS: std::ops::RangeInclusive<f64> = 1.0 / 1024.0..=4096.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Playhead {
    /// The moment shown. With `None`, the view follows the latest moment.
    pub at: Option<Time>,
    pub playing: bool,
    pub speed: f64,
}

impl Default for Playhead {
    fn default() -> Self {
        Self { at: None, playing: true, speed: 1.0 }
    }
}

impl Playhead {
    /// Moves on by `elapsed` real time.
    pub fn advance(&mut self, elapsed: Time, edge: Time) {
        if let Some(at) = self.at.filter(|_| self.playing) {
            self.go_to(at + elapsed.scaled(self.speed), edge);
        }
    }

    pub(super) fn go_to(&mut self, at: Time, edge: Time) {
        self.at = (at < edge).then_some(at);
        self.playing |= self.at.is_none();
    }

    pub(super) fn change_speed(&mut self, doublings: isize) {
        self.speed =
            (self.speed * 2f64.powi(doublings as i32)).clamp(*SPEEDS.start(), *SPEEDS.end());
    }
}
