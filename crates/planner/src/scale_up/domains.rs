//! Allows for the zones that a purchase opens.
//!
//! Skew is measured from the emptiest zone that has a node. New nodes arrive together, so the first
//! node of a zone also holds back the pods that were planned before it. Such a purchase is planned
//! again, with those nodes there from the start.

use std::ops::Range;

use windlass_fit::Checkpoint;
use windlass_model::{OrderedSet, names};

use super::{Planning, Site, supply::Supply};
use crate::placer::Run;

/// A planning before it bought anything for some demands.
pub(super) struct Outset {
    tier: Range<usize>,
    world: Checkpoint,
    supply: Supply,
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
            supply: self.supply.clone(),
            runs: self.runs[tier.clone()].to_vec(),
            sites: self.sites.len(),
            placements: self.placements.len(),
            tier,
            spreading,
        })
    }

    /// If a domain may have been opened after pods were placed, takes back all that was bought but
    /// the first node of each new domain, and gives true.
    pub(super) fn start_over(&mut self, outset: &mut Outset) -> bool {
        if self.domains(&outset.spreading) <= outset.domains {
            return false;
        }
        let mut kinds = OrderedSet::default();
        for (node, site) in self.sites.iter().skip(outset.sites) {
            let Site::Planned(group) = site else { continue };
            kinds.insert((*group, self.world.node(*node).labels.get_str(names::ZONE).cloned()));
        }
        if kinds.len() < 2 {
            return false;
        }
        self.world.rollback(outset.world);
        self.supply = outset.supply.clone();
        self.runs[outset.tier.clone()].clone_from_slice(&outset.runs);
        self.sites.truncate(outset.sites);
        self.placements.truncate(outset.placements);
        outset.domains = self.domains(&outset.spreading);
        kinds.into_iter().for_each(|(group, _)| self.open_domain(group, outset));
        true
    }

    /// Plans a group's next node if that adds a domain.
    fn open_domain(&mut self, group: usize, outset: &mut Outset) {
        let (pass, start) = (self.pass, self.world.checkpoint());
        let Ok(blueprint) = &pass.blueprints[group] else { return };
        let is_whole = pass.census.groups[group].group.options.zero_or_max;
        if is_whole || self.supply.obstacle(pass, group).is_some() {
            return;
        }
        let node = blueprint.prototypes[self.supply.next_zone(group)].add_to(self.world);
        let domains = self.domains(&outset.spreading);
        if domains > outset.domains {
            outset.domains = domains;
            self.supply.take(pass, group);
            self.sites.insert(node, Site::Planned(group));
        } else {
            self.world.rollback(start);
        }
    }

    fn domains(&mut self, demands: &[usize]) -> usize {
        demands.iter().map(|it| self.world.spread_domains(&self.runs[*it].pod)).sum()
    }
}
