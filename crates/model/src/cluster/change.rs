//! The objects that windlass follows, and changes to them.

use std::sync::Arc;

use derive_more::{Display, From};
use strum::{EnumCount, VariantArray};

use crate::{
    Attachment, Buffer, CapacityQuota, ClaimTemplate, Controller, CsiDriver, CsiNode, DaemonSet,
    DeviceClass, DeviceTaintRule, Namespace, Node, OwnerKind, Pdb, Pod, PodGroup, PodTemplate,
    PriorityConfig, ProvisioningRequest, Pvc, Quota, ResourceClaim, ResourceSlice, StorageCapacity,
    StorageClass, Sym, Volume,
};

#[derive(Clone, Debug)]
pub enum Change {
    Put(Object),
    Delete(Kind, ObjectKey),
    /// The outcome of a complete list: these are now all the objects of that kind.
    Replace(Kind, Vec<Object>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, EnumCount, VariantArray)]
pub enum Kind {
    Node,
    Pod,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
    Job,
    DaemonSet,
    Pdb,
    Namespace,
    Pvc,
    Volume,
    StorageClass,
    CsiNode,
    /// windlass can do without this kind and all that follow it.
    CsiDriver,
    StorageCapacity,
    Attachment,
    PriorityConfig,
    Buffer,
    ResourceSlice,
    DeviceClass,
    DeviceTaintRule,
    ResourceClaim,
    ClaimTemplate,
    /// Kubernetes' own, from 1.36.
    PodGroup,
    /// Holds the pod groups of Kubernetes 1.35.
    Workload,
    CoschedulingPodGroup,
    VolcanoPodGroup,
    PodTemplate,
    ProvisioningRequest,
    CapacityQuota,
    ResourceQuota,
}

impl Kind {
    pub const ALL: [Kind; Self::COUNT] = *Self::VARIANTS.first_chunk().unwrap();
    pub const POD_GROUPS: [Kind; 4] =
        [Self::PodGroup, Self::Workload, Self::CoschedulingPodGroup, Self::VolcanoPodGroup];

    /// For the kinds that become a [`Controller`], how their pods name them.
    pub fn owner(self) -> Option<OwnerKind> {
        match self {
            Self::ReplicaSet => Some(OwnerKind::ReplicaSet),
            Self::ReplicationController => Some(OwnerKind::ReplicationController),
            Self::StatefulSet => Some(OwnerKind::StatefulSet),
            Self::Job => Some(OwnerKind::Job),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, From)]
pub enum Object {
    #[from(Node)]
    Node(Arc<Node>),
    #[from(Pod)]
    Pod(Arc<Pod>),
    Controller(Controller),
    DaemonSet(DaemonSet),
    Pdb(Pdb),
    Namespace(Namespace),
    Pvc(Arc<Pvc>),
    Volume(Arc<Volume>),
    StorageClass(StorageClass),
    CsiNode(CsiNode),
    CsiDriver(CsiDriver),
    StorageCapacity(StorageCapacity),
    Attachment(Attachment),
    PriorityConfig(PriorityConfig),
    Buffer(Arc<Buffer>),
    #[from(ResourceSlice)]
    ResourceSlice(Arc<ResourceSlice>),
    #[from]
    DeviceClass(DeviceClass),
    #[from]
    DeviceTaintRule(DeviceTaintRule),
    #[from(ResourceClaim)]
    ResourceClaim(Arc<ResourceClaim>),
    #[from]
    ClaimTemplate(ClaimTemplate),
    #[from]
    PodGroup(PodGroup),
    #[from]
    PodTemplate(PodTemplate),
    #[from(ProvisioningRequest)]
    ProvisioningRequest(Arc<ProvisioningRequest>),
    #[from(CapacityQuota)]
    CapacityQuota(Arc<CapacityQuota>),
    /// With its namespace.
    ResourceQuota(Sym, Quota),
}

impl Object {
    pub fn key(&self) -> ObjectKey {
        match self {
            Self::Pod(pod) => ObjectKey::new(&pod.key.namespace, &Sym::new(&pod.key.name)),
            Self::Controller(it) => ObjectKey::new(&it.namespace, &it.name),
            Self::DaemonSet(it) => ObjectKey::new(&it.namespace, &it.name),
            Self::Pdb(it) => ObjectKey::new(&it.namespace, &it.name),
            Self::Pvc(it) => ObjectKey::new(&it.namespace, &it.name),
            Self::StorageCapacity(it) => ObjectKey::new(&it.namespace, &it.name),
            Self::PriorityConfig(it) => ObjectKey::new(&it.namespace, &it.name),
            Self::ResourceQuota(namespace, it) => ObjectKey::new(namespace, &it.name),
            Self::Buffer(it) => it.key.clone(),
            Self::ResourceClaim(it) => it.key.clone(),
            Self::ClaimTemplate(it) => it.key.clone(),
            Self::PodGroup(it) => it.key.clone(),
            Self::PodTemplate(it) => it.key.clone(),
            Self::ProvisioningRequest(it) => it.key.clone(),
            Self::ResourceSlice(it) => ObjectKey::cluster_wide(&it.name),
            Self::DeviceClass(it) => ObjectKey::cluster_wide(&it.name),
            Self::DeviceTaintRule(it) => ObjectKey::cluster_wide(&it.name),
            Self::CapacityQuota(it) => ObjectKey::cluster_wide(&it.name),
            Self::Node(it) => ObjectKey::cluster_wide(&it.name),
            Self::Namespace(it) => ObjectKey::cluster_wide(&it.name),
            Self::Volume(it) => ObjectKey::cluster_wide(&it.name),
            Self::StorageClass(it) => ObjectKey::cluster_wide(&it.name),
            Self::CsiNode(it) => ObjectKey::cluster_wide(&it.name),
            Self::CsiDriver(it) => ObjectKey::cluster_wide(&it.name),
            Self::Attachment(it) => ObjectKey::cluster_wide(&it.name),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Display)]
#[display("{namespace}{}{name}", if namespace.is_empty() { "" } else { "/" })]
pub struct ObjectKey {
    /// Empty for cluster-wide kinds.
    pub namespace: Sym,
    pub name: Sym,
}

impl ObjectKey {
    pub fn new(namespace: &Sym, name: &Sym) -> Self {
        Self { namespace: namespace.clone(), name: name.clone() }
    }

    pub fn cluster_wide(name: &Sym) -> Self {
        Self::new(&Sym::default(), name)
    }
}
