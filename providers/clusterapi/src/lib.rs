//! The Cloud port on Cluster API's MachineDeployments, MachineSets and MachinePools.
//!
//! Listings come from a `mirror` that watches the management cluster. A write never rests on that:
//! it reads afresh, and is made on condition of what it read. `fleet` holds the rules by which
//! Cluster API picks the Machines to delete, and `removal` works within them.

mod cloud;
mod config;
mod discovery;
mod errors;
mod examination;
mod fleet;
mod group;
mod infrastructure;
mod management;
mod mirror;
mod objects;
mod removal;
mod resize;
mod template;
#[cfg(test)]
mod tests;

pub use cloud::ClusterApiCloud;
pub use config::{Config, ConfigError};

/// The label that marks a node as one that should have GPUs.
pub const GPU_LABEL: &str = "cluster-api/accelerator";
