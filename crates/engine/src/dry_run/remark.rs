//! What a dry run has to say.

use std::fmt;

use windlass_model::{GoDuration, GroupId, Sym};
use windlass_plan::{Action, NodeVerdict, Wait};

use super::comparison::PATIENCE;
use crate::decision::{write_growth, write_removal};

#[derive(Clone, Debug)]
pub enum Remark {
    Would(Box<Action>),
    /// Somebody raised a group's size.
    Raised {
        group: GroupId,
        from: u32,
        to: u32,
        /// The sizes that we would have set instead: for this group, or else for all others.
        ours: Vec<(GroupId, u32)>,
    },
    /// Somebody lowered a group's size, and none of its nodes is leaving.
    Lowered {
        group: GroupId,
        from: u32,
        to: u32,
        would_too: bool,
    },
    /// A node was tainted for removal, or went. The verdict is ours from just before.
    Taken {
        node: Sym,
        tainted: bool,
        verdict: NodeVerdict,
    },
    NotGrown {
        group: GroupId,
        to: u32,
    },
    NotRemoved {
        node: Sym,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stance {
    Would,
    Agrees,
    Differs,
}

impl Remark {
    pub fn stance(&self) -> Stance {
        match self {
            Self::Would(_) => Stance::Would,
            Self::Raised { group, to, ours, .. } if *ours == [(group.clone(), *to)] => {
                Stance::Agrees
            }
            Self::Lowered { would_too: true, .. }
            | Self::Taken { verdict: NodeVerdict::Unneeded { .. }, .. } => Stance::Agrees,
            _ => Stance::Differs,
        }
    }

    pub fn node(&self) -> Option<&Sym> {
        match self {
            Self::Would(action) if let Action::RemoveNode(it) = &**action => Some(&it.node.name),
            Self::Taken { node, .. } | Self::NotRemoved { node } => Some(node),
            _ => None,
        }
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stance = self.stance();
        f.write_str(match stance {
            Stance::Would => "would ",
            Stance::Agrees => "agrees: ",
            Stance::Differs => "differs: ",
        })?;
        let patience = GoDuration(PATIENCE);
        match self {
            Self::Would(action) => write_action(f, action),
            Self::Raised { group, from, to, ours } => {
                write!(f, "{group} was grown from {from} to {to}")?;
                let sizes: Vec<_> = ours.iter().map(|(it, to)| format!("{it} to {to}")).collect();
                match (stance, sizes.is_empty()) {
                    (Stance::Agrees, _) => f.write_str(", as windlass would have"),
                    (_, true) => f.write_str("; windlass would have grown nothing"),
                    (_, false) => write!(f, "; windlass would have grown {}", sizes.join(", ")),
                }
            }
            Self::Lowered { group, from, to, would_too } => {
                let ours = if *would_too {
                    ", as windlass would have"
                } else {
                    "; windlass would not have"
                };
                write!(f, "{group} was lowered from {from} to {to}{ours}")
            }
            Self::Taken { node, tainted, verdict } => {
                write!(
                    f,
                    "node {node} was {}",
                    if *tainted { "tainted for removal" } else { "removed" }
                )?;
                match verdict {
                    NodeVerdict::Stays(keep) => write!(f, "; windlass would have kept it: {keep}"),
                    NodeVerdict::Unneeded { wait, .. } if *wait != Wait::DryRun => {
                        write!(f, "; windlass found it unneeded too, and was waiting: {wait}")
                    }
                    _ => f.write_str(", as windlass would have"),
                }
            }
            Self::NotGrown { group, to } => {
                write!(
                    f,
                    "windlass would have grown {group} to {to}, and nobody did within {patience}"
                )
            }
            Self::NotRemoved { node } => {
                write!(
                    f,
                    "windlass would have removed node {node}, and nobody did within {patience}"
                )
            }
        }
    }
}

fn write_action(f: &mut fmt::Formatter<'_>, action: &Action) -> fmt::Result {
    match action {
        Action::Grow(growth) => write_growth(f, "grow", growth),
        Action::RemoveNode(removal) => write_removal(f, ["remove", "drain"], removal),
        Action::Withdraw(group) => write!(f, "lower {group} by the capacity that never launched"),
        Action::RemoveInstance(removal) => {
            write!(
                f,
                "remove instance {} from {}: {}",
                removal.instance.id, removal.group, removal.cause
            )
        }
        Action::Restore(node) => write!(f, "return node {} to service", node.name),
        Action::GiveWay { node, .. } => write!(f, "return node {node} to service"),
        Action::RoomReady(node) => write!(f, "evict the pods of node {node}"),
        Action::CompleteHook { instance, .. } => {
            write!(f, "complete the lifecycle hook of {instance}")
        }
        Action::SoftTaint { node, .. } | Action::Hold { node, .. } | Action::EndDiversion(node) => {
            write!(f, "update the taints of node {}", node.name)
        }
        Action::Nominate(_) => f.write_str("nominate pods to their nodes"),
    }
}
