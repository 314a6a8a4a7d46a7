//! The disruptions that have begun, and the record of recent ones that budgets count.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use windlass_model::{ClusterState, GroupId, Sym, names};
use windlass_plan::{
    Cause, DisruptionId, DisruptionReason, LaunchId, OldNode, Removal, RemovalEnd, Renewal, Swap,
    SwapEnd, UnremovableReason,
};

use super::replacement::Replacement;
use crate::{
    per_group::PerGroup,
    time::{Moment, Now},
};

pub(super) const HOUR: Duration = Duration::from_secs(60 * 60);

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Disruptions {
    last_id: DisruptionId,
    pub(super) list: Vec<Disruption>,
    /// When each removal of the last hour ended.
    pub(super) removed: VecDeque<Moment>,
    /// When each recent repair began, and in which group.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) repairs: Vec<(GroupId, Moment)>,
    pub(super) cooldowns: Cooldowns,
    pub group_cooldowns: PerGroup<Cooldowns>,
}

/// Some nodes on their way out, from the decision until the last instance is terminated.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Disruption {
    id: DisruptionId,
    pub reason: DisruptionReason,
    pub began: Moment,
    /// Those that have not gone yet, in the order of their drains.
    pub nodes: Vec<Target>,
    /// The nodes that take their place, if they need any.
    pub replacement: Option<Replacement>,
    /// Why it has been cancelled. Drains that have begun go on, so it ends only when they have.
    pub cancelled: Option<SwapEnd>,
    /// Its method finds it again from the node's state, so a restart need not resume it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_involuntary: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Target {
    pub node: OldNode,
    pub reason: DisruptionReason,
    pub phase: DrainPhase,
    /// What this process's drain of it was told.
    #[serde(skip)]
    pub removal: Option<Removal>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum DrainPhase {
    Waiting,
    /// Until its instance is terminated.
    Draining,
    /// An earlier process was draining it, and it still has the deletion taint.
    Interrupted {
        since: Moment,
    },
}

/// When a group, or the cluster, last did each thing that pauses removals.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Cooldowns {
    pub added: Option<Moment>,
    pub deleted: Option<Moment>,
    pub failed: Option<Moment>,
}

impl Disruption {
    pub fn waiting(&self) -> impl Iterator<Item = &Sym> + Clone {
        self.nodes.iter().filter(|it| it.phase == DrainPhase::Waiting).map(|it| &it.node.name)
    }

    pub fn renewal(&self) -> Option<&Renewal> {
        self.replacement.as_ref()?.swap.renewal.as_ref()
    }

    pub fn is_draining(&self) -> bool {
        self.nodes.iter().any(|it| it.phase != DrainPhase::Waiting)
    }

    /// Why a node is left to it.
    pub fn hold(&self, node: &Sym) -> Option<UnremovableReason> {
        if self.replacement.as_ref()?.uses(node) {
            return Some(UnremovableReason::Replacing);
        }
        self.waiting().any(|it| it == node).then_some(UnremovableReason::BeingReplaced)
    }

    pub fn cancel(&mut self, why: SwapEnd) {
        self.nodes.retain(|it| it.phase != DrainPhase::Waiting);
        self.cancelled.get_or_insert(why);
    }

    /// Gives up a drain that an earlier process began. Its taint is then lifted as a leftover.
    pub fn abandon(&mut self, node: &Sym) {
        self.nodes.retain(|it| it.node.name != *node);
        self.cancel(SwapEnd::Restart(format!("a restart cut the drain of node {node} short")));
    }
}

impl Disruptions {
    /// The nodes whose removal has begun and not ended.
    pub fn removing(&self) -> impl Iterator<Item = &Sym> {
        self.drains().map(|it| &it.node.name)
    }

    pub(super) fn is_removing(&self, node: &Sym) -> bool {
        self.removing().any(|it| it == node)
    }

    pub(super) fn drains(&self) -> impl Iterator<Item = &Target> {
        self.list.iter().flat_map(|it| &it.nodes).filter(|it| it.phase != DrainPhase::Waiting)
    }

    /// The drains that are running.
    pub(super) fn removals(&self) -> impl Iterator<Item = &Removal> + Clone {
        self.list.iter().flat_map(|it| &it.nodes).filter_map(|it| it.removal.as_ref())
    }

    pub(super) fn swaps(&self) -> impl Iterator<Item = (&Disruption, &Replacement)> {
        self.list.iter().filter_map(|it| Some((it, it.replacement.as_ref()?)))
    }

    /// Why a node is left to a swap.
    pub(super) fn hold(&self, node: &Sym) -> Option<UnremovableReason> {
        self.list.iter().find_map(|it| it.hold(node))
    }

    /// What `--max-removals-per-hour` has been spent on.
    pub(super) fn removals_this_hour(&self) -> u32 {
        (self.drains().count() + self.removed.len()) as u32
    }

    pub(super) fn begin_removal(&mut self, removals: &mut [Removal], now: Now) {
        let old = |it: &Removal| {
            let (name, uid, group) = (it.node.name.clone(), it.node.uid.clone(), it.group.clone());
            (OldNode { name, uid, group }, it.reason)
        };
        self.begin(removals[0].reason, removals.iter().map(old), None, now).is_involuntary =
            removals[0].cause.is_some();
        if removals[0].cause == Some(Cause::Dead) {
            self.repairs.push((removals[0].group.clone(), now.moment));
        }
        removals.iter_mut().for_each(|it| self.begin_drain(it, now));
    }

    /// Gives the swap with its id.
    pub(super) fn begin_swap(
        &mut self,
        swap: &Swap,
        launches: Vec<LaunchId>,
        now: Now,
    ) -> Arc<Swap> {
        let swap = Arc::new(Swap { disruption: self.last_id + 1, ..swap.clone() });
        let (replacement, reason) = (Replacement::new(swap.clone(), launches), swap.reason());
        self.begin(reason, swap.old.iter().map(|it| (it.clone(), reason)), Some(replacement), now);
        if reason == DisruptionReason::Unhealthy {
            self.repairs.push((swap.old[0].group.clone(), now.moment));
        }
        swap
    }

    fn begin(
        &mut self,
        reason: DisruptionReason,
        nodes: impl Iterator<Item = (OldNode, DisruptionReason)>,
        replacement: Option<Replacement>,
        now: Now,
    ) -> &mut Disruption {
        self.last_id += 1;
        let target =
            |(node, reason)| Target { node, reason, phase: DrainPhase::Waiting, removal: None };
        let (id, began, nodes) = (self.last_id, now.moment, nodes.map(target).collect());
        self.list.push_mut(Disruption {
            id,
            reason,
            began,
            nodes,
            replacement,
            cancelled: None,
            is_involuntary: false,
        })
    }

    /// Tells the removal what it is part of.
    pub(super) fn begin_drain(&mut self, removal: &mut Removal, now: Now) {
        for Disruption { id, nodes, replacement, .. } in &mut self.list {
            if let Some(target) = nodes.iter_mut().find(|it| it.node.name == removal.node.name) {
                removal.disruption = *id;
                removal.swap = replacement.as_ref().map(|it| it.swap.clone());
                (target.phase, target.removal) = (DrainPhase::Draining, Some(removal.clone()));
                break;
            }
        }
        self.cool_down(&removal.group, |it| it.deleted = Some(now.moment));
    }

    pub(super) fn end_removal(
        &mut self,
        node: &Sym,
        end: &RemovalEnd,
        now: Now,
    ) -> Option<Removal> {
        let is_it = |it: &Target| it.node.name == *node && it.phase == DrainPhase::Draining;
        let disruption = self.list.iter_mut().find(|it| it.nodes.iter().any(is_it))?;
        let removal = disruption.nodes.extract_if(.., |it| is_it(it)).next()?.removal?;
        if let RemovalEnd::CalledOff(why) | RemovalEnd::Failed(why) | RemovalEnd::Unanswered(why) =
            end
        {
            let keep = UnremovableReason::RemovalFailed(why.clone());
            disruption.cancel(SwapEnd::Kept { node: node.clone(), keep });
        }
        if matches!(end, RemovalEnd::Removed | RemovalEnd::Unanswered(_)) {
            self.removed.push_back(now.moment);
        }
        if matches!(end, RemovalEnd::Failed(_) | RemovalEnd::Unanswered(_)) {
            self.cool_down(&removal.group, |it| it.failed = Some(now.moment));
        }
        Some(removal)
    }

    /// A group has grown for more demand, which holds back removals for a while.
    pub fn note_growth(&mut self, group: &GroupId, now: Now) {
        self.cool_down(group, |it| it.added = Some(now.moment));
    }

    fn cool_down(&mut self, group: &GroupId, note: impl Fn(&mut Cooldowns)) {
        note(&mut self.cooldowns);
        self.group_cooldowns.get_mut(group).map(note);
    }

    /// State is stored before a drain begins, so only the Node tells whether it did.
    pub(super) fn resume(&mut self, cluster: &ClusterState, now: Now, is_stale: bool) {
        // Each may have ended its instance, so a crash loop must not get to repeat it for free.
        self.removed.extend(self.list.extract_if(.., |it| it.is_involuntary).map(|_| now.moment));
        for disruption in &mut self.list {
            if let Some(replacement) = &mut disruption.replacement {
                Arc::make_mut(&mut replacement.swap).disruption = disruption.id;
            }
            let mut abandoned = Vec::new();
            for target in disruption.nodes.iter_mut().filter(|it| it.phase != DrainPhase::Waiting) {
                let node =
                    cluster.nodes.get(&target.node.name).filter(|it| it.uid == target.node.uid);
                match node
                    .map(|it| &it.marks)
                    .filter(|it| it.taint(names::DELETION_TAINT).is_none())
                {
                    // With our annotation, someone has lifted the taint.
                    Some(marks)
                        if disruption.replacement.is_none()
                            || disruption.cancelled.is_some()
                            || marks.annotations.get_str(names::CORDON_OWNER).is_some() =>
                    {
                        abandoned.push(target.node.name.clone());
                    }
                    Some(_) => target.phase = DrainPhase::Waiting,
                    None if target.phase == DrainPhase::Draining => {
                        target.phase = DrainPhase::Interrupted { since: now.moment };
                    }
                    None => {}
                }
            }
            abandoned.iter().for_each(|node| disruption.abandon(node));
            if is_stale {
                disruption.cancel(SwapEnd::Restart("windlass was not running for too long".into()));
            }
        }
    }
}
