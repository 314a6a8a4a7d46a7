//! The resources that a group's real nodes have.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use windlass_model::{
    AttachLimit, ClusterState, DeclaredTemplate, Node, Pool, Resource, Resources, Sym, names,
};

use crate::inventory::NodeFacts;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Hardware {
    pub instance_types: Vec<Sym>,
    pub capacity: Resources,
    pub allocatable: Resources,
    pub attach_limits: Vec<AttachLimit>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pools: Vec<Arc<Pool>>,
}

impl Hardware {
    /// What the teachers' `amount` of a resource says about the smallest of the group's types.
    pub fn on_smallest(
        &self,
        of: &DeclaredTemplate,
        resource: &Resource,
        amount: i64,
    ) -> Option<i64> {
        let smallest = of.capacity.get(resource);
        if of.instance_types.len() < 2
            || smallest == 0
            || self.allocatable.get(resource) <= smallest
        {
            return Some(amount);
        }
        // More than the definition says is a larger type's, or else comes from the node's set-up:
        // a higher pod limit, or GPUs that are shared.
        let has_fewest_cpus = self.capacity.cpu <= of.capacity.cpu;
        if *resource == Resource::Pods {
            return has_fewest_cpus.then_some(amount);
        }
        if !resource.is_device() {
            return None;
        }
        match accelerators(of, &self.instance_types) {
            Some((fewest, own)) => Some(amount.saturating_mul(fewest.into()) / i64::from(own)),
            None => {
                (has_fewest_cpus && self.capacity.memory <= of.capacity.memory).then_some(amount)
            }
        }
    }

    /// The least that any of the teachers has. `earlier` pools are kept if they still hold, since
    /// they remember what selectors have made of them.
    pub fn of(
        teachers: &[&NodeFacts],
        cluster: &ClusterState,
        definition: Option<&DeclaredTemplate>,
        earlier: Vec<Arc<Pool>>,
    ) -> Self {
        let least = |of: fn(&Node) -> &Resources| {
            Resources::least(teachers.iter().map(|it| of(it.node))).unwrap_or_default()
        };
        let mut attach_limits: Vec<AttachLimit> = Vec::new();
        let csi_nodes = teachers.iter().filter_map(|it| cluster.csi_nodes.get(&it.node.name));
        for limit in csi_nodes.flat_map(|node| &node.limits) {
            match attach_limits.iter_mut().find(|known| known.driver == limit.driver) {
                Some(known) => known.count = known.count.min(limit.count),
                None => attach_limits.push(limit.clone()),
            }
        }
        let types = teachers.iter().filter_map(|it| it.node.labels.get_str(names::INSTANCE_TYPE));
        let instance_types = Vec::from_iter(types.cloned());
        let mut pools = Vec::new();
        if teachers.iter().any(|it| !it.node.pools.is_empty()) {
            let fraction = definition.and_then(|it| accelerators(it, &instance_types));
            pools = super::pools::learned(
                &Vec::from_iter(teachers.iter().map(|it| &**it.node)),
                fraction,
            );
        }
        // A driver that restarts takes its slices away for a while. Only a new node that has had
        // its time to start shows that they are gone.
        let is_passing = pools.len() < earlier.len() && !teachers.iter().any(|it| it.settling);
        let keeps = pools == earlier || is_passing;
        Self {
            instance_types,
            pools: if keeps { earlier } else { pools },
            capacity: least(|it| &it.capacity),
            allocatable: least(|it| &it.allocatable),
            attach_limits,
        }
    }
}

/// How many the group's smallest type has, and how many the smallest of these types has.
fn accelerators(of: &DeclaredTemplate, types: &[Sym]) -> Option<(u32, u32)> {
    let counts = of.accelerators.iter().filter(|(_, count)| *count > 0);
    let own = counts.clone().filter(|(name, _)| types.contains(name));
    counts.map(|it| it.1).min().zip(own.map(|it| it.1).min())
}
