//! What a machine reports about itself.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::json::{items, merge};
use crate::provider::Host;

pub(super) const GPU: &str = "nvidia.com/gpu";
pub(crate) const NOT_READY: &str = "node.kubernetes.io/not-ready";

/// The Node as it registers: not yet Ready, and without what its CSI driver and device plugin add.
pub(super) fn node(instance: &str, host: &Host) -> Value {
    let group = &host.group;
    let mut labels = json!({
        "kubernetes.io/hostname": instance,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        "node.kubernetes.io/instance-type": host.instance_type,
        "topology.kubernetes.io/region": host.region,
        "topology.kubernetes.io/zone": host.zone,
    });
    merge(&mut labels, json!(group.boot_labels));
    let mut taints = group.boot_taints.clone();
    taints.push(json!({"key": NOT_READY, "effect": "NoSchedule"}));
    let resources = |(millicores, mebibytes): (u32, u32), disk: &str| {
        let (cpu, memory) = (format!("{millicores}m"), format!("{mebibytes}Mi"));
        let mut resources =
            json!({"cpu": cpu, "memory": memory, "ephemeral-storage": disk, "pods": "110"});
        merge(&mut resources, json!(group.boot_resources));
        resources
    };
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": instance, "labels": labels},
        "spec": {"providerID": host.provider_id, "taints": taints},
        "status": {
            "capacity": resources(group.machine.capacity(), "100Gi"),
            "allocatable": resources(group.machine.allocatable(), "89Gi"),
            "conditions": [ready_condition("False")],
        },
    })
}

pub(super) fn csi_node(instance: &str, host: &Host) -> Value {
    let driver = json!({"name": host.csi_driver, "nodeID": instance, "topologyKeys": [host.csi_zone_label], "allocatable": {"count": 25}});
    json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": instance}, "spec": {"drivers": [driver]}})
}

pub(super) fn resource_slice(instance: &str, mut spec: Value) -> Value {
    spec["nodeName"] = instance.into();
    spec["pool"] = json!({"name": instance, "generation": 1, "resourceSliceCount": 1});
    json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "metadata": {"name": instance}, "spec": spec})
}

pub(crate) fn is_starting(node: &Value) -> bool {
    items(&node["spec"]["taints"]).any(|taint| taint["key"] == NOT_READY)
}

/// The patch that opens a Node to pods. It carries the version, so that it cannot undo a taint of
/// the autoscaler's.
pub(super) fn started(node: &Value, labels: Value) -> Value {
    let taints: Vec<_> =
        items(&node["spec"]["taints"]).filter(|taint| taint["key"] != NOT_READY).collect();
    json!({
        "metadata": {"resourceVersion": node["metadata"]["resourceVersion"], "labels": labels},
        "spec": {"taints": taints},
    })
}

/// The patch that undoes [`started`].
pub(super) fn closed(node: &Value) -> Value {
    let mut patch = started(node, json!({}));
    let taints = items(&patch["spec"]["taints"]).cloned();
    patch["spec"]["taints"] =
        taints.chain([json!({"key": NOT_READY, "effect": "NoSchedule"})]).collect();
    patch
}

pub(super) fn ready_condition(status: &str) -> Value {
    json!({"type": "Ready", "status": status, "lastTransitionTime": format!("{:.0}", Timestamp::now())})
}

/// The patch that sets a Node's or a pod's Ready condition. Cluster API takes a Node that does not
/// report on pressure for unhealthy.
pub(super) fn readiness(status: &str) -> Value {
    let calm = ["MemoryPressure", "DiskPressure", "PIDPressure"]
        .map(|it| json!({"type": it, "status": "False"}));
    json!({"status": {"conditions": ([&[ready_condition(status)], &calm[..]].concat())}})
}

pub(super) fn unreachable() -> Value {
    let now = format!("{:.0}", Timestamp::now());
    let taint = |effect| json!({"key": "node.kubernetes.io/unreachable", "effect": effect, "timeAdded": now});
    json!({"spec": {"taints": [taint("NoSchedule"), taint("NoExecute")]}})
}
