//! How much each group and the cluster may still lose.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use windlass_model::{InstanceState, Pod};
use windlass_plan::{Ending, Swap, Totals, UnremovableReason};

use super::{candidates::Candidate, under_way::Disruptions};
use crate::{
    inventory::{GroupFacts, NodeFacts},
    limits,
    pass::Pass,
};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct ShrinkLimits {
    spare: Vec<u32>,
    /// For each group, its nodes that were launched because a pod would not preempt.
    sparing: Vec<u32>,
    /// For each group that has nodes which are paid for, how many others it has.
    unpaid: Vec<Option<u32>>,
    totals: Totals,
}

impl ShrinkLimits {
    pub fn new(pass: &Pass, under_way: &Disruptions) -> Self {
        let removing: FxHashSet<_> = under_way.removing().collect();
        let sizes = pass.inventory.groups.iter().map(|facts| {
            let is_going = |node: &&NodeFacts| {
                removing.contains(&node.node.name)
                    && node.member.is_some_and(|(_, it)| it.state != InstanceState::Deleting)
            };
            let nodes = facts.nodes.iter().map(|index| &pass.inventory.nodes[*index]);
            let lost = facts.unregistered.len() as u32
                + facts.lapsed
                + if facts.launches.given_up { facts.unlaunched } else { 0 };
            facts.group.desired.saturating_sub(lost + nodes.filter(is_going).count() as u32)
        });
        let groups = sizes.zip(&pass.inventory.groups).zip(&pass.tariff.paid);
        let room = |((size, facts), paid): ((u32, &GroupFacts), &u32)| {
            (size.saturating_sub(facts.group.min), (*paid > 0).then(|| size.saturating_sub(*paid)))
        };
        let (spare, unpaid) = groups.map(room).unzip();
        let sparing = pass.inventory.groups.iter().map(|it| count_sparing(pass, it)).collect();
        Self { spare, unpaid, sparing, totals: limits::of_nodes(pass, |state| !state.is_leaving()) }
    }

    pub fn check(&self, pass: &Pass, candidate: &Candidate) -> Result<(), UnremovableReason> {
        let displaces = || pass.expendable_on(candidate.facts).next().is_some();
        let (spare, sparing) = (self.spare[candidate.group], self.sparing[candidate.group]);
        if spare == 0 || (spare <= sparing && displaces()) {
            return Err(UnremovableReason::AtMinimum(
                pass.inventory.groups[candidate.group].group.min,
            ));
        }
        let floor = self.totals.floor(&pass.footprint(candidate.facts), &pass.settings.limits);
        floor.map_or(Ok(()), |limit| Err(UnremovableReason::ClusterFloor(limit)))
    }

    /// The same for a node that would go to save money. Evictions from one that is paid for save none.
    pub fn check_saving(&self, pass: &Pass, it: &Candidate) -> Result<(), UnremovableReason> {
        self.check(pass, it)?;
        let is_paid = self.unpaid[it.group] == Some(0) && it.facts.is_ready && !it.is_empty();
        if is_paid { Err(UnremovableReason::PaidFor) } else { Ok(()) }
    }

    /// For a node that has to go: whether its group may do without it.
    pub fn ending(&self, pass: &Pass, candidate: &Candidate) -> Ending {
        let is_whole = pass.inventory.groups[candidate.group].group.options.zero_or_max;
        // A doomed node is no longer among the totals.
        let is_needed = match candidate.facts.state.is_leaving() {
            true => !self.allows_leaving(pass, candidate.facts),
            false => {
                self.totals.floor(&pass.footprint(candidate.facts), &pass.settings.limits).is_some()
            }
        };
        if is_whole || is_needed { Ending::Replace } else { Ending::ShrinkOrReplace }
    }

    /// Whether the cluster's floors allow a removal that has begun, and that these limits count.
    pub fn allows_leaving(&self, pass: &Pass, node: &NodeFacts) -> bool {
        let (mut totals, footprint) = (self.totals.clone(), pass.footprint(node));
        totals.add(&footprint, 1);
        totals.floor(&footprint, &pass.settings.limits).is_none()
    }

    /// A swap may count on the room of nodes that only a minimum keeps, so its new nodes must not
    /// set those free.
    pub fn set_aside(&mut self, pass: &Pass, swap: &Swap) {
        for (group, count) in swap.new.iter().filter_map(|(id, n)| Some((pass.group_index(id)?, n)))
        {
            if pass.inventory.groups[group].group.min > 0 {
                self.spare[group] = self.spare[group].saturating_sub(*count);
            }
        }
    }

    pub fn take(&mut self, pass: &Pass, node: &NodeFacts) {
        if let Some((group, _)) = node.member {
            self.spare[group] = self.spare[group].saturating_sub(1);
            self.unpaid[group] = self.unpaid[group].map(|it| it.saturating_sub(1));
        }
        if !node.state.is_leaving() {
            self.totals.add(&pass.footprint(node), -1);
        }
    }
}

/// Expendable pods may live on the nodes of a group's minimum. If a node that was launched for a
/// pod with `preemptionPolicy: Never` took the place of theirs, that pod would preempt them after
/// all.
fn count_sparing(pass: &Pass, facts: &GroupFacts) -> u32 {
    let nodes = || facts.nodes.iter().map(|at| &pass.inventory.nodes[*at]);
    if facts.group.min == 0 || !nodes().any(|it| pass.expendable_on(it).next().is_some()) {
        return 0;
    }
    let is_sparing = |it: &&NodeFacts| {
        let caused_it = |pod: &Arc<Pod>| {
            pod.created <= it.node.created
                && pod.shape.never_preempts
                && !pass.settings.pods.is_expendable(pod)
        };
        pass.cluster.pods_on(&it.node.name).iter().any(caused_it)
    };
    (nodes().filter(is_sparing).count() as u32).min(facts.group.min)
}
