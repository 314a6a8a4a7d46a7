//! The Cloud port on the Auto Scaling Groups of one region.
//!
//! `api` makes single calls. `catalog` keeps what is slow to read and rarely changes, `launches`
//! follows scaling activities, and `cloud` joins both with a fresh description of each group.

mod api;
mod catalog;
mod cloud;
mod cloud_config;
mod config;
mod discovery;
mod estimate;
mod examination;
mod group;
mod hooks;
mod instance_types;
mod launch_error;
mod launch_instances;
mod launches;
mod machine;
mod outdated;
mod pause;
mod placement;
mod prices;
mod purchase;
mod queue;
mod refreshes;
mod related_types;
mod tags;
mod template;
mod termination;
#[cfg(test)]
mod tests;
mod units;
mod warm_pool;
mod zonal_shift;

pub use cloud::AwsCloud;
pub use config::{Config, ConfigError, LifecycleConfig};
pub use hooks::HookName;
pub use instance_types::instance_type_table;
pub use queue::QueueAddress;
pub use related_types::related_types;

/// The Node label that names a node's kind of GPU.
pub const GPU_LABEL: &str = "k8s.amazonaws.com/accelerator";

/// The values of that label that Cluster Autoscaler knows.
pub const GPU_TYPES: [&str; 8] = [
    "nvidia-tesla-k80",
    "nvidia-tesla-p100",
    "nvidia-tesla-v100",
    "nvidia-tesla-t4",
    "nvidia-tesla-a100",
    "nvidia-a10g",
    "nvidia-l4",
    "nvidia-l40s",
];

/// Labels that may differ between groups that are otherwise alike.
pub const IGNORED_BALANCING_LABELS: [&str; 7] = [
    "alpha.eksctl.io/instance-id",
    "alpha.eksctl.io/nodegroup-name",
    template::NODEGROUP_LABEL,
    "k8s.amazonaws.com/eniConfig",
    "lifecycle",
    template::CSI_ZONE_LABEL,
    template::ZONE_ID_LABEL,
];
