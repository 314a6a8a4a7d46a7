//! Cluster Autoscaler's flags that change nothing here.

use super::Section;

/// Rows of flags that share one explanation. Their values are checked and then dropped.
macro_rules! unused {
    ($(#[doc = $help:literal] $($name:literal: $kind:ident),+;)+) => {
        rows! { $($(#[doc = $help] $name: $kind;)+)+ }
    };
}

pub(super) static NO_EFFECT: Section = Section {
    title: "Accepted without effect",
    inert: Some("These are accepted in silence, so that existing manifests keep working."),
    flags: unused! {
        /// One pass always serves every group.
        "salvo-scale-up": SWITCH,
        "salvo-scale-up-budget": ANY_DURATION;
        /// One pass always answers every ProvisioningRequest.
        "check-capacity-batch-processing": SWITCH,
        "check-capacity-provisioning-request-batch-timebox": ANY_DURATION,
        "check-capacity-provisioning-request-max-batch-size": ANY_INTEGER,
        "provisioning-request-max-backoff-cache-size": ANY_INTEGER;
        /// Devices always count where the cluster serves them.
        "enable-dynamic-resource-allocation": SWITCH;
        /// No flag of Cluster Autoscaler's refuses start-up.
        "allow-unsupported-flags": SWITCH;
        /// Groups are always resized side by side.
        "parallel-scale-up": SWITCH;
        /// Attach limits seen on a group's nodes always apply to its new ones.
        "enable-csi-node-aware-scheduling": SWITCH;
        /// New nodes are always expected to run every DaemonSet that matches them.
        "force-ds": SWITCH;
        /// New nodes are always expected to start uncordoned.
        "scale-from-unschedulable": SWITCH;
        /// The wait is always `--node-delete-delay-after-taint`.
        "dynamic-node-delete-delay-after-taint-enabled": SWITCH;
        /// `--max-drain-parallelism` always applies.
        "parallel-drain": SWITCH;
        /// Changes the wording of Cluster Autoscaler's Events.
        "scaleup-simulation-for-skipped-node-groups-enabled": SWITCH;
        /// The metric that it turns on is always served.
        "max-node-skip-eval-time-tracker-enabled": SWITCH,
        "node-removal-latency-tracking-enabled": SWITCH;
        /// Tunes the cost of Cluster Autoscaler's loop.
        "estimator": TEXT,
        "fastpath-binpacking-enabled": SWITCH,
        "max-binpacking-time": ANY_DURATION,
        "max-nodegroup-binpacking-duration": ANY_DURATION,
        "cluster-snapshot-parallelism": ANY_INTEGER,
        "predicate-parallelism": ANY_INTEGER,
        "enable-graceful-degradation": SWITCH,
        "pending-pods-batching-timeout": ANY_DURATION,
        "enable-inter-pod-affinity-hostname-fast-path": SWITCH,
        "scale-down-candidates-pool-min-count": ANY_INTEGER,
        "scale-down-candidates-pool-ratio": ANY_NUMBER,
        "scale-down-non-empty-candidates-count": ANY_INTEGER,
        "scale-down-simulation-timeout": ANY_DURATION,
        "max-bulk-soft-taint-time": ANY_DURATION;
        /// windlass creates no groups.
        "async-node-groups": SWITCH,
        "node-autoprovisioning-enabled": SWITCH,
        "max-autoprovisioned-node-group-count": ANY_INTEGER;
        /// Tunes Cluster Autoscaler's GCE provider.
        "bulk-mig-instances-listing-enabled": SWITCH,
        "gce-concurrent-refreshes": ANY_INTEGER,
        "gce-expander-ephemeral-storage-support": SWITCH,
        "gce-mig-instances-min-refresh-wait-time": ANY_DURATION;
        /// Pods, Nodes and controllers are always watched as protobuf.
        "kube-api-content-type": TEXT;
        /// The lock is always a Lease.
        "leader-elect-resource-lock": TEXT;
        /// The Lease is always in `--namespace`.
        "leader-elect-resource-namespace": TEXT;
        /// Configures Go libraries that windlass does not have.
        "feature-gates": TEXT,
        "profiling": SWITCH,
        "user-agent": TEXT;
        /// Logs always go to standard error and to `--log-file`, unbuffered.
        "logtostderr": SWITCH,
        "alsologtostderr": SWITCH,
        "alsologtostderrthreshold": SEVERITY,
        "legacy-stderr-threshold-behavior": SWITCH,
        "log-dir": TEXT,
        "log-flush-frequency": ANY_DURATION,
        "log-json-info-buffer-size": ANY_QUANTITY,
        "log-json-split-stream": SWITCH,
        "log-text-info-buffer-size": ANY_QUANTITY,
        "log-text-split-stream": SWITCH,
        "one-output": SWITCH;
        /// Log lines have one fixed form.
        "add-dir-header": SWITCH,
        "skip-headers": SWITCH,
        "skip-log-headers": SWITCH,
        "log-backtrace-at": TEXT;
        /// Only `--v` sets log detail.
        "vmodule": TEXT,
        "scheduler-verbosity": ANY_INTEGER;
    },
};
