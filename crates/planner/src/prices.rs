//! Each group's price, known or estimated, and what else bears on its cost.

use rustc_hash::FxHashMap;
use windlass_model::{Commitment, CommitmentUnit, Price, PriceSource, Prices};
use windlass_plan::{estimate, says_spot};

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
        (known.of(facts.group), node.map(|it| estimate(&it.capacity, &it.labels)))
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
/// Spot groups whose prices differ by less than this share their new nodes.
const SPOT_MARGIN: f64 = 1.1;

/// What bears on a group's cost besides its price: reclaims, and what is paid for already.
pub(crate) struct Tariff {
    /// For each group. A group with no price is infinitely dear.
    listed: Vec<f64>,
    risks: Vec<f64>,
    pub is_spot: Vec<bool>,
    /// Each one's amount, and how much of it a node of each of its groups takes.
    commitments: Vec<(f64, Vec<(usize, f64)>)>,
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
        let resolve = |it: &Commitment| {
            let covered = groups()
                .enumerate()
                .filter(|(at, (facts, _))| !is_spot[*at] && it.groups.contains(&facts.group.id));
            let unit = |(at, (_, template)): (usize, (_, &Result<NodeTemplate, _>))| {
                let unit = match it.unit {
                    CommitmentUnit::Nodes => 1.0,
                    CommitmentUnit::Cores => template.as_ref().ok()?.footprint.cores as f64,
                    CommitmentUnit::PerHour { factor } => listed[at] * factor,
                };
                (unit > 0.0 && listed[at].is_finite()).then_some((at, unit))
            };
            (it.amount, covered.filter_map(unit).collect())
        };
        let risk = |it: &GroupFacts| (1.0 + RECLAIM_SURCHARGE * 100.0 * it.reclaim_rate).min(2.0);
        Self {
            commitments: known.commitments.iter().map(resolve).collect(),
            risks: inventory.groups.iter().map(risk).collect(),
            listed,
            is_spot,
        }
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
        !self.commitments.is_empty()
    }

    /// How much of the price of `nodes`, each given by its group, the commitments cover if the
    /// groups have these `sizes` without them.
    pub fn covered(&self, sizes: &dyn Fn(usize) -> u32, nodes: &[usize]) -> f64 {
        let with = |group| sizes(group) + nodes.iter().filter(|it| **it == group).count() as u32;
        self.total_covered(&with) - self.total_covered(sizes)
    }

    /// How many more nodes of a group would cost at most half their price, up to `most`.
    pub fn paid_for(&self, sizes: &dyn Fn(usize) -> u32, group: usize, most: u32) -> u32 {
        let covered =
            |more: u32| self.total_covered(&|it| sizes(it) + if it == group { more } else { 0 });
        let is_paid = |nth: &u32| covered(*nth) - covered(nth - 1) > self.listed[group] / 2.0;
        (1..=most).take_while(is_paid).count() as u32
    }

    /// Each commitment covers an equal share of what the earlier ones have left of its groups.
    fn total_covered(&self, sizes: &dyn Fn(usize) -> u32) -> f64 {
        let (mut left, mut total) = (FxHashMap::default(), 0.0);
        for (amount, groups) in &self.commitments {
            let mut nodes = |group| *left.entry(group).or_insert_with(|| f64::from(sizes(group)));
            let usage: f64 = groups.iter().map(|(group, unit)| nodes(*group) * unit).sum();
            let share = if usage > *amount { amount / usage } else { 1.0 };
            for (group, _) in groups {
                left.entry(*group).and_modify(|nodes| {
                    total += *nodes * share * self.listed[*group];
                    *nodes *= 1.0 - share;
                });
            }
        }
        total
    }
}
