//! The nodes that are going, and what keeps the others.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use windlass_model::{OrderedMap, Sym, Timestamp, names};
use windlass_plan::{NodeReport, NodeVerdict, UnremovableReason, Wait};

use super::{NodeState, Reason, reason::heading};
use crate::frame::Frame;

const MOST_EXAMPLES: usize = 5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScaleDown {
    /// Why no node is removed anywhere.
    pub wait: Option<Reason>,
    /// Unneeded and leaving nodes, the next to go first.
    pub candidates: Vec<Candidate>,
    /// All other nodes, by what keeps them.
    pub holds: Vec<Hold>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    pub node: String,
    pub group: Option<String>,
    pub state: NodeState,
    pub since: Option<Timestamp>,
    pub earliest_removal: Option<Timestamp>,
    pub reason: Reason,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub code: String,
    pub title: String,
    /// These nodes might go but for this.
    pub blocking: bool,
    pub nodes: usize,
    pub examples: Vec<HeldNode>,
    /// The names of the rest.
    #[serde(default)]
    pub other_nodes: Vec<Sym>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeldNode {
    pub node: String,
    pub reason: Reason,
}

impl ScaleDown {
    pub(super) fn of(frame: &Frame) -> Self {
        let mut candidates = Vec::new();
        let mut holds = OrderedMap::default();
        for report in &frame.plan.nodes {
            match &report.verdict {
                NodeVerdict::Stays(keep) => {
                    holds.entry(heading(keep).0).or_insert_with(|| Hold::new(keep)).add(report);
                }
                _ => candidates.push(Candidate::of(frame, report)),
            }
        }
        candidates.sort_by_key(|it| (it.reason.code != "leaving", it.earliest_removal));
        let mut holds: Vec<_> = holds.into_values().collect();
        holds.sort_by_key(|it| (!it.blocking, Reverse(it.nodes)));
        Self { wait: frame.plan.removals_wait.as_ref().map(Reason::from), candidates, holds }
    }
}

impl Candidate {
    fn of(frame: &Frame, report: &NodeReport) -> Self {
        Self {
            node: report.node.name.to_string(),
            group: report.group.as_ref().map(ToString::to_string),
            state: NodeState::of(frame, report),
            since: since(frame, report),
            earliest_removal: earliest_removal(frame, report),
            reason: (&report.verdict).into(),
        }
    }
}

impl Hold {
    fn new(keep: &UnremovableReason) -> Self {
        let (code, title) = heading(keep);
        let (code, title) = (code.into(), title.into());
        Self {
            code,
            title,
            blocking: is_blocking(keep),
            nodes: 0,
            examples: Vec::new(),
            other_nodes: Vec::new(),
        }
    }

    fn add(&mut self, report: &NodeReport) {
        self.nodes += 1;
        if self.examples.len() < MOST_EXAMPLES {
            let (node, reason) = (report.node.name.to_string(), (&report.verdict).into());
            self.examples.push(HeldNode { node, reason });
        } else {
            self.other_nodes.push(report.node.name.clone());
        }
    }
}

pub(super) fn is_blocking(keep: &UnremovableReason) -> bool {
    matches!(
        keep,
        UnremovableReason::Annotated
            | UnremovableReason::DoNotDisrupt
            | UnremovableReason::Protected
            | UnremovableReason::GroupHeld(_)
            | UnremovableReason::Blocked { .. }
            | UnremovableReason::NoRoom { .. }
            | UnremovableReason::NoMargin(_)
            | UnremovableReason::RoomRefused(_)
            | UnremovableReason::Parted { .. }
            | UnremovableReason::RemovalFailed(_)
    )
}

/// When it turned unneeded, or its removal began.
pub(super) fn since(frame: &Frame, report: &NodeReport) -> Option<Timestamp> {
    match &report.verdict {
        NodeVerdict::Stays(_) => None,
        NodeVerdict::Unneeded { for_time, .. } => Some(frame.before(*for_time)),
        NodeVerdict::Leaving => report.node.marks.tainted_at(names::DELETION_TAINT),
    }
}

/// When both the node's own wait and the cluster's are over, if both are timers.
pub(super) fn earliest_removal(frame: &Frame, report: &NodeReport) -> Option<Timestamp> {
    let NodeVerdict::Unneeded { wait, .. } = &report.verdict else { return None };
    let end = |wait: &Wait| match wait {
        Wait::Timer { left, .. } | Wait::Cooldown { left, .. } => Some(frame.after(*left)),
        _ => None,
    };
    let of_cluster = frame.plan.removals_wait.as_ref().unwrap_or(wait);
    Some(end(wait)?.max(end(of_cluster)?))
}
