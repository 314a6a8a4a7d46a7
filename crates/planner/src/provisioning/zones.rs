//! Gets a node into the zone that a pod needs.
//!
//! A cloud puts a group's next instance in its emptiest zone. With 3, 1 and 1 nodes in zones a, b
//! and c, a pod whose volume is in zone a so takes five new nodes, and scale-down gives four back.
//! A group that lets us choose the zone takes one.

use std::sync::Arc;

use windlass_fit::{NodeId, Verdict};
use windlass_model::{Pod, Sym, names};
use windlass_plan::Obstacle;

use super::{Planning, buying::Packing};
use crate::placer::Run;

impl Planning<'_, '_> {
    /// Adds a node that takes pods of the run, after those that the cloud would launch first.
    pub(super) fn open(&mut self, group: usize, run: &mut Run, packing: &mut Packing) -> bool {
        let zones = match self.node_template(group) {
            Some(it) if !it.is_skewed_against(self.world, &run.pod) => &it.zone_templates,
            _ => return false,
        };
        let has_a_choice = zones.len() > 1;
        // The emptiest zone mostly does, and trying it is cheaper than asking first.
        let limits = &packing.growth_limits;
        let is_next_open = !has_a_choice || limits.is_open(group, limits.next_zone(group));
        if is_next_open && self.open_in(group, None, run, packing) {
            return true;
        }
        if !has_a_choice {
            return false;
        }
        let mut others =
            packing.growth_limits.open_zones(group).into_iter().skip(is_next_open.into());
        let wanted = others.find(|it| zones[*it].would_take(self.world, &run.pod));
        wanted.is_some() && self.open_in(group, wanted, run, packing)
    }

    fn open_in(
        &mut self,
        group: usize,
        wanted: Option<usize>,
        run: &mut Run,
        packing: &mut Packing,
    ) -> bool {
        let (start, mut added) = (self.world.checkpoint(), Vec::new());
        let chosen = wanted.filter(|_| self.facts(group).group.takes_zone);
        while let Some((node, zone)) = self.add_node(group, chosen, packing) {
            if self.world.verdict(&run.pod, node) == Verdict::Fits {
                run.fill(self.world, node);
                return true;
            }
            added.push(zone);
            if wanted.is_none_or(|it| it == zone) {
                break;
            }
        }
        self.world.rollback(start);
        for zone in added {
            packing.growth_limits.give_back(self.pass, group, zone);
            packing.nodes.pop();
            packing.placer.nodes.pop();
        }
        false
    }

    pub(super) fn add_node(
        &mut self,
        group: usize,
        zone: Option<usize>,
        packing: &mut Packing,
    ) -> Option<(NodeId, usize)> {
        let node_template = self.node_template(group)?;
        if packing.growth_limits.obstacle(self.pass, group).is_some() {
            return None;
        }
        let zone = packing.growth_limits.take_in(self.pass, group, zone);
        let node = node_template.zone_templates[zone].add_to(self.world);
        packing.nodes.insert(node, group);
        packing.placer.nodes.push(node);
        Some((node, zone))
    }

    /// Why a pod that some zone of the group would take gets no node there.
    pub(super) fn zone_obstacle(&mut self, pod: &Arc<Pod>, group: usize) -> Option<Obstacle> {
        let zones = &self.node_template(group)?.zone_templates;

        let others = (0..zones.len()).filter(|_| zones.len() > 1);
        let fitting = Vec::from_iter(others.filter(|it| zones[*it].would_take(self.world, pod)));
        let zone = zones[*fitting.first()?].zone.clone()?;
        if self.guards[group].refuses(&pod.shape) {
            return Some(Obstacle::SchedulerRefused);
        }
        let open = self.growth_limits.open_zones(group);
        Some(self.growth_limits.obstacle(self.pass, group).unwrap_or_else(|| {
            match fitting.iter().find(|it| open.contains(it)).and_then(|it| zones[*it].zone.clone())
            {
                Some(_) if self.facts(group).group.takes_zone => Obstacle::Vetoed,
                Some(zone) => Obstacle::ZoneOutOfReach(zone),
                None => Obstacle::ZoneFailed(zone),
            }
        }))
    }

    /// The zone of each of a group's new nodes, if the group lets us choose.
    pub(super) fn chosen_zones(&self, group: usize, planned: &[NodeId]) -> Option<Vec<Sym>> {
        let (facts, template) = (self.facts(group), self.node_template(group)?);
        if !facts.group.takes_zone || template.zone_templates.len() < 2 {
            return None;
        }
        let own = planned.iter().filter(|it| self.sites[*it].group() == Some(group));
        let zone = |node: &NodeId| {
            let label = self.world.node(*node).labels.get_str(names::ZONE);
            template.zone_templates[template.in_zone(label)].zone.clone()
        };
        let mut zones: Vec<_> = own.map(zone).collect::<Option<_>>()?;
        // Nodes for a minimum, or to learn from, go where the cloud would put them.
        let mut limits = self.growth_limits.clone();
        for _ in zones.len() as u32..limits.size(group) - facts.desired {
            zones.push(template.zone_templates[limits.assign_zone(group, None)].zone.clone()?);
        }
        zones.truncate((limits.size(group) - facts.desired) as usize);
        zones.sort();
        Some(zones)
    }
}
