//! Where things are in the API.

pub use windlass_apiserver::paths::{member, namespaced, with_query};
use windlass_model::{Kind, ObjectKey, Pod};
use windlass_objects::api_versions;

pub const PRIORITY_CONFIG_MAP: &str = "cluster-autoscaler-priority-expander";
const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

/// The paths that list what windlass follows of a kind, with a field selector if that is not all
/// of it. There is one for each API version, the newest first. `namespace` is the autoscaler's own.
pub fn api_paths(kind: Kind, namespace: &str) -> Vec<String> {
    match kind {
        Kind::Pod => vec![selecting(&collection(kind, None), UNFINISHED)],
        Kind::PriorityConfig => {
            vec![selecting(
                &config_maps(namespace),
                &format!("metadata.name={PRIORITY_CONFIG_MAP}"),
            )]
        }
        _ => collections(kind, None).collect(),
    }
}

/// Whether windlass runs without a kind that it may not read, as under older RBAC rules.
pub fn is_optional(kind: Kind) -> bool {
    kind >= Kind::CsiDriver
}

/// A kind's name in RBAC rules.
pub fn resource(kind: Kind) -> &'static str {
    match kind {
        Kind::Node => "nodes",
        Kind::Pod => "pods",
        Kind::ReplicaSet => "replicasets",
        Kind::ReplicationController => "replicationcontrollers",
        Kind::StatefulSet => "statefulsets",
        Kind::Job => "jobs",
        Kind::DaemonSet => "daemonsets",
        Kind::Pdb => "poddisruptionbudgets",
        Kind::Namespace => "namespaces",
        Kind::Pvc => "persistentvolumeclaims",
        Kind::Volume => "persistentvolumes",
        Kind::StorageClass => "storageclasses",
        Kind::CsiNode => "csinodes",
        Kind::CsiDriver => "csidrivers",
        Kind::StorageCapacity => "csistoragecapacities",
        Kind::Attachment => "volumeattachments",
        Kind::PriorityConfig => "configmaps",
        Kind::Buffer => "capacitybuffers",
        Kind::ResourceSlice => "resourceslices",
        Kind::DeviceClass => "deviceclasses",
        Kind::DeviceTaintRule => "devicetaintrules",
        Kind::ResourceClaim => "resourceclaims",
        Kind::ClaimTemplate => "resourceclaimtemplates",
        Kind::PodGroup | Kind::CoschedulingPodGroup | Kind::VolcanoPodGroup => "podgroups",
        Kind::Workload => "workloads",
        Kind::PodTemplate => "podtemplates",
        Kind::ProvisioningRequest => "provisioningrequests",
        Kind::CapacityQuota => "capacityquotas",
        Kind::ResourceQuota => "resourcequotas",
    }
}

/// A kind's API group in RBAC rules.
pub fn api_group(kind: Kind) -> &'static str {
    api_versions(kind)[0].split_once('/').map_or("", |(group, _)| group)
}

/// All objects of a kind, in one namespace or in the whole cluster, in each API version.
pub fn collections(kind: Kind, namespace: Option<&str>) -> impl Iterator<Item = String> {
    api_versions(kind).into_iter().map(move |version| {
        let base = format!("/{}/{version}", if version.contains('/') { "apis" } else { "api" });
        match namespace {
            Some(namespace) => namespaced(&base, namespace, resource(kind)),
            None => format!("{base}/{}", resource(kind)),
        }
    })
}

/// The same in the newest version.
pub fn collection(kind: Kind, namespace: Option<&str>) -> String {
    collections(kind, namespace).next().unwrap_or_default()
}

pub fn pod_template(namespace: &str, name: &str) -> String {
    member(&namespaced("/api/v1", namespace, "podtemplates"), name)
}

pub fn cron_job(namespace: &str, name: &str) -> String {
    member(&namespaced("/apis/batch/v1", namespace, "cronjobs"), name)
}

pub fn node(name: &str) -> String {
    member(&collection(Kind::Node, None), name)
}

pub fn pods_on(node: &str) -> String {
    selecting(&collection(Kind::Pod, None), &format!("spec.nodeName={node},{UNFINISHED}"))
}

/// A list of one, since our RBAC rules allow `list` on Jobs but not `get`.
pub fn job(job: &ObjectKey) -> String {
    selecting(&collection(Kind::Job, Some(&job.namespace)), &format!("metadata.name={}", job.name))
}

/// Lists at least the pods of this pod's Job that have not succeeded. A Job with `manualSelector`
/// puts no label of its own on them, so then the list is of the whole namespace.
pub fn job_pods(member: &Pod) -> String {
    let pods = collection(Kind::Pod, Some(&member.key.namespace));
    let path = selecting(&pods, "status.phase!=Succeeded");
    let labelled = |key| Some(format!("{key}={}", member.labels.get_str(key)?));
    match labelled("batch.kubernetes.io/controller-uid").or_else(|| labelled("controller-uid")) {
        Some(label) => with_query(&path, &[("labelSelector", &label)]),
        None => path,
    }
}

pub fn config_maps(namespace: &str) -> String {
    namespaced("/api/v1", namespace, "configmaps")
}

pub fn events(namespace: &str) -> String {
    namespaced("/api/v1", namespace, "events")
}

pub fn leases(namespace: &str) -> String {
    namespaced("/apis/coordination.k8s.io/v1", namespace, "leases")
}

fn selecting(path: &str, fields: &str) -> String {
    with_query(path, &[("fieldSelector", fields)])
}
