//! What flags decide. The defaults are Cluster Autoscaler's newest.

use std::{ops::RangeInclusive, time::Duration};

use windlass_model::{Pod, Scheduling, Sym};

use crate::{Budget, Effort, Window};

const fn minutes(count: u64) -> Duration {
    Duration::from_secs(60 * count)
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    /// Plans hold no actions, only what they [withhold](crate::Plan::withheld).
    pub dry_run: bool,
    /// `None` steers pods only where decisions go by price.
    pub steer_pods: Option<bool>,
    pub pods: PodSettings,
    pub buffers: BufferSettings,
    pub nodes: NodeSettings,
    pub health: HealthSettings,
    pub limits: Limits,
    pub scale_up: ScaleUpSettings,
    pub similarity: Similarity,
    pub scale_down: ScaleDownSettings,
    pub drain_rules: DrainRules,
    pub replacement: ReplacementSettings,
    pub lifecycle: LifecycleSettings,
    pub effort: Effort,
}

/// Which pods count.
#[derive(Clone, Debug, PartialEq)]
pub struct PodSettings {
    pub expendable_priority_cutoff: i32,
    pub bypassed_schedulers: Vec<Sym>,
    /// If not empty, pending pods of other schedulers cause no scale-up.
    pub allowed_schedulers: Vec<Sym>,
    pub new_pod_delay: Duration,
}

impl PodSettings {
    /// Whether the scheduler has given up on a pod, or is one whose word we do not wait for.
    pub fn is_pending(&self, pod: &Pod) -> bool {
        let refused = match pod.scheduling {
            Scheduling::Unschedulable { .. } => true,
            Scheduling::Unseen => self.bypassed_schedulers.contains(&pod.shape.scheduler),
            Scheduling::Gated | Scheduling::Other => false,
        };
        refused
            && pod.node.is_none()
            && pod.nominated_node.is_none()
            && pod.termination.is_none()
            && !pod.is_daemon()
    }

    pub fn is_expendable(&self, pod: &Pod) -> bool {
        pod.shape.priority.is_some_and(|priority| priority < self.expendable_priority_cutoff)
    }
}

impl Default for PodSettings {
    fn default() -> Self {
        Self {
            expendable_priority_cutoff: -10,
            bypassed_schedulers: Vec::new(),
            allowed_schedulers: Vec::new(),
            new_pod_delay: Duration::ZERO,
        }
    }
}

/// What is done with CapacityBuffers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BufferSettings {
    /// Sizes them from their specs. Otherwise their statuses, which another controller writes, do.
    pub controller: bool,
    pub keep_room: bool,
}

impl BufferSettings {
    pub fn are_followed(&self) -> bool {
        self.controller || self.keep_room
    }
}

/// How nodes are read, and what templates take from them.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeSettings {
    pub startup_taints: Vec<Sym>,
    pub startup_taint_prefixes: Vec<String>,
    pub status_taints: Vec<Sym>,
    /// The provider's label that names a node's GPU type.
    pub gpu_label: Option<Sym>,
    /// How long what was learned from a group's nodes outlives the last of them.
    pub learned_lifetime: Duration,
}

impl Default for NodeSettings {
    fn default() -> Self {
        Self {
            startup_taints: Vec::new(),
            startup_taint_prefixes: Vec::new(),
            status_taints: Vec::new(),
            gpu_label: None,
            learned_lifetime: minutes(87_600 * 60),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct HealthSettings {
    pub cluster_name: Option<Sym>,
    pub max_provision_time: Duration,
    pub max_startup_time: Duration,
    pub ok_unready_count: u32,
    pub max_unready_percentage: f64,
    pub initial_backoff: Duration,
    pub max_backoff: Duration,
    pub backoff_reset: Duration,
    pub force_delete_unregistered: bool,
    pub force_delete_failed: bool,
    /// When false, nothing is done while the whole cluster has no ready node.
    pub act_without_ready_nodes: bool,
}

impl Default for HealthSettings {
    fn default() -> Self {
        Self {
            cluster_name: None,
            max_provision_time: minutes(15),
            max_startup_time: minutes(15),
            ok_unready_count: 3,
            max_unready_percentage: 45.0,
            initial_backoff: minutes(5),
            max_backoff: minutes(30),
            backoff_reset: minutes(180),
            force_delete_unregistered: false,
            force_delete_failed: false,
            act_without_ready_nodes: true,
        }
    }
}

/// Bounds on the whole cluster, unmanaged nodes included.
#[derive(Clone, Debug, PartialEq)]
pub struct Limits {
    pub max_nodes: Option<u32>,
    pub cores: RangeInclusive<i64>,
    pub memory_bytes: RangeInclusive<i64>,
    /// By the value of the provider's GPU label.
    pub gpus: Vec<(Sym, RangeInclusive<i64>)>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_nodes: None,
            cores: 0..=320_000,
            memory_bytes: 0..=6_400_000 << 30,
            gpus: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ScaleUpSettings {
    pub balance_similar_groups: bool,
    /// The most nodes that one pass asks for. Zero means no limit.
    pub max_nodes_per_scale_up: u32,
    pub enforce_min_size: bool,
}

impl Default for ScaleUpSettings {
    fn default() -> Self {
        Self {
            balance_similar_groups: false,
            max_nodes_per_scale_up: 1000,
            enforce_min_size: false,
        }
    }
}

/// When two groups count as alike.
#[derive(Clone, Debug, PartialEq)]
pub struct Similarity {
    /// The provider's per-group and per-zone labels, and `--balancing-ignore-label`.
    pub ignored_labels: Vec<Sym>,
    /// If not empty, these labels alone are compared.
    pub only_labels: Vec<Sym>,
    pub memory_ratio: f64,
    pub allocatable_ratio: f64,
    pub free_ratio: f64,
}

impl Default for Similarity {
    fn default() -> Self {
        Self {
            ignored_labels: Vec::new(),
            only_labels: Vec::new(),
            memory_ratio: 0.015,
            allocatable_ratio: 0.05,
            free_ratio: 0.05,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ScaleDownSettings {
    pub enabled: bool,
    pub unready_enabled: bool,
    pub utilization_threshold: f64,
    pub gpu_utilization_threshold: f64,
    /// The operator has set it, so it holds even under a general threshold of 0.
    pub gpu_threshold_is_explicit: bool,
    pub ignore_daemonsets_utilization: bool,
    pub ignore_mirror_pods_utilization: bool,
    pub unneeded_time: Duration,
    pub unready_time: Duration,
    pub delay_after_add: Duration,
    pub delay_after_delete: Duration,
    pub delay_after_failure: Duration,
    /// The three delays hold per group instead of for the whole cluster.
    pub delays_per_group: bool,
    pub recheck_timeout: Duration,
    pub max_parallelism: u32,
    pub max_drain_parallelism: u32,
    pub max_removals_per_hour: Option<u32>,
    /// Soft taints put on or taken off in one pass. Zero turns them off.
    pub max_soft_taints: u32,
    /// At start-up, unneeded timers resume from soft taints younger than this.
    pub candidate_ttl: Duration,
}

impl Default for ScaleDownSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            unready_enabled: true,
            utilization_threshold: 0.5,
            gpu_utilization_threshold: 0.5,
            gpu_threshold_is_explicit: false,
            ignore_daemonsets_utilization: false,
            ignore_mirror_pods_utilization: false,
            unneeded_time: minutes(10),
            unready_time: minutes(20),
            delay_after_add: minutes(10),
            delay_after_delete: Duration::ZERO,
            delay_after_failure: minutes(3),
            delays_per_group: false,
            recheck_timeout: minutes(5),
            max_parallelism: 10,
            max_drain_parallelism: 1,
            max_removals_per_hour: None,
            max_soft_taints: 10,
            candidate_ttl: Duration::ZERO,
        }
    }
}

/// When nodes are swapped for cheaper ones.
#[derive(Clone, Debug, PartialEq)]
pub struct ReplacementSettings {
    /// When false, swaps are only reported.
    pub enabled: bool,
    /// As a share of what the old nodes cost.
    pub min_saving: f64,
    /// Of an ordinary pod. A swap must save as much as its evictions cost within `payback_time`.
    pub eviction_cost: f64,
    pub payback_time: Duration,
    pub min_node_age: Duration,
    /// Both count old nodes.
    pub max_at_once: u32,
    pub max_per_hour: u32,
    /// None means at any time.
    pub windows: Vec<Window>,
}

impl Default for ReplacementSettings {
    fn default() -> Self {
        Self {
            enabled: false,
            min_saving: 0.1,
            eviction_cost: 0.01,
            payback_time: minutes(120),
            min_node_age: minutes(15),
            max_at_once: 5,
            max_per_hour: 20,
            windows: Vec::new(),
        }
    }
}

/// When nodes are replaced for their own sake, and the budgets of all voluntary disruption.
#[derive(Clone, Debug, PartialEq)]
pub struct LifecycleSettings {
    pub repair: bool,
    /// Nothing is repaired in a group, zone or cluster of which more is unhealthy than this.
    pub max_unhealthy_percentage: f64,
    pub replace_outdated: bool,
    pub max_node_age: Option<Duration>,
    pub replace_on_rebalance: bool,
    /// How long a pod may hold an outdated, expired or unhealthy node.
    pub deadline: Option<Duration>,
    pub budgets: Vec<Budget>,
}

impl Default for LifecycleSettings {
    fn default() -> Self {
        Self {
            repair: true,
            max_unhealthy_percentage: 20.0,
            replace_outdated: false,
            max_node_age: None,
            replace_on_rebalance: false,
            deadline: None,
            budgets: Vec::new(),
        }
    }
}

/// Which pods hold their node.
#[derive(Clone, Debug, PartialEq)]
pub struct DrainRules {
    pub skip_custom_controller_pods: bool,
    pub skip_local_storage: bool,
    pub skip_system_pods: bool,
    /// The age at which a `kube-system` pod without a budget stops blocking. `None` is never.
    pub system_pod_timeout: Option<Duration>,
    pub min_replica_count: u32,
}

impl Default for DrainRules {
    fn default() -> Self {
        Self {
            skip_custom_controller_pods: true,
            skip_local_storage: true,
            skip_system_pods: true,
            system_pod_timeout: Some(minutes(60)),
            min_replica_count: 0,
        }
    }
}

/// One link of the `--expander` chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expander {
    Random,
    MostPods,
    LeastNodes,
    LeastWaste,
    Priority,
    /// Buys the cheapest mix of the groups that the links before it leave.
    Price,
    /// Asks an [`Adviser`](crate::Adviser).
    Grpc,
}
