//! What a removal simulation reads.

use windlass_fit::NodeId;

use super::InFlightPods;
use crate::{
    buffers::Reserve,
    disruption::{
        Scene,
        candidates::Candidate,
        preemption::ProtectedPods,
        rebounds::Rebounds,
        shrink_limits::ShrinkLimits,
        under_way::{Disruption, Disruptions},
    },
    inventory::NodeState,
};

/// All that the verdicts depend on, besides the cluster and the settings.
#[derive(Debug, PartialEq)]
pub(in crate::disruption) struct SimulationInputs {
    states: Vec<NodeState>,
    /// Each with its group, that group's minimum, and whether it lacked room, waits for a pod or is
    /// held.
    candidates: Vec<(NodeId, usize, u32, [bool; 3])>,
    pub shrink_limits: ShrinkLimits,
    /// Nodes that are left to swaps. No other removal counts on their room.
    pub held: Vec<NodeId>,
    pub in_flight: InFlightPods,
    pub protected: ProtectedPods,
    pub rebounds: Rebounds,
    pub reserve: Reserve,
}

impl SimulationInputs {
    pub fn new(scene: Scene, under_way: &Disruptions, candidates: &[Candidate]) -> Self {
        let pass = scene.pass;
        let minimum = |it: &Candidate| pass.inventory.groups[it.group].group.min;
        let mut shrink_limits = ShrinkLimits::new(pass, under_way);
        let old = || under_way.list.iter().flat_map(Disruption::waiting);
        old().filter_map(|name| pass.node(name)).for_each(|facts| shrink_limits.take(pass, facts));
        let troubled = pass.inventory.troubles.iter().map(|it| &pass.inventory.nodes[it.node]);
        let doomed = troubled
            .filter(|it| it.state == NodeState::Doomed && !under_way.is_removing(&it.node.name));
        doomed.for_each(|facts| shrink_limits.take(pass, facts));
        under_way.swaps().for_each(|(_, it)| shrink_limits.set_aside(pass, &it.swap));
        let held = old().chain(under_way.swaps().flat_map(|(_, it)| it.hosts()));
        Self {
            states: pass.inventory.nodes.iter().map(|facts| facts.state).collect(),
            candidates: candidates
                .iter()
                .map(|it| {
                    (
                        it.facts.id,
                        it.group,
                        minimum(it),
                        [it.cramped, it.finishing.is_some(), it.held.is_some()],
                    )
                })
                .collect(),
            shrink_limits,
            held: held.filter_map(|name| Some(pass.node(name)?.id)).collect(),
            in_flight: InFlightPods::find(scene),
            protected: ProtectedPods::find(pass),
            rebounds: scene.history.rebounds.clone(),
            reserve: scene.expected.reserve.clone(),
        }
    }
}
