//! What scheduling reads of a pod, shared by its replicas.

use derive_more::{Deref, Display};

use crate::{Interned, NodeSelector, PodClaim, PodGroupRef, Resources, Selector, Sym, Toleration};

/// All that scheduling reads, except a pod's labels and claims, which differ between replicas of
/// StatefulSets and indexed Jobs. The fields of its [`Constraints`] read as its own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deref)]
pub struct PodShape {
    /// What the pod takes of a node it is on, with `pods` set to 1: sidecars, init containers,
    /// pod-level requests, overhead and a resize in progress are all worked in.
    pub requests: Resources,
    /// What a replacement would ask for, where a resize in progress makes that differ.
    pub replacement_requests: Option<Box<Resources>>,
    #[deref(forward)]
    pub constraints: Interned<Constraints>,
}

/// All of a shape but its size, shared by pods that differ only in what they request. Only hard
/// constraints are kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Constraints {
    pub namespace: Sym,
    pub scheduler: Sym,
    pub priority: Option<i32>,
    /// `preemptionPolicy: Never`, or in a pod group, for which few schedulers preempt.
    pub never_preempts: bool,
    pub node_selector: Selector,
    /// A DaemonSet pod's pin to its own node is left out, or no two would share a shape.
    pub node_affinity: Option<NodeSelector>,
    pub tolerations: Vec<Toleration>,
    pub host_ports: Vec<HostPort>,
    pub affinity: Vec<PodAffinityTerm>,
    pub anti_affinity: Vec<PodAffinityTerm>,
    pub spread: Vec<Spread>,
    /// It has a `ScheduleAnyway` constraint, and so gets none of the scheduler's default ones.
    pub has_soft_spread: bool,
    pub disks: Vec<InlineDisk>,
    pub resource_claims: Vec<PodClaim>,
    pub pod_group: Option<PodGroupRef>,
    /// The ProvisioningRequest whose room it is meant to take.
    pub provisioning_request: Option<Sym>,
    pub unevaluated: Option<Unevaluated>,
}

impl PodShape {
    /// The same size under other constraints.
    pub fn constrained(&self, edit: impl FnOnce(&mut Constraints)) -> Self {
        let mut constraints = Constraints::clone(&self.constraints);
        edit(&mut constraints);
        Self { constraints: constraints.into(), ..self.clone() }
    }
}

impl Constraints {
    /// The keys of other pods' labels that its affinity and spread read.
    pub(crate) fn selected_keys(&self) -> impl Iterator<Item = &Sym> {
        let terms = self.affinity.iter().chain(&self.anti_affinity).map(|term| &term.selector);
        let selectors = terms.chain(self.spread.iter().map(|spread| &spread.selector));
        selectors.flatten().flat_map(|selector| &selector.0).map(|requirement| &requirement.key)
    }
}

/// A constraint that windlass cannot judge. Such a pod causes no scale-up and is never moved.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Display)]
pub enum Unevaluated {
    /// See [`crate::EvictionPolicy::node_feature`].
    #[display("a need for the node feature {_0}")]
    NodeFeature(Sym),
    /// A field that could not be understood, by its path.
    Field(Sym),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Display)]
#[display(rename_all = "UPPERCASE")]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
    Sctp,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    /// `None` stands for `0.0.0.0`, which clashes with every address.
    pub address: Option<Sym>,
    pub protocol: Protocol,
    pub port: u16,
}

/// A required inter-pod affinity or anti-affinity term.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodAffinityTerm {
    /// With `matchLabelKeys` and `mismatchLabelKeys` merged in. `None` matches no pod.
    pub selector: Option<Selector>,
    /// Holds the pod's own namespace if the term gave neither a list nor a namespace selector.
    pub namespaces: Vec<Sym>,
    pub namespace_selector: Option<Selector>,
    pub topology_key: Sym,
}

/// A `DoNotSchedule` topology spread constraint.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spread {
    /// With `matchLabelKeys` merged in. `None` matches no pod.
    pub selector: Option<Selector>,
    pub topology_key: Sym,
    pub max_skew: u32,
    pub min_domains: u32,
    pub honor_node_affinity: bool,
    pub honor_node_taints: bool,
}

/// An in-tree disk named in the pod's own spec, not through a claim.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InlineDisk {
    pub kind: DiskKind,
    /// The volume id, disk name, IQN or `POOL/IMAGE`.
    pub id: Sym,
    pub read_only: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum DiskKind {
    AwsEbs,
    GcePd,
    AzureDisk,
    Cinder,
    Portworx,
    Iscsi,
    Rbd { monitors: Vec<Sym> },
}

impl DiskKind {
    /// Its in-tree plugin, and the CSI driver whose attach limit the scheduler counts it against.
    pub fn migration(&self) -> Option<(&'static str, &'static str)> {
        Some(match self {
            Self::AwsEbs => ("kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
            Self::GcePd => ("kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
            Self::AzureDisk => ("kubernetes.io/azure-disk", "disk.csi.azure.com"),
            Self::Cinder => ("kubernetes.io/cinder", "cinder.csi.openstack.org"),
            Self::Portworx => ("kubernetes.io/portworx-volume", "pxd.portworx.com"),
            Self::Iscsi | Self::Rbd { .. } => return None,
        })
    }
}
