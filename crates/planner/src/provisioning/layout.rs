//! Says which pods each coming or new node is to hold.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use windlass_fit::NodeId;
use windlass_model::{OrderedMap, Pod};
use windlass_plan::PlannedNode;

use super::{Planning, Site};

/// The pods of a demand, and how many of them a node takes.
pub(crate) type Seats = (Arc<[Arc<Pod>]>, usize);

/// What steering needs of the plan.
#[derive(Default)]
pub(crate) struct Seating {
    /// Of the coming nodes that have registered.
    pub nodes: FxHashMap<NodeId, Vec<Seats>>,
    /// Unlike pods are to share several new nodes, so the scheduler could divide them badly.
    pub is_worth_steering: bool,
}

impl Planning<'_, '_> {
    pub(super) fn layout(&self) -> Vec<PlannedNode> {
        let mut nodes = OrderedMap::default();
        for run in self.placements.chunk_by(|a, b| a == b) {
            let (demand, node) = run[0];
            let (Site::Coming(group) | Site::Planned(group)) = self.sites[&node] else { continue };
            let planned = nodes.entry(node).or_insert_with(|| PlannedNode {
                group: self.facts(group).group.id.clone(),
                pods: Vec::new(),
            });
            planned.pods.push((Arc::clone(&self.demands[demand].sample), run.len() as u32));
        }
        nodes.into_values().collect()
    }

    pub(super) fn seating(&self) -> Seating {
        let mut counts: OrderedMap<(usize, NodeId), usize> = OrderedMap::default();
        let placements = self.placements.iter().enumerate().take_while(|_| self.pass.steers);
        for (at, &(demand, node)) in placements {
            if !matches!(self.sites[&node], Site::Ready(_))
                && !self.demands[demand].is_foreseen()
                && !self.trusted.iter().any(|it| it.contains(&at))
                && !self.wholes.contains_key(&demand)
            {
                *counts.entry((demand, node)).or_default() += 1;
            }
        }
        let is_worth_steering = counts.keys().next().is_some_and(|(demand, node)| {
            counts.keys().any(|it| it.0 != *demand) && counts.keys().any(|it| it.1 != *node)
        });
        let (mut seating, mut pods) =
            (Seating { is_worth_steering, ..Seating::default() }, FxHashMap::default());
        for ((demand, node), count) in counts {
            if self.pass.node(&self.world.node(node).name).is_some() {
                let pods =
                    pods.entry(demand).or_insert_with(|| Arc::from(&self.demands[demand].pods[..]));
                seating.nodes.entry(node).or_default().push((Arc::clone(pods), count));
            }
        }
        seating
    }
}
