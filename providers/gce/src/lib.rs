//! The Cloud port on GCE's zonal managed instance groups.
//!
//! `api` makes single calls. `catalog` keeps instance templates and machine types, and `instances`
//! each group's instances. `reader` joins them with a fresh description of each group, and `cloud`
//! adds the writes.

mod api;
mod catalog;
mod cloud;
mod cloud_config;
mod config;
mod definition;
mod discovery;
mod estimate;
mod examination;
mod group;
mod instances;
mod kube_env;
mod launch_errors;
mod machine;
mod orders;
mod prices;
mod rates;
mod reader;
mod related_types;
mod resource;
mod standby;
mod template;
#[cfg(test)]
mod tests;

pub use cloud::GceCloud;
pub use config::{Config, ConfigError};
pub use related_types::related_types;

/// The id of the group at this URL, however that is spelled.
pub fn group_id(url: &str) -> Option<String> {
    resource::GroupRef::parse(url).ok().map(|group| group.to_string())
}

/// The Node label that names a node's kind of GPU.
pub const GPU_LABEL: &str = "cloud.google.com/gke-accelerator";

/// The values of that label that Cluster Autoscaler knows.
pub const GPU_TYPES: [&str; 5] = [
    "nvidia-tesla-k80",
    "nvidia-tesla-p100",
    "nvidia-tesla-v100",
    "nvidia-tesla-p4",
    "nvidia-tesla-t4",
];

/// Labels that may differ between groups that are otherwise alike.
pub const IGNORED_BALANCING_LABELS: [&str; 1] = [template::CSI_ZONE_LABEL];
