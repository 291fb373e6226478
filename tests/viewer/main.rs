//! Everything from the events on: figures, logs, screens, commands and the terminal.

mod commands;
mod figures;
mod keys;
mod layers;
mod listen;
mod live;
mod logs;
mod many_lanes;
mod programs;
mod pty;
mod reports;
mod screens;
mod screenshots;
mod spans;
mod support;
mod terminal;
mod text;
mod traces;
mod truth;
mod why;
