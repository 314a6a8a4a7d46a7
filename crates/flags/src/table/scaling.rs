//! Flags that shape scaling decisions.

use super::Section;

pub(super) static SCALE_UP: Section = Section {
    title: "Scale-up",
    inert: None,
    flags: rows! {
        /// Chooses among groups that fit: `least-waste`, `least-nodes`, `most-pods`, `price`,
        /// `priority`, `grpc` or `random`. In a chain, each breaks the ties of the one before.
        /// `price` launches the cheapest mix of groups.
        "expander": EXPANDERS = "least-waste" => engine.expanders;
        /// Where the `grpc` expander's server listens, as `HOST:PORT` or `unix:///PATH`.
        "grpc-expander-url": URL => grpc_expander.address;
        /// The PEM certificate that vouches for that server, which must speak TLS.
        "grpc-expander-cert": FILE => grpc_expander.authority;
        /// Wakes the loop when a pod turns unschedulable, without waiting for `--scan-interval`.
        "frequent-loops-enabled": SWITCH = "true" => engine.wake_on_pods;
        /// A burst of pods is planned for once no more have come for this long.
        "scale-up-gather-quiet": DURATION = "150ms" => engine.gather_quiet;
        /// A burst that has 50 pods by this time gets its first nodes then.
        "scale-up-gather-first": DURATION = "350ms" => engine.gather_first;
        /// The longest that any later pod of a burst waits, and the first pod too.
        "scale-up-gather-max": DURATION = "2s" => engine.gather_max;
        /// Launches no node for pods younger than this. A pod's annotation can ask for longer.
        "new-pod-scale-up-delay": DURATION = "0s" => engine.planner.pods.new_pod_delay;
        /// Also launches nodes for replicas that a controller wants and has yet to make.
        "enable-proactive-scaleup": SWITCH = "false" => engine.planner.pods.proactive;
        /// The most such replicas that count at a time.
        "pod-injection-limit": COUNT = "5000" => engine.planner.pods.most_expected;
        /// Pods with a priority below this get no new node, and keep no node from being removed.
        "expendable-pods-priority-cutoff": INTEGER = "-10"
            => engine.planner.pods.expendable_priority_cutoff;
        /// Plans for pods of these schedulers without waiting to hear that they are unschedulable.
        "bypassed-scheduler-names": NAMES => engine.planner.pods.bypassed_schedulers;
        /// Launches nodes only for pods of these schedulers. It must include the bypassed ones.
        "allowed-scheduler-names": NAMES => engine.planner.pods.allowed_schedulers;
        /// Grows a group that is below its minimum size, even with no pod waiting.
        "enforce-node-group-min-size": SWITCH = "false" => engine.planner.scale_up.enforce_min_size;
        /// When false, nothing is done while the whole cluster has no ready node. Empty groups can
        /// grow either way.
        "scale-up-from-zero": SWITCH = "true" => engine.planner.health.act_without_ready_nodes;
        /// How long what a group's nodes showed is remembered after the last of them is gone.
        "node-info-cache-expire-time": DURATION = "87600h" => engine.planner.nodes.learned_lifetime;
        /// Works out each CapacityBuffer's pod and size from its spec, and writes its status.
        "capacity-buffer-controller-enabled": SWITCH = "false" => engine.planner.buffers.controller;
        /// Keeps room free for CapacityBuffers. Without the flag above, it goes by the status that
        /// another controller writes.
        "capacity-buffer-pod-injection-enabled": SWITCH = "false"
            => engine.planner.buffers.keep_room;
        /// Has the API server admit a CapacityBuffer's template as a pod, without storing it, to
        /// see what defaults and webhooks add. It needs `create` on pods.
        "capacity-buffer-pod-dry-run-enabled": SWITCH = "true" => api.admit_buffer_pods;
        /// Learns the load's daily and weekly pattern, and has nodes Ready before it rises.
        "learned-headroom": SWITCH = "false" => engine.planner.forecast.enabled;
        /// The most that it may spend, of what all nodes have cost in the last seven days.
        "learned-headroom-max-cost-percentage": PERCENT = "3"
            => engine.planner.forecast.max_cost_percentage;
        /// The time zone whose clock the load follows, such as `Europe/Berlin`.
        "learned-headroom-time-zone": TIME_ZONE = "UTC" => engine.planner.forecast.zone;
    },
};

pub(super) static BATCH: Section = Section {
    title: "ProvisioningRequests",
    inert: None,
    flags: rows! {
        /// Answers ProvisioningRequests of the classes `check-capacity` and
        /// `best-effort-atomic-scale-up`.
        "enable-provisioning-requests": SWITCH = "false" => engine.planner.requests.enabled;
        /// Answers only the `check-capacity` requests whose `processorInstance` parameter is this.
        "check-capacity-processor-instance": WORD => engine.planner.requests.processor;
        /// The wait before a request that got no room is tried again. It doubles each time.
        "provisioning-request-initial-backoff-time": DURATION = "1m"
            => engine.planner.requests.initial_backoff;
        /// The longest such wait.
        "provisioning-request-max-backoff-time": DURATION = "10m" => engine.planner.requests.max_backoff;
    },
};

pub(super) static LIMITS: Section = Section {
    title: "Limits",
    inert: None,
    flags: rows! {
        /// The most nodes in the cluster, counting those outside any group. 0 is no limit.
        "max-nodes-total": CAP = "0" => engine.planner.limits.max_nodes;
        /// Keeps the nodes that each CapacityQuota selects within its limits, and writes its status.
        "capacity-quotas-enabled": SWITCH = "false" => engine.planner.capacity_quotas;
        /// The most nodes that one pass asks for. 0 is no limit.
        "max-nodes-per-scaleup": COUNT = "1000" => engine.planner.scale_up.max_nodes_per_scale_up;
        /// Scaling keeps the cluster's CPU cores within these bounds.
        "cores-total": CORES = "0:320000" => engine.planner.limits.cores;
        /// Scaling keeps the cluster's memory within these bounds, in GiB.
        "memory-total": GIBIBYTES = "0:6400000" => engine.planner.limits.memory_bytes;
        /// Scaling keeps the cluster's GPUs of one type within these bounds. On AWS the type is the
        /// node label `k8s.amazonaws.com/accelerator`.
        "gpu-total": GPUS => engine.planner.limits.gpus;
    },
};

pub(super) static BALANCING: Section = Section {
    title: "Balancing",
    inert: None,
    flags: rows! {
        /// Shares new nodes among groups whose nodes are alike, smallest group first.
        "balance-similar-node-groups": SWITCH = "false"
            => engine.planner.scale_up.balance_similar_groups;
        /// Groups may differ in this label and still be alike.
        "balancing-ignore-label": KEYS => engine.planner.similarity.ignored_labels;
        /// Groups are alike if they agree on these labels, and nothing else is compared.
        "balancing-label": KEYS => engine.planner.similarity.only_labels;
        /// How far memory capacity may differ between groups that are alike.
        "memory-difference-ratio": RATIO = "0.015" => engine.planner.similarity.memory_ratio;
        /// How far allocatable resources may differ.
        "max-allocatable-difference-ratio": RATIO = "0.05"
            => engine.planner.similarity.allocatable_ratio;
        /// How far the room left beside DaemonSet and static pods may differ.
        "max-free-difference-ratio": RATIO = "0.05" => engine.planner.similarity.free_ratio;
    },
};

pub(super) static SCALE_DOWN: Section = Section {
    title: "Scale-down",
    inert: None,
    flags: rows! {
        /// Removes nodes that are not needed.
        "scale-down-enabled": SWITCH = "true" => engine.planner.scale_down.enabled;
        /// Also removes unneeded nodes that are not ready.
        "scale-down-unready-enabled": SWITCH = "true" => engine.planner.scale_down.unready_enabled;
        /// A node may go when its pods request at most this share of both its CPU and its memory.
        "scale-down-utilization-threshold": RATIO = "0.5"
            => engine.planner.scale_down.utilization_threshold;
        /// The same for a node with GPUs, where only the GPUs count.
        "scale-down-gpu-utilization-threshold": RATIO = "0.5"
            => engine.planner.scale_down.gpu_utilization_threshold;
        /// Leaves DaemonSet pods, and the room they take, out of that share.
        "ignore-daemonsets-utilization": SWITCH = "false"
            => engine.planner.scale_down.ignore_daemonsets_utilization;
        /// Leaves static pods, and the room they take, out of that share.
        "ignore-mirror-pods-utilization": SWITCH = "false"
            => engine.planner.scale_down.ignore_mirror_pods_utilization;
        /// A ready node goes once it has been unneeded for this long.
        "scale-down-unneeded-time": DURATION = "10m" => engine.planner.scale_down.unneeded_time;
        /// A node that is not ready goes once it has been unneeded for this long.
        "scale-down-unready-time": DURATION = "20m" => engine.planner.scale_down.unready_time;
        /// Holds removals back after a scale-up.
        "scale-down-delay-after-add": DURATION = "10m" => engine.planner.scale_down.delay_after_add;
        /// Holds removals back after a removal.
        "scale-down-delay-after-delete": DURATION = "0s"
            => engine.planner.scale_down.delay_after_delete;
        /// Holds removals back after a removal has failed.
        "scale-down-delay-after-failure": DURATION = "3m"
            => engine.planner.scale_down.delay_after_failure;
        /// Those three delays hold back only the group concerned.
        "scale-down-delay-type-local": SWITCH = "false"
            => engine.planner.scale_down.delays_per_group;
        /// A node whose pods could not be moved is looked at again after this long, or sooner if
        /// they lacked room and some has been freed.
        "unremovable-node-recheck-timeout": DURATION = "5m"
            => engine.planner.scale_down.recheck_timeout;
        /// The most removals under way at once, of empty and occupied nodes together.
        "max-scale-down-parallelism": SOME = "10" => engine.planner.scale_down.max_parallelism;
        /// The most occupied nodes being drained at once. With 0, only empty nodes are removed.
        "max-drain-parallelism": COUNT = "1" => engine.planner.scale_down.max_drain_parallelism;
        /// The most nodes removed in any hour. 0 is no limit.
        "max-removals-per-hour": CAP = "0" => engine.planner.scale_down.max_removals_per_hour;
        /// The most PreferNoSchedule taints that one pass puts on unneeded nodes or takes off. 0
        /// turns these taints off.
        "max-bulk-soft-taint-count": COUNT = "10" => engine.planner.scale_down.max_soft_taints;
        /// Without stored state, a node's unneeded time carries on from such a taint if it is younger
        /// than this.
        "node-deletion-candidate-ttl": DURATION = "0s" => engine.planner.scale_down.candidate_ttl;
    },
};

pub(super) static REPLACEMENT: Section = Section {
    title: "Replacement",
    inert: None,
    flags: rows! {
        /// Swaps nodes for cheaper ones, however busy they are. The new nodes are Ready before
        /// anything is evicted.
        "replace-nodes": SWITCH = "false" => engine.planner.replacement.enabled;
        /// A swap must save at least this share of what its old nodes cost.
        "replace-min-saving": SHARE = "0.1" => engine.planner.replacement.min_saving;
        /// What evicting a pod costs, in the currency of the prices. An outage of a single replica
        /// counts 20 times, and a pod may state its own cost.
        "replace-eviction-cost": AMOUNT = "0.01" => engine.planner.replacement.eviction_cost;
        /// A swap must save what its evictions cost within this time.
        "replace-payback-time": DURATION = "2h" => engine.planner.replacement.payback_time;
        /// Nominates pending pods to the new nodes that were planned for them, and steers the pods
        /// of a drain. The default is true with `--expander=price` or `--replace-nodes`.
        "steer-pods": OPTIONAL_SWITCH => engine.planner.steer_pods;
        /// A younger node is not replaced, and a workload that was moved is left alone for as long.
        "replace-min-node-age": DURATION = "15m" => engine.planner.replacement.min_node_age;
        /// The most nodes being replaced at once, and so the most that one swap gives up.
        "replace-max-at-once": SOME = "5" => engine.planner.replacement.max_at_once;
        /// The most nodes replaced in any hour.
        "replace-max-per-hour": SOME = "20" => engine.planner.replacement.max_per_hour;
        /// Replaces nodes only at these times, in UTC: `22:00-06:00`, `Mon-Fri/22:00-06:00` or
        /// `Sat,Sun/00:00-24:00`.
        "replace-window": WINDOWS => engine.planner.replacement.windows;
    },
};

pub(super) static LIFECYCLE: Section = Section {
    title: "Interruption, repair and upgrades",
    inert: None,
    flags: rows! {
        /// Replaces nodes that are dead, or that a monitoring agent reports as broken, even at their
        /// group's minimum.
        "repair-nodes": SWITCH = "true" => engine.planner.lifecycle.repair;
        /// Nothing is repaired in a group, a zone or the cluster while more of its nodes than this,
        /// rounded up, are unhealthy.
        "repair-max-unhealthy-percentage": PERCENT = "20"
            => engine.planner.lifecycle.max_unhealthy_percentage;
        /// Replaces nodes that were started from an earlier image or template, or on which a
        /// DaemonSet no longer fits. The new node is Ready first.
        "replace-outdated-nodes": SWITCH = "false" => engine.planner.lifecycle.replace_outdated;
        /// Replaces each node somewhere in the last tenth of this age. 0 is never.
        "max-node-age": LIMIT = "0s" => engine.planner.lifecycle.max_node_age;
        /// How long pods may hold an outdated, expired or unhealthy node against the drain rules
        /// and PDBs, before it is replaced all the same. 0 is for ever.
        "node-drain-deadline": LIMIT = "0s" => engine.planner.lifecycle.deadline;
        /// Limits the nodes that are disrupted at once: `nodes=10%`, or a freeze such as
        /// `nodes=0;until=2027-01-04;timezone=Europe/Berlin`. It also takes `reasons`, `groups`,
        /// `schedule`, `duration` and `from`.
        "disruption-budget": BUDGETS => engine.planner.lifecycle.budgets;
        /// Replaces a spot node for which the interruption queue has a rebalance recommendation.
        "replace-on-rebalance": SWITCH = "false" => engine.planner.lifecycle.replace_on_rebalance;
        /// On AWS, reads spot warnings, scheduled maintenance, state changes and lifecycle hooks
        /// from this SQS queue. With `--aws-regions`, a name is looked for in every region.
        "interruption-queue": QUEUES => cloud.interruption_queues;
        /// On AWS, drains the nodes that the termination hook of this name holds, and then completes
        /// the hook.
        "lifecycle-hook": NAME => cloud.lifecycle_hook;
        /// On AWS, leaves a zone alone while a zonal shift has moved away from it. Unless this is
        /// given, shifts are read where they are turned on and the role may read them.
        "enable-zonal-shift": OPTIONAL_SWITCH => cloud.zonal_shift;
    },
};

pub(super) static DRAIN: Section = Section {
    title: "Drains",
    inert: None,
    flags: rows! {
        /// Keeps a node that runs a `kube-system` pod with no disruption budget.
        "skip-nodes-with-system-pods": SWITCH = "true"
            => engine.planner.drain_rules.skip_system_pods;
        /// Such a pod stops keeping its node at this age. On Kubernetes before 1.33 it never stops,
        /// unless this flag is given. The spelling is Cluster Autoscaler's.
        "blocking-system-pod-distruption-timeout": OPTIONAL_DURATION = "1h"
            => engine.planner.drain_rules.system_pod_timeout;
        /// Keeps a node that runs a pod with a hostPath volume, or an emptyDir on disk.
        "skip-nodes-with-local-storage": SWITCH = "true"
            => engine.planner.drain_rules.skip_local_storage;
        /// Keeps a node that runs a pod whose controller is not one of Kubernetes' own.
        "skip-nodes-with-custom-controller-pods": SWITCH = "true"
            => engine.planner.drain_rules.skip_custom_controller_pods;
        /// Keeps a node that runs a pod of a ReplicaSet or ReplicationController smaller than this.
        "min-replica-count": COUNT = "0" => engine.planner.drain_rules.min_replica_count;
        /// Cordons a node as well as tainting it.
        "cordon-node-before-terminating": SWITCH = "true" => engine.drain.cordon;
        /// The wait after tainting a node, so that pods already on their way to it are seen.
        "node-delete-delay-after-taint": DURATION = "5s" => engine.drain.delay_after_taint;
        /// Cuts longer grace periods of evicted pods to this. 0 is no limit.
        "max-graceful-termination-sec": GRACE_LIMIT = "600" => engine.drain.grace;
        /// Instead, drains in bands of priority, lowest first, each with its own limit in seconds:
        /// `PRIORITY:SECONDS,PRIORITY:SECONDS`.
        "drain-priority-config": GRACE_BANDS => engine.drain.grace;
        /// A drain is given up when an eviction is still refused after this long.
        "max-pod-eviction-time": DURATION = "2m" => engine.drain.max_eviction_time;
        /// Evicts DaemonSet pods from a node that runs nothing else.
        "daemonset-eviction-for-empty-nodes": SWITCH = "false"
            => engine.drain.evict_daemons_from_empty_nodes;
        /// Evicts DaemonSet pods from a node that is drained.
        "daemonset-eviction-for-occupied-nodes": SWITCH = "true"
            => engine.drain.evict_daemons_from_occupied_nodes;
        /// The longest that `delay-deletion` annotations hold a drained node.
        "node-deletion-delay-timeout": DURATION = "2m" => engine.drain.delay_deletion_timeout;
        /// A drained node waits this long for others of its group, so that one call ends them all.
        "node-deletion-batcher-interval": DURATION = "0s" => engine.drain.batch_window;
    },
};

pub(super) static HEALTH: Section = Section {
    title: "Node health and failures",
    inert: None,
    flags: rows! {
        /// A scale-up has failed if its nodes have not joined after this long.
        "max-node-provision-time": TIMEOUT = "15m" => engine.planner.health.max_provision_time;
        /// A new node that is not ready counts as starting until this age.
        "max-node-startup-time": TIMEOUT = "15m" => engine.planner.health.max_startup_time;
        /// A node with this taint is still starting, and new nodes are expected to lose it.
        "startup-taint": KEYS => engine.planner.nodes.startup_taints;
        /// The same for every taint whose key begins so.
        "startup-taint-prefix": PREFIXES => engine.planner.nodes.startup_taint_prefixes;
        /// A node with this taint is ready, and new nodes are not expected to have it.
        "status-taint": KEYS => engine.planner.nodes.status_taints;
        /// Scaling stops when more than this share of the groups' nodes is unready.
        "max-total-unready-percentage": PERCENT = "45"
            => engine.planner.health.max_unready_percentage;
        /// This many unready nodes never stop scaling, whatever their share.
        "ok-total-unready-count": COUNT = "3" => engine.planner.health.ok_unready_count;
        /// A group is passed over for this long after a failed scale-up, and twice as long after
        /// each further one.
        "initial-node-group-backoff-duration": DURATION = "5m"
            => engine.planner.health.initial_backoff;
        /// The longest that a group is passed over.
        "max-node-group-backoff-duration": DURATION = "30m" => engine.planner.health.max_backoff;
        /// A group's failures are forgotten this long after the last.
        "node-group-backoff-reset-timeout": DURATION = "3h" => engine.planner.health.backoff_reset;
        /// Removes an instance that never joined even when its group is at its minimum.
        "force-delete-unregistered-nodes": SWITCH = "false"
            => engine.planner.health.force_delete_unregistered;
        /// Removes an instance that failed to start even when its group is at its minimum.
        "force-delete-failed-nodes": SWITCH = "false" => engine.planner.health.force_delete_failed;
    },
};
