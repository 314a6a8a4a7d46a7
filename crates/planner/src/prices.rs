//! Each group's price, known or estimated, and what else bears on its cost.

use windlass_model::{Price, PriceSource, Prices, Resource, Resources, names};
use windlass_plan::{Coverage, Usage, estimate, says_spot};

use crate::{
    inventory::{ClusterInventory, GroupFacts},
    templates::NodeTemplate,
};

/// One for each of the inventory's groups.
pub(crate) fn prices(
    known: &Prices,
    inventory: &ClusterInventory,
    node_templates: &[Result<NodeTemplate, String>],
) -> Vec<Option<Price>> {
    let both = |(facts, node_template): (&GroupFacts, &Result<NodeTemplate, _>)| {
        let node = node_template.as_ref().ok().map(|it| &it.zone_templates[0].node);
        let guess = node.map(|it| {
            let mut capacity = Resources::clone(&it.capacity);
            if let (None, Some((_, count))) = (capacity.gpus(), it.gpus()) {
                capacity.set(&Resource::named(names::GPU_RESOURCES[0]), count);
            }
            estimate(&capacity, &it.labels)
        });
        (known.of(facts.group), guess)
    };
    let groups: Vec<_> = inventory.groups.iter().zip(node_templates).map(both).collect();
    // In a dear region or another currency, a group must not win for lacking a price.
    let ratios =
        groups.iter().filter_map(|(known, guess)| Some(known.as_ref()?.per_hour / (*guess)?));
    let mut ratios: Vec<f64> = ratios.filter(|it| it.is_finite()).collect();
    ratios.sort_by(f64::total_cmp);
    let scale = ratios.get(ratios.len() / 2).map_or(1.0, |median| median.max(1.0));
    let estimated = |guess: f64| Price { per_hour: guess * scale, source: PriceSource::Estimate };
    groups.into_iter().map(|(known, guess)| known.or(guess.map(estimated))).collect()
}

/// How much dearer a group counts for each reclaim in a hundred node-hours.
const RECLAIM_SURCHARGE: f64 = 0.02;
/// A node counts as paid for if this share of its price is covered.
const PAID_SHARE: f64 = 0.9;
/// Spot groups whose prices differ by less than this share their new nodes.
const SPOT_MARGIN: f64 = 1.1;

/// What bears on a group's cost besides its price: reclaims, and what is paid for already.
pub(crate) struct Tariff {
    /// For each group. A group with no price is infinitely dear.
    listed: Vec<f64>,
    risks: Vec<f64>,
    pub is_spot: Vec<bool>,
    coverage: Coverage,
    /// For each group, how many of its nodes are paid for.
    pub paid: Vec<u32>,
}

impl Tariff {
    pub fn new(
        known: &Prices,
        prices: &[Option<Price>],
        inventory: &ClusterInventory,
        node_templates: &[Result<NodeTemplate, String>],
    ) -> Self {
        let listed =
            Vec::from_iter(prices.iter().map(|it| it.map_or(f64::INFINITY, |it| it.per_hour)));
        let groups = || inventory.groups.iter().zip(node_templates);
        let is_spot = Vec::from_iter(groups().map(|(facts, template)| {
            facts.group.lifecycle.is_spot
                || template.as_ref().is_ok_and(|it| says_spot(&it.zone_templates[0].node.labels))
        }));
        let usage = groups().enumerate().map(|(at, (facts, template))| Usage {
            group: &facts.group.id,
            per_hour: listed[at],
            cores: template.as_ref().map_or(0.0, |it| it.footprint.cores as f64),
            is_spot: is_spot[at],
        });
        let coverage = Coverage::new(&known.commitments, &Vec::from_iter(usage));
        let risk = |it: &GroupFacts| (1.0 + RECLAIM_SURCHARGE * 100.0 * it.reclaim_rate).min(2.0);
        let risks = inventory.groups.iter().map(risk).collect();
        let mut tariff = Self { coverage, risks, listed, is_spot, paid: Vec::new() };
        let size = |group: usize| inventory.groups[group].desired;
        let paid = |group| {
            tariff.paid_for(&|it| if it == group { 0 } else { size(it) }, group, size(group))
        };
        tariff.paid = (0..inventory.groups.len()).map(paid).collect();
        tariff
    }

    /// The price by which a group's nodes are chosen.
    pub fn weighed(&self, group: usize) -> f64 {
        self.listed[group] * self.risks[group]
    }

    /// Whether two groups' nodes are as good a buy, and safer to have some of each.
    pub fn are_spot_peers(&self, a: usize, b: usize) -> bool {
        let (one, other) = (self.weighed(a), self.weighed(b));
        self.is_spot[a] && self.is_spot[b] && one.max(other) < one.min(other) * SPOT_MARGIN
    }

    pub fn has_commitments(&self) -> bool {
        !self.coverage.is_empty()
    }

    /// How much of the price of `nodes`, each given by its group, the commitments cover if the
    /// groups have these `sizes` without them.
    pub fn covered(&self, sizes: &dyn Fn(usize) -> u32, nodes: &[usize]) -> f64 {
        let with = |group| sizes(group) + nodes.iter().filter(|it| **it == group).count() as u32;
        self.total_covered(&with) - self.total_covered(sizes)
    }

    /// How many more nodes of a group would be paid for, up to `most`.
    pub fn paid_for(&self, sizes: &dyn Fn(usize) -> u32, group: usize, most: u32) -> u32 {
        let covered =
            |more: u32| self.total_covered(&|it| sizes(it) + if it == group { more } else { 0 });
        let is_paid = |nth| covered(nth) - covered(nth - 1) > self.listed[group] * PAID_SHARE;
        let (mut paid, mut most) = (0, if self.has_commitments() { most } else { 0 });
        while paid < most {
            match (paid + most).div_ceil(2) {
                nth if is_paid(nth) => paid = nth,
                nth => most = nth - 1,
            }
        }
        paid
    }

    fn total_covered(&self, sizes: &dyn Fn(usize) -> u32) -> f64 {
        self.coverage.total(&|it| sizes(it).into())
    }
}
