//! What is being done for a pending pod, or why nothing is.

use std::{fmt, sync::Arc, time::Duration};

use windlass_fit::{DeviceProblem, Refusal};
use windlass_model::{Amount, GoDuration, GroupId, Pod, Resource, Scheduling, Sym, Unevaluated};

use crate::{Failure, Limit, Problem};

#[derive(Clone, Debug, PartialEq)]
pub enum PodOutcome {
    /// This pass adds a node for it.
    Bought(GroupId),
    /// It would, but this is a dry run.
    Withheld(GroupId),
    Coming(GroupId),
    /// A node is on its way to show whether the group's real nodes can hold it.
    Learning(GroupId),
    /// There is room for it, or will be once terminating pods have gone.
    Fits(Sym),
    /// We have long seen room for it, and the scheduler has not placed it.
    Stuck {
        node: Sym,
        for_time: Duration,
    },
    Delayed {
        left: Duration,
    },
    Expendable {
        cutoff: i32,
    },
    OtherScheduler,
    Unevaluated(Unevaluated),
    Halted(Halt),
    /// The pass reached its time limit first.
    Deferred,
    /// The gRPC expander has been asked, and has not answered yet.
    AwaitingExpander,
    /// Why each group cannot help, the most useful first. Late in a backlog of very many kinds of
    /// pod, only the first and the last are kept.
    NoGroup(Arc<[GroupVerdict]>),
    /// It has to start together with others, and too few of them exist.
    GangIncomplete {
        gang: Sym,
        pods: u32,
        needs: u32,
    },
    /// It has to start together with others, and only `fitting` would get a node. The verdicts say
    /// why each group takes no more.
    GangTooLarge {
        gang: Sym,
        fitting: u32,
        needs: u32,
        verdicts: Arc<[GroupVerdict]>,
    },
    /// It consumes this ProvisioningRequest, which answers for its room.
    Requested(Sym),
}

#[derive(Clone, Debug, PartialEq)]
pub struct GroupVerdict {
    pub group: GroupId,
    pub obstacle: Obstacle,
}

#[derive(Clone, Debug, PartialEq, derive_more::Display)]
pub enum Obstacle {
    #[display("at its maximum size of {_0}")]
    AtMaximum(u32),
    #[display("growing it would exceed {_0}")]
    ClusterLimit(Limit),
    /// This pass has asked for as many nodes as one may.
    #[display("waits for the next pass (--max-nodes-per-scaleup={_0})")]
    PassLimit(u32),
    #[display("backed off for another {} because {cause}", GoDuration::rounded(*left))]
    Backoff { cause: Failure, left: Duration },
    /// The cloud has not launched what it was already asked for.
    #[display("the cloud has not launched the {_0} it owes")]
    Unmet(u32),
    #[display("unhealthy, with {unready} unready nodes")]
    Unhealthy { unready: u32 },
    #[display("its launches are suspended")]
    LaunchesSuspended,
    #[display("{_0}")]
    Problem(Problem),
    /// Nodes bought for this shape turned Ready and the scheduler refused its pods.
    #[display("the scheduler refused such pods on nodes bought for them")]
    SchedulerRefused,
    /// The pod needs this zone of the group, in which the cloud has lately launched nothing.
    #[display("zone {_0} has had no capacity lately")]
    ZoneFailed(Sym),
    /// The pod needs this zone, and a limit is reached before the cloud would get to it.
    #[display("the cloud fills its emptier zones first, and a limit comes before zone {_0}")]
    ZoneOutOfReach(Sym),
    /// The expander turned down every option.
    #[display("the expander turned it down")]
    Vetoed,
    /// Even an empty new node has too little. `offers` is what DaemonSets leave.
    #[display(
        "wants {} {resource}; a new node offers {} after DaemonSets",
        Amount(resource, *wants), Amount(resource, *offers)
    )]
    TooSmall { resource: Resource, wants: i64, offers: i64 },
    /// How much a new node has is unknown, and this tag would say.
    #[display("how much {resource} a new node has is unknown; set the tag {tag}")]
    Unknown { resource: Resource, tag: String },
    #[display("{_0}")]
    Refused(Refusal),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Halt {
    #[display("everything is paused by the windlass/pause annotation")]
    Paused,
    #[display(
        "the cluster is unhealthy: {unready} of {nodes} nodes are unready \
         (--ok-total-unready-count, --max-total-unready-percentage)"
    )]
    ClusterUnhealthy { unready: u32, nodes: u32 },
    #[display("no node is ready, and --scale-up-from-zero is off")]
    NoReadyNodes,
}

/// Why a plan says nothing of a pod.
#[derive(Clone, Debug, PartialEq, derive_more::Display)]
pub enum NoDemand {
    #[display("it is on node {_0}")]
    Bound(Sym),
    #[display("it is terminating")]
    Terminating,
    #[display("the scheduler is making room for it on {_0}")]
    Nominated(Sym),
    #[display("it belongs to a DaemonSet, and no node is added for those")]
    Daemon,
    #[display("it has scheduling gates")]
    Gated,
    #[display("the scheduler has not marked it unschedulable")]
    NotRefused,
    /// It turned pending after the plan was made.
    #[display("it turned pending after the latest pass")]
    New,
}

impl NoDemand {
    pub fn of(pod: &Pod) -> Self {
        match (&pod.node, &pod.nominated_node, pod.scheduling) {
            _ if pod.termination.is_some() => Self::Terminating,
            (Some(node), ..) => Self::Bound(node.clone()),
            (_, Some(node), _) => Self::Nominated(node.clone()),
            _ if pod.is_daemon() => Self::Daemon,
            (.., Scheduling::Gated) => Self::Gated,
            (.., Scheduling::Unseen | Scheduling::Other) => Self::NotRefused,
            (.., Scheduling::Unschedulable { .. }) => Self::New,
        }
    }
}

impl PodOutcome {
    /// Why each group cannot help, the most useful first.
    pub fn verdicts(&self) -> Option<&Arc<[GroupVerdict]>> {
        match self {
            Self::NoGroup(verdicts) | Self::GangTooLarge { verdicts, .. } => Some(verdicts),
            _ => None,
        }
    }
}

impl Obstacle {
    /// Lower is more useful: a group that would do but for its state comes before a near miss.
    pub fn rank(&self) -> (u8, i64) {
        match self {
            Self::Problem(_) => (3, 0),
            Self::Unknown { .. } => (1, 0),
            Self::TooSmall { wants, offers, .. } => {
                (2, -((*offers as f64 / *wants as f64 * 1e6) as i64))
            }
            // A group that has such devices is nearer than one that has none.
            Self::Refused(Refusal::Devices { problem, .. }) => match problem {
                DeviceProblem::TooFew { suitable, .. } => (2, -i64::from(*suitable) * 1_000_000),
                _ => (2, i64::MIN),
            },
            Self::Refused(refusal) => (4, -(refusal.filter() as i64)),
            _ => (0, 0),
        }
    }
}

/// Groups beyond these are only counted.
const GROUPS_NAMED: usize = 3;

/// With `{:#}` it names only the most useful group.
impl fmt::Display for PodOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bought(group) => write!(f, "a node is being added to {group} for it"),
            Self::Withheld(group) => {
                write!(f, "a node would be added to {group} for it, but this is a dry run")
            }
            Self::Coming(group) => write!(f, "a node of {group} is on its way for it"),
            Self::Learning(group) => {
                write!(f, "only a real node of {group} can show whether it fits; one is on its way")
            }
            Self::Fits(node) => write!(f, "there is room for it on node {node}"),
            Self::Stuck { node, for_time } => write!(
                f,
                "it has fitted node {node} for {} by windlass's checks, yet the scheduler has not \
                 placed it; see its FailedScheduling events",
                GoDuration::rounded(*for_time)
            ),
            Self::Delayed { left } => {
                write!(f, "its scale-up delay ends in {}", GoDuration::rounded(*left))
            }
            Self::Expendable { cutoff } => {
                write!(f, "its priority is under --expendable-pods-priority-cutoff ({cutoff})")
            }
            Self::OtherScheduler => f.write_str("--allowed-scheduler-names omits its scheduler"),
            Self::Unevaluated(what) => write!(f, "windlass cannot evaluate {what}"),
            Self::Halted(halt) => halt.fmt(f),
            Self::AwaitingExpander => f.write_str("waiting for the gRPC expander's answer"),
            Self::Deferred => f.write_str("planning reached its time limit; a later pass goes on"),
            Self::NoGroup(verdicts) => write_verdicts(f, verdicts),
            Self::GangIncomplete { gang, pods, needs } => write!(
                f,
                "{needs} pods of {gang} have to start together, and only {pods} are waiting"
            ),
            Self::GangTooLarge { gang, fitting, needs, verdicts } => {
                write!(
                    f,
                    "{needs} pods of {gang} have to start together, and only {fitting} would get \
                     a node, so none is added; "
                )?;
                write_verdicts(f, verdicts)
            }
            Self::Requested(name) => write!(f, "its room is up to ProvisioningRequest {name}"),
        }
    }
}

fn write_verdicts(f: &mut fmt::Formatter<'_>, verdicts: &[GroupVerdict]) -> fmt::Result {
    if verdicts.is_empty() {
        return f.write_str("no node group was found");
    }
    if verdicts.iter().all(|verdict| matches!(verdict.obstacle, Obstacle::TooSmall { .. })) {
        f.write_str("no group can ever hold it; ")?;
    }
    if f.alternate() {
        return write!(f, "{}: {}", verdicts[0].group, verdicts[0].obstacle);
    }
    for (index, verdict) in verdicts.iter().take(GROUPS_NAMED).enumerate() {
        let separator = if index == 0 { "" } else { "; " };
        write!(f, "{separator}{}: {}", verdict.group, verdict.obstacle)?;
    }
    match verdicts.len().saturating_sub(GROUPS_NAMED) {
        0 => Ok(()),
        more => write!(f, "; and {more} more"),
    }
}
