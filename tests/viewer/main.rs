//! Everything from the events on: figures, logs, screens, commands and the terminal.

mod builds;
mod commands;
mod figures;
mod keys;
mod layers;
mod limits;
mod listen;
mod live;
mod logs;
mod many_lanes;
mod misreadings;
mod overview;
mod programs;
mod pty;
mod readme;
mod reports;
mod screens;
mod screenshots;
#[path = "../../benches/support/servers.rs"]
#[allow(dead_code, reason = "the benchmarks use the rest")]
mod servers;
mod spans;
mod support;
mod terminal;
mod text;
mod traces;
mod trend;
mod truth;
mod why;
