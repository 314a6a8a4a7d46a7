//! Why a node has to be replaced, and what that waits for.

use std::{fmt, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use windlass_model::{GoDuration, GroupId, InterruptionKind, Node, Sym};

use crate::{DisruptionReason, Obstacle, UnremovableReason, Wait, counted};

#[derive(Clone, Debug)]
pub struct LifecycleReport {
    pub node: Arc<Node>,
    pub group: Option<GroupId>,
    pub cause: Cause,
    /// How long it has until the cloud takes it, or a pod may hold it no longer.
    pub deadline: Option<Duration>,
    pub wait: LifecycleWait,
}

/// What is the matter with a node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// Another system has given it this taint, label or condition, and drains it.
    Marked(Sym),
    Terminating,
    Notice(InterruptionKind),
    /// Its kubelet does not report Ready.
    Dead,
    /// Its kubelet is up, and it lacks its network, disk space or GPUs, or keeps a start-up taint.
    Unusable,
    /// A monitoring agent has set this condition.
    Fault(Sym),
    Outdated,
    /// A pod of this DaemonSet does not fit on it.
    DaemonSet(String),
    Expired,
}

#[derive(Clone, Debug, PartialEq, derive_more::Display)]
pub enum LifecycleWait {
    /// This flag would have it replaced.
    #[display("it is left alone without {_0}")]
    Off(&'static str),
    /// This other system replaces it.
    #[display("its replacement is left to {_0}")]
    LeftTo(&'static str),
    #[display("it would be replaced now, but this is a dry run")]
    DryRun,
    /// The fault may yet pass.
    #[display("it is replaced in {} unless it recovers", GoDuration::rounded(*_0))]
    Timer(Duration),
    #[display("{_0}")]
    Braked(RepairBrake),
    /// So many of its group's nodes have been repaired lately that more would hardly help.
    #[display("repair is on hold: the group has had {} in six hours", counted(*_0, "repair"))]
    Repeats(u32),
    #[display("{_0}")]
    Held(UnremovableReason),
    #[display("{_0}")]
    Removals(Wait),
    /// It is empty, so scale-down takes it and nothing is launched.
    #[display("it is empty, so scale-down removes it")]
    Unneeded,
    /// The group's first new node has yet to prove itself.
    #[display("the group's first new node has yet to prove itself")]
    Canary,
    /// As many of the group's nodes are being replaced as may be at once.
    #[display("it waits its turn: the group replaces {} at a time", counted(*_0, "node"))]
    Turn(u32),
    /// The roll of its group has stopped, for this reason.
    #[display("the roll has stopped: {_0}")]
    Stopped(String),
    /// The last try was called off for this reason, and the next comes in this time.
    #[display("it is tried again in {}; last time, {_0}", GoDuration::rounded(*_1))]
    Retry(String, Duration),
    /// No node can be added for it, and its pods do not fit on the others.
    #[display("its group cannot add a node for it: {_0}")]
    NoLaunch(Obstacle),
    #[display("its replacement is starting")]
    Launching,
    #[display("it is being drained")]
    Draining,
    /// Whoever marked it or is terminating it moves its pods.
    #[display("its pods get room, and windlass does not drain it")]
    OthersDrain,
    /// Its instance is ending.
    #[display("it is on its way out")]
    Going,
}

/// Too many nodes are unhealthy at once for the fault to be theirs.
#[derive(Clone, Debug, PartialEq)]
pub struct RepairBrake {
    /// Such as `zone eu-west-1a`.
    pub scope: String,
    pub unhealthy: u32,
    pub nodes: u32,
}

impl Cause {
    pub fn reason(&self) -> DisruptionReason {
        match self {
            Self::Marked(_) | Self::Terminating | Self::Notice(_) => DisruptionReason::Interrupted,
            Self::Dead => DisruptionReason::Unready,
            Self::Unusable | Self::Fault(_) => DisruptionReason::Unhealthy,
            Self::Outdated | Self::DaemonSet(_) => DisruptionReason::Outdated,
            Self::Expired => DisruptionReason::Expired,
        }
    }

    /// Its name in JSON and in metrics.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Marked(_) => "marked",
            Self::Terminating => "terminating",
            Self::Notice(InterruptionKind::Rebalance) => "rebalance",
            Self::Notice(InterruptionKind::Maintenance) => "maintenance",
            Self::Notice(InterruptionKind::LifecycleHook) => "lifecycle_hook",
            Self::Notice(InterruptionKind::Reclaim) => "reclaim",
            Self::Notice(InterruptionKind::StateChange) => "state_change",
            Self::Dead => "dead",
            Self::Unusable => "unusable",
            Self::Fault(_) => "condition",
            Self::Outdated => "outdated",
            Self::DaemonSet(_) => "daemon_set",
            Self::Expired => "expired",
        }
    }
}

impl LifecycleWait {
    pub fn fix(&self) -> Option<String> {
        Some(match self {
            Self::Off(flag) => format!("set {flag}"),
            Self::Braked(_) => "look for an outage or a network split; if the nodes are really \
                                broken, raise --repair-max-unhealthy-percentage"
                .into(),
            Self::Repeats(_) => "check the group's image and its monitoring agent".into(),
            Self::Stopped(_) => {
                "mend the group's template, or pause and unpause windlass to try again".into()
            }
            Self::Held(keep) => return keep.fix(),
            Self::Removals(wait) => return wait.fix(),
            Self::NoLaunch(obstacle) => return obstacle.fix(),
            _ => return None,
        })
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Marked(mark) => return write!(f, "it is marked {mark}"),
            Self::Terminating => "its instance is terminating",
            Self::Notice(InterruptionKind::Rebalance) => "it has a rebalance recommendation",
            Self::Notice(InterruptionKind::Maintenance) => "maintenance is scheduled for it",
            Self::Notice(InterruptionKind::LifecycleHook) => {
                "its group is terminating it, and a lifecycle hook waits"
            }
            Self::Notice(InterruptionKind::Reclaim) => "the cloud is reclaiming its instance",
            Self::Notice(InterruptionKind::StateChange) => "its instance is stopping",
            Self::Dead => "its kubelet is not Ready",
            Self::Unusable => "its kubelet is up, but it is not ready for pods",
            Self::Fault(condition) => return write!(f, "it has the condition {condition}"),
            Self::Outdated => "it was started from an earlier definition of its group",
            Self::DaemonSet(set) => return write!(f, "DaemonSet {set} no longer fits on it"),
            Self::Expired => "it is reaching --max-node-age",
        })
    }
}

impl fmt::Display for RepairBrake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scope, unhealthy, nodes } = self;
        write!(f, "repair is on hold: {unhealthy} of the {nodes} nodes in {scope} are unhealthy")
    }
}
