//! Allows for the zones that a purchase opens.
//!
//! Skew is measured from the emptiest zone that has a node. New nodes arrive together, so the first
//! node of a zone also holds back the pods that were planned before it. Such a purchase is planned
//! again, with those nodes there from the start.

use std::ops::Range;

use windlass_fit::{Checkpoint, NodeId};
use windlass_model::{OrderedSet, Sym, names};

use super::{Planning, Site};
use crate::{limits::GrowthLimits, placer::Run};

/// A planning before it bought anything for some demands.
pub(super) struct Outset {
    tier: Range<usize>,
    world: Checkpoint,
    growth_limits: GrowthLimits,
    runs: Vec<Run>,
    sites: usize,
    placements: usize,
    /// The demands that spread, and how many domains they have in all.
    spreading: Vec<usize>,
    domains: usize,
}

impl Planning<'_, '_> {
    /// `None` if none of the pods left spreads over more than hosts.
    pub(super) fn outset(&mut self, tier: Range<usize>) -> Option<Outset> {
        let spreads = |demand: &usize| {
            let run = &self.runs[*demand];
            run.left > 0 && run.pod.shape.spread.iter().any(|it| it.topology_key != names::HOSTNAME)
        };
        let spreading: Vec<usize> = tier.clone().filter(spreads).collect();
        (!spreading.is_empty()).then(|| Outset {
            domains: self.domains(&spreading),
            world: self.world.checkpoint(),
            growth_limits: self.growth_limits.clone(),
            runs: self.runs[tier.clone()].to_vec(),
            sites: self.sites.len(),
            placements: self.placements.len(),
            tier,
            spreading,
        })
    }

    /// If a new domain undoes what was planned before it, takes back all that was bought but the
    /// first node of each new domain. Then gives the groups that would open no further one.
    pub(super) fn start_over(&mut self, outset: &mut Outset) -> Option<Vec<usize>> {
        if self.domains(&outset.spreading) <= outset.domains
            || self.rules_still_hold(outset.placements, None)
        {
            return None;
        }
        let bought = self.sites.iter().skip(outset.sites);
        let kinds: OrderedSet<_> = bought.map(|(node, site)| (*site, self.zone(*node))).collect();
        self.world.rollback(outset.world);
        self.growth_limits = outset.growth_limits.clone();
        self.runs[outset.tier.clone()].clone_from_slice(&outset.runs);
        self.sites.truncate(outset.sites);
        self.placements.truncate(outset.placements);
        outset.domains = self.domains(&outset.spreading);
        for (site, _) in kinds {
            if let Site::Planned(group) = site
                && self.would_open(group, outset)
            {
                self.open_domain(group);
                outset.domains = self.domains(&outset.spreading);
            }
        }
        let groups = 0..self.pass.inventory.groups.len();
        Some(groups.filter(|group| !self.would_open(*group, outset)).collect())
    }

    /// Whether a group's next node would add a domain.
    fn would_open(&mut self, group: usize, outset: &Outset) -> bool {
        let Ok(node_template) = &self.pass.node_templates[group] else { return false };
        let start = self.world.checkpoint();
        node_template.zone_templates[self.growth_limits.next_zone(group)].add_to(self.world);
        let opens = self.domains(&outset.spreading) > outset.domains;
        self.world.rollback(start);
        opens
    }

    fn open_domain(&mut self, group: usize) {
        if let Ok(node_template) = &self.pass.node_templates[group]
            && !self.facts(group).group.options.zero_or_max
            && self.growth_limits.obstacle(self.pass, group).is_none()
        {
            let node = node_template.zone_templates[self.growth_limits.take(self.pass, group)]
                .add_to(self.world);
            self.sites.insert(node, Site::Planned(group));
        }
    }

    fn zone(&self, node: NodeId) -> Option<Sym> {
        self.world.node(node).labels.get_str(names::ZONE).cloned()
    }

    fn domains(&mut self, demands: &[usize]) -> usize {
        demands.iter().map(|it| self.world.spread_domains(&self.runs[*it].pod)).sum()
    }
}
