//! The objects of dynamic resource allocation, joined with each other as they arrive.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use rustc_hash::FxHashMap;

use crate::{
    ClaimSource, ClaimTemplate, DeviceClass, DeviceTaintRule, ObjectKey, OrderedMap, Pod, PodKey,
    Pool, ResourceClaim, ResourceSlice, Sym, names,
};

/// A driver's name, and that of one of its pools.
type PoolKey = (Sym, Sym);

#[derive(Clone, Debug, Default)]
pub struct Devices {
    pub slices: OrderedMap<Sym, Arc<ResourceSlice>>,
    pools: FxHashMap<PoolKey, (Vec<Arc<ResourceSlice>>, Arc<Pool>)>,
    /// By node name, whether or not that Node has been seen.
    local: FxHashMap<Sym, BTreeMap<PoolKey, Arc<Pool>>>,
    shared: BTreeMap<PoolKey, Arc<Pool>>,
    /// The pools with counters that are incomplete or invalid.
    pub broken_partitioned: BTreeSet<PoolKey>,
    pub classes: OrderedMap<Sym, DeviceClass>,
    /// The class that serves each extended resource.
    pub extended_resources: OrderedMap<Sym, Sym>,
    pub taint_rules: OrderedMap<Sym, DeviceTaintRule>,
    pub claims: OrderedMap<ObjectKey, Arc<ResourceClaim>>,
    pub templates: OrderedMap<ObjectKey, ClaimTemplate>,
    /// The pods that name each claim, whether or not it has been seen.
    pub(super) users: FxHashMap<ObjectKey, Vec<PodKey>>,
}

impl Devices {
    pub fn pool(&self, driver: &Sym, name: &Sym) -> Option<&Arc<Pool>> {
        self.pools.get(&(driver.clone(), name.clone())).map(|(_, pool)| pool)
    }

    /// Whether pods have claims though no ResourceSlice is known, as when they may not be read.
    pub fn are_unseen(&self) -> bool {
        self.slices.is_empty() && !self.users.is_empty()
    }

    /// The pools that are not one node's own.
    pub fn shared_pools(&self) -> impl ExactSizeIterator<Item = &Arc<Pool>> {
        self.shared.values()
    }

    pub(super) fn pools_on(&self, node: &Sym) -> Vec<Arc<Pool>> {
        self.local.get(node).map_or_else(Vec::new, |it| it.values().cloned().collect())
    }

    /// Puts or deletes a slice, and gives the nodes whose own pools may have changed.
    pub(super) fn set_slice(&mut self, name: &Sym, new: Option<Arc<ResourceSlice>>) -> Vec<Sym> {
        let mut nodes = Vec::new();
        if let Some(old) = self.slices.swap_remove(name) {
            self.edit_pool(&old, &mut nodes, |slices| slices.retain(|it| it.name != *name));
        }
        if let Some(new) = new {
            self.edit_pool(&new, &mut nodes, |slices| slices.push(new.clone()));
            self.slices.insert(name.clone(), new);
        }
        nodes
    }

    fn edit_pool(
        &mut self,
        slice: &ResourceSlice,
        nodes: &mut Vec<Sym>,
        edit: impl FnOnce(&mut Vec<Arc<ResourceSlice>>),
    ) {
        let key = (slice.driver.clone(), slice.pool.clone());
        let (mut slices, old) = self.pools.remove(&key).unwrap_or_default();
        self.shared.remove(&key);
        self.broken_partitioned.remove(&key);
        if let Some(node) = &old.node
            && let Some(mut pools) = self.local.remove(node)
        {
            pools.remove(&key);
            self.local.extend((!pools.is_empty()).then(|| (node.clone(), pools)));
            nodes.push(node.clone());
        }
        edit(&mut slices);
        let Some(pool) = Pool::of(&slices).map(Arc::new) else { return };
        match &pool.node {
            Some(node) => self.local.entry(node.clone()).or_default(),
            None => &mut self.shared,
        }
        .insert(key.clone(), pool.clone());
        nodes.extend(pool.node.clone());
        self.broken_partitioned
            .extend((pool.is_unusable && !pool.counters.is_empty()).then(|| key.clone()));
        self.pools.insert(key, (slices, pool));
    }

    /// Of two classes that name one resource the newer serves it, and then the first by name.
    pub(super) fn index_classes(&mut self) {
        let mut classes = Vec::from_iter(self.classes.values());
        classes.sort_by_key(|it| (it.created, Reverse(&it.name)));
        let resources = classes.into_iter().flat_map(|class| {
            let implicit = Sym::from(format!("{}{}", names::DEVICE_CLASS_PREFIX, class.name));
            class
                .extended_resource
                .clone()
                .into_iter()
                .chain([implicit])
                .map(|it| (it, class.name.clone()))
        });
        self.extended_resources = resources.collect();
    }

    /// Notes that a pod has come or gone. Gives the other pods that thereby begin or cease to be
    /// alone with a claim.
    pub(super) fn note_user(&mut self, pod: &Pod, is_there: bool) -> Vec<PodKey> {
        let mut others = Vec::new();
        for key in pod.resource_claims() {
            let users = self.users.entry(key.clone()).or_default();
            users.retain(|it| *it != pod.key);
            others.extend(users.first().filter(|_| users.len() == 1).cloned());
            users.extend(is_there.then(|| pod.key.clone()));
            if users.is_empty() {
                self.users.remove(&key);
            }
        }
        others
    }

    /// The pod with the spec of each claim that is its own in its shape.
    pub(super) fn resolved(&self, mut pod: Arc<Pod>) -> Arc<Pod> {
        if pod.status.resource_claims.is_empty() {
            return pod;
        }
        let source = |name: &Sym| {
            let key = ObjectKey::new(&pod.key.namespace, name);
            let is_alone = self.users.get(&key).is_none_or(|it| it.len() == 1);
            let own = self.claims.get(&key).filter(|claim| {
                let is_free =
                    claim.allocation.is_none() || (pod.node.is_some() && claim.consumers <= 1);
                is_alone && is_free && !claim.is_deleting
            });
            own.map_or(ClaimSource::Named(name.clone()), |it| ClaimSource::Own(it.spec.clone()))
        };
        let shape = pod.shape.constrained(|constraints| {
            for claim in &mut constraints.resource_claims {
                let known = pod.status.resource_claims.iter().find(|it| it.0 == claim.name);
                claim.source = known.map_or(ClaimSource::Template, |it| source(&it.1));
            }
        });
        if *pod.shape != shape {
            Arc::make_mut(&mut pod).shape = shape.into();
        }
        pod
    }
}
