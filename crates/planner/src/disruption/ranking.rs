//! The order in which candidates for removal are tried.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use windlass_model::{Node, OrderedMap, Sym, names};

use super::candidates::Candidate;
use crate::{inventory::NodeState, pass::Pass, templates::alike, time::Moment};

/// Empty nodes come first, then those whose timers run, oldest first, then those that earlier
/// passes had no time for. Among the rest, the node wins that evens out its zones most, then the
/// dearest if prices count, and then the one that disturbs fewest pods. A node that waits for a
/// pod to end comes last, or it would use up what its group may lose.
pub(super) fn rank(
    pass: &Pass,
    candidates: &mut Vec<Candidate>,
    unneeded_since: &FxHashMap<Sym, Moment>,
    deferred_since: &FxHashMap<Sym, Moment>,
) {
    if candidates.len() < 2 {
        return;
    }
    let standing = |it: &Candidate| {
        let since = unneeded_since.get(&it.facts.node.name);
        let deferred = deferred_since.get(&it.facts.node.name);
        (
            it.finishing.is_some(),
            !it.is_empty(),
            it.risky,
            (since.is_none(), since.copied()),
            (deferred.is_none(), deferred.copied()),
            it.facts.state == NodeState::Ready,
        )
    };
    candidates.sort_by_cached_key(|it| {
        // Numbers that are not negative sort as their bits do.
        let node: &Node = it.facts.node;
        let rest = |group: usize| {
            pass.inventory.groups[group].desired.saturating_sub((group == it.group).into())
        };
        let saving = || pass.tariff.weighed(it.group) - pass.tariff.covered(&rest, &[it.group]);
        let price =
            pass.prices[it.group].filter(|_| pass.by_price).map(|_| saving().max(0.0).to_bits());
        (standing(it), Reverse(price), it.movers.len(), it.utilization.ratio.to_bits(), &node.name)
    });
    let mut zones = ZoneSizes::new(pass);
    let mut ranked: Vec<_> = candidates.drain(..).map(|it| (zones.take_surplus(&it), it)).collect();
    ranked.sort_by_cached_key(|(surplus, it)| (standing(it), Reverse(*surplus)));
    candidates.extend(ranked.into_iter().map(|(_, candidate)| candidate));
}

/// The nodes in each zone of each family of similar groups.
struct ZoneSizes<'a> {
    /// For each group, the first group that is like it.
    families: Vec<usize>,
    /// By family: each zone's size, less the candidates taken so far.
    sizes: Vec<OrderedMap<Option<&'a Sym>, i64>>,
    smallest: Vec<i64>,
    zone_label: Sym,
}

impl<'a> ZoneSizes<'a> {
    fn new(pass: &'a Pass) -> Self {
        let mut families: Vec<usize> = Vec::new();
        for (group, node_template) in pass.node_templates.iter().enumerate() {
            let is_kin = |other: &usize| match (node_template, &pass.node_templates[*other]) {
                (Ok(a), Ok(b)) => {
                    families[*other] == *other && alike(a, b, &pass.settings.similarity)
                }
                _ => false,
            };
            families.push((0..group).find(is_kin).unwrap_or(group));
        }
        let zone_label = Sym::new(names::ZONE);
        let mut sizes = vec![OrderedMap::default(); families.len()];
        for facts in pass.inventory.nodes.iter().filter(|it| !it.state.is_leaving()) {
            if let Some((group, _)) = facts.member {
                *sizes[families[group]].entry(facts.node.labels.get(&zone_label)).or_insert(0) += 1;
            }
        }
        let smallest = sizes.iter().map(|it| it.values().copied().min().unwrap_or(0)).collect();
        Self { families, sizes, smallest, zone_label }
    }

    /// By how much a candidate's zone would still be larger than its family's smallest.
    fn take_surplus(&mut self, candidate: &Candidate<'a>) -> i64 {
        let family = self.families[candidate.group];
        let zones = &mut self.sizes[family];
        if zones.len() < 2 {
            return 0;
        }
        let size = zones.entry(candidate.facts.node.labels.get(&self.zone_label)).or_insert(0);
        *size -= 1;
        *size + 1 - self.smallest[family]
    }
}
