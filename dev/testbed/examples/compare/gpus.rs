//! The objects of a DRA driver for GPUs, with the bulk that real ones carry.

use serde_json::{Value, json};
use windlass_scenarios::manifests::{self, DRIVER, with};
use windlass_testbed::name_of;

use crate::manifests::Sort;
use crate::stamp::Hole::{Place, Revision};

pub const GPUS_PER_NODE: usize = 8;
const MODEL: &str = "H100 80GB HBM3";

pub fn slice(node: &str) -> Value {
    let gpu = |at| {
        json!({
            "name": format!("gpu-{}", Revision.filled(at)),
            "attributes": {
                "model": {"string": MODEL}, "architecture": {"string": "Hopper"}, "type": {"string": "gpu"},
                "driverVersion": {"version": "580.65.6"}, "computeCapability": {"version": "9.0.0"},
                "uuid": {"string": format!("GPU-4cbf87f3-433e-6717-558{at}-c33e68{Place}")},
                "resource.kubernetes.io/pcieRoot": {"string": format!("pci0000:{}0", at / 2)},
            },
            "capacity": {"memory": {"value": "80Gi"}},
        })
    };
    json!({
        "apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice",
        "metadata": {"name": format!("{node}-{DRIVER}")},
        "spec": {
            "driver": DRIVER, "nodeName": node, "devices": Value::from_iter((0..GPUS_PER_NODE).map(gpu)),
            "pool": {"name": node, "generation": 1, "resourceSliceCount": 1},
        },
    })
}

pub fn claiming(pod: Value) -> Value {
    let made = json!([{"name": "gpu", "resourceClaimName": format!("{}-gpu", name_of(&pod))}]);
    with(manifests::claiming(pod, "one-gpu"), json!({"status": {"resourceClaimStatuses": made}}))
}

/// For the pod of this sort that has the same values.
pub fn claim(owner: Sort) -> Value {
    let pod = owner.manifest();
    let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": name_of(&pod), "uid": owner.uid(), "controller": true});
    let metadata = json!({"namespace": pod["metadata"]["namespace"], "ownerReferences": [owner]});
    with(
        manifests::claim(&format!("{}-gpu", name_of(&pod)), 1, Some(MODEL)),
        json!({"metadata": metadata}),
    )
}

/// The pod's `Revision` is the number of its GPU.
pub fn allocated(owner: Sort, node: &str) -> Value {
    let result = json!({"request": "gpus", "driver": DRIVER, "pool": node, "device": format!("gpu-{Revision}")});
    let pin =
        json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    let status = json!({
        "allocation": {"devices": {"results": [result]}, "nodeSelector": {"nodeSelectorTerms": [pin]}},
        "reservedFor": [{"resource": "pods", "name": name_of(&owner.manifest()), "uid": owner.uid()}],
    });
    with(claim(owner), json!({"status": status}))
}
