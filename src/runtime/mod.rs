//! The typed task graph and its scheduler.
