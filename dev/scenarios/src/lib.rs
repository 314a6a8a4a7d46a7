//! Scenarios made in code, for the simulator's tests and the fault runs.

pub mod build;
mod random;

pub use random::{random_scenario, run_random};
