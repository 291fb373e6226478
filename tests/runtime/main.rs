//! The runtime, through its public API.

mod branch;
mod cancel;
mod events;
mod graph;
mod graph_workloads;
mod pause;
mod properties;
mod retry;
mod short_form;
mod spans;
mod spawned;
mod stalls;
mod support;
mod wiring;
