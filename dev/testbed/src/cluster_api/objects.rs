//! The objects of one Cluster, and the kinds of its stand-in providers.

use serde_json::{Value, json};

use crate::group::Group;
use crate::json::text;

pub const NAMESPACE: &str = "default";
pub const CLUSTER: &str = "testbed";
pub const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";
const CORE: &str = "cluster.x-k8s.io/v1beta2";

/// They have no status subresource, so an object can be created with its status.
pub fn definitions() -> Vec<Value> {
    let definition = |kind: &str| {
        let plural = format!("{}s", kind.to_lowercase());
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{INFRASTRUCTURE}"), "labels": {CORE: "v1"}},
            "spec": {
                "group": INFRASTRUCTURE, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
            },
        })
    };
    ["TestCluster", "TestControlPlane", "TestMachine", "TestMachineTemplate"].map(definition).into()
}

fn object(version: &str, kind: &str, name: &str, mut rest: Value) -> Value {
    (rest["apiVersion"], rest["kind"]) = (version.into(), kind.into());
    rest["metadata"]["name"] = name.into();
    rest["metadata"]["namespace"] = NAMESPACE.into();
    rest["metadata"]["labels"]["cluster.x-k8s.io/cluster-name"] = CLUSTER.into();
    rest
}

fn own(kind: &str, name: &str, rest: Value) -> Value {
    object(&format!("{INFRASTRUCTURE}/v1"), kind, name, rest)
}

fn reference(kind: &str, name: &str) -> Value {
    json!({"apiGroup": INFRASTRUCTURE, "kind": kind, "name": name})
}

/// A Cluster whose control plane is somebody else's, and is up.
pub fn cluster(kubeconfig: &str) -> Vec<Value> {
    let endpoint = json!({"controlPlaneEndpoint": {"host": "127.0.0.1", "port": 6443}});
    let plane = json!({"initialization": {"controlPlaneInitialized": true}, "externalManagedControlPlane": true});
    let references = json!({
        "infrastructureRef": reference("TestCluster", CLUSTER),
        "controlPlaneRef": reference("TestControlPlane", CLUSTER),
    });
    vec![
        object(
            "v1",
            "Secret",
            &format!("{CLUSTER}-kubeconfig"),
            json!({"stringData": {"value": kubeconfig}}),
        ),
        own(
            "TestCluster",
            CLUSTER,
            json!({"spec": endpoint, "status": {"initialization": {"provisioned": true}}}),
        ),
        own("TestControlPlane", CLUSTER, json!({"spec": {}, "status": plane})),
        object(CORE, "Cluster", CLUSTER, json!({"spec": references})),
    ]
}

pub fn machine_template(name: &str, group: &Group) -> Value {
    let (millicores, mebibytes) = group.machine.allocatable();
    let mut capacity = json!(group.boot_resources);
    (capacity["cpu"], capacity["memory"]) =
        (format!("{millicores}m").into(), format!("{mebibytes}Mi").into());
    let spec = json!({"template": {"spec": {"group": group.name}}});
    own("TestMachineTemplate", name, json!({"spec": spec, "status": {"capacity": capacity}}))
}

pub fn deployment(group: &Group) -> Value {
    let labels =
        Vec::from_iter(group.boot_labels.iter().map(|(key, value)| format!("{key}={value}")));
    let taint =
        |it: &Value| format!("{}={}:{}", text(&it["key"]), text(&it["value"]), text(&it["effect"]));
    let mut annotations = json!({
        "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size": group.min.to_string(),
        "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size": group.max.to_string(),
        "capacity.cluster-autoscaler.kubernetes.io/labels": labels.join(","),
        "capacity.cluster-autoscaler.kubernetes.io/taints": Vec::from_iter(group.boot_taints.iter().map(taint)).join(","),
    });
    if let Some(slice) = &group.boot_slice {
        let count = crate::items(&slice["devices"]).count();
        annotations["capacity.cluster-autoscaler.kubernetes.io/dra-driver"] =
            slice["driver"].clone();
        annotations["capacity.cluster-autoscaler.kubernetes.io/gpu-count"] =
            count.to_string().into();
    }
    let machine = json!({
        "clusterName": CLUSTER,
        "bootstrap": {"dataSecretName": "none"},
        "infrastructureRef": reference("TestMachineTemplate", &group.name),
    });
    let spec = json!({
        "clusterName": CLUSTER,
        "replicas": group.initial_size,
        "selector": {"matchLabels": {"group": group.name}},
        "template": {"metadata": {"labels": {"group": group.name}}, "spec": machine},
    });
    object(
        CORE,
        "MachineDeployment",
        &group.name,
        json!({"metadata": {"annotations": annotations}, "spec": spec}),
    )
}
