//! One object of each sort, with the bulk that real ones carry.

use serde_json::{Value, json};

use crate::gpus;
use crate::stamp::Hole::{Cpu, Place, Pool, Revision, Serial, Team, Workload, Zone};

pub const INSTANCE_TYPE: &str = "m5.4xlarge";
/// Where pending pods go, so that they can be removed together.
pub const PENDING_NAMESPACE: &str = "pending";
pub const REPLICAS: usize = 20;

const HOSTNAME: &str = "kubernetes.io/hostname";
const ZONE: &str = "topology.kubernetes.io/zone";
const DRIVER: &str = "ebs.csi.aws.com";
const LONG_AGO: &str = "2026-01-01T00:00:00Z";
const IMAGE: &str = "registry.example.com/platform/service@sha256:\
                     9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Rule {
    None,
    ZoneSpread,
    HostSpread,
    HostAntiAffinity,
    /// Selects one pool.
    InPool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Sort {
    Namespace,
    Node,
    CsiNode,
    DaemonSet,
    DaemonPod,
    ReplicaSet,
    /// An earlier revision of a Deployment, without pods.
    OldReplicaSet,
    Replica(Rule),
    StatefulSet,
    StatefulPod,
    Pvc,
    Volume,
    Attachment,
    Pdb,
    Pending(Rule),
    DeviceClass,
    ResourceSlice,
    /// Each running, and pending, with its ResourceClaim.
    GpuPod,
    GpuClaim,
    PendingGpuPod,
    PendingGpuClaim,
}

impl Sort {
    /// The namespace comes first, as others are created in it.
    pub const ALL: [Self; 26] = [
        Self::Namespace,
        Self::Node,
        Self::CsiNode,
        Self::DaemonSet,
        Self::DaemonPod,
        Self::ReplicaSet,
        Self::OldReplicaSet,
        Self::Replica(Rule::None),
        Self::Replica(Rule::ZoneSpread),
        Self::Replica(Rule::HostAntiAffinity),
        Self::StatefulSet,
        Self::StatefulPod,
        Self::Pvc,
        Self::Volume,
        Self::Attachment,
        Self::Pdb,
        Self::Pending(Rule::None),
        Self::Pending(Rule::HostSpread),
        Self::Pending(Rule::HostAntiAffinity),
        Self::Pending(Rule::InPool),
        Self::DeviceClass,
        Self::ResourceSlice,
        Self::GpuPod,
        Self::GpuClaim,
        Self::PendingGpuPod,
        Self::PendingGpuClaim,
    ];

    pub fn uid(self) -> String {
        let number = Self::ALL.iter().take_while(|it| **it != self).count();
        format!("{number:08}-7425-40de-944b-{Serial}")
    }

    pub fn manifest(self) -> Value {
        match self {
            Self::Namespace => {
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": team()}})
            }
            Self::Node => node(),
            Self::CsiNode => csi_node(),
            Self::DaemonSet => daemon_set(),
            Self::DaemonPod => daemon_pod(),
            Self::ReplicaSet => controller("ReplicaSet", &revision(), REPLICAS),
            Self::OldReplicaSet => controller("ReplicaSet", &revision(), 0),
            Self::Replica(rule) => running(pod("ReplicaSet", &team(), &revision(), rule)),
            Self::StatefulSet => controller("StatefulSet", &app(), REPLICAS),
            Self::StatefulPod => stateful_pod(),
            Self::Pvc => claim(),
            Self::Volume => volume(),
            Self::Attachment => attachment(),
            Self::Pdb => budget(),
            Self::Pending(rule) => refused(pod("ReplicaSet", PENDING_NAMESPACE, &revision(), rule)),
            Self::DeviceClass => windlass_scenarios::manifests::gpu_class(),
            Self::ResourceSlice => gpus::slice(&node_name()),
            Self::GpuPod => gpus::claiming(Self::Replica(Rule::None).manifest()),
            Self::GpuClaim => gpus::allocated(Self::GpuPod, &node_name()),
            Self::PendingGpuPod => gpus::claiming(Self::Pending(Rule::None).manifest()),
            Self::PendingGpuClaim => gpus::claim(Self::PendingGpuPod),
        }
    }
}

pub fn instance_id(place: impl std::fmt::Display) -> String {
    format!("i-0a1b2c3d4e5{place}")
}

fn team() -> String {
    format!("team-{Team}")
}

fn app() -> String {
    format!("service-{Workload}")
}

fn revision() -> String {
    format!("{}-{Revision}", app())
}

fn node_name() -> String {
    format!("ip-10-{Place}.ec2.internal")
}

fn claim_name() -> String {
    format!("data-{}-{Place}", app())
}

fn volume_name() -> String {
    format!("pvc-7c9e6679-7425-40de-{Workload}-{Place}")
}

fn condition(kind: &str, status: &str) -> Value {
    json!({"type": kind, "status": status, "lastTransitionTime": LONG_AGO})
}

fn node() -> Value {
    let size = |cpu, memory| json!({"cpu": cpu, "memory": memory, "ephemeral-storage": "90Gi", "pods": "110"});
    let conditions = [
        condition("MemoryPressure", "False"),
        condition("DiskPressure", "False"),
        condition("PIDPressure", "False"),
        condition("Ready", "True"),
    ];
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": node_name(), "labels": {
            HOSTNAME: node_name(),
            ZONE: Zone.to_string(),
            "topology.kubernetes.io/region": "us-east-1",
            "kubernetes.io/os": "linux",
            "kubernetes.io/arch": "amd64",
            "node.kubernetes.io/instance-type": INSTANCE_TYPE,
            "pool": Pool.to_string(),
        }},
        "spec": {"providerID": format!("aws:///{Zone}/{}", instance_id(Place))},
        "status": {
            "capacity": size("16", "63000Mi"),
            "allocatable": size("15890m", "60000Mi"),
            "conditions": conditions,
            "images": vec![json!({"names": [IMAGE], "sizeBytes": 1 << 28}); 40],
        },
    })
}

fn csi_node() -> Value {
    let driver =
        json!({"name": DRIVER, "nodeID": instance_id(Place), "allocatable": {"count": 25}});
    json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "CSINode",
        "metadata": {"name": node_name()},
        "spec": {"drivers": [driver]},
    })
}

fn selector() -> Value {
    json!({"matchLabels": {"app": app()}})
}

/// The pod asks for its `Cpu` and 50m more.
fn pod_template(rule: Rule) -> Value {
    let container = |name: &str, cpu: &str, memory: &str| {
        let setting = |number| json!({"name": format!("UPSTREAM_{number}"), "value": "https://api.internal:8443/v2/orders"});
        json!({
            "name": name,
            "image": IMAGE,
            "env": Value::from_iter((0..20).map(setting)),
            "resources": {"requests": {"cpu": cpu, "memory": memory}, "limits": {"memory": "1Gi"}},
        })
    };
    let mut spec = json!({
        "containers": [container("app", &Cpu.to_string(), "512Mi"), container("proxy", "50m", "64Mi")],
        "nodeSelector": {"kubernetes.io/os": "linux"},
    });
    let spread = |key: &str, skew: u32| json!([{"maxSkew": skew, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector()}]);
    match rule {
        Rule::None => {}
        Rule::ZoneSpread => spec["topologySpreadConstraints"] = spread(ZONE, 2),
        Rule::HostSpread => spec["topologySpreadConstraints"] = spread(HOSTNAME, 1),
        Rule::HostAntiAffinity => {
            spec["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
                json!([{"topologyKey": HOSTNAME, "labelSelector": selector()}]);
        }
        Rule::InPool => spec["nodeSelector"]["pool"] = Pool.to_string().into(),
    }
    let labels = json!({
        "app": app(),
        "app.kubernetes.io/managed-by": "Helm",
        "app.kubernetes.io/part-of": team(),
        "app.kubernetes.io/version": "1.2.3",
        "pod-template-hash": Revision.to_string(),
    });
    let annotations = json!({
        "checksum/config": IMAGE,
        "prometheus.io/scrape": "true",
        "example.com/sidecar-status": r#"{"volumes":["certs"]}"#.repeat(30),
    });
    json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": spec})
}

fn controller(kind: &str, name: &str, replicas: usize) -> Value {
    json!({
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": team()},
        "spec": {"replicas": replicas, "selector": selector(), "template": pod_template(Rule::None)},
    })
}

fn daemon_set() -> Value {
    json!({
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": app(), "namespace": "kube-system"},
        "spec": {"selector": selector(), "template": pod_template(Rule::None)},
    })
}

fn pod(owner_kind: &str, namespace: &str, owner: &str, rule: Rule) -> Value {
    let mut pod = pod_template(rule);
    pod["apiVersion"] = "v1".into();
    pod["kind"] = "Pod".into();
    pod["metadata"]["name"] = format!("{owner}-{Place}").into();
    pod["metadata"]["namespace"] = namespace.into();
    pod["metadata"]["ownerReferences"] = json!([{
        "apiVersion": "apps/v1",
        "kind": owner_kind,
        "name": owner,
        "uid": format!("0b1c2d3e-7425-40de-944b-0000000{Workload}"),
        "controller": true,
    }]);
    pod
}

fn running(mut pod: Value) -> Value {
    let container = |index: usize| {
        let spec = &pod["spec"]["containers"][index];
        json!({
            "name": spec["name"],
            "ready": true,
            "restartCount": 0,
            "image": IMAGE,
            "imageID": IMAGE,
            "containerID": format!("containerd://{}", "3f".repeat(32)),
            "state": {"running": {"startedAt": LONG_AGO}},
            "allocatedResources": spec["resources"]["requests"],
            "resources": spec["resources"],
        })
    };
    let conditions =
        ["Initialized", "Ready", "ContainersReady", "PodScheduled"].map(|it| condition(it, "True"));
    let containers = [0, 1].map(container);
    pod["status"] =
        json!({"phase": "Running", "conditions": conditions, "containerStatuses": containers});
    pod["spec"]["nodeName"] = node_name().into();
    pod
}

fn refused(mut pod: Value) -> Value {
    let mut verdict = condition("PodScheduled", "False");
    verdict["reason"] = "Unschedulable".into();
    pod["status"] = json!({"conditions": [verdict]});
    pod
}

fn daemon_pod() -> Value {
    let mut pod = pod("DaemonSet", "kube-system", &app(), Rule::None);
    let pin = json!({"key": "metadata.name", "operator": "In", "values": [node_name()]});
    pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
        json!({"nodeSelectorTerms": [{"matchFields": [pin]}]});
    running(pod)
}

fn stateful_pod() -> Value {
    let mut pod = pod("StatefulSet", &team(), &app(), Rule::None);
    let name = pod["metadata"]["name"].clone();
    pod["metadata"]["labels"]["statefulset.kubernetes.io/pod-name"] = name;
    pod["spec"]["volumes"] =
        json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim_name()}}]);
    running(pod)
}

fn claim() -> Value {
    let bound = json!({"pv.kubernetes.io/bind-completed": "yes"});
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": claim_name(), "namespace": team(), "annotations": bound},
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": "10Gi"}},
            "volumeName": volume_name(),
        },
        "status": {"phase": "Bound"},
    })
}

fn volume() -> Value {
    let zone = json!({"key": ZONE, "operator": "In", "values": [Zone.to_string()]});
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": volume_name()},
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "10Gi"},
            "claimRef": {"namespace": team(), "name": claim_name()},
            "csi": {"driver": DRIVER, "volumeHandle": format!("vol-0a1b2c{Workload}{Place}")},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}},
        },
        "status": {"phase": "Bound"},
    })
}

fn attachment() -> Value {
    json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "VolumeAttachment",
        "metadata": {"name": format!("csi-{}{Workload}{Place}", "3f".repeat(26))},
        "spec": {
            "attacher": DRIVER,
            "nodeName": node_name(),
            "source": {"persistentVolumeName": volume_name()},
        },
        "status": {"attached": true},
    })
}

fn budget() -> Value {
    json!({
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": app(), "namespace": team()},
        "spec": {"maxUnavailable": 2, "selector": selector()},
        "status": {"observedGeneration": 1, "disruptionsAllowed": 2},
    })
}
