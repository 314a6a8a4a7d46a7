//! Finds the groups that the pending pods can tell apart only by size, so that one trial may serve
//! for several.

use windlass_fit::World;

use crate::{demand::Demand, pass::Pass};

/// For each group, the first one whose new nodes would take the demands just as its own would, if
/// they were as large.
pub(super) fn find(pass: &Pass, world: &World, demands: &[Demand]) -> Vec<usize> {
    let node_bound = pass.node_templates.iter().flatten().flat_map(|it| it.node_bound_pods());
    let pods = demands.iter().map(|demand| &demand.sample).chain(node_bound);
    let mut label_keys = world.node_label_keys(pods.map(|pod| &**pod));
    let gangs = demands.iter().filter_map(|it| pass.cluster.gang_of(&it.sample));
    label_keys.extend(gangs.filter_map(|it| it.topology_key.cloned()));
    let node_template = |group: usize| {
        let is_divisible = !pass.inventory.groups[group].group.options.zero_or_max;
        pass.node_templates[group].as_ref().ok().filter(|_| is_divisible)
    };
    let mut firsts: Vec<usize> = Vec::new();
    for group in 0..pass.node_templates.len() {
        let is_twin = |other: &usize| {
            let both = node_template(group).zip(node_template(*other));
            firsts[*other] == *other && both.is_some_and(|(a, b)| a.packs_like(b, &label_keys))
        };
        firsts.push((0..group).find(is_twin).unwrap_or(group));
    }
    firsts
}
