//! Where the pods of a drain are to go, and which other nodes might draw them away.

use windlass_fit::{NodeId, admits};
use windlass_model::{OrderedMap, OrderedSet, names};
use windlass_plan::Route;

use super::{candidates::Candidate, under_way::Disruptions};
use crate::{
    inventory::{NodeFacts, NodeState},
    pass::Pass,
};

/// Each takes two writes. Where more nodes have room, it hardly matters which one a pod gets.
const MOST_RIVALS: usize = 30;

/// `homes` begins with the node that a simulation gave to each of its movers. Two drains at once
/// would undo each other's taints, so only one is steered.
pub(super) fn plan(
    pass: &Pass,
    under_way: &Disruptions,
    old: &Candidate,
    homes: &[NodeId],
) -> Route {
    if !pass.steers || old.movers.is_empty() || under_way.removals().any(|it| !it.pods.is_empty()) {
        return Route::default();
    }
    let shapes = OrderedSet::from_iter(old.movers.iter().map(|it| &it.shape));
    let has_room = |it: &&NodeFacts| {
        let mut free = (*it.node.allocatable).clone();
        pass.cluster.requested_on(&it.node.name).into_iter().for_each(|used| free -= used);
        // One soft taint is enough, and a second on some nodes would halve the weight of the first.
        let is_shunned = it.node.marks.taint(names::CANDIDATE_TAINT).is_some();
        (it.state == NodeState::Ready && it.id != old.facts.id)
            && (homes.contains(&it.id)
                || !is_shunned
                    && shapes
                        .iter()
                        .any(|shape| free.covers(&shape.requests) && admits(it.node, shape)))
    };
    let rivals = pass.inventory.nodes.iter().filter(has_room).take(MOST_RIVALS + 1);
    let rivals = OrderedMap::from_iter(rivals.map(|it| (it.id, it.node.clone())));
    if !(2..=MOST_RIVALS).contains(&rivals.len()) {
        return Route::default();
    }
    let homes = old.movers.iter().zip(homes);
    Route {
        homes: homes
            .filter_map(|(pod, home)| Some((pod.key.clone(), rivals.get(home)?.name.clone())))
            .collect(),
        rivals: rivals.into_values().collect(),
    }
}
