//! Whether a node is ready for pods.

use windlass_model::{Node, Taint, names};
use windlass_plan::{NodeCounts, NodeSettings};

const UNREADY_TAINTS: [&str; 4] = [
    names::NOT_READY_TAINT,
    // Cluster API lifts it once the Machine's labels are on the Node.
    "node.cluster.x-k8s.io/uninitialized",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/network-unavailable",
];
const CONDITION_TAINTS: [&str; 11] = [
    names::DELETION_TAINT,
    names::CANDIDATE_TAINT,
    names::UNSCHEDULABLE_TAINT,
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/pid-pressure",
    "node.cloudprovider.kubernetes.io/uninitialized",
    SHUTDOWN_TAINT,
    "cloud.google.com/impending-node-termination",
    "NodeWithImpairedVolumes",
    "node.cluster.x-k8s.io/outdated-revision",
];
/// The cloud controller manager puts this on the Node of a stopped machine.
pub(super) const SHUTDOWN_TAINT: &str = "node.cloudprovider.kubernetes.io/shutdown";
const IGNORE_PREFIX: &str = "ignore-taint.cluster-autoscaler.kubernetes.io/";
const STARTUP_PREFIXES: [&str; 2] =
    ["startup-taint.cluster-autoscaler.kubernetes.io/", IGNORE_PREFIX];
const STATUS_PREFIX: &str = "status-taint.cluster-autoscaler.kubernetes.io/";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NodeState {
    Ready,
    Starting,
    Unready,
    Suspended,
    /// Its machine is switched off, and kept outside its group's size for a later scale-up.
    Parked,
    /// Being removed, and may yet be returned to service.
    Draining,
    /// About to be lost, though its instance is in service yet. We may be draining it.
    Doomed,
    /// Its instance is ending or has ended.
    Gone,
}

impl NodeState {
    pub fn is_leaving(self) -> bool {
        matches!(self, Self::Draining | Self::Doomed | Self::Gone)
    }

    /// Whether a machine runs for it, or counts as running.
    pub fn is_present(self) -> bool {
        !matches!(self, Self::Gone | Self::Parked)
    }
}

pub(super) fn is_ready(node: &Node, settings: &NodeSettings) -> bool {
    is_up(node, settings) && !lacks_gpus(node, settings)
}

/// Ready, whatever devices it has yet to advertise.
pub(crate) fn is_up(node: &Node, settings: &NodeSettings) -> bool {
    let conditions = node.conditions;
    let holds_back = |taint| is_unready_taint(taint) || is_startup_taint(taint, settings);
    conditions.ready
        && !conditions.disk_pressure
        && !conditions.network_unavailable
        && !node.marks.taints.iter().any(holds_back)
}

/// Labelled as a GPU node, with no GPU to offer.
pub(super) fn lacks_gpus(node: &Node, settings: &NodeSettings) -> bool {
    settings.gpu_label.as_ref().is_some_and(|label| node.labels.get(label).is_some())
        && node.allocatable.gpus().is_none()
        && !node.pools.iter().any(|it| it.has_hardware())
}

/// A taint that tells of one node's condition, which a new node would not keep.
pub(crate) fn is_passing_taint(taint: &Taint, settings: &NodeSettings) -> bool {
    is_unready_taint(taint)
        || is_startup_taint(taint, settings)
        || CONDITION_TAINTS.contains(&taint.key.as_str())
        || is_status_taint(taint, settings)
        || is_eks_update_taint(taint)
        || taint.marks_doom()
}

/// A taint's class in metrics. Only well-known keys stand for themselves, so the set is bounded.
pub fn taint_type<'a>(taint: &'a Taint, settings: &NodeSettings) -> &'a str {
    if taint.key.starts_with(IGNORE_PREFIX) {
        IGNORE_PREFIX
    } else if is_unready_taint(taint) || CONDITION_TAINTS.contains(&taint.key.as_str()) {
        &taint.key
    } else if is_startup_taint(taint, settings) {
        "startup-taint"
    } else if is_status_taint(taint, settings) {
        "status-taint"
    } else {
        "other"
    }
}

fn is_status_taint(taint: &Taint, settings: &NodeSettings) -> bool {
    taint.key.starts_with(STATUS_PREFIX) || settings.status_taints.contains(&taint.key)
}

/// EKS puts this on a managed group's old nodes during a rolling update.
pub(super) fn is_eks_update_taint(taint: &Taint) -> bool {
    taint.key == "eks.amazonaws.com/nodegroup" && taint.value == "unschedulable"
}

fn is_unready_taint(taint: &Taint) -> bool {
    UNREADY_TAINTS.contains(&taint.key.as_str())
}

fn is_startup_taint(taint: &Taint, settings: &NodeSettings) -> bool {
    let own_prefixes = settings.startup_taint_prefixes.iter().map(String::as_str);
    settings.startup_taints.contains(&taint.key)
        || STARTUP_PREFIXES.into_iter().chain(own_prefixes).any(|it| taint.key.starts_with(it))
}

pub(super) fn count(counts: &mut NodeCounts, state: NodeState, lacks_gpus: bool, stopped: bool) {
    *match state {
        NodeState::Ready => &mut counts.ready,
        NodeState::Starting => &mut counts.starting,
        NodeState::Unready => &mut counts.unready,
        NodeState::Suspended | NodeState::Parked => &mut counts.suspended,
        NodeState::Draining | NodeState::Doomed | NodeState::Gone => &mut counts.deleting,
    } += 1;
    let waiting = matches!(state, NodeState::Starting | NodeState::Unready);
    counts.lacking_gpus += u32::from(lacks_gpus && waiting);
    counts.stopped += u32::from(stopped && state == NodeState::Unready);
}
