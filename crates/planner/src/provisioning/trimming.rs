//! Drops planned nodes that later rounds made needless: pods that could go anywhere may fit beside
//! the pods that could not.

use rustc_hash::FxHashSet;
use windlass_fit::{NodeId, Verdict};
use windlass_model::names;
use windlass_plan::StepBudget;

use super::{Planning, Site};
use crate::placer::{Placer, Run};

impl Planning<'_, '_> {
    pub(super) fn trim(&mut self) {
        let (mut kept, step_budget) =
            (self.planned_nodes(), self.pass.settings.effort.for_existing_room().start(self.world));
        for (group, facts) in self.pass.inventory.groups.iter().enumerate() {
            let Ok(node_template) = &self.pass.node_templates[group] else { continue };
            if facts.group.options.zero_or_max {
                continue;
            }
            // First-fit leaves the last node emptiest, so if that one must stay, all must.
            while let Some(at) = kept.iter().rposition(|it| self.sites[it] == Site::Planned(group))
            {
                let node = kept.remove(at);
                let zone = node_template.in_zone(self.world.node(node).labels.get_str(names::ZONE));
                if !self.vacate(node, kept.clone(), step_budget) {
                    kept.insert(at, node);
                    break;
                }
                self.sites.shift_remove(&node);
                self.growth_limits.give_back(self.pass, group, zone);
            }
        }
    }

    /// Moves a planned node's pods to the others, or changes nothing.
    fn vacate(&mut self, node: NodeId, others: Vec<NodeId>, step_budget: StepBudget) -> bool {
        let on_node = self.placements.iter().filter(|(_, at)| *at == node);
        let demands: Vec<usize> = on_node.map(|(demand, _)| *demand).collect();
        // Other pods may have been placed on the strength of where these are. A spread by hostname
        // only loses a domain.
        let mut spreads = demands.iter().flat_map(|it| &self.demands[*it].sample.shape.spread);
        let is_tied = spreads.any(|it| it.topology_key != names::HOSTNAME)
            || (!demands.is_empty()
                && self.demands.iter().any(|it| !it.sample.shape.affinity.is_empty()));
        let is_of_a_gang = demands.iter().any(|it| self.wholes.contains_key(it));
        if is_of_a_gang || (is_tied && step_budget.is_over(self.world)) {
            return false;
        }
        let (start, recorded) = (self.world.checkpoint(), self.placements.len());
        self.world.remove_node(node);
        let mut placer = Placer::new(others);
        let all_moved = demands.into_iter().all(|demand| {
            let one = Run::new(self.demands[demand].sample.clone(), 1);
            let whole = std::mem::replace(&mut self.runs[demand], one);
            self.place(demand, &mut placer);
            std::mem::replace(&mut self.runs[demand], whole).left == 0
        });
        if !all_moved || (is_tied && !self.rules_still_hold(0, Some(node))) {
            self.world.rollback(start);
            self.placements.truncate(recorded);
            return false;
        }
        self.placements.retain(|(_, at)| *at != node);
        true
    }

    /// Whether each pod with spread or affinity, from this placement on, could have been placed
    /// last.
    pub(super) fn rules_still_hold(&mut self, from: usize, but_on: Option<NodeId>) -> bool {
        let mut seen = FxHashSet::default();
        let tied = self.placements[from..].iter().filter(|(demand, _)| self.runs[*demand].is_tied);
        tied.filter(|it| Some(it.1) != but_on && seen.insert(**it)).all(|(demand, node)| {
            let (start, pod) = (self.world.checkpoint(), &self.runs[*demand].pod);
            let holds =
                self.world.unplace(pod, *node) && self.world.verdict(pod, *node) == Verdict::Fits;
            self.world.rollback(start);
            holds
        })
    }
}
