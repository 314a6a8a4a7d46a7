//! The pods that still have a node, and are about to need another.

use std::sync::Arc;

use windlass_model::{ClusterState, OwnerKind, Pod, Surge};
use windlass_plan::{Cause, Settings};

use crate::{
    inventory::{ClusterInventory, MARK_TIME, NodeFacts, Trouble},
    time::Timers,
};

/// Each with the index of its node.
pub(crate) fn find<'a>(
    cluster: &'a ClusterState,
    inventory: &ClusterInventory,
    settings: &Settings,
    timers: &Timers,
) -> Vec<(usize, &'a Arc<Pod>)> {
    let mut pods = Vec::new();
    for trouble in &inventory.troubles {
        let facts = &inventory.nodes[trouble.node];
        if trouble.is_doom || awaits_repair(inventory, trouble, settings, timers) {
            let on_node =
                cluster.pods_on(&facts.node.name).iter().filter(|it| will_be_made_again(it));
            let going =
                on_node.filter(|it| trouble.is_doom || is_given_up(it, facts, trouble, timers));
            pods.extend(going.map(|pod| (trouble.node, pod)));
        }
    }
    pods
}

/// A node that will not be repaired must not hold a spare one.
fn awaits_repair(
    inventory: &ClusterInventory,
    trouble: &Trouble,
    settings: &Settings,
    timers: &Timers,
) -> bool {
    let facts = &inventory.nodes[trouble.node];
    let time = facts.member.map(|(group, _)| inventory.groups[group].unready_time(settings));
    (trouble.cause == Cause::Dead
        && trouble.brake.is_none()
        && facts.node.marks.removal_ban().is_none())
        && (settings.lifecycle.repair
            && settings.scale_down.enabled
            && settings.scale_down.unready_enabled)
        && time.is_some_and(|time| !timers.passed(trouble.since, time.saturating_add(MARK_TIME)))
}

/// A StatefulSet makes a pod again only once the old one has gone. Other controllers have done so
/// as soon as it is terminating.
fn will_be_made_again(pod: &Pod) -> bool {
    let Some(owner) = pod.owner.as_ref().filter(|_| !pod.is_node_bound()) else { return false };
    owner.kind == OwnerKind::StatefulSet
        || (pod.termination.is_none() && pod.eviction.surge != Surge::Released)
}

/// Whether Kubernetes has evicted a pod from its dead node, or would have by now.
pub(crate) fn is_given_up(
    pod: &Pod,
    facts: &NodeFacts,
    trouble: &Trouble,
    timers: &Timers,
) -> bool {
    let time = pod.eviction.time_on_dead_node();
    let since = facts.node.conditions.unready_since;
    pod.termination.is_some()
        || timers.passed(trouble.since, time)
        || since.is_some_and(|at| timers.left_after(at, time).is_none())
}
