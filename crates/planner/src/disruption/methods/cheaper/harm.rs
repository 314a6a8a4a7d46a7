//! What the evictions of a swap would cost, and which of them no saving is worth.

use std::{sync::Arc, time::Duration};

use rustc_hash::{FxHashMap, FxHashSet};
use windlass_fit::{Verdict, World, replacement};
use windlass_model::{Health, OwnerKind, Pod, SafeToEvict, Surge, Sym};
use windlass_plan::NoSwap;

use crate::{
    disruption::{candidates::Candidate, under_way::Disruptions},
    inventory::{NodeFacts, NodeState},
    pass::Pass,
    time::Moment,
};

/// How many ordinary evictions an outage of a workload counts for.
const OUTAGE_WEIGHT: f64 = 20.0;

fn is_single_replica(pass: &Pass, pod: &Pod) -> bool {
    pod.owner.as_ref().is_some_and(|it| it.kind != OwnerKind::Job)
        && pass.cluster.controller_of(pod).is_some_and(|it| it.replicas == 1)
}

/// A pod that is not ready after this long is taken to be failing.
const START_TIME: Duration = Duration::from_mins(5);

fn cost(pass: &Pass, pod: &Pod) -> f64 {
    let settings = &pass.settings.replacement;
    match pod.eviction.cost {
        Some(cost) => cost.amount(),
        None if is_single_replica(pass, pod) && pod.eviction.surge == Surge::No => {
            settings.eviction_cost * OUTAGE_WEIGHT
        }
        None => settings.eviction_cost,
    }
}

/// What a swap must save in an hour to pay for draining this node.
pub(super) fn toll(pass: &Pass, node: &Candidate) -> f64 {
    let hours = pass.settings.replacement.payback_time.as_secs_f64().max(1.0) / 3600.0;
    node.evictions().map(|it| cost(pass, it)).sum::<f64>() / hours
}

/// Whether one of its evictions costs more than most.
pub(super) fn is_precious(pass: &Pass, node: &Candidate) -> bool {
    node.evictions().any(|it| cost(pass, it) > pass.settings.replacement.eviction_cost)
}

/// Whether a pod in this group has to stay off spot, where some group would take it.
pub(super) fn is_fragile(pass: &Pass, group: usize, pod: &Pod) -> bool {
    let mut groups = pass.node_templates.iter().zip(&pass.tariff.is_spot);
    !pass.tariff.is_spot[group]
        && !pod.eviction.accepts_spot
        && is_single_replica(pass, pod)
        && groups
            .any(|(it, is_spot)| *is_spot && it.as_ref().map_or(true, |it| it.may_hold(&pod.shape)))
}

pub(super) fn fragile_pod<'c>(pass: &Pass, node: &'c Candidate) -> Option<&'c Arc<Pod>> {
    node.movers.iter().find(|it| is_fragile(pass, node.group, it))
}

/// Why a node is not drained for any saving.
pub(super) fn objection(pass: &Pass, world: &mut World, node: &Candidate) -> Option<NoSwap> {
    let loses_work =
        |it: &&Arc<Pod>| it.is_short_lived() && it.eviction.safe_to_evict != SafeToEvict::Yes;
    if let Some(pod) = node.evictions().find(loses_work) {
        return Some(NoSwap::WorkInProgress(pod.key.clone()));
    }
    // The scheduler has the last word, so room on any spot node rules the move out.
    let mut fits_spot = |pod: &&Arc<Pod>| {
        let (new, nodes) = (replacement(pod), pass.inventory.nodes.iter());
        let mut spot = nodes.filter(|it| {
            it.state == NodeState::Ready && it.member.is_some_and(|it| pass.tariff.is_spot[it.0])
        });
        spot.any(|it| world.verdict(&new, it.id) == Verdict::Fits)
    };
    let mut fragile = node.movers.iter().filter(|it| is_fragile(pass, node.group, it));
    fragile.find(&mut fits_spot).map(|it| NoSwap::OffSpot(it.key.clone()))
}

fn is_starting(pod: &Pod) -> bool {
    pod.status.health != Health::Ready && pod.termination.is_none() && !pod.is_node_bound()
}

fn owner(pod: &Pod) -> Option<(&Sym, &Sym)> {
    Some((&pod.key.namespace, &pod.owner.as_ref()?.name))
}

/// Whether a workload of the node is being drained elsewhere, or has a pod that is not ready yet
/// on a node that came after the swap `began`. One node at a time thus shows a bad image.
pub(super) fn has_pods_moving(
    pass: &Pass,
    under_way: &Disruptions,
    began: Moment,
    node: &Candidate,
) -> bool {
    let own = FxHashSet::from_iter(node.evictions().filter_map(|it| owner(it)));
    let new = pass.inventory.nodes.iter().filter(|it| it.first_seen >= began);
    let bound = new.flat_map(|it| pass.cluster.pods_on(&it.node.name));
    let is_recent =
        |it: &&Arc<Pod>| pass.timers.now.age(it.created) <= pass.timers.now.since(began);
    let starting =
        bound.chain(pass.cluster.unbound_pods().filter(is_recent)).filter(|it| is_starting(it));
    let mut moving = under_way.removals().flat_map(|it| &it.pods).chain(starting);
    moving.any(|it| owner(it).is_some_and(|it| own.contains(&it)))
}

/// The groups in which a workload has a pod that does not turn ready.
pub(super) struct Flaws<'a>(FxHashSet<(usize, (&'a Sym, &'a Sym))>);

impl<'a> Flaws<'a> {
    pub fn find(pass: &'a Pass) -> Self {
        let nodes = pass.inventory.nodes.iter().take_while(|_| pass.settings.replacement.enabled);
        let pods = nodes.filter(|it| it.is_ready).flat_map(|node| {
            let failing = pass.cluster.pods_on(&node.node.name).iter();
            let failing = failing
                .filter(|it| is_starting(it) && pass.timers.now.age(it.created) > START_TIME);
            failing.filter_map(|it| Some((node.member?.0, owner(it)?)))
        });
        Self(pods.collect())
    }

    pub fn has(&self, group: usize, pod: &Pod) -> bool {
        !self.0.is_empty() && owner(pod).is_some_and(|it| self.0.contains(&(group, it)))
    }
}

/// The name under which a pod's workload is remembered as just moved.
pub(super) fn workload(pod: &Pod) -> Option<String> {
    Some(format!("{}/{}", pod.key.namespace, pod.owner.as_ref()?.name))
}

/// The on-demand nodes of pods that no spot group takes. Any other pod there may cost the next such
/// pod a new node.
pub(super) fn on_demand_hosts(pass: &Pass) -> Vec<Sym> {
    let (groups, tariff) = (pass.node_templates.iter().enumerate(), &pass.tariff);
    let spot = Vec::from_iter(groups.filter(|(at, _)| tariff.is_spot[*at]).flat_map(|(_, it)| it));
    let mut known = FxHashMap::default();
    let mut needs_on_demand = |pod: &Arc<Pod>| {
        *known
            .entry(pod.shape.clone())
            .or_insert_with(|| !spot.iter().any(|it| it.may_hold(&pod.shape)))
    };
    let is_spot = |it: &NodeFacts| it.member.is_some_and(|(group, _)| tariff.is_spot[group]);
    let is_on = pass.settings.replacement.enabled && pass.inventory.nodes.iter().any(is_spot);
    let nodes = pass.inventory.nodes.iter().take_while(|_| is_on);
    let on_demand =
        nodes.filter(|it| !is_spot(it) && it.member.is_some_and(|it| tariff.paid[it.0] == 0));
    on_demand
        .filter(|it| pass.tenants(it).any(&mut needs_on_demand))
        .map(|it| it.node.name.clone())
        .collect()
}
