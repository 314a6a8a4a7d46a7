//! How the devices of DRA drivers stand in for those that a Node would advertise.

use std::sync::Arc;

use windlass_model::{AllocatedDevice, ClusterState, Pod, Pool, Resource, Sym, names};

/// Whether a node with these pools has through DRA what a device plugin would advertise as
/// `resource`. A cloud counts an instance type's GPUs whichever way they reach pods.
pub(crate) fn stands_in_for(
    cluster: &ClusterState,
    pools: &[Arc<Pool>],
    resource: &Resource,
) -> bool {
    let Resource::Other(name) = resource else { return false };
    let kind = name.rsplit('/').next().unwrap_or_default();
    pools.iter().filter(|it| it.has_devices()).any(|pool| match resource.is_gpu() {
        true => pool.has_hardware(),
        false => {
            name.starts_with(names::DEVICE_CLASS_PREFIX)
                || cluster.devices.extended_resources.contains_key(name)
                || pool.driver.split('.').next().is_some_and(|word| kind.starts_with(word))
        }
    })
}

/// Without ResourceSlices, only the pods that have claims show that a node's devices work.
pub(crate) fn works_unseen(cluster: &ClusterState, node: &Sym) -> bool {
    cluster.devices.are_unseen()
        && cluster.pods_on(node).iter().any(|it| !it.status.resource_claims.is_empty())
}

/// The share of a pool that these pods have. A shared device counts by its fullest capacity, and
/// a partitioned one by its fullest counter.
pub(crate) fn used_share<'a>(
    cluster: &ClusterState,
    pool: &Pool,
    pods: impl Iterator<Item = &'a Arc<Pod>>,
) -> f64 {
    let mut claims = Vec::from_iter(pods.flat_map(|it| it.resource_claims()));
    claims.sort();
    claims.dedup();
    let allocations =
        claims.iter().filter_map(|key| cluster.devices.claims.get(key)?.allocation.as_ref());
    let allocated = allocations.flat_map(|it| &it.devices);
    let allocated =
        Vec::from_iter(allocated.filter(|it| it.driver == pool.driver && it.pool == pool.name));

    let (mut used, mut parts, mut drawn) = (0.0, 0, Vec::new());
    for device in &pool.devices {
        let own = allocated.iter().filter(|it| it.device == device.name);
        let is_taken = own.clone().next().is_some();
        if !device.consumes.is_empty() {
            drawn.extend(device.consumes.iter().filter(|_| is_taken));
            continue;
        }
        let shares = device.capacity.iter().map(|capacity| {
            let taken = |it: &&AllocatedDevice| match &it.share {
                Some(share) => share.iter().find(|it| it.0 == capacity.name).map_or(0, |it| it.1),
                None => capacity.value,
            };
            own.clone().map(|it| taken(it) as f64).sum::<f64>() / capacity.value.max(1) as f64
        });
        used += shares.reduce(f64::max).unwrap_or(f64::from(is_taken));
        parts += 1;
    }
    let mut sets = std::collections::BTreeMap::<_, f64>::new();
    for counter in &pool.counters {
        let own = drawn.iter().filter(|it| it.set == counter.set && it.name == counter.name);
        let share = own.map(|it| it.value as f64).sum::<f64>() / counter.value.max(1) as f64;
        let fullest = sets.entry(&counter.set).or_default();
        *fullest = fullest.max(share);
    }
    (used + sets.values().sum::<f64>()) / (parts + sets.len()).max(1) as f64
}
