//! See a fan-out as live lanes in the terminal, and learn why it took so long.

pub mod event;
mod runtime;

pub use runtime::*;
