//! Changes to the cluster, and their way to the autoscaler.

use std::{collections::BTreeMap, time::Duration};

use tokio::sync::{Semaphore, mpsc};
use windlass_model::{Change, ClusterState, Kind, Object, ObjectKey};

use super::World;
use crate::Fact;

#[derive(Default)]
pub(crate) struct Watch {
    pub current: bool,
    /// Where changes go, unless the watches are broken or nobody is watching.
    sender: Option<mpsc::Sender<Change>>,
    broken: bool,
    /// Each kind arrives in order, but one kind may overtake another.
    last_arrival: BTreeMap<Kind, Duration>,
}

impl World {
    pub(super) fn put(&mut self, object: Object) {
        if self.cluster.put(object.clone()) {
            if let Some(kind) = kind_of(&object) {
                self.send(kind, Change::Put(object));
            }
            self.stir();
        }
    }

    /// Tells whether there was such an object.
    pub(super) fn delete(&mut self, kind: Kind, key: ObjectKey) -> bool {
        let existed = self.cluster.apply(Change::Delete(kind, key.clone()));
        if existed {
            self.send(kind, Change::Delete(kind, key));
            self.stir();
        }
        existed
    }

    pub fn start_watch(&mut self) -> mpsc::Receiver<Change> {
        let (sender, receiver) = mpsc::channel(Semaphore::MAX_PERMITS);
        self.watch.sender = Some(sender);
        self.set_watches_current(false);
        self.list_everything();
        receiver
    }

    pub(super) fn set_watches_broken(&mut self, broken: bool) {
        if std::mem::replace(&mut self.watch.broken, broken) != broken {
            self.set_watches_current(false);
            self.list_everything();
        }
    }

    fn set_watches_current(&mut self, current: bool) {
        self.watch.current = current;
        self.record(Fact::WatchesCurrent(current));
    }

    fn list_everything(&mut self) {
        if self.watch.broken {
            return;
        }
        for kind in Kind::ALL {
            self.send(kind, Change::Replace(kind, list(&self.cluster, kind)));
        }
        let listed = self.watch.last_arrival.values().max().copied().unwrap_or_default();
        self.after(listed.saturating_sub(self.now), |world| {
            world.set_watches_current(!world.watch.broken);
        });
    }

    fn send(&mut self, kind: Kind, change: Change) {
        let Some(sender) = self.watch.sender.clone().filter(|_| !self.watch.broken) else { return };
        let settings = &self.checker.settings.planner;
        let is_followed = match kind {
            Kind::Buffer => settings.buffers.are_followed(),
            Kind::PodTemplate | Kind::ProvisioningRequest => settings.requests.enabled,
            Kind::CapacityQuota => settings.capacity_quotas,
            Kind::ResourceQuota => false,
            // Kinds that a scenario does not use draw no delay, which would change its course.
            _ => {
                kind < Kind::Buffer
                    || self.watch.last_arrival.contains_key(&kind)
                    || !matches!(&change, Change::Replace(_, all) if all.is_empty())
            }
        };
        if !is_followed {
            // As from the real port: an empty list, for which no server is asked.
            return drop(sender.try_send(Change::Replace(kind, Vec::new())));
        }
        let earliest = self.now + self.about(self.latency.watch);
        let arrival = self.watch.last_arrival.entry(kind).or_default();
        *arrival = earliest.max(*arrival);
        let delay = *arrival - self.now;
        // This fails only if the autoscaler has died meanwhile.
        self.after(delay, move |_| drop(sender.try_send(change)));
    }
}

/// `None` for a custom controller, which nobody watches.
fn kind_of(object: &Object) -> Option<Kind> {
    Some(match object {
        Object::Controller(it) => {
            return Kind::ALL.into_iter().find(|kind| kind.owner().as_ref() == Some(&it.kind));
        }
        Object::Node(_) => Kind::Node,
        Object::Pod(_) => Kind::Pod,
        Object::DaemonSet(_) => Kind::DaemonSet,
        Object::Pdb(_) => Kind::Pdb,
        Object::Namespace(_) => Kind::Namespace,
        Object::Pvc(_) => Kind::Pvc,
        Object::Volume(_) => Kind::Volume,
        Object::StorageClass(_) => Kind::StorageClass,
        Object::CsiNode(_) => Kind::CsiNode,
        Object::CsiDriver(_) => Kind::CsiDriver,
        Object::StorageCapacity(_) => Kind::StorageCapacity,
        Object::Attachment(_) => Kind::Attachment,
        Object::PriorityConfig(_) => Kind::PriorityConfig,
        Object::Buffer(_) => Kind::Buffer,
        Object::ResourceSlice(_) => Kind::ResourceSlice,
        Object::DeviceClass(_) => Kind::DeviceClass,
        Object::DeviceTaintRule(_) => Kind::DeviceTaintRule,
        Object::ResourceClaim(_) => Kind::ResourceClaim,
        Object::ClaimTemplate(_) => Kind::ClaimTemplate,
        Object::PodGroup(it) => it.kind,
        Object::PodTemplate(_) => Kind::PodTemplate,
        Object::ProvisioningRequest(_) => Kind::ProvisioningRequest,
        Object::CapacityQuota(_) => Kind::CapacityQuota,
        Object::ResourceQuota(..) => Kind::ResourceQuota,
    })
}

fn list(cluster: &ClusterState, kind: Kind) -> Vec<Object> {
    fn all<'a, T: Clone + 'a>(
        values: impl Iterator<Item = &'a T>,
        wrap: fn(T) -> Object,
    ) -> Vec<Object> {
        values.cloned().map(wrap).collect()
    }
    match kind {
        Kind::Node => all(cluster.nodes.values(), Object::Node),
        Kind::Pod => all(cluster.pods(), Object::Pod),
        Kind::ReplicaSet | Kind::ReplicationController | Kind::StatefulSet | Kind::Job => {
            let owner = kind.owner();
            let wanted = cluster.controllers.values().filter(|it| Some(&it.kind) == owner.as_ref());
            all(wanted, Object::Controller)
        }
        Kind::DaemonSet => all(cluster.daemon_sets.values(), Object::DaemonSet),
        Kind::Pdb => all(cluster.pdbs.values(), Object::Pdb),
        Kind::Namespace => all(cluster.namespaces.values(), Object::Namespace),
        Kind::Pvc => all(cluster.claims.values(), Object::Pvc),
        Kind::Volume => all(cluster.volumes.values(), Object::Volume),
        Kind::StorageClass => all(cluster.storage_classes.values(), Object::StorageClass),
        Kind::CsiNode => all(cluster.csi_nodes.values(), Object::CsiNode),
        Kind::CsiDriver => all(cluster.csi_drivers.values(), Object::CsiDriver),
        Kind::StorageCapacity => all(cluster.storage_capacities.values(), Object::StorageCapacity),
        Kind::Attachment => all(cluster.attachments.values(), Object::Attachment),
        Kind::PriorityConfig => all(cluster.priority_config.iter(), Object::PriorityConfig),
        Kind::Buffer => all(cluster.buffers.values(), Object::Buffer),
        Kind::ResourceSlice => all(cluster.devices.slices.values(), Object::ResourceSlice),
        Kind::DeviceClass => all(cluster.devices.classes.values(), Object::DeviceClass),
        Kind::DeviceTaintRule => all(cluster.devices.taint_rules.values(), Object::DeviceTaintRule),
        Kind::ResourceClaim => all(cluster.devices.claims.values(), Object::ResourceClaim),
        Kind::ClaimTemplate => all(cluster.devices.templates.values(), Object::ClaimTemplate),
        Kind::PodGroup | Kind::Workload | Kind::CoschedulingPodGroup | Kind::VolcanoPodGroup => {
            all(cluster.pod_groups.values().filter(|it| it.kind == kind), Object::PodGroup)
        }
        Kind::PodTemplate => all(cluster.pod_templates.values(), Object::PodTemplate),
        Kind::ProvisioningRequest => {
            all(cluster.provisioning_requests.values(), Object::ProvisioningRequest)
        }
        Kind::CapacityQuota => all(cluster.capacity_quotas.values(), Object::CapacityQuota),
        Kind::ResourceQuota => Vec::new(),
    }
}
