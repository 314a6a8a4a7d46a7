//! Says which pods each coming or new node is to hold, so that a purchase can be checked.

use std::sync::Arc;

use windlass_model::OrderedMap;
use windlass_plan::PlannedNode;

use super::{Planning, Site};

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
}
