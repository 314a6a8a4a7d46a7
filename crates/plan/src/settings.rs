//! What flags decide. The defaults are Cluster Autoscaler's newest.

use std::{ops::RangeInclusive, time::Duration};

use smart_default::SmartDefault;
use windlass_model::{Pod, Scheduling, Sym, TimeZone};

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
    pub forecast: ForecastSettings,
    pub requests: RequestSettings,
    pub capacity_quotas: bool,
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
#[derive(Clone, Debug, PartialEq, SmartDefault)]
pub struct PodSettings {
    #[default(-10)]
    pub expendable_priority_cutoff: i32,
    pub bypassed_schedulers: Vec<Sym>,
    /// If not empty, pending pods of other schedulers cause no scale-up.
    pub allowed_schedulers: Vec<Sym>,
    pub new_pod_delay: Duration,
    /// Replicas that a controller has yet to make count too, up to so many.
    pub proactive: bool,
    #[default(5000)]
    pub most_expected: u32,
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

/// Learned headroom.
#[derive(Clone, Debug, PartialEq, SmartDefault)]
pub struct ForecastSettings {
    pub enabled: bool,
    /// Of what all nodes have cost in the last seven days.
    #[default(3.0)]
    pub max_cost_percentage: f64,
    /// The load follows its clock.
    #[default(TimeZone::UTC)]
    pub zone: TimeZone,
}

/// What is done with ProvisioningRequests.
#[derive(Clone, Debug, PartialEq, SmartDefault)]
pub struct RequestSettings {
    pub enabled: bool,
    /// If it is not empty, only the checks of capacity that name it are ours.
    pub processor: Sym,
    /// Between two tries at a request that got no room. It doubles.
    #[default(minutes(1))]
    pub initial_backoff: Duration,
    #[default(minutes(10))]
    pub max_backoff: Duration,
}

/// How nodes are read, and what templates take from them.
#[derive(Clone, Debug, PartialEq, SmartDefault)]
pub struct NodeSettings {
    pub startup_taints: Vec<Sym>,
    pub startup_taint_prefixes: Vec<String>,
    pub status_taints: Vec<Sym>,
    /// The provider's label that names a node's GPU type.
    pub gpu_label: Option<Sym>,
    /// How long what was learned from a group's nodes outlives the last of them.
    #[default(minutes(87_600 * 60))]
    pub learned_lifetime: Duration,
}

#[derive(Clone, Debug, PartialEq, SmartDefault)]
pub struct HealthSettings {
    pub cluster_name: Option<Sym>,
    #[default(minutes(15))]
    pub max_provision_time: Duration,
    #[default(minutes(15))]
    pub max_startup_time: Duration,
    #[default(3)]
    pub ok_unready_count: u32,
    #[default(45.0)]
    pub max_unready_percentage: f64,
    #[default(minutes(5))]
    pub initial_backoff: Duration,
    #[default(minutes(30))]
    pub max_backoff: Duration,
    #[default(minutes(180))]
    pub backoff_reset: Duration,
    pub force_delete_unregistered: bool,
    pub force_delete_failed: bool,
    /// When false, nothing is done while the whole cluster has no ready node.
    #[default(true)]
    pub act_without_ready_nodes: bool,
}

/// Bounds on the whole cluster, unmanaged nodes included.
#[derive(Clone, Debug, PartialEq, SmartDefault)]
pub struct Limits {
    pub max_nodes: Option<u32>,
    #[default(0..=320_000)]
    pub cores: RangeInclusive<i64>,
    #[default(0..=6_400_000 << 30)]
    pub memory_bytes: RangeInclusive<i64>,
    /// By the value of the provider's GPU label.
    pub gpus: Vec<(Sym, RangeInclusive<i64>)>,
}

#[derive(Clone, Debug, PartialEq, SmartDefault)]
pub struct ScaleUpSettings {
    pub balance_similar_groups: bool,
    /// The most nodes that one pass asks for. Zero means no limit.
    #[default(1000)]
    pub max_nodes_per_scale_up: u32,
    pub enforce_min_size: bool,
}

/// When two groups count as alike.
#[derive(Clone, Debug, PartialEq, SmartDefault)]
pub struct Similarity {
    /// The provider's per-group and per-zone labels, and `--balancing-ignore-label`.
    pub ignored_labels: Vec<Sym>,
    /// If not empty, these labels alone are compared.
    pub only_labels: Vec<Sym>,
    #[default(0.015)]
    pub memory_ratio: f64,
    #[default(0.05)]
    pub allocatable_ratio: f64,
    #[default(0.05)]
    pub free_ratio: f64,
}

#[derive(Clone, Debug, PartialEq, SmartDefault)]
pub struct ScaleDownSettings {
    #[default(true)]
    pub enabled: bool,
    #[default(true)]
    pub unready_enabled: bool,
    #[default(0.5)]
    pub utilization_threshold: f64,
    #[default(0.5)]
    pub gpu_utilization_threshold: f64,
    /// The operator has set it, so it holds even under a general threshold of 0.
    pub gpu_threshold_is_explicit: bool,
    pub ignore_daemonsets_utilization: bool,
    pub ignore_mirror_pods_utilization: bool,
    #[default(minutes(10))]
    pub unneeded_time: Duration,
    #[default(minutes(20))]
    pub unready_time: Duration,
    #[default(minutes(10))]
    pub delay_after_add: Duration,
    pub delay_after_delete: Duration,
    #[default(minutes(3))]
    pub delay_after_failure: Duration,
    /// The three delays hold per group instead of for the whole cluster.
    pub delays_per_group: bool,
    #[default(minutes(5))]
    pub recheck_timeout: Duration,
    #[default(10)]
    pub max_parallelism: u32,
    #[default(1)]
    pub max_drain_parallelism: u32,
    pub max_removals_per_hour: Option<u32>,
    /// Soft taints put on or taken off in one pass. Zero turns them off.
    #[default(10)]
    pub max_soft_taints: u32,
    /// At start-up, unneeded timers resume from soft taints younger than this.
    pub candidate_ttl: Duration,
}

/// When nodes are swapped for cheaper ones.
#[derive(Clone, Debug, PartialEq, SmartDefault)]
pub struct ReplacementSettings {
    /// When false, swaps are only reported.
    pub enabled: bool,
    /// As a share of what the old nodes cost.
    #[default(0.1)]
    pub min_saving: f64,
    /// Of an ordinary pod. A swap must save as much as its evictions cost within `payback_time`.
    #[default(0.01)]
    pub eviction_cost: f64,
    #[default(minutes(120))]
    pub payback_time: Duration,
    #[default(minutes(15))]
    pub min_node_age: Duration,
    /// Both count old nodes.
    #[default(5)]
    pub max_at_once: u32,
    #[default(20)]
    pub max_per_hour: u32,
    /// None means at any time.
    pub windows: Vec<Window>,
}

/// When nodes are replaced for their own sake, and the budgets of all voluntary disruption.
#[derive(Clone, Debug, PartialEq, SmartDefault)]
pub struct LifecycleSettings {
    #[default(true)]
    pub repair: bool,
    /// Nothing is repaired in a group, zone or cluster of which more is unhealthy than this.
    #[default(20.0)]
    pub max_unhealthy_percentage: f64,
    pub replace_outdated: bool,
    pub max_node_age: Option<Duration>,
    pub replace_on_rebalance: bool,
    /// How long a pod may hold an outdated, expired or unhealthy node.
    pub deadline: Option<Duration>,
    pub budgets: Vec<Budget>,
}

/// Which pods hold their node.
#[derive(Clone, Debug, PartialEq, SmartDefault)]
pub struct DrainRules {
    #[default(true)]
    pub skip_custom_controller_pods: bool,
    #[default(true)]
    pub skip_local_storage: bool,
    #[default(true)]
    pub skip_system_pods: bool,
    /// The age at which a `kube-system` pod without a budget stops blocking. `None` is never.
    #[default(Some(minutes(60)))]
    pub system_pod_timeout: Option<Duration>,
    pub min_replica_count: u32,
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
