//! GPUs and other devices, whether a node offers them as a resource or through a DRA driver.

use serde::{Deserialize, Serialize};
use windlass_model::{ClusterState, Node, OrderedMap, OrderedSet, Pod, Resource, Resources, Sym};

use crate::frame::Frame;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeviceUse {
    /// Of the resource or the driver.
    pub name: String,
    pub nodes: usize,
    pub allocatable: i64,
    pub requested: i64,
}

impl DeviceUse {
    pub(super) fn all(frame: &Frame) -> Vec<Self> {
        let mut kinds: OrderedMap<Sym, Self> = OrderedMap::default();
        for (report, requested) in frame.nodes() {
            let is_device = |name: &Sym| {
                Resource::Other(name.clone()).is_device()
                    || report.node.pools.iter().any(|it| it.driver == *name)
            };
            for (name, count) in offered(&report.node).others().iter().filter(|it| is_device(&it.0))
            {
                let new = || Self { name: name.to_string(), ..Self::default() };
                let kind = kinds.entry(name.clone()).or_insert_with(new);
                kind.nodes += 1;
                kind.allocatable = kind.allocatable.saturating_add(*count);
                kind.requested = kind.requested.saturating_add(requested.other(name));
            }
        }
        kinds.sort_keys();
        kinds.into_values().collect()
    }
}

/// What is allocatable, with each driver's devices under its name.
pub(super) fn offered(node: &Node) -> Resources {
    let mut offered = Resources::clone(&node.allocatable);
    for pool in &node.pools {
        let count = offered.other(&pool.driver) + pool.devices.len() as i64;
        offered.set(&Resource::Other(pool.driver.clone()), count);
    }
    offered
}

/// What the node's pods request, with the devices that they have been given under each driver's name.
pub(crate) fn requested(cluster: &ClusterState, node: &Node) -> Resources {
    let mut requested = cluster.requested_on(&node.name).cloned().unwrap_or_default();
    if node.pools.is_empty() {
        return requested;
    }
    let claims = cluster.pods_on(&node.name).iter().flat_map(|it| it.resource_claims());
    let given = claims.filter_map(|key| cluster.devices.claims.get(&key)?.allocation.as_ref());
    let given = given.flat_map(|it| &it.devices).map(|it| (&it.driver, &it.pool, &it.device));
    for (driver, ..) in OrderedSet::from_iter(given) {
        requested.set(&Resource::Other(driver.clone()), requested.other(driver) + 1);
    }
    requested
}

/// How many of a driver's devices a pod has. Those of a shared claim count for a part.
pub(super) fn share_of(cluster: &ClusterState, pod: &Pod, driver: &Sym) -> f64 {
    let claims = pod.resource_claims().filter_map(|key| cluster.devices.claims.get(&key));
    let shares = claims.map(|claim| {
        let given = claim.allocation.iter().flat_map(|it| &it.devices);
        given.filter(|it| it.driver == *driver).count() as f64 / f64::from(claim.consumers.max(1))
    });
    shares.sum()
}
