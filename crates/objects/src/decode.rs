//! One object, from bytes to the model.

use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use serde::de::DeserializeOwned;
use windlass_model::{Kind, Object, ObjectKey, Pod, Sym};

use crate::{
    convert::{self, Convert},
    error::{DecodeError, Problems},
    json, wire,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Decoded {
    pub key: ObjectKey,
    pub resource_version: String,
    /// `None` is to be treated as deleted: a finished pod, or an object that is of no use.
    pub object: Option<Object>,
    /// A pod that has failed, and that its Job has yet to count. It is no `object`.
    pub uncounted_failure: Option<Arc<Pod>>,
    /// The first field that could not be understood. Such a pod still counts on its node but is
    /// unevaluated, such a budget covers its whole namespace and allows nothing, such a Job can
    /// spare no pod, and such a node reads as if it had the `scale-down-disabled` annotation.
    pub problem: Option<DecodeError>,
}

/// What windlass follows, with the `kind` and the current `apiVersion` of its manifests.
pub const KINDS: [(&str, &str, Kind); 30] = [
    ("ReplicaSet", "apps/v1", Kind::ReplicaSet),
    ("StatefulSet", "apps/v1", Kind::StatefulSet),
    ("DaemonSet", "apps/v1", Kind::DaemonSet),
    ("Job", "batch/v1", Kind::Job),
    ("ReplicationController", "v1", Kind::ReplicationController),
    ("Pod", "v1", Kind::Pod),
    ("Node", "v1", Kind::Node),
    ("Namespace", "v1", Kind::Namespace),
    ("ConfigMap", "v1", Kind::PriorityConfig),
    ("PodDisruptionBudget", "policy/v1", Kind::Pdb),
    ("PersistentVolumeClaim", "v1", Kind::Pvc),
    ("PersistentVolume", "v1", Kind::Volume),
    ("StorageClass", "storage.k8s.io/v1", Kind::StorageClass),
    ("CSINode", "storage.k8s.io/v1", Kind::CsiNode),
    ("CSIDriver", "storage.k8s.io/v1", Kind::CsiDriver),
    ("CSIStorageCapacity", "storage.k8s.io/v1", Kind::StorageCapacity),
    ("VolumeAttachment", "storage.k8s.io/v1", Kind::Attachment),
    ("CapacityBuffer", "autoscaling.x-k8s.io/v1beta1", Kind::Buffer),
    ("DeviceClass", "resource.k8s.io/v1", Kind::DeviceClass),
    ("ResourceSlice", "resource.k8s.io/v1", Kind::ResourceSlice),
    ("DeviceTaintRule", "resource.k8s.io/v1", Kind::DeviceTaintRule),
    ("ResourceClaim", "resource.k8s.io/v1", Kind::ResourceClaim),
    ("ResourceClaimTemplate", "resource.k8s.io/v1", Kind::ClaimTemplate),
    ("PodGroup", "scheduling.k8s.io/v1beta1", Kind::PodGroup),
    ("Workload", "scheduling.k8s.io/v1alpha1", Kind::Workload),
    ("PodGroup", "scheduling.x-k8s.io/v1alpha1", Kind::CoschedulingPodGroup),
    ("PodGroup", "scheduling.volcano.sh/v1beta1", Kind::VolcanoPodGroup),
    ("PodTemplate", "v1", Kind::PodTemplate),
    ("ProvisioningRequest", "autoscaling.x-k8s.io/v1", Kind::ProvisioningRequest),
    ("CapacityQuota", "autoscaling.x-k8s.io/v1beta1", Kind::CapacityQuota),
];

/// Every `apiVersion` in which a kind is read, the newest first.
pub fn api_versions(kind: Kind) -> Vec<&'static str> {
    let older: &[&str] = match kind {
        Kind::Buffer | Kind::CapacityQuota => &["autoscaling.x-k8s.io/v1alpha1"],
        Kind::ProvisioningRequest => &["autoscaling.x-k8s.io/v1beta1"],
        Kind::DeviceClass | Kind::ResourceSlice | Kind::ResourceClaim | Kind::ClaimTemplate => {
            &["resource.k8s.io/v1beta2"]
        }
        Kind::DeviceTaintRule => &["resource.k8s.io/v1beta2", "resource.k8s.io/v1alpha3"],
        Kind::PodGroup => &["scheduling.k8s.io/v1alpha3", "scheduling.k8s.io/v1alpha2"],
        // It is not among the kinds, since the simulator admits every pod.
        Kind::ResourceQuota => &["v1"],
        _ => &[],
    };
    KINDS.iter().filter(|it| it.2 == kind).map(|it| it.1).chain(older.iter().copied()).collect()
}

/// The kind that a manifest's `apiVersion` and `kind` stand for, if windlass follows it.
pub fn kind_named(api_version: &str, kind: &str) -> Option<Kind> {
    let mut named = KINDS.iter().filter(|it| it.0 == kind).map(|it| it.2);
    named.find(|it| api_versions(*it).contains(&api_version))
}

/// Fails only if not even the object's name can be read.
pub fn decode_json(kind: Kind, json: &[u8]) -> Result<Decoded, DecodeError> {
    let decode = match kind {
        Kind::Node => from_json::<wire::Node>,
        Kind::Pod => from_json::<wire::Pod>,
        Kind::ReplicaSet | Kind::ReplicationController | Kind::StatefulSet => {
            from_json::<wire::Controller>
        }
        Kind::Job => from_json::<wire::Job>,
        Kind::DaemonSet => from_json::<wire::DaemonSet>,
        Kind::Pdb => from_json::<wire::Pdb>,
        Kind::Namespace => from_json::<wire::Namespace>,
        Kind::Pvc => from_json::<wire::Pvc>,
        Kind::Volume => from_json::<wire::PersistentVolume>,
        Kind::StorageClass => from_json::<wire::StorageClass>,
        Kind::CsiNode => from_json::<wire::CsiNode>,
        Kind::CsiDriver => from_json::<wire::CsiDriver>,
        Kind::StorageCapacity => from_json::<wire::StorageCapacity>,
        Kind::Attachment => from_json::<wire::Attachment>,
        Kind::PriorityConfig => from_json::<wire::ConfigMap>,
        Kind::Buffer => from_json::<wire::Buffer>,
        Kind::ResourceSlice => from_json::<wire::ResourceSlice>,
        Kind::DeviceClass => from_json::<wire::DeviceClass>,
        Kind::DeviceTaintRule => from_json::<wire::DeviceTaintRule>,
        Kind::ResourceClaim => from_json::<wire::ResourceClaim>,
        Kind::ClaimTemplate => from_json::<wire::ClaimTemplate>,
        Kind::PodGroup | Kind::Workload | Kind::CoschedulingPodGroup | Kind::VolcanoPodGroup => {
            from_json::<wire::PodGroup>
        }
        Kind::PodTemplate => from_json::<wire::PodTemplate>,
        Kind::ProvisioningRequest => from_json::<wire::ProvisioningRequest>,
        Kind::CapacityQuota => from_json::<wire::CapacityQuota>,
        Kind::ResourceQuota => from_json::<wire::ResourceQuota>,
    };
    decode(kind, json)
}

/// Reads a bare Pod, Node or controller, without the `k8s\0` envelope. Fails only if not even the
/// object's name can be read.
pub fn decode_protobuf(kind: Kind, message: Bytes) -> Result<Decoded, DecodeError> {
    match kind {
        Kind::Pod => from_protobuf::<wire::Pod, wire::PodOutline>(kind, message),
        Kind::Node => from_protobuf::<wire::Node, wire::NodeOutline>(kind, message),
        Kind::Job => from_protobuf::<wire::Job, wire::Outline>(kind, message),
        _ if kind.owner().is_some() => {
            from_protobuf::<wire::Controller, wire::Outline>(kind, message)
        }
        _ => Err(DecodeError::whole("this kind is not read as protobuf: ask for JSON")),
    }
}

/// The pod that a controller would make from its `spec.template`. Any problem is an error, with a
/// path that starts inside the template.
///
/// The pod has the template's `metadata.name`, which is usually empty, so its ephemeral claims are
/// named `-VOLUME`.
pub fn pod_from_template(
    namespace: &str,
    template: &serde_json::Value,
) -> Result<Pod, DecodeError> {
    let (template, mut problems) = json::from_value::<wire::Pod>(template.clone())?;
    let key = ObjectKey::new(&namespace_or_default(namespace), &Sym::new(&template.metadata.name));
    let pod = convert::pod(&template, &key, "", &mut problems);
    problems.into_worst().map_or(Ok(pod), Err)
}

fn from_json<T: Convert + DeserializeOwned>(
    kind: Kind,
    json: &[u8],
) -> Result<Decoded, DecodeError> {
    let (object, problems) = json::from_slice::<T>(json)?;
    finish(kind, object, problems)
}

/// Falls back on the object's outline `O`, so that text that is not UTF-8 cannot hide it.
fn from_protobuf<T, O>(kind: Kind, message: Bytes) -> Result<Decoded, DecodeError>
where
    T: Convert + Message + Default,
    O: Message + Default,
{
    match T::decode(message.clone()) {
        Ok(object) => finish(kind, object, Problems::default()),
        Err(error) => {
            let problems = Problems::starting_with(DecodeError::at("spec", error));
            finish(kind, T::decode(&*O::decode(message)?.encode_to_vec())?, problems)
        }
    }
}

fn finish<T: Convert>(
    kind: Kind,
    object: T,
    mut problems: Problems,
) -> Result<Decoded, DecodeError> {
    let metadata = object.as_ref();
    if metadata.name.is_empty() {
        problems.report("metadata.name", "is missing: give the object a name");
    }
    if let Some(fault) = problems.fault().filter(|_| metadata.name.is_empty()) {
        return Err(fault.clone());
    }
    let name = Sym::new(&metadata.name);
    let key = if T::NAMESPACED {
        ObjectKey::new(&namespace_or_default(&metadata.namespace), &name)
    } else {
        ObjectKey::cluster_wide(&name)
    };
    let resource_version = metadata.resource_version.clone();
    let uncounted_failure = object.uncounted_failure(&key).map(Arc::new);
    let object = object.convert(kind, &key, &mut problems);
    Ok(Decoded { key, resource_version, object, uncounted_failure, problem: problems.into_worst() })
}

pub(crate) fn namespace_or_default(namespace: &str) -> Sym {
    Sym::new(if namespace.is_empty() { "default" } else { namespace })
}
