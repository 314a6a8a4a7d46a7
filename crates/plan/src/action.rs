//! What the planner asks the engine to do, and how each action ended.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use windlass_model::{
    CloudError, GroupId, Instance, Node, ObjectKey, OrderedMap, Pod, PodKey, Protections, Sym,
};

use crate::{Cause, Failure, Headroom, Limit, Swap, Utilization};

#[derive(Clone, Debug)]
pub enum Action {
    Grow(Growth),
    /// Take back desired capacity that the cloud did not launch.
    Withdraw(GroupId),
    RemoveNode(Removal),
    /// Cancel the drain of this node, for the sake of this pending pod.
    GiveWay {
        node: Sym,
        pod: PodKey,
    },
    /// Tell the drain of this interrupted node that its pods have Ready nodes to go to.
    RoomReady(Sym),
    /// Let the termination of an instance go on that our lifecycle hook holds.
    CompleteHook {
        group: GroupId,
        instance: Sym,
    },
    /// End an instance that has no Node.
    RemoveInstance(InstanceRemoval),
    /// Take a leftover deletion taint and our cordon off a node, and undo the surges of its pods.
    Restore(Arc<Node>),
    SoftTaint {
        node: Arc<Node>,
        on: bool,
    },
    /// Keep a new node closed to pods, or open it.
    Hold {
        node: Arc<Node>,
        on: bool,
    },
    /// Set or clear the nominated node of each pod, unless it has changed since the plan.
    Nominate(Vec<(Arc<Pod>, Option<Sym>)>),
    /// Lift the diversion taint that a drain has left on a node.
    EndDiversion(Arc<Node>),
}

/// Names one request for nodes, and is not used again after a restart.
pub type LaunchId = u64;
/// Names one removal or swap in the same way.
pub type DisruptionId = u64;

/// What the log, Events, the history and the dashboard call a launch or a disruption.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Id {
    #[display("launch-{_0}")]
    Launch(LaunchId),
    #[display("disruption-{_0}")]
    Disruption(DisruptionId),
}

impl Id {
    /// What has not begun has the number zero, and so no name.
    pub fn begun(self) -> Option<Self> {
        (!matches!(self, Self::Launch(0) | Self::Disruption(0))).then_some(self)
    }
}

#[derive(Clone, Debug)]
pub struct Growth {
    /// Zero in a dry run, where nothing is launched.
    pub launch: LaunchId,
    pub group: GroupId,
    pub from: u32,
    pub to: u32,
    pub max: u32,
    /// The zones that the new nodes should stay out of, where the cloud lets us choose.
    pub skip_zones: Vec<Sym>,
    /// The zone of each new node, sorted, if the group lets us choose.
    pub zones: Vec<Sym>,
    /// An earlier launch for the same demand has failed, so this one is no sign of more demand.
    pub is_retry: bool,
    pub motive: Motive,
    /// The pods planned onto the new nodes.
    pub pods: Vec<Arc<Pod>>,
    /// The CapacityBuffers and the learned headroom that get room on them.
    pub buffers: Vec<Headroom>,
    /// The ProvisioningRequests that do.
    pub requests: Vec<ObjectKey>,
    /// Some are for pods that start together, so a part of them is of no use.
    pub is_all_or_nothing: bool,
    pub machine: NodeType,
    pub gpu: Option<Gpu>,
}

/// The kind of node that a group adds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeType {
    /// Its instance type, if the group has only one.
    pub kind: Option<Sym>,
    pub cores: i64,
    pub dra_drivers: Vec<Sym>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Motive {
    PendingPods,
    /// Only an estimate or a learned taint keeps the pods out, so one node is launched to find out.
    Learn,
    BelowMinimum,
    /// The nodes take the place of others.
    Replacement,
    /// No pending pod needs the nodes, only headroom.
    Buffers,
    /// No pending pod needs the nodes, but a ProvisioningRequest does.
    Requests,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gpu {
    pub resource: Sym,
    /// The value of the provider's GPU label.
    pub model: Option<Sym>,
}

#[derive(Clone, Debug)]
pub struct Removal {
    /// Zero in a dry run, where nothing begins.
    pub disruption: DisruptionId,
    pub node: Arc<Node>,
    pub group: GroupId,
    pub instance: Sym,
    pub reason: DisruptionReason,
    pub utilization: Utilization,
    pub unneeded_for: Duration,
    /// The pods to evict, largest first, each of which fits elsewhere. None for an empty node.
    pub pods: Vec<Arc<Pod>>,
    /// Pods that need no new home, and are evicted because a budget or a Job has a say in it.
    pub expendable: Vec<Arc<Pod>>,
    /// Terminating pods that have had their time, and are not waited for.
    pub overdue: Vec<Arc<Pod>>,
    pub protections: Protections,
    /// Every node of its zero-or-max group, itself too, as they go all or none. Otherwise empty.
    pub together: Arc<[Sym]>,
    /// An earlier process began it.
    pub resumed: bool,
    /// The swap that it is part of.
    pub swap: Option<Arc<Swap>>,
    /// Why it goes, unless that is for being unneeded or dear.
    pub cause: Option<Cause>,
    pub forced: Option<Force>,
    pub ending: Ending,
    pub route: Route,
    pub gpu: Option<Gpu>,
}

/// Where the pods of a drain should go. It is empty if they are left to the scheduler.
#[derive(Clone, Debug, Default)]
pub struct Route {
    pub homes: OrderedMap<PodKey, Sym>,
    /// Every node that could take one of the pods, their homes included.
    pub rivals: Vec<Arc<Node>>,
}

/// Why the drain rules do not hold for a drain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Force {
    /// The cloud takes the instance in this time. Every pod is asked to leave before then, but the
    /// instance is not ended under a pod that is still running.
    Interruption(Duration),
    /// The node is down, and its pods are lost already.
    Dead,
    /// A pod has held the node for `--node-drain-deadline`. What cannot be evicted goes with it.
    Deadline,
}

/// What is done with the instance of a drained node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It is ended, and the group shrinks. At the group's minimum it stays.
    Shrink,
    /// The same, but at the minimum the cloud starts another in its place.
    ShrinkOrReplace,
    /// It is ended, and the cloud starts another in its place.
    Replace,
    /// Its group is ending it already.
    LeftToCloud,
}

/// Why a node is taken out of service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DisruptionReason {
    Empty,
    /// It is under its threshold, and its pods fit on other nodes.
    Underutilized,
    Unready,
    /// It goes as part of a [`Swap`](crate::Swap), however busy it is.
    Cheaper,
    Outdated,
    Expired,
    Unhealthy,
    Interrupted,
}

impl DisruptionReason {
    pub const ALL: [Self; 8] = [
        Self::Empty,
        Self::Underutilized,
        Self::Unready,
        Self::Cheaper,
        Self::Outdated,
        Self::Expired,
        Self::Unhealthy,
        Self::Interrupted,
    ];

    /// Whether it could as well wait, and so is limited by budgets.
    pub fn is_voluntary(self) -> bool {
        !matches!(self, Self::Unready | Self::Unhealthy | Self::Interrupted)
    }

    /// Its name in flags, JSON and metrics.
    pub fn code(self) -> &'static str {
        match self {
            Self::Empty => "empty",
            Self::Underutilized => "underutilized",
            Self::Unready => "unready",
            Self::Cheaper => "cheaper",
            Self::Outdated => "outdated",
            Self::Expired => "expired",
            Self::Unhealthy => "unhealthy",
            Self::Interrupted => "interrupted",
        }
    }
}

impl Removal {
    pub fn evictions(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.iter().chain(&self.expendable)
    }

    /// Why the node goes, in words that follow its name.
    pub fn why(&self) -> String {
        match (&self.cause, &self.swap) {
            (Some(cause), _) => cause.to_string(),
            (None, Some(swap)) if swap.preferred => {
                "it is replaced by a group of higher priority".into()
            }
            (None, Some(swap)) => format!("it is replaced to save {}", swap.saving()),
            (None, None) if self.is_unready() => "it is unready and unneeded".into(),
            (None, None) if self.pods.is_empty() => "no pod needs it".into(),
            (None, None) => format!("{}, and its pods can run elsewhere", self.utilization),
        }
    }

    /// No kubelet will confirm that its pods have stopped.
    pub fn is_unready(&self) -> bool {
        self.reason == DisruptionReason::Unready
    }
}

#[derive(Clone, Debug)]
pub struct InstanceRemoval {
    pub group: GroupId,
    pub instance: Instance,
    pub cause: InstanceRemovalCause,
    /// Remove it even at the group's minimum size, and let the cloud replace it.
    pub force: bool,
}

/// Why an instance that has no Node is ended.
#[derive(Clone, Debug, PartialEq, derive_more::Display)]
pub enum InstanceRemovalCause {
    #[display("it failed to start: {_0}")]
    Failed(CloudError),
    #[display("it did not register as a Node in time")]
    Unregistered,
    #[display("the instances before it died before they joined")]
    KeepsDying,
    #[display("it came late, and passes the limit of {_0}")]
    OverLimit(Limit),
    #[display("the group started it in place of an interrupted one, whose pods have room already")]
    Surplus,
}

/// How an action ended.
#[derive(Clone, Debug)]
pub enum Outcome {
    Grown {
        group: GroupId,
        launch: LaunchId,
    },
    /// The nodes between these sizes were not bought. Without a failure, the group is not to blame.
    NotGrown {
        group: GroupId,
        launch: LaunchId,
        from: u32,
        to: u32,
        failure: Option<Failure>,
        /// The zones that the failure is confined to, if it is.
        zones: Vec<Sym>,
    },
    WithdrawalEnded(GroupId),
    Nominated {
        denied: bool,
    },
    InstanceRemovalEnded {
        group: GroupId,
        instance: Sym,
    },
    RemovalEnded {
        node: Arc<Node>,
        end: RemovalEnd,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum RemovalEnd {
    Removed,
    /// Something changed, and no harm was done.
    CalledOff(String),
    Failed(String),
    /// The cloud did not say whether it is ending the instance.
    Unanswered(String),
}
