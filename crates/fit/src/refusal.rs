//! Why a pod does not fit a node.

mod devices;
mod text;

use derive_more::Display;
use windlass_model::{Amount, HostPort, PodKey, Requirement, Resource, Sym, Taint, Unevaluated};

pub use self::devices::DeviceProblem;
use self::text::{any_of, count_pods, lacks_affinity, lacks_resource, port_name};

/// How long a refusal lasts if nodes, and pods that fit, are only ever added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Fits,
    /// No pod of this shape will fit here, whatever its labels and claims: resources, taints, node
    /// affinity, ports, its own anti-affinity.
    NotThisShape,
    /// No pod with this shape, these labels and these claims will: volumes, and the anti-affinity
    /// of other pods.
    NotThisPod,
    /// Placing other pods may lift it: spread skew, affinity.
    NotYet,
}

/// Displays as a clause whose subject is the pod: "wants 6 cpu, and 3.8 is free".
#[derive(Clone, Debug, PartialEq, Display)]
pub enum Refusal {
    #[display("uses {_0}, which windlass cannot evaluate")]
    Unevaluated(Unevaluated),
    #[display("cannot use a node that is being removed")]
    NodeRemoved,
    /// A claim keeps the pod off every node.
    #[display("needs the claim {claim}, which {problem}")]
    Pvc { claim: Sym, problem: ClaimProblem },
    #[display("needs the label {unmet}, {}", match found {
        Some(found) => format!("and the node has {}={found}", unmet.key),
        None => "which the node lacks".into(),
    })]
    NodeSelector { unmet: Requirement, found: Option<Sym> },
    /// `unmet` has one requirement from each term.
    #[display("has node affinity for {}", any_of(unmet))]
    NodeAffinity { unmet: Vec<Requirement> },
    #[display("does not tolerate the taint {_0}")]
    Taint(Taint),
    #[display("cannot use a cordoned node")]
    Cordoned,
    #[display("uses the volume {volume}, which needs {}", any_of(unmet))]
    VolumeAffinity { volume: Sym, unmet: Vec<Requirement> },
    #[display("needs the claim {_0}, which is being provisioned for another node")]
    ClaimPinned(Sym),
    #[display(
        "needs a volume for the claim {claim}, and the class {class} has no free one that suits \
         it here and no provisioner"
    )]
    NoFreeVolume { claim: Sym, class: Sym },
    #[display(
        "needs a volume for the claim {claim}, and the allowedTopologies of the class {class} \
         leave out the node"
    )]
    TopologyNotAllowed { claim: Sym, class: Sym },
    #[display(
        "wants {} for the claim {claim}, and the driver reports room for {} here",
        Amount(&Resource::EphemeralStorage, *wants),
        Amount(&Resource::EphemeralStorage, *largest)
    )]
    StorageCapacity { claim: Sym, wants: i64, largest: i64 },
    #[display("uses the volume {volume} in {wanted}, and the node {}", match found {
        Some(found) => format!("is in {found}"),
        None => "lacks that label".into(),
    })]
    VolumeZone { volume: Sym, wanted: Sym, found: Option<Sym> },
    #[display("{}", lacks_resource(resource, *wants, *free, *allocatable))]
    Insufficient { resource: Resource, wants: i64, free: i64, allocatable: i64 },
    #[display("wants the host port {}, which {by} uses", port_name(port))]
    PortTaken { port: HostPort, by: PodKey },
    #[display("wants the disk {disk}, which {by} uses")]
    DiskTaken { disk: Sym, by: PodKey },
    #[display("needs the ReadWriteOncePod claim {_0}, which another pod uses")]
    ClaimInUse(Sym),
    #[display(
        "would attach {wants} more of {driver}'s volumes, and {used} of {limit} are attached"
    )]
    AttachLimit { driver: Sym, wants: u32, used: u32, limit: u32 },
    #[display("has anti-affinity to {} in {key}={domain}", count_pods(*pods))]
    AntiAffinity { key: Sym, domain: Sym, pods: u32 },
    #[display("is kept out of {key}={domain} by the anti-affinity of {}", count_pods(*pods))]
    OthersAntiAffinity { key: Sym, domain: Sym, pods: u32 },
    /// `domain` is `None` if the node lacks the label.
    #[display("{}", lacks_affinity(key, domain.as_ref()))]
    Affinity { key: Sym, domain: Option<Sym> },
    #[display("is spread by the label {key}, which the node lacks")]
    SpreadLabelMissing { key: Sym },
    /// `pods` is what the domain would hold with this one.
    #[display(
        "would make {} in {key}={domain} against a minimum of {least}, and maxSkew is {max_skew}",
        count_pods(*pods)
    )]
    Skew { key: Sym, domain: Sym, pods: u32, least: u32, max_skew: u32 },
    /// `claim` is its name in the pod's spec, and empty for extended resources.
    #[display("{}", devices::text(claim, request.as_ref(), problem))]
    Devices { claim: Sym, request: Option<Sym>, problem: DeviceProblem },
}

#[derive(Clone, Debug, PartialEq, Display)]
pub enum ClaimProblem {
    #[display("does not exist")]
    Missing,
    /// The claim of a generic ephemeral volume.
    #[display("has not been created yet")]
    NotCreatedYet,
    /// The claim of a generic ephemeral volume, left from another pod of the same name.
    #[display("belongs to another pod")]
    OwnedByAnother,
    #[display("has lost its volume")]
    Lost,
    #[display("is being deleted")]
    Deleting,
    /// It is not bound, and does not wait for a pod to be scheduled.
    #[display("must be bound before the pod can be scheduled")]
    Unbound,
    #[display("is bound to the missing volume {_0}")]
    VolumeMissing(Sym),
}

/// From the most fundamental to the nearest miss.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Filter {
    Unevaluated,
    NodeRemoved,
    Claims,
    NodeAffinity,
    Taints,
    Cordon,
    VolumeBinding,
    VolumeZone,
    Resources,
    Ports,
    Disks,
    SinglePodClaims,
    AttachLimits,
    AntiAffinity,
    OthersAntiAffinity,
    Devices,
    Affinity,
    Spread,
}

impl Refusal {
    pub fn filter(&self) -> Filter {
        match self {
            Self::Unevaluated(_) => Filter::Unevaluated,
            Self::NodeRemoved => Filter::NodeRemoved,
            Self::Pvc { .. } => Filter::Claims,
            Self::NodeSelector { .. } | Self::NodeAffinity { .. } => Filter::NodeAffinity,
            Self::Taint(_) => Filter::Taints,
            Self::Cordoned => Filter::Cordon,
            Self::VolumeAffinity { .. }
            | Self::ClaimPinned(_)
            | Self::NoFreeVolume { .. }
            | Self::TopologyNotAllowed { .. }
            | Self::StorageCapacity { .. } => Filter::VolumeBinding,
            Self::VolumeZone { .. } => Filter::VolumeZone,
            Self::Insufficient { .. } => Filter::Resources,
            Self::PortTaken { .. } => Filter::Ports,
            Self::DiskTaken { .. } => Filter::Disks,
            Self::ClaimInUse(_) => Filter::SinglePodClaims,
            Self::AttachLimit { .. } => Filter::AttachLimits,
            Self::AntiAffinity { .. } => Filter::AntiAffinity,
            Self::OthersAntiAffinity { .. } => Filter::OthersAntiAffinity,
            Self::Affinity { .. } => Filter::Affinity,
            Self::SpreadLabelMissing { .. } | Self::Skew { .. } => Filter::Spread,
            Self::Devices { .. } => Filter::Devices,
        }
    }
}
