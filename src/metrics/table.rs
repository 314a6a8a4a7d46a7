//! Every metric, with its labels and help. A test keeps `docs/metrics.md` in step.

use prometheus::{
    GaugeVec, HistogramOpts, HistogramVec, IntCounterVec, IntGaugeVec, Opts, Registry,
    core::{Collector, MetricVec, MetricVecBuilder},
    exponential_buckets,
};

pub const UNLABELLED: &[&str] = &[];

/// A struct of metrics from rows of `field: "name" [labels] (buckets);`, each under its help.
macro_rules! metrics {
    ($(#[$doc:meta])* $set:ident: $kind:ty = $make:ident {$(
        $(#[doc = $help:literal])+
        $field:ident: $name:literal [$($label:literal),*] $(($buckets:expr))?;
    )+}) => {
        $(#[$doc])*
        pub struct $set {
            $(pub $field: $kind,)+
        }

        impl $set {
            pub fn register(registry: &Registry) -> Self {
                let set = Self {$(
                    $field: $make(
                        Opts::new($name, concat!($($help),+).trim()),
                        &[$($label),*],
                        $($buckets)?
                    ),
                )+};
                for metric in set.all() {
                    registry.register(Box::new(metric.clone())).expect("names are unique");
                }
                set
            }

            pub fn all(&self) -> impl Iterator<Item = &$kind> {
                [$(&self.$field),+].into_iter()
            }
        }
    };
}

metrics! {
    /// All that a standby serves.
    Process: IntGaugeVec = gauge {
        /// Always 1, labelled with the version.
        build: "windlass_build_info" ["version"];
        /// 1 on the replica that acts, 0 on a standby.
        leader: "windlass_leader" [];
    }
}

metrics! {
    /// The latest pass. Each pass clears them, so a series goes with what it described.
    Gauges: IntGaugeVec = gauge {
        /// 0 while too many nodes are unready for any scaling.
        safe: "cluster_autoscaler_cluster_safe_to_autoscale" [];
        /// Nodes and instances by state, those outside any group included.
        nodes: "cluster_autoscaler_nodes_count" ["state"];
        /// Managed groups.
        groups: "cluster_autoscaler_node_groups_count" ["node_group_type"];
        /// Pods that the scheduler marked unschedulable, and new pods of bypassed schedulers.
        unschedulable: "cluster_autoscaler_unschedulable_pods_count" ["type"];
        /// The most nodes that the groups and `--max-nodes-total` allow.
        max_nodes: "cluster_autoscaler_max_nodes_count" [];
        /// Cores of the nodes that are not being removed.
        cores: "cluster_autoscaler_cluster_cpu_current_cores" [];
        /// The bounds from `--cores-total`.
        core_limits: "cluster_autoscaler_cpu_limits_cores" ["direction"];
        /// Memory of the nodes that are not being removed.
        memory: "cluster_autoscaler_cluster_memory_current_bytes" [];
        /// The bounds from `--memory-total`.
        memory_limits: "cluster_autoscaler_memory_limits_bytes" ["direction"];
        /// A group's minimum size.
        group_min: "cluster_autoscaler_node_group_min_count" ["node_group"];
        /// A group's maximum size.
        group_max: "cluster_autoscaler_node_group_max_count" ["node_group"];
        /// A group's desired size.
        group_target: "cluster_autoscaler_node_group_target_count" ["node_group"];
        /// 0 while too many of a group's nodes are unready for it to grow.
        group_health: "cluster_autoscaler_node_group_healthiness" ["node_group"];
        /// 1 while a group is backed off, with the cause. Otherwise 0, with an empty reason.
        group_backoff: "cluster_autoscaler_node_group_backoff_status" ["node_group", "reason"];
        /// Nodes that are being removed.
        leaving: "cluster_autoscaler_pending_node_deletions" [];
        /// Nodes that could be removed, and wait for their unneeded time or for other removals.
        unneeded: "cluster_autoscaler_unneeded_nodes_count" [];
        /// Nodes that cannot be removed, by Cluster Autoscaler's number for the reason.
        unremovable: "cluster_autoscaler_unremovable_nodes_count" ["reason"];
        /// 1 while every removal is held back.
        cooldown: "cluster_autoscaler_scale_down_in_cooldown" [];
        /// Pending pods that the latest pass did not reach within its time limit.
        skipped_pods: "cluster_autoscaler_skipped_pods_count" ["requestor"];
        /// For how long every pass has left some node untried at its time limit.
        untried_for: "cluster_autoscaler_max_node_skip_eval_duration_seconds" [];
        /// Taints on all nodes.
        taints: "cluster_autoscaler_node_taints_count" ["type"];
        /// Pending pods, by what is being done for them.
        pending: "windlass_pending_pods" ["state"];
        /// The pods that each CapacityBuffer wants room for, by where that room is: `free` on Ready
        /// nodes, `coming`, or `missing`.
        buffer_room: "windlass_capacity_buffer_pods" ["buffer", "state"];
        /// The pods that learned headroom expects now in each class, by where their room is: `free`,
        /// `coming`, `missing`, or `withheld` by a back-off or the cap.
        learned_room: "windlass_learned_headroom_pods" ["class", "state"];
        /// The rises that it expected in the last seven days, by `outcome`: `came` or `missed`.
        learned_rises: "windlass_learned_headroom_rises" ["class", "outcome"];
        /// 1 for each class's standing: `learning`, `trusted`, `missed`, `no_pattern` or `capped`.
        learned_standing: "windlass_learned_headroom_standing" ["class", "standing"];
        /// How much of its cap it has spent in the last seven days, in percent.
        learned_spent: "windlass_learned_headroom_cap_used_percent" [];
        /// Nodes that a pod keeps from being removed, by the code that `windlass explain` gives,
        /// such as `job_would_fail`, `do_not_disrupt` or `budget`.
        blocked: "windlass_nodes_blocked_by_pod" ["reason"];
        /// Pairs of pod shape and group for which no node is launched for now, because the
        /// scheduler did not place such pods on nodes launched for them.
        refused_shapes: "windlass_refused_shapes" [];
        /// Groups that need an operator. The log and the status ConfigMap name them.
        problems: "windlass_node_group_problems" ["problem"];
        /// 1 for what the pause annotation holds: `scale-down` or `all`.
        paused: "windlass_paused" ["scope"];
        /// 0 while the view of the cluster may be behind, which holds every removal.
        watches_current: "windlass_watches_current" [];
        /// Swaps of nodes for cheaper ones: only `possible`, or under way and `launching` or
        /// `draining`.
        swaps: "windlass_swaps" ["stage"];
        /// Nodes that are `interrupted`, `unready`, `unhealthy`, `outdated` or `expired`, by the code
        /// of what their replacement is doing or waits for, such as `draining` or `roll_stopped`.
        to_replace: "windlass_nodes_to_replace" ["reason", "progress"];
        /// Instances that were started from an earlier definition of their group.
        outdated: "windlass_outdated_instances" [];
        /// The same for one group.
        group_outdated: "windlass_node_group_outdated_instances" ["node_group"];
    }
}

metrics! {
    /// Money, as of the latest pass. Each pass clears these too.
    CostGauges: GaugeVec = fractional_gauge {
        /// What the instances of the managed groups cost, by where their prices come from.
        total: "windlass_cost_per_hour" ["source"];
        /// The price of one of a group's nodes.
        group_price: "windlass_node_group_price_per_hour" ["node_group", "source"];
        /// What a group's instances cost.
        group_cost: "windlass_node_group_cost_per_hour" ["node_group", "source"];
        /// What the nodes cost that are [blocked from scale-down](explain.md#costs).
        blocked: "windlass_blocked_cost_per_hour" ["estimated"];
        /// What the swaps that are possible or under way would save, with or without
        /// `--replace-nodes`.
        saving: "windlass_possible_saving_per_hour" ["estimated"];
    }
}

metrics! {
    /// The same money, [by team](team-costs.md).
    TeamGauges: GaugeVec = fractional_gauge {
        /// Always 1, labelled with the currency of every amount.
        currency: "windlass_currency_info" ["currency"];
        /// The share of the nodes' cost that a namespace's pods request. Beyond the 500 dearest
        /// namespaces, the rest are summed as `(other)`.
        namespace: "windlass_namespace_cost_per_hour" ["workload_namespace"];
        /// The same by each `--cost-label`. The value is empty for pods that lack the label.
        label: "windlass_label_cost_per_hour" ["label", "value"];
        /// What no pod requests. With the cost of all namespaces it makes `windlass_cost_per_hour`.
        idle: "windlass_idle_cost_per_hour" [];
        /// What the nodes cost that a workload keeps from scale-down, for the 500 dearest.
        held: "windlass_workload_held_cost_per_hour" ["workload_namespace", "workload"];
        /// What `scale_down` and `swaps` have saved since the history began.
        saved: "windlass_saved_amount" ["by"];
    }
}

metrics! {
    /// Gauges that outlast the pass that set them.
    Stamps: IntGaugeVec = gauge {
        /// When a stage last ran, in Unix seconds.
        last_activity: "cluster_autoscaler_last_activity" ["activity"];
    }
}

metrics! {
    Counters: IntCounterVec = counter {
        /// Passes made while the groups could not be listed, or while a watch was behind.
        errors: "cluster_autoscaler_errors_total" ["type"];
        /// Nodes requested by scale-ups.
        added: "cluster_autoscaler_scaled_up_nodes_total"
            ["gpu_resource_name", "gpu_name", "dra_drivers"];
        /// Nodes with GPUs requested by scale-ups.
        added_gpu: "cluster_autoscaler_scaled_up_gpu_nodes_total" ["gpu_resource_name", "gpu_name"];
        /// Scale-ups that were refused, could not launch or timed out.
        failed: "cluster_autoscaler_failed_scale_ups_total"
            ["reason", "gpu_resource_name", "gpu_name", "dra_drivers"];
        /// Failed scale-ups of groups with GPUs.
        failed_gpu: "cluster_autoscaler_failed_gpu_scale_ups_total"
            ["reason", "gpu_resource_name", "gpu_name"];
        /// Nodes that were not launched because their scale-up failed.
        failed_nodes: "cluster_autoscaler_failed_node_creations_total" ["reason"];
        /// Nodes removed.
        removed: "cluster_autoscaler_scaled_down_nodes_total"
            ["reason", "gpu_resource_name", "gpu_name", "dra_drivers"];
        /// Nodes with GPUs removed.
        removed_gpu: "cluster_autoscaler_scaled_down_gpu_nodes_total"
            ["reason", "gpu_resource_name", "gpu_name"];
        /// Evictions, apart from those of DaemonSet pods.
        evictions: "cluster_autoscaler_evicted_pods_total" ["eviction_result"];
        /// Instances removed because they never became a Node.
        unregistered: "cluster_autoscaler_old_unregistered_nodes_removed_count" [];
        /// Passes in which a bound on cores or memory held scaling back.
        skipped: "cluster_autoscaler_skipped_scale_events_count" ["direction", "reason"];
        /// Calls to GCE.
        gce: "cluster_autoscaler_gce_request_count" ["resource", "verb"];
        /// Times that the scheduler did not place pods on a Ready node that was launched for them.
        shape_refusals: "windlass_shape_refusals_total" [];
        /// Removals that were begun and did not happen: `called_off` or `failed`.
        abandoned: "windlass_abandoned_removals_total" ["reason"];
        /// Swaps that were begun and have ended, by how.
        swaps: "windlass_ended_swaps_total" ["result"];
        /// Nodes that were drained and removed, by every reason for disruption.
        disrupted: "windlass_nodes_disrupted_total" ["reason"];
        /// Messages of the interruption queue, for any instance, by what they warn of.
        interruptions: "windlass_interruption_messages_total" ["kind"];
        /// Pods that were nominated to a new node, by whether they `landed` there or went `elsewhere`.
        steered: "windlass_steered_pods_total" ["result"];
        /// Surges of a pod that `began`, and those that were `undone`.
        surges: "windlass_surges_total" ["event"];
    }
}

metrics! {
    /// Served so that queries which name them keep working. What they count cannot happen here.
    Idle: IntGaugeVec = gauge {
        /// Always 0: windlass creates no groups.
        autoprovisioning: "cluster_autoscaler_nap_enabled" [];
        /// Always 0: a controller's pods may have any number of shapes.
        overflowing: "cluster_autoscaler_overflowing_controllers_count" [];
        /// Always 0: a GCE group's instances are listed in one way only.
        inconsistent: "cluster_autoscaler_inconsistent_instances_migs_count" [];
        /// Always 0: a template's devices are learned from its group's nodes.
        dra: "cluster_autoscaler_dra_node_template_resources_mismatch" ["driver", "mismatch_type"];
    }
}

metrics! {
    IdleCounters: IntCounterVec = counter {
        /// Always 0: windlass creates no groups.
        created: "cluster_autoscaler_created_node_groups_total" ["group_type"];
        /// Always 0: windlass deletes no groups.
        deleted: "cluster_autoscaler_deleted_node_groups_total" ["group_type"];
    }
}

metrics! {
    Histograms: HistogramVec = histogram {
        /// How long a pass takes, as `main`, and each part of the work.
        stages: "cluster_autoscaler_function_duration_seconds" ["function"] (growing(0.01, 30));
        /// How long calls to AWS take.
        aws: "cluster_autoscaler_aws_request_duration_seconds" ["endpoint", "status"] (vec![
            0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 2.0, 5.0, 10.0, 20.0, 30.0, 60.0,
        ]);
        /// Pod shapes in one resize, by the kind of node and the pods' number of namespaces.
        heterogeneity: "cluster_autoscaler_binpacking_heterogeneity"
            ["instance_type", "cpu_count", "namespace_count"] (vec![1.0, 2.0, 4.0, 8.0, 16.0, 32.0]);
        /// From the end of a node's unneeded time until it is removed, or is needed again.
        removal_latency: "cluster_autoscaler_node_removal_latency_seconds" ["deleted"]
            (growing(1.0, 19));
        /// From a pod turning unschedulable until the cloud accepted the request for its node.
        /// Pods record that moment in whole seconds, so this reads up to a second high.
        to_request: "windlass_unschedulable_to_request_seconds" [] (growing(0.5, 18));
        /// From a request until a node of its group turned Ready, oldest request first.
        to_ready: "windlass_request_to_ready_seconds" [] (growing(5.0, 15));
    }
}

/// The library has no summaries, so this one is put together by hand.
pub const SUMMARY_NAME: &str = "cluster_autoscaler_function_duration_quantile_seconds";
pub const SUMMARY_HELP: &str = "Quantiles of `function_duration_seconds`, over the last hour.";

/// A metric without a series is left off the page, so each gets one with empty labels.
pub fn show_zeros<'a, T: MetricVecBuilder + 'a>(metrics: impl Iterator<Item = &'a MetricVec<T>>) {
    for metric in metrics {
        metric.with_label_values(&vec![""; metric.desc()[0].variable_labels.len()]);
    }
}

fn gauge(opts: Opts, labels: &[&str]) -> IntGaugeVec {
    valid(IntGaugeVec::new(opts, labels))
}

fn fractional_gauge(opts: Opts, labels: &[&str]) -> GaugeVec {
    valid(GaugeVec::new(opts, labels))
}

fn counter(opts: Opts, labels: &[&str]) -> IntCounterVec {
    valid(IntCounterVec::new(opts, labels))
}

fn histogram(opts: Opts, labels: &[&str], buckets: Vec<f64>) -> HistogramVec {
    valid(HistogramVec::new(HistogramOpts::from(opts).buckets(buckets), labels))
}

fn growing(first: f64, count: usize) -> Vec<f64> {
    valid(exponential_buckets(first, 1.5, count))
}

fn valid<T>(made: prometheus::Result<T>) -> T {
    made.expect("the table is valid")
}
