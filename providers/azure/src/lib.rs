//! The Cloud port on the virtual machine scale sets of one Azure resource group.
//!
//! `api` makes single calls. `tracker` keeps a set's VMs and follows our writes to it, `catalog`
//! knows VM sizes, and `cloud` joins both with a fresh list of the sets.

mod api;
mod catalog;
mod cloud;
mod config;
mod discovery;
mod examination;
mod group;
mod prices;
mod protection;
mod related_types;
mod settings;
mod size;
mod tags;
mod template;
#[cfg(test)]
mod tests;
mod tracker;

pub use cloud::AzureCloud;
pub use config::{Config, ConfigError};
pub use related_types::related_types;

/// The Node label that names a node's kind of GPU.
pub const GPU_LABEL: &str = "kubernetes.azure.com/accelerator";

/// Labels that may differ between groups that are otherwise alike.
pub const IGNORED_BALANCING_LABELS: [&str; 9] = [
    "agentpool",
    "aksEngineVersion",
    "creationSource",
    "kubernetes.azure.com/agentpool",
    "kubernetes.azure.com/consolidated-additional-properties",
    "kubernetes.azure.com/node-image-version",
    "poolName",
    "resourceNameSuffix",
    template::CSI_ZONE_LABEL,
];
