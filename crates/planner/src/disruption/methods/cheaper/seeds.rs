//! Which nodes a search tries, in which order, and which it need not shop for again.

use std::{cmp::Reverse, time::Duration};

use rustc_hash::FxHashMap;
use windlass_fit::World;
use windlass_model::{OrderedMap, Price, Resources, Sym, names};
use windlass_plan::{NoSwap, UnremovableReason, worth};

use super::{Cheaper, gates};
use crate::{
    disruption::survey::Survey,
    inventory::{NodeFacts, NodeState},
    pass::Pass,
    templates::NodeTemplate,
    time::Moment,
};

/// Room on other nodes comes and goes, so even an unchanged node is tried again after this long.
const RETRY_TIME: Duration = Duration::from_secs(10 * 60);

/// The nodes for which no cheaper ones were to be had.
#[derive(Debug, Default)]
pub(super) struct FailedSearchCache {
    /// The groups that could grow, with their prices and ranks.
    offers: Vec<(usize, Option<Price>, i64)>,
    /// When each was tried, and what was free on it.
    nodes: FxHashMap<Sym, (Moment, Resources)>,
}

impl FailedSearchCache {
    pub fn review(&mut self, pass: &Pass, sellers: &[usize]) {
        let mut offers: Vec<_> =
            sellers.iter().map(|it| (*it, pass.prices[*it], pass.ranks[*it])).collect();
        offers.sort_by_key(|(group, ..)| *group);
        let unchanged = offers == self.offers;
        self.nodes.retain(|name, _| unchanged && pass.cluster.nodes.contains_key(name));
        self.offers = offers;
    }

    pub fn still_is(&self, pass: &Pass, node: &Sym, free: &Resources) -> bool {
        let last = self.nodes.get(node);
        last.is_some_and(|(at, then)| then == free && pass.timers.now.since(*at) < RETRY_TIME)
    }

    pub fn note(&mut self, pass: &Pass, node: &Sym, free: Resources) {
        self.nodes.insert(node.clone(), (pass.timers.now.moment, free));
    }

    pub fn forget(&mut self, node: &Sym) {
        self.nodes.remove(node);
    }
}

/// The nodes that scale-down keeps only for their pods' sake, in the order to try them. The others
/// that it keeps get their reason.
pub(super) fn in_order(
    pass: &Pass,
    world: &World,
    state: &Cheaper,
    survey: &Survey,
    reasons: &mut OrderedMap<Sym, NoSwap>,
) -> Vec<usize> {
    let rate = |(node_template, price): (&Result<NodeTemplate, _>, &Option<Price>)| {
        Some(price.as_ref()?.per_hour / worth(&node_template.as_ref().ok()?.zone_templates[0].free))
    };
    let rates = pass.node_templates.iter().zip(&pass.prices).filter_map(rate);
    let rate = rates.filter(|it| it.is_finite()).reduce(f64::min).unwrap_or(0.0);
    let enabled = pass.settings.replacement.enabled;

    let take_turns = state.was_cut_short();
    let seed = |(index, facts): (usize, &NodeFacts)| {
        let (node, (group, _)) = (facts.node, facts.member?);
        let is_whole = pass.inventory.groups[group].group.options.zero_or_max;
        let reason = match survey.stays[index].as_ref()? {
            UnremovableReason::Busy { threshold, .. } if *threshold <= 0.0 => {
                Some(NoSwap::NeverMoved)
            }
            UnremovableReason::Busy { .. } | UnremovableReason::Buffer(_) => None,
            keep if keep.is_lack_of_room() => None,
            // What keeps it from scale-down says it all.
            _ => return None,
        };
        let is_odd = facts.state != NodeState::Ready || node.marks.cordoned || is_whole;
        let is_resting = state.is_resting(pass, &node.name);
        if let Some(reason) = reason
            .or(is_odd.then_some(NoSwap::OutOfScope))
            .or(is_resting.then_some(NoSwap::Resting))
        {
            reasons.insert(node.name.clone(), reason);
            return None;
        }
        let used = worth(&node.allocatable) - worth(world.free(facts.id));
        let waste = pass.prices[group]?.per_hour - rate * used;
        let is_young = enabled && !gates::youth(pass, node).is_zero();
        let is_new = enabled && !state.settling(pass, &node.name, group).is_zero();
        let tried =
            state.failed_searches.nodes.get(&node.name).filter(|_| take_turns).map(|it| it.0);
        // Of two nodes that could take each other's pods, the one that is emptying stays the choice.
        let takes_pods = node.marks.taint(names::CANDIDATE_TAINT).is_none();
        Some(((is_young, is_new, tried, takes_pods, Reverse((waste * 1e6) as i64)), index))
    };
    let mut seeds: Vec<_> = pass.inventory.nodes.iter().enumerate().filter_map(seed).collect();
    seeds.sort_unstable();
    seeds.into_iter().map(|(_, index)| index).collect()
}
