//! Why a node stays.

use std::{fmt, time::Duration};

use windlass_fit::Refusal;
use windlass_model::{
    DoNotDisrupt, GoDuration, ObjectKey, Owner, PodKey, Resource, Sym, Unevaluated, names,
};

use crate::{Halt, Limit, NodeVerdict, RepairBrake, counted};

/// Requests over allocatable, for the resource that decides.
#[derive(Clone, Debug, PartialEq)]
pub struct Utilization {
    pub resource: Resource,
    pub ratio: f64,
}

/// Why a node is not a candidate for removal.
#[derive(Clone, Debug, PartialEq)]
pub enum UnremovableReason {
    Unmanaged,
    ScaleDownOff,
    Halted(Halt),
    Annotated,
    DoNotDisrupt,
    Protected,
    Starting(StartupWait),
    /// For how long, if its Ready condition says.
    Unready(Option<Duration>),
    Suspended,
    UnreadyKept,
    /// Its group's instances are being replaced.
    Surge,
    /// A zonal shift has moved traffic away from this zone, so its nodes only look idle.
    ZonalShift(Sym),
    Braked(RepairBrake),
    Busy {
        utilization: Utilization,
        threshold: f64,
    },
    AtMinimum(u32),
    ClusterFloor(Limit),
    /// A pending pod is expected to land on it.
    Awaited(PodKey),
    Blocked {
        pod: PodKey,
        blocker: Blocker,
    },
    /// With the nearest miss among the other nodes, if there are any.
    NoRoom {
        pod: PodKey,
        nearest: Option<(Sym, Box<Refusal>)>,
    },
    /// The pod would only just fit, and moving its like has led to a scale-up before.
    NoMargin(PodKey),
    /// The scheduler has lately left pods like this one pending where they seemed to fit.
    RoomRefused(PodKey),
    /// The pod must share a node with another, which might land where only that one fits.
    Parted {
        pod: PodKey,
        beside: PodKey,
    },
    /// This CapacityBuffer would lose room.
    Buffer(ObjectKey),
    RemovalFailed(String),
    /// It takes the place of other nodes.
    Replacing,
    /// It is drained once the nodes that take its place are Ready, and its turn has come.
    BeingReplaced,
    /// The pass reached its time limit first.
    Deferred,
}

/// What a starting node has yet to do.
#[derive(Clone, Debug, PartialEq)]
pub enum StartupWait {
    Ready,
    Network,
    DiskSpace,
    Taint(Sym),
    Device(Resource),
    /// Some device that its group's other nodes have.
    Devices,
}

impl UnremovableReason {
    /// Whether this keeps a node that might otherwise go, and is for an operator to lift.
    pub fn blocks_a_saving(&self) -> bool {
        self.is_lack_of_room()
            || matches!(
                self,
                Self::Annotated
                    | Self::DoNotDisrupt
                    | Self::Protected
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
#[derive(Clone, Debug, PartialEq)]
pub enum Blocker {
    Unevaluated(Unevaluated),
    OwnerMissing(Owner),
    TooFewReplicas {
        replicas: u32,
        least: u32,
    },
    NoController,
    CustomController(Sym),
    SystemPod,
    NotSafeToEvict,
    DoNotDisrupt(DoNotDisrupt),
    LocalStorage(Sym),
    /// Nothing would keep its replacement from landing on the node that is being drained.
    WouldReturn,
    Pdb(ObjectKey),
    /// The eviction API refuses a pod that more than one budget covers.
    SeveralBudgets,
    /// Evicting it would fail this Job, or might.
    Job {
        job: Sym,
        risk: JobRisk,
    },
    /// It asks to be moved without downtime, and that cannot be done.
    CannotSurge(SurgeObstacle),
}

/// Why a second copy of a pod cannot be started beside it.
#[derive(Clone, Debug, PartialEq)]
pub enum SurgeObstacle {
    NoDeployment,
    /// This PVC can be mounted on one node only.
    Volume(Sym),
    Recreate,
    /// This Service would stop sending traffic to the old pod.
    ServiceSelectsHash(String),
    Forbidden(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobRisk {
    /// The Job was not found, or not understood.
    Unknown,
    BackoffLimit {
        limit: u32,
        failures: u32,
        evictions: u32,
    },
    /// The pod's index has used up this `backoffLimitPerIndex`.
    IndexLimit(u32),
    /// The Job or the pod's index has failed before, and keeps half its limit for itself.
    Reserve {
        limit: u32,
        failures: u32,
        per_index: bool,
    },
    /// A `FailJob` or `FailIndex` rule could match.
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
        }
    }
}

/// What an unneeded node waits for.
#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    Timer {
        left: Duration,
        unready: bool,
    },
    Cooldown {
        after: Cooldown,
        left: Duration,
    },
    Paused,
    StaleWatches,
    StaleCloud,
    HourlyCap(u32),
    /// This `--disruption-budget` allows no more.
    Budget(String),
    Parallelism,
    /// Other drains have spoken for what this budget allows.
    Pdb(ObjectKey),
    /// This pod's Job cannot lose it on top of those that go with other nodes.
    Job(PodKey),
    /// Its pods do not fit beside those of the nodes that go now.
    Room,
    /// A pod that is terminating, or that may only be left to complete.
    Pod(PodKey),
    /// Its group shrinks only as a whole.
    WholeGroup,
    /// Nothing else holds it.
    DryRun,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

impl fmt::Display for UnremovableReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unmanaged => f.write_str("it is in no managed group"),
            Self::ScaleDownOff => f.write_str("--scale-down-enabled is off"),
            Self::Halted(halt) => halt.fmt(f),
            Self::Annotated => write!(f, "it is annotated {}", names::SCALE_DOWN_DISABLED),
            Self::DoNotDisrupt => write!(f, "it is annotated {}", names::DO_NOT_DISRUPT),
            Self::Protected => f.write_str("its instance is protected from scale-in"),
            Self::Starting(wait) => write!(f, "it is still starting, and waits for {wait}"),
            Self::Unready(None) => f.write_str("it is unready"),
            Self::Unready(Some(time)) => {
                write!(f, "it has been unready for {}", GoDuration::rounded(*time))
            }
            Self::Suspended => f.write_str("it is suspended"),
            Self::UnreadyKept => {
                f.write_str("it is unready, and --scale-down-unready-enabled is off")
            }
            Self::Surge => f.write_str("its group's instances are being replaced"),
            Self::ZonalShift(zone) => write!(f, "a zonal shift has moved away from {zone}"),
            Self::Braked(brake) => brake.fmt(f),
            Self::Busy { threshold: ..=0.0, .. } => {
                f.write_str("it is not empty, and a threshold of 0 removes only empty nodes")
            }
            Self::Busy { utilization, threshold } => {
                write!(f, "{utilization}, over the threshold of {:.0}%", threshold * 100.0)
            }
            Self::AtMinimum(min) => write!(f, "its group would fall under its minimum of {min}"),
            Self::ClusterFloor(limit) => write!(f, "the cluster would fall under {limit}"),
            Self::Awaited(pod) => write!(f, "pending pod {pod} is expected to land on it"),
            Self::Blocked { pod, blocker } => write!(f, "pod {pod} {blocker}"),
            Self::NoRoom { pod, nearest: None } => {
                write!(f, "pod {pod} has no other node to go to")
            }
            Self::NoRoom { pod, nearest: Some((node, refusal)) } => {
                write!(f, "pod {pod} fits no other node (on {node}: {refusal})")
            }
            Self::NoMargin(pod) => write!(
                f,
                "pod {pod} would only just fit elsewhere, and moving its like has led to a scale-up"
            ),
            Self::RoomRefused(pod) => write!(
                f,
                "the scheduler has lately left pods like {pod} pending where they seemed to fit"
            ),
            Self::Parted { pod, beside } => write!(
                f,
                "pod {pod} must share a node with {beside}, which might land where both do not fit"
            ),
            Self::Buffer(buffer) => write!(f, "CapacityBuffer {buffer} needs the room"),
            Self::RemovalFailed(why) => write!(f, "the last removal failed: {why}"),
            Self::Replacing => f.write_str("it was started to replace other nodes"),
            Self::BeingReplaced => f.write_str(
                "it is being replaced, and is drained once there is room and its turn comes",
            ),
            Self::Deferred => f.write_str("planning reached its time limit; a later pass tries it"),
        }
    }
}

impl fmt::Display for StartupWait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ready => f.write_str("its kubelet to report Ready"),
            Self::Network => f.write_str("its NetworkUnavailable condition to clear"),
            Self::DiskSpace => f.write_str("its DiskPressure condition to clear"),
            Self::Taint(key) => write!(f, "the taint {key} to go"),
            Self::Device(resource) => write!(f, "its device plugin to advertise {resource}"),
            Self::Devices => f.write_str("its device plugins"),
        }
    }
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unevaluated(what) => write!(f, "has {what}, which windlass cannot evaluate"),
            Self::OwnerMissing(owner) => {
                write!(f, "belongs to {} {}, which does not exist", owner.kind, owner.name)
            }
            Self::TooFewReplicas { replicas, least } => {
                write!(f, "is one of {replicas} replicas, under --min-replica-count={least}")
            }
            Self::NoController => f.write_str("has no controller to recreate it"),
            Self::CustomController(kind) => {
                write!(f, "belongs to a {kind} (--skip-nodes-with-custom-controller-pods)")
            }
            Self::SystemPod => f.write_str(
                "is in kube-system and has no disruption budget (--skip-nodes-with-system-pods)",
            ),
            Self::NotSafeToEvict => f.write_str("is annotated safe-to-evict: \"false\""),
            Self::DoNotDisrupt(DoNotDisrupt::Always) => {
                write!(f, "is annotated {}", names::DO_NOT_DISRUPT)
            }
            Self::DoNotDisrupt(DoNotDisrupt::For(time)) => {
                write!(
                    f,
                    "is annotated {} for its first {}",
                    names::DO_NOT_DISRUPT,
                    GoDuration(*time)
                )
            }
            Self::Job { job, risk } => write!(f, "belongs to Job {job}, {risk}"),
            Self::LocalStorage(volume) => {
                write!(f, "has the local volume {volume} (--skip-nodes-with-local-storage)")
            }
            Self::Pdb(pdb) => {
                write!(f, "is under budget {pdb}, which allows no disruption")
            }
            Self::CannotSurge(why) => write!(f, "has {}, and cannot surge: {why}", names::SURGE),
            Self::WouldReturn => {
                f.write_str("tolerates every taint, so it might come straight back")
            }
            Self::SeveralBudgets => {
                f.write_str("is under several disruption budgets, so it cannot be evicted")
            }
        }
    }
}

impl fmt::Display for SurgeObstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoDeployment => f.write_str("it does not belong to a Deployment"),
            Self::Volume(pvc) => write!(f, "its PVC {pvc} can be used on only one node at a time"),
            Self::Recreate => f.write_str("its Deployment's strategy is Recreate"),
            Self::ServiceSelectsHash(service) => {
                write!(f, "Service {service} selects it by pod-template-hash")
            }
            Self::Forbidden(error) => {
                write!(f, "windlass needs the permissions of the chart value rbac.surge ({error})")
            }
        }
    }
}

impl fmt::Display for JobRisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Unknown => f.write_str("which cannot be read, so an eviction might fail it"),
            Self::BackoffLimit { limit, failures, evictions } => write!(
                f,
                "which {} would fail: its backoffLimit is {limit}, with {failures} used",
                counted(evictions, "eviction")
            ),
            Self::IndexLimit(limit) => write!(
                f,
                "which an eviction would fail: the pod's index has reached its \
                 backoffLimitPerIndex of {limit}"
            ),
            Self::Reserve { limit, failures, per_index } => write!(
                f,
                "which keeps half its retries for failures of its own: its backoffLimit{} is \
                 {limit}, with {failures} used",
                if per_index { "PerIndex" } else { "" }
            ),
            Self::Policy => f.write_str("which an eviction could fail by its podFailurePolicy"),
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Timer { left, unready } => write!(
                f,
                "--scale-down-{}-time ends in {}",
                if *unready { "unready" } else { "unneeded" },
                GoDuration::rounded(*left)
            ),
            Self::Cooldown { after, left } => {
                let after = match after {
                    Cooldown::Add => "add",
                    Cooldown::Delete => "delete",
                    Cooldown::Failure => "failure",
                };
                write!(f, "--scale-down-delay-after-{after} ends in {}", GoDuration::rounded(*left))
            }
            Self::Paused => write!(f, "scale-down is paused by the {} annotation", names::PAUSE),
            Self::StaleWatches => f.write_str("the view of the cluster is not current"),
            Self::StaleCloud => f.write_str("its group has not been read from the cloud lately"),
            Self::HourlyCap(cap) => write!(f, "--max-removals-per-hour={cap} is used up"),
            Self::Budget(budget) => write!(f, "--disruption-budget={budget:?} allows no more now"),
            Self::Parallelism => f.write_str("other removals go first"),
            Self::Pdb(pdb) => write!(f, "another drain is using budget {pdb}"),
            Self::Job(pod) => {
                write!(f, "evicting pod {pod} as well as those of other nodes would fail its Job")
            }
            Self::Room => {
                f.write_str("its pods find no room while other removals or new nodes go first")
            }
            Self::Pod(pod) => write!(f, "pod {pod} has yet to finish"),
            Self::WholeGroup => f.write_str("its group shrinks only as a whole"),
            Self::DryRun => f.write_str("it would be removed now, but this is a dry run"),
        }
    }
}
