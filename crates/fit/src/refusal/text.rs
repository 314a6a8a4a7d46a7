//! Refusals in kube-scheduler's words, which people search for, and the parts of ours that vary.

use windlass_model::{Amount, HostPort, Requirement, Resource, Sym, names};

use super::{ClaimProblem, DeviceProblem, Refusal};

impl Refusal {
    /// What kube-scheduler says of such a node in a `FailedScheduling` Event.
    pub fn scheduler_text(&self) -> String {
        let text = match self {
            Self::Pvc { claim, problem } => return problem.scheduler_text(claim),
            Self::Insufficient { resource: Resource::Pods, .. } => "Too many pods",
            Self::Insufficient { resource, .. } => return format!("Insufficient {resource}"),
            Self::Unevaluated(_) => "pod has a constraint that cannot be evaluated",
            Self::NodeRemoved => "node(s) were being removed",
            Self::NodeSelector { .. } | Self::NodeAffinity { .. } => {
                "node(s) didn't match Pod's node affinity/selector"
            }
            Self::Taint(_) => "node(s) had untolerated taint(s)",
            Self::Cordoned => "node(s) were unschedulable",
            Self::VolumeAffinity { .. } => "node(s) didn't match PersistentVolume's node affinity",
            Self::ClaimPinned(_) | Self::NoFreeVolume { .. } | Self::TopologyNotAllowed { .. } => {
                "node(s) didn't find available persistent volumes to bind"
            }
            Self::StorageCapacity { .. } => "node(s) did not have enough free storage",
            Self::VolumeZone { .. } => "node(s) had no available volume zone",
            Self::PortTaken { .. } => "node(s) didn't have free ports for the requested pod ports",
            Self::DiskTaken { .. } => "node(s) had no available disk",
            Self::ClaimInUse(_) => {
                "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access \
                 mode already in-use by another pod"
            }
            Self::AttachLimit { .. } => "node(s) exceed max volume count",
            Self::AntiAffinity { .. } => "node(s) didn't match pod anti-affinity rules",
            Self::OthersAntiAffinity { .. } => {
                "node(s) didn't satisfy existing pods anti-affinity rules"
            }
            Self::Affinity { .. } => "node(s) didn't match pod affinity rules",
            Self::SpreadLabelMissing { .. } => {
                "node(s) didn't match pod topology spread constraints (missing required label)"
            }
            Self::Skew { .. } => "node(s) didn't match pod topology spread constraints",
            Self::Devices { problem: DeviceProblem::Elsewhere, .. } => {
                "resourceclaim not available on the node"
            }
            Self::Devices { .. } => "cannot allocate all claims",
        };
        text.to_owned()
    }
}

impl ClaimProblem {
    fn scheduler_text(&self, claim: &str) -> String {
        match self {
            Self::Missing => format!("persistentvolumeclaim \"{claim}\" not found"),
            Self::NotCreatedYet => format!(
                "waiting for ephemeral volume controller to create the persistentvolumeclaim \
                 \"{claim}\""
            ),
            Self::OwnedByAnother => format!("PVC {claim} was not created for pod"),
            Self::Lost => {
                format!("persistentvolumeclaim \"{claim}\" bound to non-existent persistentvolume")
            }
            Self::Deleting => format!("persistentvolumeclaim \"{claim}\" is being deleted"),
            Self::Unbound => "pod has unbound immediate PersistentVolumeClaims".to_owned(),
            Self::VolumeMissing(volume) => format!("persistentvolume \"{volume}\" not found"),
        }
    }
}

pub fn count_pods(count: impl Into<i64>) -> String {
    let count = count.into();
    format!("{count} pod{}", if count == 1 { "" } else { "s" })
}

pub fn any_of(requirements: &[Requirement]) -> String {
    let each = Vec::from_iter(requirements.iter().map(Requirement::to_string));
    match each[..] {
        [] => "an empty term, which no node matches".into(),
        _ => format!("a node with {}", each.join(" or ")),
    }
}

pub fn port_name(HostPort { address, protocol, port }: &HostPort) -> String {
    let place = address.as_ref().map(|address| format!(" on {address}"));
    format!("{port}/{protocol}{}", place.unwrap_or_default())
}

pub fn lacks_resource(resource: &Resource, wants: i64, free: i64, allocatable: i64) -> String {
    if *resource == Resource::Pods {
        return format!("would exceed the node's limit of {}", count_pods(allocatable));
    }
    let free = if free > 0 { Amount(resource, free).to_string() } else { "none".into() };
    format!("wants {} {resource}, and {free} is free", Amount(resource, wants))
}

pub fn lacks_affinity(key: &str, domain: Option<&Sym>) -> String {
    match domain {
        Some(_) if key == names::HOSTNAME => {
            "has to share a node with pods that are not on this one".into()
        }
        Some(domain) => format!("has affinity to pods of which {key}={domain} has none"),
        None => format!("has pod affinity by the label {key}, which the node lacks"),
    }
}
