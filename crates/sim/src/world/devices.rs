//! DRA drivers, and the controller that makes and frees ResourceClaims.

use std::sync::Arc;

use windlass_fit::DeviceClaim;
use windlass_model::{
    ClaimSource, ClaimTemplate, Device, Kind, Object, ObjectKey, OrderedMap, Pod, Pool, Reach,
    ResourceClaim, ResourceSlice, Sym,
};

use super::World;
use crate::{Boot, Fact};

/// What a node's drivers publish. Each driver has one pool.
pub(super) fn slices(node: &Sym, boot: &Boot) -> Vec<Arc<ResourceSlice>> {
    let slice = |(at, model): (usize, &Arc<ResourceSlice>)| {
        let own = |it: &Arc<Device>| {
            Arc::new(Device { reach: Reach::Node(node.clone()), ..Device::clone(it) })
        };
        Arc::new(ResourceSlice {
            name: format!("{node}-{}-{at}", model.driver).into(),
            pool: node.clone(),
            node: Some(node.clone()),
            slice_count: boot.slices.iter().filter(|it| it.driver == model.driver).count() as i64,
            generation: 1,
            devices: model.devices.iter().map(own).collect(),
            ..ResourceSlice::clone(model)
        })
    };
    boot.slices.iter().enumerate().map(slice).collect()
}

pub(super) fn pools(slices: Vec<Arc<ResourceSlice>>) -> Vec<Arc<Pool>> {
    let mut by_driver: OrderedMap<_, Vec<_>> = OrderedMap::default();
    slices.into_iter().for_each(|it| by_driver.entry(it.driver.clone()).or_default().push(it));
    by_driver.values().filter_map(|it| Pool::of(it).map(Arc::new)).collect()
}

/// The pod as its controller would write it: with no claim made from a template yet.
pub(super) fn without_made_claims(pod: Pod, model: &Pod) -> Pod {
    if pod.shape.resource_claims.is_empty() {
        return pod;
    }
    let is_named = |(name, _): &&(Sym, Sym)| {
        pod.shape.resource_claims.iter().any(|it| it.name == *name && it.template.is_none())
    };
    let named = Vec::from_iter(model.status.resource_claims.iter().filter(is_named).cloned());
    pod.with_status(|it| it.resource_claims = named).shaped(|shape| {
        let made = shape.resource_claims.iter_mut().filter(|it| it.template.is_some());
        made.for_each(|it| it.source = ClaimSource::Template);
    })
}

impl World {
    pub(super) fn publish_slices(&mut self, node: &Sym, boot: &Boot) {
        if self.cluster.nodes.contains_key(node) && !boot.slices.is_empty() {
            self.record(Fact::Devices(
                node.clone(),
                boot.slices.iter().map(|it| it.devices.len()).sum(),
            ));
            slices(node, boot).into_iter().for_each(|it| self.put(Object::ResourceSlice(it)));
        }
    }

    pub(super) fn delete_slices(&mut self, node: &Sym) {
        let own = self.cluster.devices.slices.values().filter(|it| it.node.as_ref() == Some(node));
        for name in Vec::from_iter(own.map(|it| it.name.clone())) {
            self.delete(Kind::ResourceSlice, ObjectKey::cluster_wide(&name));
        }
    }

    /// A snapshot may lack the templates, and then the claims that were made from them tell.
    pub(super) fn make_claims(&mut self, mut pod: Pod) -> Pod {
        for claim in pod.shape.resource_claims.clone() {
            let Some(template) = claim.template.map(|it| ObjectKey::new(&pod.key.namespace, &it))
            else {
                continue;
            };
            let devices = &self.cluster.devices;
            match (claim.source, devices.templates.get(&template).map(|it| it.spec.clone())) {
                (ClaimSource::Template, Some(spec)) => {
                    let key = self.new_claim_key(&pod, &claim.name);
                    pod = pod
                        .with_status(|it| it.resource_claims.push((claim.name, key.name.clone())));
                    self.put(
                        ResourceClaim {
                            key,
                            spec,
                            allocation: None,
                            consumers: 0,
                            is_deleting: false,
                        }
                        .into(),
                    );
                }
                (ClaimSource::Named(name), None) => {
                    if let Some(made) =
                        devices.claims.get(&ObjectKey::new(&pod.key.namespace, &name))
                    {
                        self.put(ClaimTemplate { key: template, spec: made.spec.clone() }.into());
                    }
                }
                _ => {}
            }
        }
        pod
    }

    fn new_claim_key(&mut self, pod: &Pod, name: &str) -> ObjectKey {
        ObjectKey::new(
            &pod.key.namespace,
            &format!("{}-{name}-{:x}", pod.key.name, self.next_serial()).into(),
        )
    }

    /// Writes what the scheduler has chosen into a pod's claims.
    pub(super) fn allocate_claims(&mut self, pod: &Pod, claims: Vec<DeviceClaim>) {
        let own =
            pod.shape.resource_claims.iter().filter(|it| matches!(it.source, ClaimSource::Own(_)));
        let mut own =
            own.filter_map(|it| pod.status.resource_claims.iter().find(|own| own.0 == it.name));
        if !claims.is_empty() {
            let devices = claims.iter().flat_map(|it| &it.allocation).map(|it| it.devices.len());
            self.record(Fact::Allocated(pod.key.clone(), devices.sum()));
        }
        for DeviceClaim { name, allocation } in claims {
            let name = name.or_else(|| Some(own.next()?.1.clone()));
            let known = name.and_then(|it| {
                self.cluster.devices.claims.get(&ObjectKey::new(&pod.key.namespace, &it))
            });
            let mut claim = known.map(|it| ResourceClaim::clone(it)).unwrap_or_else(|| {
                let key = self.new_claim_key(pod, "extended-resources");
                let entry = (Sym::default(), key.name.clone());
                self.edit_pod(&pod.key, |it| {
                    *it = it.clone().with_status(|it| it.resource_claims.push(entry))
                });
                ResourceClaim {
                    key,
                    spec: Default::default(),
                    allocation: None,
                    consumers: 0,
                    is_deleting: false,
                }
            });
            claim.allocation = claim.allocation.take().or(allocation);
            claim.consumers += 1;
            self.put(claim.into());
            self.pods[&pod.key].has_devices = true;
        }
    }

    /// A claim is deallocated once its last consumer has let go.
    pub(super) fn release_claims(&mut self, pod: &Pod) {
        for key in pod.resource_claims() {
            let Some(claim) = self.cluster.devices.claims.get(&key) else { continue };
            let consumers = claim.consumers.saturating_sub(1);
            let allocation = claim.allocation.clone().filter(|_| consumers > 0);
            self.put(ResourceClaim { consumers, allocation, ..ResourceClaim::clone(claim) }.into());
        }
    }

    pub(super) fn delete_made_claims(&mut self, pod: &Pod) {
        for (name, claim) in &pod.status.resource_claims {
            if pod.shape.resource_claims.iter().all(|it| it.name != *name || it.template.is_some())
            {
                self.delete(Kind::ResourceClaim, ObjectKey::new(&pod.key.namespace, claim));
            }
        }
    }
}
