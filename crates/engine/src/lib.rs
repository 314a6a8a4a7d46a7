//! The control loop, its lifecycles and its two ports. This crate knows no cloud and no API client.

mod actions;
mod advice;
mod context;
mod controller;
mod decision;
mod drain;
mod dry_run;
mod interruptions;
mod marks;
mod near_misses;
mod ports;
mod refresh;
mod report;
mod resize;
mod schedule;
mod settings;
mod steering;
mod store;
mod unregistered;

pub use controller::run;
pub use decision::{Decision, Weight};
pub use dry_run::{Remark, Stance};
pub use interruptions::QueueNotice;
pub use ports::*;
pub use settings::{DrainSettings, Grace, Settings};
pub use store::StateNotice;
pub use windlass_planner::holds;
