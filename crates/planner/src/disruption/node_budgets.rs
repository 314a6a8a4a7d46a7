//! What `--disruption-budget` still allows.

use rustc_hash::FxHashSet;
use windlass_model::{GroupId, names};
use windlass_plan::{Budget, DisruptionReason, Wait};

use super::under_way::Disruptions;
use crate::{inventory::NodeState, pass::Pass};

/// The budgets that are in force.
pub(super) struct NodeBudgets<'a>(Vec<InForce<'a>>);

struct InForce<'a> {
    budget: &'a Budget,
    most: u32,
    /// Nodes that are down or going, for whatever reason.
    used: u32,
}

impl<'a> NodeBudgets<'a> {
    pub fn new(pass: &Pass<'a>, under_way: &Disruptions) -> Self {
        let budgets = pass.settings.lifecycle.budgets.iter();
        let in_force = budgets.filter(|it| it.is_in_force(pass.timers.now.wall)).map(|budget| {
            let targets = under_way.list.iter().flat_map(|it| &it.nodes);
            let going = FxHashSet::from_iter(targets.map(|it| &it.node.name));
            let new = FxHashSet::from_iter(under_way.swaps().flat_map(|(_, it)| it.hosts()));
            let groups = pass.inventory.groups.iter().filter(|it| budget.covers(&it.group.id));
            let nodes = groups.flat_map(|it| &it.nodes).map(|at| &pass.inventory.nodes[*at]);
            let nodes = nodes.filter(|it| {
                !matches!(it.state, NodeState::Starting | NodeState::Suspended)
                    && !new.contains(&it.node.name)
            });
            let used = nodes.clone().filter(|it| {
                it.state != NodeState::Ready
                    || going.contains(&it.node.name)
                    || it.node.marks.taint(names::DELETION_TAINT).is_some()
            });
            InForce {
                budget,
                used: used.count() as u32,
                most: budget.nodes.of(nodes.count() as u32),
            }
        });
        Self(in_force.collect())
    }

    fn on(&self, reason: DisruptionReason, group: &GroupId) -> impl Iterator<Item = &InForce<'a>> {
        self.0.iter().filter(move |it| it.budget.limits(reason) && it.budget.covers(group))
    }

    /// The most nodes that the budgets would ever allow at once, if there is any.
    pub fn most(&self, reason: DisruptionReason, group: &GroupId) -> Option<u32> {
        self.on(reason, group).map(|it| it.most).min()
    }

    /// The budget that allows none at all.
    pub fn freeze(&self, reason: DisruptionReason, group: &GroupId) -> Option<Wait> {
        self.on(reason, group).find(|it| it.most == 0).map(InForce::wait)
    }

    /// Whether these nodes may go, given by their reason and group, after `others` of any group.
    pub fn check<'g>(
        &self,
        nodes: impl Iterator<Item = (DisruptionReason, &'g GroupId)> + Clone,
        others: u32,
    ) -> Result<(), Wait> {
        let is_short = |it: &&InForce| {
            let covered = nodes.clone().filter(|(_, group)| it.budget.covers(group));
            covered.clone().any(|(reason, _)| it.budget.limits(reason))
                && it.used + others + covered.count() as u32 > it.most
        };
        self.0.iter().find(is_short).map_or(Ok(()), |it| Err(it.wait()))
    }

    pub fn take(&mut self, group: &GroupId) {
        self.0.iter_mut().filter(|it| it.budget.covers(group)).for_each(|it| it.used += 1);
    }
}

impl InForce<'_> {
    fn wait(&self) -> Wait {
        Wait::Budget(self.budget.to_string())
    }
}
