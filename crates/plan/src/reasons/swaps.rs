//! A swap of old nodes for new ones, and where it stands.

use std::{fmt, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use windlass_model::{GoDuration, GroupId, PodKey, Sym};

use crate::{
    Cause, Cost, DisruptionId, DisruptionReason, Failure, UnremovableReason, Wait, counted,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Swap {
    /// Zero until it begins.
    #[serde(skip)]
    pub disruption: DisruptionId,
    /// The nodes that are given up, with their groups. Never empty.
    pub old: Vec<OldNode>,
    /// How many nodes are launched in each group.
    pub new: Vec<(GroupId, u32)>,
    /// Empty nodes that are kept for the pods, and would otherwise be removed.
    pub spare: Vec<Sym>,
    /// How many pods move.
    pub pods: u32,
    pub before: Cost,
    pub after: Cost,
    /// It is made because the priority expander prefers the new groups, whatever it saves.
    pub preferred: bool,
    /// Set if its one old node is replaced for its own sake, and not for a saving.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renewal: Option<Renewal>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Renewal {
    pub cause: Cause,
    /// Where its new node should be.
    pub zone: Option<Sym>,
    /// Its pods have held it for `--node-drain-deadline`, so the drain rules no longer do.
    pub is_overdue: bool,
}

/// A node that a disruption takes out of service. It may be gone by now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OldNode {
    pub name: Sym,
    pub uid: Box<str>,
    pub group: GroupId,
}

#[derive(Clone, Debug)]
pub struct SwapReport {
    pub swap: Arc<Swap>,
    pub stage: SwapStage,
    /// Those of its new nodes that have registered.
    pub launched: Vec<Sym>,
}

#[derive(Clone, Debug, PartialEq, derive_more::Display)]
pub enum SwapStage {
    /// Only possible: replacement is off, or has to wait.
    #[display("{_0}")]
    Possible(SwapWait),
    /// Its new nodes are not Ready yet.
    #[display("waiting for the new nodes to be Ready")]
    Launching,
    #[display("the old nodes are drained in turn")]
    Draining,
}

/// Why a swap that is possible has not begun.
#[derive(Clone, Debug, PartialEq, derive_more::Display)]
pub enum SwapWait {
    #[display("--replace-nodes is off")]
    Off,
    #[display("it would begin now, but this is a dry run")]
    DryRun,
    #[display("no --replace-window is open")]
    OutsideWindow,
    #[display("prices are still being fetched")]
    PricesLoading,
    #[display("--replace-min-node-age ends in {}", GoDuration::rounded(*left))]
    TooYoung { left: Duration },
    #[display("{workload} was moved lately, and is left alone for {}", GoDuration::rounded(*left))]
    JustMoved { workload: String, left: Duration },
    /// It has not been possible for the unneeded time yet.
    #[display("--scale-down-unneeded-time ends in {}", GoDuration::rounded(*left))]
    Settling { left: Duration },
    /// What holds back removals holds it back too.
    #[display("{_0}")]
    Removals(Wait),
    #[display("pending pods go first")]
    PendingPods,
    /// New nodes are starting or empty that no pod has a use for yet.
    #[display("other new nodes are starting or still empty")]
    IdleNodes,
    #[display("--replace-max-at-once={_0} is in use")]
    AtOnce(u32),
    #[display("--replace-max-per-hour={_0} is used up")]
    HourlyCap(u32),
    /// With the delay between drains, its turn would come too late.
    #[display("other swaps go first, because of --scale-down-delay-after-delete")]
    Paced,
    /// Nothing holds it, and it is checked once more.
    #[display("it is due")]
    Due,
}

/// Why a node is in no swap.
#[derive(Clone, Debug, PartialEq, derive_more::Display)]
pub enum NoSwap {
    #[display("{_0}")]
    Held(UnremovableReason),
    #[display("it is cordoned, not Ready, or in a zero-or-max group")]
    OutOfScope,
    #[display("its group's utilisation threshold is 0, which keeps pods from being moved")]
    NeverMoved,
    #[display("an earlier swap of it was cancelled, so it is left alone for now")]
    Resting,
    #[display("pod {_0} would lose its work")]
    WorkInProgress(PodKey),
    #[display("pod {_0} is a single replica, and could be moved onto spot")]
    OffSpot(PodKey),
    #[display("it takes the pods of another swap")]
    Host,
    #[display(
        "no nodes that can be had now for its pods would save {_0}, as --replace-min-saving asks"
    )]
    NoSaving(Cost),
    /// The saving that they need, unless that is more than the node costs.
    #[display("evicting its {} {}", counted(*_1, "pod"), match _0 {
        Some(toll) => format!("must save {toll}, and no nodes that can be had now would"),
        None => "costs more than any swap could save".into(),
    })]
    EvictionsCostMore(Option<Cost>, u32),
    #[display("the search has not come to it yet")]
    NotSearched,
}

impl NoSwap {
    pub fn fix(&self) -> Option<String> {
        Some(match self {
            Self::Held(keep) => return keep.fix(),
            Self::WorkInProgress(_) => "if it may start again, annotate it cluster-autoscaler.kubernetes.io/safe-to-evict: \"true\"".into(),
            Self::OffSpot(_) => "add a replica, or annotate its pod template windlass/spot: \"true\"".into(),
            Self::NoSaving(_) => "see that the cheaper groups can grow, or run windlass advise".into(),
            Self::EvictionsCostMore(..) => "if a cheaper group can grow, raise --replace-payback-time, or lower --replace-eviction-cost or the pods' windlass/eviction-cost".into(),
            _ => return None,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub enum SwapEnd {
    Done,
    LaunchFailed {
        group: GroupId,
        cause: Option<Failure>,
    },
    /// An old node has to stay after all.
    Kept {
        node: Sym,
        keep: UnremovableReason,
    },
    Cordoned(Sym),
    /// Prices have changed, and the new nodes cost more than the old.
    Dearer,
    /// The old node no longer needs replacing.
    Recovered,
    /// Something is wrong with the group's new nodes.
    BadNodes(String),
    /// The window has closed, or replacement is paused.
    Stopped(SwapWait),
    TimedOut(Duration),
    /// Its new nodes were Ready, and for this long no old one could be drained.
    Stalled(Duration),
    /// It was cut short by a restart, or had been cancelled before one for this reason.
    Restart(String),
}

impl From<String> for SwapEnd {
    fn from(why: String) -> Self {
        Self::Restart(why)
    }
}

impl From<SwapEnd> for String {
    fn from(end: SwapEnd) -> Self {
        end.to_string()
    }
}

impl Swap {
    pub fn reason(&self) -> DisruptionReason {
        self.renewal.as_ref().map_or(DisruptionReason::Cheaper, |it| it.cause.reason())
    }

    /// Whether the old node goes before its group starts another, since the group cannot grow.
    pub fn drains_first(&self) -> bool {
        self.renewal.is_some() && self.new.is_empty() && self.spare.is_empty()
    }

    pub fn saving(&self) -> Cost {
        Cost {
            per_hour: self.before.per_hour - self.after.per_hour,
            estimated: self.before.estimated || self.after.estimated,
        }
    }
}

impl SwapStage {
    pub fn fix(&self) -> Option<String> {
        let fix = match self {
            Self::Possible(SwapWait::Off) => "set --replace-nodes",
            Self::Possible(SwapWait::HourlyCap(_)) => "raise --replace-max-per-hour",
            Self::Possible(SwapWait::Removals(wait)) => return wait.fix(),
            _ => return None,
        };
        Some(fix.into())
    }
}

/// `node n1 of large with 1 node of small, which saves $0.672/h`. `{:#}` stops at the comma.
impl fmt::Display for Swap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let old = self.old.iter().map(|node| format!("{} of {}", node.name, node.group));
        let noun = if self.old.len() == 1 { "node" } else { "nodes" };
        write!(f, "{noun} {} with ", old.collect::<Vec<_>>().join(", "))?;
        let new = self.new.iter().map(|(id, count)| format!("{} of {id}", counted(*count, "node")));
        let spare = self.spare.iter().map(|name| format!("the empty node {name}"));
        match new.chain(spare).collect::<Vec<_>>().join(" and ") {
            homes if homes.is_empty() => f.write_str("room on other nodes")?,
            homes => f.write_str(&homes)?,
        }
        if f.alternate() {
            return Ok(());
        }
        if let Some(renewal) = &self.renewal {
            return write!(f, ": {}", renewal.cause);
        }
        let why = if self.preferred { "has a higher priority and saves" } else { "saves" };
        write!(f, ", which {why} {}", self.saving())
    }
}

impl fmt::Display for SwapEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Done => f.write_str("it is done"),
            Self::LaunchFailed { group, cause: Some(cause) } => {
                write!(f, "{group} did not deliver: {cause}")
            }
            Self::LaunchFailed { group, cause: None } => write!(f, "{group} did not deliver"),
            Self::Kept { node, keep } => write!(f, "node {node} has to stay: {keep}"),
            Self::Cordoned(node) => write!(f, "node {node} has been cordoned"),
            Self::Dearer => f.write_str("the new nodes now cost more than the old"),
            Self::Stopped(wait) => wait.fmt(f),
            Self::Recovered => f.write_str("the old node no longer needs replacing"),
            Self::Restart(why) | Self::BadNodes(why) => f.write_str(why),
            Self::Stalled(time) => {
                write!(f, "no old node could be drained for {}", GoDuration(*time))
            }
            Self::TimedOut(limit) => write!(f, "it was not done in {}", GoDuration(*limit)),
        }
    }
}
