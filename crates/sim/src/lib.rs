//! A cluster and a cloud in memory, on virtual time.
//!
//! [`run`] puts the real loop behind simulated ports. The world records plain facts about all that
//! happens, and a checker that shares no logic with the planner holds them against the safety
//! promises.

mod checker;
mod file;
mod history;
mod ports;
mod report;
mod runner;
mod scenario;
mod world;

pub use checker::{Checker, Findings, Occasions, Rule, RuleTally};
pub use file::{FileError, ScenarioFile, Snapshot, group_definition, read_duration};
pub use history::{Fact, Grow, Room, Swap, Write};
pub use report::*;
pub use runner::{Recording, play, record, run, run_keeping_cluster, run_until_rest};
pub use scenario::*;
