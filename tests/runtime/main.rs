//! The runtime, through its public API.

mod auto_limit;
mod branch;
mod budget;
mod budget_properties;
mod cancel;
#[cfg(feature = "checkpoint")]
mod checkpoint;
mod events;
mod graph;
mod graph_workloads;
mod pause;
mod properties;
mod retry;
#[path = "../../benches/support/servers.rs"]
#[allow(dead_code, reason = "the benchmarks use the rest")]
mod servers;
mod short_form;
mod spans;
mod spawned;
mod stalls;
mod stream;
mod support;
mod wiring;
