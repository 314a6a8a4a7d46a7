//! What others may ask of a world about a pod's devices.

use std::sync::Arc;

use windlass_model::{
    AllocatedDevice, Allocation, DeviceRequest, Interned, NodeSelector, NodeSelectorTerm, Pod,
    Pool, Reach, Requirement, Sym,
};

use super::World;
use crate::{NodeId, Verdict, filters::devices::ledger::Grant};

/// What one of a pod's claims would be given.
pub struct DeviceClaim {
    /// Set for a claim that is shared. The others are in the order of the pod's spec, with that for
    /// extended resources last.
    pub name: Option<Sym>,
    /// `None` if it has its devices already.
    pub allocation: Option<Allocation>,
}

impl World<'_> {
    /// The first choice of each request that a pod's claims and extended resources make.
    pub fn device_requests(&self, pod: &Pod) -> Vec<DeviceRequest> {
        let claims = pod.shape.resource_claims.iter();
        let specs = claims.filter_map(|it| Some(self.devices.find(&pod.key.namespace, it).ok()?.0));
        let claimed = specs.flat_map(|it| &it.requests).filter_map(|it| it.first().cloned());
        let extended = pod.shape.requests.others().iter().filter_map(|(name, count)| {
            let class = self.cluster.devices.extended_resources.get(name)?.clone();
            let count = Some((*count).try_into().unwrap_or(u32::MAX));
            Some(DeviceRequest { name: name.clone(), class, count, ..DeviceRequest::default() })
        });
        claimed.chain(extended).collect()
    }

    /// How many of the devices of a node's own pool are allocated.
    pub fn allocated_devices(&self, node: NodeId, pool: &Arc<Pool>) -> usize {
        self.devices.allocated(node, pool)
    }

    /// What the scheduler would write into a pod's claims as it binds the pod to a real node.
    pub fn allocations(&self, pod: &Arc<Pod>, node: NodeId) -> Option<Vec<DeviceClaim>> {
        let holds = self.devices.allocate::<Verdict>(pod, node, &self.slots[node.index()]).ok()?;
        let claims = holds.into_iter().map(|hold| DeviceClaim {
            name: hold.claim.map(|it| it.key.name.clone()),
            allocation: hold.planned.map(|it| allocation(&it.grants, &self.node(node).name)),
        });
        Some(claims.collect())
    }
}

fn allocation(grants: &[Grant], node: &Sym) -> Allocation {
    let (mut term, mut devices) = (NodeSelectorTerm::default(), Vec::new());
    for Grant { pool, device, share, is_admin, .. } in grants {
        let device = &pool.devices[*device];
        match &device.reach {
            Reach::AllNodes if !device.binds_to_node => {}
            Reach::Selected(selector) if !device.binds_to_node => {
                term.labels.0.extend(selector.0.iter().flat_map(|it| it.labels.0.clone()));
            }
            _ => term.name = vec![Requirement::equals("metadata.name", node.clone())],
        }
        let names = || device.capacity.iter().map(|it| it.name.clone());
        devices.extend((!is_admin).then(|| AllocatedDevice {
            driver: pool.driver.clone(),
            pool: pool.name.clone(),
            device: device.name.clone(),
            share: share.as_ref().map(|it| names().zip(it.iter().copied()).collect()),
        }));
    }
    let nodes =
        (term != NodeSelectorTerm::default()).then(|| Interned::new(NodeSelector(vec![term])));
    Allocation { nodes, devices: devices.into() }
}
