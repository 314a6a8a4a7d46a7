//! Why a node stays.

use std::{fmt, time::Duration};

use windlass_fit::Refusal;
use windlass_model::{
    DoNotDisrupt, GoDuration, ObjectKey, Owner, PodKey, Resource, Sym, Unevaluated, names,
};

use crate::{Halt, Headroom, Limit, NodeVerdict, RepairBrake, counted};

/// Requests over allocatable, for the resource that decides.
#[derive(Clone, Debug, PartialEq)]
pub struct Utilization {
    pub resource: Resource,
    pub ratio: f64,
}

/// Why a node is not a candidate for removal.
#[derive(Clone, Debug, PartialEq, derive_more::Display)]
pub enum UnremovableReason {
    #[display("it is in no managed group")]
    Unmanaged,
    #[display("--scale-down-enabled is off")]
    ScaleDownOff,
    #[display("{_0}")]
    Halted(Halt),
    #[display("it is annotated {}", names::SCALE_DOWN_DISABLED)]
    Annotated,
    #[display("it is annotated {}", names::DO_NOT_DISRUPT)]
    DoNotDisrupt,
    #[display("its instance is protected from scale-in")]
    Protected,
    /// The provider cannot take this one instance out of its group for now, for this reason.
    #[display("{_0}")]
    GroupHeld(Sym),
    #[display("its machine is parked")]
    Parked,
    #[display("it is still starting, and waits for {_0}")]
    Starting(StartupWait),
    /// For how long, if its Ready condition says.
    #[display("it {}", match _0 {
        Some(time) => format!("has been unready for {}", GoDuration::rounded(*time)),
        None => "is unready".into(),
    })]
    Unready(Option<Duration>),
    #[display("it is suspended")]
    Suspended,
    #[display("it is unready, and --scale-down-unready-enabled is off")]
    UnreadyKept,
    /// Its group's instances are being replaced.
    #[display("its group's instances are being replaced")]
    Surge,
    /// A zonal shift has moved traffic away from this zone, so its nodes only look idle.
    #[display("a zonal shift has moved away from {_0}")]
    ZonalShift(Sym),
    #[display("{_0}")]
    Braked(RepairBrake),
    #[display("{}", match threshold {
        ..=0.0 => "it is not empty, and a threshold of 0 removes only empty nodes".into(),
        _ => format!("{utilization}, over the threshold of {:.0}%", threshold * 100.0),
    })]
    Busy { utilization: Utilization, threshold: f64 },
    #[display("its group would fall under its minimum of {_0}")]
    AtMinimum(u32),
    #[display("a commitment in the price file pays for it, so draining it would save nothing")]
    PaidFor,
    #[display("the cluster would fall under {_0}")]
    ClusterFloor(Limit),
    /// A pending pod is expected to land on it.
    #[display("pending pod {_0} is expected to land on it")]
    Awaited(PodKey),
    #[display("pod {pod} {blocker}")]
    Blocked { pod: PodKey, blocker: Blocker },
    /// With the nearest miss among the other nodes, if there are any.
    #[display("pod {pod} {}", match nearest {
        Some((node, refusal)) => format!("fits no other node (on {node}: {refusal})"),
        None => "has no other node to go to".into(),
    })]
    NoRoom { pod: PodKey, nearest: Option<(Sym, Box<Refusal>)> },
    /// The pod would only just fit, and moving its like has led to a scale-up before.
    #[display("pod {_0} would only just fit elsewhere, and moving its like has led to a scale-up")]
    NoMargin(PodKey),
    /// The scheduler has lately left pods like this one pending where they seemed to fit.
    #[display("the scheduler has lately left pods like {_0} pending where they seemed to fit")]
    RoomRefused(PodKey),
    /// The pod must share a node with another, which might land where only that one fits.
    #[display("pod {pod} must share a node with {beside}, which might land where both do not fit")]
    Parted { pod: PodKey, beside: PodKey },
    #[display("{_0} needs the room")]
    Buffer(Headroom),
    #[display("ProvisioningRequest {_0} has booked room on it")]
    Booked(ObjectKey),
    #[display("the last removal failed: {_0}")]
    RemovalFailed(String),
    /// It takes the place of other nodes.
    #[display("it was started to replace other nodes")]
    Replacing,
    /// It is drained once the nodes that take its place are Ready, and its turn has come.
    #[display("it is being replaced, and is drained once there is room and its turn comes")]
    BeingReplaced,
    /// The pass reached its time limit first.
    #[display("planning reached its time limit; a later pass tries it")]
    Deferred,
}

/// What a starting node has yet to do.
#[derive(Clone, Debug, PartialEq, derive_more::Display)]
pub enum StartupWait {
    #[display("its kubelet to report Ready")]
    Ready,
    #[display("its NetworkUnavailable condition to clear")]
    Network,
    #[display("its DiskPressure condition to clear")]
    DiskSpace,
    #[display("the taint {_0} to go")]
    Taint(Sym),
    #[display("its device plugin to advertise {_0}")]
    Device(Resource),
    #[display("the DRA driver {_0} to publish its ResourceSlices")]
    Driver(Sym),
    /// Some device that its group's other nodes have.
    #[display("its device plugins")]
    Devices,
}

impl UnremovableReason {
    /// For a protected instance of this group.
    pub fn protected_in(group: &windlass_model::Group) -> Self {
        group.lifecycle.hold.clone().map_or(Self::Protected, Self::GroupHeld)
    }

    /// Whether this keeps a node that might otherwise go, and is for an operator to lift.
    pub fn blocks_a_saving(&self) -> bool {
        self.is_lack_of_room()
            || matches!(
                self,
                Self::Annotated
                    | Self::DoNotDisrupt
                    | Self::Protected
                    | Self::GroupHeld(_)
                    | Self::UnreadyKept
                    | Self::AtMinimum(_)
                    | Self::ClusterFloor(_)
                    | Self::Blocked { .. }
                    | Self::RoomRefused(_)
                    | Self::RemovalFailed(_)
            )
    }

    pub fn is_lack_of_room(&self) -> bool {
        matches!(self, Self::NoRoom { .. } | Self::NoMargin(_) | Self::Parted { .. })
    }
}

/// Why a pod holds its node.
#[derive(Clone, Debug, PartialEq, derive_more::Display)]
pub enum Blocker {
    #[display("has {_0}, which windlass cannot evaluate")]
    Unevaluated(Unevaluated),
    #[display("belongs to {} {}, which does not exist", _0.kind, _0.name)]
    OwnerMissing(Owner),
    #[display("is one of {replicas} replicas, under --min-replica-count={least}")]
    TooFewReplicas { replicas: u32, least: u32 },
    #[display("has no controller to recreate it")]
    NoController,
    #[display("belongs to a {_0} (--skip-nodes-with-custom-controller-pods)")]
    CustomController(Sym),
    #[display("is in kube-system and has no disruption budget (--skip-nodes-with-system-pods)")]
    SystemPod,
    #[display("is annotated safe-to-evict: \"false\"")]
    NotSafeToEvict,
    #[display("is annotated {}{}", names::DO_NOT_DISRUPT, match _0 {
        DoNotDisrupt::For(time) => format!(" for its first {}", GoDuration(*time)),
        DoNotDisrupt::Always => String::new(),
    })]
    DoNotDisrupt(DoNotDisrupt),
    #[display("has the local volume {_0} (--skip-nodes-with-local-storage)")]
    LocalStorage(Sym),
    /// Nothing would keep its replacement from landing on the node that is being drained.
    #[display("tolerates every taint, so it might come straight back")]
    WouldReturn,
    #[display("is under budget {_0}, which allows no disruption")]
    Pdb(ObjectKey),
    /// The eviction API refuses a pod that more than one budget covers.
    #[display("is under several disruption budgets, so it cannot be evicted")]
    SeveralBudgets,
    /// Evicting it would fail this Job, or might.
    #[display("belongs to Job {job}, {risk}")]
    Job { job: Sym, risk: JobRisk },
    /// It asks to be moved without downtime, and that cannot be done.
    #[display("has {}, and cannot surge: {_0}", names::SURGE)]
    CannotSurge(SurgeObstacle),
    #[display("is in the gang {_0}, which cannot do without it")]
    Gang(Sym),
    #[display(
        "has the ResourceClaim {_0}, which ties its replacement to this node while a budget or a \
         surge keeps an old pod there"
    )]
    SharedClaim(Sym),
}

/// Why a second copy of a pod cannot be started beside it.
#[derive(Clone, Debug, PartialEq, derive_more::Display)]
pub enum SurgeObstacle {
    #[display("it does not belong to a Deployment")]
    NoDeployment,
    /// This PVC can be mounted on one node only.
    #[display("its PVC {_0} can be used on only one node at a time")]
    Volume(Sym),
    #[display("its Deployment's strategy is Recreate")]
    Recreate,
    /// This Service would stop sending traffic to the old pod.
    #[display("Service {_0} selects it by pod-template-hash")]
    ServiceSelectsHash(String),
    #[display("windlass needs the permissions of the chart value rbac.surge ({_0})")]
    Forbidden(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
pub enum JobRisk {
    /// The Job was not found, or not understood.
    #[display("which cannot be read, so an eviction might fail it")]
    Unknown,
    #[display(
        "which {} would fail: its backoffLimit is {limit}, with {failures} used",
        counted(*evictions, "eviction")
    )]
    BackoffLimit { limit: u32, failures: u32, evictions: u32 },
    /// The pod's index has used up this `backoffLimitPerIndex`.
    #[display(
        "which an eviction would fail: the pod's index has reached its backoffLimitPerIndex of {_0}"
    )]
    IndexLimit(u32),
    /// The Job or the pod's index has failed before, and keeps half its limit for itself.
    #[display(
        "which keeps half its retries for failures of its own: its backoffLimit{} is {limit}, \
         with {failures} used",
        if *per_index { "PerIndex" } else { "" }
    )]
    Reserve { limit: u32, failures: u32, per_index: bool },
    /// A `FailJob` or `FailIndex` rule could match.
    #[display("which an eviction could fail by its podFailurePolicy")]
    Policy,
}

impl Blocker {
    /// Its name in JSON and in metrics.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Unevaluated(_) => "unevaluated",
            Self::OwnerMissing(_) => "owner_missing",
            Self::TooFewReplicas { .. } => "too_few_replicas",
            Self::NoController => "no_controller",
            Self::CustomController(_) => "custom_controller",
            Self::SystemPod => "system_pod",
            Self::NotSafeToEvict => "not_safe_to_evict",
            Self::DoNotDisrupt(_) => "do_not_disrupt",
            Self::LocalStorage(_) => "local_storage",
            Self::WouldReturn => "would_return",
            Self::Pdb(_) => "budget",
            Self::SeveralBudgets => "several_budgets",
            Self::Job { .. } => "job_would_fail",
            Self::CannotSurge(_) => "cannot_surge",
            Self::Gang(_) => "gang",
            Self::SharedClaim(_) => "shared_claim",
        }
    }
}

/// What an unneeded node waits for.
#[derive(Clone, Debug, PartialEq, derive_more::Display)]
pub enum Wait {
    #[display(
        "--scale-down-{}-time ends in {}",
        if *unready { "unready" } else { "unneeded" }, GoDuration::rounded(*left)
    )]
    Timer { left: Duration, unready: bool },
    #[display("--scale-down-delay-after-{after} ends in {}", GoDuration::rounded(*left))]
    Cooldown { after: Cooldown, left: Duration },
    #[display("scale-down is paused by the {} annotation", names::PAUSE)]
    Paused,
    #[display("the view of the cluster is not current")]
    StaleWatches,
    #[display("its group has not been read from the cloud lately")]
    StaleCloud,
    #[display("--max-removals-per-hour={_0} is used up")]
    HourlyCap(u32),
    /// This `--disruption-budget` allows no more.
    #[display("--disruption-budget={_0:?} allows no more now")]
    Budget(String),
    #[display("other removals go first")]
    Parallelism,
    /// Other drains have spoken for what this budget allows.
    #[display("another drain is using budget {_0}")]
    Pdb(ObjectKey),
    /// This pod's Job cannot lose it on top of those that go with other nodes.
    #[display("evicting pod {_0} as well as those of other nodes would fail its Job")]
    Job(PodKey),
    /// Its pods do not fit beside those of the nodes that go now.
    #[display("its pods find no room while other removals or new nodes go first")]
    Room,
    /// A pod that is terminating, or that may only be left to complete.
    #[display("pod {_0} has yet to finish")]
    Pod(PodKey),
    /// Its group shrinks only as a whole.
    #[display("its group shrinks only as a whole")]
    WholeGroup,
    /// Nothing else holds it.
    #[display("it would be removed now, but this is a dry run")]
    DryRun,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
#[display(rename_all = "lowercase")]
pub enum Cooldown {
    Add,
    Delete,
    Failure,
}

impl fmt::Display for NodeVerdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stays(keep) => write!(f, "stays: {keep}"),
            Self::Unneeded { wait, .. } => write!(f, "is unneeded: {wait}"),
            Self::Leaving => f.write_str("is being removed"),
        }
    }
}

impl fmt::Display for Utilization {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0}% of its {} is requested", self.ratio * 100.0, self.resource)
    }
}
