//! What a group's next node is like: its definition joined with what its real nodes showed.

mod edits;
mod hardware;
mod learning;
mod node_template;
mod pools;
mod similar;
mod startup_taints;
mod stored_pods;

pub(crate) use learning::Learning;
pub(crate) use node_template::{NodeTemplate, ZoneTemplate};
pub(crate) use pools::missing as missing_driver;
pub(crate) use similar::alike;
use windlass_model::ClusterState;
use windlass_plan::NodeSettings;

use crate::{inventory::ClusterInventory, per_group::PerGroup, time::Now};

/// One for each group, or why there is none. Also gives the groups whose definition has changed.
pub(crate) fn node_templates(
    cluster: &ClusterState,
    inventory: &ClusterInventory,
    learned: &mut PerGroup<Learning>,
    settings: &NodeSettings,
    now: Now,
) -> (Vec<Result<NodeTemplate, String>>, Vec<usize>) {
    let (mut templates, mut redefined) = (Vec::new(), Vec::new());
    for (facts, learning) in inventory.groups.iter().zip(learned.values_mut()) {
        redefined.extend(learning.follow_definition(facts.group, now).then_some(templates.len()));
        let nodes = facts.nodes.iter().map(|index| &inventory.nodes[*index]);
        learning.study(nodes, cluster, settings, now);
        templates.push(
            learning
                .observed(facts.group, cluster, now)
                .map(|it| NodeTemplate::new(it, cluster, settings)),
        );
    }
    (templates, redefined)
}
