//! What the world records about itself, for the checker.

use std::{ops::Range, sync::Arc, time::Duration};

use windlass_model::{
    CapacityQuota, Group, GroupId, InterruptionKind, Job, Node, NodeMarks, ObjectKey, OwnerKind,
    Pause, Pod, PodGroup, PodKey, ProvisioningRequest, Resources, Sym,
};
use windlass_plan::Cause;

use crate::{FaultKind, PdbSpec};

/// One thing that was so, or was done. No fact holds a judgement of the autoscaler's.
#[derive(Clone, Debug)]
pub enum Fact {
    Node(Arc<Node>),
    NodeGone(Sym),
    Pod {
        pod: Arc<Pod>,
        ready: bool,
    },
    PodGone(PodKey),
    /// How many pods a controller wants. `None` means that it was deleted.
    Controller(OwnerKind, ObjectKey, Option<u32>),
    /// A Job was created or changed. `failed` counts only the failures from before the run.
    Job(ObjectKey, Job),
    /// A running pod of a Job was deleted by another than the Job's controller, or lost its node.
    JobPodLost {
        pod: Arc<Pod>,
        /// It has the condition DisruptionTarget.
        disrupted: bool,
        /// `None` if no kubelet reports one.
        exit_code: Option<i32>,
    },
    /// What a DaemonSet takes of a node.
    Overhead(ObjectKey, Resources),
    Pdb(ObjectKey, Option<PdbSpec>),
    /// All that the CapacityBuffers now ask for.
    Rooms(Vec<Room>),
    /// A ProvisioningRequest was made or changed. It asks for so many of each pod.
    Request(Arc<ProvisioningRequest>, Vec<(Arc<Pod>, u32)>),
    RequestGone(ObjectKey),
    Quota(Sym, Option<Arc<CapacityQuota>>),
    PodGroup(PodGroup),
    /// A DeviceClass serves this extended resource.
    ServedByDra(Sym),
    /// A node's DRA drivers publish so many devices.
    Devices(Sym, usize),
    /// The scheduler has allocated so many to a pod.
    Allocated(PodKey, usize),
    /// A group as it really is.
    Group(Arc<Group>),
    /// The group's nodes are not what its template says.
    Misdescribed(GroupId),
    /// Somebody else changed the group's size or definition.
    Resized(GroupId),
    /// The cloud ended an instance of its own choosing, to get down to the desired size.
    ScaledIn(GroupId, Sym),
    /// The cloud warns that it will take this node in so long.
    Warned {
        node: Sym,
        kind: InterruptionKind,
        notice: Duration,
    },
    OperatorCordoned(Sym, bool),
    /// The operator took the deletion taint off this node.
    TaintLifted(Sym),
    Paused(Pause),
    /// The scheduler would put this waiting pod on a new node of this group.
    CouldRun(Arc<Pod>, GroupId),
    /// The same for a node in another zone, which the cloud reaches with the last of so many.
    CouldRunAfter(Arc<Pod>, GroupId, u32),
    /// Every `CouldRun` of this moment has been recorded.
    Surveyed,

    FaultBegan(FaultKind),
    FaultEnded(FaultKind),
    Started,
    Killed,
    Lease(bool),
    WatchesCurrent(bool),

    /// The API server answered the running autoscaler's read of the stored state, if only with
    /// none.
    StateLoaded,
    LoadFailed,
    SaveSent,
    /// The API server stored the text that was last sent, whatever it told the sender.
    SaveLanded,
    /// A save had no effect, or was not sent for want of the Lease.
    SaveFailed,

    /// The autoscaler asked the cloud about a group, or about all.
    ReadSent(Option<GroupId>),
    /// What it was told, which may be out of date.
    Read(Arc<Group>),
    WriteSent(GroupId, Write),
    /// The cloud is about to carry the write out.
    WriteLanded(GroupId, Write),
    /// The autoscaler had its answer, or stopped waiting for one.
    WriteEnded {
        group: GroupId,
        throttled: bool,
    },
    /// The cloud is about to complete this instance's lifecycle hook at its request.
    HookCompleted(GroupId, Sym),
    /// It read a node's pods from the API server.
    PodsRead(Sym),
    /// It is about to give a node these marks.
    Marked(Sym, NodeMarks),
    EvictionSent(PodKey),
    /// The eviction API is about to delete the pod.
    Evicted(PodKey),
    /// It decided on these grows in one pass.
    Decided(Vec<Grow>),
    /// It said that it would make this swap.
    SwapBegan(Swap),
    /// It said that the swap was done or called off.
    SwapEnded(Swap),
    /// It decided to remove this node as unneeded.
    Removing(Sym),
    /// It decided to drain this node for a swap.
    Replacing(Sym),
    /// It says that the drain which it has just decided on has this cause.
    DrainCause(Sym, Cause),
}

#[derive(Clone, Debug)]
pub struct Grow {
    pub group: GroupId,
    /// Before and after.
    pub sizes: Range<u32>,
    pub for_buffers: bool,
}

/// Nodes that are to be given up for others.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Swap {
    pub old: Vec<Sym>,
    /// How many nodes are to be launched in each group.
    pub new: Vec<(GroupId, u32)>,
    /// Empty nodes that are to be kept.
    pub spare: Vec<Sym>,
    /// `None` if it is for a saving.
    pub cause: Option<Cause>,
}

/// A CapacityBuffer's wish that so many such pods would find a place.
#[derive(Clone, Debug, PartialEq)]
pub struct Room {
    pub buffer: ObjectKey,
    pub pod: Arc<Pod>,
    pub count: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write {
    Grow(u32),
    /// Launches so many instances at once, and raises the desired size by as many.
    Launch {
        count: u32,
        zone: Option<Sym>,
    },
    /// Raises the desired size no further than to the instances that were read.
    Restore(u32),
    Withdraw(u32),
    Remove {
        instance: Sym,
        replace: bool,
    },
}
