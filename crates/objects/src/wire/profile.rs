//! A KubeSchedulerConfiguration.

use super::{Named, NodeAffinity, SpreadConstraint};

documents! {
    pub struct SchedulerConfiguration {
        pub api_version: String,
        pub kind: String,
        pub profiles: Vec<Profile>,
        pub extenders: Vec<Extender>,
    }

    pub struct Extender {
        pub managed_resources: Vec<ManagedResource>,
    }

    pub struct ManagedResource {
        pub name: String,
        pub ignored_by_scheduler: bool,
    }

    pub struct Profile {
        pub scheduler_name: String,
        pub plugins: Plugins,
        pub plugin_config: Vec<PluginConfig>,
    }

    pub struct Plugins {
        pub multi_point: PluginSet,
        pub filter: PluginSet,
    }

    pub struct PluginSet {
        pub enabled: Vec<Named>,
        pub disabled: Vec<Named>,
    }

    pub struct PluginConfig {
        pub name: String,
        pub args: PluginArgs,
    }

    /// Those of all plugins together.
    pub struct PluginArgs {
        pub ignored_resources: Vec<String>,
        pub ignored_resource_groups: Vec<String>,
        pub added_affinity: NodeAffinity,
        pub default_constraints: Vec<SpreadConstraint>,
    }
}
