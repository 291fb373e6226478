//! The machine's cores: how many there are, how they are used, and how to use more than one.

pub(crate) mod cores;
#[cfg(feature = "dashboard")]
pub(crate) mod threads;
