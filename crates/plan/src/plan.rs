//! What a pass decides: actions, and a reason for everything done or left undone.

use serde::{Deserialize, Serialize};
use std::{sync::Arc, time::Duration};

use windlass_model::{CapacityQuota, CloudError, GroupId, GroupOptions, Node, Pod, Sym};

use crate::{
    Action, BufferReport, Costs, Forecast, Halt, Headroom, LaunchId, LifecycleReport,
    LifecycleWait, NodeCounts, PodOutcome, RequestReport, Swap, SwapEnd, Totals, UnremovableReason,
    Wait,
};

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub actions: Vec<Action>,
    /// In a dry run: what would be done now. Each pass gives it again for as long as that holds.
    pub withheld: Option<Vec<Action>>,
    /// What this pass found out. Each is given once.
    pub notices: Vec<Notice>,
    /// Why nothing is scaled at all.
    pub halt: Option<Halt>,
    /// Why no node is removed anywhere.
    pub removals_wait: Option<Wait>,
    /// Every pending pod, in runs that share an answer.
    pub pods: Vec<PodReport>,
    /// The nodes that are coming or bought now, and that pending pods are planned onto.
    pub layout: Vec<PlannedNode>,
    pub nodes: Vec<NodeReport>,
    /// The nodes that are interrupted, unhealthy, outdated or expired.
    pub lifecycle: Vec<LifecycleReport>,
    pub groups: Vec<GroupReport>,
    /// Oldest first.
    pub buffers: Vec<BufferReport>,
    /// With `--learned-headroom`.
    pub forecast: Option<Forecast>,
    /// The ProvisioningRequests of our classes that are not over, oldest first.
    pub requests: Vec<RequestReport>,
    pub quotas: Vec<QuotaReport>,
    /// All nodes, unmanaged ones included.
    pub counts: NodeCounts,
    pub healthy: bool,
    /// The capacity of the nodes that are not being removed.
    pub totals: Totals,
    pub costs: Costs,
    /// Planning reached its time limit, and the next pass would get further with pending pods.
    pub unfinished: bool,
    /// When the next timer runs out.
    pub wake_in: Option<Duration>,
}

#[derive(Clone, Debug)]
pub enum Notice {
    /// Held nodes are opened, with so many pods nominated to them.
    NodesOpened {
        nodes: u32,
        pods: u32,
    },
    /// The scheduler has bound some pods that we had nominated.
    PodsLanded {
        as_planned: u32,
        elsewhere: u32,
    },
    /// Launches failed in these zones, and the group goes on in its others.
    ZonesFailed {
        launch: LaunchId,
        group: GroupId,
        zones: Vec<Sym>,
        nodes: u32,
        cause: Failure,
        pause: Duration,
    },
    /// Requested nodes will not come, and the group is backed off.
    ScaleUpFailed {
        /// The oldest of ours that is under way. Zero if the request was somebody else's.
        launch: LaunchId,
        group: GroupId,
        nodes: u32,
        cause: Failure,
        backoff: Duration,
    },
    /// Nodes bought for pods like this one turned Ready, and the scheduler still refuses the pods.
    ShapeRefused {
        group: GroupId,
        pod: Arc<Pod>,
        node: Sym,
        pause: Duration,
    },
    /// Room was planned for replicas that their controller has then not made.
    ReplicasNotMade {
        workload: String,
        missing: u32,
        pause: Duration,
    },
    /// A node was bought for the buffer of this name, and turned out not to take its pods.
    RoomUnusable {
        group: GroupId,
        buffer: Headroom,
        node: Sym,
        pause: Duration,
    },
    SwapBegan(Arc<Swap>),
    SwapEnded {
        swap: Arc<Swap>,
        end: SwapEnd,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, derive_more::Display)]
pub enum Failure {
    #[display("the resize failed: {_0}")]
    Request(CloudError),
    /// The cloud took the request and then could not launch.
    #[display("the launch failed: {_0}")]
    Launch(CloudError),
    /// Nodes did not register, or did not turn Ready, in this time.
    #[display("nodes did not join within {}", windlass_model::GoDuration(*_0))]
    TimedOut(Duration),
}

#[derive(Clone, Debug)]
pub struct PodReport {
    /// Never empty, and all of one shape.
    pub pods: Vec<Arc<Pod>>,
    pub answer: PodOutcome,
}

#[derive(Clone, Debug)]
pub struct QuotaReport {
    pub quota: Arc<CapacityQuota>,
    /// For each of its limits, what the registered nodes have.
    pub used: Vec<(Sym, i64)>,
}

#[derive(Clone, Debug)]
pub struct PlannedNode {
    pub group: GroupId,
    /// Each pod stands for so many of its equals.
    pub pods: Vec<(Arc<Pod>, u32)>,
}

#[derive(Clone, Debug)]
pub struct NodeReport {
    pub node: Arc<Node>,
    pub group: Option<GroupId>,
    /// The launch that it came from, while it is new.
    pub launch: Option<LaunchId>,
    pub verdict: NodeVerdict,
}

#[derive(Clone, Debug, PartialEq)]
pub enum NodeVerdict {
    Stays(UnremovableReason),
    /// Its timer is running, or has run out and something else holds it for now.
    Unneeded {
        for_time: Duration,
        wait: Wait,
    },
    Leaving,
}

#[derive(Clone, Debug)]
pub struct GroupReport {
    pub id: GroupId,
    pub min: u32,
    pub max: u32,
    pub desired: u32,
    pub options: GroupOptions,
    pub counts: NodeCounts,
    pub healthy: bool,
    /// Nodes that are wanted and not Ready yet.
    pub coming: u32,
    /// The cloud owes it instances, so its state is worth reading often.
    pub awaits_launch: bool,
    /// Why it is backed off, and for how much longer.
    pub backoff: Option<(Failure, Duration)>,
    pub unneeded: u32,
    /// Its instances that were started from an earlier definition.
    pub outdated: u32,
    /// Pod shapes that are not bought here because the scheduler refused them.
    pub refused_shapes: u32,
    /// Its next node, in its first zone.
    pub template: Option<Arc<Node>>,
    pub problems: Vec<Problem>,
}

/// Something about a group that an operator should fix or know.
#[derive(Clone, Debug, PartialEq)]
pub enum Problem {
    Unreadable(CloudError),
    NoTemplate(String),
    /// Tagged only for these other clusters, and none of its instances is a Node here.
    OtherCluster(Vec<Sym>),
    /// Instances that never registered are left alone, because none of the group's did.
    NoNodeHere {
        instances: u32,
    },
    /// Instances that never registered are left alone, because this Node may be one of them.
    UnmatchedNode {
        instances: u32,
        node: Sym,
        provider_id: Option<Sym>,
    },
    /// The cloud owes so many instances, and the request for them cannot safely be withdrawn.
    RequestStands(u32),
    /// Launches failed in these zones, or went elsewhere although these were emptier.
    SkipsZones(Vec<Sym>),
    ZonalShift(Vec<Sym>),
    /// A brake holds its repairs, or its roll has stopped.
    Lifecycle(Box<LifecycleWait>),
    /// The provider's own warning.
    SetUp(String),
}
