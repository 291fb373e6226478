//! Tells the dashboard's terminal modes from those that a command has chosen.
//!
//! A command that asks for a password copies the terminal's modes, turns the echo off in the copy, and
//! puts the copy back afterwards. Under the dashboard it copies raw modes, in which Enter ends no line.

use std::fs::File;

use rustix::termios::{
    LocalModes, OptionalActions, SpecialCodeIndex, Termios, tcgetattr, tcsetattr,
};

/// A `VTIME` read timeout that marks the dashboard's raw modes, so that a copy of them can be recognised. A
/// program that really wants raw modes sets its own timeout, which removes the mark.
const MARK: u8 = 37;

pub(super) fn mark_raw_modes(terminal: &File) {
    if let Ok(mut modes) = tcgetattr(terminal) {
        modes.special_codes[SpecialCodeIndex::VTIME] = MARK;
        tcsetattr(terminal, OptionalActions::Now, &modes).ok();
    }
}

/// Replaces copies of the dashboard's modes, once a command has been given the terminal.
pub(crate) struct Mender {
    usual: Termios,
    /// The command was stopped while it was setting modes, and that has not been seen to take effect yet.
    is_setting: bool,
}

impl Mender {
    /// Call this while the terminal has its usual modes, since it saves them to put back later.
    pub fn new(terminal: &File, is_setting: bool) -> Option<Self> {
        Some(Self { usual: tcgetattr(terminal).ok()?, is_setting })
    }

    pub fn mend(&mut self, terminal: &File, has_exited: bool) {
        let Ok(modes) = tcgetattr(terminal) else { return };
        if modes.special_codes[SpecialCodeIndex::VTIME] == MARK {
            // The command has set a copy of the dashboard's modes, so set the usual modes instead. Its
            // first copy is meant to turn the echo off, and a later one to turn it back on.
            let mut meant = self.usual.clone();
            meant.local_modes.set(
                LocalModes::ECHO,
                has_exited || !self.is_setting || modes.local_modes.contains(LocalModes::ECHO),
            );
            tcsetattr(terminal, OptionalActions::Now, &meant).ok();
        }
        self.is_setting &= modes.local_modes == self.usual.local_modes;
    }
}
