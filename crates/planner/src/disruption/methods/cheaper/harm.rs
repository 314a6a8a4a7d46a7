//! What the evictions of a swap would cost, and which of them no saving is worth.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use windlass_fit::{Verdict, World, replacement};
use windlass_model::{OwnerKind, Pod, SafeToEvict, Surge, Sym};
use windlass_plan::NoSwap;

use crate::{disruption::candidates::Candidate, inventory::NodeState, pass::Pass};

/// How many ordinary evictions an outage of a workload counts for.
const OUTAGE_WEIGHT: f64 = 20.0;

fn is_single_replica(pass: &Pass, pod: &Pod) -> bool {
    pod.owner.as_ref().is_some_and(|it| it.kind != OwnerKind::Job)
        && pass.cluster.controller_of(pod).is_some_and(|it| it.replicas == 1)
}

/// What a swap must save in an hour to pay for draining this node.
pub(super) fn toll(pass: &Pass, node: &Candidate) -> f64 {
    let settings = &pass.settings.replacement;
    let cost = |pod: &Arc<Pod>| match pod.eviction.cost {
        Some(cost) => cost.amount(),
        None if is_single_replica(pass, pod) && pod.eviction.surge == Surge::No => {
            settings.eviction_cost * OUTAGE_WEIGHT
        }
        None => settings.eviction_cost,
    };
    node.evictions().map(cost).sum::<f64>() * 3600.0 / settings.payback_time.as_secs_f64().max(1.0)
}

/// A pod of the node that has to stay off spot.
pub(super) fn fragile_pod<'c>(pass: &Pass, node: &'c Candidate) -> Option<&'c Arc<Pod>> {
    let mut pods = node.movers.iter().filter(|_| !pass.tariff.is_spot[node.group]);
    pods.find(|it| !it.eviction.accepts_spot && is_single_replica(pass, it))
}

/// Why a node is not drained for any saving.
pub(super) fn objection(pass: &Pass, world: &mut World, node: &Candidate) -> Option<NoSwap> {
    let loses_work =
        |it: &&Arc<Pod>| it.is_short_lived() && it.eviction.safe_to_evict != SafeToEvict::Yes;
    if let Some(pod) = node.evictions().find(loses_work) {
        return Some(NoSwap::WorkInProgress(pod.key.clone()));
    }
    // The scheduler has the last word, so room on any spot node rules the move out.
    let pod = fragile_pod(pass, node)?;
    let (new, nodes) = (replacement(pod), pass.inventory.nodes.iter());
    let mut spot = nodes.filter(|it| {
        it.state == NodeState::Ready && it.member.is_some_and(|it| pass.tariff.is_spot[it.0])
    });
    spot.any(|it| world.verdict(&new, it.id) == Verdict::Fits)
        .then(|| NoSwap::OffSpot(pod.key.clone()))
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
    let nodes = pass
        .inventory
        .nodes
        .iter()
        .take_while(|_| !spot.is_empty() && pass.settings.replacement.enabled);
    let on_demand = nodes.filter(|it| it.member.is_some_and(|(group, _)| !tariff.is_spot[group]));
    on_demand
        .filter(|it| pass.tenants(it).any(&mut needs_on_demand))
        .map(|it| it.node.name.clone())
        .collect()
}
