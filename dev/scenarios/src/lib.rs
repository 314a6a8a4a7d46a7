//! Scenarios made in code, for the simulator's tests and the fault runs.

pub mod build;
mod coverage;
pub mod fortnight;
pub mod manifests;
mod random;

pub use coverage::Coverage;
pub use random::{random_scenario, run_random};
